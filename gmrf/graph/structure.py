"""Features of nodes that come from the graph alone."""

import numpy as np
from scipy.sparse import csr_array, diags_array
from scipy.sparse.linalg import LinearOperator, eigsh

from gmrf.graph.graph import Graph


def triangle_counts(graph: Graph) -> np.ndarray:
    """(nodes,) numbers of triangles through each node, whatever their weights."""
    # Pointing each edge at its end of higher degree keeps hubs from making the products dense.
    rank = np.argsort(np.argsort(np.diff(graph.adjacency.indptr), kind="stable"))
    pairs = graph.edges()
    pairs = np.where((rank[pairs[:, 0]] < rank[pairs[:, 1]])[:, None], pairs, pairs[:, ::-1])
    upward = csr_array((np.ones(len(pairs)), pairs.T), graph.adjacency.shape)
    low_to_high, middle_to_high = (upward @ upward) * upward, (upward.T @ upward) * upward
    return (low_to_high.sum(axis=1) + low_to_high.sum(axis=0) + middle_to_high.sum(axis=1)).astype(np.int64)


def spectral_embedding(graph: Graph, dimensions: int) -> np.ndarray:
    """(nodes, dimensions) leading eigenvectors of the regularised S (Chaudhuri, Chung and Tsiatas, 2012).

    Joining all pairs weakly, by the mean degree in all, keeps small components from taking every vector.
    """
    size, spread = graph.num_nodes, graph.degrees.mean() or 1.0
    if not 0 < dimensions < size:
        raise ValueError(f"dimensions must lie between 1 and {size - 1}, not {dimensions}.")
    scale = (graph.degrees + spread) ** -0.5
    S = diags_array(scale) @ graph.adjacency @ diags_array(scale)
    operator = LinearOperator(S.shape, lambda x: S @ x + spread / size * scale * (scale @ x), dtype=float)
    vectors = eigsh(operator, dimensions, which="LA", tol=1e-6, v0=np.random.default_rng(0).normal(size=size))[1]
    return vectors[:, ::-1]
