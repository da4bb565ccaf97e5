"""Functions of S, as Chebyshev polynomials: the smoothers of features, and the covariances of fields."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import jax
import numpy as np
from numpy.polynomial.chebyshev import chebinterpolate

from gmrf.graph.operators import NormalizedAdjacency
from gmrf.linalg.padding import SMALL

TOLERANCE = 1e-6
MAX_DEGREE = 120
WIDTH = 64  # columns in one pass

SPECTRA: dict[str, Callable] = {
    "agree": lambda s, time: np.exp(time * (s - 1)),  # the heat kernel, which reaches about √time hops
    "disagree": lambda s, time: np.exp(-time * (s + 1)),
    "balance": lambda s, time: np.exp(-time * s**2),  # values that cancel within each neighbourhood
}
NEIGHBOURS = np.array([0.0, 1.0])


@cache
def polynomial(kind: str, time: float) -> np.ndarray:
    """Chebyshev coefficients of one of `SPECTRA`, lifted so that it stays positive in spite of rounding."""
    coefficients = chebinterpolate(SPECTRA[kind], MAX_DEGREE, (time,))
    coefficients = coefficients[np.cumsum(np.abs(coefficients[::-1]))[::-1] > TOLERANCE]
    coefficients[0] += 3 * TOLERANCE
    return coefficients


def stacked(polynomials: list[np.ndarray]) -> np.ndarray:
    """(polynomials, largest degree + 1) coefficients."""
    length = max(map(len, polynomials))
    return np.array([np.pad(part, (0, length - len(part))) for part in polynomials])


def filtered(adjacency: NormalizedAdjacency, coefficients: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """f(S) `columns`, in their dtype."""
    result = np.empty_like(columns)
    padded = np.pad(coefficients, (0, MAX_DEGREE + 1 - len(coefficients))).astype(columns.dtype)
    for start in range(0, columns.shape[1], WIDTH):
        part = columns[:, start : start + WIDTH]
        count = part.shape[1]
        step = 16 if adjacency.size <= SMALL else 4 if count > 2 else 1  # few widths, so few compilations
        source = jax.device_put(adjacency.enter(np.pad(part, [(0, 0), (0, -count % step)])))
        image = _clenshaw(adjacency.matrix, padded, len(coefficients) // 2, source)
        result[:, start : start + count] = adjacency.leave(image)[:, :count]
    return result


@jax.jit
def _clenshaw(matrix: Any, coefficients: Any, pairs: Any, source: Any) -> Any:
    def two_steps(done: Any, state: Any) -> Any:  # in pairs, so that both arrays are updated in place
        order, (odd, even) = 2 * (pairs - done), state
        even = 2 * (matrix @ odd) - even + coefficients[order] * source
        return 2 * (matrix @ even) - odd + coefficients[order - 1] * source, even

    odd, even = jax.lax.fori_loop(0, pairs, two_steps, (0 * source, 0 * source))
    return matrix @ odd - even + coefficients[0] * source


def smoothed(adjacency: NormalizedAdjacency, coefficients: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """f(D⁻¹W) `columns`: averages along random walks. An isolated node keeps its own values."""
    is_isolated = adjacency.scale[:, None] == 0
    scale = np.where(is_isolated, 1, adjacency.scale[:, None]).astype(columns.dtype)
    return np.where(is_isolated, columns, scale * filtered(adjacency, coefficients, columns / scale))


def entries(
    adjacency: NormalizedAdjacency, coefficients: np.ndarray, rows: np.ndarray, columns: np.ndarray, dtype: Any
) -> tuple[np.ndarray, np.ndarray]:
    """f(S)[rows, columns] and the diagonal of f(S) at `rows`, for each f in `stacked` coefficients."""
    blocks = np.empty((len(coefficients), len(rows), len(columns)), dtype)
    diagonals = np.empty((len(coefficients), len(rows)), dtype)
    terms = np.empty((coefficients.shape[1], len(columns), WIDTH), dtype)
    coefficients, wanted = coefficients.astype(dtype), adjacency.slots[columns]
    for start in range(0, len(rows), WIDTH):
        part = slice(start, start + WIDTH)
        ones = adjacency.slots[rows[part]], np.arange(len(rows[part]))
        units = np.zeros((adjacency.size, WIDTH), dtype)
        units[ones] = 1
        current, previous, returns = jax.device_put(units), jax.device_put(0 * units), []
        for order, term in enumerate(terms):
            np.asarray(current).take(wanted, axis=0, out=term, mode="clip")
            returns.append(np.asarray(current)[ones])
            current, previous = _advance(adjacency.matrix, current, previous, 2 if order else 1), current
        blocks[:, part] = np.tensordot(coefficients, terms, 1)[:, :, : len(ones[1])].swapaxes(1, 2)
        diagonals[:, part] = coefficients @ np.array(returns)
    return blocks, diagonals


@partial(jax.jit, donate_argnums=2)
def _advance(matrix: Any, current: Any, previous: Any, gain: Any) -> Any:
    return gain * (matrix @ current) - previous
