"""The residual model as a NumPyro distribution."""

from collections.abc import Mapping
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample

from gmrf.distributions.fields import LOG_TWO_PI, agreement, draw, floats, log_det
from gmrf.graph import Graph
from gmrf.graph.coupling import by_edge_type
from gmrf.graph.operators import normalized_adjacency


class GraphNormal(Distribution):
    """(nodes,) values from 𝒩(loc, Γ⁻¹), Γ = β(I − Σₜ αₜ Sₜ).

    Args:
        alpha: in (−1, 1); an array is a batch. With edge types, it may be a mapping with a value for each.
        beta: positive.
        loc: a number, or (..., nodes).
        method: "exact", "stochastic" or "auto", for the log-determinant. Each makes `log_prob` deterministic.
    """

    arg_constraints = {  # noqa: RUF012
        "alpha": constraints.open_interval(-1, 1),
        "beta": constraints.positive,
        "loc": constraints.real_vector,
    }
    support = constraints.real_vector
    reparametrized_params = ["alpha", "beta", "loc"]  # noqa: RUF012
    pytree_aux_fields = ("graph", "method")

    def __new__(cls, graph: Any = None, alpha: Any = None, *_: Any, **__: Any) -> "GraphNormal":
        return super().__new__(TypedGraphNormal if isinstance(alpha, Mapping | pd.Series) else cls)

    def __init__(
        self,
        graph: Graph,
        alpha: Any,
        beta: Any,
        loc: Any = 0.0,
        *,
        method: str = "auto",
        validate_args: bool | None = None,
    ) -> None:
        self.graph, self.method = graph, method
        if isinstance(self, TypedGraphNormal):
            alpha = jnp.stack(jnp.broadcast_arrays(*map(floats, by_edge_type(graph, alpha))), axis=-1)
        self.alpha = floats(alpha)
        self.beta, self.loc = floats(beta), along_nodes(graph, loc)
        batch_shape = jnp.broadcast_shapes(self._alphas.shape[:-1], self.beta.shape, self.loc.shape[:-1])
        super().__init__(batch_shape, (graph.num_nodes,), validate_args=validate_args)

    @property
    def _alphas(self) -> jax.Array:
        return self.alpha if isinstance(self, TypedGraphNormal) else self.alpha[..., None]

    @property
    def mean(self) -> jax.Array:
        return jnp.broadcast_to(self.loc, self.shape())

    @jax.jit(static_argnames="sample_shape")
    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        fields = draw(self.graph, self._alphas, key, sample_shape + self.batch_shape)
        return self.loc + fields / jnp.sqrt(self.beta)[..., None]

    @validate_sample
    @jax.jit
    def log_prob(self, value: Any) -> jax.Array:
        return field_log_prob(self.graph, self._alphas, self.beta, floats(value) - self.loc, self.method)


class TypedGraphNormal(GraphNormal):
    """What `GraphNormal` is for a mapping. NumPyro learns from the class that α's last axis is not a batch."""

    arg_constraints = GraphNormal.arg_constraints | {
        "alpha": constraints.independent(constraints.open_interval(-1, 1), 1)
    }


def field_log_prob(graph: Graph, alphas: jax.Array, beta: jax.Array, values: jax.Array, method: str) -> jax.Array:
    energy = jnp.sum(values**2, axis=-1) - jnp.sum(alphas * agreement(graph, values, alphas.shape[-1]), axis=-1)
    return (graph.num_nodes * (jnp.log(beta) - LOG_TWO_PI) + log_det(graph, alphas, method) - beta * energy) / 2


def along_nodes(graph: Graph, loc: Any) -> jax.Array:
    """`loc` with a last axis of nodes, or of length 1. A Series is joined by its index."""
    size = normalized_adjacency(graph).num_nodes
    loc = jnp.atleast_1d(floats(np.asarray(graph.align(loc, "loc")) if isinstance(loc, pd.Series) else loc))
    if loc.shape[-1] not in (1, size):
        raise ValueError(f"loc must be a number or have a last axis of {size:,} nodes, but has shape {loc.shape}.")
    return loc
