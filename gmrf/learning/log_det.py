"""The likelihood's log-determinant as a cheap function of α, prepared once."""

from typing import Any

import numpy as np

from gmrf.graph import Graph
from gmrf.graph.coupling import checked_alphas
from gmrf.graph.operators import normalized_adjacency
from gmrf.latent.curve.exact import exact_terms
from gmrf.latent.curve.stochastic import StochasticTerms
from gmrf.learning.profile import GRID, MAX_MONTE_CARLO_ERROR, Profile, refine, still_to_come
from gmrf.learning.residuals import chosen_method
from gmrf.linalg.boundary import boundary
from gmrf.linalg.curve import ALPHAS, MAX_ALPHA, Curve, interpolate
from gmrf.linalg.spectrum import standard_error

EXACT_SECONDS = 2.0  # the curve is prepared once and used many times, so exactness is worth a wait
TRUSTED_ALPHA = 0.9999


@boundary
def log_det_curve(graph: Graph, observed: Any = None, method: str = "auto", *, seed: int = 0) -> Curve:
    """α ↦ log det Γ − log det Γ_UU for Γ = I − αS; without `observed`, simply log det(I − αS).

    The result is a pytree: deterministic, differentiable, and free of any work on the graph. A stochastic
    curve has slopes whose Monte Carlo error is small beside the statistical error of α, for |α| ≤ 0.9999.
    """
    adjacency = normalized_adjacency(graph)
    observed = np.ones(graph.num_nodes, bool) if observed is None else checked_mask(graph, observed)
    no_residuals = np.empty((graph.num_nodes, 0))
    if chosen_method(adjacency, method, len(ALPHAS), EXACT_SECONDS) == "exact":
        terms = exact_terms(adjacency, observed, no_residuals)
    else:
        (terms,), _ = refine([StochasticTerms(adjacency, observed, no_residuals, seed)], _errors_everywhere)
    return Curve.from_values(terms.log_det.mean(axis=0))


@boundary
def log_determinant(
    graph: Graph, alpha: float, method: str = "auto", *, rtol: float = 1e-3, seed: int = 0
) -> tuple[float, float]:
    """log det(I − αS) at one α, and its standard error.

    Probes are added, up to 512, until the standard error is at most `rtol` of the value.
    """
    adjacency, alphas = normalized_adjacency(graph), np.array(checked_alphas(graph, float(alpha)))
    terms = np.ones(graph.num_nodes, bool), np.empty((graph.num_nodes, 0))
    if chosen_method(adjacency, method, 1, 0.1) == "exact" or abs(alpha) > MAX_ALPHA:
        return exact_terms(adjacency, *terms, alphas).log_det.item(), 0.0
    t = np.arctanh(alphas)

    def errors(profile: Profile, shallower: Profile, steps: int) -> tuple[float, float]:
        allowed = rtol * abs(profile(t)) + 1e-6
        truncation = abs(profile(t) - shallower(t)) * still_to_come(t, steps)
        return (3 * truncation / allowed).item(), (standard_error(interpolate(profile.estimates, t)) / allowed).item()

    estimates = interpolate(refine([StochasticTerms(adjacency, *terms, seed)], errors)[0][0].log_det, t)
    return float(estimates.mean()), standard_error(estimates).item()


def _errors_everywhere(profile: Profile, shallower: Profile, steps: int) -> tuple[float, float]:
    """The errors for `refine`, in the slope of the curve and beside the square root of the information."""
    t = GRID[np.abs(GRID) < np.arctanh(TRUSTED_ALPHA)]
    slope = profile(t, 1)
    information = np.abs(profile(t, 2) + 2 * np.tanh(t) * slope)  # with all labels, exactly Fisher's
    allowed = MAX_MONTE_CARLO_ERROR / 2 * np.sqrt(information + 1)
    truncation = np.abs(slope - shallower(t, 1)) * still_to_come(t, steps)
    noise = standard_error(interpolate(profile.estimates, t, 1))
    return (truncation / allowed).max(), (noise / allowed).max()


def checked_mask(graph: Graph, given: Any, name: str = "observed") -> np.ndarray:
    mask = np.asarray(graph.align(given, name))
    if mask.dtype != bool or mask.ndim != 1 or not mask.any():
        raise ValueError(f"{name} must be a boolean mask of shape (nodes,) with at least one true entry.")
    return mask
