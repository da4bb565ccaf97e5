"""The members: (nodes, views, classes) scores from the features and the labels, and then from beliefs."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sklearn.preprocessing import normalize

from gmrf.estimators.default.stack.linear import ridge_scores, word_scores
from gmrf.estimators.default.stack.terrain import Terrain, centred
from gmrf.estimators.default.stack.views import Views

FEATURE_SMOOTHNESS, LABEL_SMOOTHNESS, BELIEF_SMOOTHNESS = 3, 9, 4  # each is ω, as in (I + ωN)⁻¹
FIELD_TIME, FIELD_DRAWS, MAX_FIELD_CELLS = 16, 256, 16_000_000
LABELLED_NEIGHBOURS = 3  # a typical node with more than this has no use for the field


class Member(NamedTuple):
    """The `prior` is the weight that it gets before any label is held out. These say that neighbours agree."""

    name: str
    scores: np.ndarray
    prior: float = 0.0


def from_features(terrain: Terrain, views: Views) -> Iterator[Member]:
    if not terrain.has_features:
        return
    own = ridge_scores(terrain.own, views, views.trains)
    yield Member("features", own, 1 if terrain.graph.num_edges else 4)
    if terrain.counts is not None:
        yield Member("words", word_scores(terrain.counts, views.with_labels(np.zeros_like(own))))
    if terrain.graph.num_edges:
        yield Member("neighbours' feature scores", terrain.mean(own))
        near = terrain.spread(terrain.own, "decay", FEATURE_SMOOTHNESS)
        near = normalize(near, copy=False) if terrain.is_sparse else near
        yield Member("smoothed features", ridge_scores(centred(near), views, views.trains), 4)
        yield Member("neighbours' features", ridge_scores(centred(terrain.mean(terrain.own)), views, views.trains))


def from_labels(terrain: Terrain, views: Views) -> Iterator[Member]:
    if not (terrain.graph.num_edges and views.shown.any()):
        return
    both = np.concatenate([views.evidence, views.shown], axis=2)  # the last column counts the labels
    near, pooled = terrain.mean(both), terrain.pooled(both)
    counts = near[:, :, -1:] * (degrees := terrain.degrees.astype(np.float32)[:, None, None])
    yield Member("neighbours' labels", near[:, :, :-1] * degrees / (counts + 1))
    yield Member("neighbours' labels, pooled", pooled[:, :, :-1])
    for kind, walk in terrain.walks_by_type.items():
        yield Member(f"labels along edges of type {kind}", terrain.mean(views.evidence, walk))
    yield Member("labels two steps away", _averaged(terrain.pooled(pooled), 0.3))
    yield Member("spread labels", _averaged(terrain.spread(both, "decay", LABEL_SMOOTHNESS), 0.05), 2)
    if np.median(counts[:, -1]) < LABELLED_NEIGHBOURS:
        yield Member("field", _field_scores(terrain, views), 1)


def _averaged(sums: np.ndarray, caution: float) -> np.ndarray:
    """Sums over their counts, shrunk where those are small beside the usual count."""
    counts = sums[:, :, -1:].clip(0)
    return sums[:, :, :-1] / (counts + max(caution * counts.mean(), 1e-9))


def _field_scores(terrain: Terrain, views: Views) -> np.ndarray:
    """The posterior mean of a smooth Gaussian field of even variance, within the span of some prior draws."""
    size = terrain.graph.num_nodes
    count = int(np.clip(MAX_FIELD_CELLS // size, 16, FIELD_DRAWS))
    noise = np.random.default_rng(terrain.seed).standard_normal((size, count), np.float32)
    draws = normalize(terrain.spread(noise, "agree", FIELD_TIME), copy=False)
    return ridge_scores(centred(draws), views, views.shown[views.labelled, :, 0])


def from_beliefs(terrain: Terrain, views: Views, probabilities: np.ndarray) -> Iterator[Member]:
    """Correct & Smooth, with each of its steps as a member: the errors at the labels spread, and then the beliefs."""
    chances = probabilities - views.frequencies
    beliefs = np.where(views.shown, views.evidence, chances)
    near = terrain.mean(beliefs)
    yield Member("neighbours' beliefs", near)
    yield Member("neighbours' beliefs, pooled", terrain.pooled(beliefs))
    yield Member("beliefs two steps away", terrain.mean(near))
    yield Member("smoothed beliefs", terrain.spread(near, "decay", BELIEF_SMOOTHNESS, is_mean=True))
    yield Member("neighbours' errors", terrain.pooled(beliefs - chances))
    yield Member("own belief", chances)
    if terrain.counts is not None:  # the unlabelled nodes, too, now teach what words mean
        words = word_scores(terrain.counts, views.with_labels(probabilities))
        yield Member("words", words)
        yield Member("neighbours' words", terrain.mean(words))
        yield Member("smoothed words", terrain.spread(words, "decay", FEATURE_SMOOTHNESS))
    if terrain.has_features:
        yield from _unexplained(terrain, views, beliefs, near)


def _unexplained(terrain: Terrain, views: Views, beliefs: np.ndarray, near: np.ndarray) -> Iterator[Member]:
    """A node's features may tell of its neighbours' classes. Whatever their beliefs leave unexplained goes to them.

    Each node speaks with the precision that such features have. The echo is what a belief adds to its own message.
    """
    axes = np.linalg.svd(np.column_stack([terrain.narrow, np.ones(len(near), np.float32)]), full_matrices=False)
    basis = axes.U[:, 1e-4 * axes.S[0] < axes.S]

    def foreseen(values: np.ndarray) -> np.ndarray:
        return (basis @ (basis.T @ values.reshape(len(values), -1))).reshape(values.shape)

    misses = foreseen(near) - near
    squares = np.mean(misses**2, axis=2, keepdims=True)
    precisions = 1 / foreseen(squares).clip(max(0.05 * squares.mean(), 1e-9))
    message = terrain.mean(misses * precisions, terrain.walk.T)
    scale = max(2 * np.sqrt(np.mean(np.sum(message[:, -1] ** 2, axis=1))), 1e-9)
    yield Member("what neighbours' features leave unexplained", message / scale)
    yield Member("its echo", beliefs * terrain.mean(precisions / scale, terrain.walk.T**2))
