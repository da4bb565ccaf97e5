"""Sparse Cholesky factors on the host, and a forecast of what they cost."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, tril
from scipy.sparse.linalg import splu


def factor_seconds(pattern: csr_array) -> float:
    """A rough forecast, good to an order of magnitude, of the time to factor a matrix with this pattern.

    The widest breadth-first level of the graph's 2-core stands for the largest dense block of the factor:
    about √n on a map, and a large share of n in a small world. Trees hanging off the core cause no fill.
    """
    from gmrf.linalg.rearrange import breadth_first

    core = pattern
    for _ in range(3):
        inner = np.diff(core.indptr) - (core.diagonal() != 0) > 1
        core = core if inner.all() else core[inner][:, inner]
    widest = breadth_first(core.indptr, core.indices)[1]
    return 1e-6 * pattern.nnz + 2e-10 * float(widest) ** 3


class Cholesky:
    """P A Pᵀ = L D Lᵀ for a sparse positive definite A, from SuperLU in its symmetric mode."""

    def __init__(self, matrix: Any) -> None:
        self._factor = splu(csc_array(matrix), "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True})
        self._pivots = self._factor.U.diagonal()
        if (self._factor.perm_r != self._factor.perm_c).any() or not (self._pivots > 0).all():
            raise np.linalg.LinAlgError("The matrix is not positive definite.")

    @property
    def log_det(self) -> float:
        return float(np.log(self._pivots).sum())

    def solve(self, rhs: np.ndarray) -> np.ndarray:
        """A⁻¹ rhs."""
        return self._factor.solve(rhs)

    def correlate(self, noise: np.ndarray) -> np.ndarray:
        """Turn (rows, columns) standard normal noise into draws with covariance A⁻¹."""
        with_covariance_a = self._factor.L @ (np.sqrt(self._pivots)[:, None] * noise)
        return self.solve(with_covariance_a[self._factor.perm_c])

    def inverse_entries(self, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
        """A⁻¹[rows, columns]. On or near A's own pattern, this costs about as much as the factor did."""
        from gmrf.linalg.selected_inverse import filled_pattern, inverse_on_pattern

        ends = self._factor.perm_c[rows], self._factor.perm_c[columns]
        later, earlier = np.maximum(*ends), np.minimum(*ends)
        factor = tril(self._factor.L, -1, format="csc")
        wanted = tril(csc_array((np.ones(len(later)), (later, earlier)), factor.shape), -1, format="csc")
        both = abs(factor) + wanted
        starts, filled = filled_pattern(both.indptr, both.indices)
        inverse = csc_array((np.empty(len(filled)), filled, starts), factor.shape)
        inverse.sort_indices()
        diagonal, inverse.data = inverse_on_pattern(
            (inverse.indptr, inverse.indices), (factor.indptr, factor.indices, factor.data), self._pivots
        )
        return np.where(later == earlier, diagonal[later], inverse[later, earlier])
