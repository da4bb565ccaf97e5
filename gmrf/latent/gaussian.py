"""A zero-mean Gaussian with a sparse precision, and perhaps some sums that are held at zero."""

from collections.abc import Iterator

import numpy as np
from scipy import sparse
from scipy.linalg import solve_triangular

from gmrf.latent.precision import Precision

FEW_TARGETS = 64  # up to here, solves are cheaper than the selected inverse or than draws


class Gaussian:
    """Constraints C are met by kriging (Rue and Held, 2005): the covariance is Q⁻¹ − VVᵀ.

    A subclass gives what the private methods ask of Q⁻¹.

    Attributes:
        log_det: of Q on the constrained values, but for a constant that depends on C alone. An estimate has one
            value for each probe.
    """

    def __init__(self, precision: Precision, log_det: float | np.ndarray) -> None:
        self.precision, self.log_det, self._V = precision, log_det, np.empty((precision.size, 0))
        if (C := precision.constraints).nnz:
            pulled = self._solve(C.T.toarray())
            self._root = np.linalg.cholesky(C @ pulled)
            self._V = solve_triangular(self._root, pulled.T, lower=True, check_finite=False).T
            self.log_det = log_det + 2 * np.log(self._root.diagonal()).sum()

    def spread(self, columns: np.ndarray) -> np.ndarray:
        """The covariance times (size,) or (size, count) `columns`."""
        return self._constrained(self._solve(columns))

    def draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(size, count)."""
        return self._constrained(self._draws(rng, count))

    def traces(self) -> np.ndarray:
        """(count,) tr(Mⱼ · covariance), which is the gradient of `log_det`."""
        return self._traces() - self.precision.energies(self._V) if self._V.size else self._traces()

    def variances(self, targets: sparse.csr_array | None = None) -> np.ndarray:
        """Those of x, or of `targets` @ x. Many targets may join only values that the precision's own targets join."""
        if targets is not None and targets.shape[0] <= FEW_TARGETS:
            return (targets @ self.spread(targets.T.toarray())).diagonal()
        return self._variances(sparse.eye_array(self.precision.size, format="csr") if targets is None else targets)

    def _constrained(self, values: np.ndarray) -> np.ndarray:
        if not self._V.size:
            return values
        excess = solve_triangular(self._root, self.precision.constraints @ values, lower=True, check_finite=False)
        return values - self._V @ excess

    def _solve(self, columns: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def _draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        raise NotImplementedError

    def _traces(self) -> np.ndarray:
        raise NotImplementedError

    def _variances(self, targets: sparse.csr_array) -> np.ndarray:
        """These are of the constrained values."""
        raise NotImplementedError


class Factored(Gaussian):
    """Exact, by a sparse Cholesky factor and its selected inverse."""

    def __init__(self, precision: Precision, coefficients: np.ndarray) -> None:
        pattern, values = precision.pattern, precision.expanded.values(coefficients)
        missing = len(pattern.rows) - len(values)
        self._factor = pattern.factor(np.pad(values, (0, missing)) if missing else values)
        super().__init__(precision, self._factor.log_det)

    def _solve(self, columns: np.ndarray) -> np.ndarray:
        return self._factor.solve(columns)

    def _draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return self._factor.correlate(rng.standard_normal((count, self.precision.size)).T)

    def _traces(self) -> np.ndarray:
        expanded = self.precision.expanded
        return expanded.totals(self._factor.inverse()[: expanded.entries.nnz])

    def _variances(self, targets: sparse.csr_array) -> np.ndarray:
        return self._factor.variances(targets) - ((targets @ self._V) ** 2).sum(axis=1)


def factored_fields(matrices: list[sparse.csr_array], alphas: np.ndarray) -> Iterator[Factored]:
    """For each column of (matrices, fields) `alphas`, the Gaussian with precision I − Σₜ αₜ · matrixₜ."""
    precision = Precision.of([sparse.eye_array(matrices[0].shape[0]), *matrices])
    return (Factored(precision, np.r_[1, -column]) for column in alphas.T)
