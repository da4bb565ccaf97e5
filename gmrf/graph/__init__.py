"""Graphs, and the files that they and their node tables come in."""

from .files import read_graph
from .graph import Graph, GraphWarning

__all__ = ["Graph", "GraphWarning", "read_graph"]
