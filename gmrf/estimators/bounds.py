"""The lowest and highest values that an outcome can take."""

from typing import Any

import numpy as np

ENOUGH_FOR_A_BOUND = 30  # labels, none of them negative


def checked_bounds(bounds: Any, labels: np.ndarray) -> tuple[float, float]:
    if bounds is None or (isinstance(bounds, str) and bounds == "auto"):
        return 0.0 if bounds and len(labels) >= ENOUGH_FOR_A_BOUND and labels.min() >= 0 else -np.inf, np.inf
    if np.shape(bounds) != (2,):
        raise ValueError(f'bounds must be "auto", None or a pair such as (0, 100), not {bounds!r}.')
    low, high = (far if bound is None else float(bound) for bound, far in zip(bounds, (-np.inf, np.inf), strict=True))
    if not low <= labels.min() <= labels.max() <= high:
        raise ValueError(f"The labels run from {labels.min():.6g} to {labels.max():.6g}, outside the bounds {bounds}.")
    return low, high


def clipped(values: np.ndarray, bounds: tuple[float, float], y: np.ndarray) -> np.ndarray:
    """A new label in `y` that lies beyond a bound shows that it is none."""
    low, high = bounds
    return values.clip(-np.inf if (y < low).any() else low, np.inf if (y > high).any() else high)
