"""The terms of the marginal likelihood for every α at once, from Lanczos runs on S and on S_UU.

Krylov spaces do not change under a shift, so one pass over the graph serves the whole range of α.
"""

from collections.abc import Callable
from functools import cache, partial

import jax
import numpy as np

from gmrf.graph.operators import NormalizedAdjacency
from gmrf.latent.curve.terms import Terms, log_one_minus, schur_quadratic
from gmrf.linalg.blocks import Block, principal_block
from gmrf.linalg.curve import ALPHAS, integrate
from gmrf.linalg.lanczos import Lanczos, resolvent
from gmrf.linalg.operators import Masked
from gmrf.linalg.padding import SMALL, bucket
from gmrf.linalg.sparse import SparseMatrix
from gmrf.linalg.spectrum import SpectrumProbe, random_signs

FEW_LABELS = 0.12  # below this share, the two log-determinants cancel too well to be estimated apart
MAX_PROBED_LABELS = 100_000  # probing the labels stores depth × probes numbers for each


def batch_size(adjacency: NormalizedAdjacency, wanted: int) -> int:
    """How many probes to run at once. On a small graph, many cost no more than a few."""
    return wanted if adjacency.size > 2 * SMALL else 32


class StochasticTerms:
    """Estimates of `Terms` at `ALPHAS`, as deep and with as many probes as the caller asks for.

    `known` is (nodes, columns), zero where not `observed`. It may have no columns. Probes come a `batch` at a time.
    """

    def __init__(
        self, adjacency: NormalizedAdjacency, observed: np.ndarray, known: np.ndarray, seed: int, batch: int = 16
    ) -> None:
        self._rng = np.random.default_rng(seed)
        self._batch = batch_size(adjacency, batch)
        self.num_labels, self.num_probes = int(observed.sum()), 0
        hidden = principal_block((adjacency.matrix,), adjacency.enter(~observed[:, None]))
        few = self.num_labels < min(FEW_LABELS * len(observed), MAX_PROBED_LABELS)
        self._log_det = _LabelProbes(adjacency, observed) if few else _GraphProbes(adjacency, hidden)
        self.is_exhaustive = few and self.num_labels <= 4 * self._batch
        if self.is_exhaustive:  # one probe for each label leaves no Monte Carlo error
            for first in range(0, self.num_labels, self._batch):
                self._log_det.add(np.eye(self.num_labels, self._batch, -first, np.int8))
            self.num_probes = self.num_labels
        else:
            self.add_probes(1)

        self._known = known
        if known.shape[1]:
            neighbours, pull = _neighbours_and_pull(adjacency.matrix, hidden, adjacency.enter(known))
            self._neighbours, self._residual_run = adjacency.leave(neighbours), Lanczos(hidden.matrices[0], pull)

    def add_probes(self, total: float) -> None:
        """Add batches of probes until there are at least `total`."""
        while self.num_probes < total and not self.is_exhaustive:
            self._log_det.add(random_signs(self._rng, self._log_det.rows, self._batch))
            self.num_probes += self._batch

    def at_depth(self, depth: int) -> Terms:
        log_det = self._log_det.estimates(depth)
        if self.is_exhaustive:
            log_det = log_det.sum(axis=0, keepdims=True)
        if not self._known.shape[1]:
            return Terms(log_det, np.empty((0, len(ALPHAS))))
        nodes, weights = self._residual_run.quadrature(depth)
        inner = np.einsum("ck,cka->ca", weights, resolvent(nodes, ALPHAS))
        return Terms(log_det, schur_quadratic(self._known, self._neighbours, inner))


@jax.jit
def _neighbours_and_pull(S: SparseMatrix, hidden: Block, known: jax.Array) -> tuple[jax.Array, jax.Array]:
    neighbours = S @ known
    return neighbours, hidden.restrict(neighbours)


class _GraphProbes:
    """log det Γ − log det Γ_UU, with the same probes for both."""

    def __init__(self, adjacency: NormalizedAdjacency, hidden: Block) -> None:
        self.rows, self._enter = bucket(adjacency.num_nodes), adjacency.enter_random
        self._whole = SpectrumProbe(Block((adjacency.matrix,), self._enter(np.c_[: self.rows] < adjacency.num_nodes)))
        self._hidden = SpectrumProbe(hidden) if hidden.mask.any() else None

    def add(self, signs: np.ndarray) -> None:
        rows = self._enter(signs)
        for probe in filter(None, [self._whole, self._hidden]):
            probe.add(rows)

    def estimates(self, depth: int) -> np.ndarray:
        spectrum = self._whole.spectrum(depth)
        return (spectrum - self._hidden.spectrum(depth) if self._hidden else spectrum).traces(log_one_minus)


class _LabelProbes:
    """log det Q as the integral over α of tr(Q⁻¹ Q′), with probes z on the labelled nodes alone.

    Q⁻¹z = z + α S_L· Γ⁻¹ z comes from a run on S, and Q z = z − α S_LL z − α² S_LU Γ_UU⁻¹ S_UL z from a run on
    S_UU. The variance for each probe is about the Fisher information, however few the labels are.
    """

    def __init__(self, adjacency: NormalizedAdjacency, observed: np.ndarray) -> None:
        self._adjacency, self._observed, self.rows = adjacency, observed, int(observed.sum())
        self._hidden = Block((Masked(adjacency.matrix, mask := adjacency.enter(~observed[:, None])),), mask)
        self._observer = adjacency.rows_of(np.flatnonzero(observed))
        self._batches: list[Callable[[int], np.ndarray]] = []

    def add(self, signs: np.ndarray) -> None:
        by_node = np.zeros((len(self._observed), signs.shape[1]), np.float32)
        by_node[self._observed] = signs
        S, probes = self._adjacency.matrix, self._adjacency.enter(by_node)
        neighbours, pull = _neighbours_and_pull(S, self._hidden, probes)
        whole, hidden = Lanczos(S, probes, self._observer), Lanczos(self._hidden.matrices[0], pull, self._observer)
        adjacent = self._adjacency.leave(neighbours)[self._observed]
        self._batches.append(cache(partial(_slopes, signs, adjacent, whole, hidden)))

    def estimates(self, depth: int) -> np.ndarray:
        return integrate(np.vstack([slopes(depth) for slopes in self._batches]))


def _slopes(signs: np.ndarray, adjacent: np.ndarray, whole: Lanczos, hidden: Lanczos, depth: int) -> np.ndarray:
    """(probes, alphas) values of (Q⁻¹z) · (Q′z), from the probes z, S_LL z and the two runs."""
    inverse = whole.observe(lambda nodes: ALPHAS * resolvent(nodes, ALPHAS), depth)
    change = hidden.observe(lambda nodes: ALPHAS * (R := resolvent(nodes, ALPHAS)) * (1 + R), depth)
    return -np.array(
        [
            np.einsum("al,al->a", z + left[:, : len(z)], pull + right[:, : len(z)], dtype=np.float64)
            for z, pull, left, right in zip(signs.T, adjacent.T, inverse, change, strict=True)
        ]
    )
