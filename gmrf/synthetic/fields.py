"""Fields as smooth, or as rough, as a graph allows: white noise filtered by exp(tS), with variance 1 at each node.

A field with precision I − αS keeps much of its variance in rough modes however near α is to 1. Diffusion does not.
"""

from dataclasses import dataclass, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse.csgraph import connected_components
from scipy.special import ive

from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.linalg.boundary import afresh, boundary
from gmrf.linalg.chebyshev import MAX_DEGREE, Polynomial
from gmrf.linalg.spectrum import random_signs

MIN_TIME, MAX_TIME = -10, 400  # past these, float32 or MAX_DEGREE would not hold the filter
RIPPLE = 1e-5
PROBE_CELLS, MIN_PROBES, MAX_PROBES = 1 << 20, 16, 64


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Diffusion:
    """Independent fields, each with its own time t. Arrays are (rows, fields, draws), in the rows of the device.

    Attributes:
        polynomial: exp(tS), with a column of coefficients for each field.
        level: (rows, 1) the √degree mode, which is removed, or it would swamp the others.
        islands: (rows, 1) the isolated nodes, which keep their own noise.
        scale: (rows, fields, 1) makes each variance about 1. It is part of the law, so its error is no one's error.
    """

    polynomial: Polynomial
    level: Any
    islands: Any
    scale: Any

    @jax.jit
    def correlate(self, noise: jax.Array) -> jax.Array:
        """Fields from standard normal noise."""
        return self.scale * self._filter(noise)

    def transposed(self, values: jax.Array) -> jax.Array:
        return self._filter(self.scale * values)

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        """The product of (rows, columns) with the covariance, if there is one field."""
        return self.correlate(self.transposed(columns[:, None]))[:, 0]

    def _filter(self, values: jax.Array) -> jax.Array:
        coefficients = jnp.repeat(self.polynomial.coefficients, values.shape[2], axis=1)
        columns = values.reshape(len(values), -1)
        filtered = replace(self.polynomial, coefficients=coefficients) @ columns
        filtered -= self.level * (self.level.T @ filtered)
        return jnp.where(self.islands, columns, filtered).reshape(values.shape)


class Fields:
    """Makes diffusions on one graph, and draws from them. Below zero, a time makes neighbours disagree."""

    def __init__(self, graph: Graph) -> None:
        self.graph, self.adjacency = graph, normalized_adjacency(graph)
        component = connected_components(graph.adjacency, directed=False)[1]
        # A small component keeps its level: without one, its nodes could never agree.
        level = np.sqrt(graph.degrees) * (np.bincount(component) > graph.num_nodes / 2)[component]
        self._level = self.adjacency.enter((level / (np.linalg.norm(level) or 1)).astype(np.float32))[:, None]
        self._islands = self.adjacency.enter(graph.degrees == 0)[:, None]
        self._scales: dict[float, np.ndarray] = {}

    @boundary
    def diffusion(self, times: np.ndarray) -> Diffusion:
        times = np.clip(times, MIN_TIME, MAX_TIME).round(9)
        return self._unscaled(times, np.stack([self._scale(time) for time in times], axis=1))

    @boundary
    def draw(self, times: np.ndarray, noise: np.ndarray) -> np.ndarray:
        """(nodes, fields) from noise of that shape."""
        rows = self.adjacency.enter(noise.astype(np.float32, copy=False))
        return self.adjacency.leave(self.diffusion(times).correlate(rows[..., None]))[..., 0]

    def _unscaled(self, times: np.ndarray, scale: Any = 1.0) -> Diffusion:
        coefficients = np.column_stack([heat_coefficients(time) for time in times])
        pairs = (np.flatnonzero(coefficients.any(axis=1))[-1] + 1) // 2
        level, islands = afresh((self._level, self._islands))
        return Diffusion(Polynomial(self.adjacency.matrix, coefficients, pairs), level, islands, scale)

    def _scale(self, time: float) -> np.ndarray:
        """(rows, 1) one over each node's standard deviation, estimated from probes that never change."""
        if time not in self._scales:
            size = self.graph.num_nodes
            count = MAX_PROBES if size * MAX_PROBES <= PROBE_CELLS else MIN_PROBES
            probes = self.adjacency.enter(random_signs(np.random.default_rng(0), size, count))
            self._scales[time] = np.asarray(_inverse_std(self._unscaled(np.array([time])), probes[:, None]))
        return self._scales[time]


def own_noise(time: float) -> float:
    """The scale of the independent noise that is added to a field. It fades as neighbours come to matter more."""
    return max(0.5 / (1 + abs(time)), 0.015)


@jax.jit
def _inverse_std(diffusion: Diffusion, probes: jax.Array) -> jax.Array:
    variance = jnp.mean(diffusion.correlate(probes.astype(jnp.float32)) ** 2, axis=2)
    return jnp.where(variance > 0, variance**-0.5, 0)


def heat_coefficients(time: float) -> np.ndarray:
    """exp(tx − |t|) = Σ cₖ Tₖ(x), cut where the rest is negligible."""
    orders = np.arange(MAX_DEGREE + 1)
    sizes = ive(orders, abs(time)) * np.where(orders, 2, 1)
    # The spectrum always reaches 1, but may stop far short of −1, where a rough filter is largest.
    matters = np.cumsum(sizes[::-1])[::-1] > RIPPLE * np.exp(min(time, 0) / 2)
    return np.where(matters, sizes * np.sign(time) ** orders, 0)
