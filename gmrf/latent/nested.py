"""The posterior of θ for counts: Laplace's approximation finds its peak, and expectation propagation checks it."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from gmrf.latent.laplace import Laplace
from gmrf.latent.matching import Matched, matched
from gmrf.latent.mixtures import resampled
from gmrf.latent.points import MIN_POINTS, NUM_COMPONENTS, Points, affordable, gaussian_points, importance_points
from gmrf.latent.posterior import Sites
from gmrf.latent.search import Search, Unsettled
from gmrf.latent.solver import Solver

MAX_ROUNDS = 6
MAX_POINTS = 256
MAX_MOVE = 0.4  # of a Gaussian's mean, in stds: reweighting its points makes up for that much
MAX_STRETCH = 1.6  # of its variance in any direction
MAX_SKEW = 0.3
MAX_DRIFT = 0.1  # how far the error of Laplace's approximation may move θ, in stds
FACTORS_IN_A_MODE, FACTORS_IN_A_MATCH = 3, 10


class Components(NamedTuple):
    """The (count, parameters) points at which the latent values are averaged, and their shares."""

    points: np.ndarray
    shares: np.ndarray


class Nested(NamedTuple):
    """Attributes:
    sites: those of each component that has been visited, by the bytes of its point.
    """

    points: Points
    components: Components
    sites: dict[bytes, Sites]
    monte_carlo_error: float
    notes: tuple[str, ...]


class _Round(NamedTuple):
    """A Gaussian for θ, from points on the axes of an earlier one; and how far θ's posterior is from either."""

    points: np.ndarray
    centre: np.ndarray
    covariance: np.ndarray
    top: float
    gains: np.ndarray
    skew: float
    is_settled: bool


