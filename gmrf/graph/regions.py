"""Contiguous parts of a graph, and how far each node lies from some others."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components, dijkstra

MAX_SPREAD_OUT = 12  # past this many regions, random centres are even enough


def hops(weights: csr_array, sources: np.ndarray) -> np.ndarray:
    """(nodes,) the fewest edges to any of the `sources`; infinite where there is no path."""
    if not len(sources):
        return np.full(weights.shape[0], np.inf)
    return dijkstra(abs(weights), indices=sources, unweighted=True, min_only=True)


def regions(weights: csr_array, candidates: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(nodes,) the number of each node's region: those nearest to one of up to `count` centres among `candidates`.

    A component with no centre joins a region whole.
    """
    count, component = min(count, len(candidates)), connected_components(weights, connection="strong")[1]
    # Lengths that vary a little break ties fairly, where hops alone would give a small world to a single centre.
    lengths = csr_array((rng.uniform(1, 1.2, weights.nnz), weights.indices, weights.indptr), weights.shape)
    centres = rng.permutation(candidates)[:count]
    for number in range(1, count if count <= MAX_SPREAD_OUT else 0):  # as in k-means++
        distances = hops(weights, centres[:number])[candidates]
        chances = np.where(np.isfinite(distances), distances, 1) ** 2
        centres[number] = rng.choice(candidates, p=chances / chances.sum())
    nearest = dijkstra(lengths, indices=centres, min_only=True, return_predecessors=True)[2]
    numbers = np.zeros(weights.shape[0], int)
    numbers[centres] = np.arange(count)
    return np.where(nearest >= 0, numbers[nearest.clip(0)], rng.integers(count, size=component.max() + 1)[component])
