"""Checks of plain settings and arrays, which every layer makes at its door."""

from collections.abc import Collection
from numbers import Integral
from typing import Any

import numpy as np

METHODS = ("auto", "exact", "stochastic")


def checked_choice(name: str, value: str, choices: Collection[str]) -> str:
    if value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    return value


def check_counts(**settings: Any) -> None:
    for name, value in settings.items():
        if not isinstance(value, Integral) or value < 1:
            raise ValueError(f"{name} must be a positive whole number, not {value!r}.")


def check_level(level: float) -> None:
    if not 0 < level < 1:
        raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level}.")


def unmasked(values: Any, dtype: Any = None) -> Any:
    """A masked array as a plain one of `dtype`, with NaN in its masked numbers and None in its other masked cells."""
    if not np.ma.isMaskedArray(values):
        return values
    values = values.astype(dtype or values.dtype)
    if not values.mask.any():
        return values.data
    unknown: Any = np.nan if values.dtype.kind in "fiu" else None
    return np.where(values.mask, unknown, values.data)


def as_numpy(values: Any) -> Any:
    """A PyTorch tensor as an array, whatever its device and gradient. Anything else stays as it is."""
    return values.detach().cpu().numpy() if hasattr(values, "detach") else values
