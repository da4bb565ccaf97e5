"""The files that graphs, node tables and features come in."""

from gmrf.io.cells import TableOptions, find_column
from gmrf.io.graphs import read_graph
from gmrf.io.matrices import read_features
from gmrf.io.nodes import read_nodes
from gmrf.io.writing import write_table

__all__ = ["TableOptions", "find_column", "read_features", "read_graph", "read_nodes", "write_table"]
