"""AᵀWA for many diagonal W, on one pattern."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array

from gmrf.linalg.numba_cache import compiled


class Gram:
    """Args:
    pattern: has every entry of AᵀA, and perhaps more. SciPy's own product would drop those that cancel.
    """

    def __init__(self, A: csr_array, pattern: csr_array) -> None:
        self._arrays = *_parts(A), *_parts(A.T.tocsr()), *_parts(pattern)[:2]

    def __call__(self, weights: np.ndarray) -> np.ndarray:
        """The entries, in the order of the pattern's."""
        return _entries(weights, *self._arrays)


def _parts(matrix: csr_array) -> tuple[np.ndarray, ...]:
    return matrix.indptr.astype(np.uint64), matrix.indices.astype(np.uint32), matrix.data.astype(float)


@compiled
def _entries(weights: Any, *arrays: Any) -> np.ndarray:
    row_starts, columns, by_row, column_starts, rows, by_column, starts, places = arrays
    entries, sums = np.empty(len(places)), np.zeros(len(starts) - 1)
    for column in range(len(sums)):
        for entry in range(column_starts[column], column_starts[column + 1]):
            row = rows[entry]
            scaled = by_column[entry] * weights[row]
            for other in range(row_starts[row], row_starts[row + 1]):
                sums[columns[other]] += scaled * by_row[other]
        for entry in range(starts[column], starts[column + 1]):
            entries[entry], sums[places[entry]] = sums[places[entry]], 0.0
    return entries
