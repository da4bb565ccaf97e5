"""Hiding edges to test a link predictor, and drawing the non-edges to compare them with."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.sparse import csr_array

from gmrf.graph import Graph, build


class EdgeSplit(NamedTuple):
    """The graph to fit on, the (pairs, 2) ids of the edges taken from it, and as many pairs that never were."""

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


def draw_non_edges(graph: Graph, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, 2) positions of different pairs with no edge, drawn uniformly; or all, if there are fewer."""
    size, edges = graph.num_nodes, graph.edges()
    if size * (size - 1) // 2 == len(edges):
        raise ValueError("Every pair of nodes is joined, so there is no non-edge to compare the edges with.")
    # Pairs i < j are numbered row by row. The k-th free number is k, plus the edges that come before it.
    row_starts = np.r_[0, np.cumsum(np.arange(size - 1, 0, -1))]
    free_before = row_starts[edges[:, 0]] + edges[:, 1] - edges[:, 0] - 1 - np.arange(len(edges))
    num_free = row_starts[-1] - len(edges)
    picks = rng.choice(num_free, min(count, num_free), replace=False)
    numbers = picks + np.searchsorted(free_before, picks, side="right")
    rows = np.searchsorted(row_starts, numbers, side="right") - 1
    return np.column_stack([rows, numbers - row_starts[rows] + rows + 1])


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
    return EdgeSplit(rest, ids[hidden], ids[draw_non_edges(graph, len(hidden), rng)])
