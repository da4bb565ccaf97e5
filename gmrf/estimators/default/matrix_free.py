"""Conditioning by preconditioned conjugate gradients, at a cost that is linear in the graph.

The labels' covariance is ΦΦᵀ + fields + a diagonal. Φ holds the linear terms and Nyström features of the
kernel. It has all the largest eigenvalues, so ΦΦᵀ + a diagonal is the preconditioner.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse.linalg import LinearOperator, cg

from gmrf.estimators.default.fields import Field, by_view
from gmrf.estimators.default.inputs import Inputs
from gmrf.estimators.default.low_rank import LowRank
from gmrf.estimators.default.process import Process
from gmrf.estimators.default.terms import Ridge, Varying
from gmrf.linalg.solver import ConvergenceError

MAX_CARRIERS = 16
NEGLIGIBLE = 0.01  # of the variance of a prediction's error
TOLERANCE = 0.04  # of a prediction's error: stopping early is like moving each label by this much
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
        self._low_rank = LowRank(process, inputs, labelled, NEGLIGIBLE * error, seed)
        self._ridges = [term.scaled(inputs.columns) for term in terms if isinstance(term, Ridge)]
        self._varying = [_pruned(term, inputs, error) for term in terms if isinstance(term, Varying)]
        self._noise = process.noise.variance(inputs.columns) + sum(rest for *_, rest in self._varying)
        self._diagonal = self._noise[labelled] + self._low_rank.remainder
        self._preconditioner = self._diagonal + sum(
            term.variance(at_labels, np.ones((len(fields), 1))) for term in terms if isinstance(term, Varying | Ridge)
        )
        self._gram = self._low_rank.gram(self._preconditioner, np.arange(len(Z)))
        self._solution = np.zeros_like(Z)  # the last one, from which the next solve starts

    def mean(self, known: np.ndarray) -> np.ndarray:
        weights = self._solve(known)
        return self._low_rank.everywhere(self._low_rank.features.T @ weights) + self._spread(weights)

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
        determined = np.sum(self._gram.diagonal() / (1 + self._gram.diagonal()))  # of Φ's coefficients
        variance = self._noise + self._low_rank.remainder.mean() + determined / (known / self._preconditioner).sum()
        finer = variance.copy()
        for place in sorted(priors, key=lambda place: self._fields[place].time):
            field, prior = self._fields[place], priors[place]
            reach = replace(field, kind="agree")
            labels = self._inputs.views[field.view].multiply([reach], np.ones(1), mask)[:, 0].clip(0)
            variance += prior / (1 + prior * labels / (finer + prior / (2 + labels)) / 2)
            finer = variance
        return variance

    def held_out(self, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the labels in each fold, given the rest. Others get their fitted values."""
        means, variances, features = np.empty_like(self._Z), np.empty(len(self._Z)), self._low_rank.features
        for fold in folds.T:
            weights, wanted = self._solve(~fold), fold | ~folds.any(axis=1)
            means[wanted] = (features @ (features.T @ weights) + self._spread(weights)[self._labelled])[wanted]
            variances[wanted] = self.variance(~fold)[self._labelled[wanted]]
        return means, variances

    def _solve(self, known: np.ndarray) -> np.ndarray:
        """K⁻¹Z on the known labels, and 0 on the others."""
        features, shape, mask = self._low_rank.features, self._Z.shape, known[:, None]
        inverse = mask / self._preconditioner[:, None]
        gram = self._gram - self._low_rank.gram(self._preconditioner, np.flatnonzero(~known))
        factor = cho_factor(gram + np.eye(len(gram)), check_finite=False)

        def multiply(flat: np.ndarray) -> np.ndarray:
            weights = flat.reshape(shape)
            product = features @ (features.T @ weights) + self._diagonal[:, None] * weights
            return (mask * (product + self._spread(weights)[self._labelled])).ravel()

        def precondition(flat: np.ndarray) -> np.ndarray:
            scaled = inverse * flat.reshape(shape)
            return (scaled - inverse * (features @ cho_solve(factor, features.T @ scaled, check_finite=False))).ravel()

        operator, preconditioner = (
            LinearOperator((self._Z.size,) * 2, f, dtype=float) for f in (multiply, precondition)
        )
        start = self._solution * mask if (mask | (self._solution == 0)).all() else np.zeros(shape)
        atol = TOLERANCE * np.sqrt(self._error * known.sum() * shape[1])
        solution, failed = cg(
            operator, (mask * self._Z).ravel(), start.ravel(), rtol=0, atol=atol, maxiter=MAX_STEPS, M=preconditioner
        )
        if failed:
            raise ConvergenceError(f"Conditioning on the labels did not converge in {MAX_STEPS:,} steps.")
        self._solution = solution.reshape(shape)
        return self._solution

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
                spread = self._inputs.views[view].multiply([fields[k] for k in places], term.mixture[places], columns)
                total += np.einsum("nc,nco->no", carriers, spread.reshape(len(source), -1, source.shape[1]))
        return total


def _pruned(term: Varying, inputs: Inputs, error: float) -> tuple[Varying, np.ndarray, np.ndarray]:
    """The term with only the fields that matter, its carriers that matter, and the variance left over."""
    carriers = term.scaled(inputs.columns)
    whole = (carriers**2).sum(axis=1) * term.mixture.sum()
    # The term depends only on ZZᵀ, so principal components can stand in for its carriers Z.
    shares, axes = np.linalg.eigh(carriers.T @ carriers / len(carriers))
    carriers = carriers @ axes[:, shares * term.mixture.sum() > NEGLIGIBLE * error][:, -MAX_CARRIERS:]
    kept = term.mixture * (carriers**2).mean(axis=0).sum() > NEGLIGIBLE * error
    term = replace(term, theta=term.theta[np.r_[np.ones(len(term.counts), bool), kept]], fields=term.fields[kept])
    return term, carriers, (whole - (carriers**2).sum(axis=1) * term.mixture.sum()).clip(0)
