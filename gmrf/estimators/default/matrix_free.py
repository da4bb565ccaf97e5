"""Conditioning by preconditioned conjugate gradients, at a cost that is linear in the graph.

The labels' covariance is ΦΦᵀ + fields + a diagonal. Φ holds the linear terms and Nyström features of the
kernel. It has all the largest eigenvalues, so ΦΦᵀ + a diagonal is the preconditioner.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve, eigh
from scipy.sparse.linalg import LinearOperator, cg

from gmrf.estimators.default.fields import Field, by_view
from gmrf.estimators.default.inputs import Columns, Inputs, chunks
from gmrf.estimators.default.process import INTERCEPT_VARIANCE, Process
from gmrf.estimators.default.terms import Linear, Matern, Ridge, Varying
from gmrf.linalg.solver import ConvergenceError

MAX_CENTRES = 2500
MAX_CELLS = 180_000_000  # of Φ
MAX_CARRIERS = 16
NEGLIGIBLE = 0.01  # of the variance of a prediction's error
TOLERANCE = 0.02  # of a prediction's error: stopping early is like moving each label by this much
MAX_STEPS = 5000


class MatrixFreePosterior:
    """As `ExactPosterior`. `error` is the usual variance of a prediction, which sets every tolerance."""

    def __init__(
        self,
        process: Process,
        inputs: Inputs,
        labelled: np.ndarray,
        Z: np.ndarray,
        fields: tuple[Field, ...],
        error: float,
        seed: int,
    ) -> None:
        self._inputs, self._labelled, self._Z, self._fields, self._error = inputs, labelled, Z, fields, error
        at_labels, terms = inputs.at(labelled), process.terms
        self._low_rank = _LowRank(process, inputs, labelled, error, seed)
        self._ridges = [term.scaled(inputs.columns) for term in terms if isinstance(term, Ridge)]
        self._varying = [_pruned(term, inputs, error) for term in terms if isinstance(term, Varying)]
        self._noise = process.noise.variance(inputs.columns) + sum(rest for *_, rest in self._varying)
        self._diagonal = self._noise[labelled] + self._low_rank.remainder
        self._preconditioner = self._diagonal + sum(
            term.variance(at_labels, np.ones((len(fields), 1)))
            for term in terms
            if isinstance(term, Varying | Ridge)
        )
        self._solution = np.zeros_like(Z)  # the last one, from which the next solve starts

    def mean(self, known: np.ndarray) -> np.ndarray:
        features, shape, mask = self._low_rank.features, self._Z.shape, known[:, None]
        inverse = mask / self._preconditioner[:, None]
        factor = cho_factor(self._low_rank.gram(inverse), check_finite=False)

        def multiply(flat: np.ndarray) -> np.ndarray:
            weights = flat.reshape(shape)
            product = features @ (features.T @ weights) + self._diagonal[:, None] * weights
            return (mask * (product + self._spread(weights)[self._labelled])).ravel()

        def precondition(flat: np.ndarray) -> np.ndarray:
            scaled = inverse * flat.reshape(shape)
            return (
                scaled - inverse * (features @ cho_solve(factor, features.T @ scaled, check_finite=False))
            ).ravel()

        operator, preconditioner = (
            LinearOperator((self._Z.size,) * 2, f, dtype=float) for f in (multiply, precondition)
        )
        start = self._solution * mask if (mask | (self._solution == 0)).all() else np.zeros(shape)
        atol = TOLERANCE * np.sqrt(self._error * known.sum() * shape[1])
        solution, failed = cg(
            operator,
            (mask * self._Z).ravel(),
            start.ravel(),
            rtol=0,
            atol=atol,
            maxiter=MAX_STEPS,
            M=preconditioner,
        )
        if failed:
            raise ConvergenceError(f"Conditioning on the labels did not converge in {MAX_STEPS:,} steps.")
        self._solution = solution.reshape(shape)
        return self._low_rank.everywhere(features.T @ self._solution) + self._spread(self._solution)

    def variance(self, known: np.ndarray) -> np.ndarray:
        """Approximate. From the finest field up, each is learned from the labels within its reach, through
        the noise and the finer fields. The features add the same variance everywhere.
        """
        mask = np.zeros((self._inputs.num_nodes, 1), self._inputs.columns["one"].dtype)
        mask[self._labelled[known]] = 1
        priors: dict[int, Any] = {}
        for term, carriers, _ in self._varying:
            for place, weight in zip(term.fields, term.mixture, strict=True):
                priors[place] = priors.get(place, 0) + weight * (carriers**2).sum(axis=1)
        variance = self._noise + self._low_rank.usual_variance(known[:, None] / self._preconditioner[:, None])
        finer = variance.copy()
        for place in sorted(priors, key=lambda place: self._fields[place].time):
            field, prior = self._fields[place], priors[place]
            reach = replace(field, kind="agree")
            labels = self._inputs.views[field.view].multiply([reach], np.ones(1), mask)[:, 0].clip(0)
            variance += prior / (1 + prior * labels / (finer + prior / (2 + labels)) / 2)
            finer = variance
        return variance

    def held_out(self, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the labels in each fold, given the rest; NaN for labels in no fold."""
        means, variances = np.full_like(self._Z, np.nan), np.full(len(self._Z), np.nan)
        for fold in folds.T:
            means[fold], variances[fold] = (
                f(~fold)[self._labelled[fold]] for f in (self.mean, self.variance)
            )
        return means, variances

    def _spread(self, weights: np.ndarray) -> np.ndarray:
        """(nodes, outputs): the terms outside Φ, between every node and the labels, times `weights`."""
        source = np.zeros((self._inputs.num_nodes, weights.shape[1]), self._inputs.columns["one"].dtype)
        source[self._labelled] = weights
        total = np.zeros_like(source)
        for X in self._ridges:
            total += X @ (X.T @ source)
        for term, carriers, _ in self._varying:
            columns = (carriers[:, :, None] * source[:, None]).reshape(len(source), -1)
            fields = tuple(self._fields[place] for place in term.fields)
            for view, places in by_view(fields).items():
                spread = self._inputs.views[view].multiply(
                    [fields[k] for k in places], term.mixture[places], columns
                )
                total += np.einsum("nc,nco->no", carriers, spread.reshape(len(source), -1, source.shape[1]))
        return total


