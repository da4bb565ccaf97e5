"""The labels that the weights are learned from: all of them, or else those in a few patches of the graph.

Patches keep labels that are close to each other, which a random subset would lose. The likelihood of any
subset is a true marginal likelihood, so the weights carry over to the whole.
"""

import numpy as np
from scipy.sparse import csr_array

from gmrf.estimators.default.fields import View
from gmrf.graph.regions import hops

MIN_LABELS, MAX_LABELS = 500, 1500
NUM_PATCHES, NUM_LARGE_PATCHES = 24, 6
MIN_REGION = 16_000
MAX_CELLS = 50_000_000  # labels × the nodes that they are scattered among


def choose_pilot(view: View, labelled: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Positions in `labelled`, and a mask of the nodes within which to follow walks between those labels."""
    W, size, rng = view.adjacency.weights, len(view.scale), np.random.default_rng(seed)
    count = int(np.clip(np.sqrt(MAX_CELLS * len(labelled) / size), MIN_LABELS, MAX_LABELS))
    chosen = np.arange(len(labelled))
    if len(labelled) > count:
        distances = hops(W, rng.choice(labelled, NUM_PATCHES, replace=False))[labelled]
        by_component = rng.permutation(size)[view.component[labelled]]  # for those that no patch reaches
        chosen = np.sort(np.lexsort([rng.random(len(labelled)), by_component, distances])[:count])
    region, room = np.ones(size, bool), max(MIN_REGION, 2 * len(chosen) * size // len(labelled))
    if size > room:
        region[np.argsort(hops(W, labelled[chosen]), kind="stable")[room:]] = False
    return chosen, region


def patches(weights: csr_array, labelled: np.ndarray, seed: int) -> np.ndarray:
    """All the nodes, in the order in which a few growing patches would take them in."""
    return np.argsort(hops(weights, np.random.default_rng(seed).choice(labelled, NUM_LARGE_PATCHES)), kind="stable")
