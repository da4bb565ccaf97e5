"""The search for one α per edge type.

The Sₜ do not commute, so no single pass serves every α. Each trial point gets a pass of its own on
Σₜ αₜ Sₜ, with the same probes and depth, which makes the estimate a smooth function of the αₜ.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import ndtri

from gmrf.graph.operators import NormalizedAdjacency
from gmrf.latent.curve.exact import exact_terms
from gmrf.latent.curve.stochastic import StochasticTerms
from gmrf.latent.curve.terms import Terms
from gmrf.learning.profile import Profile, errors_near_peak, refine
from gmrf.learning.residuals import Group
from gmrf.linalg.curve import REACH, interpolate
from gmrf.linalg.solver import ConvergenceError
from gmrf.linalg.spectrum import standard_error

MAX_ALPHAS = 24  # the search takes time in proportion to their square
Surface = Callable[[np.ndarray], np.ndarray]  # (types,) artanh α to (probes,) log-likelihoods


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


def search_edge_types(
    adjacency: NormalizedAdjacency, groups: list[Group], start: float, method: str, seed: int
) -> tuple[Estimate, list[Terms], int]:
    """The best αₜ from all equal to tanh(`start`); the terms on the ray through them; and the depth used."""
    counts = [group.num_labels for group in groups]

    def ray(t: np.ndarray) -> tuple[NormalizedAdjacency, float]:
        """Σₜ αₜ Sₜ as tanh(largest) times a matrix whose eigenvalues lie in [−1, 1]."""
        largest = t[np.abs(t).argmax()]
        return adjacency.mixed(np.tanh(t) / np.tanh(largest) if largest else np.ones(len(t))), largest

    def runs(matrix: NormalizedAdjacency, probes: int = 1) -> list[StochasticTerms]:
        return [StochasticTerms(matrix, group.observed, group.known, seed, probes) for group in groups]

    def exact_surface(t: np.ndarray) -> np.ndarray:
        matrix, largest = ray(t)
        terms = [exact_terms(matrix, group.observed, group.known, np.tanh([largest])) for group in groups]
        return Profile.from_terms(terms, counts).estimates[0]

    def stochastic_surface(t: np.ndarray) -> np.ndarray:
        matrix, largest = ray(t)
        terms = [run.at_depth(depth) for run in runs(matrix, probes)]
        return interpolate(Profile.from_terms(terms, counts).estimates, largest)

    t, depth, probes = np.full(len(adjacency.parts), start), 0, 0
    if method == "exact":
        t = _maximise(exact_surface, t)
        terms = [exact_terms(ray(t)[0], group.observed, group.known) for group in groups]
        return _local_estimate(exact_surface, t), terms, 0
    while True:  # until the peak needs no more depth or probes than the search that found it had
        terms, needed = refine(runs(ray(t)[0], probes), errors_near_peak, depth)
        if (needed, most := max(len(part.log_det) for part in terms)) == (depth, probes):
            return _local_estimate(stochastic_surface, t), terms, depth
        depth, probes = needed, most
        t = _maximise(stochastic_surface, t)


def _maximise(surface: Surface, start: np.ndarray) -> np.ndarray:
    # Past 2, the surface is so flat in t that a search would not find its way back.
    options = {"initial_tr_radius": 0.7, "final_tr_radius": 1e-3}
    bounds = [(-REACH, REACH)] * len(start)
    result = minimize(lambda t: -surface(t).mean(), start.clip(-2, 2), method="COBYQA", bounds=bounds, options=options)
    if not result.success:
        raise ConvergenceError(f"The search for each edge type's alpha had not settled after {result.nfev:,} trials.")
    return result.x


def _local_estimate(surface: Surface, t: np.ndarray, step: float = 0.05) -> Estimate:
    """Errors and intervals from a quadratic in α, through central differences around the peak."""
    centre = t.clip(step - REACH, REACH - step)
    steps, middle = step * np.eye(len(t)), surface(centre)
    above, below = (np.array([surface(centre + sign * move) for move in steps]) for sign in (1, -1))
    bends, slopes = (above + below - 2 * middle).mean(axis=1), (above - below) / (2 * step)
    hessian = np.diag(bends)
    for i, j in combinations(range(len(t)), 2):
        both = sum(surface(centre + sign * (steps[i] + steps[j])) - middle for sign in (1, -1))
        hessian[i, j] = hessian[j, i] = (np.mean(both) - bends[i] - bends[j]) / 2

    # Curvature is taken in α, where it does not vanish at a peak on the boundary.
    alpha, stretch = np.tanh(t), np.cosh(centre) ** 2
    information = -hessian / step**2 - np.diag(2 * np.tanh(centre) * slopes.mean(axis=1))
    values, vectors = np.linalg.eigh(information * np.outer(stretch, stretch))
    covariance = (vectors / np.maximum(values, 1e-6)) @ vectors.T
    se = np.sqrt(covariance.diagonal())
    interval = (alpha[:, None] + np.outer(se, ndtri([0.025, 0.975]))).clip(-1, 1)
    return Estimate(alpha, se, interval, standard_error((covariance @ (slopes * stretch[:, None])).T))
