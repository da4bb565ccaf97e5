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

from . import build
from .ids import as_nodes, check_size, examples, locate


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
    """

    nodes: pd.Index
    adjacency: sparse.csr_array
    adjacency_by_type: dict[Hashable, sparse.csr_array] = field(default_factory=dict)
    notes: tuple[str, ...] = ()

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

    @cached_property
    def degrees(self) -> np.ndarray:
        """(nodes,) sums of the weights at each node."""
        return self.adjacency @ np.ones(self.num_nodes)

    def edges(self) -> np.ndarray:
        """(edges, 2) row positions i < j, sorted, each edge once."""
        return np.column_stack(sparse.triu(self.adjacency, format="coo").coords).astype(np.int64)

    def __repr__(self) -> str:
        parts = [f"{self.num_nodes:,} nodes", f"{self.num_edges:,} edges"]
        if any((W.data != 1).any() for W in self.adjacency_by_type.values() or [self.adjacency]):
            parts.append("weighted")
        if self.edge_types:
            parts.append(f"types {examples(self.edge_types)}")
        return f"<Graph: {'; '.join(parts)}; ids {examples(self.nodes)}>"

    def align(self, values: Any, name: str = "values") -> Any:
        """`values` with one row per node, in the order of `nodes`. `name` is what errors call them.

        A Series or DataFrame is joined by its index, and nodes that it lacks become missing values.
        Anything else must have the right length already, and is returned as it is.
        """
        if not isinstance(values, pd.Series | pd.DataFrame):
            shape = values.shape if hasattr(values, "shape") else np.shape(values)
            if tuple(shape[:1]) != (self.num_nodes,):
                raise ValueError(
                    f"{name} must have one row for each of the graph's {self.num_nodes:,} nodes, "
                    f"but has shape {tuple(shape)}."
                )
            return values
        if values.index.equals(self.nodes):
            return values.set_axis(self.nodes)
        if self._mistakes_row_numbers_for_ids(values.index):
            raise ValueError(
                f"{name} is indexed by row number, but the graph's ids are {examples(self.nodes)}. "
                "Index it by id with set_index, or pass .to_numpy() if its rows already follow graph.nodes."
            )
        positions = locate(self.nodes, as_nodes(values.index, name), name, "the graph")
        return values.set_axis(positions).reindex(range(self.num_nodes)).set_axis(self.nodes)

    def _mistakes_row_numbers_for_ids(self, index: pd.Index) -> bool:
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
        nodes, positions = build.number_edges(build.endpoints(pairs), nodes)
        return cls._from_positions(nodes, positions, weights, types)

    @classmethod
    def from_adjacency(cls, W: Any, nodes: Any = None) -> Graph:
        """A graph from a square matrix, dense or sparse. Where Wᵢⱼ and Wⱼᵢ differ, the larger is kept.

        The ids are `nodes`, or a DataFrame's labels, or else 0 to n − 1.
        """
        if isinstance(W, pd.DataFrame) and W.shape[0] == W.shape[1]:
            if not isinstance(W.columns, pd.RangeIndex) and not isinstance(W.index, pd.RangeIndex):
                W = W.iloc[:, locate(as_nodes(W.columns, "W's columns"), W.index, "W's index", "its columns")]
            labels = W.columns if isinstance(W.index, pd.RangeIndex) else W.index
            nodes = labels if nodes is None else nodes
        W = W if sparse.issparse(W) else np.asarray(W)
        if W.ndim != 2 or W.shape[0] != W.shape[1]:
            raise ValueError(f"W must be square, not {W.shape}. For a list of edges, use Graph.from_edges.")
        check_size(W.shape[0])
        nodes = as_nodes(range(W.shape[0]) if nodes is None else nodes)
        if len(nodes) != W.shape[0]:
            raise ValueError(f"W has {W.shape[0]:,} rows, but there are {len(nodes):,} nodes.")
        if not sparse.issparse(W) and W.dtype.kind != "c":
            W = W.astype(np.float64, copy=False)
        entries = sparse.csr_array(W, copy=True)
        entries.sum_duplicates()
        entries.eliminate_zeros()
        entries = entries.tocoo(copy=False)
        return cls._from_positions(nodes, np.stack(entries.coords).T, entries.data, directed=True)

    @classmethod
    def _from_positions(
        cls,
        nodes: pd.Index,
        pairs: np.ndarray,
        weights: Any = None,
        types: Any = None,
        directed: bool = False,
    ) -> Graph:
        """Where every builder ends. `pairs` are (edges, 2) positions in `nodes`."""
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

        notes = tuple(note.format(tidied[kind]) for kind, note in build.NOTES.items() if kind in tidied)
        if tidied.keys() - {"repeated"}:
            warnings.warn(" ".join(notes), GraphWarning, stacklevel=3)
        return cls(nodes, adjacency, by_type, notes)

    def to_adjacency(self) -> sparse.csr_array:
        """A copy of W that is the caller's to change."""
        return self.adjacency.copy()

    def to_pyg(self) -> Any:
        """A PyTorch Geometric `Data` with every edge in both directions.

        It has `edge_weight` if any weight is not 1, and `edge_type` (positions in `edge_types`) if typed.
        """
        import torch
        from torch_geometric.data import Data

        parts = [W.tocoo() for W in self.adjacency_by_type.values() or [self.adjacency]]
        edge_index = np.hstack([part.coords for part in parts]).astype(np.int64)
        data = Data(edge_index=torch.from_numpy(edge_index), num_nodes=self.num_nodes)
        weights = np.concatenate([part.data for part in parts])
        if (weights != 1).any():
            data.edge_weight = torch.tensor(weights, dtype=torch.get_default_dtype())
        if self.edge_types:
            data.edge_type = torch.from_numpy(np.repeat(range(len(parts)), [part.nnz for part in parts]))
        return data
