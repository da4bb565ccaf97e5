"""Graphs, and their forms on the device."""

from gmrf.atomic import atomic_write
from gmrf.graph.graph import Graph, GraphWarning

__all__ = ["Graph", "GraphWarning", "atomic_write"]
