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


def _refinements(adjacency: csr_array, colours: np.ndarray) -> Iterator[np.ndarray]:
    pattern = csr_array((np.ones(adjacency.nnz, np.uint64), adjacency.indices, adjacency.indptr), adjacency.shape)
    while True:
        yield colours
        # A sum of hashes, wrapping around, is a hash of their multiset.
        colours = hash_array(hash_array(colours ^ OWN_SALT) + pattern @ hash_array(colours ^ NEIGHBOUR_SALT))


def _stable(adjacency: csr_array, colours: np.ndarray) -> np.ndarray:
    count = 0
    for refined in _refinements(adjacency, colours):
        if count == (count := len(pd.unique(refined))):
            break
    return refined


def _label_colours(graphs: Sequence[Graph], labels: Sequence[Any]) -> np.ndarray:
    if len(labels) != len(graphs):
        raise ValueError(f"There are {len(graphs)} graphs, but labels for {len(labels)}.")
    columns = [
        pd.Series(np.zeros(graph.num_nodes) if own is None else graph.align(own, "labels"))
        for graph, own in zip(graphs, labels, strict=True)
    ]
    return hash_array(pd.factorize(pd.concat(columns))[0])
