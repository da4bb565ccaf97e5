"""What a sparse Cholesky factor would cost, before any work is spent on it."""

import numpy as np
from scipy.sparse import csr_array

ANALYSIS_PER_ENTRY = 5e-7  # seconds; what a factor costs even without fill
MAX_SECONDS = 600


def full_rows(pattern: csr_array) -> np.ndarray:
    """A mask of those that are nearly full, as a regression's slopes are. They go last: nothing could cut them off."""
    return np.diff(pattern.indptr) > max(64, 10 * np.sqrt(pattern.shape[0]))


def factor_seconds(pattern: csr_array, count: float = 1) -> float:
    """A rough forecast, within a factor of ten, of the time to analyse a pattern and factor it `count` times."""
    return ANALYSIS_PER_ENTRY * pattern.nnz + count * (1e-4 + 1e-7 * pattern.nnz + 2e-11 * widest_front(pattern) ** 3)


def widest_front(pattern: csr_array) -> float:
    """The widest breadth-first level of the graph's 2-core, which stands for the largest dense block of the factor.

    It is about √n on a map, and a large share of n in a small world. Trees hanging off the core cause no fill.
    """
    from gmrf.linalg.rearrange import breadth_first

    is_full = full_rows(pattern)
    core = pattern[~is_full][:, ~is_full] if is_full.any() else pattern
    for _ in range(3):
        inner = np.diff(core.indptr) - (core.diagonal() != 0) > 1
        core = core if inner.all() else core[inner][:, inner]
    return float(breadth_first(core.indptr, core.indices)[1] + is_full.sum())


def refuse_if_slow(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise ValueError(
            f'A Cholesky factor would take about {seconds / 60:,.0f} minutes on this graph. Use method="auto".'
        )
