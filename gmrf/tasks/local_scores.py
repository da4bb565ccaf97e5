"""Scores of node pairs from the paths of two and three steps between them. Edge weights are not used."""

from typing import Any

import numpy as np

from gmrf.graph import Graph
from gmrf.linalg.numba_cache import compiled

LOCAL_SCORES = (
    "common_neighbours",
    "adamic_adar",
    "resource_allocation",
    "three_paths",
    "normalised_three_paths",
    "edges_among_common",  # each weighted by the inverse degrees of its ends
    "low_degree",
    "high_degree",
    "low_return",  # the chance that a walk from that end is back after two steps, times its degree
    "high_return",
)


def local_scores(graph: Graph, pairs: np.ndarray, reach: int = 3) -> np.ndarray:
    """(pairs, LOCAL_SCORES) for (pairs, 2) positions. A pair that is an edge is scored as if it were not.

    With `reach` 2, the scores that need paths of three steps are left at zero.
    """
    return _walk(graph.adjacency.indptr, graph.adjacency.indices, np.ascontiguousarray(pairs, np.int64), reach)


@compiled
def _walk(indptr: Any, indices: Any, pairs: Any, reach: int) -> Any:
    degrees = indptr[1:] - indptr[:-1]
    damping = 1 / np.sqrt(np.maximum(degrees, 1))
    returns = np.zeros(len(degrees))
    for node in range(len(degrees)):
        for neighbour in indices[indptr[node] : indptr[node + 1]]:
            returns[node] += 1 / degrees[neighbour]
    marks = np.zeros(len(degrees))  # `damping` at the neighbours of the far end, and 0 elsewhere
    is_common = np.zeros(len(degrees), np.bool_)
    scores = np.zeros((len(pairs), len(LOCAL_SCORES)))
    for row, (near, far) in enumerate(pairs):
        if (degrees[near], returns[near], near) > (degrees[far], returns[far], far):
            near, far = far, near
        ends = indices[indptr[far] : indptr[far + 1]]
        for end in ends:
            marks[end] = damping[end]
        is_edge = int(marks[near] > 0)
        marks[near] = 0
        score = scores[row]
        firsts = indices[indptr[near] : indptr[near + 1]]
        for first in firsts:
            is_common[first] = marks[first] > 0
        for first in firsts:
            if first == far:
                continue
            paths, damped = 0, 0.0
            for entry in range(indptr[first], indptr[first + 1] if reach > 2 else 0):
                mark = marks[np.uint64(indices[np.uint64(entry)])]
                paths += mark > 0
                damped += mark
            score[3] += paths
            score[4] += damped * damping[first]
            if marks[first] > 0:
                score[0] += 1
                score[1] += 1 / np.log(degrees[first])
                score[2] += 1 / degrees[first]
                for second in indices[indptr[first] : indptr[first + 1] if reach > 2 else 0]:
                    score[5] += is_common[second] / degrees[first]
        score[6], score[7] = degrees[near] - is_edge, degrees[far] - is_edge
        score[8], score[9] = (returns[near] - is_edge * damping[far] ** 2, returns[far] - is_edge * damping[near] ** 2)
        for end in ends:
            marks[end], is_common[end] = 0, False
    return scores
