"""A graph on the device: S = D^-½ W D^-½, with rows padded to a bucket and ordered for the cache."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from scipy.sparse import csr_array, issparse

from gmrf.graph.graph import Graph
from gmrf.linalg.boundary import is_traced
from gmrf.linalg.operators import Operator
from gmrf.linalg.padding import SMALL, aligned_zeros, bucket
from gmrf.linalg.product import uses_cpu_kernels
from gmrf.linalg.sparse import SparseMatrix, csr_arrays, empty_csr, from_csr_arrays, sparse_matrix
from gmrf.linalg.strips import scaled_strips

FITS_IN_CACHE = 4 * SMALL
FAR_PAST_CACHE = 16 * FITS_IN_CACHE
MAX_STRIP_COLUMNS = 16
SORTED_RUN = 2048


@dataclass(frozen=True, eq=False)
class NormalizedAdjacency:
    """S, and the way between rows that follow `graph.nodes` and the `size` rows that it has on the device.

    Attributes:
        weights: W, or a weighted sum of its parts.
        scale: (nodes,) D^-½, with 0 at isolated nodes.
        order: the node in each row on the device; None if the nodes keep their order.
        parts: Wₜ for each edge type.
        is_scattered: whether S goes in strips, as for a large graph on a CPU if no order keeps most neighbours close.
    """

    weights: csr_array
    scale: np.ndarray
    order: np.ndarray | None
    parts: tuple[csr_array, ...] = ()
    is_scattered: bool = False

    @property
    def mesh(self) -> Mesh | None:
        """The devices that share the rows, if the graph is split."""
        return None

    @property
    def is_split(self) -> bool:
        return self.mesh is not None

    @property
    def num_nodes(self) -> int:
        return len(self.scale)

    @property
    def size(self) -> int:
        return bucket(self.num_nodes)

    @cached_property
    def slots(self) -> np.ndarray:
        """(nodes,) the row of each node on the device."""
        slots = np.arange(self.num_nodes, dtype=np.int32)
        if self.order is not None:
            slots[self.order] = slots.copy()
        return slots

    @cached_property
    def matrix(self) -> SparseMatrix:
        """S on the device, (size, size)."""
        shape = self.size, self.size
        if self.num_nodes <= FITS_IN_CACHE:
            return from_csr_arrays(csr_arrays(self.to_scipy(), self.size), shape, is_adjacency=True)
        order = self.slots if self.order is None else self.order
        if self.is_scattered:
            return scaled_strips(self.weights, self.scale, order, self.slots, self.size)
        from gmrf.linalg.rearrange import scale_and_permute

        source = self.weights.indptr, self.weights.indices, self.weights.data
        target = empty_csr(self.size, self.weights.nnz)
        scale_and_permute(source, self.scale, order, self.slots, target)
        return from_csr_arrays(target, shape, is_adjacency=True)

    @cached_property
    def matrices_by_type(self) -> tuple[SparseMatrix, ...]:
        """Sₜ = D^-½ Wₜ D^-½ on the device, in the order of `graph.edge_types`."""
        return tuple(replace(self, weights=part, parts=()).matrix for part in self.parts)

    def matrices(self, count: int) -> tuple[SparseMatrix, ...]:
        """S alone if `count` is 1, and otherwise each Sₜ."""
        return self.matrices_by_type if count > 1 else (self.matrix,)

    def by_type(self, count: int) -> list["NormalizedAdjacency"]:
        """As `matrices`, but with their forms on the host too."""
        return [self] if count == 1 else [self.mixed(unit) for unit in np.eye(count)]

    def for_width(self, columns: int) -> "NormalizedAdjacency":
        """The same rows, with S in the form that suits so many columns: a strip of wide rows outgrows the cache."""
        return self.by_rows if columns > MAX_STRIP_COLUMNS else self

    @property
    def by_rows(self) -> "NormalizedAdjacency":
        """The same rows, with S not in strips. A scattered graph keeps each form once it has been used."""
        return self._twin if self.is_scattered else self

    @cached_property
    def _twin(self) -> "NormalizedAdjacency":
        return replace(self, is_scattered=False)

    def rows_of(self, nodes: np.ndarray) -> Operator:
        """Some nodes' rows of S, padded to a bucket, for vectors on the device. The product has no gradient."""
        rows = self.to_scipy(nodes)
        moved = csr_array((rows.data, self.slots[rows.indices], rows.indptr), (len(nodes), self.size))
        return sparse_matrix(moved, (bucket(len(nodes)), self.size), differentiable=False)

    def mixed(self, coefficients: np.ndarray) -> "NormalizedAdjacency":
        """Σₜ coefficientₜ Sₜ, in the same layout."""
        weights = sum(coefficient * part for coefficient, part in zip(coefficients, self.parts, strict=True))
        return replace(self, weights=weights, parts=())

    def to_scipy(self, rows: np.ndarray | None = None) -> csr_array:
        """S on the host, in the order of `graph.nodes`; or only some of its rows."""
        weights, scale = (self.weights, self.scale) if rows is None else (self.weights[rows], self.scale[rows])
        factors = np.repeat(scale, np.diff(weights.indptr)) * self.scale[weights.indices]
        return csr_array((weights.data * factors, weights.indices.copy(), weights.indptr.copy()), weights.shape)

    def enter(self, values: Any) -> Any:
        """(nodes, ...) values as (size, ...) rows for the device, with zeros as padding. NumPy and SciPy stay so."""
        if issparse(values):
            values = csr_array(values) if self.order is None else csr_array(values)[self.order]
            indptr = np.pad(values.indptr, (0, self.size - self.num_nodes), "edge")
            return csr_array((values.data, values.indices, indptr), (self.size, values.shape[1]))
        if is_traced(values):
            values = values if self.order is None else values[self.order]
            return jnp.pad(values, [(0, self.size - self.num_nodes)] + [(0, 0)] * (values.ndim - 1))
        values = np.asarray(values)
        rows = aligned_zeros((self.size, *values.shape[1:]), values.dtype)
        if self.order is None:
            rows[: self.num_nodes] = values
        else:
            values.take(self.order, axis=0, out=rows[: self.num_nodes], mode="clip")
        return rows

    def enter_random(self, rows: np.ndarray) -> Any:
        """Independent rows, `bucket(num_nodes)` of them, for the device. Any order will do, so none is imposed."""
        return rows

    def leave(self, rows: Any) -> Any:
        """The inverse of `enter`. Values that are not traced come back as a new NumPy array."""
        if is_traced(rows):
            return rows[: self.num_nodes] if self.order is None else rows[self.slots]
        rows = np.asarray(rows)
        return rows[: self.num_nodes].copy() if self.order is None else rows.take(self.slots, axis=0)


