"""Conditioning by Cholesky factors, on the covariance between every node and the labelled ones."""

from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, cholesky, solve_triangular

from gmrf.estimators.default.inputs import Inputs, chunks
from gmrf.estimators.default.likelihood import inverse_from
from gmrf.estimators.default.process import Process

MAX_CELLS = 12_000_000  # nodes × labels
MAX_WORK = 600_000_000  # nodes × entries of S


def is_affordable(inputs: Inputs, num_labels: int) -> bool:
    size, entries = inputs.num_nodes, inputs.adjacency.weights.nnz
    return size * num_labels <= MAX_CELLS and size * max(entries, 8 * size) <= MAX_WORK


class ExactPosterior:
    """A process given (labels, outputs) values Z at the `labelled` nodes. `known` is a mask of those to use.

    `fields` and `variances` are the fields' covariances, (fields, nodes, labels), and variances.
    """

    def __init__(
        self,
        process: Process,
        inputs: Inputs,
        labelled: np.ndarray,
        Z: np.ndarray,
        fields: np.ndarray,
        variances: np.ndarray,
    ) -> None:
        at_labels, self._Z = inputs.at(labelled), Z
        self._among = process.among(at_labels, fields[:, labelled])[0]
        self._factor = cholesky(self._among, lower=True, check_finite=False)
        self._parts = chunks(inputs.num_nodes, 8 * len(labelled))
        self._between = np.vstack(
            [process.between(inputs.at(part), at_labels, fields[:, part]) for part in self._parts]
        )
        self._prior = process.variance(inputs.columns, variances)
        self._noise = process.noise.variance(inputs.columns)

    def mean(self, known: np.ndarray) -> np.ndarray:
        """(nodes, outputs), without the noise."""
        weights = np.zeros_like(self._Z)
        weights[known] = cho_solve((self._factor_at(known), True), self._Z[known], check_finite=False)
        return np.vstack([self._between[part] @ weights for part in self._parts])

    def variance(self, known: np.ndarray) -> np.ndarray:
        """(nodes,) predictive variances of a label that has not been seen."""
        factor = self._factor_at(known).astype(self._between.dtype)
        whitened = solve_triangular(factor, self._between.compress(known, axis=1).T, lower=True, check_finite=False)
        return np.maximum(self._prior - np.einsum("ij,ij->j", whitened, whitened, dtype=float), self._noise)

    def held_out(self, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of each label given all the others, which needs no folds."""
        return self._Z - self._inverse @ self._Z / self._inverse.diagonal()[:, None], 1 / self._inverse.diagonal()

    def without(self, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the labels in a mask, given the rest."""
        covariance = np.linalg.inv(self._inverse[np.ix_(fold, fold)])
        return self._Z[fold] - covariance @ (self._inverse[fold] @ self._Z), covariance.diagonal()

    @cached_property
    def _inverse(self) -> np.ndarray:
        return inverse_from(self._factor, self._factor.dtype)

    def _factor_at(self, known: np.ndarray) -> np.ndarray:
        return (
            self._factor if known.all() else cholesky(self._among[np.ix_(known, known)], lower=True, check_finite=False)
        )
