"""Features that say a chosen amount about the outcome, whatever its homophily.

Given the outcome they ignore the graph. `signal` is the share of a blind guess's error that the best use of a node's
own features removes: of the variance for numbers, and of the error rate for classes.
"""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import brentq
from scipy.special import softmax

NUM_TRIALS = 50_000
MIN_NOISE, MIN_SIGNAL = 1e-4, 1e-9


@dataclass(frozen=True)
class ClassFeatures:
    """x = centres[class] + noise × a standard normal vector, for (classes, features) centres."""

    centres: np.ndarray
    noise: float

    @classmethod
    def with_signal(cls, shares: np.ndarray, count: int, signal: float, rng: np.random.Generator) -> "ClassFeatures":
        """The corners of a regular simplex, turned at random; or their shadows, if there are too few features."""
        dimensions = min(count, len(shares) - 1)
        if not dimensions or signal < MIN_SIGNAL:
            return cls(np.zeros((len(shares), count)), 1.0)
        spread = rng.standard_normal((len(shares), dimensions))
        corners = np.linalg.qr(spread - spread.mean(axis=0))[0]
        turn = np.linalg.qr(rng.standard_normal((count, dimensions)))[0]
        classes, draws = rng.choice(len(shares), NUM_TRIALS, p=shares), rng.standard_normal((NUM_TRIALS, dimensions))

        def blend(noise: float) -> "ClassFeatures":
            return cls(corners * np.sqrt(len(shares) * (1 - noise**2)), noise)

        def excess(noise: float) -> float:
            features = blend(noise)
            log_odds = features.log_likelihoods(features.given(classes, draws)) + np.log(shares)
            accuracy = np.mean(softmax(log_odds, axis=1).max(axis=1))
            return (accuracy - shares.max()) / (1 - shares.max()) - signal

        is_certain = signal == 1 or excess(MIN_NOISE) <= 0
        found = blend(MIN_NOISE if is_certain else brentq(excess, MIN_NOISE, 1, xtol=1e-5))
        return cls(found.centres @ turn.T, found.noise)

    def given(self, classes: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return self.centres[classes] + self.noise * draws

    def log_likelihoods(self, X: np.ndarray) -> np.ndarray:
        """(nodes, classes) log p(x | class), less each node's largest."""
        logs = (X @ self.centres.T - np.sum(self.centres**2, axis=1) / 2) / self.noise**2
        return logs - logs.max(axis=1, keepdims=True)


@dataclass(frozen=True)
class NumberFeatures:
    """x = √signal × y × direction + √(1 − signal) × a standard normal vector, for a y of variance 1."""

    direction: np.ndarray
    signal: float

    @classmethod
    def with_signal(cls, count: int, signal: float, rng: np.random.Generator) -> "NumberFeatures":
        direction = rng.standard_normal(count)
        return cls(direction / np.linalg.norm(direction), signal if count else 0.0)

    def given(self, y: np.ndarray, draws: np.ndarray) -> np.ndarray:
        return np.sqrt(self.signal) * np.outer(y, self.direction) + np.sqrt(1 - self.signal) * draws
