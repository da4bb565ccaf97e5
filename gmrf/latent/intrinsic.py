"""The intrinsic field with precision D − W, and its scaling (Riebler, Sørbye, Simpson and Rue, 2016)."""

from typing import Any
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components

from gmrf.graph import Graph
from gmrf.linalg.cholesky import cholesky
from gmrf.linalg.fill import factor_seconds

MAX_SECONDS = 120


class Components:
    """The components of a graph. Each but an island has one anchor, whose value the others fix.

    Attributes:
        labels, sizes: (nodes,) each node's component, and the size of that component.
        is_free: (nodes,) false at the anchors.
    """

    def __init__(self, graph: Graph) -> None:
        self.count, self.labels = connected_components(graph.adjacency)
        self.sizes = np.bincount(self.labels)[self.labels]
        self.is_free = np.ones(graph.num_nodes, bool)
        self.is_free[np.unique(self.labels, return_index=True)[1]] = False
        self.is_free |= self.sizes == 1

    @jax.jit(static_argnums=0)
    def totals(self, values: Any) -> jax.Array:
        """At each node, the sum of (..., nodes) values over its component; 0 at an island."""
        sums = jax.ops.segment_sum(jnp.moveaxis(values, -1, 0), self.labels, self.count)
        return jnp.moveaxis(sums[self.labels], 0, -1) * (self.sizes > 1)

    @jax.jit(static_argnums=0)
    def reflect(self, values: Any) -> jax.Array:
        """The Householder reflection that swaps each anchor's axis with its component's constant vector."""
        normal = self.sizes**-0.5 + ~self.is_free
        weight = 1 / (1 + self.sizes**-0.5)
        return values - jnp.asarray(weight * normal) * self.totals(values * jnp.asarray(normal))


class Scaling:
    """What one factor of the Laplacian D − W, without its anchors, says about the field.

    Attributes:
        variances: (nodes,) the geometric mean, over each node's component, of the unscaled field's variances.
        log_det: the log of the product of the scaled precision's eigenvalues that are not zero.
    """

    def __init__(self, graph: Graph) -> None:
        if factor_seconds(graph.adjacency) > MAX_SECONDS:
            raise ValueError("An intrinsic field needs a sparse factor, and this graph is too unlike a map. Use CAR.")
        self.components = Components(graph)
        labels, sizes, is_free = self.components.labels, self.components.sizes, self.components.is_free
        laplacian = csr_array(diags_array(graph.degrees + (sizes == 1)) - graph.adjacency)
        self._factor = cholesky(laplacian[is_free][:, is_free])

        def means(values: np.ndarray) -> np.ndarray:
            return np.bincount(labels, values)[labels] / sizes

        # The field is the one that is 0 at the anchors, less its mean over each component.
        own, with_mean = np.zeros((2, graph.num_nodes))
        own[is_free] = self._factor.variances()
        with_mean[is_free] = self._factor.solve(((sizes > 1) / sizes)[is_free])
        self.variances = np.exp(means(np.log(own - 2 * with_mean + means(with_mean))))
        self.log_det = float(self._factor.log_det + np.log(np.where(is_free, self.variances, sizes)).sum())

    def anchored_draws(self, noise: Any) -> np.ndarray:
        """(..., nodes) unscaled draws that are 0 at the anchors, from (..., free nodes) standard normal noise."""
        noise, is_free = np.asarray(noise), self.components.is_free
        draws = np.zeros((*noise.shape[:-1], len(is_free)), noise.dtype)
        draws[..., is_free] = self._factor.correlate(noise.reshape(-1, noise.shape[-1]).T).T.reshape(noise.shape)
        return draws


_scalings: WeakKeyDictionary[Graph, Scaling] = WeakKeyDictionary()


def scaling(graph: Graph) -> Scaling:
    """Worked out once, and kept for as long as the graph lives."""
    if graph not in _scalings:
        _scalings[graph] = Scaling(graph)
    return _scalings[graph]
