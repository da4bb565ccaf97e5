"""Weighted points that stand for the posterior of θ."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import stats
from scipy.special import logsumexp

from gmrf.latent.mixtures import along_spread

SECONDS_FOR_POINTS = 5.0  # as forecast, so that the result never depends on a clock
MIN_POINTS, MAX_POINTS, MAX_ROUNDS = 64, 512, 3
DEGREES_OF_FREEDOM = 5


class Points(NamedTuple):
    """The peak of θ's posterior, and (count, parameters) points with weights that sum to 1.

    If `is_integrated` is false, the points only follow a Gaussian.
    """

    peak: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    log_evidence: float
    is_integrated: bool


class Components(NamedTuple):
    """The (count, parameters) points at which the latent values are averaged, and their shares."""

    points: np.ndarray
    shares: np.ndarray


def affordable(seconds: float) -> int:
    """How many points a round may have, if each takes so long."""
    return 2 ** int(np.log2(np.clip(SECONDS_FOR_POINTS / seconds, 1, MAX_POINTS)))


def gaussian_points(
    peak: np.ndarray, centre: np.ndarray, covariance: np.ndarray, top: float, rng: np.random.Generator
) -> Points:
    """For a log posterior that is a quadratic, whose `top` is at the `centre`."""
    log_evidence = top + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
    points = centre + stats.qmc.MultivariateNormalQMC(0 * centre, covariance, rng=rng).random(MAX_POINTS)
    return Points(peak, points, np.full(MAX_POINTS, 1 / MAX_POINTS), log_evidence, False)


def importance_points(
    height: Callable[[np.ndarray], float],
    peak: np.ndarray,
    centre: np.ndarray,
    covariance: np.ndarray,
    count: int,
    rng: np.random.Generator,
    pieces: int = 1,
) -> Points:
    """Importance sampling from Student's t at Sobol' points, which moves to its own estimate until it fits.

    Args:
        pieces: into how many the t then breaks, to follow a ridge that bends. Rounds are shorter with more than one.
    """
    laws, batches, size = [(centre, covariance)], list[tuple[Any, ...]](), count // min(pieces, 2)
    for _ in range(MAX_ROUNDS * count // size):
        batches += [_batch(height, *law, size // len(laws), rng) for law in laws]
        proposals, parts, heights = zip(*batches, strict=True)
        sizes, points = np.array(list(map(len, parts))), np.vstack(parts)
        proposed = logsumexp([law.logpdf(points) for law in proposals], axis=0, b=sizes[:, None] / sizes.sum())
        ratios = np.concatenate(heights) - proposed
        weights = np.exp(ratios - logsumexp(ratios))
        if 1 / np.sum(weights**2) > count / 2:
            break
        laws = [_fitted(points, weights, covariance)]
        covariance = laws[0][1]
        if pieces > 1:
            scaled, soft = points / np.sqrt(covariance.diagonal()), np.sqrt(weights) / np.sqrt(weights).sum()
            order = along_spread(scaled, weights)
            runs = np.split(order, np.searchsorted(np.cumsum(soft[order]), np.arange(1, pieces) / pieces))
            laws = [_fitted(points[run], weights[run], covariance) for run in runs if weights[run].any()]
            laws = (laws * pieces)[:pieces]
    return Points(peak, points, weights, float(logsumexp(ratios) - np.log(len(ratios))), True)


def _batch(
    height: Callable[[np.ndarray], float],
    centre: np.ndarray,
    covariance: np.ndarray,
    count: int,
    rng: np.random.Generator,
) -> tuple[Any, np.ndarray, list[float]]:
    """A t, its points and their heights."""
    uniform = stats.qmc.Sobol(len(centre) + 1, rng=rng).random(count)
    stretch = np.sqrt(DEGREES_OF_FREEDOM / stats.chi2.ppf(uniform[:, :1], DEGREES_OF_FREEDOM))
    points = centre + stretch * stats.norm.ppf(uniform[:, 1:]) @ np.linalg.cholesky(covariance).T
    return stats.multivariate_t(centre, covariance, DEGREES_OF_FREEDOM), points, list(map(height, points))


def _fitted(points: np.ndarray, weights: np.ndarray, earlier: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Their mean and covariance. The fewer that count, the more of an `earlier` covariance stays."""
    weights = weights / weights.sum()
    centre, trust = weights @ points, 1 / (1 + 2 * len(earlier) * np.sum(weights**2))
    return centre, trust * (weights * (points - centre).T) @ (points - centre) + (1 - trust) * earlier
