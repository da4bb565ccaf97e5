"""Offsets that give each class its share, when every node takes the class with the highest score."""

import numpy as np

MAX_ROWS, MAX_ROUNDS = 50_000, 200
SLACK = 0.001


def balanced_offsets(scores: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """(classes,) for (nodes, classes) scores. Each class in turn takes the offset that gives it its own count."""
    by_class = np.array(scores[:: -(-len(scores) // MAX_ROWS)].T, float, order="C")
    size, offsets = by_class.shape[1], np.zeros(len(shares))
    counts = np.diff(np.round(size * np.cumsum(shares)), prepend=0).astype(int).clip(1, size - 1)
    for _ in range(MAX_ROUNDS):
        for own, count in enumerate(counts):
            rivals = np.maximum(
                by_class[:own].max(axis=0, initial=-np.inf), by_class[own + 1 :].max(axis=0, initial=-np.inf)
            )
            shift = np.partition(rivals - by_class[own], [count - 1, count])[count - 1 : count + 1].mean()
            by_class[own] += shift
            offsets[own] += shift
        if np.abs(np.bincount(by_class.argmax(axis=0), minlength=len(counts)) - counts).max() <= SLACK * size:
            break
    return offsets - offsets.mean()
