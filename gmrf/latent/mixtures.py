"""Summaries of weighted points, and of equal mixtures of Gaussians."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

COLUMNS = ["mean", "std", "lower", "upper"]


def weighted(values: np.ndarray, weights: np.ndarray, level: float) -> pd.DataFrame:
    """One row."""
    values, weights = np.asarray(values)[weights > 0], weights[weights > 0]
    mean = values[0] + weights @ (values - values[0])
    ends = np.quantile(values, [(1 - level) / 2, (1 + level) / 2], weights=weights, method="inverted_cdf")
    return pd.DataFrame([[mean, np.sqrt(weights @ (values - mean) ** 2), *ends]], columns=COLUMNS)


def along_spread(points: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Their order along the direction of most spread."""
    centred = points - weights @ points
    return np.argsort(centred @ np.linalg.eigh((weights * centred.T) @ centred)[1][:, -1])


def resampled(points: np.ndarray, weights: np.ndarray, count: int) -> np.ndarray:
    """The positions of so many equally weighted points: one from each slice of the weight, `along_spread`."""
    order = along_spread(points, weights)
    return order[np.searchsorted(np.cumsum(weights[order]), (np.arange(count) + 0.5) / count)]


def balanced(points: np.ndarray, mean: np.ndarray) -> np.ndarray:
    """The most even shares that give the points this mean, as far as positive ones can."""
    centre = points.mean(axis=0)
    shares = (1 / len(points) + np.linalg.lstsq((points - centre).T, mean - centre)[0]).clip(0.05 / len(points))
    return shares / shares.sum()


def normal_mixture(means: np.ndarray, variances: np.ndarray, level: float) -> pd.DataFrame:
    """A row for each column of (components, count) `means` and `variances`."""
    mean, stds = means.mean(axis=0), np.sqrt(variances).clip(1e-300)
    ends = [
        bisected(lambda at: ndtr((at - means) / stds).mean(axis=0), means + ndtri(share) * stds, share)
        for share in ((1 - level) / 2, (1 + level) / 2)
    ]
    return pd.DataFrame(
        np.column_stack([mean, np.sqrt(variances.mean(axis=0) + means.var(axis=0)), *ends]), columns=COLUMNS
    )


def bisected(cdf: Callable[[np.ndarray], np.ndarray], own: np.ndarray, share: float) -> np.ndarray:
    """(count,) quantiles of mixtures. Each lies among the (components, count) `own` quantiles of its components."""
    low, high = own.min(axis=0), own.max(axis=0)
    for _ in range(14 if len(own) > 1 else 0):
        is_below = cdf(middle := (low + high) / 2) < share
        low, high = np.where(is_below, middle, low), np.where(is_below, high, middle)
    return (low + high) / 2
