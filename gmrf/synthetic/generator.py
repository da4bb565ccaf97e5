"""Benchmarks on any graph, at a chosen homophily. This is the door: it checks the settings, and picks the model."""

import warnings
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np

from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.synthetic.benchmark import Benchmark
from gmrf.synthetic.classes import calibrated_classes
from gmrf.synthetic.features import ClassFeatures, NumberFeatures
from gmrf.synthetic.gaussian import BinnedOutcome, GaussianOutcome
from gmrf.synthetic.published import calibrated_model, check_num_features
from gmrf.synthetic.search import OutOfReach
from gmrf.synthetic.smooth_numbers import calibrated_numbers

DEFAULT_HOMOPHILY = DEFAULT_SIGNAL = 0.5
MAX_CLASS_FIELDS = 100
SPLITS = ("train", "val", "test")


def generate(
    graph: Graph,
    num_features: int = 4,
    homophily: float | None = None,
    num_classes: int | None = None,
    seed: int = 0,
    *,
    class_homophily: float | None = None,
    class_shares: Any = None,
    class_attraction: Any = None,
    feature_signal: float | None = None,
    h0: float | None = None,
    train_fraction: float = 0.3,
    val_fraction: float = 0.2,
) -> Benchmark:
    """Features, an outcome and splits on `graph`, with the model that they came from.

    A homophily of either kind that the graph cannot reach is refused, with the range that it can.

    Args:
        homophily: the correlation of a number across edges, 0.5 by default; below zero, neighbours disagree. With
            `num_classes`, that number is hidden, and is cut into classes of equal size.
        class_homophily: in place of that, the share of edges that join equal classes, of `num_classes`.
        class_shares: (classes,) their relative sizes; equal by default.
        class_attraction: (classes, classes), symmetric, from −1 to 1. Edges between two classes are commoner if their
            entry is positive, and rarer if it is negative; `class_homophily` stays as asked.
        feature_signal: from 0 to 1, the share of a blind guess's error that a node's own features can remove, at any
            homophily. With `class_homophily` it is 0.5 by default. With `homophily` and no signal, features and outcome
            come from `random_model`, whose features say less as the homophily grows.
        h0: sets the smoothness of `random_model` directly, in place of `homophily`.
    """
    size = normalized_adjacency(graph).num_nodes
    check_num_features(num_features)
    if num_classes is not None and not (isinstance(num_classes, Integral) and 2 <= num_classes <= size):
        raise ValueError(f"num_classes must be from 2 to the number of nodes, not {num_classes}.")
    if not (train_fraction > 0 and val_fraction >= 0 and train_fraction + val_fraction < 1):
        raise ValueError("train_fraction and val_fraction must be positive, and leave some nodes to test.")
    if feature_signal is not None and not 0 <= feature_signal <= 1:
        raise ValueError(f"feature_signal must lie between 0 and 1, not {feature_signal}.")
    model_seed, draw_seed, split_seed = np.random.SeedSequence(seed).generate_state(3).tolist()
    rank = np.random.default_rng(split_seed).permutation(size)
    part = np.digitize(rank, np.round(size * np.cumsum([train_fraction, val_fraction])))
    maker = _Maker(graph, num_features, part, model_seed, draw_seed)
    signal = DEFAULT_SIGNAL if feature_signal is None else feature_signal

    if class_homophily is not None:
        if homophily is not None or h0 is not None:
            raise ValueError("Give class_homophily, or homophily or h0, which steer a hidden number; not both.")
        if not (0 <= class_homophily <= 1 and graph.num_edges):
            raise ValueError(
                f"class_homophily needs a graph with edges and a value from 0 to 1, not {class_homophily}."
            )
        shares = _checked_shares(class_shares, num_classes, size)
        return maker.classes(class_homophily, shares, _checked_attraction(class_attraction, len(shares)), signal)

    if class_shares is not None or class_attraction is not None or (num_classes and feature_signal is not None):
        raise ValueError("For classes with class_shares, class_attraction or feature_signal, give class_homophily.")
    homophily = DEFAULT_HOMOPHILY if homophily is None else homophily
    if h0 is None and not (-1 < homophily < 1 and graph.num_edges):
        raise ValueError(f"homophily needs a graph with edges and a value between -1 and 1, not {homophily}.")
    if feature_signal is not None:
        if h0 is not None:
            raise ValueError("h0 belongs to a model with no feature_signal. Give homophily in its place.")
        return maker.numbers(homophily, signal)
    try:
        return maker.published(homophily, h0, num_classes)
    except OutOfReach as refusal:
        if num_classes:
            raise ValueError(f"{refusal} To set the share of edges within a class, give class_homophily.") from None
        reach = f"{refusal.low:.2f} to {refusal.high:.2f}"
    data = maker.numbers(homophily, signal)
    warnings.warn(
        f"random_model reaches only {reach} on this graph, so a homophily of {homophily} came from a smoother field, "
        f"with feature_signal={signal}. Give feature_signal to use that model throughout a sweep.",
        stacklevel=2,
    )
    return data