def _pruned(term: Varying, inputs: Inputs, error: float) -> tuple[Varying, np.ndarray, np.ndarray]:
    """The term with only the fields that matter, its carriers that matter, and the variance left over."""
    carriers = term.scaled(inputs.columns)
    shares, whole = (carriers**2).mean(axis=0), (carriers**2).sum(axis=1) * term.mixture.sum()
    ranked = np.argsort(-shares)[:MAX_CARRIERS]
    carriers = carriers[:, ranked[shares[ranked] * term.mixture.sum() > NEGLIGIBLE * error]]
    kept = term.mixture * (carriers**2).mean(axis=0).sum() > NEGLIGIBLE * error
    term = replace(
        term, theta=term.theta[np.r_[np.ones(len(term.counts), bool), kept]], fields=term.fields[kept]
    )
    return term, carriers, (whole - (carriers**2).sum(axis=1) * term.mixture.sum()).clip(0)


class _LowRank:
    """Φ: the intercept, the linear terms, and the leading Nyström features of the kernel.

    Attributes:
        features: (labels, rank).
        remainder: (labels,) the kernel's variance that they miss.
    """

    def __init__(
        self, process: Process, inputs: Inputs, labelled: np.ndarray, error: float, seed: int
    ) -> None:
        self._inputs = inputs
        self._linear = [term for term in process.terms if isinstance(term, Linear)]
        self._kernel = next((term for term in process.terms if isinstance(term, Matern)), None)
        self._width = 1 + sum(term.counts.sum() for term in self._linear)
        self._centres = inputs.at(np.random.default_rng(seed).permutation(labelled)[:MAX_CENTRES])
        self._basis = self._leading_directions(len(labelled), error)

        self.features = np.empty((len(labelled), self._width + self._basis.shape[1]))
        for part in chunks(len(labelled), MAX_CENTRES):
            linear, kernel = self._blocks(inputs.at(labelled[part]))
            self.features[part] = np.hstack([linear, kernel @ self._basis])
        nystrom = self.features[:, self._width :]
        whole = 0 if self._kernel is None else np.exp(self._kernel.theta[-1])
        self.remainder = (whole - np.einsum("ij,ij->i", nystrom, nystrom)).clip(0)

    def gram(self, precisions: np.ndarray) -> np.ndarray:
        """I + Φᵀ diag(`precisions`) Φ."""
        total = np.eye(self.features.shape[1])
        for part in chunks(*self.features.shape):
            scaled = self.features[part] * np.sqrt(precisions[part])
            total += scaled.T @ scaled
        return total

    def usual_variance(self, precisions: np.ndarray) -> float:
        """The mean posterior variance of these terms, from the number of coefficients that labels pin down."""
        sums = np.einsum("ij,ij,i->j", self.features, self.features, precisions[:, 0])
        return float((sums / (1 + sums)).sum() / precisions.sum() + self.remainder.mean())

    def everywhere(self, coefficients: np.ndarray) -> np.ndarray:
        """Φ `coefficients`, at every node."""
        own, by_centre = coefficients[: self._width], self._basis @ coefficients[self._width :]
        blocks = (
            self._blocks(self._inputs.at(part)) for part in chunks(self._inputs.num_nodes, 4 * MAX_CENTRES)
        )
        return np.vstack([linear @ own + kernel @ by_centre for linear, kernel in blocks])

    def _leading_directions(self, num_labels: int, error: float) -> np.ndarray:
        among = self._blocks(self._centres)[1]
        if not among.size:
            return np.empty((0, 0))
        values, vectors = eigh(among, driver="evd", check_finite=False)
        floor = max(NEGLIGIBLE * error * len(among) / num_labels, np.finfo(among.dtype).eps * values[-1])
        kept = np.flatnonzero(values > floor)[::-1][: max(100, MAX_CELLS // num_labels - self._width)]
        return vectors[:, kept] / np.sqrt(values[kept])

    def _blocks(self, columns: Columns) -> tuple[np.ndarray, np.ndarray]:
        """The linear columns of Φ, and the kernel with each centre."""
        intercept = INTERCEPT_VARIANCE**0.5 * columns["one"]
        linear = np.hstack([intercept, *(term.scaled(columns) for term in self._linear)])
        return linear, linear[:, :0] if self._kernel is None else self._kernel.covariance(
            columns, self._centres, None
        )[0]
