"""The Bayes oracle for classes: the mean of independent Markov chains, with the error that their spread shows."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

NUM_CHAINS, MIN_ROUNDS = 8, 12
PATIENCE = 20  # give up after this many times the rounds that independent coin tosses would need


@dataclass(frozen=True, eq=False, repr=False)
class BayesOracle:
    """The best that can be known of the classes. Rows follow `graph.nodes`.

    Attributes:
        probabilities: (nodes, classes).
        error: (nodes, classes) the Monte Carlo standard error of each probability.
    """

    probabilities: np.ndarray
    error: np.ndarray

    @property
    def prediction(self) -> np.ndarray:
        """(nodes,) the most probable class."""
        return self.probabilities.argmax(axis=1)

    def __repr__(self) -> str:
        nodes, classes = self.probabilities.shape
        return f"<BayesOracle: {nodes:,} nodes; {classes} classes; largest standard error {self.error.max():.3f}>"


def averaged(rounds: Iterator[np.ndarray], hidden: np.ndarray, tolerance: float) -> BayesOracle:
    """Average (nodes, classes, chains) beliefs until the error at the `hidden` nodes is within `tolerance`."""
    total, most = np.zeros(()), MIN_ROUNDS + PATIENCE / (4 * tolerance**2 * NUM_CHAINS)
    for count, beliefs in enumerate(rounds, 1):
        total = total + beliefs.astype(float)
        if count < MIN_ROUNDS:
            continue
        error = total.std(axis=2, ddof=1) / (count * np.sqrt(NUM_CHAINS))
        typical = np.sqrt(np.mean(error[hidden].max(axis=1) ** 2))
        if typical <= tolerance or count >= most:
            break
    if not typical <= tolerance:
        warnings.warn(
            f"The oracle's chains mix slowly: after {count:,} rounds their error is {typical:.2g} "
            f"(wanted {tolerance}). Label more nodes, or raise tolerance.",
            RuntimeWarning,
            stacklevel=2,
        )
    return BayesOracle(total.sum(axis=2) / total.sum(axis=(1, 2))[:, None], error)
