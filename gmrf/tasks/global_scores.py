"""Scores of node pairs from walks of every length. Each costs a solve for each node, and no n × n matrix."""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array

from gmrf.graph import Graph
from gmrf.inference import smooth_features

COLUMNS_AT_ONCE = 64
KATZ_DECAY = 0.001

Columns = Callable[[np.ndarray], np.ndarray]


def katz(graph: Graph, pairs: np.ndarray) -> np.ndarray:
    """Σₖ βᵏ (Aᵏ)ᵤᵥ for the unweighted A, with β = 0.001, or less if hubs could make the series diverge."""
    A = csr_array(graph.adjacency != 0, dtype=np.float64)
    radius = np.sqrt((A @ A.sum(axis=1)).max(initial=1))  # bounds A's eigenvalues
    decay = min(KATZ_DECAY, 0.5 / radius)

    def series(units: np.ndarray) -> np.ndarray:
        # Unlike a solve, a sum of positive terms keeps the tiny scores of distant pairs in order.
        walks = np.zeros_like(units)
        for _ in range(max(8, int(np.log(1e-10) / np.log(decay * radius)))):
            walks = decay * (A @ (walks + units))
        return walks

    return _entries(series, graph, pairs)


def covariance(graph: Graph, pairs: np.ndarray, alpha: float) -> np.ndarray:
    """Σᵤᵥ, where Σ = (I − αS)⁻¹."""
    gain = 1 - alpha * (graph.degrees[:, None] > 0)
    return _entries(lambda units: smooth_features(graph, units, alpha) / gain, graph, pairs)


def partial_correlation(graph: Graph, pairs: np.ndarray, alpha: float) -> np.ndarray:
    """−Pᵤᵥ / √(Pᵤᵤ Pᵥᵥ) for the pair's own 2 × 2 precision P, which comes to Σᵤᵥ / √(Σᵤᵤ Σᵥᵥ).

    The other nodes are integrated out. Given their values, every pair without an edge would score zero.
    """
    entries = covariance(graph, np.concatenate([pairs, pairs[:, [0, 0]], pairs[:, [1, 1]]]), alpha)
    shared, first, second = entries.reshape(3, -1)
    return shared / np.sqrt(first * second)


def _entries(multiply: Columns, graph: Graph, pairs: np.ndarray) -> np.ndarray:
    """Entries of a symmetric matrix, from its products with the unit vectors of the pairs' first nodes."""
    sources, columns = np.unique(pairs[:, 0], return_inverse=True)
    entries, width = np.empty(len(pairs)), 1 if len(sources) == 1 else COLUMNS_AT_ONCE
    for start in range(0, len(sources), width):
        turn, units = sources[start : start + width], np.zeros((graph.num_nodes, width))
        units[turn, np.arange(len(turn))] = 1
        wanted = columns // width == start // width
        entries[wanted] = multiply(units)[pairs[wanted, 1], columns[wanted] - start]
    return entries
