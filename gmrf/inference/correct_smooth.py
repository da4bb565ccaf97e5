"""Correct & Smooth (Huang, He, Singh, Lim and Benson, 2021)."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from gmrf.graph import Graph
from gmrf.graph.coupling import checked_alphas, single_alpha
from gmrf.graph.ids import examples
from gmrf.graph.operators import normalized_adjacency
from gmrf.graph.values import node_columns, shaped_like
from gmrf.inference.propagation import fill_rows, smooth_rows
from gmrf.linalg.boundary import boundary, is_traced
from gmrf.linalg.solver import Solver
from gmrf.linalg.sparse import SparseMatrix

MAX_AUTOSCALE = 1000  # a node that the errors hardly reach is not scaled up
ROUNDING = 1e-3  # of probabilities in half precision


@boundary
def correct_and_smooth(
    graph: Graph,
    probabilities: Any,
    labels: Any,
    correction_alpha: float,
    smoothing_alpha: float,
    scale: Any = "auto",
    *,
    rtol: float | None = 1e-6,
    num_steps: int | None = None,
) -> Any:
    """(nodes, classes) scores, the largest of which is the predicted class.

    The errors onehot(y_L) − P_L are spread and added to P; labelled rows are reset; the result is smoothed.

    Args:
        probabilities: P, (nodes, classes).
        labels: (nodes,), NaN or None where unknown. They are column positions, a DataFrame's column names, or
            any other classes, whose sorted order is then that of the columns.
        scale: "auto" rescales each node's smoothed error to the mean absolute training error. A number
            multiplies the errors that spread with the labelled ones held fixed.
        num_steps: instead of solving to `rtol`, take this many clamped steps, as PyTorch Geometric does.
    """
    base = checked_probabilities(graph, probabilities, "probabilities")
    classes = _positions(graph, labels, getattr(probabilities, "columns", None), base.shape[1])
    smoothing_alpha = single_alpha(graph, smoothing_alpha, "smoothing_alpha")
    is_solved_by_type = num_steps is None and not isinstance(scale, str)
    (checked_alphas if is_solved_by_type else single_alpha)(graph, correction_alpha, "correction_alpha")
    if isinstance(scale, str) and scale != "auto":
        raise ValueError(f'scale must be "auto" or a number, not {scale!r}.')
    adjacency = normalized_adjacency(graph).for_width(base.shape[1])
    if num_steps is None:
        rows = corrected(graph, base, classes, correction_alpha, scale, rtol)
        scores = smooth_rows(graph, rows, smoothing_alpha, Solver("Smoothing", rtol))
    else:
        given, fixed_scale = _on_rows(graph, base, classes), None if isinstance(scale, str) else scale
        alphas = single_alpha(graph, correction_alpha), smoothing_alpha
        scores = _clamped_steps(adjacency.matrix, given, alphas, fixed_scale, num_steps)
    return shaped_like(graph, probabilities, adjacency.leave(scores))


def checked_probabilities(graph: Graph, values: Any, name: str) -> Any:
    columns = node_columns(graph, values, name)
    low, high = (0, 1) if is_traced(columns) else (columns.min(), columns.max())
    if low < -ROUNDING or high > 1 + ROUNDING:
        kind, remedy = ("log-probabilities", "exp") if high <= ROUNDING else ("logits", "a softmax")
        raise ValueError(
            f"{name} must lie between 0 and 1, but span {low:.3g} to {high:.3g}. If they are {kind}, apply {remedy}."
        )
    return columns


@boundary
def corrected(graph: Graph, base: Any, classes: np.ndarray, alpha: float, scale: Any, rtol: float | None) -> jax.Array:
    """The first stage, as rows on the device. `classes` holds column positions, and NaN where unknown."""
    parts = _spread(graph, base, classes, alpha, isinstance(scale, str), rtol)
    if is_traced(scale) and not is_traced(parts):
        parts = jax.device_get(parts)  # solved in float64, which the caller's trace may not have
    return _add(*parts, None if isinstance(scale, str) else scale)


@boundary
def _spread(graph: Graph, base: Any, classes: np.ndarray, alpha: float, is_free: bool, rtol: float | None) -> Any:
    """The inputs on the device, and the errors once spread. Unless `is_free`, labelled errors are held fixed."""
    given, solver = _on_rows(graph, base, classes), Solver("Correcting", rtol)
    if is_free:
        return given, smooth_rows(graph, _errors(given, 0), alpha, solver)
    hidden = normalized_adjacency(graph).enter(np.isnan(classes)[:, None])
    return given, fill_rows(graph, _errors(given, np.nan), hidden, alpha, solver)


class _Given(NamedTuple):
    base: jax.Array
    classes: jax.Array  # (size, 1), counted from 1, with 0 where unknown

    @property
    def labelled(self) -> jax.Array:
        return self.classes > 0

    @property
    def one_hot(self) -> jax.Array:
        return self.classes == 1 + jnp.arange(self.base.shape[1])


def _on_rows(graph: Graph, base: Any, classes: np.ndarray) -> _Given:
    enter = normalized_adjacency(graph).enter
    return jax.device_put(_Given(enter(base), enter(np.nan_to_num(classes[:, None] + 1).astype(np.int32))))


@jax.jit
def _errors(given: _Given, unknown: float) -> jax.Array:
    return jnp.where(given.labelled, given.one_hot - given.base, unknown)


@jax.jit
def _add(given: _Given, spread: jax.Array, scale: Any) -> jax.Array:
    """The base plus the errors that were spread, with labelled rows reset.

    Without a scale, each row of `spread` is given the mean absolute size of the labelled errors.
    """
    if scale is None:
        wanted = abs(_errors(given, 0)).sum() / jnp.maximum(given.labelled.sum(), 1)
        size = abs(spread).sum(axis=1, keepdims=True)
        is_reached = size * MAX_AUTOSCALE > wanted
        scale = jnp.where(is_reached, wanted / jnp.where(is_reached, size, 1), 1)
    return jnp.where(given.labelled, given.one_hot, given.base + scale * spread)


@jax.jit
def _clamped_steps(S: SparseMatrix, given: _Given, alphas: Any, scale: Any, num_steps: int) -> jax.Array:
    def iterate(start: jax.Array, alpha: jax.Array, clamp: Any) -> jax.Array:
        start, alpha = start.astype(jnp.float32), alpha.astype(jnp.float32)
        return jax.lax.fori_loop(0, num_steps, lambda _, x: clamp(alpha * (S @ x) + (1 - alpha) * start), start)

    errors = _errors(given, 0).astype(jnp.float32)
    spread = iterate(
        errors, alphas[0], lambda x: x.clip(-1, 1) if scale is None else jnp.where(given.labelled, errors, x)
    )
    return iterate(_add(given, spread, scale), alphas[1], lambda x: x.clip(0, 1))


def _positions(graph: Graph, labels: Any, names: Any, num_classes: int) -> np.ndarray:
    """(nodes,) the column of each node's class, and NaN where that is unknown."""
    labels = graph.align(labels, "labels")
    if np.ndim(labels) != 1:
        raise ValueError(f"labels must have one class for each node, not shape {np.shape(labels)}.")
    codes, seen = pd.factorize(pd.Series(labels), sort=True)
    orders = [[] if names is None else list(names), list(range(num_classes)), list(seen)]
    classes = next((order for order in orders if len(order) == num_classes and set(seen) <= set(order)), None)
    if classes is None:
        raise ValueError(
            f"The labels ({examples(seen)}) cannot be matched with the {num_classes} columns of probabilities. "
            "Give column positions, with NaN or None where the class is unknown."
        )
    return np.array([*map(classes.index, seen), np.nan])[codes]
