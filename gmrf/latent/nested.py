"""The posterior of θ for counts: Laplace's approximation finds its peak, and expectation propagation corrects it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gmrf.graph.wild_values import reported
from gmrf.latent.cubature import Reading, Round, refined
from gmrf.latent.laplace import Laplace, Mode
from gmrf.latent.lending import Lenders
from gmrf.latent.matching import Matched, matched
from gmrf.latent.mixtures import balanced, resampled
from gmrf.latent.points import MIN_POINTS, Components, Points, affordable, gaussian_points, importance_points
from gmrf.latent.posterior import Sites
from gmrf.latent.search import Search, Unsettled
from gmrf.latent.solver import Solver

MAX_ROUNDS = 5
MAX_COMPONENTS = 64
PIECES = 8  # of a proposal: two terms that can stand in for each other make a ridge that bends
MAX_SKEW, MAX_SPREAD = 0.3, 0.5  # of a posterior that passes for normal, on a logarithmic or logit scale
MAX_DRIFT = 0.1  # how far the error of Laplace's approximation may move θ, in stds
NOTABLE_DRIFT = 0.5
MAX_DOUBT = 0.9  # the same for the error of expectation propagation, of which up to half is not made good
SECONDS_FOR_A_LABEL = 5e-7  # beside each factor
FACTORS_IN_A_MODE, FACTORS_IN_A_MATCH = 3, 10

CORRECTED = (
    "Laplace's approximation alone would have moved the parameters by {:.1f} standard deviations, and was corrected."
)
ROUGH = (
    "The parameters' posterior is far from normal, and the model is too large to sample it, so their intervals are "
    "rough. Fix or drop a term whose std is near 0."
)
DOUBTFUL = (
    "Rare outcomes share their effects here, so a std may be too low by a good part of its own standard deviation. "
    "Add up the rows that have the same predictor, or check the fit with to_numpyro."
)


class Nested(NamedTuple):
    """Attributes:
    sites: those of the components that have been visited, by the bytes of their points.
    """

    points: Points
    components: Components
    sites: dict[bytes, Sites]
    monte_carlo_error: float
    notes: tuple[str, ...]


class Nest:
    """Calling it gives θ's posterior: a Gaussian if that fits, and else importance-weighted points if affordable."""

    def __init__(self, solver: Solver, progress: Callable[[str], None]) -> None:
        self._solver, self._problem, self._progress, self._laplace = solver, solver.problem, progress, Laplace(solver)
        self._sites, self._extras = dict[bytes, Sites](), list[float]()
        self._seconds = solver.seconds + SECONDS_FOR_A_LABEL * len(solver.problem.y)
        self._is_std = np.array([name.endswith(".std") for name in solver.problem.parameters.names], bool)

    def __call__(self, seed: int) -> Nested:
        peak, covariance, at_peak, error = self._peak()
        if not len(peak):
            points = Points(peak, peak[None], np.ones(1), at_peak.height + at_peak.extra, False)
            return Nested(points, Components(peak[None], np.ones(1)), self._sites, error, ())

        # The information says nothing where a std may be 0, yet its logarithm then has a variance of about 1.
        covariance, rng = np.linalg.inv(np.linalg.inv(covariance) + np.diag(self._is_std)), np.random.default_rng(seed)
        move = covariance @ at_peak.gradient
        latest = self._round(peak + move / max(1, np.abs(move).max()), covariance)
        can_sample = affordable(FACTORS_IN_A_MODE * self._seconds) >= MIN_POINTS
        for _ in range(MAX_ROUNDS - 1):
            if latest.is_settled or (can_sample and not _is_normal(latest)):
                break
            latest = self._round(latest.centre, latest.covariance)

        drift, doubt = latest.gains.std(), np.std(self._extras)
        notes = [CORRECTED.format(drift)] * bool(drift > NOTABLE_DRIFT)
        notes += reported([DOUBTFUL] * bool(doubt > MAX_DOUBT))
        if can_sample and not (latest.is_settled and _is_normal(latest)):
            points = self._sampled(peak, latest, rng)
            return Nested(points, self._among(points), {}, error, tuple(notes))
        notes += [ROUGH] * bool(not latest.is_settled or latest.skew > 3 * MAX_SKEW)
        points = gaussian_points(peak, latest.centre, latest.covariance, latest.top, rng)
        components = Components(latest.points, balanced(latest.points, latest.centre))
        return Nested(points, components, self._sites, error, tuple(notes))

    def _peak(self) -> tuple[np.ndarray, np.ndarray, Reading, float]:
        """Laplace's, with the inverse of its curvature; the corrected posterior there; and the probes' error."""
        (point, *_), covariance = Search(self._laplace, self._progress).peak(is_thorough=False)
        mode = self._laplace.anchor(point)
        return point, covariance, self._read(point, mode), mode.posterior.monte_carlo_error

    def _round(self, centre: np.ndarray, covariance: np.ndarray) -> Round:
        def read(point: np.ndarray) -> Reading:
            self._progress(f"Correcting the approximation at point {len(self._extras) + 1} of {2 * len(point)}")
            return self._read(point, self._laplace(point))

        self._sites, self._extras = {}, []
        found = refined(read, centre, covariance)
        return found if self._solver.num_probes == np.inf else found._replace(skew=0.0)  # their noise looks like skew

    def _read(self, point: np.ndarray, mode: Mode) -> Reading:
        problem, found = self._problem, matched(mode)
        self._sites[point.tobytes()] = found.sites
        self._extras.append(extra := self._extra(found))
        gradient = found.gradient(problem.directions(point)) + problem.prior_slope(point)[0] if len(point) else point
        gain = found.log_evidence + extra - mode.log_evidence
        return Reading(found.log_evidence + problem.log_prior(point), gradient, extra, gain)

    def _extra(self, found: Matched) -> float:
        return Lenders(found.posterior, found.tilted).missed_evidence(self._problem.design)

    def _sampled(self, peak: np.ndarray, latest: Round, rng: np.random.Generator) -> Points:
        """Each std is sampled by its square root, as its logarithm has a long tail where the std may be 0."""
        is_poor, centre, is_std = latest.gains.std() > MAX_DRIFT, latest.centre, self._is_std

        def placed(moves: np.ndarray) -> np.ndarray:
            return centre + np.where(is_std, 2 * np.log((1 + moves / 2).clip(1e-9)), moves)

        def height(move: np.ndarray) -> float:
            if (move[is_std] <= -2).any():
                return -np.inf
            try:
                mode = self._laplace(point := placed(move))
                found = matched(mode) if is_poor else None
            except (np.linalg.LinAlgError, Unsettled):  # far out in a tail
                return -np.inf
            evidence = found.log_evidence + self._extra(found) if found else mode.log_evidence + latest.gains.mean()
            return evidence + self._problem.log_prior(point) - np.log1p(move[is_std] / 2).sum()

        self._progress("Integrating over the parameters")
        count = affordable(self._seconds * (FACTORS_IN_A_MATCH if is_poor else FACTORS_IN_A_MODE))
        found = importance_points(height, peak, 0 * centre, latest.covariance, max(count, MIN_POINTS), rng, PIECES)
        return found._replace(points=placed(found.points))

    def _among(self, points: Points) -> Components:
        """A few of the points, with shares that give the parameters their mean, in their own units."""
        parameters, weights = self._problem.parameters, points.weights
        by_name = parameters.values(points.points)
        values = np.column_stack([by_name[name] for name in parameters.names])
        values -= weights @ values
        values /= np.sqrt(weights @ values**2).clip(1e-300)
        count = affordable(FACTORS_IN_A_MATCH * self._seconds) // 2
        chosen = resampled(values, weights, np.clip(count, 4 * values.shape[1], MAX_COMPONENTS))
        moments = np.hstack([values, values**2]) if len(chosen) >= 8 * values.shape[1] else values
        return Components(points.points[chosen], balanced(moments[chosen], weights @ moments))


def _is_normal(found: Round) -> bool:
    return found.skew <= MAX_SKEW and found.covariance.diagonal().max() <= MAX_SPREAD**2
