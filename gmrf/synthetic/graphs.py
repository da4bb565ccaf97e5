"""Random graphs on the nodes 0 to n − 1, each built in time proportional to its edges."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.spatial import KDTree

from gmrf.graph import Graph
from gmrf.graph.build import MAX_EDGES, symmetric_matrix

TOWN_SIZE, TOWN_RADIUS = 100, 0.3  # the radius is in units of the distance between towns
CHOICE = 4  # a node picks among this many times as many neighbours as it needs, or triangles would bar heterophily


def watts_strogatz(num_nodes: int, neighbours: int = 6, rewiring: float = 0.01, seed: int = 0) -> Graph:
    """A ring that joins each node to its `neighbours` nearest, with a share of edges sent to random nodes."""
    if neighbours % 2 or not 0 < neighbours < num_nodes:
        raise ValueError(f"neighbours must be even, positive and below {num_nodes:,}, not {neighbours}.")
    if not 0 <= rewiring <= 1:
        raise ValueError(f"rewiring must lie between 0 and 1, not {rewiring}.")
    _check_edges(num_nodes * neighbours / 2)
    rng = np.random.default_rng(seed)
    sources = np.repeat(np.arange(num_nodes), neighbours // 2)
    hops = np.tile(np.arange(1, neighbours // 2 + 1), num_nodes)
    rewired = rng.random(len(hops)) < rewiring
    hops[rewired] = rng.integers(1, num_nodes, rewired.sum())
    return _numbered(num_nodes, sources, (sources + hops) % num_nodes)


def barabasi_albert(num_nodes: int, edges_per_node: int = 3, seed: int = 0) -> Graph:
    """A power-law graph: each new node picks older ones in proportion to their degrees. Repeats merge.

    Picking by degree is copying a random end of an earlier edge (Batagelj and Brandes, 2005).
    """
    if not 0 < edges_per_node < num_nodes:
        raise ValueError(f"edges_per_node must be positive and below {num_nodes:,}, not {edges_per_node}.")
    _check_edges(num_nodes * edges_per_node)
    sources = np.repeat(np.arange(edges_per_node, num_nodes), edges_per_node)
    earlier_edges = (sources - edges_per_node) * edges_per_node
    copied, copies_target = np.divmod(np.random.default_rng(seed).integers(np.maximum(2 * earlier_edges, 1)), 2)
    targets = np.where(copies_target, -1, sources[copied])
    targets[:edges_per_node] = np.arange(edges_per_node)  # the seed is a star
    while (waiting := np.flatnonzero(targets < 0)).size:
        targets[waiting] = targets[copied[waiting]]
    return _numbered(num_nodes, sources, targets)


def block_model(sizes: Sequence[int], probabilities: ArrayLike, seed: int = 0) -> Graph:
    """Blocks of consecutive nodes; a pair from blocks a and b is joined with `probabilities[a][b]`."""
    counts, chance = np.asarray(sizes), np.asarray(probabilities, float)
    if counts.ndim != 1 or counts.dtype.kind not in "iu" or (counts < 1).any():
        raise ValueError(f"sizes must be a list of positive whole numbers, not {sizes}.")
    if chance.shape != (len(counts),) * 2 or not ((chance >= 0) & (chance <= 1) & (chance == chance.T)).all():
        raise ValueError("probabilities must be a symmetric (blocks, blocks) matrix of numbers from 0 to 1.")
    _check_edges(counts @ chance @ counts / 2)
    rng = np.random.default_rng(seed)
    starts = np.cumsum(counts) - counts
    pairs = []
    for a, b in zip(*np.triu_indices(len(counts)), strict=True):
        cells = counts[a] * counts[b]
        chosen = rng.choice(cells, rng.binomial(cells, chance[a, b]), replace=False, shuffle=False)
        ends = np.stack(np.divmod(chosen, counts[b])) + starts[[a, b], None]
        pairs.append(ends[:, ends[0] < ends[1]])  # within a block, each pair has two cells
    return _numbered(int(counts.sum()), *np.hstack(pairs))


def grid(rows: int, columns: int | None = None) -> Graph:
    """A four-neighbour lattice with open borders, square by default. Node r × columns + c sits at (r, c)."""
    columns = rows if columns is None else columns
    if min(rows, columns) < 1:
        raise ValueError(f"A grid needs at least one row and one column, not {rows} by {columns}.")
    _check_edges(2 * rows * columns)
    cell = np.arange(rows * columns).reshape(rows, columns)
    sources = np.concatenate([cell[:, :-1].ravel(), cell[:-1].ravel()])
    targets = np.concatenate([cell[:, 1:].ravel(), cell[1:].ravel()])
    return _numbered(rows * columns, sources, targets)


def geometric(num_nodes: int, mean_degree: float = 8, seed: int = 0) -> Graph:
    """Random points in the unit square, joined within the radius that gives about `mean_degree`."""
    if not 0 < mean_degree < num_nodes:
        raise ValueError(f"mean_degree must be positive and below {num_nodes:,}, not {mean_degree}.")
    _check_edges(num_nodes * mean_degree / 2)
    points = np.random.default_rng(seed).random((num_nodes, 2))
    pairs = KDTree(points).query_pairs(np.sqrt(mean_degree / (np.pi * num_nodes)), output_type="ndarray")
    return _numbered(num_nodes, *pairs.T)


def nearest_neighbours(num_nodes: int, neighbours: int = 6, seed: int = 0) -> Graph:
    """A map: random points in the unit square, each joined to its nearest `neighbours`, and they to it."""
    _check_edges(num_nodes * neighbours)
    return Graph.from_coordinates(np.random.default_rng(seed).random((num_nodes, 2)), neighbours)


def spatial_power_law(num_nodes: int, mean_degree: float = 6, seed: int = 0) -> Graph:
    """Hubs and communities: points in overlapping towns, each joined to a power-law number of those around it.

    Degrees have the tail of `barabasi_albert`'s, but edges are local, so classes can agree along nearly all of them.
    """
    if not 2 <= mean_degree <= num_nodes / 4:
        raise ValueError(f"mean_degree must be from 2 to a quarter of the {num_nodes:,} nodes, not {mean_degree}.")
    _check_edges(num_nodes * mean_degree / 2)
    rng, num_towns = np.random.default_rng(seed), max(1, num_nodes // TOWN_SIZE)
    towns = np.sort(rng.integers(num_towns, size=num_nodes))
    points = rng.random((num_towns, 2))[towns] + rng.normal(0, TOWN_RADIUS / np.sqrt(num_towns), (num_nodes, 2))
    # Half again as many offers as edges, since two nodes may choose each other.
    offers = np.ceil(3 / 8 * mean_degree * (1 + rng.pareto(2, num_nodes))).clip(max=num_nodes - 1).astype(int)
    tree, chosen, turns = KDTree(points), [], []
    for count in np.unique(offers):
        sources = np.flatnonzero(offers == count)
        nearest = tree.query(points[sources], min(CHOICE * count + 1, num_nodes))[1][:, 1:]
        chosen.append([np.repeat(sources, count), rng.permuted(nearest, axis=1)[:, :count].ravel()])
        turns.append(np.tile(np.arange(count) / count, len(sources)) * rng.uniform(1, 2, len(sources) * count))
    # Every node's first offer comes before any second one, so none is left alone.
    ends = np.sort(np.hstack(chosen)[:, np.argsort(np.concatenate(turns), kind="stable")], axis=0)
    pairs = pd.unique(ends[0] * num_nodes + ends[1])[: round(num_nodes * mean_degree / 2)]
    return _numbered(num_nodes, *np.divmod(pairs, num_nodes))


def _check_edges(expected: float) -> None:
    if expected > MAX_EDGES:
        raise ValueError(f"A graph may have at most {MAX_EDGES:,} edges, and this one needs {expected:,.0f}.")


def _numbered(size: int, sources: np.ndarray, targets: np.ndarray) -> Graph:
    """Pairs that chance has repeated are merged without remark."""
    adjacency, _ = symmetric_matrix(np.column_stack([sources, targets]), None, size, directed=False)
    return Graph(pd.RangeIndex(size), adjacency)