_prepared: WeakKeyDictionary[Graph, NormalizedAdjacency] = WeakKeyDictionary()


def normalized_adjacency(graph: Graph) -> NormalizedAdjacency:
    """The graph's S, which is prepared once and kept for as long as the graph lives."""
    if not isinstance(graph, Graph):
        raise TypeError(
            f"Expected a gmrf.Graph, not {type(graph).__name__}. Build one with Graph.from_edges or "
            "Graph.from_adjacency."
        )
    if graph not in _prepared:
        W, parts = graph.adjacency, tuple(graph.adjacency_by_type.values())
        order, distant_share = _local_order(W)
        is_scattered = distant_share > 0.5 and graph.num_nodes > FAR_PAST_CACHE and uses_cpu_kernels()
        remember(graph, NormalizedAdjacency(W, inverse_root(graph.degrees), order, parts, is_scattered=is_scattered))
    return _prepared[graph]


def remember(graph: Graph, adjacency: NormalizedAdjacency) -> None:
    _prepared[graph] = adjacency


def inverse_root(degrees: np.ndarray) -> np.ndarray:
    return np.where(degrees > 0, degrees, np.inf) ** -0.5


def _local_order(weights: csr_array) -> tuple[np.ndarray | None, float]:
    """An order that keeps neighbours close in memory, and the share of edges that it leaves long.

    The order is None where the given one is about as good.
    """
    if weights.shape[0] <= FITS_IN_CACHE or weights.nnz == 0 or jax.default_backend() != "cpu":
        return None, 0.0
    entries = np.linspace(0, weights.nnz - 1, 2000).astype(weights.indptr.dtype)
    rows, columns = np.searchsorted(weights.indptr, entries, side="right") - 1, weights.indices[entries]

    def distant_share(rows: np.ndarray, columns: np.ndarray) -> float:
        return float(np.mean(np.abs(rows - columns) > FITS_IN_CACHE / 2))

    if (given := distant_share(rows, columns)) < 0.2:
        return None, given
    from gmrf.linalg.rearrange import breadth_first

    order, _ = breadth_first(weights.indptr, weights.indices)
    # Where consecutive rows are equally long, the processor can predict the end of each.
    order = order[np.argsort(np.arange(len(order)) // SORTED_RUN << 31 | np.diff(weights.indptr)[order], kind="stable")]
    slots = np.empty_like(order)
    slots[order] = np.arange(len(order))
    found = distant_share(slots[rows], slots[columns])
    return (order, found) if found < given - 0.2 else (None, given)
