"""Conditioning by preconditioned conjugate gradients, at a cost that is linear in the graph.

The labels' covariance is ΦΦᵀ + fields + a diagonal. Φ holds the linear terms and Nyström features of the
kernel. It has all the largest eigenvalues, so ΦΦᵀ + a diagonal is the preconditioner.
"""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import cho_solve

from gmrf.estimators.default.fields import Field
from gmrf.estimators.default.inputs import Inputs
from gmrf.estimators.default.low_rank import LowRank
from gmrf.estimators.default.process import Process
from gmrf.estimators.default.terms import Ridge, Varying
from gmrf.estimators.default.wide_terms import Pruned, ridge_covariance
from gmrf.linalg.cg import one_round
from gmrf.linalg.operators import Masked, Operator, Outer, Sum
from gmrf.linalg.solver import ConvergenceError

NEGLIGIBLE = 0.01  # of the variance of a prediction's error
TOLERANCE = 0.04  # of a prediction's error: stopping early is like moving each label by this much
MAX_ROUNDS, MAX_STEPS = 5, 1000


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class LabelCovariance:
    """ΦΦᵀ + `wide` + `diagonal`, on the padded rows of Φ. `wide` acts on the graph's rows."""

    low_rank: Outer
    wide: Operator
    diagonal: Any
    slots: Any  # the graph's row of each label
    places: Any  # the label in each of the graph's rows
    is_label: Any  # (the graph's rows, 1), in the dtype that `wide` works in

    def spread(self, weights: jax.Array) -> jax.Array:
        """`wide` between every row of the graph and the labels, times `weights`."""
        return self.wide @ (self.is_label * weights.astype(self.is_label.dtype)[self.places])

    def __matmul__(self, weights: jax.Array) -> jax.Array:
        return self.low_rank @ weights + self.spread(weights)[self.slots] + self.diagonal * weights


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Woodbury:
    """(ΦΦᵀ + D)⁻¹, from `inverse` = D⁻¹ and the lower Cholesky `factor` of I + ΦᵀD⁻¹Φ."""

    low_rank: Outer
    inverse: Any
    factor: Any

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        coefficients = cho_solve((self.factor, True), self.low_rank.project(self.inverse * columns))
        return self.inverse * (columns - self.low_rank.matrix @ coefficients)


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
        self._varying = [Pruned.of(term, inputs, NEGLIGIBLE * error) for term in terms if isinstance(term, Varying)]
        self._noise = process.noise.variance(inputs.columns) + sum(part.rest for part in self._varying)
        self._diagonal = self._noise[labelled] + self._low_rank.remainder
        self._preconditioner = self._diagonal + sum(
            term.variance(at_labels, np.ones((len(fields), 1))) for term in terms if isinstance(term, Varying | Ridge)
        )
        self._gram = self._low_rank.gram(self._preconditioner, np.arange(len(Z)))
        wide = [ridge_covariance(term, inputs) for term in terms if isinstance(term, Ridge)]
        wide += [part.covariance(inputs, fields, Z.shape[1]) for part in self._varying if len(part.term.fields)]
        self._covariance = self._label_covariance(Sum(tuple(wide)))
        self._weights, self._fitted = np.zeros((2, *Z.shape))  # of the last solve, from which the next starts

    def mean(self, known: np.ndarray) -> np.ndarray:
        coefficients, spread = self._condition(known)
        means = self._low_rank.unlabelled(coefficients) + self._inputs.adjacency.leave(spread)
        means[self._labelled] = self._fitted
        return means

    def variance(self, known: np.ndarray) -> np.ndarray:
        """Approximate. From the finest field up, each is learned from the labels within its reach, through
        the noise and the finer fields. The features add the same variance everywhere, but where they lie far out.
        """
        mask = np.zeros((self._inputs.num_nodes, 1), self._inputs.columns["one"].dtype)
        mask[self._labelled[known]] = 1
        priors: dict[int, Any] = {}
        for part in self._varying:
            own = (part.carriers**2).sum(axis=1)
            # The labels tell a slope as well as their own features allow, however large a node's may be.
            told = own.clip(max=own[self._labelled].mean()) if part.term.blocks == ("tamed",) else own
            for place, weight in zip(part.term.fields, part.term.mixture, strict=True):
                priors[place] = priors.get(place, 0) + weight * np.array([own, told])
        determined = np.sum(1 - 1 / (1 + np.diagonal(np.asarray(self._gram))))  # of Φ's coefficients
        usual = self._low_rank.remainder.mean() + determined / (known / self._preconditioner).sum()
        variance = self._noise + usual
        finer = variance.copy()
        for place in sorted(priors, key=lambda place: self._fields[place].time):
            field, (prior, told) = self._fields[place], priors[place]
            reach = replace(field, kind="agree")
            labels = self._inputs.views[field.view].multiply([reach], np.ones(1), mask)[:, 0].clip(0)
            left = 1 / (1 + told * labels / (finer + told / (2 + labels)) / 2)
            variance, finer = variance + prior * left, finer + told * left
        outlying, own = self._outlying
        variance[outlying] += (own - usual).clip(0) * ~np.isin(outlying, self._labelled)
        return variance

    @cached_property
    def _outlying(self) -> tuple[np.ndarray, np.ndarray]:
        return self._low_rank.outlying_variances(self._gram)

    def held_out(self, folds: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The mean and variance of the labels in each fold, given the rest. Others get their fitted values."""
        means, variances = np.empty_like(self._Z), np.empty(len(self._Z))
        for fold in folds.T:
            self._condition(~fold)
            wanted = fold | ~folds.any(axis=1)
            means[wanted], variances[wanted] = self._fitted[wanted], self.variance(~fold)[self._labelled[wanted]]
        return means, variances

    def without(self, fold: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        means, variances = self.held_out(fold[:, None])
        return means[fold], variances[fold]

    def _label_covariance(self, wide: Operator) -> LabelCovariance:
        adjacency = self._inputs.adjacency
        slots, places = adjacency.slots[self._labelled], np.zeros(adjacency.size, np.int32)
        is_label = np.zeros((adjacency.size, 1), self._inputs.columns["one"].dtype)
        places[slots], is_label[slots] = np.arange(len(slots)), 1
        rows = self._padded(self._diagonal[:, None]), self._padded(slots)
        return jax.device_put(LabelCovariance(Outer(self._low_rank.features), wide, *rows, places, is_label))

    def _condition(self, known: np.ndarray) -> tuple[jax.Array, jax.Array]:
        """Find the weights K⁻¹Z of the known labels. Return Φ's coefficients, and the rest of the mean by row."""
        mask, low_rank = known[:, None], self._covariance.low_rank
        if (self._weights[~known] != 0).any():
            self._weights, self._fitted = np.zeros((2, *self._Z.shape))
        factor = _factor(self._gram, self._low_rank.gram(self._preconditioner, np.flatnonzero(~known)))
        preconditioner = Woodbury(low_rank, self._padded(mask / self._preconditioner[:, None]), factor)
        operator, target = Masked(self._covariance, self._padded(mask)), TOLERANCE * np.sqrt(self._error * known.sum())

        def residual() -> np.ndarray:
            return mask * (self._Z - self._fitted - self._diagonal[:, None] * self._weights)

        for _ in range(MAX_ROUNDS):
            change = one_round(operator, self._padded(residual()), 0.95 * target, MAX_STEPS, preconditioner)[0]
            self._weights = self._weights + np.asarray(change)[: len(known)]
            coefficients, spread, fitted = _signal(self._covariance, self._padded(self._weights))
            self._fitted = np.asarray(fitted)[: len(known)]
            if np.linalg.norm(residual(), axis=0).max() <= target:
                return coefficients, spread
        raise ConvergenceError(
            f"Conditioning on the labels did not converge in {MAX_ROUNDS} rounds of {MAX_STEPS:,} steps."
        )

    def _padded(self, values: np.ndarray) -> np.ndarray:
        return np.pad(values, [(0, len(self._low_rank.features) - len(values))] + [(0, 0)] * (values.ndim - 1))


@jax.jit
def _factor(gram: jax.Array, left_out: jax.Array) -> jax.Array:
    return jnp.linalg.cholesky(jnp.eye(len(gram)) + gram - left_out)


@jax.jit
def _signal(covariance: LabelCovariance, weights: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    coefficients, spread = covariance.low_rank.project(weights), covariance.spread(weights)
    return coefficients, spread, covariance.low_rank.matrix @ coefficients + spread[covariance.slots]
