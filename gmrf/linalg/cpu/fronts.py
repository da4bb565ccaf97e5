"""A sparse Cholesky factor, its solves and its selected inverse, as dense work on one supernode at a time.

The factor goes up the tree: each supernode hands its parent the square by which it changes the rows below it
(Duff and Reid, 1983). The inverse comes down the same way: each hands its children their squares of A⁻¹.
Only lower triangles count. Everything also runs on complex numbers, which gives derivatives by a complex step.
"""

from typing import Any

import numba
import numpy as np

from gmrf.linalg.cpu import blas as blas_calls
from gmrf.linalg.cpu import intrinsics
from gmrf.linalg.cpu.blas import LEFT, RIGHT, N, T, add_product, divide, set_minus_square, set_minus_symmetric_product
from gmrf.linalg.numba_cache import compiled_with
from gmrf.linalg.supernodes import Supernodes

BLOCK = 24  # columns that are factored by plain loops
index = np.uint64  # unsigned positions need no test for wrapping around
compiled = compiled_with(blas_calls, intrinsics)


@numba.njit(inline="always")
def _view(entries: Any, start: int, rows: int, columns: int) -> Any:
    """A matrix within `entries`, with no count of references to keep."""
    address = entries.ctypes.data + entries.itemsize * start
    return numba.carray(intrinsics.pointer(address), (rows, columns), entries.dtype)


@numba.njit(inline="always")
def _sizes(tree: Supernodes, node: int) -> tuple[int, int]:
    return tree.columns[node + 1] - tree.columns[node], tree.row_starts[node + 1] - tree.row_starts[node]


@numba.njit
def _exchange(tree: Supernodes, node: int, work: Any, target: Any, skipped: int, goes_up: bool) -> None:
    """Add the children's squares to `target`, or copy them from it. It starts at row and column `skipped`."""
    child = tree.last_child[node]
    while child >= 0:
        start, height = tree.row_starts[child], _sizes(tree, child)[1]
        square, places = _view(work, tree.updates[child], height, height), _view(tree.in_parent, start, 1, height)[0]
        first = last = 0
        for place in places:
            first, last = first + (place < skipped), last + (place < skipped + target.shape[1])
        for row in range(first, height):
            mine, theirs = square[row], target[places[row] - skipped]
            if goes_up:
                for column in range(index(first), index(min(row + 1, last))):
                    theirs[index(places[column] - skipped)] += mine[column]
            else:
                for column in range(index(first), index(min(row + 1, last))):
                    mine[column] = theirs[index(places[column] - skipped)]
        child = tree.previous_sibling[child]


@numba.njit
def _factor_block(block: Any) -> None:
    """The dense Cholesky factor, in place. A pivot that is not positive leaves NaN."""
    for column in range(index(len(block))):
        inverse = block[column, column]
        for row in range(column, index(len(block))):
            total = block[row, column]
            for earlier in range(column):
                total -= block[row, earlier] * block[column, earlier]
            if row == column:
                inverse = 1 / np.sqrt(total) if total.real > 0 else np.nan
            block[row, column] = total * inverse


@compiled
def factorise(blas: Any, tree: Supernodes, places: Any, weights: Any, values: Any, factor: Any, work: Any) -> None:
    """Fill a zeroed `factor` with L, for the matrix that has `weights` · `values` at `places`."""
    for entry in range(len(places)):
        factor[index(places[entry])] += weights[entry] * values[entry]
    for node in range(len(tree.last_child)):
        width, height = _sizes(tree, node)
        panel = _view(factor, tree.panels[node], width + height, width)
        _exchange(tree, node, work, panel, 0, True)
        for start in range(0, width, BLOCK):
            stop = min(start + BLOCK, width)
            if start:
                add_product(
                    blas, panel[start:, start:stop], 1.0, -1.0, panel[start:, :start], N, panel[start:stop, :start], T
                )
            _factor_block(panel[start:stop, start:stop])
            if stop < len(panel):
                divide(blas, panel[stop:, start:stop], RIGHT, panel[start:stop, start:stop], T)
        if height:
            square = _view(work, tree.updates[node], height, height)
            set_minus_square(blas, square, panel[width:])
            _exchange(tree, node, work, square, width, True)


@compiled
def invert(blas: Any, tree: Supernodes, factor: Any, inverse: Any, work: Any) -> None:
    """Fill a zeroed `inverse`, in the layout of `factor`, with A⁻¹ (Takahashi, Fagan and Chen, 1973).

    For a panel [T; B], and Z the inverse among the rows below, its panel is [T⁻ᵀ(I + BᵀZB); −ZB] T⁻¹.
    """
    for node in range(len(tree.last_child) - 1, -1, -1):
        width, height = _sizes(tree, node)
        given, panel = (
            _view(factor, tree.panels[node], width + height, width),
            _view(inverse, tree.panels[node], width + height, width),
        )
        square = _view(work, tree.updates[node], height, height)
        if height:
            set_minus_symmetric_product(blas, panel[width:], square, given[width:])
            add_product(blas, panel[:width], 0.0, -1.0, given[width:], T, panel[width:], N)
            _exchange(tree, node, work, square, width, False)
        for column in range(width):
            panel[column, column] += 1
        divide(blas, panel, RIGHT, given[:width], N)
        divide(blas, panel[:width], LEFT, given[:width], T)
        _exchange(tree, node, work, panel, 0, False)


@numba.njit(inline="always")
def _substitute_plainly(panel: Any, own: Any, vector: Any, rows: Any, form: int) -> None:
    """One supernode's part of `substitute`, for one vector, of which `own` are its own values."""
    width = len(own)
    for step in range(len(panel)):
        row = step if form == N else len(panel) - 1 - step
        entries, count = panel[row], index(min(row, width))
        if form == N:
            total = 0.0
            for column in range(count):
                total += entries[column] * own[column]
            if row < width:
                own[row] = (own[row] - total) / entries[row]
            else:
                vector[rows[row - width]] -= total
        else:
            if row < width:
                own[row] /= entries[row]
            value = own[row] if row < width else vector[rows[row - width]]
            for column in range(count):
                own[column] -= entries[column] * value


@compiled
def substitute(blas: Any, tree: Supernodes, factor: Any, columns: Any, form: int, work: Any) -> None:
    """Replace (rows, count) `columns` by L⁻¹ times them, or by L⁻ᵀ times them for the form T."""
    count, total = columns.shape[1], len(tree.last_child)
    for step in range(total):
        node = step if form == N else total - 1 - step
        width, height = _sizes(tree, node)
        panel, below = _view(factor, tree.panels[node], width + height, width), _view(work, 0, height, count)
        own, rows = (
            _view(columns, tree.columns[node] * count, width, count),
            _view(tree.rows, tree.row_starts[node], 1, height)[0],
        )
        if count == 1 and width < BLOCK:  # a call of BLAS would cost more than its work
            _substitute_plainly(panel, own[:, 0], columns[:, 0], rows, form)
        elif form == N:
            divide(blas, own, LEFT, panel[:width], N)
            add_product(blas, below, 0.0, 1.0, panel[width:], N, own, N)
            for row in range(height):
                for column in range(count):
                    columns[index(rows[row]), column] -= below[row, column]
        else:
            for row in range(height):
                for column in range(count):
                    below[row, column] = columns[index(rows[row]), column]
            add_product(blas, own, 1.0, -1.0, panel[width:], T, below, N)
            divide(blas, own, LEFT, panel[:width], T)
