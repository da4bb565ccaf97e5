"""α and β by maximum marginal likelihood, from residuals that are known at some nodes."""

from typing import Any

import numpy as np
from scipy.special import chdtrc

from gmrf.graph import Graph
from gmrf.graph.operators import NormalizedAdjacency, normalized_adjacency
from gmrf.latent.curve.exact import exact_terms
from gmrf.latent.curve.stochastic import StochasticTerms
from gmrf.latent.curve.terms import Terms
from gmrf.learning.edge_types import Estimate, exact_estimate, ray, stochastic_estimate, with_rare_types_merged
from gmrf.learning.profile import PLAUSIBLE, Profile, errors_near_peak, refine
from gmrf.learning.residuals import Group, chosen_method, grouped
from gmrf.learning.result import CorrelationFit
from gmrf.linalg.boundary import boundary, is_traced
from gmrf.linalg.curve import ALPHAS, REACH, interpolate
from gmrf.linalg.spectrum import standard_error

EXACT_SECONDS = 0.15  # about what the stochastic route costs on a small graph


@boundary
def fit_correlation(graph: Graph, residuals: Any, method: str = "auto", *, seed: int = 0) -> CorrelationFit:
    """Fit r ~ 𝒩(0, Γ⁻¹), Γ = β(I − Σₜ αₜ Sₜ), with one α for each edge type. The residuals are not centred.

    Args:
        residuals: (nodes,), NaN where unknown; or (nodes, columns), which share α and each get their own β.
        method: "exact"; "stochastic", which sets its own probes and depth; or "auto", the cheaper.
    """
    if is_traced(residuals):
        raise TypeError("fit_correlation cannot be traced. Under jit or grad, use MarginalLikelihood.")
    adjacency, places = with_rare_types_merged(normalized_adjacency(graph))
    groups, scales = grouped(graph, residuals)
    counts = [group.num_labels for group in groups]

    if len(graph.edge_types) > 1:
        method = chosen_method(adjacency, method, 1, EXACT_SECONDS / 2)
        if method == "exact":
            start = Profile.from_terms(_terms(adjacency, groups, "auto", seed)[0], counts).peak
            estimate = exact_estimate(adjacency, groups, start)
        else:
            estimate = stochastic_estimate(adjacency, groups, seed)
        terms, depth = _terms(ray(adjacency, estimate.alpha)[0], groups, method, seed)
        profile = Profile.from_terms(terms, counts)
    else:
        method = chosen_method(adjacency, method, len(ALPHAS), EXACT_SECONDS)
        terms, depth = _terms(adjacency, groups, method, seed)
        profile = Profile.from_terms(terms, counts)
        estimate = _single_estimate(profile)

    estimate = Estimate(*(values[places] for values in estimate))

    def by_type(values: Any) -> Any:
        return dict(zip(graph.edge_types, values, strict=True)) if graph.edge_types else values[0]

    t = np.arctanh(estimate.alpha[np.abs(estimate.alpha).argmax()])
    beta, log_likelihoods = np.empty(len(scales)), interpolate(profile.estimates, t)
    log_scale = 0.0
    for group, part in zip(groups, terms, strict=True):
        quadratic = np.exp(interpolate(np.log(part.quadratic), t))
        beta[group.columns] = group.num_labels / quadratic / scales[group.columns] ** 2
        log_scale += group.num_labels * np.log(scales[group.columns]).sum()
    ratio = max(0.0, 2 * float(profile(t) - profile(0.0)))
    return CorrelationFit(
        alpha=by_type(estimate.alpha.tolist()),
        beta=float(beta[0]) if np.ndim(residuals) == 1 else beta,
        log_likelihood=float(log_likelihoods.mean() - log_scale),
        alpha_se=by_type(estimate.se.tolist()),
        alpha_interval=by_type([tuple(ends) for ends in estimate.interval.tolist()]),
        alpha_monte_carlo_error=by_type(estimate.monte_carlo_error.tolist()),
        log_likelihood_monte_carlo_error=float(standard_error(log_likelihoods)),
        likelihood_ratio=ratio,
        p_value=float(chdtrc(places.max() + 1, ratio)),
        notes=_notes(graph, estimate, profile, places),
        method=method,
        num_probes=len(log_likelihoods) if len(log_likelihoods) > 1 else 0,
        depth=depth,
        _profile=profile.estimates.mean(axis=0) - log_scale,
    )


def _terms(adjacency: NormalizedAdjacency, groups: list[Group], method: str, seed: int) -> tuple[list[Terms], int]:
    if chosen_method(adjacency, method, len(ALPHAS), EXACT_SECONDS) == "exact":
        return [exact_terms(adjacency, group.observed, group.known) for group in groups], 0
    return refine([StochasticTerms(adjacency, g.observed, g.known, seed) for g in groups], errors_near_peak)


def _single_estimate(profile: Profile) -> Estimate:
    t, (low, high) = profile.peak, profile.interval(0.95)
    information = -profile(t, derivative=2)
    if information < 1e-6 or abs(t) > REACH - 1e-3:  # flat, or cut off by the boundary: no curvature to read
        se, monte_carlo_error = np.inf if high - low == 2 else (high - low) / 1.96, 0.0
    else:
        slope_error = standard_error(interpolate(profile.estimates, t, derivative=1))
        se, monte_carlo_error = np.array([information**-0.5, slope_error / information]) / np.cosh(t) ** 2
    return Estimate(*(np.array([value]) for value in (np.tanh(t), se, (low, high), monte_carlo_error)))


def _notes(graph: Graph, estimate: Estimate, profile: Profile, places: np.ndarray) -> tuple[str, ...]:
    shared = np.count_nonzero(places == places.max())
    notes = [f"The {shared} rarest edge types share one alpha."] if shared > 1 else []
    for kind, (low, high) in zip(graph.edge_types or [None], estimate.interval, strict=True):
        if high - low > 1:
            name = "alpha" if kind is None else f"alpha[{kind}]"
            notes.append(
                f"The data do not identify {name}: values from {low:.2f} to {high:.2f} fit about as well. "
                "More labels close to each other would help."
            )
    rivals = profile.peaks[profile.fall(profile.peaks) < PLAUSIBLE]
    if len(rivals) > 1 and len(estimate.alpha) == 1:
        notes.append(
            "The likelihood has peaks of similar height at alpha = {:.4g} and {:.4g}.".format(*np.tanh(rivals))
        )
    return tuple(notes)
