"""Columns of residuals, grouped by which nodes are labelled, and the choice of a route for their likelihood."""

from typing import Any, NamedTuple

import numpy as np

from gmrf.checks import METHODS, checked_choice
from gmrf.graph import Graph
from gmrf.graph.operators import NormalizedAdjacency
from gmrf.graph.values import node_columns
from gmrf.latent.curve.exact import SURELY_DENSE, exact_seconds


class Group(NamedTuple):
    """The columns that share one pattern of labels, and with it one log-determinant."""

    columns: list[int]
    observed: np.ndarray  # (nodes,)
    known: np.ndarray  # (nodes, len(columns)), zero where not observed

    @property
    def num_labels(self) -> int:
        return int(self.observed.sum())


def grouped(graph: Graph, residuals: Any) -> tuple[list[Group], np.ndarray]:
    """The groups, and the (columns,) scales that were divided out so that squares stay in range."""
    values = node_columns(graph, residuals, "residuals", allow_missing=True)
    observed, known = ~np.isnan(values), np.nan_to_num(values)
    scales = np.abs(known).max(axis=0)
    for column in np.flatnonzero((observed.sum(axis=0) < 2) | (scales == 0)).tolist():
        place = f" in column {column}" if values.shape[1] > 1 else ""
        count = observed[:, column].sum()
        cause = "the known residuals are all zero" if count > 1 else f"it needs 2 residuals and has {count}"
        raise ValueError(f"The correlation cannot be learned{place}: {cause}.")
    patterns: dict[bytes, list[int]] = {}
    for column, pattern in enumerate(observed.T):
        patterns.setdefault(pattern.tobytes(), []).append(column)
    return [Group(c, observed[:, c[0]], known[:, c] / scales[c]) for c in patterns.values()], scales


def chosen_method(adjacency: NormalizedAdjacency, method: str, num_alphas: int, seconds: float) -> str:
    """`method`, where "auto" is exact if evaluating `num_alphas` values is forecast to take under `seconds`."""
    checked_choice("method", method, METHODS)
    if method != "auto":
        return method
    if adjacency.is_split:
        return "stochastic"
    is_hopeless = adjacency.num_nodes > SURELY_DENSE and 2e-6 * num_alphas * adjacency.weights.nnz > 10 * seconds
    return "exact" if not is_hopeless and exact_seconds(adjacency, num_alphas) < seconds else "stochastic"