@dataclass(frozen=True)
class _Maker:
    """What stays the same along a sweep. `part` is (nodes,) the number of each node's split."""

    graph: Graph
    num_features: int
    part: np.ndarray
    model_seed: int
    draw_seed: int

    def classes(self, wanted: float, shares: np.ndarray, attraction: np.ndarray, signal: float) -> Benchmark:
        rng = np.random.default_rng(self.model_seed)
        features = ClassFeatures.with_signal(shares, self.num_features, signal, rng)
        model, scores = calibrated_classes(self.graph, wanted, shares, attraction, features, self.draw_seed)
        y = scores.argmax(axis=1)
        return Benchmark(model, features.given(y, self._feature_noise(y)), y, scores, self._splits())

    def numbers(self, wanted: float, signal: float) -> Benchmark:
        features = NumberFeatures.with_signal(self.num_features, signal, np.random.default_rng(self.model_seed))
        model, y = calibrated_numbers(self.graph, wanted, features, self.draw_seed)
        return Benchmark(model, features.given(y, self._feature_noise(y)), y, y, self._splits())

    def published(self, wanted: float, h0: float | None, num_classes: int | None) -> Benchmark:
        model, values, h0 = calibrated_model(self.graph, self.num_features, wanted, h0, self.model_seed, self.draw_seed)
        X, latent, outcome = values[:, :-1].copy(), values[:, -1].copy(), GaussianOutcome(model)
        if num_classes is None:
            return Benchmark(outcome, X, latent, latent, self._splits(), h0)
        bins = BinnedOutcome(outcome, np.quantile(latent, np.arange(1, num_classes) / num_classes))
        return Benchmark(bins, X, np.digitize(latent, bins.thresholds), latent, self._splits(), h0)

    def _splits(self) -> dict[str, np.ndarray]:
        return {name: self.part == number for number, name in enumerate(SPLITS)}

    def _feature_noise(self, y: np.ndarray) -> np.ndarray:
        """Dealt out by split and outcome, so that along a sweep each split keeps nearly the same rows of [X, y]."""
        noise = np.empty((len(y), self.num_features))
        noise[np.lexsort((y, self.part))] = np.random.default_rng([self.model_seed, 1]).standard_normal(noise.shape)
        return noise


def _checked_shares(shares: Any, num_classes: int | None, size: int) -> np.ndarray:
    if shares is None and num_classes is None:
        raise ValueError("class_homophily needs num_classes or class_shares.")
    shares = np.ones(num_classes or 0) if shares is None else _floats(shares, "class_shares")
    if shares.shape != (num_classes or shares.size,) or not (np.isfinite(shares) & (shares > 0)).all():
        raise ValueError(f"class_shares must be one positive number for each class, not {shares}.")
    if not 2 <= len(shares) <= MAX_CLASS_FIELDS:
        raise ValueError(f"class_homophily takes from 2 to {MAX_CLASS_FIELDS} classes, not {len(shares)}.")
    if shares.min() * size < shares.sum():
        raise ValueError(f"class_shares leaves class {shares.argmin()} less than one of the {size:,} nodes.")
    return shares / shares.sum()


def _checked_attraction(attraction: Any, count: int) -> np.ndarray:
    matrix = np.zeros((count, count)) if attraction is None else _floats(attraction, "class_attraction")
    if matrix.shape != (count, count) or not ((np.abs(matrix) <= 1) & np.isclose(matrix, matrix.T)).all():
        raise ValueError(f"class_attraction must be a symmetric ({count}, {count}) matrix of numbers from -1 to 1.")
    return matrix


def _floats(values: Any, name: str) -> np.ndarray:
    try:
        return np.array(values, float)
    except (TypeError, ValueError):
        raise ValueError(f"{name} must hold numbers, not {values!r:.60}.") from None
