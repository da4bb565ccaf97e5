"""Compiled passes over CSR arrays on the host: orderings and submatrices."""

from typing import Any

import numpy as np

from gmrf.linalg.numba_cache import compiled


@compiled
def breadth_first(indptr: Any, indices: Any) -> tuple[Any, int]:
    """Every row of a symmetric pattern in breadth-first order, and the size of the widest level."""
    size = len(indptr) - 1
    order, seen = np.empty(size, np.int32), np.zeros(size, np.bool_)
    head = tail = level_end = widest = 0
    for root in range(size):
        if not seen[root]:
            seen[root], order[tail] = True, root
            tail += 1
        while head < tail:
            if head == level_end:
                widest, level_end = max(widest, tail - head), tail
            for entry in range(indptr[order[head]], indptr[order[head] + 1]):
                if not seen[indices[entry]]:
                    seen[indices[entry]], order[tail] = True, indices[entry]
                    tail += 1
            head += 1
    return order, widest


@compiled
def scale_and_permute(source: Any, scale: Any, order: Any, slots: Any, target: Any) -> None:
    """Write diag(scale) · source · diag(scale) to `target`, with row and column i moved to slots[i]."""
    indptr, indices, data = source
    new_indptr, new_indices, values, remainders = target
    written = 0
    for slot, row in enumerate(order):
        for entry in range(indptr[row], indptr[row + 1]):
            value = data[entry] * (scale[row] * scale[indices[entry]])
            new_indices[written], values[written] = slots[indices[entry]], value
            remainders[written] = value - values[written]
            written += 1
        new_indptr[slot + 1] = written
    new_indptr[len(order) + 1 :] = written


@compiled
def select(source: Any, rows: Any, slots: Any, target: Any) -> None:
    """Write the principal submatrix on `rows` to `target`. Other rows have slots of len(rows) or more."""
    indptr, indices, values, remainders = source
    new_indptr, new_indices, new_values, new_remainders = target
    written = np.uint64(0)
    for slot, row in enumerate(rows):
        for entry in range(np.uint64(indptr[row]), np.uint64(indptr[row + 1])):
            # Writing always and advancing sometimes avoids a branch that cannot be predicted.
            column = slots[np.uint64(indices[entry])]
            new_indices[written], new_values[written] = column, values[entry]
            new_remainders[written] = remainders[entry]
            written += np.uint64(column < len(rows))
        new_indptr[slot + 1] = written
    new_indptr[len(rows) + 1 :] = written
    new_values[written] = new_remainders[written] = 0
