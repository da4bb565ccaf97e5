"""How common each class is: among the labels, and among the other nodes."""

import numpy as np
from scipy.special import gammaln, softmax

PSEUDO_COUNTS = 4.0 ** np.arange(5) / 2
MIN_LABELS = 10  # of a class
NUM_STEPS = 3  # more would follow the probabilities' own errors


def smoothed_shares(counts: np.ndarray) -> np.ndarray:
    """Posterior means for (views, classes) counts, under a Dirichlet prior that may be vague or nearly even."""
    pseudo = PSEUDO_COUNTS[:, None, None]
    totals, prior_total = (counts + pseudo).sum(axis=2, keepdims=True), pseudo * counts.shape[1]
    fits = (gammaln(counts + pseudo) - gammaln(pseudo)).sum(axis=2, keepdims=True)
    return np.sum(softmax(fits - gammaln(totals) + gammaln(prior_total), axis=0) * (counts + pseudo) / totals, axis=0)


def population_ratios(counts: np.ndarray, probabilities: np.ndarray) -> np.ndarray:
    """Each class's share of the (nodes, classes) `probabilities`' nodes, over its share of the labels' `counts`.

    They are 1, unless the labels were picked so many to a class, and so say nothing of the shares. Then these are
    estimated from the nodes themselves (Saerens, Latinne and Decaestecker, 2002).
    """
    ratios = np.ones(len(counts))
    if len(probabilities) and counts.max() >= MIN_LABELS and np.sum(counts == counts.max()) > len(counts) / 2:
        for _ in range(NUM_STEPS):
            ratios = reweighed(probabilities, ratios).mean(axis=0) / smoothed_shares(counts[None])[0]
    return ratios


def reweighed(probabilities: np.ndarray, ratios: np.ndarray) -> np.ndarray:
    return probabilities * ratios / (probabilities @ ratios)[:, None]
