"""Γ_UU, the precision of the cells that are not known: as a Gaussian with a factor, or with a product on the device."""

from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.graph import Graph
from gmrf.graph.coupling import field_precision
from gmrf.graph.operators import normalized_adjacency
from gmrf.graph.split import unsplit
from gmrf.latent.field_draws import columns_per_turn, lanczos_seconds
from gmrf.latent.gaussian import Factored
from gmrf.latent.iterative import Iterative
from gmrf.latent.noise import incidences, precision_noise, random_key
from gmrf.latent.precision import Precision
from gmrf.linalg.blocks import principal_block
from gmrf.linalg.fill import ANALYSIS_PER_ENTRY, factor_seconds, refuse_if_slow
from gmrf.linalg.operators import Masked, Operator
from gmrf.models import BlockPrecision, Fields

LONGEST_UNASKED_FACTOR = 20.0  # seconds; past this, a factor's memory is the worry


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StackedPrecision:
    """A `BlockPrecision` on the device. It acts on (rows × q, columns) values, whose cells go node by node."""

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
        precision, mask: Γ and `hidden` on the `columns` that have a hidden cell.
        layout: what `analysed` gave for the same cells of another attribute model, or None.
    """

    def __init__(self, precision: BlockPrecision, hidden: np.ndarray, layout: Precision | None = None) -> None:
        self.graph, self.columns, self.layout, self._hidden = (
            precision.graph,
            np.array(hidden.any(axis=0)),
            layout,
            hidden,
        )
        self.precision = precision.in_basis(np.eye(len(self.columns))[:, self.columns])
        self.mask = hidden[:, self.columns]

    def restrict(self, values: np.ndarray) -> np.ndarray:
        """(cells, 1), from (nodes, q)."""
        return values[self._hidden, None]

    def extend(self, cells: np.ndarray) -> np.ndarray:
        values = np.zeros(self._hidden.shape)
        values[self._hidden] = cells[:, 0]
        return values

    def law(self, num_solves: int) -> Factored | Iterative:
        """The one that is forecast to be cheaper for so many solves or draws."""
        return self.factored if self.layout or self.favours_factor(num_solves) else self.iterative

    def favours_factor(self, num_solves: int) -> bool:
        seconds = min(lanczos_seconds(self.graph, self._fields.alphas, num_solves), LONGEST_UNASKED_FACTOR)
        return self.factor_seconds(seconds) < seconds

    def factor_seconds(self, limit: float = np.inf) -> float:
        """A rough forecast; infinite, at no cost, if it is surely past `limit`."""
        if limit < np.inf and normalized_adjacency(self.graph).is_split:  # it was split to be worked on there
            return np.inf
        neighbours = np.diff(unsplit(self.graph).adjacency.indptr) @ self.mask.sum(axis=1) * self.mask.mean()
        if ANALYSIS_PER_ENTRY * (self.mask.shape[1] * self.mask.sum() + neighbours) > limit:
            return np.inf
        return self._factor_seconds

    @cached_property
    def factored(self) -> Factored:
        """Its coefficients are the entries of the blocks in `precision.terms`."""
        if self.layout is None:
            refuse_if_slow(self._factor_seconds)
        return Factored(self.layout or self._sparse, self._coefficients)

    def exact_variances(self) -> np.ndarray:
        """(cells,) from a factor in the graph's order for the cache. `factored` cannot use it: seeds would change."""
        adjacency = normalized_adjacency(self.graph)
        if adjacency.order is None or self.layout or "factored" in vars(self):
            return self.factored.variances()
        refuse_if_slow(self._factor_seconds)
        cells, places = np.cumsum(self.mask).reshape(self.mask.shape) - 1, np.empty(self._sparse.size, np.int32)
        places[cells[adjacency.order][self.mask[adjacency.order]]] = np.arange(len(places))
        return Factored(self._sparse.renumbered(places), self._coefficients).variances()[places]

    def analysed(self) -> Precision:
        """A `layout` for any values: it joins all the cells of a node, and those of one column along an edge."""
        refuse_if_slow(self._factor_seconds)
        own, island, *edges = self.precision.terms
        terms = [(M, np.ones_like(B)) for M, B in (own, island)] + [(M, np.eye(len(B))) for M, B in edges]
        return Precision.of_blocks(terms, self.mask)

    @cached_property
    def iterative(self) -> Iterative:
        adjacency, unit, (nodes, columns) = normalized_adjacency(self.graph), self.unit_precision, np.nonzero(self.mask)
        matrices = field_precision(self.graph, self._fields.alphas).matrices
        block = principal_block(matrices, adjacency.enter(self.mask.any(axis=1, keepdims=True)))

        def to_rows(values: np.ndarray) -> np.ndarray:
            return adjacency.enter(values)[slice(None) if block.rows is None else block.rows]

        blocks = unit.island, unit.own - unit.island, *unit.couplings
        island, extra, *couplings = (B if (B - np.diag(B.diagonal())).any() else B.diagonal() for B in blocks)
        connected, mask = to_rows(self.graph.degrees > 0)[:, None, None], to_rows(self.mask) & block.mask
        stacked = StackedPrecision(block.matrices, connected, island, extra, tuple(couplings))
        slots = adjacency.slots if block.slots is None else block.slots[adjacency.slots]
        extremes = np.linalg.eigvalsh([*(unit.own - unit.couplings), *(unit.own + unit.couplings), unit.island])
        units = self.precision.own.diagonal()[columns] ** -0.5
        most = max(1, columns_per_turn(self.graph) // min(4, self.mask.shape[1]))
        return Iterative(
            operator=jax.device_put(Masked(stacked, mask.reshape(-1, 1))),
            size=mask.size,
            places=slots[nodes].astype(np.int64) * self.mask.shape[1] + columns,
            units=units,
            diagonal=unit.diagonal()[self.mask],
            batch=1 << most.bit_length() - 1,  # so that a large graph makes no more draws than a small one
            condition=float(extremes.max() / extremes.min()),
            noise=partial(_noise, self.graph, self._fields, self.mask, units),
            mesh=adjacency.mesh,
        )

    @cached_property
    def unit_precision(self) -> BlockPrecision:
        """`precision`, in units that give it a unit diagonal."""
        return self.precision.in_basis(np.diag(self.precision.own.diagonal() ** -0.5))

    @cached_property
    def _fields(self) -> Fields:
        return self.unit_precision.fields()

    @property
    def _coefficients(self) -> np.ndarray:
        return np.ravel([B for _, B in self.precision.terms])

    @cached_property
    def _sparse(self) -> Precision:
        return Precision.of_blocks(self.precision.terms, self.mask)

    @cached_property
    def _factor_seconds(self) -> float:
        return factor_seconds(self._sparse.structure.tocsr())


def _noise(
    graph: Graph, fields: Fields, mask: np.ndarray, units: np.ndarray, rng: np.random.Generator, count: int
) -> np.ndarray:
    """(cells, count) noise with covariance Γ_UU."""
    alphas = np.tile(fields.alphas, count)
    rows = precision_noise(incidences(graph, len(alphas)), alphas, random_key(rng))
    unmixed = normalized_adjacency(graph).leave(rows).reshape(graph.num_nodes, count, -1).swapaxes(0, 1)
    return (fields.dual().mix(unmixed)[:, mask] / units).T
