"""Hiding edges to test a link predictor, and drawing the non-edges to compare them with."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import block_array, csr_array
from scipy.sparse.csgraph import connected_components

from gmrf.graph import Graph, build


class EdgeSplit(NamedTuple):
    """The graph to fit on, the (pairs, 2) ids of the edges taken from it, and as many pairs that never were.

    In a bipartite graph, those pairs too have one end on either side, or they would be easy to tell from the edges.
    """

    graph: Graph
    hidden: np.ndarray
    non_edges: np.ndarray


def split_edges(graph: Graph, test_fraction: float = 0.1, seed: int = 0) -> EdgeSplit:
    """Hide a random share of the edges. Every node stays, though the rest need not stay connected."""
    rng = np.random.default_rng(seed)
    return _hide(graph, rng.permutation(graph.edges())[: _test_size(graph, test_fraction)], rng)


def split_edges_by_time(
    pairs: Any, times: Any, test_fraction: float = 0.1, nodes: Any = None, seed: int = 0
) -> EdgeSplit:
    """Hide the newest edges of (edges, 2) ids. `times` has a number or a date for each row.

    A pair that is listed again dates from its first time. Edges of one time stay on one side of the split,
    so the share that is hidden is the nearest possible to `test_fraction`.
    """
    nodes, positions = build.number_edges(build.endpoints(pairs), nodes)
    table = pd.DataFrame(np.sort(positions, axis=1)).assign(time=_as_times(times, len(positions)))
    first = table[table[0] != table[1]].groupby([0, 1]).time.min()
    edges, ranks = first.index.to_frame().to_numpy(), first.rank(method="min").to_numpy() - 1
    graph = Graph(nodes, Graph.from_edges(edges, nodes=range(len(nodes))).adjacency)
    wanted, cuts = graph.num_edges - _test_size(graph, test_fraction), np.unique(ranks)[1:]
    if not len(cuts):
        raise ValueError("All the edges have the same time, so none is newer than the rest.")
    return _hide(graph, edges[ranks >= cuts[np.abs(cuts - wanted).argmin()]], np.random.default_rng(seed))


def draw_non_edges(graph: Graph, count: int, rng: np.random.Generator, sides: np.ndarray | None = None) -> np.ndarray:
    """(count, 2) positions of different pairs with no edge, drawn uniformly; or all, if there are fewer.

    Given the `two_sides` of a graph, each pair has one end on either side.
    """
    size, edges = graph.num_nodes, graph.edges()
    if size * (size - 1) // 2 == len(edges):
        raise ValueError("Every pair of nodes is joined, so there is no non-edge to compare the edges with.")
    # Pairs i < j are numbered row by row; with two sides, one side comes first, and each row starts at the other.
    order = np.arange(size) if sides is None else np.argsort(sides, kind="stable")
    firsts = np.arange(1, size) if sides is None else np.full(size - sides.sum(), size - sides.sum())
    ends = np.sort(np.argsort(order)[edges], axis=1)
    row_starts = np.r_[0, np.cumsum(size - firsts)]
    # The k-th free number is k, plus the edges that come before it.
    free_before = np.sort(row_starts[ends[:, 0]] + ends[:, 1] - firsts[ends[:, 0]]) - np.arange(len(edges))
    num_free = row_starts[-1] - len(edges)
    picks = rng.choice(num_free, min(count, num_free), replace=False)
    numbers = picks + np.searchsorted(free_before, picks, side="right")
    rows = np.searchsorted(row_starts, numbers, side="right") - 1
    return np.sort(order[np.column_stack([rows, numbers - row_starts[rows] + firsts[rows]])], axis=1)


def two_sides(graph: Graph) -> np.ndarray | None:
    """(nodes,) the side of each node, if every edge crosses between two sides and some pair that could does not."""
    # In a graph of two copies, each edge leading to the other copy, a node reaches its twin only by an odd cycle.
    W, size = graph.adjacency, graph.num_nodes
    component = connected_components(block_array([[None, W], [W, None]], format="csr"), connection="strong")[1]
    first = np.unique(component, return_index=True)[1][component]
    sides = first[:size] > first[size:]
    is_split = (first[:size] != first[size:]).all() and graph.num_edges < sides.sum() * (size - sides.sum())
    return sides if is_split else None


def _test_size(graph: Graph, test_fraction: float) -> int:
    if not 0 < test_fraction < 1:
        raise ValueError(f"test_fraction must lie between 0 and 1, not {test_fraction}.")
    if graph.num_edges < 2:
        raise ValueError(f"A split needs at least 2 edges, and the graph has {graph.num_edges}.")
    return int(np.clip(round(test_fraction * graph.num_edges), 1, graph.num_edges - 1))


def _as_times(times: Any, num_edges: int) -> Any:
    if np.shape(times) != (num_edges,):
        raise ValueError(f"times must have one value per edge, shape ({num_edges},), not {np.shape(times)}.")
    given = parsed = pd.Series(times).reset_index(drop=True)
    if given.dtype.kind == "O":  # as text, "10" would come before "9"
        dates = pd.to_datetime(given, format="ISO8601", utc=True, errors="coerce")
        parsed = max(pd.to_numeric(given, errors="coerce"), dates, key=pd.Series.count)
    if parsed.hasnans:
        row = parsed.isna().argmax()
        raise ValueError(f"Times must be numbers or ISO dates, but row {row} of the edges has {given[row]!r}.")
    return parsed


def _hide(graph: Graph, hidden: np.ndarray, rng: np.random.Generator) -> EdgeSplit:
    both_ways = np.concatenate([hidden, hidden[:, ::-1]]).astype(np.int32)
    mask = csr_array((np.ones(len(both_ways)), both_ways.T), graph.adjacency.shape)
    by_type = {kind: W - W * mask for kind, W in graph.adjacency_by_type.items()}
    rest, ids = Graph(graph.nodes, graph.adjacency - graph.adjacency * mask, by_type), graph.nodes.to_numpy()
    return EdgeSplit(rest, ids[hidden], ids[draw_non_edges(graph, len(hidden), rng, two_sides(graph))])
