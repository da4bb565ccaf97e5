"""Graphs from files."""

from os import PathLike
from typing import Any

import pandas as pd

from .graph import Graph


def read_graph(
    path: str | PathLike[str], nodes: Any = None, weight: str | None = None, edge_type: str | None = None
) -> Graph:
    """A graph from a CSV file whose first two columns are ids. `weight` and `edge_type` name columns."""
    table = pd.read_csv(path, dtype=str, keep_default_na=False)
    weights = None if weight is None else table[weight]
    types = None if edge_type is None else table[edge_type]
    return Graph.from_edges(table.iloc[:, :2], weights, types, nodes)
