"""What the members read of the graph and the features. No label is ever seen."""

from functools import cached_property
from typing import Any

import numpy as np
from scipy import linalg, sparse
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

from gmrf.estimators.default.diffusion import filtered, polynomial, smoothed
from gmrf.estimators.default.inputs import chunks, commonest_types
from gmrf.estimators.features import dense
from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency

NARROW, COMPONENTS, SPARSE_COMPONENTS = 48, 16, 6
LONG_AXES = 20_000  # columns, past which their principal axes are too dear to hold
TOLERANCE = 1e-3


class Terrain:
    """A graph's ways of averaging, and its features in the forms that the members need.

    Args:
        features: (nodes, width) dense and standardised; or, if they are many and mostly zero, sparse.
        width: the most columns to keep. More are replaced by their principal components.

    Attributes:
        own: (nodes, width) centred features, with a mean square of 1 for a row.
        counts: the sparse features that are never negative, if there are any.
    """

    def __init__(self, graph: Graph, features: Any, width: int, seed: int) -> None:
        self.graph, self.seed, self.is_sparse = graph, seed, sparse.issparse(features)
        self.degrees = graph.adjacency.sum(axis=1) / (graph.adjacency.data.mean() if graph.num_edges else 1)
        self.walk = _walk(graph.adjacency)
        self.walks_by_type = {kind: _walk(graph.adjacency_by_type[kind]) for kind in commonest_types(graph)}

        self.counts = _counts(features) if self.is_sparse else None
        rows = normalize(features) if self.is_sparse else features
        rows = _components(rows, width, seed) if rows.shape[1] > width else rows
        self.own = centred(dense(rows))

    @property
    def has_features(self) -> bool:
        return bool(self.narrow.any())

    @cached_property
    def narrow(self) -> np.ndarray:
        """The features, or their first few principal components; and the size of a row of counts, which they lack."""
        count = SPARSE_COMPONENTS if self.is_sparse else COMPONENTS
        columns = self.own if self.own.shape[1] <= NARROW else _components(self.own, count, self.seed)
        return columns if self.counts is None else np.column_stack([columns, np.log1p(self.counts.sum(axis=1))])

    def mean(self, values: np.ndarray, walk: Any = None) -> np.ndarray:
        """The weighted mean of (nodes, ...) values over each node's neighbours, and 0 if it has none."""
        return ((self.walk if walk is None else walk) @ values.reshape(len(values), -1)).reshape(values.shape)

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """S `values`, which grows with the root of the number of neighbours that agree."""
        root = np.sqrt(self.degrees, dtype=np.float32).reshape(-1, *[1] * (values.ndim - 1))
        return root * self.mean(values / np.where(root > 0, root, 1))

    def spread(self, values: np.ndarray, kind: str, time: float, is_mean: bool = False) -> np.ndarray:
        """A function of S, or else of D⁻¹W, times `values`."""
        given = normalized_adjacency(self.graph), polynomial(kind, time, TOLERANCE), values.reshape(len(values), -1)
        return (smoothed if is_mean else filtered)(*given).reshape(values.shape)

    @cached_property
    def position(self) -> np.ndarray:
        """(nodes, 2) standardised: the log degree, and its mean over the neighbours."""
        level = np.log1p(self.degrees, dtype=np.float32)
        columns = np.column_stack([level, self.mean(level)])
        return (columns - columns.mean(axis=0)) / columns.std(axis=0).clip(0.3)


def centred(columns: np.ndarray) -> np.ndarray:
    """In place: each column has mean 0, and a row has a mean square of 1."""
    columns -= columns.mean(axis=0, dtype=float)
    size = np.sqrt(np.einsum("ij,ij->", columns, columns, dtype=float) / len(columns))
    columns /= size if size > 1e-6 else np.inf
    return columns


def _counts(features: sparse.csr_array) -> sparse.csr_array | None:
    columns = np.delete(np.arange(features.shape[1]), features.indices[features.data < 0])
    return counts if (counts := features[:, columns]).nnz else None


def _walk(weights: sparse.csr_array) -> sparse.csr_array:
    return sparse.csr_array(normalize(weights, "l1"), dtype=np.float32)


def _components(rows: Any, count: int, seed: int) -> np.ndarray:
    if sparse.issparse(rows) and rows.shape[1] > max(rows.shape[0], LONG_AXES):
        return _components_by_gram(rows, count, seed)
    return rows @ randomized_svd(rows, min(count, rows.shape[0]), n_iter=2, transpose=False, random_state=seed)[2].T


def _components_by_gram(rows: sparse.csr_array, count: int, seed: int) -> np.ndarray:
    """Subspace iteration on rows · rowsᵀ, which never holds more than a few axes of hashed columns."""

    def image(basis: np.ndarray) -> np.ndarray:
        return np.hstack([rows @ (rows.T @ basis[:, part]) for part in chunks(basis.shape[1], rows.shape[1])])

    basis = np.random.default_rng(seed).standard_normal((rows.shape[0], count + 10), np.float32)
    for _ in range(3):
        basis = linalg.qr(image(basis), mode="economic")[0]
    values, vectors = linalg.eigh(basis.T @ image(basis))
    return basis @ (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, :count]
