"""The eigenvalues of N as a quadrature rule, which is all that the attribute model's normaliser needs."""

import numpy as np
from scipy.sparse import csr_array
from scipy.sparse.csgraph import connected_components

from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.latent.curve.exact import MAX_DENSE_NODES
from gmrf.linalg.lanczos import DEPTHS, Lanczos
from gmrf.linalg.spectrum import Spectrum, random_signs

DENSE_BY_DEFAULT = 1200
FIRST_DEPTH = DEPTHS.index(24)


class LaplacianSpectrum:
    """tr f(N) ≈ `weights` @ f(`nodes`): exact for a small graph, and otherwise by stochastic Lanczos quadrature.

    Smooth fields lean on the eigenvalue 0, so it is counted exactly, once for each component.
    """

    def __init__(self, graph: Graph, method: str = "auto", seed: int = 0) -> None:
        adjacency, size = normalized_adjacency(graph), graph.num_nodes
        S = adjacency.to_scipy()
        self._num_zeros, component = connected_components(graph.adjacency, connection="strong")  # needs no transpose
        self.is_exact = method == "exact" or (method == "auto" and size <= DENSE_BY_DEFAULT)
        if self.is_exact:
            if size > MAX_DENSE_NODES:
                raise ValueError(f'The exact fit takes at most {MAX_DENSE_NODES:,} nodes. Use method="auto".')
            self.nodes = np.linalg.eigvalsh(np.diag(graph.degrees > 0) - S.toarray())
            self.nodes[: self._num_zeros], self.weights = 0, np.ones(size)
            return
        mass = np.where(graph.degrees > 0, graph.degrees, 1)
        null = csr_array((np.sqrt(mass / np.bincount(component, mass)[component]), (component, np.arange(size))))
        probes = random_signs(np.random.default_rng(seed), size, 64 if size < 50_000 else 16).astype(np.float32)
        null = null.astype(np.float32)
        probes -= null.T @ (null @ probes)
        self._run, self._level = Lanczos(adjacency.matrix, adjacency.enter(probes)), FIRST_DEPTH
        ones = self._num_zeros - np.count_nonzero(graph.degrees == 0)  # the eigenvalues of S that were removed
        self._size, self._moments = size - self._num_zeros, np.array([-ones, S.data @ S.data - ones])
        self.nodes, self.weights = self._rule(self._level)

    def _rule(self, level: int) -> tuple[np.ndarray, np.ndarray]:
        nodes, weights = self._run.quadrature(DEPTHS[level])
        nodes, weights = Spectrum(nodes.clip(-1, 1), weights, self._moments).pooled(self._size)
        return np.append(1 - nodes, 0), np.append(weights, self._num_zeros)

    def deepen_for(self, omega: float) -> bool:
        """Refine the rule until log det(I + ωN) has settled, and say whether it changed."""
        if self.is_exact:
            return False
        start = self._level
        while self._level + 1 < len(DEPTHS):
            nodes, weights = self._rule(self._level + 1)
            change = weights @ np.log1p(omega * nodes) - self.weights @ np.log1p(omega * self.nodes)
            if abs(change) < 1e-3 * np.sqrt(weights.sum()):
                break
            self._level, self.nodes, self.weights = self._level + 1, nodes, weights
        return self._level > start
