"""A smooth, increasing map that brings skewed or long-tailed labels closer to Gaussian."""

from dataclasses import dataclass

import numpy as np
from numpy.polynomial.hermite_e import hermegauss

SCALE = 2.0  # in standard deviations: the map is nearly straight within this


@dataclass(frozen=True)
class Warp:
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

    def moments(self, mean: np.ndarray, variance: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of y where z is Gaussian, by Gauss–Hermite quadrature."""
        points, weights = hermegauss(9)
        values, weights = (self.inverse(mean[:, None] + np.sqrt(variance)[:, None] * points), weights / weights.sum())
        centre = values @ weights
        return centre, (values - centre[:, None]) ** 2 @ weights

    @property
    def _gain(self) -> float:
        return SCALE * np.exp(-self.tails) / np.cosh(self.skew)

    def _angle(self, y: np.ndarray) -> np.ndarray:
        return np.exp(self.tails) * np.arcsinh(y / SCALE) - self.skew
