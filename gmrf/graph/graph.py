"""The graph that every other part of the library takes."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import jax
import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype
from scipy import sparse

from gmrf.checks import unmasked
from gmrf.graph import build, convert
from gmrf.graph.ids import as_nodes, examples, locate
from gmrf.graph.points import Points, from_coordinates
from gmrf.graph.shapes import from_geometries


class GraphWarning(UserWarning):
    """Edges were dropped or changed to make an undirected graph. `Graph.notes` says the same."""


@jax.tree_util.register_static
@dataclass(frozen=True, eq=False, repr=False)
class Graph:
    """An undirected graph with positive weights and no self-loops. Build one with a `from_*` method.

    Row i of every array that goes with the graph belongs to `nodes[i]`. A graph lives on the host, must not
    be changed, and is hashed by identity, so it can be an argument of a jitted function.

    Attributes:
        nodes: the ids, as they were given.
        adjacency: W, symmetric float64 CSR with sorted int32 indices, summed over the edge types.
        adjacency_by_type: Wₜ for each edge type; empty if the edges have no types.
        notes: what was dropped, merged or made undirected on the way in.
        points: where the nodes lie, if the graph was built from points.
    """

    nodes: pd.Index
    adjacency: sparse.csr_array
    adjacency_by_type: dict[Hashable, sparse.csr_array] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    points: Points | None = None

    def __post_init__(self) -> None:
        if not (isinstance(self.nodes, pd.Index) and isinstance(self.adjacency, sparse.csr_array)):
            raise TypeError("Build a graph with Graph.from_edges, Graph.from_adjacency or read_graph.")

    @property
    def num_nodes(self) -> int:
        return len(self.nodes)

    @property
    def num_edges(self) -> int:
        """The number of pairs that are joined, by one type of edge or by several."""
        return self.adjacency.nnz // 2

    @property
    def edge_types(self) -> tuple[Hashable, ...]:
        return tuple(self.adjacency_by_type)

    @property
    def is_weighted(self) -> bool:
        return any((W.data != 1).any() for W in self.adjacency_by_type.values() or [self.adjacency])

    @cached_property
    def degrees(self) -> np.ndarray:
        """(nodes,) sums of the weights at each node."""
        return self.adjacency @ np.ones(self.num_nodes)

    def edges(self) -> np.ndarray:
        """(edges, 2) row positions i < j, sorted, each edge once."""
        return np.column_stack(sparse.triu(self.adjacency, format="coo").coords).astype(np.int64)

    def __repr__(self) -> str:
        parts = [f"{self.num_nodes:,} nodes", f"{self.num_edges:,} edges"]
        if self.is_weighted:
            parts.append("weighted")
        if self.edge_types:
            parts.append(f"types {examples(self.edge_types)}")
        return f"<Graph: {'; '.join(parts)}; ids {examples(self.nodes)}>"

    def align(self, values: Any, name: str = "values") -> Any:
        """`values` with one row per node, in the order of `nodes`. `name` is what errors call them.

        A Series or DataFrame is joined by its index, and nodes that it lacks become missing values.
        Anything else must have the right length already, and is returned as it is, but for a masked array's
        masked cells, which become missing values too.
        """
        if not isinstance(values, pd.Series | pd.DataFrame):
            shape = values.shape if hasattr(values, "shape") else np.shape(values)
            if tuple(shape[:1]) != (self.num_nodes,):
                raise ValueError(
                    f"{name} must have one row for each of the graph's {self.num_nodes:,} nodes, "
                    f"but has shape {tuple(shape)}."
                )
            return unmasked(values)
        if values.index.equals(self.nodes):
            return values.set_axis(self.nodes)
        if self.mistakes_row_numbers_for_ids(values.index):
            raise ValueError(
                f"{name} is indexed by row number, but the graph's ids are {examples(self.nodes)}. "
                "Index it by id with set_index, or pass .to_numpy() if its rows already follow graph.nodes."
            )
        positions = locate(self.nodes, as_nodes(values.index, name), name, "the graph")
        return values.set_axis(positions).reindex(range(self.num_nodes)).set_axis(self.nodes)

    def mistakes_row_numbers_for_ids(self, index: pd.Index) -> bool:
        """Whether pandas' default index meets text ids, other than "0", "1", ... in that order."""
        is_default = index.name is None and index.equals(pd.RangeIndex(len(index)))
        if not is_default or is_numeric_dtype(self.nodes):
            return False
        return not self.nodes[: len(index)].astype(str).equals(index.astype(str))

    @classmethod
    def from_edges(cls, pairs: Any, weights: Any = None, types: Any = None, nodes: Any = None) -> Graph:
        """A graph from (edges, 2) ids of any kind, with an optional weight and type for each edge.

        An edge may be listed once, in both directions or repeatedly; given different weights, it keeps the
        largest. `nodes` sets the order of the rows and may add isolated nodes. Without it the nodes are the
        ids in `pairs`, ascending, so that ids 0 to n − 1 are rows 0 to n − 1.
        """
        return cls._build(build.Edges(*build.number_edges(build.endpoints(pairs), nodes), weights, types))

    @classmethod
    def from_adjacency(cls, W: Any, nodes: Any = None) -> Graph:
        """A graph from a square matrix, dense or sparse. Where Wᵢⱼ and Wⱼᵢ differ, the larger is kept.

        The ids are `nodes`, or a DataFrame's labels, or else 0 to n − 1.
        """
        return cls._build(convert.from_adjacency(W, nodes))

    @classmethod
    def from_coordinates(
        cls, points: Any, neighbours: int = 8, nodes: Any = None, geographic: bool | None = None
    ) -> Graph:
        """Join each of the (nodes, dimensions) points to its nearest neighbours, and they to it.

        `geographic` points are (longitude, latitude) in degrees. A DataFrame's index gives the ids, and its columns
        called lon and lat, or the like, are taken as such in either order, unless `geographic` is False.
        """
        return cls._build(*from_coordinates(points, neighbours, nodes, geographic))

    @classmethod
    def from_geometries(cls, geometries: Any, contiguity: str = "queen", neighbours: int = 8) -> Graph:
        """A graph of a GeoSeries or a GeoDataFrame, whose index gives the ids.

        Polygons and lines are joined if they share a vertex ("queen"), a side ("rook") or any point ("intersects").
        Points are joined to their nearest `neighbours`, on the sphere if the CRS is in degrees or spans the world.
        """
        return cls._build(*from_geometries(geometries, contiguity, neighbours))

    @classmethod
    def from_networkx(cls, network: Any, weight: str | None = "weight", edge_type: str | None = None) -> Graph:
        """A NetworkX graph, in its node order. `weight` (1 if absent) and `edge_type` name attributes."""
        return cls._build(convert.from_networkx(network, weight, edge_type))

    @classmethod
    def from_pyg(cls, data: Any, nodes: Any = None, weight: str | None = "edge_weight") -> Graph:
        """A PyTorch Geometric `Data` with any `weight` attribute and `edge_type`, or a (2, edges) `edge_index`."""
        return cls._build(convert.from_pyg(data, nodes, weight))

    @classmethod
    def from_libpysal(cls, weights: Any) -> Graph:
        """A libpysal `W` or `Graph`. Row-standardised weights give the symmetric ones that they came from."""
        return cls._build(convert.from_libpysal(weights))

    @classmethod
    def _build(cls, edges: build.Edges, points: Points | None = None) -> Graph:
        nodes, pairs, weights, types, directed, notes = edges
        if not len(nodes):
            raise ValueError("A graph needs at least one node.")
        if weights is not None:
            weights = build.checked_weights(weights, pairs, nodes)
            weights = None if (weights == 1).all() else weights

        by_type = {}
        tidied: Counter[str] = Counter()
        for name, rows in ({} if types is None else build.rows_by_type(types, len(pairs))).items():
            part = None if weights is None else weights[rows]
            by_type[name], counts = build.symmetric_matrix(pairs[rows], part, len(nodes), directed)
            tidied += counts
        if by_type:
            adjacency = sum(by_type.values())
        else:
            adjacency, tidied = build.symmetric_matrix(pairs, weights, len(nodes), directed)

        notes += tuple(note.format(tidied[kind]) for kind, note in build.NOTES.items() if kind in tidied)
        if edges.notes or tidied.keys() - {"repeated"}:
            warnings.warn(" ".join(notes), GraphWarning, stacklevel=3)
        return cls(nodes, adjacency, by_type, notes, points)

    def to_adjacency(self) -> sparse.csr_array:
        """A copy of W that is the caller's to change."""
        return self.adjacency.copy()

    def to_networkx(self) -> Any:
        """A NetworkX `Graph` with a `weight` on each edge; if typed, a `MultiGraph` with a `type` as well."""
        return convert.to_networkx(self.nodes, self.adjacency_by_type or {None: self.adjacency})

    def to_pyg(self) -> Any:
        """A PyTorch Geometric `Data` with every edge in both directions.

        It has `edge_weight` if any weight is not 1, and `edge_type` (positions in `edge_types`) if typed.
        """
        return convert.to_pyg(self.nodes, self.adjacency_by_type or {None: self.adjacency})

    def to_libpysal(self) -> Any:
        """A libpysal `W` with the same ids and weights."""
        return convert.to_libpysal(self.nodes, self.adjacency)
