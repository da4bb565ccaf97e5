"""A symmetric pattern with its analysis, and the work of a Cholesky factor on it, in NumPy."""

from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array


class HostPattern:
    """Entry e of a matrix lies at (`rows[e]`, `columns[e]`). Factors and inverses are flat arrays of panels."""

    def __init__(self, entries: coo_array) -> None:
        from gmrf.linalg.supernodes import analyse, locate

        self.size, (self.rows, self.columns) = entries.shape[0], np.array(entries.coords)
        pattern = csr_array((np.ones(entries.nnz, bool), entries.coords), entries.shape)
        self.order, self.tree, self.ranks = analyse(pattern + pattern.T)
        self.slots, self.num_entries = np.argsort(self.order), int(self.tree.panels[-1])
        self._owners = np.repeat(np.arange(len(self.tree.last_child)), np.diff(self.tree.columns))
        self.places = locate(self.tree, self._owners, self.slots[self.rows], self.slots[self.columns])
        self.diagonal = locate(self.tree, self._owners, self.slots, self.slots)
        self.diagonal_entries = np.zeros(self.size, int)
        self.diagonal_entries[self.rows[self.rows == self.columns]] = np.flatnonzero(self.rows == self.columns)
        self._weights = np.where(self.rows == self.columns, 1, 0.5).astype(np.float32)

    def factorise(self, values: np.ndarray) -> np.ndarray:
        factor, work = np.zeros(self.num_entries, values.dtype), np.empty(self.tree.updates[-1], values.dtype)
        self._run("factorise", values.dtype, self.places, self._weights, values, factor, work)
        return factor

    def invert(self, factor: np.ndarray) -> np.ndarray:
        inverse, work = np.zeros(self.num_entries, factor.dtype), np.empty(self.tree.updates[-1], factor.dtype)
        self._run("invert", factor.dtype, factor, inverse, work)
        return inverse

    def quadratic_forms(self, inverse: np.ndarray, sums: csr_array) -> np.ndarray:
        from gmrf.linalg.supernodes import quadratic_forms

        placed = csr_array((sums.data, self.slots[sums.indices], sums.indptr), sums.shape, dtype=float)
        both = ((M.indptr.astype(np.int64), M.indices.astype(np.int64), M.data) for M in (placed, placed.tocsc()))
        if np.isnan(forms := quadratic_forms(self.tree, inverse, *both)).any():
            raise ValueError(f"Row {np.isnan(forms).argmax()} of the sums joins values that the pattern does not.")
        return forms

    def substitute(self, factor: np.ndarray, columns: np.ndarray, forms: bytes) -> np.ndarray:
        """(size, count) `columns` times L⁻¹ for each N in `forms`, and times L⁻ᵀ for each T."""
        columns = np.ascontiguousarray(columns[self.order], np.float64)
        work = np.empty(np.diff(self.tree.row_starts).max() * columns.shape[1])
        for form in forms if columns.size else b"":
            self._run("substitute", factor.dtype, factor, columns, form, work)
        return columns[self.slots]

    def _run(self, kernel: str, dtype: np.dtype, *arguments: Any) -> None:
        from gmrf.linalg.cpu import blas, fronts  # Numba is slow to import, and most programs factor nothing

        getattr(fronts, kernel)(blas.routines(dtype), self.tree, *arguments)
