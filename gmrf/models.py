"""The Gaussian models: their parameters, their precision, and its split into independent fields."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.linalg import block_diag, eigh
from scipy.sparse import csr_array, diags_array

from gmrf.graph import Graph
from gmrf.graph.coupling import checked_alphas
from gmrf.graph.operators import normalized_adjacency

MIN_EIGENVALUE = 1e-12  # of H beside H + diag(h); below this, rounding decides whether Γ is positive definite


class Fields(NamedTuple):
    """A model as q independent fields gₖ with precision I − Σₜ αₜₖ Sₜ, which are mixed at each node."""

    alphas: np.ndarray  # (types, q)
    mixing: np.ndarray  # (q, q): a node's attributes are mean + mixing @ g
    island_mixing: np.ndarray  # the same at an isolated node
    islands: np.ndarray  # the rows of the isolated nodes

    def mix(self, fields: np.ndarray) -> np.ndarray:
        """(..., nodes, q) attributes, less their mean, from fields of the same shape."""
        # After a thin product, BLAS's threads would spin on the cores that the next solve needs.
        attributes = np.einsum("...k,ak->...a", fields, self.mixing, optimize=len(self.mixing) > 16)
        attributes[..., self.islands, :] = fields[..., self.islands, :] @ self.island_mixing.T
        return attributes

    def dual(self) -> Fields:
        """The mixing that turns noise whose covariance is the fields' precision into noise with covariance Γ."""
        return self._replace(mixing=np.linalg.inv(self.mixing).T, island_mixing=np.linalg.inv(self.island_mixing).T)


@dataclass(frozen=True, eq=False)
class BlockPrecision:
    """Γ by its (q, q) blocks: `own` within a node, `island` within an isolated one, and −Σₜ Sₜ ⊗ `couplings`ₜ."""

    graph: Graph
    own: np.ndarray
    island: np.ndarray
    couplings: np.ndarray  # (types, q, q); a single one serves all edges

    def __matmul__(self, values: np.ndarray) -> np.ndarray:
        """Γ applied to (nodes, q) values."""
        return np.asarray(sum(matrix @ (values @ block) for matrix, block in self.terms))

    @cached_property
    def terms(self) -> list[tuple[csr_array, np.ndarray]]:
        """Pairs (M, B) on the host with Γ = Σ M ⊗ B, where the cells are numbered node by node."""
        adjacency, connected = normalized_adjacency(self.graph), self.graph.degrees > 0
        within = [csr_array(diags_array(mask * 1.0)) for mask in (connected, ~connected)]
        between = [part.to_scipy() for part in adjacency.by_type(len(self.couplings))]
        return list(zip(within + between, [self.own, self.island, *-self.couplings], strict=True))

    def diagonal(self) -> np.ndarray:
        """(nodes, q) each cell's precision, given all the others."""
        return np.where(self.graph.degrees[:, None] > 0, self.own.diagonal(), self.island.diagonal())

    def in_basis(self, basis: np.ndarray) -> BlockPrecision:
        """The precision of x, where the attributes are `basis` @ x."""
        return BlockPrecision(self.graph, *(basis.T @ B @ basis for B in (self.own, self.island, self.couplings)))

    def fields(self) -> Fields:
        _, mixing = eigh(self.couplings.sum(axis=0), self.own)
        mixing *= np.where(mixing[-1] < 0, -1, 1)  # so that a seed gives like draws from like models
        alphas = np.einsum("ak,tak->tk", mixing, self.couplings @ mixing)
        island_mixing = np.linalg.inv(np.linalg.cholesky(self.island)).T
        return Fields(alphas, mixing, island_mixing, np.flatnonzero(self.graph.degrees == 0))


@dataclass(frozen=True, eq=False)
class AttributeModel:
    """(nodes, q) attributes A with vec(A − mean) ~ 𝒩(0, Γ⁻¹), Γ = H ⊗ I + diag(h) ⊗ N.

    The last attribute is the outcome y, and the others are the features X.

    Attributes:
        H: (q, q) symmetric positive definite: how the attributes of one node depend on each other.
        h: (q,), not negative: how strongly each attribute is drawn to its neighbours'.
        mean: (q,).
        columns: the attributes' names, if they have any. A DataFrame H gives them, and tables are matched by them.
    """

    graph: Graph
    H: Any
    h: Any
    mean: Any = 0.0
    columns: tuple[Hashable, ...] | None = None

    def __post_init__(self) -> None:
        normalized_adjacency(self.graph)
        names = self.H.columns if self.columns is None and isinstance(self.H, pd.DataFrame) else self.columns
        columns = None if names is None else tuple(pd.Index(names).tolist())
        H = _checked_matrix(self.H, columns)
        h, mean = (_per_attribute(getattr(self, name), name, len(H), columns) for name in ("h", "mean"))
        if (h < 0).any():
            raise ValueError(f"h must not be negative, but is {h}. For heterophily, use a ResidualModel.")
        if (H.diagonal() <= 0).any() or _least_eigenvalue(H, H.diagonal()) < MIN_EIGENVALUE:
            raise ValueError("H must be positive definite.")
        if _least_eigenvalue(H, H.diagonal() + h) < MIN_EIGENVALUE:
            raise ValueError(f"h is over {1 / MIN_EIGENVALUE:.0e} times H, so the precision is singular.")
        vars(self).update(H=H, h=h, mean=mean, columns=columns)

    @property
    def b(self) -> np.ndarray:
        """(q − 1,) the regression coefficients of the outcome, −H_Xy / H_yy."""
        return -self.H[:-1, -1] / self.H[-1, -1]

    @property
    def omega(self) -> float:
        """The outcome's smoothness, h_y / H_yy."""
        return float(self.h[-1] / self.H[-1, -1])

    @property
    def alpha(self) -> float:
        """The outcome's propagation parameter, ω / (1 + ω)."""
        return self.omega / (1 + self.omega)

    @property
    def precision(self) -> BlockPrecision:
        return BlockPrecision(self.graph, self.H + np.diag(self.h), self.H, np.diag(self.h)[None])

    def with_outcome(self, outcome: Hashable) -> AttributeModel:
        """The same model with another attribute last, given by name, or by position if there are no names."""
        names = list(self.columns or range(len(self.h)))
        if outcome not in names:
            raise ValueError(f"The outcome must be one of {names}, not {outcome!r}.")
        order = np.argsort([name == outcome for name in names], kind="stable")
        columns = self.columns and tuple(names[position] for position in order)
        return replace(self, H=self.H[order][:, order], h=self.h[order], mean=self.mean[order], columns=columns)


