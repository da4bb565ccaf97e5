"""The terms of the covariance. Each holds the logarithms θ of its weights, which start at their prior mean.

`covariance(left, right, fields)` takes the columns of two sets of nodes, and the (fields, left, right)
covariances of the graph fields. It returns K and, for when the two sets are the same, a function from a
matrix M and (nodes, k) vectors V to tr(M ∂K/∂θ) and the (θ, nodes, k) products ∂K/∂θ V.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax.numpy as jnp
import numpy as np
from scipy.sparse import issparse

from gmrf.estimators.default.inputs import Columns
from gmrf.linalg.boundary import is_traced

Derivatives = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]
NOISE_FLOOR = 1e-4  # of the labels' variance: above the rounding errors of the other terms


@dataclass(frozen=True)
class Term:
    """Attributes:
    blocks: the names of the columns that it reads.
    counts: how many columns in turn share each of the first weights.
    theta, prior: the log weights, and the covariance of their Gaussian prior.
    """

    blocks: tuple[str, ...]
    counts: np.ndarray
    theta: np.ndarray
    prior: np.ndarray

    def scaled(self, columns: Columns) -> np.ndarray:
        """(nodes, columns), each times the root of its weight."""
        values = np.hstack([columns[name] for name in self.blocks])
        values *= np.repeat(np.exp(self.theta[: len(self.counts)] / 2), self.counts).astype(values.dtype)
        return values

    def totals(self, by_column: np.ndarray) -> np.ndarray:
        """Sums over the columns that share a weight, along the last axis."""
        return np.add.reduceat(by_column, np.cumsum(self.counts) - self.counts, axis=-1)

    def covariance(self, left: Columns, right: Columns, fields: np.ndarray) -> tuple[np.ndarray, Derivatives]:
        raise NotImplementedError

    def variance(self, columns: Columns, fields: np.ndarray) -> np.ndarray:
        """(nodes,) prior variances, given the (fields, nodes) variances of the graph fields."""
        return (self.scaled(columns) ** 2).sum(axis=1)


@dataclass(frozen=True)
class Linear(Term):
    """Σⱼ wⱼ zⱼ zⱼᵀ: a ridge for each column, or for each block."""

    def covariance(self, left: Columns, right: Columns, fields: np.ndarray) -> tuple[np.ndarray, Derivatives]:
        Z = self.scaled(left)

        def derivatives(M: np.ndarray, V: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            products = np.array([self.totals(Z * (v @ Z)) for v in V.T])
            return self.totals(((M @ Z) * Z).sum(axis=0)), products.T

        return Z @ (Z if right is left else self.scaled(right)).T, derivatives


@dataclass(frozen=True)
class Ridge(Term):
    """w X Xᵀ, for one block of thousands of features, which may be sparse."""

    def scaled(self, columns: Columns) -> Any:
        return columns[self.blocks[0]] * float(np.exp(self.theta[0] / 2))

    def covariance(self, left: Columns, right: Columns, fields: np.ndarray) -> tuple[np.ndarray, Derivatives]:
        K = self.scaled(left) @ self.scaled(right).T
        K = K.toarray() if issparse(K) else K
        return K, lambda M, V: (np.array([np.vdot(M, K)]), (K @ V)[None])


def matern(left: Any, right: Any, log_weight: Any) -> tuple[Any, Any]:
    """w (1 + r) exp(−r) and w exp(−r), for the distances r between two sets of points, in NumPy or in JAX."""
    xp, K = jnp if is_traced(left) else np, left @ (-2 * right.T)
    K += (left**2).sum(axis=1)[:, None]
    K += (right**2).sum(axis=1)
    K = xp.sqrt(xp.maximum(K, 0))
    decay = xp.exp(log_weight - xp.minimum(K, 40))  # subnormal numbers would be slow
    K += 1
    K *= decay
    return K, decay


@dataclass(frozen=True)
class Matern(Term):
    """w (1 + r) exp(−r), with r² = Σⱼ wⱼ (zⱼ − zⱼ′)². The last weight is w."""

    def covariance(self, left: Columns, right: Columns, fields: Any) -> tuple[np.ndarray, Derivatives]:
        Z = self.scaled(left)
        K, decay = matern(Z, self.scaled(right), float(self.theta[-1]))

        def derivatives(M: np.ndarray, V: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            # ∂K/∂θⱼ = −decay ∘ (zⱼ − zⱼ′)² / 2, with the square multiplied out.
            weighted, squares = decay * M, self.totals(Z**2)
            traces = self.totals(((weighted @ Z) * Z).sum(axis=0)) - weighted.sum(axis=1) @ squares
            products = [
                self.totals(Z * (decay @ (Z * v))) - (squares * (decay @ v) + decay @ (squares * v)) / 2
                for v in V.T[:, :, None]
            ]
            return np.r_[traces, np.vdot(M, K)], np.vstack([np.array(products).T, (K @ V)[None]])

        return K, derivatives

    def variance(self, columns: Columns, fields: np.ndarray) -> np.ndarray:
        return np.full(len(columns["one"]), np.exp(self.theta[-1]))


@dataclass(frozen=True)
class Varying(Term):
    """(Σⱼ wⱼ zⱼ zⱼᵀ) ∘ (Σₖ wₖ fieldₖ): coefficients that vary over the graph. On z = 1, a plain field.

    Attributes:
        fields: the positions of the fields that it mixes. Their weights come last.
    """

    fields: np.ndarray

    @property
    def mixture(self) -> np.ndarray:
        return np.exp(self.theta[len(self.counts) :])

    def covariance(self, left: Columns, right: Columns, fields: np.ndarray) -> tuple[np.ndarray, Derivatives]:
        Z = self.scaled(left)
        carried, mixture = Z @ self.scaled(right).T, self.mixture.astype(Z.dtype)
        mixed = np.zeros_like(carried)
        for weight, place in zip(mixture, self.fields, strict=True):
            mixed += weight * fields[place]

        def derivatives(M: np.ndarray, V: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            weighted = M * carried
            by_field = mixture * [np.vdot(weighted, fields[place]) for place in self.fields]
            traces = np.r_[self.totals((((M * mixed) @ Z) * Z).sum(axis=0)), by_field]
            products = np.array([self.totals(Z * (mixed @ (Z * v))) for v in V.T[:, :, None]]).T
            by_field = mixture[:, None, None] * [(fields[place] * carried) @ V for place in self.fields]
            return traces, np.vstack([products, by_field])

        return carried * mixed, derivatives

    def variance(self, columns: Columns, fields: np.ndarray) -> np.ndarray:
        return super().variance(columns, fields) * (self.mixture @ fields[self.fields])


@dataclass(frozen=True)
class Noise(Term):
    """Independent, with a variance of exp(Σⱼ θⱼ zⱼ) above a floor and any known error.

    Its `covariance` is the diagonal alone.
    """

    def _covariates(self, columns: Columns) -> np.ndarray:
        return np.hstack([columns[name] for name in self.blocks]).clip(-3, 3)

    def covariance(self, left: Columns, right: Columns, fields: Any) -> tuple[np.ndarray, Derivatives]:
        variance = self.variance(left, fields)
        slopes = self._covariates(left).T * (variance - NOISE_FLOOR - left["known"][:, 0])
        return variance, lambda M, V: (slopes @ M.diagonal(), slopes[:, :, None] * V)

    def variance(self, columns: Columns, fields: Any = None) -> np.ndarray:
        return np.exp(self._covariates(columns) @ self.theta) + NOISE_FLOOR + columns["known"][:, 0]