class Nest:
    """Calling it gives θ's posterior."""

    def __init__(self, solver: Solver, progress: Callable[[str], None]) -> None:
        self._solver, self._progress, self._sites = solver, progress, dict[bytes, Sites]()
        self._laplace = Laplace(solver)

    def __call__(self, seed: int) -> Nested:
        point, covariance, centre, log_evidence, error = self._peak()
        if not len(point):
            points = Points(point, point[None], np.ones(1), log_evidence, False)
            return Nested(points, Components(point[None], np.ones(1)), self._sites, error, ())

        seconds, latest, rng = self._solver.seconds, self._round(centre, covariance), np.random.default_rng(seed)
        drift, can_sample = latest.gains.std(), affordable(FACTORS_IN_A_MODE * seconds) >= MIN_POINTS
        for _ in range(MAX_ROUNDS - 1):
            if latest.is_settled or (can_sample and latest.skew > MAX_SKEW):
                break
            latest = self._round(latest.centre, latest.covariance)

        is_normal = latest.is_settled and latest.skew <= MAX_SKEW
        if can_sample and not is_normal:
            points = self._sampled(point, latest, rng)
            count = np.clip(affordable(FACTORS_IN_A_MATCH * seconds) // 2, 4 * len(point), NUM_COMPONENTS)
            chosen = resampled(points.points, points.weights, count)
        else:
            points, chosen = gaussian_points(point, latest.centre, latest.covariance, latest.top, rng), latest.points
        notes = {
            f"Laplace's approximation would have moved the parameters by {drift:.1f} standard deviations, so "
            "expectation propagation replaced it.": drift > MAX_DRIFT,
            "The parameters' posterior is far from normal, and the model is too large to sample it, so their intervals "
            "are rough. Fix or drop a term whose std is near 0.": not points.is_integrated
            and (not latest.is_settled or latest.skew > 3 * MAX_SKEW),
        }
        components = Components(chosen, _balanced(chosen, points.weights @ points.points))
        return Nested(points, components, self._sites, error, tuple(filter(notes.get, notes)))

    def _peak(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, float, float]:
        """Laplace's, with the inverse of its curvature; a first correction of it; and the evidence there, with its error."""
        (point, *_), covariance = Search(self._laplace, self._progress).peak(is_thorough=False)
        found = matched(self._laplace.anchor(point))
        self._sites[point.tobytes()] = found.sites
        move = covariance @ self._gradient(found, point) if len(point) else point
        return (
            point,
            covariance,
            point + move / max(1, np.abs(move).max(initial=0)),
            found.log_evidence,
            found.posterior.monte_carlo_error,
        )

    def _gradient(self, found: Matched, point: np.ndarray) -> np.ndarray:
        return found.gradient(self._solver.problem.directions(point)) + self._solver.problem.prior_slope(point)[0]

    def _matched(self, point: np.ndarray) -> Matched:
        found = matched(self._laplace(point))
        self._sites[point.tobytes()] = found.sites
        return found

    def _round(self, centre: np.ndarray, covariance: np.ndarray) -> _Round:
        """One step to the Gaussian under which the log posterior's slope is 0 on average, and its curvature matches.

        The averages are over two points on each axis (Arasaratnam and Haykin, 2009).
        """
        count, (values, vectors) = len(centre), np.linalg.eigh(covariance)
        root, radius = vectors * np.sqrt(values), np.sqrt(count)
        points, visits, problem = centre + radius * np.vstack([root.T, -root.T]), [], self._solver.problem
        self._sites.clear()
        for number, point in enumerate(points):
            self._progress(f"Checking the approximation at point {number + 1} of {len(points)}")
            found = self._matched(point)
            gradient = self._gradient(found, point)
            visits.append((found.log_evidence + problem.log_prior(point), found.gain, *gradient @ root))
        heights, gains, slopes = (table := np.array(visits))[:, 0], table[:, 1], table[:, 2:]

        curvature = (slopes[count:] - slopes[:count]) / (2 * radius)
        bends, axes = np.linalg.eigh((curvature + curvature.T) / 2)
        stretch = axes / (bends := bends.clip(1 / 4, 9)) @ axes.T
        move = stretch @ slopes.mean(axis=0)
        move /= max(1, (distance := np.linalg.norm(move)) / 3)
        chords = (heights[:count] - heights[count:]) / (2 * radius)
        skews = 3 * ((slopes[:count] + slopes[count:]).diagonal() / 2 - chords) / count
        covariance = root @ stretch @ root.T
        top = heights.mean() + (bends.sum() + move @ slopes.mean(axis=0)) / 2
        return _Round(
            points,
            centre + root @ move,
            covariance,
            top,
            gains,
            np.abs(skews).max() * (self._solver.num_probes == np.inf),  # probes' noise would pass for skew
            distance < MAX_MOVE and np.abs(np.log(bends)).max() < np.log(MAX_STRETCH),
        )

    def _sampled(self, peak: np.ndarray, latest: _Round, rng: np.random.Generator) -> Points:
        is_poor, problem = latest.gains.std() > MAX_DRIFT, self._solver.problem
        self._progress("Integrating over the parameters")

        def height(point: np.ndarray) -> float:
            try:
                mode = self._laplace(point)
                log_evidence = matched(mode).log_evidence if is_poor else mode.log_evidence + latest.gains.mean()
            except (np.linalg.LinAlgError, Unsettled):  # far out in a tail
                return -np.inf
            return log_evidence + problem.log_prior(point)

        count = affordable(self._solver.seconds * (FACTORS_IN_A_MATCH if is_poor else FACTORS_IN_A_MODE))
        count = int(np.clip(count, MIN_POINTS, MAX_POINTS))
        return importance_points(height, peak, latest.centre, latest.covariance, count, rng)


def _balanced(points: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The most even shares that give the points this mean."""
    centre = points.mean(axis=0)
    shares = (1 / len(points) + np.linalg.lstsq((points - centre).T, mean - centre)[0]).clip(0.05 / len(points))
    return shares / shares.sum()
