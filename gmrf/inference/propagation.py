"""Label propagation, feature smoothing and residual propagation: conditional means with zero prior mean.

Here M = I + ωN with ω = α/(1 − α), which is (I − αS)/(1 − α) away from isolated nodes. L is the labelled
nodes and U the rest. All three functions can be differentiated in α and in the values.
"""

import sys
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.graph import Graph
from gmrf.graph.coupling import single_alpha, unit_precision
from gmrf.graph.operators import normalized_adjacency
from gmrf.graph.smooth_fields import field_solver
from gmrf.graph.values import node_columns, shaped_like
from gmrf.latent.conditional import propagated
from gmrf.linalg.blocks import principal_block
from gmrf.linalg.boundary import boundary, is_traced
from gmrf.linalg.solver import MAX_STEPS, Solver

# Larger arrays are solved a few columns at a time, since a solve takes about 60 bytes for each cell.
FEW_COLUMNS, MAX_COLUMNS, MAX_CELLS_ON_CPU = 8, 64, 1 << 24


@boundary
def label_propagation(
    graph: Graph, y: Any, alpha: Any, *, rtol: float | None = None, max_steps: int = MAX_STEPS
) -> Any:
    """E[y | y_L]: labels stay, and the rest become −M_UU⁻¹ M_UL y_L.

    Args:
        y: (nodes,) or (nodes, columns), NaN where unknown. Centre it first: S does not preserve constants.
        alpha: in (−1, 1), or a mapping with one value for each edge type.
        rtol: the bound on the true relative residual; by default about 1e-10 in float64 and 1e-6 in float32.
    """
    labels = node_columns(graph, y, "y", allow_missing=True)
    solver = Solver("Label propagation", rtol, max_steps)
    return shaped_like(graph, y, _fill(graph, labels, _is_missing(labels), alpha, solver))


@boundary
def residual_propagation(
    graph: Graph, base: Any, y: Any, alpha: Any, *, rtol: float | None = None, max_steps: int = MAX_STEPS
) -> Any:
    """Correct the predictions `base` by their propagated errors: base_U − M_UU⁻¹ M_UL (y_L − base_L).

    `base` has the shape of `y`. The other arguments are those of `label_propagation`.
    """
    predicted, labels = node_columns(graph, base, "base"), node_columns(graph, y, "y", allow_missing=True)
    if predicted.shape != labels.shape:
        raise ValueError(f"base has {predicted.shape[1]} columns, but y has {labels.shape[1]}.")
    hidden, solver = _is_missing(labels), Solver("Residual propagation", rtol, max_steps)
    corrected = predicted + _fill(graph, labels - predicted, hidden, alpha, solver)
    return shaped_like(graph, y, (jnp if is_traced(corrected) else np).where(hidden, corrected, labels))


@boundary
def smooth_features(graph: Graph, X: Any, alpha: Any, *, rtol: float | None = None, max_steps: int = MAX_STEPS) -> Any:
    """M⁻¹X for X of shape (nodes,) or (nodes, columns): (1 − α)(I − αS)⁻¹X, with isolated nodes unchanged."""
    features, adjacency = node_columns(graph, X, "X"), normalized_adjacency(graph)
    solver = Solver("Feature smoothing", rtol, max_steps)

    def smooth(columns: Any) -> Any:
        return adjacency.leave(smooth_rows(graph, adjacency.enter(columns), alpha, solver))

    return shaped_like(graph, X, _in_turns(graph, smooth, features, alpha))


def smooth_rows(graph: Graph, rows: Any, alpha: Any, solver: Solver) -> Any:
    """`smooth_features`, from and to rows on the device."""
    adjacency, width = normalized_adjacency(graph), min(rows.shape[1], widest_turn(graph, rows, alpha))
    precision = unit_precision(graph, single_alpha(graph, alpha), width)
    solver, is_connected = field_solver(solver, graph, precision, width), adjacency.enter(adjacency.scale[:, None] > 0)

    def smooth(columns: Any) -> jax.Array:
        return solver(precision, _damp(columns, precision.weights[0], is_connected))

    return _in_turns(graph, smooth, _in_working_dtype(rows, alpha), alpha) if width else rows


def fill_rows(graph: Graph, labels: Any, hidden: Any, alpha: Any, solver: Solver) -> jax.Array:
    """`label_propagation`, from and to rows on the device. `hidden` is (size, 1) or in the shape of `labels`."""
    precision, labels = unit_precision(graph, alpha, labels.shape[1]), _in_working_dtype(labels, alpha)
    block = principal_block(precision.matrices, hidden)
    solver = field_solver(solver, graph, precision, labels.shape[1], block)
    return propagated(precision, block, _zero_where_missing(labels), solver)


def widest_turn(graph: Graph, *arguments: Any) -> int:
    """The most columns to solve at once. There is no limit if any of the `arguments` is traced."""
    if is_traced(arguments):
        return sys.maxsize
    fitting = MAX_CELLS_ON_CPU // normalized_adjacency(graph).size if jax.default_backend() == "cpu" else MAX_COLUMNS
    return int(np.clip(fitting - fitting % FEW_COLUMNS, FEW_COLUMNS, MAX_COLUMNS))


def _in_turns(graph: Graph, solve: Callable[[Any], Any], columns: Any, alpha: Any) -> Any:
    if columns.shape[1] <= (width := widest_turn(graph, columns, alpha)):
        return solve(columns)
    columns, solved = np.asarray(columns), np.empty(columns.shape)
    for start in range(0, columns.shape[1], width):
        turn = slice(min(start, columns.shape[1] - width), start + width)  # all of one width
        solved[:, turn] = solve(columns[:, turn])
    return solved


def _is_missing(values: Any) -> Any:
    return values != values  # true at NaN, for NumPy and traced arrays alike


def _fill(graph: Graph, labels: Any, hidden: Any, alpha: Any, solver: Solver) -> Any:
    adjacency = normalized_adjacency(graph)
    if not is_traced(hidden) and (hidden == hidden[:, :1]).all():
        hidden = hidden[:, :1]
    return adjacency.leave(fill_rows(graph, adjacency.enter(labels), adjacency.enter(hidden), alpha, solver))


@jax.jit
def _damp(rows: jax.Array, alpha: Any, is_connected: jax.Array) -> jax.Array:
    return rows * (1 - alpha * is_connected).astype(rows.dtype)


@jax.jit
def _zero_where_missing(labels: jax.Array) -> jax.Array:
    return jnp.where(jnp.isnan(labels), 0, labels)


def _in_working_dtype(values: Any, alpha: Any) -> Any:
    """Traced values set the precision. Failing those, a traced α does."""
    if is_traced(alpha) and not is_traced(values):
        return jnp.asarray(np.asarray(values), jnp.result_type(float, *jax.tree.leaves(alpha)))
    return values
