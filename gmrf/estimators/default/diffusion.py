"""Functions of S, as Chebyshev polynomials: the smoothers of features, and the covariances of fields."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
from numpy.polynomial.chebyshev import chebinterpolate

from gmrf.graph.operators import NormalizedAdjacency
from gmrf.linalg.chebyshev import MAX_DEGREE, Polynomial, polynomial_entries
from gmrf.linalg.operators import product
from gmrf.linalg.padding import SMALL

TOLERANCE = 1e-6
WIDTH = 64  # columns in one pass

SPECTRA: dict[str, Callable] = {
    "agree": lambda s, time: np.exp(time * (s - 1)),  # the heat kernel, which reaches about √time hops
    "decay": lambda s, time: 1 / (1 + time * (1 - s)),  # (I + ωN)⁻¹, with ω for the time
    "disagree": lambda s, time: np.exp(-time * (s + 1)),
    "balance": lambda s, time: np.exp(-time * s**2),  # values that cancel within each neighbourhood
}
NEIGHBOURS = np.array([0.0, 1.0])


@cache
def polynomial(kind: str, time: float, tolerance: float = TOLERANCE) -> np.ndarray:
    """Chebyshev coefficients of one of `SPECTRA`, lifted so that it stays positive in spite of rounding."""
    coefficients = chebinterpolate(SPECTRA[kind], MAX_DEGREE, (time,))
    coefficients = coefficients[np.cumsum(np.abs(coefficients[::-1]))[::-1] > tolerance]
    coefficients[0] += 3 * tolerance
    return coefficients


def stacked(polynomials: list[np.ndarray]) -> np.ndarray:
    """(polynomials, largest degree + 1) coefficients."""
    length = max(map(len, polynomials))
    return np.array([np.pad(part, (0, length - len(part))) for part in polynomials])


def widened(columns: np.ndarray, step: int | None = None) -> np.ndarray:
    """With columns of zeros up to a multiple of `step`: few widths, so few compilations."""
    count = columns.shape[1]
    return np.pad(columns, [(0, 0), (0, -count % (step or (4 if count > 2 else 1)))])


def filtered(adjacency: NormalizedAdjacency, coefficients: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """f(S) `columns`, in their dtype."""
    result = np.empty_like(columns)
    operator = Polynomial.of(adjacency.for_width(columns.shape[1]).matrix, coefficients)
    for start in range(0, columns.shape[1], WIDTH):
        part = columns[:, start : start + WIDTH]
        count = part.shape[1]
        image = product(operator, adjacency.enter(widened(part, 16 if adjacency.size <= SMALL else None)))
        result[:, start : start + count] = adjacency.leave(image)[:, :count]
    return result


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
    coefficients, wanted = coefficients.astype(dtype), np.pad(adjacency.slots[columns], (0, -len(columns) % 256))
    for start in range(0, len(rows), WIDTH):
        part, slots = slice(start, start + WIDTH), adjacency.slots[rows[start : start + WIDTH]]
        block, diagonal = polynomial_entries(
            adjacency.matrix, coefficients, np.resize(slots, WIDTH), wanted, adjacency.size
        )
        blocks[:, part] = np.asarray(block)[:, : len(slots), : len(columns)]
        diagonals[:, part] = np.asarray(diagonal)[:, : len(slots)]
    return blocks, diagonals
