"""What the distributions share: the energy, normaliser and draws of fields with precision I − Σₜ αₜ Sₜ.

Nodes run along the last axis of values, and edge types along the last axis of `alphas`.
"""

from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.graph import Graph
from gmrf.graph.coupling import field_precision
from gmrf.graph.operators import normalized_adjacency
from gmrf.latent.field_draws import field_draws
from gmrf.learning.log_det import log_det_curve
from gmrf.learning.typed_log_det import TypedLogDet
from gmrf.linalg.boundary import boundary
from gmrf.linalg.solver import Solver

LOG_TWO_PI = float(np.log(2 * np.pi))

_log_dets: WeakKeyDictionary[Graph, dict[tuple[str, bool], Any]] = WeakKeyDictionary()


def log_det(graph: Graph, alphas: jax.Array, method: str) -> jax.Array:
    """log det(I − Σₜ αₜ Sₜ). The work on the graph is done once, however often a model is run."""
    is_typed = alphas.shape[-1] > 1
    function = _prepared_log_det(graph, method, is_typed)
    return jnp.vectorize(function, signature="(t)->()")(alphas) if is_typed else function(alphas[..., 0])


@boundary
def _prepared_log_det(graph: Graph, method: str, is_typed: bool) -> Any:
    known = _log_dets.setdefault(graph, {})
    if (method, is_typed) not in known:
        known[method, is_typed] = (
            TypedLogDet(normalized_adjacency(graph), np.ones(graph.num_nodes, bool), method, seed=0)
            if is_typed
            else log_det_curve(graph, method=method)
        )
    return known[method, is_typed]


def agreement(graph: Graph, values: jax.Array, num_types: int = 1) -> jax.Array:
    """(..., types) xᵀSₜx for (..., nodes) values x."""
    if values.shape[-1] != graph.num_nodes:
        raise ValueError(f"The graph has {graph.num_nodes:,} nodes, but the value has {values.shape[-1]:,}.")
    if not values.size:
        return jnp.zeros((*values.shape[:-1], num_types), values.dtype)
    columns = values.reshape(-1, graph.num_nodes).T
    return _agreement(graph, num_types, columns).T.reshape(*values.shape[:-1], num_types)


def _neighbours(graph: Graph, num_types: int, columns: jax.Array) -> jax.Array:
    adjacency = normalized_adjacency(graph)
    matrices = adjacency.matrices(num_types)
    return jnp.stack([adjacency.leave(matrix @ adjacency.enter(columns)) for matrix in matrices])


@partial(jax.custom_jvp, nondiff_argnums=(0, 1))
def _agreement(graph: Graph, num_types: int, columns: jax.Array) -> jax.Array:
    return jnp.sum(columns * _neighbours(graph, num_types, columns), axis=1)


@_agreement.defjvp
def _agreement_jvp(graph: Graph, num_types: int, primals: Any, tangents: Any) -> Any:
    # S is symmetric, so one product gives both the value and the gradient.
    products = _neighbours(graph, num_types, primals[0])
    return jnp.sum(primals[0] * products, axis=1), 2 * jnp.sum(tangents[0] * products, axis=1)


def draw(graph: Graph, alphas: jax.Array, key: jax.Array, shape: tuple[int, ...]) -> jax.Array:
    """(*shape, nodes) independent draws."""
    if not np.prod(shape):
        return jnp.zeros((*shape, graph.num_nodes), alphas.dtype)
    num_types = alphas.shape[-1]
    alphas = jnp.broadcast_to(alphas, (*shape, num_types)).reshape(-1, num_types).T
    return jnp.asarray(field_draws(graph, alphas, key)).T.reshape(*shape, graph.num_nodes)


def neighbours(graph: Graph, values: jax.Array) -> jax.Array:
    """Sx for (..., nodes) values x."""
    return _neighbours(graph, 1, values.reshape(-1, graph.num_nodes).T)[0].T.reshape(values.shape)


def solved(graph: Graph, alphas: jax.Array, values: jax.Array) -> jax.Array:
    """(I − αS)⁻¹x for (..., nodes) values x, and one α for each."""
    adjacency, alphas = normalized_adjacency(graph), jnp.broadcast_to(alphas, values.shape[:-1]).reshape(1, -1)
    rows = Solver("Sampling")(field_precision(graph, alphas), adjacency.enter(values.reshape(-1, graph.num_nodes).T))
    return adjacency.leave(rows).T.reshape(values.shape)


def floats(values: Any) -> jax.Array:
    return jnp.asarray(values, jnp.result_type(float))
