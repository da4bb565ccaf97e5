"""Draws from one sparse Cholesky factor for each field, which all the draws share."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import eye_array

from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.linalg.cholesky import Cholesky, CholeskyPattern, unsummed
from gmrf.linalg.fill import ANALYSIS_PER_ENTRY, factor_seconds
from gmrf.models import edge_parts

MAX_SECONDS = 600


def cholesky_fields(graph: Graph, alphas: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(count, nodes, q) draws of the fields with (types, q) `alphas`."""
    fields = np.empty((count, graph.num_nodes, alphas.shape[1]))
    for field, factor in enumerate(field_factors(graph, alphas)):
        fields[..., field] = factor.correlate(rng.standard_normal((count, graph.num_nodes)).T).T
    return fields


def field_factors(graph: Graph, alphas: np.ndarray) -> Iterator[Cholesky]:
    """The factor of each field's I − Σₜ αₜ Sₜ in turn."""
    refuse_if_slow(cholesky_seconds(graph, alphas.shape[1]))
    parts = [
        eye_array(graph.num_nodes),
        *(part.to_scipy() for part in edge_parts(normalized_adjacency(graph), len(alphas))),
    ]
    pattern = CholeskyPattern(unsummed(parts))
    for field in alphas.T:
        yield pattern.factor(pattern.values * np.repeat(np.r_[1, -field], [part.nnz for part in parts]))


def cholesky_seconds(graph: Graph, num_fields: int, count: int = 0, limit: float = np.inf) -> float:
    """A rough forecast for factors and `count` draws; infinite, at no cost, if it is surely past `limit`."""
    entries = 2 * graph.num_edges + graph.num_nodes
    if ANALYSIS_PER_ENTRY * entries > limit or (limit < np.inf and normalized_adjacency(graph).is_split):
        return np.inf
    return factor_seconds(graph.adjacency, num_fields * (1 + count / 50)) + 1e-8 * num_fields * count * entries


def refuse_if_slow(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise ValueError(
            f'A Cholesky factor would take about {seconds / 60:,.0f} minutes on this graph. Use method="auto".'
        )
