"""A stack of layers as a plain Equinox module."""

from typing import Any

import equinox as eqx
import jax
import numpy as np
from scipy.sparse import issparse

from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.linalg.boundary import is_traced
from gmrf.linalg.sparse import sparse_matrix
from gmrf.networks.layers import Layer
from gmrf.networks.neighbourhood import Neighbourhood


class Network(eqx.Module):
    """Layers with a ReLU between each two. `network(graph, X)` works under `jit`, `grad` and `vmap`."""

    layers: tuple[Layer, ...] = eqx.field(converter=lambda layers: jax.device_put(tuple(layers)))

    def __call__(self, graph: Graph, X: Any) -> jax.Array:
        """(nodes, outputs) for (nodes, features) X, which is an array or a SciPy sparse matrix."""
        adjacency = normalized_adjacency(graph)
        rows = self.forward(self.neighbourhood(graph), device_rows(graph, X))
        return rows[: graph.num_nodes] if adjacency.order is None else rows[adjacency.slots]

    def neighbourhood(self, graph: Graph) -> Neighbourhood:
        """What the layers need of the graph."""
        return Neighbourhood.of(graph)

    def forward(self, graph: Neighbourhood, rows: Any) -> jax.Array:
        """The same on the device's padded rows, which may have been through the first layer's `prepare`."""
        for layer in self.layers[:-1]:
            rows = jax.nn.relu(layer(graph, rows))
        return self.layers[-1](graph, rows)


def device_rows(graph: Graph, X: Any) -> Any:
    """Features in the padded layout of the graph's S. Sparse ones stay sparse."""
    adjacency, X = normalized_adjacency(graph), graph.align(X, "X")
    if issparse(X):
        return sparse_matrix(adjacency.enter(X))
    return adjacency.enter(X if is_traced(X) else np.asarray(X, np.float32))
