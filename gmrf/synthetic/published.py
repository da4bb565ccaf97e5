"""Draws from one of the published models, with a random H and the smoothness that gives a chosen homophily."""

from functools import lru_cache
from numbers import Integral

import numpy as np

from gmrf.graph import Graph
from gmrf.models import AttributeModel, Model, RegressionModel, ResidualModel
from gmrf.sampling.draws import chosen_sampler, sample
from gmrf.synthetic.measurement import edge_correlation
from gmrf.synthetic.search import calibrated_h0

MAX_FEATURES = 1000
MAX_H0 = 1e6


def calibrated_model(
    graph: Graph, num_features: int, homophily: float, h0: float | None, model_seed: int, draw_seed: int
) -> tuple[Model, np.ndarray, float]:
    """A model, a (nodes, features + 1) draw from it, and its h₀, which is searched for unless it is given."""
    # With one method and one seed, the draw is a continuous function of h₀.
    method = chosen_sampler(graph, np.full((1, 1), 0.99), 1)

    @lru_cache(maxsize=1)
    def drawn(h0: float) -> tuple[Model, np.ndarray]:
        model = random_model(graph, num_features, h0, model_seed)
        return model, _draw(model, draw_seed, method)

    if h0 is None:
        h0 = calibrated_h0(lambda h0: edge_correlation(graph, drawn(h0)[1][:, -1]), homophily)
    return *drawn(h0), h0


def check_num_features(num_features: int) -> None:
    if not (isinstance(num_features, Integral) and 0 <= num_features <= MAX_FEATURES):
        raise ValueError(f"num_features must be a whole number from 0 to {MAX_FEATURES:,}, not {num_features}.")


def random_model(graph: Graph, num_features: int = 4, h0: float = 10.0, seed: int = 0) -> Model:
    """A model whose H is the inverse of a random correlation matrix, and the same for every h₀.

    With h₀ ≥ 0, each h is h₀ times a random factor between 10^−½ and 10^½. With h₀ < 0 the features ignore the
    graph, and y is X b plus residuals with α = h₀ / (1 − h₀). There b shrinks as (1 + α)^¼, so that the
    residuals can make y as heterophilous as the graph allows.
    """
    check_num_features(num_features)
    if not abs(h0) <= MAX_H0:
        raise ValueError(f"h0 must lie between {-MAX_H0:.0e} and {MAX_H0:.0e}, not {h0}.")
    rng, q = np.random.default_rng(seed), num_features + 1
    root = rng.standard_normal((q, q))
    covariance = root @ root.T / q + 0.1 * np.eye(q)
    correlation = covariance / np.sqrt(np.outer(covariance.diagonal(), covariance.diagonal()))
    model = AttributeModel(graph, np.linalg.inv(correlation), max(h0, 0) * 10 ** rng.uniform(-0.5, 0.5, q))
    if h0 >= 0:
        return model
    residuals = ResidualModel(graph, h0 / (1 - h0), model.H[-1, -1])
    if not num_features:
        return residuals
    features = AttributeModel(graph, np.linalg.inv(correlation[:-1, :-1]), 0)
    return RegressionModel(features, model.b * (1 + residuals.alpha) ** 0.25, residuals)


def _draw(model: Model, seed: int, method: str) -> np.ndarray:
    if not isinstance(model, RegressionModel):
        return sample(model, seed, method=method).reshape(model.graph.num_nodes, -1)
    X = sample(model.features, seed + 1, method=method)
    return np.column_stack([X, X @ model.b + sample(model.residuals, seed, method=method)])
