"""A graph split by rows over several devices or processes, none of which holds all its edges."""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from itertools import pairwise
from typing import Any, NoReturn

import jax
import numpy as np
import pandas as pd
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh
from scipy.sparse import csr_array, triu

from gmrf.graph.graph import Graph
from gmrf.graph.operators import NormalizedAdjacency, inverse_root, remember
from gmrf.linalg.boundary import boundary
from gmrf.linalg.split import AXIS, Split


def _needs_all_edges(_: Any) -> NoReturn:
    raise ValueError(
        "This needs the whole graph in one place. A split graph supports the three propagations, "
        "correct_and_smooth, sample and fit_correlation, by their iterative methods."
    )


@jax.tree_util.register_static
class SplitGraph(Graph):
    """What `split_graph` returns: it knows every node and its degree, but its edges are on the devices."""

    adjacency: Any = property(_needs_all_edges)

    def __init__(self, nodes: pd.Index, degrees: np.ndarray, num_edges: int) -> None:
        vars(self).update(nodes=nodes, degrees=degrees, _num_edges=num_edges, adjacency_by_type={}, notes=())

    @property
    def num_edges(self) -> int:
        return vars(self)["_num_edges"]

    def __repr__(self) -> str:
        return f"<SplitGraph: {self.num_nodes:,} nodes; {self.num_edges:,} edges>"


class SplitAdjacency(NormalizedAdjacency):
    """S as a sum of blocks of rows. `blocks` are those of this process's devices."""

    weights: Any = property(_needs_all_edges)
    is_split = True

    def __init__(self, blocks: list[NormalizedAdjacency], mesh: Mesh) -> None:
        vars(self).update(scale=blocks[0].scale, order=None, parts=(), _blocks=blocks, _mesh=mesh)

    def assemble(self, build: Callable[[NormalizedAdjacency], Any]) -> Split:
        with jax.default_device(jax.local_devices(backend="cpu")[0]):  # or all would pass through one card
            pieces = list(map(build, vars(self)["_blocks"]))
        return Split.from_local(pieces, vars(self)["_mesh"])

    @cached_property
    def matrix(self) -> Any:
        return self.assemble(lambda block: replace(block).matrix)  # a copy, so that the block keeps none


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
    W = csr_array(rows.adjacency if isinstance(rows, Graph) else rows, dtype=np.float64).sorted_indices()
    size, heights = W.shape[1], process_allgather(W.shape[0])
    if heights.sum() != size:
        raise ValueError(f"The processes hold {heights.sum():,} rows in all, for {size:,} nodes.")
    first = heights[: jax.process_index()].sum()
    held = csr_array((W.data, W.indices, np.pad(W.indptr, (first, size - first - W.shape[0]), "edge")), (size, size))
    degrees = _checked_degrees(held)

    cuts = held.indptr[np.searchsorted(held.indptr, np.linspace(0, held.nnz, len(mesh.local_devices) + 1))]
    blocks = [
        csr_array((held.data[start:stop], held.indices[start:stop], held.indptr.clip(start, stop) - start), held.shape)
        for start, stop in pairwise(cuts)
    ]
    own_edges = np.array([triu(block).nnz for block in blocks])
    edges, most = process_allgather(own_edges.sum()), int(process_allgather(own_edges.max()).max())
    before = edges[: jax.process_index()].sum() + np.cumsum(own_edges) - own_edges
    scale = inverse_root(degrees)
    parts = [NormalizedAdjacency(block, scale, None, (), int(n), most) for block, n in zip(blocks, before, strict=True)]
    graph = SplitGraph(rows.nodes if isinstance(rows, Graph) else pd.RangeIndex(size), degrees, int(edges.sum()))
    remember(graph, SplitAdjacency(parts, mesh))
    return graph


def _checked_degrees(held: csr_array) -> np.ndarray:
    """All the degrees. No process sees both halves of W, so its symmetry is tested on a random vector."""
    probe = np.random.default_rng(0).random(held.shape[0])
    is_bad = held.diagonal().any() or not (np.isfinite(held.data) & (held.data >= 0)).all()
    if process_allgather(is_bad).any():
        raise ValueError("W must have finite weights that are not negative, and no self-loops.")
    degrees, left, right = (
        process_allgather(part).sum(axis=0) for part in (held.sum(axis=1), held @ probe, probe @ held)
    )
    if not np.allclose(left, right, rtol=1e-9, atol=0):
        raise ValueError("W must be symmetric: each edge belongs in the rows of both its ends.")
    return degrees
