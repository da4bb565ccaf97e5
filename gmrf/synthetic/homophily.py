"""Homophily as the correlation across edges, and the search for the h₀ that gives a wanted one."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from scipy.optimize import brentq

from gmrf.graph import Graph
from gmrf.graph.values import node_columns

CLOSE_ENOUGH = 0.003
WEAKEST = 1e-3
# Whole powers of ten come first, because one of them nearly always brackets the answer.
STRENGTHS = (WEAKEST, 1, 10, 100, 1e3, 1e4, 3, 30, 300, 3e3)


def edge_correlation(graph: Graph, y: Any) -> float:
    """Pearson's correlation between the (nodes,) values at the two ends of an edge; NaN without edges.

    Edges count by their weights.
    """
    (values,) = node_columns(graph, y, "y").T
    if not graph.num_edges:
        return np.nan
    values = values - np.average(values, weights=graph.degrees)
    return float(values @ (graph.adjacency @ values) / (graph.degrees @ values**2))


def calibrated_h0(correlation_at: Callable[[float], float], wanted: float) -> float:
    """The h₀, of the sign of `wanted`, at which the continuous function `correlation_at` gives `wanted`."""
    correlation_at, sign = cache(correlation_at), 1 if wanted >= 0 else -1

    def excess(strength: float) -> float:
        miss = sign * (correlation_at(sign * float(f"{strength:.6g}")) - wanted)
        return 0.0 if abs(miss) < CLOSE_ENOUGH else miss  # an exact zero ends the search

    if excess(WEAKEST) >= 0:  # chance alone gave this much
        return sign * WEAKEST
    for tried, strength in enumerate(STRENGTHS):
        if excess(strength) >= 0:
            weaker = max(other for other in STRENGTHS[:tried] if other < strength)
            root = brentq(lambda t: excess(np.expm1(t)), np.log1p(weaker), np.log1p(strength), xtol=1e-4)
            return sign * float(f"{np.expm1(root):.6g}")
    reached = [correlation_at(side * strength) for side in (-1, 1) for strength in STRENGTHS]
    low, high = np.ceil(100 * min(reached)) / 100, np.floor(100 * max(reached)) / 100
    raise ValueError(
        f"A homophily of {wanted} is out of reach: on this graph, with this seed, it can be from {low:.2f} to "
        f"{high:.2f}. Graphs with more triangles and longer paths reach higher, and nearly bipartite ones lower."
    )