@dataclass(frozen=True, eq=False)
class ResidualModel:
    """(nodes,) residuals r ~ 𝒩(0, Γ⁻¹), Γ = β(I − Σₜ αₜ Sₜ).

    Attributes:
        alpha: in (−1, 1), or a mapping with one value for each edge type. Below zero, neighbours disagree.
        beta: positive.
    """

    graph: Graph
    alpha: Any
    beta: float = 1.0

    def __post_init__(self) -> None:
        normalized_adjacency(self.graph)
        alphas, beta = checked_alphas(self.graph, self.alpha), _numbers(self.beta, "beta")
        if beta.ndim or beta <= 0:
            raise ValueError(f"beta must be one positive number, not {self.beta}.")
        alpha = dict(zip(self.graph.edge_types, alphas, strict=True)) if len(alphas) > 1 else alphas[0]
        vars(self).update(alpha=alpha, beta=float(beta))

    @property
    def mean(self) -> np.ndarray:
        return np.zeros(1)

    @property
    def precision(self) -> BlockPrecision:
        own = np.full((1, 1), self.beta)
        return BlockPrecision(self.graph, own, own, np.multiply.outer(checked_alphas(self.graph, self.alpha), own))


@dataclass(frozen=True, eq=False)
class RegressionModel:
    """(nodes, q) attributes whose last is y = X b + r, for independent features X and residuals r.

    Unlike an `AttributeModel`, it allows an outcome whose neighbours disagree.
    """

    features: AttributeModel
    b: Any
    residuals: ResidualModel

    def __post_init__(self) -> None:
        if self.features.graph is not self.residuals.graph or isinstance(self.residuals.alpha, dict):
            raise ValueError("The features and the residuals must share one graph, with one alpha.")
        vars(self).update(b=_per_attribute(self.b, "b", len(self.features.h), self.features.columns))

    @property
    def graph(self) -> Graph:
        return self.features.graph

    @property
    def mean(self) -> np.ndarray:
        return np.append(self.features.mean, self.features.mean @ self.b)

    @property
    def precision(self) -> BlockPrecision:
        X, r = self.features.precision, self.residuals.precision
        couplings = block_diag(X.couplings[0], r.couplings[0])[None]
        apart = BlockPrecision(self.graph, block_diag(X.own, r.own), block_diag(X.island, r.island), couplings)
        to_residual = np.eye(len(self.b) + 1)
        to_residual[-1, :-1] = -self.b
        return apart.in_basis(to_residual)


Model = AttributeModel | ResidualModel | RegressionModel


def checked_model(model: Any) -> Model:
    if not isinstance(model, Model):
        raise TypeError(f"Expected a gmrf.AttributeModel or gmrf.ResidualModel, not {type(model).__name__}.")
    return model


def _numbers(values: Any, name: str) -> np.ndarray:
    try:
        numbers = np.array(values, np.float64)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers, not {values!r:.60}.") from None
    if not np.isfinite(numbers).all():
        raise ValueError(f"{name} must be finite, but is {numbers}.")
    return numbers


def _checked_matrix(H: Any, columns: tuple[Hashable, ...] | None) -> np.ndarray:
    H = np.atleast_2d(_numbers(H, "H"))
    if H.shape != (len(H),) * 2:
        raise ValueError(f"H must be square, (attributes, attributes), but has shape {H.shape}.")
    if columns is not None and not len(columns) == len(set(columns)) == len(H):
        raise ValueError(f"columns must be {len(H)} different names, not {list(columns)}.")
    if (np.abs(H - H.T) > 1e-6 * np.sqrt(np.abs(np.outer(H.diagonal(), H.diagonal())))).any():
        raise ValueError("H must be symmetric.")
    return (H + H.T) / 2


def _per_attribute(values: Any, name: str, size: int, columns: tuple[Hashable, ...] | None) -> np.ndarray:
    numbers = _numbers(values.reindex(columns) if isinstance(values, pd.Series) else values, name)
    if numbers.shape not in [(), (size,)]:
        raise ValueError(f"{name} must be one number or one for each of {size} attributes, not {numbers.shape}.")
    return np.full(size, numbers)


def _least_eigenvalue(H: np.ndarray, diagonal: np.ndarray) -> float:
    """Scaled by a diagonal, so that the attributes' units do not matter."""
    return np.linalg.eigvalsh(H / np.outer(np.sqrt(diagonal), np.sqrt(diagonal)))[0]
