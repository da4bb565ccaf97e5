"""Sparse matrices as pytrees, with the one product that everything else stands on.

An entry is kept as a float32 value plus a float32 remainder. Products in float32 read half the bytes,
products in float64 see 48 bits, and the same matrix works whether JAX's x64 flag is on or off.
"""

from dataclasses import dataclass, field, replace
from typing import Any, Self

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array

from gmrf.linalg.padding import aligned_zeros, bucket, entry_bucket
from gmrf.linalg.product import kernel_product, uses_cpu_kernels

MAX_ENTRIES = 2**31 - 2**27  # positions are 32-bit, and padding takes up to a sixteenth
READ_AHEAD = 64  # the kernel reads a little past the last entry
PIECE_LENGTH = 8

CsrArrays = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]


@dataclass(frozen=True)
class SparseMatrix:
    """`matrix @ dense` for dense of shape (columns, ...), under `jit`, `grad` and `vmap`."""

    indices: jax.Array
    values: jax.Array
    remainders: jax.Array
    shape: tuple[int, int] = field(metadata={"static": True})

    def __matmul__(self, dense: Any) -> jax.Array:
        if len(dense) != self.shape[1]:
            raise ValueError(f"A matrix of shape {self.shape} cannot multiply one of shape {dense.shape}.")
        columns = jax.device_put(dense) if isinstance(dense, np.ndarray) else dense
        columns = columns.reshape(len(dense), -1).astype(jnp.result_type(columns, jnp.float32))
        return self._multiply(columns).reshape(self.shape[0], *dense.shape[1:])

    def _multiply(self, columns: jax.Array) -> jax.Array:
        raise NotImplementedError

    def entry_rows(self) -> jax.Array:
        """The row of each of `indices`, in the forms that go by rows. It means nothing where `values` are 0."""
        raise NotImplementedError

    def squared_entries(self) -> Self:
        """The symmetric matrix with each entry squared, for products in float32."""
        return replace(self, values=self.values**2)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class CsrMatrix(SparseMatrix):
    """The CPU's form, multiplied by the threaded kernel."""

    indptr: jax.Array
    transposed: "CsrMatrix | None" = None  # without it, a gradient is refused
    is_adjacency: bool = field(default=False, metadata={"static": True})  # S, which is its own transpose

    @property
    def arrays(self) -> tuple[jax.Array, ...]:
        return self.indptr, self.indices, self.values, self.remainders

    def _multiply(self, columns: jax.Array) -> jax.Array:
        transposed = self if self.is_adjacency else self.transposed
        return kernel_product("gmrf_rows", self.shape[0], self.arrays, transposed.arrays if transposed else (), columns)

    def entry_rows(self) -> jax.Array:
        return jnp.searchsorted(self.indptr, jnp.arange(len(self.indices)), side="right") - 1

    def principal(self, rows: np.ndarray, slots: np.ndarray, size: int) -> SparseMatrix:
        """A (size, size) copy of the submatrix on ascending `rows`, with row i at slots[i]. Other slots are later."""
        from gmrf.linalg.rearrange import select

        source = tuple(map(np.asarray, self.arrays))
        target = empty_csr(size, source[0][-1])  # room that is never written takes no memory
        select(source, rows, slots, target)
        return from_csr_arrays(target, (size, size), self.is_adjacency)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class PiecewiseMatrix(SparseMatrix):
    """The accelerators' form, in pure JAX: rows are cut into padded pieces of equal length.

    Entries have shape (PIECE_LENGTH, pieces). Summing within pieces first leaves few scattered additions.
    """

    piece_rows: jax.Array

    def _multiply(self, columns: jax.Array) -> jax.Array:
        values = self.values.astype(columns.dtype)
        if columns.dtype == jnp.float64:
            values += self.remainders
        # Padding points past the end and reads zero, so that a NaN reaches only true neighbours.
        rows = (columns.at[indices].get(mode="fill", fill_value=0) for indices in self.indices)
        pieces = sum(value[:, None] * row for value, row in zip(values, rows, strict=True))
        return jax.ops.segment_sum(pieces, self.piece_rows, self.shape[0], indices_are_sorted=True)

    def entry_rows(self) -> jax.Array:
        return jnp.broadcast_to(self.piece_rows, self.indices.shape)


def sparse_matrix(matrix: Any, shape: tuple[int, int] | None = None, differentiable: bool = True) -> SparseMatrix:
    """A SciPy matrix on the default device, padded with zeros to `shape`. A gradient costs a transposed copy."""
    shape = shape or matrix.shape
    result = from_csr_arrays(csr_arrays(matrix, shape[0]), shape)
    if isinstance(result, CsrMatrix) and differentiable:
        return replace(result, transposed=sparse_matrix(matrix.T, shape[::-1], False))  # type: ignore[arg-type]
    return result


def csr_arrays(matrix: Any, rows: int) -> CsrArrays:
    """Those of `empty_csr`, filled from a SciPy matrix."""
    matrix = csr_array(matrix, dtype=np.float64)
    indptr, indices, values, remainders = arrays = empty_csr(rows, matrix.nnz)
    indptr[:] = np.pad(matrix.indptr, (0, rows - matrix.shape[0]), mode="edge")
    indices[: matrix.nnz], values[: matrix.nnz] = matrix.indices, matrix.data
    remainders[: matrix.nnz] = matrix.data - values[: matrix.nnz]
    return arrays


def empty_csr(rows: int, entries: int) -> CsrArrays:
    """Zeroed (indptr, indices, values, remainders), with padded room for `entries`."""
    if entries > MAX_ENTRIES:
        raise ValueError(f"The matrix has {entries:,} entries, and one device holds at most {MAX_ENTRIES:,}.")
    room = (entry_bucket(entries, rows) + READ_AHEAD,)
    values, remainders = aligned_zeros(room, np.float32), aligned_zeros(room, np.float32)
    return aligned_zeros((rows + 1,), np.int32), aligned_zeros(room, np.int32), values, remainders


def from_csr_arrays(arrays: CsrArrays, shape: tuple[int, int], is_adjacency: bool = False) -> SparseMatrix:
    """Hand arrays from `empty_csr` to the default device, in the form that suits it."""
    with jax.core.eval_context():  # the matrix outlives any trace that the caller is in
        if uses_cpu_kernels():
            indptr, *entries = jax.device_put(arrays, may_alias=True)
            return CsrMatrix(entries[0], entries[1], entries[2], shape, indptr, None, is_adjacency)
        return jax.device_put(_cut_into_pieces(arrays, shape))


def _cut_into_pieces(arrays: Any, shape: tuple[int, int]) -> PiecewiseMatrix:
    indptr, indices, values, remainders = arrays
    lengths = np.diff(indptr)
    padding = -lengths % PIECE_LENGTH
    piece_rows = np.repeat(np.arange(shape[0], dtype=np.int32), (lengths + padding) // PIECE_LENGTH)
    room = bucket(max(len(piece_rows) + 1, min(2 * shape[0], 8192)))
    places = np.arange(indptr[-1]) + np.repeat(np.cumsum(padding) - padding, lengths)

    def cut(entries: np.ndarray, fill: int) -> Any:
        padded = np.full(room * PIECE_LENGTH, fill, entries.dtype)
        padded[places] = entries[: len(places)]
        return padded.reshape(room, PIECE_LENGTH).T

    rows: Any = np.pad(piece_rows, (0, room - len(piece_rows)), constant_values=shape[0] - 1)
    return PiecewiseMatrix(cut(indices, shape[1]), cut(values, 0), cut(remainders, 0), shape, rows)
