"""From a list of edges, as untidy as it comes, to symmetric sparse matrices."""

from __future__ import annotations

from collections import Counter
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from gmrf.checks import unmasked
from gmrf.graph.ids import as_ids, as_nodes, ascending, check_size, factorize, locate

MAX_EDGES = 1_000_000_000  # both directions of each must fit 32-bit indices
MAX_EDGE_TYPES = 100

# What tidying did, in words. Every kind but "repeated" changes the data.
NOTES = {
    "loops": "Dropped self-loops: {:,}.",
    "zeros": "Dropped edges of weight 0: {:,}.",
    "one way": "Made undirected the edges given in one direction only: {:,}.",
    "conflicts": "Kept the largest weight for pairs given different weights: {:,}.",
    "repeated": "Merged repeated edges: {:,}.",
}


class Edges(NamedTuple):
    """What every builder and reader makes, and `Graph` tidies."""

    nodes: pd.Index
    pairs: np.ndarray  # (edges, 2) positions in `nodes`
    weights: Any = None
    types: Any = None
    directed: bool = False  # whether an edge listed once goes one way only
    notes: tuple[str, ...] = ()  # what the source held that these do not

    @classmethod
    def numbered(cls, size: int, pairs: np.ndarray) -> Edges:
        """Edges among the nodes 0 to size − 1."""
        check_size(size)
        if pairs.size and (pairs.dtype.kind not in "iu" or pairs.min() < 0 or pairs.max() >= size):
            raise ValueError(f"The edges must join whole numbers from 0 to {size - 1}.")
        return cls(pd.RangeIndex(size), pairs if pairs.size else np.zeros((0, 2), np.int32))

    @classmethod
    def of_matrix(cls, matrix: sparse.coo_array) -> Edges:
        stored = slice(None) if matrix.data.all() else matrix.data != 0
        pairs = np.stack(matrix.coords).T[stored]
        return cls(pd.RangeIndex(matrix.shape[0]), pairs, matrix.data[stored], directed=True)

    def named(self, nodes: Any) -> Edges:
        """The same rows under other ids."""
        nodes = self.nodes if nodes is None else as_nodes(nodes)
        if len(nodes) != len(self.nodes):
            raise ValueError(f"There are {len(self.nodes):,} rows, but {len(nodes):,} nodes.")
        return self._replace(nodes=nodes)

    def among(self, nodes: pd.Index | None, source: str) -> Edges:
        """The same ids in other rows."""
        if nodes is None:
            return self
        positions = locate(nodes, self.nodes, source, "the nodes").astype(np.int32)
        return self._replace(nodes=nodes, pairs=positions[self.pairs])


def endpoints(pairs: Any) -> np.ndarray | pd.Index:
    """The ids in `pairs`: an (edges, 2) array, or an index of all sources followed by all targets."""
    if hasattr(pairs, "shape") and np.prod(pairs.shape):
        if len(pairs.shape) != 2 or pairs.shape[1] != 2:
            advice = " Transpose it, or use Graph.from_pyg." if pairs.shape[0] == 2 else ""
            raise ValueError(f"pairs must have shape (edges, 2), not {tuple(pairs.shape)}.{advice}")
        if not isinstance(pairs, pd.DataFrame):
            return np.asarray(unmasked(pairs))
        if pairs.dtypes.nunique() > 1:  # int64 and uint64 would meet in float64, and lose digits
            return as_ids([*pairs.iloc[:, 0], *pairs.iloc[:, 1]])
        if pairs.dtypes.iloc[0] in (np.int32, np.int64):
            return pairs.to_numpy()
        return pd.Index(pd.concat([pairs.iloc[:, 0], pairs.iloc[:, 1]], ignore_index=True)).rename(None)
    rows = [] if hasattr(pairs, "shape") else list(pairs)
    for number, row in enumerate(rows):
        if isinstance(row, str) or not hasattr(row, "__len__") or len(row) != 2:
            raise ValueError(f"pairs must have shape (edges, 2), but row {number} is {row!r:.60}.")
    return as_ids([source for source, _ in rows] + [target for _, target in rows])


def number_edges(ends: np.ndarray | pd.Index, nodes: Any, source: str = "the edges") -> tuple[pd.Index, np.ndarray]:
    """The nodes (ascending, unless given) and the (edges, 2) positions of `endpoints` among them."""
    codes, ids = factorize(ends)
    codes = codes if codes.ndim == 2 else codes.reshape(2, -1).T
    if codes.size and codes.min() < 0:
        raise ValueError(f"Row {(codes < 0).any(axis=1).argmax()} of {source} lacks a node id.")
    if nodes is None:
        order = ascending(ids)
        nodes, positions = ids[order], np.argsort(order)
    else:
        nodes = as_nodes(nodes)
        positions = locate(nodes, ids, source, "the nodes")
    in_place = np.array_equal(positions, np.arange(len(ids)))
    return nodes, codes if in_place else positions.astype(np.int32)[codes]


