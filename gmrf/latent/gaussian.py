"""A zero-mean Gaussian with a sparse precision, and perhaps some sums that are held at zero."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from gmrf.linalg.cholesky import CholeskyPattern, unsummed

FEW_TARGETS = 64  # up to here, solves are cheaper than the selected inverse
# An intrinsic precision gets this at one value for each level that it cannot see, so that it has a factor. Beside
# variances of about 1 it changes nothing, and a constraint then removes the level.
ANCHOR = 1e-7


@dataclass(frozen=True, eq=False)
class Precision:
    """Σⱼ cⱼ Mⱼ for fixed sparse Mⱼ and any coefficients c, on the values x with `constraints` @ x = 0.

    Attributes:
        entries: those of all the Mⱼ, not summed; `owners` has the j of each.
        is_anchor: which entries are there only to make the matrix definite.
        targets: rows t for which the variance of t · x may be asked cheaply.
    """

    entries: sparse.coo_array
    owners: np.ndarray
    count: int
    constraints: sparse.csr_array
    is_anchor: np.ndarray
    targets: sparse.csr_array | None = None

    @classmethod
    def of(cls, matrices: Sequence[Any], constraints: Any = None, anchors: Any = ()) -> "Precision":
        """The `anchors` are positions, and belong to the first matrix."""
        parts = [sparse.coo_array(matrix, dtype=float) for matrix in matrices]
        places = np.array(anchors, int)
        parts.append(sparse.coo_array((np.full(len(places), ANCHOR), (places, places)), parts[0].shape))
        owners, count = np.repeat(np.arange(len(parts)), [part.nnz for part in parts]), len(matrices)
        constraints = sparse.csr_array((0, parts[0].shape[0]) if constraints is None else constraints)
        return cls(unsummed(parts), owners % count, count, constraints, owners == count)

    @classmethod
    def side_by_side(cls, parts: Sequence["Precision"]) -> "Precision":
        """That of independent values, with their coefficients in turn."""
        starts, firsts = (np.cumsum([0, *sizes]) for sizes in zip(*((p.size, p.count) for p in parts), strict=True))
        coords = np.hstack([np.add(part.entries.coords, start) for part, start in zip(parts, starts, strict=False)])
        data = np.concatenate([part.entries.data for part in parts])
        owners = np.concatenate([part.owners + first for part, first in zip(parts, firsts, strict=False)])
        constraints = sparse.block_diag([part.constraints for part in parts], "csr")
        return cls(
            sparse.coo_array((data, tuple(coords)), (starts[-1],) * 2),
            owners,
            firsts[-1],
            constraints,
            np.concatenate([part.is_anchor for part in parts]),
        )

    def kronecker(self, other: "Precision") -> "Precision":
        """Its coefficients are the outer product of the two's."""
        ours, theirs = self.entries, other.entries
        data = np.outer(ours.data, theirs.data)
        data[np.ix_(self.is_anchor, other.is_anchor)] /= ANCHOR  # its square would be lost in rounding
        coords = (
            np.add.outer(i * np.int64(other.size), j).ravel() for i, j in zip(ours.coords, theirs.coords, strict=True)
        )
        entries = sparse.coo_array((data.ravel(), tuple(coords)), (self.size * other.size,) * 2)
        # Where both have constraints, some follow from the others.
        is_implied = np.isin(np.arange(self.size), self.constraints.argmax(axis=1) if self.constraints.nnz else [])
        constraints = [
            sparse.kron(self.constraints, sparse.eye_array(other.size)),
            sparse.kron(sparse.eye_array(self.size, format="csr")[~is_implied], other.constraints),
        ]
        owners = np.add.outer(self.owners * other.count, other.owners).ravel()
        return Precision(
            entries,
            owners,
            self.count * other.count,
            sparse.vstack(constraints, "csr"),
            np.logical_or.outer(self.is_anchor, other.is_anchor).ravel(),
        )

    @property
    def size(self) -> int:
        return self.entries.shape[0]

    def values(self, coefficients: np.ndarray) -> np.ndarray:
        return self.entries.data * coefficients[self.owners]

    def matrix(self, coefficients: np.ndarray) -> sparse.coo_array:
        return sparse.coo_array((self.values(coefficients), self.entries.coords), self.entries.shape)

    def totals(self, by_entry: np.ndarray) -> np.ndarray:
        """(count,) tr(Mⱼ B), given B at the entries."""
        return np.bincount(self.owners, self.entries.data * by_entry, self.count)

    @property
    def structure(self) -> sparse.coo_array:
        """A 1 for each entry. SciPy's own operations would sum the entries in place."""
        return sparse.coo_array((np.ones(len(self.owners)), self.entries.coords), self.entries.shape)

    @cached_property
    def pattern(self) -> CholeskyPattern:
        """`entries`, then the pairs that a target joins."""
        joined = [] if self.targets is None else [abs(self.targets).T @ abs(self.targets)]
        return CholeskyPattern(unsummed([self.structure, *joined]))


class Gaussian:
    """Constraints C are met by kriging (Rue and Held, 2005): the covariance is Q⁻¹ − VVᵀ.

    Attributes:
        log_det: of Q on the constrained values, but for a constant that depends on C alone.
    """

    def __init__(self, precision: Precision, coefficients: np.ndarray) -> None:
        pattern, C = precision.pattern, precision.constraints
        values = np.pad(precision.values(coefficients), (0, len(pattern.rows) - precision.entries.nnz))
        self.precision, self._factor = precision, pattern.factor(values)
        pulled = self._factor.solve(C.T.toarray())
        self._root = np.linalg.cholesky(C @ pulled)
        self._V = solve_triangular(self._root, pulled.T, lower=True, check_finite=False).T
        self.log_det = self._factor.log_det + 2 * np.log(self._root.diagonal()).sum()

    def spread(self, columns: np.ndarray) -> np.ndarray:
        """The covariance times (size,) or (size, count) `columns`."""
        return self._constrained(self._factor.solve(columns))

    def draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(size, count)."""
        return self._constrained(self._factor.correlate(rng.standard_normal((count, self.precision.size)).T))

    def traces(self) -> np.ndarray:
        """(count,) tr(Mⱼ · covariance), which is the gradient of `log_det`."""
        rows, columns = self.precision.entries.coords
        covariances = self._factor.inverse()[: len(rows)]
        for column in self._V.T:
            covariances -= column[rows] * column[columns]
        return self.precision.totals(covariances)

    def variances(self, targets: sparse.csr_array) -> np.ndarray:
        """Those of `targets` @ x. If they are many, each may join only values that the precision's own targets join."""
        if targets.shape[0] <= FEW_TARGETS:
            return (targets @ self.spread(targets.T.toarray())).diagonal()
        return self._factor.variances(targets) - ((targets @ self._V) ** 2).sum(axis=1)

    def _constrained(self, values: np.ndarray) -> np.ndarray:
        if not self._V.size:
            return values
        excess = solve_triangular(self._root, self.precision.constraints @ values, lower=True, check_finite=False)
        return values - self._V @ excess
