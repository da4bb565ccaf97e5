"""A Gaussian for θ, from the log posterior at two points on each axis of an earlier one (Arasaratnam and Haykin, 2009).

Under the Gaussian that fits best, the log posterior's slope is 0 on average, and its curvature is the Gaussian's own.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

MAX_MOVE = 0.4  # of the mean, in stds: reweighting the points makes up for that much
MAX_STRETCH = 1.6  # of the variance in any direction
LONGEST_MOVE, BENDS = 3.0, (1 / 4, 9)  # what one round may do to the mean and to the curvature


class Reading(NamedTuple):
    """The log posterior at a point is `height` + `extra`, and `gradient` is that of the height alone.

    Attributes:
        gain: how far it lies above Laplace's approximation.
    """

    height: float
    gradient: np.ndarray
    extra: float
    gain: float


class Round(NamedTuple):
    """Attributes:
    points, gains: where the log posterior was read, and the gain there.
    centre, covariance, top: the new Gaussian, and the height of its peak.
    skew: the greatest skewness along an axis.
    is_settled: whether the points suit the new Gaussian too.
    """

    points: np.ndarray
    gains: np.ndarray
    centre: np.ndarray
    covariance: np.ndarray
    top: float
    skew: float
    is_settled: bool


def refined(read: Callable[[np.ndarray], Reading], centre: np.ndarray, covariance: np.ndarray) -> Round:
    count, (values, vectors) = len(centre), np.linalg.eigh(covariance)
    root, radius = vectors * np.sqrt(values), np.sqrt(count)
    points = centre + radius * np.vstack([root.T, -root.T])
    heights, gradients, extras, gains = map(np.array, zip(*map(read, points), strict=True))
    slopes = gradients @ root

    def chords(values: np.ndarray) -> np.ndarray:
        return (values[:count] - values[count:]) / (2 * radius)

    bends, axes = np.linalg.eigh(-(chords(slopes) + chords(slopes).T) / 2)
    stretch = axes / (bends := bends.clip(*BENDS)) @ axes.T
    move = stretch @ (slope := slopes.mean(axis=0) + chords(extras))
    move /= max(1, (distance := np.linalg.norm(move)) / LONGEST_MOVE)
    top = np.mean(heights + extras) + (bends.sum() + move @ slope) / 2
    skews = 3 * ((slopes[:count] + slopes[count:]).diagonal() / 2 - chords(heights)) / count
    is_settled = bool(distance < MAX_MOVE and np.abs(np.log(bends)).max() < np.log(MAX_STRETCH))
    return Round(points, gains, centre + root @ move, root @ stretch @ root.T, top, np.abs(skews).max(), is_settled)
