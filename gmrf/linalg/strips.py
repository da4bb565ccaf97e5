"""The CPU's form of a large symmetric matrix whose entries lie anywhere, as in a social network.

Row by row, each entry would wait for a random place in memory. Here rows are grouped into strips, and the
entries of a strip go by column. A product then reads its argument in order, and adds at random only within
one strip of the result, which stays in the cache.
"""

from dataclasses import dataclass
from typing import Any

import jax
import numpy as np
from scipy.sparse import csr_array

from gmrf.linalg.padding import aligned_zeros
from gmrf.linalg.product import kernel_product
from gmrf.linalg.sparse import SparseMatrix, empty_csr

HEIGHT_BITS = 14


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class StripMatrix(SparseMatrix):
    """Strip s has the rows from `bounds[s]` up to `bounds[s + 1]`, and likewise the entries from `starts[s]`."""

    starts: jax.Array
    owners: jax.Array  # the row of each entry, counted within its strip
    bounds: jax.Array

    @property
    def arrays(self) -> tuple[jax.Array, ...]:
        return self.starts, self.indices, self.values, self.remainders, self.owners, self.bounds

    def _multiply(self, columns: jax.Array) -> jax.Array:
        return kernel_product("gmrf_strips", self.shape[0], self.arrays, self.arrays, columns)

    def principal(self, rows: np.ndarray, slots: np.ndarray, size: int) -> "StripMatrix":
        """As `CsrMatrix.principal`. Each strip keeps what is left of its rows."""
        from gmrf.linalg.rearrange import select_in_strips

        source = tuple(map(np.asarray, self.arrays))
        target = _empty(np.r_[np.searchsorted(rows, source[-1][:-1]), size], source[0][-1])
        select_in_strips(source, len(rows), slots, target)
        return _on_device(target, size)


def scaled_strips(
    weights: csr_array, scale: np.ndarray, order: np.ndarray, slots: np.ndarray, size: int
) -> StripMatrix:
    """diag(scale) · `weights` · diag(scale), padded to `size`. Row order[k] becomes row k, and row i row slots[i]."""
    from gmrf.linalg.rearrange import scale_into_strips

    bounds = np.r_[np.arange(0, size, 1 << HEIGHT_BITS), size]
    target = _empty(bounds, weights.nnz)
    target[0][:] = np.r_[0, np.cumsum(np.diff(weights.indptr)[order])].take(bounds, mode="clip")
    scale_into_strips((weights.indptr, weights.indices, weights.data), scale, order, slots, HEIGHT_BITS, target)
    return _on_device(target, size)


def _empty(bounds: np.ndarray, entries: int) -> tuple[np.ndarray, ...]:
    starts, *stored = empty_csr(len(bounds) - 1, entries)
    return starts, *stored, aligned_zeros(stored[0].shape, np.uint16), bounds.astype(np.int32)


def _on_device(arrays: Any, size: int) -> StripMatrix:
    with jax.core.eval_context():  # the matrix outlives any trace that the caller is in
        starts, indices, values, remainders, owners, bounds = jax.device_put(arrays, may_alias=True)
    return StripMatrix(indices, values, remainders, (size, size), starts, owners, bounds)
