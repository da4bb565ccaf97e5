"""Linear regression with an intercept and standard errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace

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
    columns = _columns(X, y)
    fit = _from_gram(columns.T @ (columns if precision is None else precision(columns)), len(y))
    return replace(fit, intercept=fit.intercept + float(y.mean()))


def held_out_error(X: np.ndarray, y: np.ndarray, folds: np.ndarray) -> float:
    """The mean squared error of ordinary least squares when each of the (rows, folds) masks is left out."""
    columns = _columns(X, y)
    grams = np.array([(part := columns[fold]).T @ part for fold in folds.T])
    fits = (_from_gram(grams.sum(axis=0) - gram, len(y)) for gram in grams)
    contrasts = np.array([np.r_[fit.intercept, fit.coefficients, -1] for fit in fits])
    return float(np.mean((columns @ contrasts.T)[folds] ** 2))


def _columns(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(y)), X, y - y.mean()])


def _from_gram(gram: np.ndarray, count: int) -> LinearFit:
    means = gram[0, 1:] / gram[0, 0]
    centred = gram[1:, 1:] - np.outer(gram[0, 1:], means)
    values, vectors = np.linalg.eigh(centred[:-1, :-1])
    kept = values > 1e-9 * gram.diagonal()[:-1].max()
    root = vectors[:, kept] / np.sqrt(values[kept])
    coefficients = root @ (root.T @ centred[:-1, -1])
    freedom = count - 1 - kept.sum()
    squares = float(max(centred[-1, -1] - coefficients @ centred[:-1, -1], 1e-16 * centred[-1, -1]))
    errors = np.sqrt((squares / freedom if freedom > 0 else np.nan) * (root**2).sum(axis=1))
    return LinearFit(float(means[-1] - means[:-1] @ coefficients), coefficients, errors, squares)
