"""A number at each node, from a field that can be smoother than the published models allow."""

from dataclasses import dataclass, field, replace
from functools import lru_cache

import jax
import numpy as np

from gmrf.graph import Graph
from gmrf.linalg.boundary import boundary
from gmrf.linalg.operators import Diagonal, Masked, Sum, product
from gmrf.linalg.solver import Solver
from gmrf.synthetic.features import NumberFeatures
from gmrf.synthetic.fields import Fields, own_noise
from gmrf.synthetic.measurement import edge_correlation
from gmrf.synthetic.search import calibrated_time


@dataclass(frozen=True, eq=False)
class NumberModel:
    """y = mean + scale × (a field that has diffused for `time`, plus `noise` × a standard normal variate)."""

    fields: Fields = field(repr=False)
    time: float
    noise: float
    mean: float
    scale: float
    features: NumberFeatures = field(repr=False)

    @property
    def graph(self) -> Graph:
        return self.fields.graph

    def outcome(self, rng: np.random.Generator) -> np.ndarray:
        """A draw, (nodes,)."""
        smooth, own = rng.standard_normal((2, self.graph.num_nodes))
        return self.mean + self.scale * (
            self.fields.draw(np.array([self.time]), smooth[:, None])[:, 0] + self.noise * own
        )

    def without_edges(self, X: np.ndarray | None) -> np.ndarray:
        """(nodes,) the best linear prediction from each node's own features."""
        readings, variances = self._readings(X)
        return readings / (1 + variances)

    @boundary
    def conditional_mean(self, X: np.ndarray | None, y: np.ndarray) -> np.ndarray:
        """Kriging, from exact readings where y is not NaN and noisy ones wherever there are features."""
        known, adjacency = ~np.isnan(y), self.fields.adjacency
        readings, variances = np.where(known, [y, np.zeros(len(y))], self._readings(X))
        seen = np.isfinite(variances)
        cells = seen * (readings - self.mean) / self.scale, np.where(seen, variances, 0) / self.scale**2, seen
        deviations, variances, seen = (jax.device_put(adjacency.enter(cell[:, None])) for cell in cells)
        covariance = Sum((self.fields.diffusion(np.array([self.time])), Diagonal(np.array(self.noise**2))))
        weights = Solver("The oracle", 1e-8)(Masked(Sum((covariance, Diagonal(variances))), seen), deviations)
        return np.where(known, y, self.mean + self.scale * adjacency.leave(product(covariance, weights))[:, 0])

    def _readings(self, X: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """(nodes,) all that the features say: y plus an error, and that error's variance."""
        signal, ones = self.features.signal, np.ones(self.graph.num_nodes)
        if X is None or not signal:
            return 0 * ones, np.inf * ones
        return X @ self.features.direction / np.sqrt(signal), (1 - signal) / signal * ones


def calibrated_numbers(
    graph: Graph, wanted: float, features: NumberFeatures, seed: int
) -> tuple[NumberModel, np.ndarray]:
    """A model, and a (nodes,) draw from it with mean 0, variance 1 and the `wanted` correlation across edges."""
    fields = Fields(graph)

    @lru_cache(maxsize=1)
    def drawn(draw: int, time: float) -> tuple[NumberModel, np.ndarray]:
        model = NumberModel(fields, time, own_noise(time), 0.0, 1.0, features)
        y = model.outcome(np.random.default_rng([seed, draw]))
        return replace(model, mean=-y.mean() / y.std(), scale=1 / y.std()), (y - y.mean()) / y.std()

    def measure(draw: int, time: float) -> float:
        return edge_correlation(graph, drawn(draw, time)[1])

    return drawn(*calibrated_time(graph, measure, wanted, "homophily"))
