"""The log-likelihood as a function of α alone, and the rule that decides when its estimate is good enough."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import chdtri

from gmrf.latent.curve.stochastic import StochasticTerms
from gmrf.latent.curve.terms import Terms
from gmrf.linalg.curve import REACH, interpolate
from gmrf.linalg.lanczos import DEPTHS
from gmrf.linalg.solver import ConvergenceError
from gmrf.linalg.spectrum import standard_error

GRID = np.linspace(-REACH, REACH, 245)  # in t = artanh α, far finer than any bend of the curve
FLAT = 1e-6  # differences of log-likelihood that mean nothing
PLAUSIBLE = 2.0  # how far below its peak the curve must be accurate: about two standard errors
# The errors allowed there, in nats. A Monte Carlo error of 0.35 moves α by a sixth of its standard error.
MAX_TRUNCATION_ERROR, MAX_MONTE_CARLO_ERROR = 0.1, 0.35
MAX_PROBES = 512


@dataclass(frozen=True)
class Profile:
    """The log-likelihood with β at its best, as (probes, points) `estimates` at `ALPHAS`. Here t = artanh α."""

    estimates: np.ndarray

    @classmethod
    def from_terms(cls, terms: list[Terms], num_labels: list[int]) -> "Profile":
        """The sum over groups of columns. An exact group has one row, and counts in every probe."""
        parts = [part.profile(count) for part, count in zip(terms, num_labels, strict=True)]
        probes = min((len(part) for part in parts if len(part) > 1), default=1)
        return cls(sum(part[:probes] for part in parts))  # type: ignore[arg-type]

    def __call__(self, t: Any, derivative: int = 0) -> np.ndarray:
        return interpolate(self.estimates.mean(axis=0), t, derivative)

    @cached_property
    def peaks(self) -> np.ndarray:
        """Every local maximum, the highest first. A flat curve has its peak at 0."""
        heights = np.pad(self(GRID), 1, constant_values=-np.inf)
        if np.ptp(heights[1:-1]) < FLAT:
            return np.zeros(1)
        tops = np.flatnonzero((heights[1:-1] >= heights[:-2]) & (heights[1:-1] > heights[2:]))
        peaks = np.array([self._climb(top) for top in tops[np.argsort(-heights[1:-1][tops])][:4]])
        # An even curve, as when the labels lie on one side of a bipartite graph, is given to α > 0.
        return peaks[np.argsort(-self(peaks) - 1e-3 * (peaks > 0))]

    def _climb(self, top: int) -> float:
        bounds = GRID[max(top - 1, 0)], GRID[min(top + 1, len(GRID) - 1)]
        return minimize_scalar(lambda t: -self(t), bounds=bounds, options={"xatol": 1e-9}).x

    @property
    def peak(self) -> float:
        return float(self.peaks[0])

    @cached_property
    def points(self) -> np.ndarray:
        """`GRID`, made finer towards each peak, however sharp it is."""
        offsets = np.geomspace(1e-5, 0.5, 120)
        near = self.peaks[:, None] + np.r_[-offsets, 0, offsets]
        return np.unique(np.r_[GRID, near.ravel()].clip(-REACH, REACH))

    def fall(self, t: np.ndarray) -> np.ndarray:
        return self(self.peak) - self(t)

    def interval(self, level: float) -> tuple[float, float]:
        """The smallest range of α that holds every value which a likelihood-ratio test does not reject."""
        t, limit = self.points, np.sqrt(chdtri(1, 1 - level))
        distance = np.sqrt(2 * self.fall(t).clip(0))  # close to linear in t
        first, last = np.flatnonzero(distance <= limit)[[0, -1]]

        def crossing(inside: int, outside: int) -> float:
            return float(np.tanh(np.interp(limit, distance[[inside, outside]], t[[inside, outside]])))

        return crossing(first, first - 1) if first else -1.0, crossing(last, last + 1) if last < len(t) - 1 else 1.0

    def monte_carlo_error(self, t: np.ndarray) -> np.ndarray:
        """The standard error of `fall(t)`."""
        return standard_error(interpolate(self.estimates, t) - interpolate(self.estimates, [self.peak]))


def refine(
    groups: list[StochasticTerms], errors: Callable[[Profile, Profile, int], tuple[float, float]]
) -> tuple[list[Terms], int]:
    """Add depth and probes until both errors are small, and return the terms and the depth.

    `errors(profile, shallower profile, steps between them)` gives the truncation error and the Monte Carlo
    error, each as a multiple of what is allowed.
    """
    counts = [group.num_labels for group in groups]
    for shallow, deep in pairwise(DEPTHS):
        while True:
            shallower, terms = ([group.at_depth(steps) for group in groups] for steps in (shallow, deep))
            profile = Profile.from_terms(terms, counts)
            truncation, noise = errors(profile, Profile.from_terms(shallower, counts), deep - shallow)
            probes = len(profile.estimates)
            if not truncation <= 1:
                break
            if noise <= 1 or probes >= MAX_PROBES:
                return terms, deep
            for group in groups:
                group.add_probes(min(probes * min(noise**2, 4), MAX_PROBES))
    raise ConvergenceError(
        f"The likelihood had not settled after {DEPTHS[-1]} Lanczos steps, as when alpha is extremely close to "
        '±1. Centre the residuals, or use method="exact".'
    )


def still_to_come(t: np.ndarray, steps: int) -> np.ndarray:
    """What further depth would change at t, as a multiple of what the last `steps` steps changed."""
    rate = np.abs(np.tanh(t / 2)) ** steps  # that of CG on I − αS, at worst
    return (rate / (1 - rate)).clip(0.1, 20)


def errors_near_peak(profile: Profile, shallower: Profile, steps: int) -> tuple[float, float]:
    """The errors for `refine`, wherever they leave it possible that α is plausible."""
    t = profile.points
    peak, fall, change = np.searchsorted(t, profile.peak), profile.fall(t), profile(t) - shallower(t)
    bias = change * still_to_come(t, steps)
    truncation = np.abs(bias - bias[peak])
    matters = fall < PLAUSIBLE + np.minimum(3 * truncation, 3 * np.abs(change - change[peak]) + 10)
    # The height of the peak moves no estimate, so its bias need only be small beside its own noise.
    height = abs(bias[peak]) / max(0.2, float(standard_error(interpolate(profile.estimates, t[peak]))))
    noise = profile.monte_carlo_error(t)
    # A rival peak that noise could lift needs probes too, but the steep flanks of this one do not.
    rivals = np.isin(t, profile.peaks) & (fall < 3 * noise)
    return (
        max(truncation[matters].max() / MAX_TRUNCATION_ERROR, height),
        noise[(fall < PLAUSIBLE) | rivals].max() / MAX_MONTE_CARLO_ERROR,
    )
