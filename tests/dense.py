"""The mathematics in dense NumPy, sharing no code with the library, and small graphs to try it on."""

import numpy as np
from scipy.linalg import block_diag


def path(size):
    return np.eye(size, k=1) + np.eye(size, k=-1)


def star(leaves):
    W = np.zeros((leaves + 1, leaves + 1))
    W[0, 1:] = W[1:, 0] = 1
    return W


def clique(size):
    return 1 - np.eye(size)


def grid(side):
    return np.kron(path(side), np.eye(side)) + np.kron(np.eye(side), path(side))


def random_weights(size, density, seed):
    rng = np.random.default_rng(seed)
    upper = np.triu(rng.uniform(0.1, 5, (size, size)) * (rng.random((size, size)) < density), 1)
    return upper + upper.T


AWKWARD_GRAPHS = {
    "path": path(9),
    "star": star(6),
    "clique": clique(5),
    "components and an island": block_diag(path(4), [[0]], clique(3), path(2)),
    "no edges": np.zeros((4, 4)),
    "weighted": random_weights(30, 0.15, seed=0),
}


def normalized(W, part=None):
    """S = D^-½ W D^-½, or Sₜ for the `part` of W that has one edge type."""
    degrees = W.sum(axis=1)
    scale = np.where(degrees > 0, degrees, np.inf) ** -0.5
    return scale[:, None] * (W if part is None else part) * scale


def laplacian(W):
    return np.diag(W.sum(axis=1) > 0) - normalized(W)


def residual_covariance(W, alpha, beta=1.0):
    return np.linalg.inv(beta * (np.eye(len(W)) - alpha * normalized(W)))


def kriging(covariance, values):
    """The mean and covariance of a zero-mean Gaussian vector, given its entries that are not NaN."""
    seen = ~np.isnan(values)
    gain = np.linalg.solve(covariance[np.ix_(seen, seen)], covariance[seen]).T
    return gain @ values[seen], covariance - gain @ covariance[seen]


def log_density(covariance, values):
    """The log-density of the entries of a zero-mean Gaussian vector that are not NaN."""
    seen = ~np.isnan(values)
    block, known = covariance[np.ix_(seen, seen)], values[seen]
    return -(np.linalg.slogdet(2 * np.pi * block)[1] + known @ np.linalg.solve(block, known)) / 2


def attribute_precision(W, H, h):
    """Γ for a (nodes, q) table that is flattened row by row."""
    return np.kron(np.eye(len(W)), H) + np.kron(laplacian(W), np.diag(h))


def random_attributes(q, seed):
    """H, h and a mean."""
    rng = np.random.default_rng(seed)
    root = rng.normal(size=(q, q))
    return root @ root.T + 0.3 * np.eye(q), rng.uniform(0.5, 8, q), rng.normal(size=q)
