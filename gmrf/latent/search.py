"""The posterior of θ: Newton's method to its peak, then weighted points around it where they are affordable."""

from typing import NamedTuple

import jax
import numpy as np
from scipy import stats
from scipy.special import logsumexp

from gmrf.latent.parameters import FAR
from gmrf.latent.posterior import Posterior
from gmrf.latent.solver import Solver
from gmrf.linalg.solver import ConvergenceError

MAX_STEPS = 200
LONGEST_STEP = 2.0
SETTLED = 0.005  # nats that a full step promises: a tenth of a standard deviation
SECONDS_FOR_POINTS = 5.0  # as forecast, so that the result never depends on a clock
MIN_POINTS, MAX_POINTS, MAX_ROUNDS = 64, 512, 3
DEGREES_OF_FREEDOM = 5


class Points(NamedTuple):
    """The peak of θ's posterior, and (count, parameters) points with weights that sum to 1.

    If `is_integrated` is false, the points only follow the curvature, and the latent values are given the peak.
    """

    peak: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    log_evidence: float
    is_integrated: bool


class _Visit(NamedTuple):
    point: np.ndarray
    height: float
    posterior: Posterior | None


class Search:
    def __init__(self, solver: Solver) -> None:
        self._solver, self._parameters = solver, solver.problem.parameters

        def log_prior(point: jax.Array) -> jax.Array:
            return self._parameters.log_priors(point).sum()

        self._log_prior = jax.jit(log_prior)
        self._prior_slope = jax.jit(
            lambda point: (jax.grad(log_prior)(point), jax.hessian(log_prior)(point).diagonal())
        )

    def __call__(self, seed: int) -> tuple[Points, Posterior]:
        """θ's posterior, and that of the latent values at its peak."""
        count = 2 ** int(np.log2(np.clip(SECONDS_FOR_POINTS / self._solver.seconds, 1, MAX_POINTS)))
        starts = sorted(map(self._visit, self._parameters.starts()), key=lambda visit: -visit.height)
        if starts[0].posterior is None:
            raise ValueError("The model's precision is not positive definite. Check any term of your own.")
        if not self._parameters.names:
            return Points(starts[0].point, np.zeros((1, 0)), np.ones(1), starts[0].height, False), starts[0].posterior
        starts = [start for start in starts if start.posterior][: None if count >= MIN_POINTS else 1]
        peak, curvature = max(map(self._climb, starts), key=lambda end: end[0].height)
        assert peak.posterior is not None
        covariance, rng = np.linalg.inv(curvature), np.random.default_rng(seed)
        if count >= MIN_POINTS:
            return self._integrate(peak.point, covariance, count, rng), peak.posterior
        points = peak.point + stats.qmc.MultivariateNormalQMC(0 * peak.point, covariance, rng=rng).random(MAX_POINTS)
        log_evidence = peak.height + np.linalg.slogdet(2 * np.pi * covariance)[1] / 2
        return Points(peak.point, points, np.full(MAX_POINTS, 1 / MAX_POINTS), log_evidence, False), peak.posterior

    def _visit(self, point: np.ndarray) -> _Visit:
        try:
            posterior = self._solver(point) if np.abs(point).max(initial=0) <= 2 * FAR else None
        except np.linalg.LinAlgError:  # so near a bound that rounding has made the precision singular
            posterior = None
        height = -np.inf if posterior is None else posterior.log_evidence + float(self._log_prior(point))
        return _Visit(point, height, posterior) if np.isfinite(height) else _Visit(point, -np.inf, None)

    def _climb(self, visit: _Visit) -> tuple[_Visit, np.ndarray]:
        """The nearest peak, and the curvature there."""
        # The noise of probes leaves each parameter that much to promise, even at the peak.
        reach, last, settled = LONGEST_STEP, None, max(SETTLED, len(visit.point) / (2 * self._solver.num_probes))
        for _ in range(MAX_STEPS):
            gradient, curvature = self._slope(visit)
            curvature = curvature if last is None else _corrected(curvature, visit.point - last[0], last[1] - gradient)
            if gradient @ np.linalg.solve(curvature, gradient) / 2 < settled:
                return visit, curvature
            last = visit.point, gradient
            while (
                trial := self._visit(visit.point + (step := _step(gradient, curvature, reach)))
            ).height <= visit.height:
                if gradient @ step < settled:  # no step that could matter is a gain
                    return visit, curvature
                reach = np.abs(step).max() / 3
            visit, reach = trial, min(2 * reach, LONGEST_STEP)
        raise ConvergenceError(f"The parameters had not settled after {MAX_STEPS} steps.")

    def _slope(self, visit: _Visit) -> tuple[np.ndarray, np.ndarray]:
        assert visit.posterior is not None
        gradient, information = visit.posterior.slope(self._solver.problem.directions(visit.point))
        pull, bend = map(np.asarray, self._prior_slope(visit.point))
        # Where neither the labels nor the prior bend, the prior still falls by about a nat for each unit.
        return gradient + pull, (information + information.T) / 2 + np.diag(np.maximum(-bend, 0.1))

    def _integrate(self, peak: np.ndarray, covariance: np.ndarray, count: int, rng: np.random.Generator) -> Points:
        """Importance sampling from Student's t at Sobol' points, which moves to its own estimate until it fits."""
        centre, rounds = peak, []
        for _ in range(MAX_ROUNDS):
            uniform = stats.qmc.Sobol(len(peak) + 1, rng=rng).random(count)
            stretch = np.sqrt(DEGREES_OF_FREEDOM / stats.chi2.ppf(uniform[:, :1], DEGREES_OF_FREEDOM))
            points = centre + stretch * stats.norm.ppf(uniform[:, 1:]) @ np.linalg.cholesky(covariance).T
            heights = [self._visit(point).height for point in points]
            rounds.append((stats.multivariate_t(centre, covariance, DEGREES_OF_FREEDOM), points, heights))
            proposals, points, heights = (list(part) for part in zip(*rounds, strict=True))
            points = np.vstack(points)
            ratios = np.concatenate(heights) - logsumexp(
                [law.logpdf(points) for law in proposals], axis=0, b=1 / len(rounds)
            )
            weights = np.exp(ratios - logsumexp(ratios))
            if (effective := 1 / np.sum(weights**2)) > count / 2:
                break
            centre, trust = weights @ points, effective / (effective + 2 * len(peak))
            covariance = trust * (weights * (points - centre).T) @ (points - centre) + (1 - trust) * covariance
        return Points(peak, points, weights, float(logsumexp(ratios) - np.log(len(ratios))), True)


def _corrected(curvature: np.ndarray, move: np.ndarray, fall: np.ndarray) -> np.ndarray:
    """By one BFGS update, once moves are short: for a model that is wrong, the information is not the Hessian."""
    expected = curvature @ move
    if not 0.2 < (fall @ move) / (expected @ move) < 5 or np.abs(move).max() > 1:
        return curvature
    return curvature - np.outer(expected, expected) / (expected @ move) + np.outer(fall, fall) / (fall @ move)


def _step(gradient: np.ndarray, curvature: np.ndarray, reach: float) -> np.ndarray:
    """Newton's, damped until no parameter moves further than `reach`."""
    damping = 0.0
    while np.abs(step := np.linalg.solve(curvature + damping * np.eye(len(gradient)), gradient)).max() > reach:
        damping = 1.5 * damping + 0.1
    return step
