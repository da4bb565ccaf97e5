"""Graphs, and the files that they and their node tables come in."""

from .cells import TableOptions, find_column
from .files import read_graph
from .graph import Graph, GraphWarning
from .storage import atomic_write
from .tables import read_features, read_nodes, write_table

__all__ = [
    "Graph",
    "GraphWarning",
    "TableOptions",
    "atomic_write",
    "find_column",
    "read_features",
    "read_graph",
    "read_nodes",
    "write_table",
]
