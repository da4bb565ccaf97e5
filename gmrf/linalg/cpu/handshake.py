"""Whether XLA's foreign function interface is the one that the kernels were written for.

The structures of `xla/ffi/api/c_api.h` are read as arrays of 64-bit words; the constants are positions in them.
Each starts with its own size. A new minor version only appends fields, and XLA refuses one that it has dropped.
"""

import ctypes
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import Any

import jax
import numpy as np

MAJOR, MINOR = 0, 3
VERSION_WORD = MINOR << 32 | MAJOR

FRAME_EXTENSION, FRAME_API, FRAME_CONTEXT, FRAME_ARGUMENTS, FRAME_RESULTS = 1, 2, 3, 9, 14
BUFFER_DTYPE, BUFFER_DATA, BUFFER_DIMS = 2, 3, 5
API_VERSION, API_SCHEDULE, API_NUM_THREADS = 4, 17, 18
EXTENSION_TYPE, EXTENSION_METADATA, METADATA_VERSION = 1, 3, 3
IS_METADATA, IS_FLOAT64, LOW_HALF = 1, 12, 0xFFFFFFFF

LIST_WORDS = 5  # the lists of arguments and results lie within the frame, so one that grew would move the next
VERSION_WORDS = 3


@cache
def is_known() -> bool:
    """Have XLA call a function that only looks at what it is handed. Done once, before any kernel is trusted."""

    def call() -> None:
        jax.ffi.register_ffi_target("gmrf_handshake", jax.ffi.pycapsule(_look), platform="cpu")
        zero = np.zeros(1, np.float32)
        jax.ffi.ffi_call("gmrf_handshake", jax.ShapeDtypeStruct(zero.shape, zero.dtype))(zero).block_until_ready()

    with ThreadPoolExecutor(1) as pool:  # a new thread is outside whatever the caller is tracing
        refusal = pool.submit(call).exception()
    return refusal is None and bool(_verdicts) and all(_verdicts)


def is_known_frame(frame: int) -> bool:
    """Whether a call, or a query for our version, has every field where we read it. A query is answered."""
    words = _words(frame)
    if not _reaches(frame, FRAME_RESULTS) or not _reaches(words[FRAME_API], API_NUM_THREADS):
        return False
    api = _words(words[FRAME_API])
    minor, major = divmod(api[API_VERSION], 1 << 32)
    if api[API_VERSION - VERSION_WORDS + 1] != 8 * VERSION_WORDS or major != MAJOR or minor < MINOR:
        return False
    if (extension := words[FRAME_EXTENSION]) and _words(extension)[EXTENSION_TYPE] & LOW_HALF == IS_METADATA:
        metadata = _words(extension)[EXTENSION_METADATA] if _reaches(extension, EXTENSION_METADATA) else 0
        if is_complete := _reaches(metadata, METADATA_VERSION):
            _words(metadata)[METADATA_VERSION] = VERSION_WORD
        return is_complete
    return all(
        words[place - LIST_WORDS + 1] == 8 * LIST_WORDS and _reaches(_words(words[place])[0], BUFFER_DIMS)
        for place in (FRAME_ARGUMENTS, FRAME_RESULTS)
    )


_verdicts: list[bool] = []


@ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p)
def _look(frame: int) -> None:
    _verdicts.append(is_known_frame(frame))


def _words(address: int) -> Any:
    return ctypes.cast(address, ctypes.POINTER(ctypes.c_int64))


def _reaches(structure: int, position: int) -> bool:
    return bool(structure) and _words(structure)[0] > 8 * position
