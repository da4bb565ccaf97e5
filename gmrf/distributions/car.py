"""The conditional autoregression of spatial statistics, with the arguments of NumPyro's own."""

from functools import lru_cache
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample
from scipy.sparse import csr_array, csr_matrix, issparse

from gmrf.distributions.fields import draw, floats
from gmrf.distributions.normal import along_nodes, field_log_prob
from gmrf.graph import Graph
from gmrf.linalg.boundary import is_traced


class CAR(Distribution):
    """(nodes,) values with precision conditional_precision × (D − correlation × W): D^-½ times a `GraphNormal`.

    An island is independent of the rest, and its degree counts as the mean edge weight.

    Args:
        adj_matrix: a `Graph`, or a symmetric matrix, dense or sparse, with a zero diagonal.
        is_sparse: the form that the `adj_matrix` attribute has. The work is always sparse.
        method: as for `GraphNormal`.
    """

    arg_constraints = {  # noqa: RUF012
        "loc": constraints.real_vector,
        "correlation": constraints.open_interval(-1, 1),
        "conditional_precision": constraints.positive,
    }
    support = constraints.real_vector
    reparametrized_params = ["loc", "correlation", "conditional_precision"]  # noqa: RUF012
    pytree_aux_fields = ("graph", "method", "is_sparse")

    def __init__(
        self,
        loc: Any,
        correlation: Any,
        conditional_precision: Any,
        adj_matrix: Any,
        *,
        is_sparse: bool = False,
        method: str = "auto",
        validate_args: bool | None = None,
    ) -> None:
        self.graph, self.method, self.is_sparse = as_graph(adj_matrix), method, is_sparse
        self.loc = along_nodes(self.graph, loc)
        self.correlation, self.conditional_precision = floats(correlation), floats(conditional_precision)
        shapes = self.loc.shape[:-1], self.correlation.shape, self.conditional_precision.shape
        super().__init__(jnp.broadcast_shapes(*shapes), (self.graph.num_nodes,), validate_args=validate_args)

    @property
    def mean(self) -> jax.Array:
        return jnp.broadcast_to(self.loc, self.shape())

    @property
    def adj_matrix(self) -> Any:
        return csr_matrix(self.graph.to_adjacency()) if self.is_sparse else self.graph.adjacency.toarray()

    @property
    def precision_matrix(self) -> jax.Array:
        """(..., nodes, nodes), dense, and built anew each time."""
        degrees, weights = floats(np.diag(self._root_degrees**2)), floats(self.graph.adjacency.toarray())
        matrix = self.conditional_precision[..., None, None] * (degrees - self.correlation[..., None, None] * weights)
        return jnp.broadcast_to(matrix, self.batch_shape + weights.shape)

    @classmethod
    def infer_shapes(cls, loc: Any, correlation: Any, conditional_precision: Any, adj_matrix: Any) -> tuple[Any, Any]:
        """The batch and event shapes, from those of the arguments."""
        return jnp.broadcast_shapes(loc[:-1], correlation, conditional_precision, adj_matrix[:-2]), adj_matrix[-1:]

    @property
    def _root_degrees(self) -> np.ndarray:
        weights, degrees = self.graph.adjacency.data, self.graph.degrees
        return np.sqrt(np.where(degrees > 0, degrees, weights.mean() if weights.size else 1))

    @jax.jit(static_argnames="sample_shape")
    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        fields = draw(self.graph, self.correlation[..., None], key, sample_shape + self.batch_shape)
        return self.loc + fields / floats(self._root_degrees) / jnp.sqrt(self.conditional_precision)[..., None]

    @validate_sample
    @jax.jit
    def log_prob(self, value: Any) -> jax.Array:
        roots = self._root_degrees
        fields, alphas = (floats(value) - self.loc) * floats(roots), self.correlation[..., None]
        log_jacobian = float(np.log(roots).sum())
        return field_log_prob(self.graph, alphas, self.conditional_precision, fields, self.method) + log_jacobian


def as_graph(matrix: Any) -> Graph:
    """Equal matrices give one and the same graph, so that a model prepares it only the first time it runs."""
    if isinstance(matrix, Graph):
        return matrix
    if is_traced(matrix):
        raise TypeError("The adjacency matrix cannot be traced. Pass a gmrf.Graph, which jit leaves as it is.")
    matrix = matrix if issparse(matrix) else np.asarray(matrix)
    if matrix.ndim != 2 or matrix.shape[0] != matrix.shape[1]:
        raise ValueError(f"The adjacency matrix must be one square matrix, but has shape {matrix.shape}.")
    W = csr_array(matrix, dtype=np.float64)
    return _graph_of(*(np.asarray(array, np.float64).tobytes() for array in (W.data, W.indices, W.indptr)))


@lru_cache(maxsize=8)
def _graph_of(*arrays: bytes) -> Graph:
    data, indices, indptr = map(np.frombuffer, arrays)
    W = csr_array((data.copy(), indices.astype(int), indptr.astype(int)), (len(indptr) - 1,) * 2)
    if abs(W - W.T).max() > 1e-9 * abs(W).max() or W.diagonal().any():
        raise ValueError(
            "The adjacency matrix must be symmetric, with a zero diagonal. Graph.from_adjacency makes it so."
        )
    return Graph.from_adjacency(W)
