"""Class logits from the members' scores, by a softmax that is fitted on held-out labels."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from gmrf.estimators.default.stack.members import Member
from gmrf.estimators.default.stack.views import Views
from gmrf.linalg.solver import ConvergenceError

MAX_STEPS = 5000
LUCK = 2.0  # nats, which a choice may gain by chance
UNVOUCHED = 3  # the rule of three: n labels, all right, vouch for no error below 3 / n
LAST_SPREAD = 0.3
TEMPERATURES = np.linspace(0, 1.6, 17)
CHANCE_OF_NOISE = 0.25


class Prior(NamedTuple):
    """Standard deviations: of a member's weight, and of an entry of the matrix."""

    weight: float
    entry: float


TIGHT, LOOSE = Prior(1.0, 0.07), Prior(2.0, 0.3)


def weighed(
    views: Views, members: Sequence[Member], columns: np.ndarray, prior: Prior, last: np.ndarray | None = None
) -> np.ndarray:
    """Σₖ weightₖ · scoresₖ + columns · matrix, which with the classes' log frequencies are the logits.

    The matrix says what each of the (nodes, views, width) `columns` means for each class. With the neighbours' classes
    among them, it learns which classes attract each other. The `last` result is a member whose weight stays near 1.
    If labels are few, each view gets weights that never saw its fold; at the first stage, not even through
    the scores of the other labels.
    """
    spreads = [prior.weight] * len(members)
    if last is not None:
        members, spreads = [Member("the last stage", last, 1), *members], [LAST_SPREAD, *spreads]
    entries = columns.shape[2] * views.num_classes
    left_out = np.r_[: columns.shape[1] - 1 if views.are_few else 0, -1]

    def rows(scores: np.ndarray) -> np.ndarray:
        nested = views.nested(scores) if views.are_few and last is None else views.held_out(scores)
        return np.broadcast_to(nested, (len(left_out), len(views.held_nodes), scores.shape[2]))

    weights, matrices = most_probable(
        np.stack([rows(member.scores) for member in members], axis=1),
        rows(columns),
        rows(np.broadcast_to(views.log_prior, members[0].scores.shape)),
        views.held_classes,
        views.has_peers & (views.held_folds != left_out[:, None]),
        np.r_[[member.prior for member in members], np.zeros(entries)],
        np.r_[spreads, np.full(entries, prior.entry)],
    )
    logits = np.ascontiguousarray((columns.swapaxes(0, 1) @ matrices).swapaxes(0, 1))
    for member, weight in zip(members, weights.T, strict=True):
        logits += member.scores * weight[:, None]
    return logits


def most_probable(
    scores: np.ndarray,
    columns: np.ndarray,
    offsets: np.ndarray,
    classes: np.ndarray,
    masks: np.ndarray,
    mean: np.ndarray,
    spread: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """For each of the (fits, rows) masks, the weights of (fits, members, rows, classes) `scores`, and the matrix.

    `mean` and `spread` are the prior of the weights, and then of the entries. The fits share one search.
    """
    (fits, count, size, num_classes), width = scores.shape, columns.shape[2]
    # Rows come last, so that sums over a few classes run along whole vectors.
    scores, columns, offsets = (np.ascontiguousarray(part.mT, np.float32) for part in (scores, columns, offsets))
    scores, rows = scores.reshape(fits, count, -1), np.arange(size)
    # Steps are scaled by a rough curvature, which the search would otherwise have to find.
    squares = np.r_[(scores[-1] ** 2).sum(axis=1), np.tile((columns[-1] ** 2).sum(axis=1), num_classes)]
    step = 1 / np.sqrt(1 + spread**2 * squares * 0.3 / num_classes)

    def unpacked(point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        values = (mean + spread * step * point.reshape(fits, -1)).astype(np.float32)
        return values[:, :count], values[:, count:].reshape(fits, num_classes, width)

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, matrices = unpacked(point)
        logits = (weights[:, None] @ scores).reshape(fits, num_classes, size) + matrices @ columns + offsets
        logits -= logits.max(axis=1, keepdims=True)
        errors = np.exp(logits)
        totals = errors.sum(axis=1)
        surprise = np.sum(masks * (np.log(totals) - logits[:, classes, rows]), dtype=float)
        errors *= (masks / totals)[:, None]
        errors[:, classes, rows] -= masks
        gradient = np.hstack([(scores @ errors.reshape(fits, -1, 1))[..., 0], (errors @ columns.mT).reshape(fits, -1)])
        deviations = step * point.reshape(fits, -1)
        return surprise + np.sum(deviations**2) / 2, (step * (spread * gradient + deviations)).ravel()

    options = {"maxiter": MAX_STEPS, "ftol": 1e-5}
    result = minimize(loss, np.zeros(fits * len(mean)), jac=True, method="L-BFGS-B", options=options)
    if result.status == 1:
        raise ConvergenceError(f"The class probabilities had not settled after {result.nit:,} steps.")
    weights, matrices = unpacked(result.x)
    return weights, matrices.swapaxes(1, 2)


def surprise(views: Views, logits: np.ndarray, temperature: float = 1.0) -> float:
    """The negative log-likelihood of the held-out labels."""
    logs = log_softmax(temperature * views.held_out(logits) + views.log_prior[views.held_folds], axis=1)
    return -float(logs[views.has_peers, views.held_classes[views.has_peers]].sum(dtype=float))


def calibrated(views: Views, logits: np.ndarray) -> tuple[np.ndarray, float]:
    """The logits, averaged over a factor whose prior is about 1, or else 0; and the chance that the labels are noise.

    The evidence is halved, since two labels that agree each vouch for the other.
    """
    prior = np.r_[CHANCE_OF_NOISE, (1 - CHANCE_OF_NOISE) * softmax(-2 * (TEMPERATURES[1:] - 1) ** 2)]
    luck = LUCK * min(1, views.has_peers.sum() / 30) * (TEMPERATURES > 0)  # choosing the stages used these labels too
    logs = log_softmax(np.log(prior) - luck - np.array([surprise(views, logits, each) for each in TEMPERATURES]) / 2)
    temperature, chance = float(TEMPERATURES[1:] @ softmax(logs[1:])), float(np.exp(logs[0]))
    share = min(max(chance, UNVOUCHED / (UNVOUCHED + len(views.labelled))), 1 - 1e-6)
    ratios = log_softmax(temperature * logits + views.log_prior, axis=2) - views.log_prior
    return np.logaddexp(ratios + math.log1p(-share), math.log(share)), chance
