"""Smooth functions of α in (−1, 1), kept as Chebyshev series in t = artanh α.

Log-determinants and quadratic forms of I − αS are analytic in a strip around the real t axis, so their
values at the fixed points `ALPHAS` determine them to rounding error, right up to |α| = MAX_ALPHA.
"""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpy.polynomial import chebyshev

from gmrf.linalg.boundary import afresh

MAX_ALPHA = 1 - 1e-5
REACH = float(np.arctanh(MAX_ALPHA))
_POINTS = chebyshev.chebpts1(112)
ALPHAS = np.tanh(REACH * _POINTS)
_TO_SERIES = np.linalg.inv(chebyshev.chebvander(_POINTS, len(_POINTS) - 1))


def series(values: np.ndarray) -> np.ndarray:
    """Chebyshev coefficients in t / REACH, from values at `ALPHAS`. Both run along the last axis."""
    return values @ _TO_SERIES.T


def interpolate(values: np.ndarray, t: Any, derivative: int = 0) -> np.ndarray:
    """Functions with (..., points) `values` at `ALPHAS`, or their derivatives in t, at t = artanh α."""
    coefficients = chebyshev.chebder(series(values), derivative, 1 / REACH, axis=-1)
    angles = np.arccos(np.clip(np.asarray(t) / REACH, -1, 1))
    return coefficients @ np.cos(np.multiply.outer(np.arange(coefficients.shape[-1]), angles))


def integrate(slopes: np.ndarray) -> np.ndarray:
    """Values at `ALPHAS` of the functions that are 0 at α = 0 and have these (..., points) slopes in α."""
    integrals = chebyshev.chebint(series(slopes * (1 - ALPHAS**2)), scl=REACH, axis=-1)
    return integrals @ chebyshev.chebvander(_POINTS, len(_POINTS)).T


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Curve:
    """A function of α that costs next to nothing under `jit`, `grad` and `vmap`.

    Past MAX_ALPHA it goes on straight in t, as a multiple of log(1 − |α|) does.
    """

    coefficients: Any
    end_slopes: Any

    @classmethod
    def from_values(cls, values: np.ndarray) -> "Curve":
        return cls(series(values), interpolate(values, [-REACH, REACH], derivative=1))

    def __call__(self, alpha: Any) -> jax.Array:
        t, (coefficients, end_slopes) = jnp.arctanh(alpha), afresh((self.coefficients, self.end_slopes))
        inside = jnp.clip(t, -0.999999 * REACH, 0.999999 * REACH)  # arccos has no slope at ±1
        orders = jnp.arange(len(coefficients), dtype=t.dtype)
        waves = jnp.cos(jnp.arccos(inside / REACH)[..., None] * orders)
        slope = jnp.asarray(end_slopes, t.dtype)[(t > 0).astype(int)]
        return (waves * jnp.asarray(coefficients, t.dtype)).sum(axis=-1) + slope * (t - inside)
