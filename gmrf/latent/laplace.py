"""Laplace's approximation at one θ: Newton's method for the latent mode, where each step is a Gaussian posterior."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gmrf.latent.families import Counts
from gmrf.latent.posterior import Posterior, Sites
from gmrf.latent.problem import Problem
from gmrf.latent.search import Unsettled
from gmrf.latent.solver import Solver

MAX_STEPS = 100
SETTLED = 0.01  # the sum of the predictors' moves, which is over twice the error in the log evidence
SAFE_MOVE = 0.5  # of a predictor: up to here, its weight changes too little for a step to overshoot
LEAST_WEIGHT = 1e-9


@dataclass(frozen=True)
class Likelihood:
    """That of the labels, at one precision of the noise. Predictors are (..., labels)."""

    family: Counts
    y: np.ndarray
    sizes: np.ndarray
    precision: Any

    @classmethod
    def of(cls, problem: Problem, point: np.ndarray) -> "Likelihood":
        assert isinstance(problem.family, Counts)
        return cls(problem.family, problem.y, problem.sizes, problem.coefficients(point)[-1])

    def kernel(self, eta: np.ndarray) -> np.ndarray:
        return self.family.log_kernel(self.y, self.sizes, eta, self.precision)

    def derivatives(self, eta: np.ndarray) -> np.ndarray:
        return self.family.derivatives(self.y, self.sizes, eta, self.precision)

    def sites(self, eta: np.ndarray) -> Sites:
        """The Gaussians with the same slope and curvature there."""
        slopes, weights, _ = self.derivatives(eta)
        return Sites(eta + slopes / (weights := np.maximum(weights, LEAST_WEIGHT)), weights)

    def log_ratio(self, sites: Sites, eta: np.ndarray) -> float:
        """The log of the labels' density over that of the sites."""
        misfit = sites.weights * (sites.centres - eta) ** 2 + np.log(2 * np.pi / sites.weights)
        return np.sum(self.family.log_density(self.y, self.sizes, eta, self.precision) + misfit / 2)

    def noise_slope(self, method: Callable[..., np.ndarray], eta: np.ndarray) -> np.ndarray:
        """The derivative of a `method` of the family in the precision."""
        up, down = (method(self.y, self.sizes, eta, self.precision * (1 + step)) for step in (1e-3, -1e-3))
        return (up - down) / (2e-3 * self.precision)


@dataclass(frozen=True)
class Mode:
    """The Gaussian `posterior` at the latent mode, where the labels' predictors are `eta`.

    Attributes:
        given: the posterior for any other sites, at the same θ.
    """

    problem: Problem
    likelihood: Likelihood
    given: Callable[[Sites], Posterior]
    sites: Sites
    posterior: Posterior
    eta: np.ndarray
    log_evidence: float

    def slope(self, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """As `Posterior.slope`. The mode takes the weights along as it moves, which adds −½ Σ variance · dweight."""
        likelihood, posterior, weights = self.likelihood, self.posterior, self.sites.weights
        gradient, pushes = posterior.changes(with_fixed_noise(directions))
        variances, own, noise = posterior.variances(self.problem.design), np.zeros(len(weights)), directions[:, -1]
        if noise.any():
            slopes, bends, _ = likelihood.noise_slope(likelihood.family.derivatives, self.eta)
            direct = likelihood.noise_slope(likelihood.family.log_density, self.eta) - variances * bends / 2
            gradient, own = gradient + direct.sum() * noise, slopes / weights
        pushes = pushes - np.outer(own, noise)
        solved = posterior.solve(pushes)
        moves = solved / weights[:, None] + np.outer(own, noise)
        return gradient - (variances * likelihood.derivatives(self.eta)[2]) @ moves / 2, pushes.T @ solved / 2


class Laplace:
    """Calling it gives the `Mode` at a point.

    A call starts from the best mode so far, until `anchor` fixes the start.
    """

    def __init__(self, solver: Solver) -> None:
        self.solver, self.problem, self.num_probes = solver, solver.problem, solver.num_probes
        self._start: Sites | None = None
        self._best = -np.inf

    def anchor(self, point: np.ndarray) -> Mode:
        """Start every later call from the mode at this point, so that no result depends on the calls before it."""
        self._start, self._best = None, np.inf
        self._start = (mode := self(point)).sites
        return mode

    def __call__(self, point: np.ndarray) -> Mode:
        problem, likelihood, given = self.problem, Likelihood.of(self.problem, point), self.solver.given(point)
        sites = self._start or likelihood.sites(self._crude(likelihood))
        eta, pull = problem.offsets, np.zeros(len(problem.y))
        for step in range(MAX_STEPS):
            posterior = given(sites, wants_evidence=False)
            aim = problem.offsets + posterior.means(problem.design)
            if step and np.abs(aim - eta).sum() < SETTLED:
                break
            eta, pull = self._towards(likelihood, np.array([eta, pull]), aim, sites)
            sites = likelihood.sites(eta)
        else:
            raise Unsettled(f"The latent values had not settled after {MAX_STEPS} steps of Newton's method.")
        posterior = given(sites) if self.num_probes < np.inf else posterior
        log_evidence = posterior.log_evidence + likelihood.log_ratio(sites, eta)
        if log_evidence > self._best:
            self._start, self._best = sites, log_evidence
        return Mode(problem, likelihood, given, sites, posterior, eta, log_evidence)

    def _crude(self, likelihood: Likelihood) -> np.ndarray:
        """Each label's own predictor, with half a case more at the overall rate."""
        family = likelihood.family
        return family.link((likelihood.y + 0.5) / (likelihood.sizes + 0.5 / family.rate(self.problem.level)))

    def _towards(self, likelihood: Likelihood, here: np.ndarray, aim: np.ndarray, sites: Sites) -> np.ndarray:
        """Newton's step, halved until it gains. A state is η and the prior's pull, which is its precision times η."""

        def height(eta: np.ndarray, pull: np.ndarray) -> float:
            return likelihood.kernel(eta).sum() - pull @ (eta - self.problem.offsets) / 2

        step = np.array([aim, sites.weights * (sites.centres - aim)]) - here
        while np.abs(step[0]).max() > SAFE_MOVE and height(*here + step) < height(*here):
            step /= 2
        return here + step


def with_fixed_noise(directions: np.ndarray) -> np.ndarray:
    """The noise of counts acts through their sites, and has no place in the Gaussian posterior."""
    return np.column_stack([directions[:, :-1], np.zeros(len(directions))])
