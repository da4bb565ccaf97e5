"""Noise whose covariance is the precision I − Σₜ αₜ Sₜ, so that one solve turns it into a draw.

Give E the row √(|αₜ| w) (eᵢ/√dᵢ − sign(αₜ) eⱼ/√dⱼ) for each edge. Then the precision is EᵀE + diag(1 − diag EᵀE),
and the noise takes one normal variate an edge and one a node (Papandreou and Yuille, 2010).
"""

from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.extend.random import threefry_2x32
from scipy.sparse import csc_array, csr_array, triu

from gmrf.graph import Graph
from gmrf.graph.operators import NormalizedAdjacency, normalized_adjacency
from gmrf.graph.split import SplitAdjacency
from gmrf.linalg.boundary import afresh
from gmrf.linalg.padding import bucket
from gmrf.linalg.sparse import SparseMatrix, sparse_matrix
from gmrf.linalg.split import Split, sharded

BLOCK = 256  # rows of variates; it divides every bucket


class Numbers(NamedTuple):
    """What seeds the variates of each row, however a graph is split: the arguments of `standard_normal`."""

    blocks: Any
    offsets: Any = None

    @classmethod
    def of(cls, numbers: np.ndarray) -> "Numbers":
        return cls((numbers // BLOCK).astype(np.int32), (numbers % BLOCK).astype(np.uint8))


class Edges(NamedTuple):
    """Each end is a (rows, edges) matrix with entries √(w/d)."""

    heads: SparseMatrix
    tails: SparseMatrix
    numbers: Numbers


class Incidence(NamedTuple):
    """The edges of one type."""

    edges: Edges | Split
    share: Any  # (rows, 1): how much of a node's degree is of this type
    rows: Numbers


_prepared: WeakKeyDictionary[Graph, dict[int, tuple[Incidence, ...]]] = WeakKeyDictionary()


def incidences(graph: Graph, num_types: int) -> tuple[Incidence, ...]:
    """One for all edges, or one for each type, on the rows of `normalized_adjacency(graph)`. Prepared once."""
    known = _prepared.setdefault(graph, {})
    if num_types not in known:
        known[num_types] = tuple(map(_incidence, normalized_adjacency(graph).by_type(num_types)))
    return afresh(known[num_types])


def _incidence(part: NormalizedAdjacency) -> Incidence:
    if isinstance(part, SplitAdjacency):
        return _split_incidence(part)
    edges = triu(part.weights, format="coo")
    room = bucket(max(edges.nnz, 3 * min(part.size, 1024)) + BLOCK)
    heads, tails = (
        _end(np.sqrt(edges.data) * part.scale[nodes], part.slots[nodes], (part.size, room)) for nodes in edges.coords
    )
    share = part.enter(part.weights.sum(axis=1) * part.scale**2)[:, None]
    return Incidence(
        Edges(heads, tails, Numbers(np.arange(room // BLOCK))), share, Numbers(np.arange(part.size // BLOCK))
    )


def _split_incidence(part: SplitAdjacency) -> Incidence:
    """An edge goes to the device of its first end. Edges and rows, padding too, keep the numbers of one device."""
    upper = triu(part.held.weights, format="csr")
    first = sum(process_allgather(upper.nnz).ravel()[: jax.process_index()].tolist())
    values = [np.sqrt(upper.data) * part.scale[nodes] for nodes in upper.tocoo().coords]
    matrices = (
        csr_array((data, upper.indices, upper.indptr), upper.shape) for data in (*values, first + np.arange(upper.nnz))
    )
    room = bucket(part.partition.most_entries(upper))

    def edges(heads: csr_array, tails: csr_array, numbers: csr_array) -> Edges:
        shape = heads.shape[1], room
        ends = _end(heads.data, heads.tocoo().row, shape), _end(tails.data, tails.indices, shape)
        return Edges(*ends, Numbers.of(np.pad(numbers.data, (0, room - numbers.nnz))))

    rows = np.full(part.size, -1)
    rows[part.slots] = np.arange(part.num_nodes)
    padding = np.arange(part.num_nodes, bucket(part.num_nodes))
    rows[np.flatnonzero(rows < 0)[: len(padding)]] = padding
    numbers = Numbers(*(sharded(array, part.mesh) for array in Numbers.of(rows)))
    return Incidence(part.partition.assemble(edges, *matrices), part.enter(1.0 * (part.scale[:, None] > 0)), numbers)


def _end(values: np.ndarray, rows: np.ndarray, shape: tuple[int, int]) -> SparseMatrix:
    matrix = csc_array((values, rows, np.arange(len(rows) + 1)), (shape[0], len(rows)))
    return sparse_matrix(matrix, shape, differentiable=False)


def random_key(rng: np.random.Generator) -> jax.Array:
    bits = jax.device_put(rng.integers(2**32, size=2, dtype=np.uint32))
    return jax.random.wrap_key_data(bits, impl="threefry2x32")


def standard_normal(key: jax.Array, blocks: jax.Array, columns: int, offsets: Any = None) -> jax.Array:
    """(blocks × BLOCK, columns) float32 variates, where each block depends only on the key and on its number.

    Each hash gives two words and both are used, which takes half the time of `jax.random.normal`. With `offsets`,
    there is only that one row of each block, and it is zero if the block's number is negative.
    """
    seeds = jax.vmap(lambda number: jax.random.bits(jax.random.fold_in(key, number), (2,), jnp.uint32))(blocks)

    def words(seed: jax.Array, counts: jax.Array) -> jax.Array:
        return threefry_2x32((seed[0], seed[1]), counts.astype(jnp.uint32))

    def of_rows(column: jax.Array) -> jax.Array:
        half = BLOCK // 2  # the two halves of a block are hashed together
        pairs = jax.vmap(words)(seeds, (offsets[:, None] % half + jnp.array([0, half])) * columns + column)
        return jnp.where(offsets < half, pairs[:, 0], pairs[:, 1])

    if offsets is None:
        bits = jax.vmap(words, (0, None))(seeds, jnp.arange(BLOCK * columns))
    else:
        bits = jax.lax.map(of_rows, jnp.arange(columns)).T
    uniform = ((bits >> 9).astype(jnp.float32) + 0.5) * 2**-22 - 1  # exact, and inside (−1, 1)
    return 2**0.5 * jnp.where(blocks[:, None] < 0, 0, jax.lax.erf_inv(uniform)).reshape(-1, columns)


@jax.jit
def precision_noise(incidences: tuple[Incidence, ...], alphas: jax.Array, key: jax.Array) -> jax.Array:
    """(rows, columns) noise, independent between columns, for (types, columns) `alphas` in [−1, 1]."""
    node_key, *edge_keys = jax.random.split(key, 1 + len(incidences))
    noise = variance = jnp.zeros((), alphas.dtype)
    for (edges, share, _), alpha, key in zip(incidences, alphas, edge_keys, strict=True):
        noise += edges.summed(_edge_noise, alpha, key) if isinstance(edges, Split) else _edge_noise(edges, alpha, key)
        variance += jnp.abs(alpha) * share.astype(alpha.dtype)
    blocks, offsets = incidences[0].rows
    return noise + jnp.sqrt(jnp.maximum(1 - variance, 0)) * standard_normal(node_key, blocks, alphas.shape[1], offsets)


def _edge_noise(edges: Edges, alpha: jax.Array, key: jax.Array) -> jax.Array:
    """Eᵀz for one type of edge."""
    variates = standard_normal(key, edges.numbers.blocks, len(alpha), edges.numbers.offsets)
    return jnp.sqrt(jnp.abs(alpha)) * (edges.heads @ variates - jnp.sign(alpha) * (edges.tails @ variates))
