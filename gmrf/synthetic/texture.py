"""New columns that vary, and vary together, as much as real ones do at every scale of the graph.

Diffusions of doubling length split a table into bands. Noise is given the real covariance in each band, then the real
values in its own order, and so on in turn, as in the texture synthesis of Heeger and Bergen (1995).
"""

from collections.abc import Callable

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.inference import label_propagation
from gmrf.linalg.boundary import boundary
from gmrf.linalg.chebyshev import Polynomial
from gmrf.linalg.operators import product
from gmrf.synthetic.fields import MAX_TIME, heat_coefficients

TIMES = MAX_TIME / 2.0 ** np.arange(10, -1, -1)
NUM_ROUNDS, FREE_ROUNDS, RIDGE = 40, 7, 1e-6
FILLING_ALPHA = 0.99
FEEDBACK = 0.9  # of what rounding to the real values took away; without it, classes stay too speckled


class Bands:
    """Splits (nodes, columns) values into parts that add up to them, from the roughest to each component's level."""

    def __init__(self, graph: Graph) -> None:
        self.adjacency, degrees = normalized_adjacency(graph), graph.degrees
        self.weights = np.where(degrees > 0, degrees, degrees.mean() or 1)[:, None]
        self.component = connected_components(graph.adjacency, directed=False)[1]
        shares = self.weights[:, 0] / np.bincount(self.component, self.weights[:, 0])[self.component]
        self.levels = csr_array((shares, (self.component, np.arange(graph.num_nodes))))

    def __call__(self, values: np.ndarray) -> list[np.ndarray]:
        levels = (self.levels @ values)[self.component]
        # Under S it is √degree times a constant that is smooth.
        root = np.sqrt(self.weights)
        rows = self.adjacency.enter(root * (values - levels))
        filters = (Polynomial.of(self.adjacency.matrix, np.trim_zeros(heat_coefficients(time), "b")) for time in TIMES)
        smoothed = [values - levels, *(self.adjacency.leave(product(heat, rows)) / root for heat in filters)]
        return [*map(np.subtract, smoothed, smoothed[1:]), smoothed[-1], levels]

    def covariances(self, values: np.ndarray, parts: list[np.ndarray]) -> np.ndarray:
        weighted = (values * self.weights / self.weights.sum()).T
        return np.array([weighted @ part for part in parts])


@boundary
def synthesised(
    graph: Graph, real: np.ndarray, realised: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """(nodes, columns) scores which, once `realised`, have the bands of the standardised `real` columns.

    Cells that are NaN in `real` are filled from their neighbours, and so are the same cells of each candidate.
    """
    bands, gaps = Bands(graph), np.isnan(real)

    def filled(values: np.ndarray) -> np.ndarray:
        root = np.sqrt(bands.weights)
        values = np.where(gaps, np.nan, root * (values - values.mean(axis=0, where=~gaps)))
        for column in np.flatnonzero(gaps.any(axis=0)):
            values[:, column] = label_propagation(graph, values[:, column], FILLING_ALPHA, rtol=1e-5)
        return values / root

    real = filled(real)
    wanted, scores = bands.covariances(real, bands(real)), rng.standard_normal(real.shape)
    closest, best = np.inf, scores
    for turn in range(NUM_ROUNDS):
        values = realised(scores) if turn >= FREE_ROUNDS else scores
        parts, seen = bands(values - values.mean(axis=0, where=~gaps)), filled(values)
        found = bands.covariances(seen, bands(seen) if gaps.any() else parts)
        maps = np.array(list(map(transport, found, wanted)))
        better = sum(map(np.matmul, parts, maps))
        distance = np.linalg.norm(maps - np.eye(real.shape[1]))
        if turn >= FREE_ROUNDS and distance < closest:
            closest, best = distance, scores
        # The bands weigh nodes by their degrees, and plain covariances do not.
        better = better @ transport(*(np.atleast_2d(np.cov(table.T)) for table in (filled(better), real)))
        scores = better + FEEDBACK * (scores - values)
    return best


def transport(found: np.ndarray, wanted: np.ndarray, ridge: float = RIDGE) -> np.ndarray:
    """The map that moves rows with the covariance `found` as little as possible to have the one `wanted`."""
    found, wanted = (matrix + ridge * np.eye(len(matrix)) for matrix in (found, wanted))
    root = _power(wanted, 0.5)
    return root @ _power(root @ found @ root, -0.5) @ root


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(1e-14) ** exponent @ vectors.T
