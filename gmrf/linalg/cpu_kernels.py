"""The CPU's two kernels: the sparse product, and the column sums of an elementwise product.

XLA's own versions are several times slower. Numba's cache watches only this file, so touch it after a
change to `simd.py`, `intrinsics.py` or `xla_threads.py`.
"""

from functools import cache
from typing import Any

import jax
import llvmlite.binding
import numba
import numpy as np

from gmrf.linalg.intrinsics import address_of
from gmrf.linalg.numba_cache import compiled_for_c
from gmrf.linalg.simd import combine_rows, row_dot
from gmrf.linalg.xla_threads import answers_version_query, argument, holds_float64, matrix, result, share, vector, work

WORK_PER_PART = 40_000  # entries × groups of eight columns; much less is not worth waking a thread


@numba.njit
def _span(indptr: Any, row: int) -> Any:
    return np.int64(indptr[np.uint64(row)]), np.int64(indptr[np.uint64(row + 1)])  # unsigned: no wrap-around test


@numba.njit(inline="always")
def _multiply_tiles(width: int, indptr: Any, entries: Any, dense: Any, out: Any, rows: Any) -> None:
    last = out.shape[1] - width
    for row in range(rows[0], rows[1]):
        span = _span(indptr, row)
        for column in range(0, last, width):
            combine_rows(width, entries, span, dense, out, (row, column))
        combine_rows(width, entries, span, dense, out, (row, last))  # may overlap the tile before


@numba.njit
def _multiply(frame: int, part: int, parts: int, dtype: Any) -> None:
    """Arguments: dense, indptr, indices, values, remainders."""
    dense, out = matrix(argument(frame, 0), dtype), matrix(result(frame), dtype)
    indptr, indices = vector(argument(frame, 1), np.int32), vector(argument(frame, 2), np.int32)
    entries = indices, vector(argument(frame, 3), np.float32), vector(argument(frame, 4), np.float32)
    rows = len(out) * part // parts, len(out) * (part + 1) // parts
    if out.shape[1] >= 32:
        _multiply_tiles(32, indptr, entries, dense, out, rows)
    elif out.shape[1] >= 16:
        _multiply_tiles(16, indptr, entries, dense, out, rows)
    elif out.shape[1] >= 8:
        _multiply_tiles(8, indptr, entries, dense, out, rows)
    elif out.shape[1] >= 4:
        _multiply_tiles(4, indptr, entries, dense, out, rows)
    elif out.shape[1] >= 2:
        _multiply_tiles(2, indptr, entries, dense, out, rows)
    elif out.shape[1] == 1:
        for row in range(rows[0], rows[1]):
            out[np.uint64(row), 0] = row_dot(entries, _span(indptr, row), dense)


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


@numba.njit
def _multiply_part(frame: int, part: int, parts: int) -> None:
    if holds_float64(result(frame)):
        _multiply(frame, part, parts, np.float64)
    else:
        _multiply(frame, part, parts, np.float32)


@numba.njit
def _fold_part(frame: int, part: int, parts: int) -> None:
    if holds_float64(result(frame)):
        _fold(frame, part, parts, np.float64)
    else:
        _fold(frame, part, parts, np.float32)


def _product_worker(job: int) -> int:
    return work(job, _multiply_part)


def _fold_worker(job: int) -> int:
    return work(job, _fold_part)


def _product_handler(frame: int) -> int:
    if not answers_version_query(frame):
        indptr, columns = vector(argument(frame, 1), np.int32), matrix(result(frame), np.float32).shape[1]
        parts = 1 + (indptr[-1] + len(indptr)) * (1 + columns // 8) // WORK_PER_PART
        share(frame, address_of("gmrf_product_worker"), parts)
    return 0


def _fold_handler(frame: int) -> int:
    if not answers_version_query(frame):
        share(frame, address_of("gmrf_fold_worker"), len(matrix(result(frame), np.float32)))
    return 0


@cache
def register() -> list[Any]:
    """Make "gmrf_product" and "gmrf_fold" known to XLA. The cache keeps their machine code alive."""
    code = []
    for name, worker, handler in [
        ("gmrf_product", _product_worker, _product_handler),
        ("gmrf_fold", _fold_worker, _fold_handler),
    ]:
        code.append(compiled_for_c("int64(int64)", worker))
        llvmlite.binding.add_symbol(f"{name}_worker", code[-1].address)
        code.append(compiled_for_c("int64(int64)", handler))
        jax.ffi.register_ffi_target(name, jax.ffi.pycapsule(code[-1].ctypes), platform="cpu")
    return code
