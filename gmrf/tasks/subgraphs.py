"""The subgraphs that enclose node pairs, with double-radius labels (Zhang and Chen, 2018)."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import dijkstra

from gmrf.graph import Graph
from gmrf.linalg.numba_cache import compiled
from gmrf.tasks.batches import GraphSet

NUM_LABELS = 14  # farther nodes share the last
NUM_FEATURES = NUM_LABELS + 2


def enclosing_subgraphs(graph: Graph, pairs: np.ndarray, hops: int, max_nodes: int) -> GraphSet:
    """For each of the (pairs, 2) positions, the nodes within `hops` of either end, without the pair's own edge.

    The two ends come first. Past `max_nodes`, common neighbours are preferred, and the rest are sampled. A
    node's features are its one-hot label, and its degrees in the whole graph and in the subgraph.
    """
    W, pairs = graph.adjacency, np.sort(pairs, axis=1).astype(np.int64)
    nodes, starts, indptr, indices, degrees = _extract(W.indptr, W.indices, pairs, hops, max_nodes)
    adjacency = csr_array((np.ones(len(indices)), indices, indptr), (len(nodes),) * 2)
    features = np.zeros((len(nodes), NUM_FEATURES), np.float32)
    features[np.arange(len(nodes)), double_radius_labels(adjacency, starts[:-1]).clip(max=NUM_LABELS - 1)] = 1
    features[:, -2] = np.log1p(degrees) / 2
    features[:, -1] = np.log1p(np.diff(indptr)) / 2
    return GraphSet(adjacency, starts, features)


def double_radius_labels(adjacency: csr_array, firsts: np.ndarray) -> np.ndarray:
    """(nodes,) numbers for the distances to the ends at rows `firsts` and `firsts + 1`, each without the other.

    The ends get 1; distances (1, 1) get 2, (1, 2) get 3, (1, 3) get 4, (2, 2) get 5; unreachable nodes get 0.
    """

    def distances(sources: np.ndarray, barred: np.ndarray) -> np.ndarray:
        is_open = np.ones(adjacency.shape[0])
        is_open[barred] = 0
        return dijkstra(diags_array(is_open) @ adjacency, indices=sources, min_only=True)

    first, second = distances(firsts, firsts + 1), distances(firsts + 1, firsts)
    is_reached = np.isfinite(first + second)
    half, odd = np.divmod(np.where(is_reached, first + second, 0), 2)
    labels = np.where(is_reached, 1 + np.minimum(first, second) + half * (half + odd - 1), 0).astype(int)
    labels[firsts] = labels[firsts + 1] = 1
    return labels


@compiled
def _extract(indptr: Any, indices: Any, pairs: Any, hops: int, max_nodes: int) -> Any:
    """The nodes of all the subgraphs, where each starts, their CSR pattern, and their degrees in the graph."""
    nodes, starts, row_ends, columns, degrees = [0][:0], [0], [0], [0][:0], [0][:0]
    rows = np.full(len(indptr) - 1, -1)  # of the present subgraph's nodes
    visits = np.zeros(len(indptr) - 1, np.int64)
    for pair in pairs:
        members, start = _members(indptr, indices, pair, hops, max_nodes, visits), len(nodes)
        rows[members] = start + np.arange(len(members))
        for node in members:
            degree = 0
            for neighbour in indices[indptr[node] : indptr[node + 1]]:
                if min(node, neighbour) != pair[0] or max(node, neighbour) != pair[1]:
                    degree += 1
                    if rows[neighbour] >= 0:
                        columns.append(rows[neighbour])
            nodes.append(node)
            degrees.append(degree)
            row_ends.append(len(columns))
        rows[members] = -1
        starts.append(len(nodes))
    return np.array(nodes), np.array(starts), np.array(row_ends), np.array(columns), np.array(degrees)


@compiled
def _members(indptr: Any, indices: Any, pair: Any, hops: int, max_nodes: int, visits: Any) -> Any:
    """Breadth first from both ends. `visits` is scratch space, all zero before and after."""
    members, frontier = pair, pair
    for _ in range(hops):
        if len(members) >= max_nodes:
            break
        visits[members] = 1
        found = [0][:0]
        for node in frontier:
            for neighbour in indices[indptr[node] : indptr[node + 1]]:
                if visits[neighbour] == 0:
                    found.append(neighbour)
                visits[neighbour] += 1
        frontier = np.array(found)
        # A hash stands in for a random draw, so that a pair's subgraph is the same whenever it is asked for.
        draws = ((frontier + 1) * (2 * (pair[0] * 40503 + pair[1]) + 1) * 2654435761 >> 12) % 65521 / 65521
        priorities = visits[frontier] + draws
        visits[members], visits[frontier] = 0, 0
        frontier = frontier[np.argsort(-priorities)[: max_nodes - len(members)]]
        members = np.concatenate((members, frontier))
    return members
