"""The best predictions under one of the published models, of its outcome or of classes that are bins of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import repeat

import numpy as np
from scipy.special import ndtr, ndtri

from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.inference import condition, conditional_mean
from gmrf.learning.expected import pooled_covariance
from gmrf.models import AttributeModel, Model, RegressionModel, ResidualModel
from gmrf.sampling import sample
from gmrf.synthetic.ising import independent_sets

SWEEPS_PER_ROUND = 4
MIN_WARM_UP, MAX_WARM_UP = 100, 2000


@dataclass(frozen=True)
class GaussianOutcome:
    """The last attribute of a model. Where X is None, the features are unseen."""

    model: Model

    @property
    def graph(self) -> Graph:
        return self.model.graph

    def conditional_mean(self, X: np.ndarray | None, y: np.ndarray) -> np.ndarray:
        return conditional_mean(self.model, self.features(X) if len(self.model.mean) > 1 else None, y)

    def without_edges(self, X: np.ndarray | None) -> np.ndarray:
        """(nodes,) the best linear prediction from each node's own features."""
        if X is None or isinstance(self.model, ResidualModel):
            return np.zeros(self.graph.num_nodes)
        if isinstance(self.model, RegressionModel):
            return X @ self.model.b
        covariance = pooled_covariance(self.model)
        return X @ np.linalg.solve(covariance[:-1, :-1], covariance[:-1, -1])

    def features(self, X: np.ndarray | None) -> np.ndarray:
        return np.full((self.graph.num_nodes, len(self.model.mean) - 1), np.nan) if X is None else X


@dataclass(frozen=True)
class BinnedOutcome:
    """Classes that say between which of the `thresholds` an outcome lies."""

    outcome: GaussianOutcome
    thresholds: np.ndarray

    @property
    def model(self) -> Model:
        return self.outcome.model

    @property
    def graph(self) -> Graph:
        return self.outcome.graph

    @property
    def num_classes(self) -> int:
        return len(self.thresholds) + 1

    def without_edges(self, X: np.ndarray | None) -> np.ndarray:
        """(nodes, classes) probabilities from each node's own features, about the level that the thresholds show."""
        mean = self.outcome.without_edges(X)
        if X is not None and isinstance(self.model, AttributeModel):
            variance = 1 / np.linalg.inv(pooled_covariance(self.model))[-1, -1]
        else:
            variance = np.mean(self._unlabelled(X)[1] ** 2)
        return self._chances((mean - mean.mean() + self.thresholds.mean())[:, None], np.sqrt(variance))[..., 0]

    def chains(
        self, X: np.ndarray | None, labels: np.ndarray, num_chains: int, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """(nodes, classes, chains) arrays whose mean tends to p(class | X, labels). Unknown labels are −1."""
        if (labels >= 0).any():
            return self._gibbs(X, labels, num_chains, rng)
        return repeat(self._chances(*self._unlabelled(X)).repeat(num_chains, axis=2))

    def _unlabelled(self, X: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """(nodes, 1) the outcome's mean and standard deviation, given only the features."""
        values = np.column_stack([self.outcome.features(X), np.full(self.graph.num_nodes, np.nan)])
        posterior = condition(self.model, values)
        return posterior.mean[:, -1:], posterior.std()[:, -1:]

    def _chances(self, mean: np.ndarray, std: np.ndarray) -> np.ndarray:
        below = ndtr((self.thresholds[:, None] - mean[:, None]) / np.reshape(std, (-1, 1, 1)))
        return np.diff(below, axis=1, prepend=0, append=1)

    def _gibbs(
        self, X: np.ndarray | None, labels: np.ndarray, num_chains: int, rng: np.random.Generator
    ) -> Iterator[np.ndarray]:
        """The outcome is `base` plus a mix of independent fields. A node redraws them all, given its neighbours."""
        graph, precision, known = self.graph, self.model.precision, labels >= 0
        base = self.outcome.conditional_mean(X, np.full(graph.num_nodes, np.nan))[:, None]
        law = (precision if X is None else precision.in_basis(np.eye(len(self.model.mean))[:, -1:])).fields()
        loadings = np.where(graph.degrees[:, None] > 0, law.mixing[-1], law.island_mixing[-1])[..., None]
        std, (alphas,) = np.linalg.norm(loadings, axis=1), law.alphas
        borders = np.r_[-np.inf, self.thresholds, np.inf]
        low, high = np.where(known, [borders[labels], borders[labels + 1]], [[-np.inf], [np.inf]])[..., None]

        draws = [sample(ResidualModel(graph, alpha), int(rng.integers(2**32)), num_chains).T for alpha in alphas]
        fields, means = np.stack(draws, axis=1), np.empty((graph.num_nodes, num_chains))
        S = normalized_adjacency(graph).to_scipy()
        groups = [(nodes, S[nodes]) for nodes in independent_sets(graph.adjacency, rng)]
        sweeps = int(np.clip(0.5 * MIN_WARM_UP / known.mean(), MIN_WARM_UP, MAX_WARM_UP))
        while True:
            for nodes, rows in sweeps * groups:
                expected = alphas[:, None] * (rows @ fields.reshape(len(fields), -1)).reshape(-1, *fields.shape[1:])
                means[nodes] = mean = base[nodes] + np.sum(loadings[nodes] * expected, axis=1)
                along = _truncated_normal((low[nodes] - mean) / std[nodes], (high[nodes] - mean) / std[nodes], rng)
                direction, noise = loadings[nodes] / std[nodes, None], rng.standard_normal(expected.shape)
                fields[nodes] = expected + noise + direction * (along - np.sum(direction * noise, axis=1))[:, None]
            beliefs, sweeps = self._chances(means, std), SWEEPS_PER_ROUND
            beliefs[known] = np.eye(self.num_classes)[labels[known], :, None]
            yield beliefs


def _truncated_normal(low: np.ndarray, high: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    sign = np.where(low > 0, -1, 1)  # the distribution function is accurate only in its lower tail
    low, high = np.minimum(sign * low, sign * high), np.maximum(sign * low, sign * high)
    draws = ndtri(rng.uniform(ndtr(low), ndtr(high)))
    return sign * np.where(np.isfinite(draws), draws, high).clip(low, high)
