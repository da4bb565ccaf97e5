"""Graphs, and the files that they and their node tables come in."""

from gmrf.graph.cells import TableOptions, find_column
from gmrf.graph.files import read_graph
from gmrf.graph.graph import Graph, GraphWarning
from gmrf.graph.storage import atomic_write
from gmrf.graph.tables import read_features, read_nodes, write_table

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
