"""Linear regression with an intercept and standard errors."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class LinearFit:
    """y ≈ intercept + X · coefficients. Errors are NaN where there are too few labels to estimate them."""

    intercept: float
    coefficients: np.ndarray
    errors: np.ndarray
    sum_of_squares: float  # of the residuals, rᵀQr

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.intercept + X @ self.coefficients


def least_squares(X: np.ndarray, y: np.ndarray, precision: Callable | None = None) -> LinearFit:
    """Ordinary least squares; or generalised, given a function that multiplies columns by the precision Q.

    Where the labels do not determine the coefficients, the smallest ones that fit are taken.
    """
    columns = np.column_stack([np.ones(len(y)), X, y - y.mean()])
    gram = columns.T @ (columns if precision is None else precision(columns))
    means = gram[0, 1:] / gram[0, 0]
    centred = gram[1:, 1:] - np.outer(gram[0, 1:], means)
    values, vectors = np.linalg.eigh(centred[:-1, :-1])
    kept = values > 1e-9 * gram.diagonal()[:-1].max()
    root = vectors[:, kept] / np.sqrt(values[kept])
    coefficients = root @ (root.T @ centred[:-1, -1])
    freedom = len(y) - 1 - kept.sum()
    squares = float(max(centred[-1, -1] - coefficients @ centred[:-1, -1], 1e-16 * centred[-1, -1]))
    errors = np.sqrt((squares / freedom if freedom > 0 else np.nan) * (root**2).sum(axis=1))
    return LinearFit(float(y.mean() + means[-1] - means[:-1] @ coefficients), coefficients, errors, squares)
