"""A list of graphs, and the features of their nodes, as one graph and one table."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array, issparse

from gmrf.graph import Graph
from gmrf.graph.shapes import without_shapes


def disjoint_union(graphs: Sequence[Graph]) -> tuple[csr_array, np.ndarray]:
    """The unweighted block-diagonal adjacency, and the (graphs + 1,) rows at which the blocks start and end."""
    if isinstance(graphs, Graph) or not len(graphs) or not all(isinstance(graph, Graph) for graph in graphs):
        raise ValueError("graphs must be a list of one or more gmrf.Graph objects.")
    starts = np.cumsum([0, *(graph.num_nodes for graph in graphs)])
    blocks = [graph.adjacency for graph in graphs]
    indices = np.concatenate([block.indices + start for block, start in zip(blocks, starts, strict=False)])
    indptr = np.cumsum(np.concatenate([[0], *(np.diff(block.indptr) for block in blocks)]))
    pattern = np.ones(len(indices)), indices.astype(np.int32), indptr.astype(np.int32)
    return csr_array(pattern, (starts[-1], starts[-1])), starts


def joined_features(graphs: Sequence[Graph], features: Sequence[Any] | None) -> pd.DataFrame:
    """One row for each node of the union. A graph's (nodes,) vector holds categories, unless it is of floats."""
    if features is None:
        return pd.DataFrame(index=range(sum(graph.num_nodes for graph in graphs)))
    if len(features) != len(graphs):
        raise ValueError(f"There are {len(graphs):,} graphs, but features for {len(features):,}.")
    parts = [
        graph.align(own.toarray() if issparse(own) else without_shapes(own), f"The feature table of graph {number}")
        for number, (graph, own) in enumerate(zip(graphs, features, strict=True))
    ]
    layouts = [set(part.columns) if isinstance(part, pd.DataFrame) else np.shape(part)[1:] for part in parts]
    if odd := [number for number, layout in enumerate(layouts) if layout != layouts[0]]:
        raise ValueError(f"Graph {odd[0]} has other feature columns than graph 0.")
    if isinstance(parts[0], pd.DataFrame):
        return pd.concat(parts, ignore_index=True)
    values = np.concatenate(parts)
    table = pd.DataFrame(values)
    return table.astype("category") if values.ndim == 1 and values.dtype.kind != "f" else table
