"""Benchmarks on any graph, drawn from a model with a random H and a chosen homophily."""

from functools import lru_cache

import numpy as np

from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.models import AttributeModel, Model, RegressionModel, ResidualModel
from gmrf.sampling.draws import chosen_sampler, sample
from gmrf.synthetic.benchmark import Benchmark
from gmrf.synthetic.homophily import calibrated_h0, edge_correlation

MAX_FEATURES = 1000
MAX_H0 = 1e6


def generate(
    graph: Graph,
    num_features: int = 4,
    homophily: float = 0.5,
    num_classes: int | None = None,
    seed: int = 0,
    *,
    h0: float | None = None,
    train_fraction: float = 0.3,
    val_fraction: float = 0.2,
) -> Benchmark:
    """Features, an outcome and splits on `graph`, with the model that they came from.

    Args:
        homophily: the outcome's correlation across edges; below zero, neighbours disagree. One that the graph
            cannot reach is refused, with the range that it can.
        num_classes: cut the outcome into this many classes of equal size.
        h0: sets the model's smoothness directly, in place of `homophily`; see `random_model`.
    """
    size = normalized_adjacency(graph).num_nodes
    if num_classes is not None and not 2 <= num_classes <= size:
        raise ValueError(f"num_classes must be from 2 to the number of nodes, not {num_classes}.")
    if not (train_fraction > 0 and val_fraction >= 0 and train_fraction + val_fraction < 1):
        raise ValueError("train_fraction and val_fraction must be positive, and leave some nodes to test.")
    model_seed, draw_seed, split_seed = np.random.SeedSequence(seed).generate_state(3).tolist()
    # With one method and one seed, the draw is a continuous function of h₀.
    method = chosen_sampler(graph, np.full((1, 1), 0.99), 1)

    @lru_cache(maxsize=1)
    def drawn(h0: float) -> tuple[Model, np.ndarray]:
        model = random_model(graph, num_features, h0, model_seed)
        return model, _draw(model, draw_seed, method)

    if h0 is None:
        if not (-1 < homophily < 1 and graph.num_edges):
            raise ValueError(f"homophily needs a graph with edges and a value between -1 and 1, not {homophily}.")
        h0 = calibrated_h0(lambda h0: edge_correlation(graph, drawn(h0)[1][:, -1]), homophily)
    model, values = drawn(h0)

    rank = np.random.default_rng(split_seed).permutation(size)
    part = np.digitize(rank, np.round(size * np.cumsum([train_fraction, val_fraction])))
    splits = {name: part == number for number, name in enumerate(["train", "val", "test"])}
    latent = values[:, -1].copy()
    thresholds = None if num_classes is None else np.quantile(latent, np.arange(1, num_classes) / num_classes)
    return Benchmark(model, values[:, :-1].copy(), latent, splits, h0, thresholds)


def random_model(graph: Graph, num_features: int = 4, h0: float = 10.0, seed: int = 0) -> Model:
    """A model whose H is the inverse of a random correlation matrix, and the same for every h₀.

    With h₀ ≥ 0, each h is h₀ times a random factor between 10^−½ and 10^½. With h₀ < 0 the features ignore the
    graph, and y is X b plus residuals with α = h₀ / (1 − h₀). There b shrinks as (1 + α)^¼, so that the
    residuals can make y as heterophilous as the graph allows.
    """
    if not 0 <= num_features <= MAX_FEATURES:
        raise ValueError(f"num_features must be from 0 to {MAX_FEATURES:,}, not {num_features}.")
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
