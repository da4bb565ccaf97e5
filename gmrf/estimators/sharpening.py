"""Class scores as probabilities: raised to the power that suits held-out labels, which keeps their order."""

import numpy as np

POWERS = np.geomspace(1 / 32, 32, 101)


def normalised(scores: np.ndarray) -> np.ndarray:
    scores = scores.clip(1e-12)
    return scores / scores.sum(axis=1, keepdims=True)


def sharpened(probabilities: np.ndarray, power: float) -> np.ndarray:
    ratios = probabilities / probabilities.max(axis=1, keepdims=True)
    # Rounding must not lift a runner-up into a tie with the winner.
    raised = np.where(ratios < 1, (ratios**power).clip(max=1 - 1e-15), 1)
    return raised / raised.sum(axis=1, keepdims=True)


def best_power(probabilities: np.ndarray, one_hot: np.ndarray) -> float:
    """By the Brier score, as a few true classes with a score of 0 would decide the log loss alone."""
    # One more label, spread over the classes, so that a few right answers do not buy certainty.
    targets = (len(one_hot) * one_hot + 1 / one_hot.shape[1]) / (len(one_hot) + 1)
    losses = np.array([np.mean((sharpened(probabilities, power) - targets) ** 2) for power in POWERS])
    ties = POWERS[losses <= losses.min() + 1e-12]
    return float(ties[np.abs(np.log(ties)).argmin()])
