"""Compiled passes over the arrays of sparse matrices on the host: orderings, layouts and submatrices.

Many virtual machines let no load pass a store whose address is still unknown. So these loops look things up
first, many at once, and write afterwards.
"""

from typing import Any

import numpy as np

from gmrf.linalg.cpu.intrinsics import lowest_bit
from gmrf.linalg.numba_cache import compiled

ONE, WORD_BITS = np.uint64(1), np.uint64(64)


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
            for entry in range(indptr[order[head]], indptr[order[head] + 1] if tail < size else 0):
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
        stop = np.uint64(indptr[row + 1])
        for first in range(np.uint64(indptr[row]), stop, WORD_BITS):
            kept = np.uint64(0)
            for bit in range(min(WORD_BITS, stop - first)):
                kept |= np.uint64(slots[np.uint64(indices[first + bit])] < len(rows)) << bit
            while kept:
                entry = first + lowest_bit(kept)
                new_indices[written] = slots[np.uint64(indices[entry])]
                new_values[written], new_remainders[written] = values[entry], remainders[entry]
                kept, written = kept & (kept - ONE), written + ONE
        new_indptr[slot + 1] = written
    new_indptr[len(rows) + 1 :] = written


@compiled
def scale_into_strips(source: Any, scale: Any, order: Any, slots: Any, height_bits: int, target: Any) -> None:
    """`scale_and_permute` for strips. Each row is read as a column, so every strip is filled in order."""
    indptr, indices, data = source
    starts, new_indices, values, remainders, owners, _ = target
    ends, longest = starts.astype(np.uint64), np.diff(indptr).max()
    scaled, owner_slots, places = np.empty(longest), np.empty(longest, np.uint32), np.empty(longest, np.uint64)
    for slot, row in enumerate(order):
        neighbours, weights = indices[indptr[row] : indptr[row + 1]], data[indptr[row] : indptr[row + 1]]
        for k in range(len(neighbours)):
            neighbour = np.uint64(neighbours[k])
            scaled[k], owner_slots[k] = weights[k] * (scale[row] * scale[neighbour]), slots[neighbour]
        for k in range(len(neighbours)):
            strip = np.uint64(owner_slots[k] >> height_bits)
            places[k] = ends[strip]
            ends[strip] += ONE
        for k in range(len(neighbours)):
            place, value = places[k], np.float32(scaled[k])
            new_indices[place], owners[place] = slot, owner_slots[k] & (1 << height_bits) - 1
            values[place], remainders[place] = value, scaled[k] - value


@compiled
def select_in_strips(source: Any, count: int, slots: Any, target: Any) -> None:
    """`select` for strips, on the rows whose slots are below `count`."""
    starts, indices, values, remainders, owners, bounds = source
    new_starts, new_indices, new_values, new_remainders, new_owners, new_bounds = target
    written = np.uint64(0)
    for strip in range(len(starts) - 1):
        own_slots, stop = slots[bounds[strip] :], np.uint64(starts[strip + 1])
        for first in range(np.uint64(starts[strip]), stop, WORD_BITS):
            kept = np.uint64(0)
            for bit in range(min(WORD_BITS, stop - first)):
                row, column = own_slots[owners[first + bit]], slots[np.uint64(indices[first + bit])]
                kept |= np.uint64(max(row, column) < count) << bit
            while kept:
                entry = first + lowest_bit(kept)
                new_indices[written] = slots[np.uint64(indices[entry])]
                new_owners[written] = own_slots[owners[entry]] - new_bounds[strip]
                new_values[written], new_remainders[written] = values[entry], remainders[entry]
                kept, written = kept & (kept - ONE), written + ONE
        new_starts[strip + 1] = written
