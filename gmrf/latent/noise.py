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
from jax.extend.random import threefry_2x32
from scipy.sparse import csc_array, triu

from gmrf.graph import Graph
from gmrf.graph.operators import NormalizedAdjacency, normalized_adjacency
from gmrf.linalg.boundary import afresh
from gmrf.linalg.padding import bucket
from gmrf.linalg.sparse import SparseMatrix, sparse_matrix
from gmrf.linalg.split import summed

BLOCK = 256  # rows of variates; it divides every bucket


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Incidence:
    """The edges of one type. Each end is a (rows, edges) matrix with entries √(w/d)."""

    ends: tuple[SparseMatrix, ...]
    share: Any  # (rows, 1): how much of a node's degree is of this type
    blocks: Any  # the number of each block of edges, which seeds its variates however the graph is split


_prepared: WeakKeyDictionary[Graph, dict[int, tuple[Incidence, ...]]] = WeakKeyDictionary()


def incidences(graph: Graph, num_types: int) -> tuple[Incidence, ...]:
    """One for all edges, or one for each type, on the rows of `normalized_adjacency(graph)`. Prepared once."""
    known = _prepared.setdefault(graph, {})
    if num_types not in known:
        known[num_types] = tuple(part.assemble(_incidence) for part in normalized_adjacency(graph).by_type(num_types))
    return afresh(known[num_types])


def _incidence(part: NormalizedAdjacency) -> Incidence:
    edges = triu(part.weights, format="coo")
    first_block, skipped = divmod(part.edges_before, BLOCK)
    width = skipped + edges.nnz
    room = bucket(max(edges.nnz, part.most_edges, 3 * min(part.size, 1024)) + BLOCK)

    def end(nodes: np.ndarray) -> SparseMatrix:
        starts = np.arange(-skipped, edges.nnz + 1).clip(0)
        matrix = csc_array((np.sqrt(edges.data) * part.scale[nodes], part.slots[nodes], starts), (part.size, width))
        return sparse_matrix(matrix, (part.size, room), differentiable=False)

    share = part.enter(part.weights.sum(axis=1) * part.scale**2)[:, None]
    return Incidence(tuple(map(end, edges.coords)), share, first_block + np.arange(room // BLOCK))


def random_key(rng: np.random.Generator) -> jax.Array:
    bits = jax.device_put(rng.integers(2**32, size=2, dtype=np.uint32))
    return jax.random.wrap_key_data(bits, impl="threefry2x32")


def standard_normal(key: jax.Array, blocks: jax.Array, columns: int) -> jax.Array:
    """(blocks × BLOCK, columns) float32 variates, where each block depends only on the key and on its number.

    Each hash gives two words and both are used, which takes half the time of `jax.random.normal`.
    """

    def words(number: jax.Array) -> jax.Array:
        seed = jax.random.bits(jax.random.fold_in(key, number), (2,), jnp.uint32)
        return threefry_2x32((seed[0], seed[1]), jnp.arange(BLOCK * columns, dtype=jnp.uint32))

    uniform = ((jax.vmap(words)(blocks) >> 9).astype(jnp.float32) + 0.5) * 2**-22 - 1  # exact, and inside (−1, 1)
    return 2**0.5 * jax.lax.erf_inv(uniform).reshape(-1, columns)


@jax.jit
def precision_noise(incidences: tuple[Incidence, ...], alphas: jax.Array, key: jax.Array) -> jax.Array:
    """(rows, columns) noise, independent between columns, for (types, columns) `alphas` in [−1, 1]."""
    node_key, *edge_keys = jax.random.split(key, 1 + len(incidences))
    parts = [summed(_edge_noise, *arguments) for arguments in zip(incidences, alphas, edge_keys, strict=True)]
    noise, variance = map(sum, zip(*parts, strict=True))
    rows, columns = jnp.shape(noise)
    own = standard_normal(node_key, jnp.arange(rows // BLOCK), columns)
    return noise + jnp.sqrt(jnp.maximum(1 - variance, 0)) * own


def _edge_noise(incidence: Incidence, alpha: jax.Array, key: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Eᵀz for one type of edge, and its variance at each node."""
    variates = standard_normal(key, incidence.blocks, len(alpha))
    heads, tails = (end @ variates for end in incidence.ends)
    strength = jnp.abs(alpha)
    return jnp.sqrt(strength) * (heads - jnp.sign(alpha) * tails), strength * incidence.share.astype(alpha.dtype)
