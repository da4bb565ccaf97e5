"""The default link predictor: logistic regression on the local scores and their pairwise products."""

import numpy as np
from sklearn.linear_model import LogisticRegression

from gmrf.graph import Graph
from gmrf.tasks.local_scores import LOCAL_SCORES, local_scores

# Scores that are mostly below one are stretched, so that the logarithm spreads them too.
FRACTIONS = ("resource_allocation", "normalised_three_paths", "low_return", "high_return")
STRETCH = np.where(np.isin(LOCAL_SCORES, FRACTIONS), 10, 1)
TELLING_ZEROS = np.isin(LOCAL_SCORES, ("common_neighbours", "three_paths", "low_degree", "high_degree"))
EXAMPLE_WEIGHT = 0.1  # beside a unit L2 penalty


def fit_combination(graph: Graph, pairs: np.ndarray, is_edge: np.ndarray) -> list[np.ndarray]:
    """The weights for `combined_scores`: the inputs' means and scales, and a quadratic form in them."""
    inputs = _inputs(graph, pairs)
    means, scales = inputs.mean(axis=0), np.where(np.ptp(inputs, axis=0) > 1e-9, inputs.std(axis=0), np.inf)
    terms = _with_constant((inputs - means) / scales)
    first, second = np.triu_indices(terms.shape[1])
    model = LogisticRegression(solver="newton-cholesky", tol=1e-3, fit_intercept=False)
    form = np.zeros((terms.shape[1],) * 2)
    form[first, second] = model.fit(
        terms[:, first] * terms[:, second], is_edge, np.full(len(pairs), EXAMPLE_WEIGHT)
    ).coef_[0]
    return [means, scales, form, np.array([inputs.min(axis=0), inputs.max(axis=0)])]


def combined_scores(graph: Graph, pairs: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
    """(pairs,) log-odds of an edge, were edges and non-edges equally common."""
    means, scales, form, limits = weights
    inputs = _inputs(graph, pairs).clip(*limits)  # past the examples, a quadratic may turn back
    terms = _with_constant((inputs - means) / scales)
    return ((terms @ form) * terms).sum(axis=1)


def _inputs(graph: Graph, pairs: np.ndarray) -> np.ndarray:
    scores = local_scores(graph, pairs)
    return np.hstack([np.log1p(STRETCH * scores), scores[:, TELLING_ZEROS] == 0])


def _with_constant(inputs: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(inputs)), inputs])
