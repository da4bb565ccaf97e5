"""Newton's method for the peak of θ's posterior."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from gmrf.latent.parameters import FAR
from gmrf.latent.problem import Problem
from gmrf.linalg.solver import ConvergenceError

MAX_STEPS = 200
LONGEST_STEP = 2.0
SETTLED = 0.005  # nats that a full step promises: a tenth of a standard deviation


class Unsettled(ConvergenceError):
    """The latent values did not settle at some θ."""


class Route(Protocol):
    """Calling it gives something with the `log_evidence` and the `slope` of a `Posterior`."""

    problem: Problem
    num_probes: float

    def __call__(self, point: np.ndarray) -> Any: ...


class Visit(NamedTuple):
    """The `height` is the log posterior. Where that is −∞, the `posterior` is None."""

    point: np.ndarray
    height: float
    posterior: Any


class Search:
    def __init__(self, route: Route, progress: Callable[[str], None]) -> None:
        self._route, self._problem, self._progress = route, route.problem, progress

    def peak(self, is_thorough: bool) -> tuple[Visit, np.ndarray]:
        """It comes with the inverse of its curvature. A thorough search climbs from every start, not just the best."""
        visits = map(self.visit, self._problem.parameters.starts(self._problem.log_priors))
        starts = sorted((visit for visit in visits if visit.posterior), key=lambda visit: -visit.height)
        if not starts:
            raise ValueError("The model's precision is not positive definite. Check any term of your own.")
        if not self._problem.parameters.names:
            return starts[0], np.zeros((0, 0))
        del starts[len(starts) if is_thorough else 1 :]
        peak, curvature = max(map(self._climb, starts), key=lambda end: end[0].height)
        return peak, np.linalg.inv(curvature)

    def visit(self, point: np.ndarray) -> Visit:
        try:
            posterior = self._route(point) if np.abs(point).max(initial=0) <= 2 * FAR else None
        except (np.linalg.LinAlgError, Unsettled):  # so near a bound that rounding has made the precision singular
            posterior = None
        height = -np.inf if posterior is None else posterior.log_evidence + self._problem.log_prior(point)
        return Visit(point, height, posterior) if np.isfinite(height) else Visit(point, -np.inf, None)

    def _climb(self, visit: Visit) -> tuple[Visit, np.ndarray]:
        # The noise of probes leaves each parameter that much to promise, even at the peak.
        settled = max(SETTLED, len(visit.point) / (2 * self._route.num_probes))
        return climb(visit, self.visit, self._slope, settled, self._progress)

    def _slope(self, visit: Visit) -> tuple[np.ndarray, np.ndarray]:
        gradient, information = visit.posterior.slope(self._problem.directions(visit.point))
        pull, bend = self._problem.prior_slope(visit.point)
        # Where neither the labels nor the prior bend, the prior still falls by about a nat for each unit.
        return gradient + pull, (information + information.T) / 2 + np.diag(np.maximum(-bend, 0.1))


def climb(
    here: Visit,
    visit: Callable[[np.ndarray], Visit],
    slope: Callable[[Visit], tuple[np.ndarray, np.ndarray]],
    settled: float,
    progress: Callable[[str], None] = lambda _: None,
) -> tuple[Visit, np.ndarray]:
    """The nearest peak, and the curvature there. It is reached when a full step promises under `settled` nats."""
    reach, last = LONGEST_STEP, None
    for number in range(MAX_STEPS):
        progress(f"Seeking the parameters' peak, step {number + 1}: log posterior {here.height:,.2f}")
        gradient, curvature = slope(here)
        curvature = curvature if last is None else _corrected(curvature, here.point - last[0], last[1] - gradient)
        if gradient @ np.linalg.solve(curvature, gradient) / 2 < settled:
            return here, curvature
        last = here.point, gradient
        while (trial := visit(here.point + (step := _step(gradient, curvature, reach)))).height <= here.height:
            if gradient @ step < settled:  # no step that could matter is a gain
                return here, curvature
            reach = np.abs(step).max() / 3
        here, reach = trial, min(2 * reach, LONGEST_STEP)
    raise ConvergenceError(f"The parameters had not settled after {MAX_STEPS} steps.")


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
