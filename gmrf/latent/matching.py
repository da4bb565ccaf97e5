"""Expectation propagation (Minka, 2001): from Laplace's Gaussian, which has the right mode, to one with the right mean.

A label's *tilted* law is its predictor's Gaussian, with its own site exchanged for its true likelihood. A sweep moves
all the sites at once, so that each Gaussian would have the tilted mean and variance.
"""

from dataclasses import dataclass

import numpy as np

from gmrf.latent.laplace import LEAST_WEIGHT, Likelihood, Mode, with_fixed_noise
from gmrf.latent.posterior import Posterior, Sites
from gmrf.latent.search import Unsettled

MAX_SWEEPS = 200
SETTLED = 0.05  # the most that the last sweep moves a predictor's mean or std, in units of that std
SETTLED_NATS = 2e-4  # the same for all the means together, whose small errors add up in the gradient in θ


def normal_grid(count: int) -> tuple[np.ndarray, np.ndarray]:
    """(count, 1) nodes and masses for a standard normal. The nodes thin out towards ±9, which a skewed law needs."""
    steps = np.linspace(-2, 2, count)[:, None]
    masses = np.cosh(steps) * np.exp(-((nodes := 2.5 * np.sinh(steps)) ** 2) / 2)
    return nodes / np.sqrt(np.sum(masses * nodes**2) / masses.sum()), masses / masses.sum()


GRID = normal_grid(25)


class Tilted:
    """Attributes:
    etas, masses: (nodes, labels) the tilted laws.
    log_gains: (labels,) the log of the mean ratio of likelihood to site, beyond its value at the Gaussian's mean.
    """

    def __init__(
        self, likelihood: Likelihood, sites: Sites, means: np.ndarray, variances: np.ndarray, grid: tuple = GRID
    ) -> None:
        # A variance from draws may come out above what the label alone would leave.
        self.variances = np.maximum(variances / np.maximum(1, variances * sites.weights), 1e-14)
        self._sites, self.means, self._moves = sites, means, grid[0] * np.sqrt(self.variances)
        self.etas, pulls = means + self._moves, sites.weights * (sites.centres - means)
        logs = likelihood.kernel(self.etas) - self._moves * (pulls - sites.weights / 2 * self._moves)
        masses = grid[1] * np.exp(logs - (top := logs.max(axis=0)))
        self.masses = masses / (totals := masses.sum(axis=0))
        self.log_gains = np.log(totals) + top - likelihood.kernel(means)

    def moments(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How far each mean lies from the Gaussian's, the variance, and the skewness."""
        shifts = np.einsum("nl,nl->l", self.masses, self._moves)
        squares = self.masses * (centred := self._moves - shifts) ** 2
        variances = np.maximum(squares.sum(axis=0), 1e-3 * self.variances)  # the grid resolves no less
        return shifts, variances, np.einsum("nl,nl->l", squares, centred) / variances**1.5

    def sites(self, damping: float) -> Sites:
        """The next ones."""
        (centres, weights), (shifts, variances, _) = self._sites, self.moments()
        moved = np.maximum(weights + damping * (1 / variances - 1 / self.variances), LEAST_WEIGHT)
        return Sites(self.means + (weights * (centres - self.means) + damping * shifts / variances) / moved, moved)


@dataclass(frozen=True)
class Matched:
    """A Gaussian `posterior` whose `sites` have settled."""

    likelihood: Likelihood
    sites: Sites
    posterior: Posterior
    tilted: Tilted
    log_evidence: float

    def gradient(self, directions: np.ndarray) -> np.ndarray:
        """Of `log_evidence`. It is level in the sites, so they count as fixed."""
        gradient, likelihood = self.posterior.changes(with_fixed_noise(directions))[0], self.likelihood
        if not (noise := directions[:, -1]).any():
            return gradient
        slopes = likelihood.noise_slope(likelihood.family.log_density, self.tilted.etas)
        return gradient + noise * np.vdot(self.tilted.masses, slopes)


def matched(mode: Mode) -> Matched:
    problem, likelihood, sites, posterior = mode.problem, mode.likelihood, mode.sites, mode.posterior

    def tilt() -> Tilted:
        means = problem.offsets + posterior.means(problem.design)
        return Tilted(likelihood, sites, means, posterior.variances(problem.design))

    tilted, damping, last = tilt(), 1.0, np.inf
    nats = max(SETTLED_NATS, posterior.monte_carlo_error / 10)  # variances from draws settle no further
    for _ in range(MAX_SWEEPS):
        posterior = mode.given(sites := tilted.sites(damping))
        before, tilted = tilted, tilt()
        moves, stds = tilted.means - before.means, np.sqrt(tilted.variances)
        most = np.max(np.maximum(np.abs(moves), np.abs(stds - np.sqrt(before.variances))) / stds)
        distance = max(most / SETTLED, np.sqrt(sites.weights @ moves**2 / nats)) / damping
        if distance < 1:
            log_evidence = posterior.log_evidence + likelihood.log_ratio(sites, tilted.means) + tilted.log_gains.sum()
            return Matched(likelihood, sites, posterior, tilted, log_evidence)
        # Labels that share a value all make the same correction, and together they may overshoot.
        damping, last = max(damping / 2, 0.1) if distance > 0.9 * last else damping, distance
    raise Unsettled(f"The latent values had not settled after {MAX_SWEEPS} sweeps of expectation propagation.")
