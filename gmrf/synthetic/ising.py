"""Ising fields: spins of ±1 that like, or dislike, their neighbours."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse
from scipy.special import expit

from gmrf.graph import Graph
from gmrf.synthetic.graphs import grid


def ising(graph: Graph, coupling: float, field: ArrayLike = 0.0, sweeps: int = 1000, seed: int = 0) -> np.ndarray:
    """(nodes,) spins s = ±1 with p(s) ∝ exp(coupling Σ_edges wᵢⱼ sᵢ sⱼ + Σ fieldᵢ sᵢ).

    A negative coupling makes neighbours disagree. The draw is the state of a Gibbs sampler after `sweeps`
    visits to every node, from a random start; past the critical coupling it keeps large domains.
    """
    pull = np.broadcast_to(graph.align(field, "field") if np.ndim(field) else field, graph.num_nodes)
    if not (np.isfinite(coupling) and np.isfinite(pull).all()):
        raise ValueError("coupling and field must be finite.")
    if sweeps < 1:
        raise ValueError(f"sweeps must be at least 1, not {sweeps}.")
    rng = np.random.default_rng(seed)
    groups = [
        (nodes, coupling * graph.adjacency[nodes], pull[nodes]) for nodes in independent_sets(graph.adjacency, rng)
    ]
    spins = rng.choice([-1.0, 1.0], graph.num_nodes)
    for _ in range(sweeps):
        for nodes, couplings, own_pull in groups:
            up = rng.random(len(nodes)) < expit(2 * (couplings @ spins + own_pull))
            spins[nodes] = np.where(up, 1, -1)
    return spins


def ising_grid(
    side: int = 35, coupling: float = 0.35, field: float = 0.1, sweeps: int = 1000, seed: int = 0
) -> tuple[Graph, np.ndarray, np.ndarray]:
    """The benchmark of Jia and Benson (2020): a grid, its coordinates X in [−1, 1]², and spins.

    The field at a node is `field` × x₁ × x₂.
    """
    graph, axis = grid(side), np.linspace(-1, 1, side)
    X = np.column_stack([np.repeat(axis, side), np.tile(axis, side)])
    return graph, X, ising(graph, coupling, field * X.prod(axis=1), sweeps, seed)


def independent_sets(adjacency: sparse.csr_array, rng: np.random.Generator) -> list[np.ndarray]:
    """Groups of nodes with no edge inside, which can be redrawn at once (Jones and Plassmann, 1993)."""
    sets, left = [], rng.permutation(adjacency.shape[0])
    later_to_earlier = sparse.tril(adjacency[left][:, left], format="csr")
    while left.size:
        blocked = np.diff(later_to_earlier.indptr) > 0
        sets.append(np.sort(left[~blocked]))
        left, later_to_earlier = left[blocked], later_to_earlier[blocked][:, blocked]
    return sets
