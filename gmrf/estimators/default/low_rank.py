"""The terms on the features as ΦΦᵀ, with few enough columns in Φ to store it for every label."""

import numpy as np
from scipy.linalg import eigh

from gmrf.estimators.default.inputs import Columns, Inputs, chunks
from gmrf.estimators.default.process import INTERCEPT_VARIANCE, Process
from gmrf.estimators.default.terms import Linear, Matern

MAX_CENTRES = 2000
MAX_WORK = 2e10  # labels × rank², unless that would leave less than the next
USUAL_RANK = 400
MAX_CELLS = 150_000_000  # labels × rank


class LowRank:
    """Φ: the intercept, the linear terms, and the leading Nyström features of the kernel.

    A direction is dropped if its eigenvalue in the labels' covariance is below `negligible`.

    Attributes:
        features: (labels, rank).
        remainder: (labels,) the kernel's variance that they miss.
    """

    def __init__(self, process: Process, inputs: Inputs, labelled: np.ndarray, negligible: float, seed: int) -> None:
        self._inputs, self._labelled = inputs, labelled
        self._linear = [term for term in process.terms if isinstance(term, Linear)]
        self._kernel = next((term for term in process.terms if isinstance(term, Matern)), None)
        self._width = 1 + sum(term.counts.sum() for term in self._linear)
        count = len(labelled)
        rank = max(1, int(min(max(np.sqrt(MAX_WORK / count), USUAL_RANK), MAX_CELLS / count)))
        self._centres = inputs.at(np.random.default_rng(seed).permutation(labelled)[: min(2 * rank, MAX_CENTRES)])
        self._basis = self._leading_directions(negligible)[:, :rank].copy()

        self.features = np.empty((count, self._width + self._basis.shape[1]))
        for part in chunks(count, MAX_CENTRES):
            linear, kernel = self._blocks(inputs.at(labelled[part]))
            self.features[part] = np.hstack([linear, kernel @ self._basis])
        nystrom = self.features[:, self._width :]
        whole = 0 if self._kernel is None else np.exp(self._kernel.theta[-1])
        self.remainder = (whole - np.einsum("ij,ij->i", nystrom, nystrom)).clip(0)

    def gram(self, variances: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Φᵀ diag(`variances`)⁻¹ Φ, over some rows."""
        total = np.zeros(2 * self.features.shape[1:])
        for part in chunks(len(rows), len(total)):
            scaled = self.features[rows[part]] / np.sqrt(variances[rows[part], None])
            total += scaled.T @ scaled
        return total

    def everywhere(self, coefficients: np.ndarray) -> np.ndarray:
        """Φ `coefficients`, at every node."""
        values = np.empty((self._inputs.num_nodes, coefficients.shape[1]))
        values[self._labelled] = self.features @ coefficients
        own, by_centre = coefficients[: self._width], self._basis @ coefficients[self._width :]
        others = np.delete(np.arange(len(values)), self._labelled)
        for part in chunks(len(others), 4 * MAX_CENTRES):
            linear, kernel = self._blocks(self._inputs.at(others[part]))
            values[others[part]] = linear @ own + kernel @ by_centre
        return values

    def _leading_directions(self, negligible: float) -> np.ndarray:
        among = self._blocks(self._centres)[1]
        if not among.size:
            return np.empty((0, 0))
        values, vectors = eigh(among, driver="evd", check_finite=False)
        floor = max(negligible * len(among) / len(self._labelled), np.finfo(among.dtype).eps * values[-1])
        kept = np.flatnonzero(values > floor)[::-1]
        return vectors[:, kept] / np.sqrt(values[kept])

    def _blocks(self, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        """The linear columns of Φ, and the kernel with each centre."""
        intercept = INTERCEPT_VARIANCE**0.5 * columns["one"]
        linear = np.hstack([intercept, *(term.scaled(columns) for term in self._linear)])
        if self._kernel is None:
            return linear, linear[:, :0]
        return linear, self._kernel.covariance(columns, self._centres, None)[0]
