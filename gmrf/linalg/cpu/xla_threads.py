"""Numba kernels that XLA calls through its foreign function interface, and runs on its own threads.

No GIL is taken and no second thread pool exists, so concurrent calls are safe, and programs that hold a
kernel fit JAX's persistent cache. `handshake` has the layout of XLA's structures, and checks it.
"""

from typing import Any

import numba
import numpy as np

from gmrf.linalg.cpu import handshake as ffi
from gmrf.linalg.cpu.intrinsics import address_of, call, fetch_add, pointer

# Our own record of one call, shared by the threads that work on it.
JOB_FRAME, JOB_PARTS, JOB_CLAIMED, JOB_FINISHED, JOB_HOLDERS, JOB_WORDS = range(6)


@numba.njit
def words(address: int) -> Any:
    return numba.carray(pointer(address), 32, np.int64)


@numba.njit
def argument(frame: int, position: int) -> Any:
    return words(words(words(frame)[ffi.FRAME_ARGUMENTS])[position])


@numba.njit
def result(frame: int) -> Any:
    return words(words(words(frame)[ffi.FRAME_RESULTS])[0])


@numba.njit
def vector(buffer: Any, dtype: Any) -> Any:
    return numba.carray(pointer(buffer[ffi.BUFFER_DATA]), words(buffer[ffi.BUFFER_DIMS])[0], dtype)


@numba.njit
def matrix(buffer: Any, dtype: Any) -> Any:
    dims = words(buffer[ffi.BUFFER_DIMS])
    return numba.carray(pointer(buffer[ffi.BUFFER_DATA]), (dims[0], dims[1]), dtype)


@numba.njit
def answers_version_query(frame: int) -> bool:
    """XLA's first call only asks which version we speak."""
    extension = words(frame)[ffi.FRAME_EXTENSION]
    if extension == 0 or words(extension)[ffi.EXTENSION_TYPE] & ffi.LOW_HALF != ffi.IS_METADATA:
        return False
    words(words(extension)[ffi.EXTENSION_METADATA])[ffi.METADATA_VERSION] = ffi.VERSION_WORD
    return True


@numba.njit
def share(frame: int, worker: int, parts: int) -> None:
    """Run the C function `worker` on this thread and on idle ones, until all `parts` are finished."""
    address = call(address_of("malloc"), 8 * JOB_WORDS)
    job = words(address)
    job[JOB_FRAME], job[JOB_PARTS], job[JOB_CLAIMED], job[JOB_FINISHED] = frame, parts, 0, 0
    job[JOB_HOLDERS] = 1
    if parts > 2:
        _ask_pool(frame, ffi.API_NUM_THREADS, 4, address + 8 * JOB_HOLDERS, 0)
    threads = max(1, min(job[JOB_HOLDERS], parts))
    job[JOB_HOLDERS] = threads + 1  # each worker, and this function while it waits

    for _ in range(threads - 1):
        _ask_pool(frame, ffi.API_SCHEDULE, 5, worker, address)
    call(worker, address)
    while fetch_add(job, JOB_FINISHED, 0) < parts:
        pass  # the last parts are already running, so the wait is short
    _release(address)


@numba.njit(inline="always")
def work(address: int, kernel: Any) -> int:
    """Run `kernel(frame, part, parts, the result's dtype)` on unclaimed parts. A late thread touches only the job."""
    job = words(address)
    part = fetch_add(job, JOB_CLAIMED, 1)
    while part < job[JOB_PARTS]:
        if result(job[JOB_FRAME])[ffi.BUFFER_DTYPE] & ffi.LOW_HALF == ffi.IS_FLOAT64:
            kernel(job[JOB_FRAME], part, job[JOB_PARTS], np.float64)
        else:
            kernel(job[JOB_FRAME], part, job[JOB_PARTS], np.float32)
        fetch_add(job, JOB_FINISHED, 1)
        part = fetch_add(job, JOB_CLAIMED, 1)
    _release(address)
    return 0


@numba.njit
def _release(address: int) -> None:
    if fetch_add(words(address), JOB_HOLDERS, -1) == 1:
        call(address_of("free"), address)


@numba.njit
def _ask_pool(frame: int, function: int, num_words: int, first: int, second: int) -> None:
    address = call(address_of("malloc"), 40)
    request = words(address)
    request[0], request[1], request[2] = 8 * num_words, 0, words(frame)[ffi.FRAME_CONTEXT]
    request[3], request[4] = first, second
    call(words(words(frame)[ffi.FRAME_API])[function], address)
    call(address_of("free"), address)