def checked_weights(weights: Any, pairs: np.ndarray, nodes: pd.Index) -> np.ndarray:
    weights = np.asarray(unmasked(weights))
    if weights.shape != (len(pairs),):
        raise ValueError(f"weights must have one number per edge, shape ({len(pairs)},), not {weights.shape}.")
    if weights.dtype.kind == "c":
        raise ValueError("Weights must be real numbers, and these are complex.")
    numbers = np.asarray(pd.to_numeric(weights, errors="coerce"), np.float64)
    bad = ~(np.isfinite(numbers) & (numbers >= 0))
    if bad.any():
        row = int(bad.argmax())
        source, target = nodes[pairs[row]].tolist()
        raise ValueError(
            f"Weights must be finite and not negative, but row {row} of the edges, "
            f"from {source!r} to {target!r}, has {weights[row]}."
        )
    return numbers


def rows_by_type(types: Any, num_edges: int) -> dict[Hashable, np.ndarray]:
    """A mask of the edges of each type, with the types in ascending order."""
    codes, names = factorize(as_ids(unmasked(types)))
    if len(codes) != num_edges:
        raise ValueError(f"types must have one name per edge: {num_edges}, not {len(codes)}.")
    if (codes < 0).any():
        raise ValueError(f"Row {codes.argmin()} of the edges has no type.")
    if len(names) > MAX_EDGE_TYPES:
        raise ValueError(f"A graph may have at most {MAX_EDGE_TYPES} edge types, not {len(names):,}.")
    return {names.tolist()[code]: codes == code for code in ascending(names)}


def symmetric_matrix(
    pairs: np.ndarray, weights: np.ndarray | None, size: int, directed: bool
) -> tuple[sparse.csr_array, Counter[str]]:
    """W with each pair's largest weight, and a count of each kind of tidying in `NOTES`.

    An edge in one direction only is remarked on if the input is `directed`, or if others go both ways.
    """
    if len(pairs) > MAX_EDGES:
        raise ValueError(f"A graph may have at most {MAX_EDGES:,} edges, and this one has {len(pairs):,}.")
    tidied: Counter[str] = Counter()
    keys, weights = _sorted_keys(pairs, weights, tidied)

    distinct_arcs = int(np.count_nonzero(_starts_of_runs(keys)))
    tidied["repeated"] = len(keys) - distinct_arcs
    keys >>= 1
    first = _starts_of_runs(keys)
    keys = keys[first]
    both_ways = distinct_arcs - len(keys)
    if directed or both_ways:
        tidied["one way"] = len(keys) - both_ways

    if weights is not None and not first.all():
        starts = np.flatnonzero(first)
        smallest, weights = np.minimum.reduceat(weights, starts), np.maximum.reduceat(weights, starts)
        tidied["conflicts"] = int(np.count_nonzero(smallest < weights * (1 - 1e-6)))  # more than rounding

    upper = _from_keys(keys, weights, size)
    if weights is None:  # sorting is faster than a transpose, which writes all over memory
        keys >>= 31
        keys |= upper.indices.astype(np.int64) << 31
        keys.sort()
    lower = _from_keys(keys, None, size) if weights is None else upper.T
    del keys
    matrix = upper + lower
    matrix.data = matrix.data.astype(np.float64, copy=False)
    return matrix, +tidied


def _from_keys(keys: np.ndarray, weights: np.ndarray | None, size: int) -> sparse.csr_array:
    """From sorted integers whose bits are: row, column. Weights of 1 take an eighth of the memory as int8."""
    indptr = np.searchsorted(keys, np.arange(size + 1, dtype=np.int64) << 31).astype(np.int32)
    entries = np.ones(len(keys), np.int8) if weights is None else weights
    return sparse.csr_array((entries, keys.astype(np.int32) & 2**31 - 1, indptr), shape=(size, size))


def _sorted_keys(
    pairs: np.ndarray, weights: np.ndarray | None, tidied: Counter[str]
) -> tuple[np.ndarray, np.ndarray | None]:
    """One integer per edge, whose bits are: lower position, higher position, direction."""
    sources, targets = pairs.T
    keys = np.minimum(sources, targets).astype(np.int64, copy=False)
    keys <<= 31
    keys |= np.maximum(sources, targets).astype(np.int32, copy=False)
    keys <<= 1
    keys |= sources > targets

    keep = sources != targets
    tidied["loops"] = len(keep) - int(np.count_nonzero(keep))
    if weights is not None:
        tidied["zeros"] = int(np.count_nonzero(keep & (weights == 0)))
        keep &= weights > 0
    if not keep.all():
        keys, weights = keys[keep], None if weights is None else weights[keep]
    if weights is None:
        keys.sort()
        return keys, None
    order = keys.argsort()
    return keys[order], weights[order]


def _starts_of_runs(values: np.ndarray) -> np.ndarray:
    starts = np.ones(len(values), bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts
