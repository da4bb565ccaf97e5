"""Networks that filter in the Laplacian's spectrum: by its leading eigenvectors, or by polynomials of it."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gmrf.checks import check_counts
from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.graph.structure import spectral_embedding
from gmrf.linalg.sparse import SparseMatrix
from gmrf.networks.estimator import NetworkEstimator
from gmrf.networks.layers import Dense, Layer, glorot
from gmrf.networks.neighbourhood import Neighbourhood
from gmrf.networks.network import Network


@dataclass(kw_only=True, repr=False, eq=False)
class ChebNet(NetworkEstimator):
    """Defferrard et al. (2016): `depth` layers, each a Chebyshev polynomial of the Laplacian of this `order`."""

    order: int = 2

    def layers(self, inputs: int, outputs: int, depth: int, rng: np.random.Generator) -> list[Layer]:
        check_counts(order=self.order)
        widths = [inputs, *[self.width] * (depth - 1), outputs]
        return [Chebyshev(*sizes, rng, self.order) for sizes in pairwise(widths)]


@dataclass(kw_only=True, repr=False, eq=False)
class SpectralNet(NetworkEstimator):
    """Bruna et al. (2014): `depth` layers of learned diagonal filters on the smoothest eigenvectors.

    They are those of the regularised Laplacian, so that small components do not take them all. On another
    graph, each filter weight goes to the eigenvector of the same rank.
    """

    num_eigenvectors: int = 32

    def layers(self, inputs: int, outputs: int, depth: int, rng: np.random.Generator) -> list[Layer]:
        check_counts(num_eigenvectors=self.num_eigenvectors)
        widths = pairwise([inputs, *[self.width] * depth])
        filters = [SpectralFilter(*sizes, rng, self.num_eigenvectors) for sizes in widths]
        return [*filters, Dense(self.width, outputs, rng)]

    def _build(self, inputs: int, outputs: int, depth: int) -> Network:
        return SpectralNetwork(super()._build(inputs, outputs, depth).layers, self.num_eigenvectors)


class Chebyshev(Layer):
    """Σₖ Tₖ(L − I) · rows · weights[k] + bias, where L − I = −S has its spectrum in [−1, 1]."""

    weights: tuple[jax.Array, ...]
    bias: Any

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator, order: int) -> None:
        self.weights = tuple(glorot(rng, inputs, outputs) for _ in range(order + 1))
        self.bias = np.zeros(outputs, np.float32)

    def prepare(self, graph: Neighbourhood, rows: Any) -> Any:
        if isinstance(rows, SparseMatrix):
            return rows
        terms = [rows, -(graph.matrix @ rows)]
        while len(terms) < len(self.weights):
            terms.append(-2 * (graph.matrix @ terms[-1]) - terms[-2])
        return terms

    def __call__(self, graph: Neighbourhood, rows: Any) -> jax.Array:
        if isinstance(rows, list):
            return jnp.hstack(rows) @ jnp.vstack(self.weights) + self.bias
        # Clenshaw's recurrence applies the weights first, so that sparse rows stay sparse.
        current, previous = rows @ self.weights[-1], 0
        for weight in self.weights[-2:0:-1]:
            current, previous = rows @ weight - 2 * (graph.matrix @ current) - previous, current
        return rows @ self.weights[0] - graph.matrix @ current - previous + self.bias


class SpectralNeighbourhood(Neighbourhood):
    eigenvectors: Any  # (size, count), with columns of zeros past what a small graph has


class SpectralFilter(Layer):
    """V diag(1 + gains) Vᵀ · rows · weight, with a filter for each output, plus a dense layer on the rows."""

    own: Dense
    weight: jax.Array
    gains: Any

    def __init__(self, inputs: int, outputs: int, rng: np.random.Generator, num_eigenvectors: int) -> None:
        self.own, self.weight = Dense(inputs, outputs, rng), glorot(rng, inputs, outputs)
        self.gains = np.zeros((num_eigenvectors, outputs), np.float32)

    def __call__(self, graph: Any, rows: Any) -> jax.Array:
        spectrum = graph.eigenvectors.T @ (rows @ self.weight)
        return graph.eigenvectors @ ((1 + self.gains) * spectrum) + self.own(graph, rows)


_eigenvectors: WeakKeyDictionary[Graph, np.ndarray] = WeakKeyDictionary()


class SpectralNetwork(Network):
    num_eigenvectors: int = eqx.field(static=True)

    def neighbourhood(self, graph: Graph) -> Neighbourhood:
        count, vectors = self.num_eigenvectors, _eigenvectors.get(graph)
        if vectors is None or vectors.shape[1] != count:
            vectors = np.zeros((graph.num_nodes, count), np.float32)
            if graph.num_edges:
                found = spectral_embedding(graph, min(count, graph.num_nodes - 1))
                vectors[:, : found.shape[1]] = found
            vectors = _eigenvectors[graph] = normalized_adjacency(graph).enter(vectors)
        plain = Neighbourhood.of(graph)
        return SpectralNeighbourhood(plain.matrix, plain.degrees, vectors)
