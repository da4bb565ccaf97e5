"""The CPU's kernels: the sparse product by rows and by strips, and the column sums of an elementwise product.

XLA's own versions are several times slower.
"""

from functools import cache
from typing import Any

import jax
import llvmlite.binding
import numba
import numpy as np

from gmrf.linalg.cpu import handshake, intrinsics, simd, xla_threads
from gmrf.linalg.cpu.intrinsics import address_of
from gmrf.linalg.cpu.simd import combine_rows, row_dot, scatter_rows
from gmrf.linalg.cpu.xla_threads import answers_version_query, argument, matrix, result, share, vector, work
from gmrf.linalg.numba_cache import compiled_for_c

WORK_PER_PART = 40_000  # entries × groups of eight columns; much less is not worth waking a thread


@numba.njit
def _span(indptr: Any, row: int) -> Any:
    return np.int64(indptr[np.uint64(row)]), np.int64(indptr[np.uint64(row + 1)])  # unsigned: no wrap-around test


@numba.njit(inline="always")
def _tile_rows(lanes: int, count: int, entries: Any, dense: Any, out: Any, layout: Any) -> None:
    indptr, first, last = layout
    for row in range(first, last):
        span = _span(indptr, row)
        if lanes == 1:
            out[np.uint64(row), 0] = row_dot(entries, span, dense)
        else:
            for column in range(0, out.shape[1], lanes * count):
                combine_rows(lanes, count, entries, span, dense, out, (row, column))


@numba.njit(inline="always")
def _tile_strip(lanes: int, count: int, entries: Any, dense: Any, out: Any, layout: Any) -> None:
    span, owners = layout
    for column in range(0, out.shape[1], lanes * count):
        _clear(out, min(column, out.shape[1] - lanes))  # a tile may overlap the one before
        scatter_rows(lanes, count, entries, span, dense, out, owners, column)


@numba.njit
def _clear(out: Any, column: int) -> None:
    if column:
        out[:, column:] = 0
    else:
        out.reshape(-1)[:] = 0


@numba.njit(inline="always")
def _with_best_tile(multiply: Any, frame: int, dtype: Any, out: Any, layout: Any) -> None:
    """Arguments: dense, the starts of the rows or strips, indices, values, remainders."""
    dense, width, indices = matrix(argument(frame, 0), dtype), out.shape[1], vector(argument(frame, 2), np.int32)
    entries = indices, vector(argument(frame, 3), np.float32), vector(argument(frame, 4), np.float32)
    if 32 < width <= 48 or 64 < width <= 96:
        multiply(8, 6, entries, dense, out, layout)
    elif width > 16:
        multiply(8, 4, entries, dense, out, layout)
    elif width > 8:
        multiply(8, 2, entries, dense, out, layout)
    elif width > 3:
        multiply(4, 2, entries, dense, out, layout)
    elif width > 1:
        multiply(2, 2, entries, dense, out, layout)
    else:
        multiply(1, 1, entries, dense, out, layout)


@numba.njit
def _rows(frame: int, part: int, parts: int, dtype: Any) -> None:
    out, indptr = matrix(result(frame), dtype), vector(argument(frame, 1), np.int32)
    _with_best_tile(_tile_rows, frame, dtype, out, (indptr, len(out) * part // parts, len(out) * (part + 1) // parts))


@numba.njit
def _strips(frame: int, part: int, parts: int, dtype: Any) -> None:
    """Further arguments: the row of each entry within its strip, and the first row of each strip."""
    starts, owners = vector(argument(frame, 1), np.int32), vector(argument(frame, 5), np.uint16)
    first, last = _span(vector(argument(frame, 6), np.int32), part)
    _with_best_tile(_tile_strip, frame, dtype, matrix(result(frame), dtype)[first:last], (_span(starts, part), owners))


@numba.njit
def _fold(frame: int, part: int, parts: int, dtype: Any) -> None:
    """Arguments: two vectors. Their product is cut into runs as long as a row of the result, and summed."""
    left, right = vector(argument(frame, 0), dtype), vector(argument(frame, 1), dtype)
    totals = matrix(result(frame), dtype)[part]
    totals[:] = 0
    runs = -(-len(left) // len(totals))
    for run in range(runs * part // parts, runs * (part + 1) // parts):
        start = np.uint64(run * len(totals))
        for place in range(np.uint64(min(len(totals), len(left) - run * len(totals)))):
            totals[place] += left[start + place] * right[start + place]


def _rows_worker(job: int) -> int:
    return work(job, _rows)


def _strips_worker(job: int) -> int:
    return work(job, _strips)


def _fold_worker(job: int) -> int:
    return work(job, _fold)


def _rows_handler(frame: int) -> int:
    if not answers_version_query(frame):
        indptr, columns = vector(argument(frame, 1), np.int32), matrix(result(frame), np.float32).shape[1]
        parts = 1 + (indptr[-1] + len(indptr)) * (1 + columns // 8) // WORK_PER_PART
        share(frame, address_of("gmrf_rows_worker"), parts)
    return 0


def _strips_handler(frame: int) -> int:
    if not answers_version_query(frame):
        share(frame, address_of("gmrf_strips_worker"), len(vector(argument(frame, 1), np.int32)) - 1)
    return 0


def _fold_handler(frame: int) -> int:
    if not answers_version_query(frame):
        share(frame, address_of("gmrf_fold_worker"), len(matrix(result(frame), np.float32)))
    return 0


INLINED = handshake, intrinsics, simd, xla_threads
KERNELS = {
    "gmrf_rows": (_rows_worker, _rows_handler),
    "gmrf_strips": (_strips_worker, _strips_handler),
    "gmrf_fold": (_fold_worker, _fold_handler),
}


@cache
def register(name: str) -> tuple[Any, Any]:
    """Make one of `KERNELS` known to XLA. The cache keeps its machine code alive."""
    worker = compiled_for_c("int64(int64)", KERNELS[name][0], INLINED)
    llvmlite.binding.add_symbol(f"{name}_worker", worker.address)
    handler = compiled_for_c("int64(int64)", KERNELS[name][1], INLINED)
    jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(handler.ctypes), platform="cpu")
    return worker, handler
