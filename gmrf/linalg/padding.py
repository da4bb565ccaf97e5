"""Sizes are rounded up to buckets, so that one compiled program serves many graphs."""

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

SMALL = 4096  # up to here, padding costs far less than a compilation


def bucket(size: int) -> int:
    """The padded size: a power of four while small, then at most a sixteenth more than `size`."""
    for small in (256, 1024, SMALL):
        if size <= small:
            return small
    step = 1 << (int(size - 1).bit_length() - 5)
    return -(-int(size) // step) * step


def entry_bucket(entries: int, rows: int) -> int:
    """Room for the entries of a sparse matrix. The CPU never reads the padding, so it can be generous."""
    if entries < 1 << 22:
        return 1 << int(max(entries, 16 * min(rows, SMALL)) - 1).bit_length()
    return bucket(entries)


def grown(array: ArrayLike, shape: ArrayLike) -> np.ndarray:
    """A copy of a larger `shape` that repeats its end, which for the arrays of a sparse matrix is padding."""
    return np.pad(np.asarray(array), [(0, more) for more in np.subtract(shape, np.shape(array))], mode="edge")


def aligned_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Zeros that start on a cache line, which `jax.device_put` takes on the CPU without a copy."""
    num_bytes = int(np.prod(shape)) * np.dtype(dtype).itemsize
    raw = np.zeros(num_bytes + 64, np.uint8)
    start = -raw.ctypes.data % 64
    return raw[start : start + num_bytes].view(dtype).reshape(shape)
