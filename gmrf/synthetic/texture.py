"""New columns that vary, and vary together, as much as real ones do at every scale of the graph.

Diffusions of doubling length split a table into bands. Noise is given the real covariance in each band, then the real
values in its own order, and so on in turn, as in the texture synthesis of Heeger and Bergen (1995).
"""

from collections.abc import Callable
from itertools import cycle

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.csgraph import connected_components

from gmrf.graph import Graph
from gmrf.inference import label_propagation
from gmrf.linalg.boundary import boundary
from gmrf.linalg.chebyshev import Polynomial
from gmrf.linalg.operators import product
from gmrf.linalg.padding import bucket
from gmrf.linalg.sparse import sparse_matrix
from gmrf.synthetic.fields import MAX_TIME, heat_coefficients

TIMES = MAX_TIME / 2.0 ** np.arange(10, -1, -1)
NUM_ROUNDS, FREE_ROUNDS = 40, 7  # the first few stay Gaussian
FORGETTING, FILLING_ALPHA, RIDGE = 0.04, 0.99, 1e-6


class Bands:
    """Splits (nodes, columns) values into parts that add up to them, from the roughest to each component's level.

    The diffusion is the Metropolis walk that stays at each node in proportion to its (nodes,) `mass`.
    With the degrees for a mass, that is S.
    """

    def __init__(self, graph: Graph, mass: np.ndarray) -> None:
        W, size, pace = graph.adjacency.tocoo(), graph.num_nodes, graph.degrees / mass
        flows = csr_array((W.data / np.maximum(pace[W.row], pace[W.col]), W.coords), W.shape)
        self.mass, self.rows, scale = mass[:, None] / mass.sum(), bucket(size), diags_array(mass**-0.5)
        symmetric = scale @ (flows + diags_array(mass - flows.sum(axis=1))) @ scale
        walk = sparse_matrix(symmetric, (self.rows, self.rows), differentiable=False)
        self.filters = [Polynomial.of(walk, np.trim_zeros(heat_coefficients(time), "b")) for time in TIMES]
        self.component = connected_components(flows, directed=False)[1]
        shares = mass / np.bincount(self.component, mass)[self.component]
        self.means = csr_array((shares, (self.component, np.arange(size))))

    def __call__(self, values: np.ndarray) -> list[np.ndarray]:
        levels, root = self.levels(values), np.sqrt(self.mass)
        rows = np.pad(root * (values - levels), [(0, self.rows - len(values)), (0, 0)]).astype(np.float32)
        smoothed = [values - levels, *(np.asarray(product(heat, rows))[: len(root)] / root for heat in self.filters)]
        return [*map(np.subtract, smoothed, smoothed[1:]), smoothed[-1], levels]

    def levels(self, values: np.ndarray) -> np.ndarray:
        """At each node, the means of its component."""
        return (self.means @ values)[self.component]

    def covariances(self, parts: list[np.ndarray]) -> list[np.ndarray]:
        """Each part's (columns, columns) share of the covariance of the whole."""
        whole = self.mass * sum(parts)
        return [whole.T @ part for part in parts]


@boundary
def synthesised(
    graph: Graph, real: np.ndarray, realised: Callable[[np.ndarray], np.ndarray], rng: np.random.Generator
) -> np.ndarray:
    """(nodes, columns) scores which, once `realised`, have the bands of the standardised `real` columns.

    Cells that are NaN in `real` are filled from their neighbours, and so are the same cells of each candidate.
    """
    gaps, degrees = np.isnan(real), np.where(graph.degrees > 0, graph.degrees, graph.degrees.mean() or 1)

    def centred(values: np.ndarray) -> np.ndarray:
        return values - values.mean(axis=0, where=~gaps)

    def filled(values: np.ndarray) -> np.ndarray:
        values, root = np.where(gaps, np.nan, values), np.sqrt(degrees)  # S keeps √degree, not a constant
        for column in np.flatnonzero(gaps.any(axis=0)):
            values[:, column] = label_propagation(graph, root * values[:, column], FILLING_ALPHA, rtol=1e-5) / root
        return values

    # Homophily counts every edge alike, and a covariance every node. Rounds take the two views in turn.
    views = [Bands(graph, degrees), Bands(graph, np.ones(graph.num_nodes))]
    targets = [(bands, bands.covariances(bands(filled(centred(real))))) for bands in views]
    unseen, scores = views[0].levels(~gaps) == 0, rng.standard_normal(real.shape)
    # Levels of one size, whatever the component's: in white noise the smallest would take all the extreme values.
    scores += rng.standard_normal(real.shape)[views[0].component] - views[0].levels(scores)
    for turn, (bands, wanted) in zip(range(NUM_ROUNDS), cycle(targets)):
        values = realised(scores) if turn >= FREE_ROUNDS else scores
        parts = bands(centred(values))
        found = bands.covariances(bands(filled(centred(values))) if gaps.any() else parts)
        better = sum(map(np.matmul, parts, map(transport, found, wanted)))
        # Corrections add up in the scores until they change a class or a rank. The last rounds slow down to settle.
        pace = min(1, 2 - 2 * turn / NUM_ROUNDS)
        scores = scores + pace * (better - values + FORGETTING * (values - scores))
        scores -= unseen * bands.levels(scores)  # nothing holds the level of a component with no known cell
    return scores


def transport(found: np.ndarray, wanted: np.ndarray, ridge: float = RIDGE) -> np.ndarray:
    """The map that moves rows with the covariance `found` as little as possible to have the one `wanted`."""
    found, wanted = (matrix + ridge * np.eye(len(matrix)) for matrix in (found, wanted))
    root = _power(wanted, 0.5)
    return root @ _power(root @ found @ root, -0.5) @ root


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values.clip(1e-14) ** exponent @ vectors.T
