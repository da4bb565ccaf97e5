"""The solver for a graph's I − αS: with a multilevel preconditioner where that is forecast to pay.

The choice depends on the graph, α, the labels and the number of columns, and never on what was solved before.
"""

from dataclasses import replace
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from gmrf.graph.coupling import condition_bound
from gmrf.graph.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.linalg.blocks import Block
from gmrf.linalg.boundary import is_traced
from gmrf.linalg.multilevel import Hierarchy, Multilevel, coarsened
from gmrf.linalg.operators import Masked, Shifted
from gmrf.linalg.solver import Solver
from gmrf.linalg.sparse import CsrMatrix

# Plain CG takes about 13/√gap products for eight digits, where the gap is the least eigenvalue of I − αS.
# The cycles cost as much as 100, and building a hierarchy, as each new set of labels needs, another 100.
CYCLES, BUILDING = 100, 100
MIN_WORK = 5e8  # entries × products saved; less is not worth the longer compilation

_hierarchies: WeakKeyDictionary[Graph, Hierarchy | None] = WeakKeyDictionary()


def field_solver(solver: Solver, graph: Graph, precision: Shifted, columns: int, hidden: Block | None = None) -> Solver:
    """`solver`, fitted to so many `columns` of `field_precision`, or of its block where labels are `hidden`."""
    solver = replace(solver, condition=condition_bound(precision))
    # Only the CPU goes by rows. It goes by strips where edges have no locality, and merging would not help there.
    S, *others = precision.matrices
    if others or not isinstance(S, CsrMatrix) or normalized_adjacency(graph).is_scattered:
        return solver
    if is_traced(precision.weights, hidden):
        return solver
    (alpha,), work = precision.weights, 2 * graph.num_edges * (1 + (columns - 1) / 4)
    if hidden is None:
        hierarchy = _of_graph(graph, S) if _pays(1 - alpha, CYCLES, work) else None
    else:
        hierarchy = _of_block(graph, S, hidden, alpha, columns, work)
        precision = replace(precision, matrices=hidden.matrices)
    return replace(solver, preconditioner=Multilevel(precision, hierarchy)) if hierarchy else solver


def _pays(gap: float, cost: float, work: float) -> bool:
    return (13 / np.sqrt(gap) - cost) * work > MIN_WORK


def _roots(graph: Graph) -> np.ndarray:
    return normalized_adjacency(graph).enter(np.sqrt(graph.degrees))


def _of_graph(graph: Graph, S: CsrMatrix) -> Hierarchy | None:
    if graph not in _hierarchies:
        _hierarchies[graph] = coarsened(S, _roots(graph))
    return _hierarchies[graph]


def _of_block(graph: Graph, S: CsrMatrix, hidden: Block, alpha: float, columns: int, work: float) -> Hierarchy | None:
    cost = CYCLES + BUILDING / columns
    if hidden.mask.shape[1] > 1 or not _pays(1 - alpha, cost, work):
        return None
    from gmrf.linalg.aggregation import depth_within

    mask = np.asarray(hidden.mask)[:, 0]
    is_hidden = mask if hidden.slots is None else mask[hidden.slots]
    # Labels hold the field in place: in a hole that is d steps deep, the least eigenvalue of I − S is about 1/4d².
    depth = depth_within(np.asarray(S.indptr), np.asarray(S.indices), is_hidden)
    if not depth or not _pays(1 - alpha + alpha / (4 * depth**2), cost, work * is_hidden.mean()):
        return None
    block: Any = hidden.matrices[0]
    if isinstance(block, Masked):
        return coarsened(S, _roots(graph) * mask)
    return coarsened(block, _roots(graph)[hidden.rows] * mask)
