"""The laws of the benchmarks in dense NumPy, and their posteriors by rejection sampling."""

import numpy as np
from scipy.linalg import expm
from scipy.sparse.csgraph import connected_components
from scipy.stats import norm


def field_roots(fields, times):
    """For each time, the matrix that turns white noise into a field. Only the nodes' scales are the library's."""
    W = fields.graph.adjacency.toarray()
    degrees, component = W.sum(axis=1), connected_components(W)[1]
    S = W / np.sqrt(np.outer(*[np.where(degrees > 0, degrees, 1)] * 2))
    level = np.sqrt(degrees) * (np.bincount(component)[component] > len(W) / 2)
    without_level = np.eye(len(W)) - np.outer(level, level) / (level @ level or 1)
    scales = fields.adjacency.leave(fields.diffusion(np.array(times)).scale)
    filters = [without_level @ expm(time * S - abs(time) * np.diag(degrees > 0)) for time in times]
    return [scales[:, field] * matrix for field, matrix in enumerate(filters)]


def class_posterior(data, features, labelled, count=500_000):
    """Draws of all the classes are kept if they match the labels, and weighted by the features' likelihood."""
    model, rng, size = data.model, np.random.default_rng(0), len(data.y)
    fields = np.stack([rng.normal(size=(count, size)) @ root.T for root in field_roots(model.fields, model.times)], 2)
    scores = fields @ model.mixing.T + model.offsets + model.noise * rng.gumbel(size=(count, size, data.num_classes))
    kept = _matching(scores.argmax(axis=2), data, labelled)
    logs = norm.logpdf(data.X[:, None], model.features.centres, model.features.noise).sum(axis=2) * features
    return _frequencies(kept, np.exp(logs[np.arange(size), kept].sum(axis=1)), data.num_classes)


def bin_posterior(data, covariance, features, labelled, count=500_000):
    """`covariance` is that of the table [X, latent], row by row."""
    is_outcome = np.arange(len(covariance)) % (data.X.shape[1] + 1) == data.X.shape[1]
    own, cross = covariance[is_outcome][:, is_outcome], covariance[~is_outcome][:, is_outcome]
    gain = features * np.linalg.solve(covariance[~is_outcome][:, ~is_outcome], cross)
    draws = np.random.default_rng(0).multivariate_normal(data.X.ravel() @ gain, own - cross.T @ gain, count)
    kept = _matching(np.digitize(draws, data.thresholds), data, labelled)
    return _frequencies(kept, np.ones(len(kept)), data.num_classes)


def _matching(classes, data, labelled):
    return classes[(classes == data.y)[:, labelled].all(axis=1)]


def _frequencies(classes, weights, num_classes):
    """(nodes, classes) probabilities, and their standard errors."""
    weights, hits = weights / weights.sum(), np.eye(num_classes)[classes]
    mean = np.tensordot(weights, hits, 1)
    return mean, np.sqrt(np.tensordot(weights**2, (hits - mean) ** 2, 1))
