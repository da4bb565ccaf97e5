"""What the model reads from a graph and its features: blocks of columns, and views of the edges."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.utils.extmath import randomized_svd

from gmrf.estimators.data import NodeData
from gmrf.estimators.default.columns import sparse_rows
from gmrf.estimators.default.diffusion import NEIGHBOURS, polynomial, smoothed
from gmrf.estimators.default.fields import Field, View, by_view
from gmrf.estimators.features import dense
from gmrf.graph import Graph
from gmrf.graph.operators import NormalizedAdjacency, inverse_root, normalized_adjacency
from gmrf.graph.wild_values import reported
from gmrf.linalg.fill import factor_seconds

MAX_WIDTH = 256  # more features than this are smoothed through their principal components
MAX_BLOCK_CELLS = 32_000_000
MAX_EDGE_TYPES = 4
FLOAT64_NODES = 500  # up to here, float32 would save no time
REACHES = {"near": 2, "far": 8, "distant": 60}  # the times of the heat kernels that average the features
CHUNK = 1 << 22  # cells

Columns = dict[str, Any]


@dataclass(frozen=True)
class Inputs:
    """Everything that the covariance depends on. No label is ever seen.

    Attributes:
        columns: (nodes, width) blocks. "own" has the features or their principal components, and "tamed" the
            same with long tails drawn in. "neighbours" and the `REACHES` average the tamed ones along the
            graph. "wide" has all the features, if there are too many for "own". "known" has the variances
            of the labels' known errors.
        views: "graph"; "alike", whose edges are stronger between nodes with similar features; "type k", with
            the edges of one type; and "flipped k", with all edges but that type's sign reversed.
    """

    columns: Columns
    views: dict[str, View]
    num_training: int

    @classmethod
    def build(cls, training: NodeData, other: NodeData | None = None, unit: float = 1.0) -> "Inputs":
        """For the training nodes, followed by those of any other graph. Only the former set the scales.

        Known errors are measured in this `unit`.
        """
        parts = [training] if other is None else [training, other]
        graph = training.graph if other is None else side_by_side(training.graph, other.graph)
        adjacency, size = normalized_adjacency(graph), training.graph.num_nodes
        dtype = np.float64 if graph.num_nodes <= FLOAT64_NODES else np.float32

        columns = _features(parts, dtype)
        tamed = columns["tamed"]
        steps = {"neighbours": NEIGHBOURS} | {name: polynomial("agree", time) for name, time in REACHES.items()}
        for name, coefficients in steps.items():
            columns[name] = _rescaled(smoothed(adjacency, coefficients, tamed), size, "wide" in columns)

        views = {"graph": View(adjacency, dtype)}
        if tamed.shape[1] and training.graph.num_edges:
            views["alike"] = View(_reweighted(adjacency, _alike(graph.adjacency, tamed, size)), dtype)
        kinds = commonest_types(training.graph)
        for place, kind in enumerate(kinds):
            views[f"type {place}"] = View(_reweighted(adjacency, graph.adjacency_by_type[kind]), dtype)
            if place or len(kinds) > 2:  # of two types, flipping one is flipping the other and then S
                flipped = graph.adjacency - 2 * graph.adjacency_by_type[kind]
                views[f"flipped {place}"] = View(replace(adjacency, weights=flipped, parts=()), dtype)

        log_degree = -2 * np.log(views["graph"].scale[:, None].astype(float))
        log_degree -= log_degree[:size].mean()
        columns["one"] = np.ones((graph.num_nodes, 1), dtype)
        columns["degree"] = (log_degree / max(log_degree[:size].std(), 0.3)).astype(dtype)
        columns["root degree"] = np.exp(log_degree / 2).astype(dtype)
        # An error of 0 is still a known one.
        errors = [
            np.zeros(part.graph.num_nodes)
            if part.noise_std is None
            else part.noise_std.clip(1e-9 * unit) * part.observed
            for part in parts
        ]
        columns["known"] = (np.concatenate(errors)[:, None] / unit) ** 2
        return cls(columns, views, size)

    @cached_property
    def is_map(self) -> bool:
        """Whether the training graph's factor costs about as much as its entries do, as a planar graph's does."""
        size, W = self.num_training, self.adjacency.weights
        W = W if size == self.num_nodes else W[:size, :size]
        return factor_seconds(W, 1) - factor_seconds(W, 0) < 4e-7 * W.nnz + 1e-3 and np.diff(W.indptr).max() < 200

    @property
    def has_training_edges(self) -> bool:
        return bool(self.adjacency.weights.indptr[self.num_training])

    @property
    def num_nodes(self) -> int:
        return len(self.columns["one"])

    @property
    def adjacency(self) -> NormalizedAdjacency:
        """That of the plain graph. Every view has the same rows on the device."""
        return self.views["graph"].adjacency

    def at(self, nodes: Any) -> Columns:
        return {name: block[nodes] for name, block in self.columns.items()}

    def covariances(
        self, fields: tuple[Field, ...], rows: np.ndarray, columns: np.ndarray, region: Any = None
    ) -> tuple[tuple[Field, ...], np.ndarray, np.ndarray]:
        """`View.covariances`, for fields that are listed view by view."""
        parts = [
            self.views[view].covariances([fields[place] for place in places], rows, columns, region)
            for view, places in by_view(fields).items()
        ]
        levelled, blocks, variances = zip(*parts, strict=True)
        return tuple(field for part in levelled for field in part), np.vstack(blocks), np.vstack(variances)


def commonest_types(graph: Graph) -> list[Any]:
    """The edge types that get weights of their own; none, unless there are several to tell apart."""
    by_type = graph.adjacency_by_type
    return sorted(by_type, key=lambda kind: -by_type[kind].nnz)[:MAX_EDGE_TYPES] if len(by_type) > 1 else []


def chunks(count: int, width: int) -> list[slice]:
    """Slices of `count` rows, few enough at a time for temporary arrays of this width to stay small."""
    step = max(1, CHUNK // max(width, 1))
    return [slice(start, start + step) for start in range(0, count, step)]


def _features(parts: list[NodeData], dtype: Any) -> Columns:
    training, size = parts[0], parts[0].graph.num_nodes
    width = int(np.clip(MAX_BLOCK_CELLS // size, 16, MAX_WIDTH))
    if training.features.shape[1] <= width:
        own = _rescaled(np.vstack([dense(part.features) for part in parts], dtype=dtype), size)
        low, middle, high = np.quantile(own[:size], [0.25, 0.5, 0.75], axis=0).astype(dtype)
        spread = np.where(high - low > 0.01, high - low, 1)
        return {"own": own, "tamed": _rescaled(np.arcsinh((own - middle) / spread), size)}

    if (wide := sparse_rows(parts)) is None:
        wide = np.vstack([dense(part.features) for part in parts], dtype=dtype)
    wide = wide.astype(dtype, copy=False)
    wide = wide / dtype(np.sqrt((wide[:size] ** 2).sum() / size) or 1)
    directions = randomized_svd(wide[:size], min(width, size), n_iter=3, transpose=False, random_state=0)[2]
    own = _rescaled(wide @ directions.T, size, together=True)
    return {"wide": wide, "own": own, "tamed": own}


def _rescaled(block: np.ndarray, size: int, together: bool = False) -> np.ndarray:
    """In place: mean 0 and variance 1 over the first rows, for each column or on average."""
    block -= block[:size].mean(axis=0, dtype=float)
    variances = np.einsum("ij,ij->j", block[:size], block[:size], dtype=float) / size
    variances = variances.mean() if together else variances
    block /= np.sqrt(np.where(variances > 1e-9, variances, np.inf))
    return block


def _alike(weights: sparse.csr_array, features: np.ndarray, size: int) -> sparse.csr_array:
    """Each weight over 0.2 + the squared jump in the features along the edge, relative to the usual jump."""
    tails, heads = weights.tocoo().coords
    parts, count = chunks(len(tails), features.shape[1]), weights.indptr[size]

    def squares(part: slice) -> np.ndarray:
        return (features[tails[part]] - features[heads[part]]) ** 2

    usual = sum(squares(part)[tails[part] < size].sum(axis=0, dtype=float) for part in parts) / count
    inverse = 1 / np.where(usual > 1e-9, usual, np.inf) / len(usual)
    jumps = np.concatenate([np.einsum("ij,j->i", squares(part), inverse) for part in parts])
    return sparse.csr_array((weights.data / (0.2 + jumps.clip(max=50)), heads, weights.indptr), weights.shape)


def _reweighted(adjacency: NormalizedAdjacency, weights: sparse.csr_array) -> NormalizedAdjacency:
    return replace(adjacency, weights=weights, scale=inverse_root(weights.sum(axis=1)), parts=())


def side_by_side(first: Graph, second: Graph) -> Graph:
    """One graph of both, with the second's mean weight brought to the first's."""
    if len(first.edge_types) > 1 and second.num_edges:
        if not set(second.edge_types) & set(first.edge_types):
            raise ValueError(
                f"The model was fitted with edge types {list(first.edge_types)}, and this graph has none of them."
            )
        if new := [kind for kind in second.edge_types if kind not in first.edge_types]:
            reported([f"The fit never saw the edge types {new}, so those count as edges of no type."])
    means = [graph.adjacency.data.mean() if graph.num_edges else 1.0 for graph in (first, second)]

    def joined(left: sparse.csr_array, right: sparse.csr_array) -> sparse.csr_array:
        return sparse.block_diag([left, right * (means[0] / means[1])], "csr")

    empty = sparse.csr_array(second.adjacency.shape)
    by_type = {
        kind: joined(weights, second.adjacency_by_type.get(kind, empty))
        for kind, weights in first.adjacency_by_type.items()
    }
    return replace(Graph.from_adjacency(joined(first.adjacency, second.adjacency)), adjacency_by_type=by_type)
