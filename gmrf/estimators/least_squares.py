"""Linear regression with an intercept and standard errors."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from gmrf.graph.ids import examples

CONSTANT = 1e-5  # a range this small, in a standardised column, is rounding


@dataclass(frozen=True)
class LinearFit:
    """y ≈ intercept + X · coefficients. Errors are NaN where there are too few labels to estimate them."""

    intercept: float
    coefficients: np.ndarray
    errors: np.ndarray
    sum_of_squares: float  # of the residuals, rᵀQr
    constant: tuple[int, ...] = ()  # the columns that do not vary over the labels

    def __call__(self, X: np.ndarray) -> np.ndarray:
        return self.intercept + X @ self.coefficients

    @property
    def estimates(self) -> np.ndarray:
        """(columns, 2) coefficients and errors to report, with NaN where the labels say nothing."""
        estimates = np.column_stack([self.coefficients, self.errors])
        estimates[list(self.constant)] = np.nan
        return estimates


def least_squares(X: np.ndarray, y: np.ndarray, precision: Callable | None = None) -> LinearFit:
    """Ordinary least squares; or generalised, given a function that multiplies columns by the precision Q.

    Where the labels do not determine the coefficients, the smallest ones that fit are taken.
    """
    is_constant = np.ptp(X, axis=0) <= CONSTANT * np.abs(X).max(axis=0).clip(max=1)
    X, basis = _narrowed(np.where(is_constant, 0, X))
    columns = _columns(X, y)
    fit = _from_gram(columns.T @ (columns if precision is None else precision(columns)), len(y), basis)
    return replace(fit, intercept=fit.intercept + float(y.mean()), constant=tuple(np.flatnonzero(is_constant).tolist()))


def held_out_error(X: np.ndarray, y: np.ndarray, folds: np.ndarray) -> float:
    """The mean squared error of ordinary least squares when each of the (rows, folds) masks is left out."""
    columns = _columns(_narrowed(X)[0], y)
    grams = np.array([(part := columns[fold]).T @ part for fold in folds.T])
    fits = (_from_gram(grams.sum(axis=0) - gram, len(y)) for gram in grams)
    contrasts = np.array([np.r_[fit.intercept, fit.coefficients, -1] for fit in fits])
    return float(np.mean((columns @ contrasts.T)[folds] ** 2))


def unidentified(coefficients: pd.Series) -> tuple[str, ...]:
    """A note on those that are NaN."""
    names = coefficients.index[coefficients.isna()]
    note = f"The {coefficients.name} is not identified for {examples(names)}: constant over the labelled nodes."
    return (note,) if len(names) else ()


def _narrowed(X: np.ndarray) -> tuple[np.ndarray, np.ndarray | None]:
    """X in an orthonormal basis of its rows, and that basis, if it has fewer rows than columns."""
    if X.shape[1] <= len(X):
        return X, None
    basis, triangle = np.linalg.qr(X.T)
    return triangle.T, basis


def _columns(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(y)), X, y - y.mean()])


def _from_gram(gram: np.ndarray, count: int, basis: np.ndarray | None = None) -> LinearFit:
    means = gram[0, 1:] / gram[0, 0]
    centred = gram[1:, 1:] - np.outer(gram[0, 1:], means)
    values, vectors = np.linalg.eigh(centred[:-1, :-1])
    kept = values > 1e-9 * gram.diagonal()[:-1].max()
    root = vectors[:, kept] / np.sqrt(values[kept])
    coefficients = root @ (root.T @ centred[:-1, -1])
    freedom = count - 1 - kept.sum()
    squares = float(max(centred[-1, -1] - coefficients @ centred[:-1, -1], 1e-16 * centred[-1, -1]))
    intercept = float(means[-1] - means[:-1] @ coefficients)
    if basis is not None:
        root, coefficients = basis @ root, basis @ coefficients
    errors = np.sqrt((squares / freedom if freedom > 0 else np.nan) * (root**2).sum(axis=1))
    return LinearFit(intercept, coefficients, errors, squares)
