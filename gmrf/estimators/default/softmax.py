"""Class probabilities from several sets of class scores, by a softmax that is fitted on held-out labels."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from gmrf.linalg.solver import ConvergenceError

WEIGHT_SPREAD, OFFSET_SPREAD, AFFINITY_SPREAD = 1.0, 1.0, 0.1
MAX_STEPS, NEGLIGIBLE_GAIN = 20_000, 1e-3


@dataclass(frozen=True)
class Softmax:
    """logits = Σₖ weightₖ · scoresₖ + scores₋₁ · affinity + offsets, for (sets, nodes, classes) scores.

    The last set is the neighbours' mean score, so `affinity` can learn which classes link to which.
    """

    weights: np.ndarray
    affinity: np.ndarray
    offsets: np.ndarray

    @classmethod
    def fit(cls, scores: np.ndarray, labels: np.ndarray, frequencies: np.ndarray) -> "Softmax":
        """The most probable weights, under a prior that trusts the first set of scores alone."""
        sets, _, classes = scores.shape
        sizes, truth = [sets, classes**2, classes], labels[:, None] == np.arange(classes)
        mean = np.r_[1, np.zeros(sets - 1 + classes**2), np.log(frequencies)]
        spread = np.repeat([WEIGHT_SPREAD, AFFINITY_SPREAD, OFFSET_SPREAD], sizes)

        def unpacked(deviations: np.ndarray) -> "Softmax":
            weights, affinity, offsets = np.split(mean + spread * deviations, np.cumsum(sizes)[:-1])
            return cls(weights, affinity.reshape(classes, classes), offsets)

        def loss(deviations: np.ndarray) -> tuple[float, np.ndarray]:
            logs = log_softmax(unpacked(deviations).logits(scores), axis=1)
            errors = np.exp(logs) - truth
            gradient = np.r_[np.tensordot(scores, errors), (scores[-1].T @ errors).ravel(), errors.sum(axis=0)]
            return deviations @ deviations / 2 - logs[truth].sum(), spread * gradient + deviations

        options = {"maxiter": MAX_STEPS, "maxfun": 2 * MAX_STEPS, "ftol": 1e-12}
        result = minimize(loss, np.zeros(len(mean)), jac=True, method="L-BFGS-B", options=options)
        # The prior gives the loss a curvature of 1 or more, which bounds what is left to gain.
        if not result.jac @ result.jac / 2 < NEGLIGIBLE_GAIN * max(1, result.fun):
            raise ConvergenceError(f"The class probabilities had not settled after {result.nit:,} steps.")
        return unpacked(result.x)

    def logits(self, scores: np.ndarray) -> np.ndarray:
        return np.tensordot(self.weights, scores, 1) + scores[-1] @ self.affinity + self.offsets

    def __call__(self, scores: np.ndarray) -> np.ndarray:
        return softmax(self.logits(scores), axis=1)
