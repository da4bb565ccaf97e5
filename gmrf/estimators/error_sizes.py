"""How large a standardised error may be, by the sizes of those on held-out labels."""

from typing import Any

import numpy as np
from scipy.special import ndtr, stdtrit

ENOUGH_IN_TAILS = 10  # held-out errors beyond a quantile, for it to be read from them


def quantile(errors: np.ndarray, level: Any) -> Any:
    """Of the size of a standardised error: from the held-out ones, or Student's if that is larger and they are few."""
    found = np.quantile(errors, level, method="weibull")
    student = stdtrit(max(len(errors) - 1, 1), (1 + level) / 2) * np.sqrt(np.mean(errors**2))
    return np.where(len(errors) * (1 - level) >= ENOUGH_IN_TAILS, found, np.maximum(student, found))


def resized(scores: np.ndarray, errors: np.ndarray) -> np.ndarray:
    """Standard normal `scores`, with their signs and their order, but sized as the held-out `errors` are."""
    grid = np.linspace(0, 4.5, 91)
    sizes = np.maximum.accumulate(quantile(errors, 2 * ndtr(grid) - 1))
    return np.sign(scores) * np.interp(np.abs(scores), grid, sizes)
