"""Entries of A⁻¹ on the pattern of A's Cholesky factor (Takahashi, Fagan and Chin, 1973).

Both passes take a strictly lower triangle as CSC arrays.
"""

from typing import Any

import numpy as np

from gmrf.linalg.numba_cache import compiled


@compiled
def filled_pattern(indptr: Any, indices: Any) -> tuple[Any, Any]:
    """The pattern with all its fill, in no order. SuperLU leaves out entries that happen to be zero."""
    size = len(indptr) - 1
    starts, rows = np.zeros(size + 1, np.int64), np.empty(len(indices) + size, np.int32)
    seen_in, child, sibling = np.full(size, -1), np.full(size, -1), np.full(size, -1)
    for column in range(size):
        end, source = starts[column], child[column]
        if end + size - column > len(rows):
            rows = np.concatenate((rows, rows))
        candidates, seen_in[column] = indices[indptr[column] : indptr[column + 1]], column
        while True:
            for row in candidates:
                if seen_in[row] != column:
                    seen_in[row], rows[end] = column, row
                    end += 1
            if source < 0:
                break
            candidates, source = rows[starts[source] : starts[source + 1]], sibling[source]
        starts[column + 1] = end
        if end > starts[column]:
            parent = rows[starts[column] : end].min()
            sibling[column], child[parent] = child[parent], column
    return starts, rows[: starts[size]]


@compiled
def inverse_on_pattern(pattern: Any, factor: Any, pivots: Any) -> tuple[Any, Any]:
    """The diagonal of (L D Lᵀ)⁻¹ and its entries on a filled, sorted `pattern`. `factor` is L − I."""
    (starts, rows), (indptr, indices, values) = pattern, factor
    diagonal, inverse = np.empty(len(pivots)), np.empty(len(rows))
    weights, sums = np.zeros(len(pivots)), np.zeros(len(pivots))
    for column in range(len(pivots) - 1, -1, -1):
        below = rows[starts[column] : starts[column + 1]]
        for entry in range(indptr[column], indptr[column + 1]):
            weights[indices[entry]] = values[entry]
        for row in below:
            sums[row] = diagonal[row] * weights[row]
        for row in below:
            # Rows outside `below` have no weight, and what is added to their sums is never read.
            total, weight, last = 0.0, weights[row], below[-1]
            for entry in range(np.uint64(starts[row]), np.uint64(starts[row + 1])):
                if rows[entry] > last:
                    break
                other = np.uint64(rows[entry])
                total += inverse[entry] * weights[other]
                sums[other] += inverse[entry] * weight
            sums[row] += total
        diagonal[column] = 1 / pivots[column]
        for place, row in enumerate(below):
            inverse[starts[column] + place] = -sums[row]
            diagonal[column] += sums[row] * weights[row]
            weights[row] = 0
    return diagonal, inverse
