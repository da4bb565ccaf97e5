"""Weisfeiler–Lehman colour refinement. Edge weights and types are not used.

A colour is a 64-bit hash of the subtree below a node, so colours compare across graphs with no shared table.
"""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from pandas.util import hash_array
from scipy.sparse import csr_array

from gmrf.graph import Graph
from gmrf.tasks.unions import disjoint_union

# Arbitrary, and different, so that a colour counts otherwise at a node than at its neighbour.
OWN_SALT, NEIGHBOUR_SALT = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD1B54A32D192ED03)


def colour_refinement(graph: Graph, labels: Any = None) -> np.ndarray:
    """(nodes,) stable colours, numbered from 0 as they appear, starting from optional categorical `labels`."""
    return pd.factorize(_stable(graph.adjacency, _label_colours([graph], [labels])))[0]


def may_be_isomorphic(first: Graph, second: Graph, first_labels: Any = None, second_labels: Any = None) -> bool:
    """False proves that the graphs differ. True does not prove them alike: regular graphs often fool it."""
    graphs = first, second
    colours = _stable(disjoint_union(graphs)[0], _label_colours(graphs, [first_labels, second_labels]))
    return np.array_equal(np.sort(colours[: first.num_nodes]), np.sort(colours[first.num_nodes :]))


def subtree_features(graphs: Sequence[Graph], labels: Any = None, rounds: int = 3) -> csr_array:
    """(graphs, colours) counts over rounds 0 to `rounds`. Their inner products are the WL subtree kernel."""
    colours = _label_colours(graphs, [None] * len(graphs) if labels is None else labels)
    return count_colours(*disjoint_union(graphs), colours, rounds)[0]


def count_colours(
    adjacency: csr_array, starts: np.ndarray, colours: np.ndarray, rounds: int, palette: np.ndarray | None = None
) -> tuple[csr_array, np.ndarray]:
    """The counts for each graph of a union, and the colour of each column. Colours not in `palette` are dropped."""
    colours = np.concatenate(list(islice(_refinements(adjacency, colours), rounds + 1)))
    palette = np.unique(colours) if palette is None else palette
    owners = np.tile(np.repeat(np.arange(len(starts) - 1, dtype=np.int32), np.diff(starts)), rounds + 1)
    columns = pd.Index(palette).get_indexer(colours).astype(np.int32)
    known = columns >= 0
    return csr_array((np.ones(known.sum()), (owners[known], columns[known])), (len(starts) - 1, len(palette))), palette


def _pattern(adjacency: csr_array) -> csr_array:
    return csr_array((np.ones(adjacency.nnz, np.uint64), adjacency.indices, adjacency.indptr), adjacency.shape)


def _refined(rows: csr_array, own: np.ndarray, as_neighbours: np.ndarray) -> np.ndarray:
    """The next colours of some `rows` of the pattern. A sum of hashes, wrapping around, is a hash of their multiset."""
    return hash_array(hash_array(own ^ OWN_SALT) + rows @ as_neighbours)


def _as_neighbours(colours: np.ndarray) -> np.ndarray:
    return hash_array(colours ^ NEIGHBOUR_SALT)


def _refinements(adjacency: csr_array, colours: np.ndarray) -> Iterator[np.ndarray]:
    pattern = _pattern(adjacency)
    while True:
        yield colours
        colours = _refined(pattern, colours, _as_neighbours(colours))


def _stable(adjacency: csr_array, colours: np.ndarray) -> np.ndarray:
    """Numbers for the classes that no round splits further.

    When a class splits, one part keeps its number, and only the neighbours of the others are looked at again.
    """
    pattern, nodes, classes = _pattern(adjacency), np.arange(len(colours)), pd.factorize(colours)[0]
    sizes, largest = np.bincount(classes, minlength=len(nodes)), np.zeros(len(nodes), np.int64)
    count, as_neighbours = np.count_nonzero(sizes), _as_neighbours(classes.view(np.uint64))
    while len(nodes := nodes[sizes[classes[nodes]] > 1]):
        rows, own = pattern if len(nodes) == len(classes) else pattern[nodes], classes[nodes]
        parts = pd.factorize(_refined(rows, own.view(np.uint64), as_neighbours))[0]
        members = np.bincount(parts)
        numbers = np.empty_like(members)
        numbers[parts] = own
        # Members that were not looked at keep the number. If there are none, the largest part does.
        np.subtract.at(sizes, numbers, members)
        ranks, largest[numbers] = members << 32 | np.arange(len(members)), 0
        np.maximum.at(largest, numbers, ranks)
        is_new = (sizes[numbers] > 0) | (ranks < largest[numbers])
        numbers[is_new] = np.arange(count, count := count + np.count_nonzero(is_new))
        sizes[numbers], classes[nodes], moved = members, numbers[parts], nodes[is_new[parts]]
        as_neighbours[moved] = _as_neighbours(classes[moved].view(np.uint64))
        nodes = np.arange(len(classes)) if len(moved) > len(classes) / 16 else pd.unique(pattern[moved].indices)
    return classes


def _label_colours(graphs: Sequence[Graph], labels: Sequence[Any]) -> np.ndarray:
    if len(labels) != len(graphs):
        raise ValueError(f"There are {len(graphs)} graphs, but labels for {len(labels)}.")
    columns = [
        pd.Series(np.zeros(graph.num_nodes) if own is None else graph.align(own, "labels"))
        for graph, own in zip(graphs, labels, strict=True)
    ]
    return hash_array(pd.factorize(pd.concat(columns))[0])
