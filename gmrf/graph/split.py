"""A graph split by rows over several devices or processes. No device holds all its edges, or a whole vector."""

from functools import cached_property
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding
from scipy.sparse import csr_array

from gmrf.graph.graph import Graph
from gmrf.graph.operators import NormalizedAdjacency, inverse_root, remember
from gmrf.linalg.boundary import boundary, is_traced
from gmrf.linalg.operators import Chain, Operator
from gmrf.linalg.padding import bucket
from gmrf.linalg.partition import Partition
from gmrf.linalg.split import AXIS, BY_ROWS, SplitRows, fetched, sharded


def _needs_all_edges(_: Any = None) -> NoReturn:
    raise ValueError(
        "This needs the whole graph in one place. A split graph supports the three propagations, correct_and_smooth, "
        "sample and fit_correlation, by their iterative methods; and in a single process, condition and LatentModel."
    )


@jax.tree_util.register_static
class SplitGraph(Graph):
    """What `split_graph` returns: it knows every node and its degree, but its edges are on the devices."""

    adjacency: Any = property(_needs_all_edges)

    def __init__(self, nodes: pd.Index, degrees: np.ndarray, num_edges: int, whole: Graph | None) -> None:
        vars(self).update(nodes=nodes, degrees=degrees, adjacency_by_type={}, notes=())
        vars(self).update(_num_edges=num_edges, _whole=whole)

    @property
    def num_edges(self) -> int:
        return vars(self)["_num_edges"]

    def __repr__(self) -> str:
        return f"<SplitGraph: {self.num_nodes:,} nodes; {self.num_edges:,} edges>"


def unsplit(graph: Graph) -> Graph:
    """The graph with all its edges on the host, which a split one has only in a single process."""
    return (vars(graph)["_whole"] or _needs_all_edges()) if isinstance(graph, SplitGraph) else graph


class SplitAdjacency(NormalizedAdjacency):
    """S and vectors, sharded by rows.

    Attributes:
        held: the same on the host, with entries only in this process's rows.
    """

    held: NormalizedAdjacency
    partition: Partition
    weights: Any = property(_needs_all_edges)

    def __init__(self, held: NormalizedAdjacency, partition: Partition) -> None:
        vars(self).update(held=held, partition=partition, scale=held.scale, slots=partition.slots, order=None, parts=())

    @property
    def mesh(self) -> Mesh:
        return self.partition.mesh

    @property
    def size(self) -> int:
        return self.partition.size

    @cached_property
    def matrix(self) -> Any:
        return self.partition.matrix(self.held.to_scipy())

    def rows_of(self, nodes: np.ndarray) -> Operator:
        return Chain((SplitRows(np.resize(self.slots[nodes], bucket(len(nodes))), self.mesh), self.matrix))

    def to_scipy(self, rows: np.ndarray | None = None) -> csr_array:
        return self.held.to_scipy(rows) if jax.process_count() == 1 else _needs_all_edges()

    def enter(self, values: Any) -> Any:
        if is_traced(values):
            rows = jnp.zeros((self.size, *values.shape[1:]), values.dtype).at[self.slots].set(values)
            return jax.lax.with_sharding_constraint(rows, NamedSharding(self.mesh, BY_ROWS))
        values = np.asarray(values)
        on_host = np.zeros((self.size, *values.shape[1:]), values.dtype)
        on_host[self.slots] = values
        return sharded(on_host, self.mesh)

    def enter_random(self, rows: np.ndarray) -> Any:
        return self.enter(rows[: self.num_nodes])

    def leave(self, rows: Any) -> Any:
        return (rows if is_traced(rows) else fetched(rows))[self.slots]


@boundary
def split_graph(rows: Any, devices: Any = None) -> SplitGraph:
    """Share out a graph's rows among `devices`, by default all of them, with about equally many edges on each.

    Args:
        rows: in one process, a `Graph` without edge types. Under `jax.distributed`, each process passes its own
            consecutive rows of W, in the order of the processes, as a SciPy matrix of shape (own rows, nodes).
    """
    mesh = Mesh(np.array(jax.devices() if devices is None else devices), (AXIS,))
    if isinstance(rows, Graph) and len(rows.edge_types) > 1:
        raise ValueError("A split graph has one type of edge.")
    W = csr_array(rows.adjacency if isinstance(rows, Graph) else rows, dtype=np.float64, copy=True)
    W.sum_duplicates()
    W.eliminate_zeros()
    size, heights = W.shape[1], process_allgather(W.shape[0])
    if heights.sum() != size:
        raise ValueError(f"The processes hold {heights.sum():,} rows in all, for {size:,} nodes.")
    first = heights[: jax.process_index()].sum()
    held = csr_array((W.data, W.indices, np.pad(W.indptr, (first, size - first - W.shape[0]), "edge")), (size, size))
    degrees, nodes = _checked_degrees(held), rows.nodes if isinstance(rows, Graph) else pd.RangeIndex(size)
    whole = Graph(nodes, held) if jax.process_count() == 1 else None
    graph = SplitGraph(nodes, degrees, sum(process_allgather(held.nnz).tolist()) // 2, whole)
    partition = Partition(held, mesh, range(first, first + W.shape[0]))
    remember(graph, SplitAdjacency(NormalizedAdjacency(held, inverse_root(degrees), None), partition))
    return graph


def _checked_degrees(held: csr_array) -> np.ndarray:
    """All the degrees. No process sees both halves of W, so its symmetry is tested on a random vector."""
    probe = np.random.default_rng(0).random(held.shape[0])
    is_bad = held.diagonal().any() or not (np.isfinite(held.data) & (held.data >= 0)).all()
    if process_allgather(is_bad).any():
        raise ValueError("W must have finite weights that are not negative, and no self-loops.")
    for matrix in (held, held.sign()):  # a tiny weight on one side alone would still upset the exchange of rows
        left, right = (process_allgather(part).sum(axis=0) for part in (matrix @ probe, probe @ matrix))
        if not np.allclose(left, right, rtol=1e-9, atol=0):
            raise ValueError("W must be symmetric: each edge belongs in the rows of both its ends.")
    return process_allgather(held.sum(axis=1)).sum(axis=0)
