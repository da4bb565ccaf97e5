"""Noise whose covariance is the precision I − Σₜ αₜ Sₜ, so that one solve turns it into a draw.

Give E the row √(|αₜ| w) (eᵢ/√dᵢ − sign(αₜ) eⱼ/√dⱼ) for each edge. Then the precision is EᵀE + diag(1 − diag EᵀE),
and the noise takes one normal variate an edge and one a node (Papandreou and Yuille, 2010).
"""

from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import csc_array, triu

from gmrf.graph import Graph
from gmrf.graph.operators import NormalizedAdjacency, normalized_adjacency
from gmrf.linalg.padding import bucket
from gmrf.linalg.sparse import SparseMatrix, sparse_matrix
from gmrf.models import edge_parts


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Incidence:
    """The edges of one type. Each end is a (rows, edges) matrix with entries √(w/d)."""

    ends: tuple[SparseMatrix, ...]
    share: Any  # (rows, 1): how much of a node's degree is of this type


_prepared: WeakKeyDictionary[Graph, dict[int, tuple[Incidence, ...]]] = WeakKeyDictionary()


def incidences(graph: Graph, num_types: int) -> tuple[Incidence, ...]:
    """One for all edges, or one for each type, on the rows of `normalized_adjacency(graph)`. Prepared once."""
    known = _prepared.setdefault(graph, {})
    if num_types not in known:
        known[num_types] = tuple(map(_incidence, edge_parts(normalized_adjacency(graph), num_types)))
    return known[num_types]


def _incidence(part: NormalizedAdjacency) -> Incidence:
    edges = triu(part.weights, format="coo")
    shape = part.size, bucket(max(edges.nnz, 4 * min(part.size, 1024)))

    def end(nodes: np.ndarray) -> SparseMatrix:
        entries = np.sqrt(edges.data) * part.scale[nodes], part.slots[nodes], np.arange(edges.nnz + 1)
        # Nothing differentiates this product, so it needs no transposed copy.
        return sparse_matrix(csc_array(entries, (part.size, edges.nnz)), shape, symmetric=True)

    return Incidence(
        tuple(map(end, edges.coords)), part.enter(part.weights.sum(axis=1) * part.scale**2)[:, None]
    )


def random_key(rng: np.random.Generator) -> jax.Array:
    bits = jax.device_put(rng.integers(2**32, size=2, dtype=np.uint32))
    return jax.random.wrap_key_data(bits, impl="threefry2x32")


@jax.jit
def precision_noise(incidences: tuple[Incidence, ...], alphas: jax.Array, key: jax.Array) -> jax.Array:
    """(rows, columns) noise, independent between columns, for (types, columns) `alphas` in [−1, 1]."""
    rows = len(incidences[0].share)
    sizes = [rows] + [incidence.ends[0].shape[1] for incidence in incidences]
    variates = jax.random.normal(key, (sum(sizes), alphas.shape[1]), jnp.float32)
    at_nodes, *at_edges = jnp.split(variates, np.cumsum(sizes[:-1]))
    noise, left_over = jnp.zeros((), alphas.dtype), jnp.ones((), alphas.dtype)
    for incidence, alpha, at_edge in zip(incidences, alphas, at_edges, strict=True):
        heads, tails = (end @ at_edge for end in incidence.ends)
        noise += jnp.sqrt(jnp.abs(alpha)) * (heads - jnp.sign(alpha) * tails)
        left_over -= jnp.abs(alpha) * incidence.share.astype(alphas.dtype)
    return noise + jnp.sqrt(left_over.clip(0)) * at_nodes
