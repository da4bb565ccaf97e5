"""Smooth, increasing maps that bring skewed or long-tailed labels closer to Gaussian."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

SCALE = 2.0  # in standard deviations: the map is nearly straight within this
LARGEST_HEAP = 0.15  # of the labels
LEAST_GAIN = 0.1  # nats a label, below which the logarithm is not worth a fit


class _Map:
    def inverse(self, z: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of y where z is Gaussian, by Gauss–Hermite quadrature."""
        points, weights = hermegauss(9)
        values, weights = (self.inverse(mean[:, None] + np.sqrt(variance)[:, None] * points), weights / weights.sum())
        centre = values @ weights
        return centre, (values - centre[:, None]) ** 2 @ weights


@dataclass(frozen=True)
class Warp(_Map):
    """z ∝ sinh(exp(tails) · arcsinh(y / 2) − skew), through 0 with slope 1. By default, z = y."""

    skew: float = 0.0
    tails: float = 0.0

    def __call__(self, y: np.ndarray) -> np.ndarray:
        return self._gain * (np.sinh(self._angle(y)) + np.sinh(self.skew))

    def inverse(self, z: np.ndarray) -> np.ndarray:
        angle = np.arcsinh(z / self._gain - np.sinh(self.skew))
        return SCALE * np.sinh((angle + self.skew) * np.exp(-self.tails))

    def log_jacobian(self, y: np.ndarray) -> float:
        return float(np.log(np.cosh(self._angle(y)) / np.cosh(self.skew) / np.hypot(1, y / SCALE)).sum())

    @property
    def _gain(self) -> float:
        return SCALE * np.exp(-self.tails) / np.cosh(self.skew)

    def _angle(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.tails) * np.arcsinh(y / SCALE) - self.skew


@dataclass(frozen=True)
class Logarithm(_Map):
    """z ∝ arcsinh((y − centre) / scale), standardised: straight near the centre, and logarithmic in both tails.

    Attributes:
        limits: of the inverse, whose growth would turn a slight extrapolation in z into an absurd y.
    """

    centre: float
    scale: float
    mean: float
    std: float
    limits: tuple[float, float]

    @classmethod
    def fit(cls, y: np.ndarray) -> "Logarithm | None":
        """The one under which standardised labels are most nearly Gaussian, or None if they are so already."""
        sample, limits = np.sort(y)[:: 1 + len(y) // 10_000], (y.min() - np.ptp(y), y.max() + np.ptp(y))
        best, most = None, LEAST_GAIN * len(sample) + 3 - len(sample) * np.log(sample.std() or 1)
        # A heap of equal labels, such as the zeros of rainfall, asks for a steep map that tears it from the rest.
        is_heaped = np.unique(sample, return_counts=True)[1].max() > LARGEST_HEAP * len(sample)
        shares = [0.75, 0.9] if is_heaped else [0.02, 0.05, 0.1, 0.25, 0.5, 0.75]
        for centre in np.quantile(sample, [0, 0.05, 0.25, 0.5, 0.75, 0.95, 1]):
            # Among distinct values, or tied labels would reward an ever smaller scale.
            distances = np.unique(np.abs(sample - centre))[1:]
            for scale in np.quantile(distances, shares) if len(distances) > 5 else []:
                z = np.arcsinh((sample - centre) / scale)
                candidate = cls(float(centre), float(scale), float(z.mean()), float(z.std()), limits)
                if (log_likelihood := candidate.log_jacobian(sample)) > most:
                    best, most = candidate, log_likelihood
        return best

    def __call__(self, y: np.ndarray) -> np.ndarray:
        return (np.arcsinh((y - self.centre) / self.scale) - self.mean) / self.std

    def inverse(self, z: np.ndarray) -> np.ndarray:
        return (self.centre + self.scale * np.sinh((self.mean + self.std * z).clip(-100, 100))).clip(*self.limits)

    def log_jacobian(self, y: np.ndarray) -> float:
        return float(-np.log(self.std * np.hypot(self.scale, y - self.centre)).sum())
