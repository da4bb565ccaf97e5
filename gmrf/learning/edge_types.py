"""The search for one α per edge type.

The Sₜ do not commute, so no single pass serves every α. The exact route tries points in turn. The stochastic one
takes Newton steps, on slopes from a few probes at first, and from more once it is near the peak.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import lsq_linear, minimize
from scipy.special import ndtri

from gmrf.graph.operators import NormalizedAdjacency
from gmrf.latent.curve.exact import exact_terms
from gmrf.latent.curve.slopes import Slopes
from gmrf.latent.curve.stochastic import StochasticTerms, batch_size
from gmrf.learning.profile import MAX_MONTE_CARLO_ERROR, MAX_PROBES, Profile, errors_near_peak, refine
from gmrf.learning.residuals import Group
from gmrf.linalg.curve import MAX_ALPHA, REACH
from gmrf.linalg.solver import ConvergenceError
from gmrf.linalg.spectrum import standard_error

MAX_ALPHAS = 24  # the search takes time in proportion to their square
MAX_NEWTON_STEPS = 100
NEAR, SETTLED = 20.0, 0.02  # nats from the peak
ROUGH = 20  # the errors allowed in the start, as a multiple of those of a fit
FEW_PROBES = 8  # at once, on a large graph
LEAST_INFORMATION = 1e-6
Surface = Callable[[np.ndarray], float]  # (types,) α to the log-likelihood


class Estimate(NamedTuple):
    """One row for each edge type, or a single row."""

    alpha: np.ndarray
    se: np.ndarray
    interval: np.ndarray
    monte_carlo_error: np.ndarray


def with_rare_types_merged(adjacency: NormalizedAdjacency) -> tuple[NormalizedAdjacency, np.ndarray]:
    """With at most MAX_ALPHAS parts, and the part that each edge type went to."""
    if len(adjacency.parts) <= MAX_ALPHAS:
        return adjacency, np.arange(max(1, len(adjacency.parts)))
    order = np.argsort([-part.nnz for part in adjacency.parts], kind="stable")
    ranked = [adjacency.parts[place] for place in order]
    parts = *ranked[: MAX_ALPHAS - 1], sum(ranked[MAX_ALPHAS - 1 :])
    return replace(adjacency, parts=parts), np.argsort(order).clip(max=MAX_ALPHAS - 1)


def ray(adjacency: NormalizedAdjacency, alphas: np.ndarray) -> tuple[NormalizedAdjacency, float]:
    """Σₜ αₜ Sₜ, as a matrix whose eigenvalues lie in [−1, 1] and the largest αₜ in size, which multiplies it."""
    largest = alphas[np.abs(alphas).argmax()]
    return adjacency.mixed(alphas / largest if largest else np.ones(len(alphas))), largest


def exact_estimate(adjacency: NormalizedAdjacency, groups: list[Group], start: float) -> Estimate:
    """The best αₜ, from all equal to tanh(`start`)."""

    def surface(alphas: np.ndarray) -> float:
        matrix, largest = ray(adjacency, alphas)
        terms = [exact_terms(matrix, group.observed, group.known, np.array([largest])) for group in groups]
        return Profile.from_terms(terms, [group.num_labels for group in groups]).estimates.item()

    # Past 2, the surface is so flat in t = artanh α that a search would not find its way back.
    first = np.full(len(adjacency.parts), start).clip(-2, 2)
    bounds, options = [(-REACH, REACH)] * len(first), {"initial_tr_radius": 0.7, "final_tr_radius": 1e-3}
    result = minimize(lambda t: -surface(np.tanh(t)), first, method="COBYQA", bounds=bounds, options=options)
    if not result.success:
        raise _unsettled(result.nfev)
    alphas = np.tanh(result.x)
    return _estimate(alphas, _information(surface, alphas), np.zeros((1, len(alphas))))


def stochastic_estimate(adjacency: NormalizedAdjacency, groups: list[Group], seed: int) -> Estimate:
    """The best αₜ, from the best common one."""
    batch = probes = batch_size(adjacency, FEW_PROBES)
    alphas, radius = np.full(len(adjacency.parts), _rough_common_alpha(adjacency, groups, seed)), 1.5
    parts = [Slopes(adjacency, group.observed, group.known, seed, batch) for group in groups]

    def slopes_at(alphas: np.ndarray) -> np.ndarray:
        return np.sum([part.slopes(alphas, probes) for part in parts], axis=0)

    slopes, information = slopes_at(alphas), np.zeros((len(alphas),) * 2)
    for _ in range(MAX_NEWTON_STEPS):
        earlier, information = information, -np.sum([part.curvature() for part in parts], axis=0)
        step, gain = _newton_step(alphas, slopes.mean(axis=0), information, radius)
        estimate = _estimate(alphas + step, information, slopes)
        # As for one α, the noise is judged two standard errors from the peak.
        noise = (2 * estimate.monte_carlo_error / estimate.se).max() / MAX_MONTE_CARLO_ERROR
        wanted = min(len(slopes) * min(noise**2, 4), MAX_PROBES)
        # A step from a quadratic errs by about the share by which the curvature changed over the longer one before.
        drift = np.linalg.norm(np.linalg.lstsq(information, information - earlier)[0], 2).clip(0.05, 1)
        if gain * drift**2 < SETTLED and len(slopes) >= wanted:
            return estimate
        probes = max(probes, wanted) if gain * drift**2 < NEAR else probes
        before, slopes = slopes, slopes_at(alphas + step)
        # The slopes at its two ends tell whether the step went downhill, and then half of it is taken back.
        while (before + slopes[: len(before)]).mean(axis=0) @ step < -2 * SETTLED:
            step, radius = step / 2, radius / 2
            slopes = slopes_at(alphas + step)
        alphas = alphas + step
    raise _unsettled(MAX_NEWTON_STEPS)


def _rough_common_alpha(adjacency: NormalizedAdjacency, groups: list[Group], seed: int) -> float:
    runs = [StochasticTerms(adjacency, group.observed, group.known, seed, FEW_PROBES) for group in groups]
    terms = refine(runs, lambda *profiles: tuple(np.divide(errors_near_peak(*profiles), ROUGH)))[0]
    return np.tanh(Profile.from_terms(terms, [group.num_labels for group in groups]).peak)


def _newton_step(
    alphas: np.ndarray, slope: np.ndarray, information: np.ndarray, radius: float
) -> tuple[np.ndarray, float]:
    """The step that a concave quadratic favours, and what it gains there."""
    values, vectors = np.linalg.eigh(information)
    root = (vectors * np.abs(values).clip(LEAST_INFORMATION) ** 0.5).T
    # Towards ±1 the likelihood may have a pole, so the radius is in artanh α. Away from them, a step may be long.
    low, high = (np.tanh(np.arctanh(alphas) + sign * radius).clip(-MAX_ALPHA, MAX_ALPHA) for sign in (-1, 1))
    low = np.where(alphas > 0, np.minimum(low - alphas, -radius / 3), low - alphas)
    high = np.where(alphas < 0, np.maximum(high - alphas, radius / 3), high - alphas)
    step = lsq_linear(root, np.linalg.solve(root.T, slope), (low, high), method="bvls").x
    return step, float(slope @ step - np.sum((root @ step) ** 2) / 2)


def _information(surface: Surface, alphas: np.ndarray) -> np.ndarray:
    """The negative Hessian, by central differences whose steps shrink towards ±1."""
    sizes = np.maximum(0.02 * (1 - alphas**2), (1 - MAX_ALPHA) / 2)
    steps, middle = np.diag(sizes), surface(alphas)

    def bend(step: np.ndarray) -> float:
        return surface(alphas + step) + surface(alphas - step) - 2 * middle

    bends = np.diag(list(map(bend, steps)))
    for i, j in combinations(range(len(alphas)), 2):
        bends[i, j] = bends[j, i] = (bend(steps[i] + steps[j]) - bends[i, i] - bends[j, j]) / 2
    return -bends / np.outer(sizes, sizes)


def _estimate(alphas: np.ndarray, information: np.ndarray, slopes: np.ndarray) -> Estimate:
    """Errors and intervals from a quadratic in α, and from (probes, types) `slopes`."""
    values, vectors = np.linalg.eigh(information)
    covariance = (vectors / values.clip(LEAST_INFORMATION)) @ vectors.T
    se = np.sqrt(covariance.diagonal())
    interval = (alphas[:, None] + np.outer(se, ndtri([0.025, 0.975]))).clip(-1, 1)
    return Estimate(alphas, se, interval, standard_error(slopes @ covariance))


def _unsettled(trials: int) -> ConvergenceError:
    return ConvergenceError(f"The search for each edge type's alpha had not settled after {trials:,} trials.")
