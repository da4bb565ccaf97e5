"""The uncertainty of residual propagation: the residual model's own, rescaled by its errors on held-out labels."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gmrf.estimators.data import NodeData
from gmrf.estimators.error_sizes import resized
from gmrf.graph import Graph
from gmrf.graph.regions import hops
from gmrf.inference import label_propagation
from gmrf.inference.conditioning import Posterior
from gmrf.models import ResidualModel


@dataclass(frozen=True)
class Spread:
    """Attributes:
    scale: takes the place of 1/√β, which knows neither the base's overfitting nor the model's misfit.
    blind: the base's own root mean squared error, which is the least std for a node with no path to a label.
    errors: the sizes of the held-out errors, each over its std.
    seed: for the model's variances, where they come from draws.
    """

    scale: float
    blind: float
    errors: np.ndarray
    seed: int

    @classmethod
    def learn(cls, data: NodeData, alpha: Any, folds: np.ndarray, by_fold: np.ndarray, seed: int) -> "Spread":
        """From (nodes, folds) masks, and the residuals as they would be without each fold's labels."""
        parts = []
        for fold, residuals in zip(folds.T, by_fold.T, strict=True):
            rest = data.observed & ~fold
            posterior = Posterior(ResidualModel(data.graph, alpha), np.where(rest, residuals, np.nan))
            errors, is_cut_off = np.abs(residuals - posterior.mean), _is_cut_off(data.graph, rest)
            parts.append(np.array([residuals, errors, posterior.std(seed=seed), is_cut_off])[:, fold])
        residuals, errors, unit_std, is_cut_off = np.hstack(parts)
        judges = is_cut_off == is_cut_off.min()  # those with a path to a label, if any has one
        scale, blind = _root_mean_square((errors / unit_std)[judges]), _root_mean_square(residuals)
        std = np.maximum(scale * unit_std, blind * is_cut_off)
        return cls(scale, blind, errors / np.where(std > 0, std, 1), seed)

    def std(self, data: NodeData, alpha: Any) -> np.ndarray:
        """(nodes,), and 0 at a label."""
        return self._rescaled(data, _around_labels(data, alpha).std(seed=self.seed))

    def draws(self, data: NodeData, alpha: Any, seed: int, count: int, base_errors: np.ndarray) -> np.ndarray:
        """(count, nodes) errors, correlated as the model's and the base's are, and sized as the held-out ones.

        The base's errors are the (nodes, sources) `base_errors` times standard normals, at β = 1.
        """
        posterior = _around_labels(data, alpha)
        unit_std = posterior.std(seed=self.seed)
        # Propagation mends the part that shows at the labels.
        shared = base_errors - label_propagation(
            data.graph, np.where(data.observed[:, None], base_errors, np.nan), alpha
        )
        sources = np.random.default_rng([seed, 1]).normal(size=(count, shared.shape[1]))
        total_std = np.sqrt(unit_std**2 + (shared**2).sum(axis=1))
        scores = (posterior.sample(seed, count) + sources @ shared.T) / np.where(total_std > 0, total_std, 1)
        return resized(scores, self.errors) * self._rescaled(data, unit_std)

    def _rescaled(self, data: NodeData, unit_std: np.ndarray) -> np.ndarray:
        std = np.maximum(self.scale * unit_std, self.blind * _is_cut_off(data.graph, data.observed))
        return np.where(data.is_given, 0, std)


def _around_labels(data: NodeData, alpha: Any) -> Posterior:
    return Posterior(ResidualModel(data.graph, alpha), 0 * data.y)


def _is_cut_off(graph: Graph, observed: np.ndarray) -> np.ndarray:
    return np.isinf(hops(graph.adjacency, np.flatnonzero(observed)))


def _root_mean_square(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values**2)))
