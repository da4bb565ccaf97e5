"""Γ_UU, the precision of the cells that are not known: solves and draws, by a factor or by iteration."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array, kron

from gmrf.graph.operators import normalized_adjacency
from gmrf.linalg.blocks import Block, principal_block
from gmrf.linalg.cholesky import Cholesky, CholeskyPattern, cholesky
from gmrf.linalg.fill import ANALYSIS_PER_ENTRY, factor_seconds
from gmrf.linalg.operators import Masked, Operator
from gmrf.linalg.solver import Solver
from gmrf.models import Precision
from gmrf.sampling.cholesky import refuse_if_slow
from gmrf.sampling.lanczos import columns_per_turn, field_precision, lanczos_seconds
from gmrf.sampling.noise import incidences, precision_noise, random_key

LONGEST_UNASKED_FACTOR = 20.0  # seconds; past this, a factor's memory is the worry


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StackedPrecision:
    """A `Precision` on the device. It acts on (rows × q, columns) values, whose cells go node by node."""

    matrices: tuple[Operator, ...]
    connected: Any  # (rows, 1, 1)
    island: Any  # each block is (q, q), or (q,) if it is diagonal
    extra: Any  # what a node with edges has beyond `island`
    couplings: tuple[Any, ...]

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        values = columns.reshape(len(self.connected), len(self.island), -1)
        result = _mix(self.island, values) + jnp.where(self.connected, _mix(self.extra, values), 0)
        for matrix, coupling in zip(self.matrices, self.couplings, strict=True):
            result -= _mix(coupling, (matrix @ values.reshape(len(values), -1)).reshape(values.shape))
        return result.reshape(columns.shape)


def _mix(block: jax.Array, values: jax.Array) -> jax.Array:
    block = block.astype(values.dtype)
    if block.ndim == 1:
        return block[:, None] * values
    if len(block) > 12:
        return jnp.einsum("ab,rbc->rac", block, values)
    # Written out, a small product fuses with the work around it.
    return sum(block[:, b, None] * values[:, b, None] for b in range(len(block)))  # type: ignore[return-value]


class HiddenCells:
    """The cells where the (nodes, q) mask `hidden` is true, in the order of `values[hidden]`.

    Attributes:
        precision: Γ on the columns that have a hidden cell, in units that give it a unit diagonal.
        mask: `hidden` on those columns.
        units: (cells,) the size of one such unit. Arguments and results are in the model's own units.
        pattern: what `analysed` gave for the same cells of another attribute model, or None.
    """

    def __init__(self, precision: Precision, hidden: np.ndarray, pattern: CholeskyPattern | None = None) -> None:
        columns, units = hidden.any(axis=0), precision.own.diagonal() ** -0.5
        self.graph, self.mask, self.pattern = precision.graph, hidden[:, columns], pattern
        self.precision = precision.in_basis(np.diag(units)[:, columns])
        self.units = np.broadcast_to(units, hidden.shape)[hidden]
        most = max(1, columns_per_turn(self.graph) // min(4, self.mask.shape[1]))
        self.batch = 1 << most.bit_length() - 1  # so that a large graph makes no more draws than a small one
        self._adjacency, self._fields = normalized_adjacency(self.graph), self.precision.fields()

    @cached_property
    def matrix(self) -> csr_array:
        return self._on_cells(self.precision.terms)

    def _on_cells(self, terms: list[tuple[csr_array, np.ndarray]]) -> csr_array:
        nodes = self.mask.any(axis=1)
        cells = self.mask[nodes].ravel()
        stacked = sum(kron(M[nodes][:, nodes], csr_array(B), "csr") for M, B in terms)
        return csr_array(stacked)[cells][:, cells]

    def factor_seconds(self, limit: float = np.inf) -> float:
        """A rough forecast; infinite, at no cost, if it is surely past `limit`."""
        neighbours = np.diff(self.graph.adjacency.indptr) @ self.mask.sum(axis=1) * self.mask.mean()
        if ANALYSIS_PER_ENTRY * (self.mask.shape[1] * len(self.units) + neighbours) > limit:
            return np.inf
        return factor_seconds(self.matrix)

    def favours_factor(self, num_solves: int) -> bool:
        seconds = min(lanczos_seconds(self.graph, self._fields.alphas, num_solves), LONGEST_UNASKED_FACTOR)
        return self.factor_seconds(seconds) < seconds

    @cached_property
    def factor(self) -> Cholesky:
        if self.pattern is not None:
            return self.pattern.factor(self.matrix[self.pattern.rows, self.pattern.columns])
        refuse_if_slow(self.factor_seconds())
        return cholesky(self.matrix)

    def analysed(self) -> CholeskyPattern:
        """A `pattern` for any values: it joins all the cells of a node, and those of one column along an edge."""
        refuse_if_slow(self.factor_seconds())
        own, island, *edges = self.precision.terms
        terms = [(M, np.ones_like(B)) for M, B in (own, island)] + [(M, np.eye(len(B))) for M, B in edges]
        return CholeskyPattern(self._on_cells(terms))

    @cached_property
    def _block(self) -> Block:
        nodes = self._adjacency.enter(self.mask.any(axis=1, keepdims=True))
        return principal_block(field_precision(self.graph, self._fields.alphas).matrices, nodes)

    @cached_property
    def operator(self) -> Masked:
        """`matrix` on the device, for values from `enter`."""
        connected = self._to_rows(self.graph.degrees > 0)[:, None, None]
        blocks = self.precision.island, self.precision.own - self.precision.island, *self.precision.couplings
        island, extra, *couplings = (B if (B - np.diag(B.diagonal())).any() else B.diagonal() for B in blocks)
        stacked = StackedPrecision(self._block.matrices, connected, island, extra, tuple(couplings))
        mask = (self._to_rows(self.mask) & self._block.mask).reshape(-1, 1)
        return jax.device_put(Masked(stacked, mask))

    def _to_rows(self, values: np.ndarray) -> np.ndarray:
        rows = self._adjacency.enter(values)
        return rows if self._block.rows is None else rows[self._block.rows]

    @cached_property
    def _places(self) -> np.ndarray:
        nodes, columns = np.nonzero(self.mask)
        slots = self._adjacency.slots if self._block.slots is None else self._block.slots[self._adjacency.slots]
        return slots[nodes].astype(np.int64) * self.mask.shape[1] + columns

    def enter(self, cells: np.ndarray) -> np.ndarray:
        """(cells, columns) values as rows for `operator`."""
        rows = np.zeros((len(self.operator.mask), cells.shape[1]), cells.dtype)
        rows[self._places] = cells
        return rows

    @cached_property
    def condition(self) -> float:
        """A bound on the condition number of `matrix`."""
        own, couplings = self.precision.own, self.precision.couplings
        extremes = np.linalg.eigvalsh([*(own - couplings), *(own + couplings), self.precision.island])
        return float(extremes.max() / extremes.min())

    def solve(self, rhs: np.ndarray, by_factor: bool, rtol: float | None = None) -> np.ndarray:
        """Γ_UU⁻¹ rhs, for (cells, columns) values."""
        units = self.units[:, None]
        if by_factor:
            return units * self.factor.solve(units * rhs)
        solver = Solver("Conditioning", rtol, condition=self.condition)
        return units * np.asarray(solver(self.operator, self.enter(units * rhs)))[self._places]

    def noise(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(cells, count) noise with covariance Γ_UU, which `solve` turns into draws with covariance Γ_UU⁻¹."""
        alphas = np.tile(self._fields.alphas, count)
        rows = precision_noise(incidences(self.graph, len(alphas)), alphas, random_key(rng))
        fields = self._adjacency.leave(rows).reshape(self.graph.num_nodes, count, -1).swapaxes(0, 1)
        return (self._fields.dual().mix(fields)[:, self.mask] / self.units).T

    def draws(self, rng: np.random.Generator, count: int, by_factor: bool, rtol: float) -> Iterator[np.ndarray]:
        """`count` draws with mean zero and covariance Γ_UU⁻¹, in batches of shape (cells, draws)."""
        if by_factor:
            yield self.units[:, None] * self.factor.correlate(rng.standard_normal((len(self.units), count)))
            return
        width = min(count, self.batch)
        for start in range(0, count, width):
            yield self.solve(self.noise(rng, width), by_factor, rtol)[:, : count - start]
