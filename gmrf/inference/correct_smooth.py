"""Correct & Smooth (Huang, He, Singh, Lim and Benson, 2021)."""

from functools import lru_cache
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
from gmrf.inference.propagation import fill_rows, smooth_rows, widest_turn
from gmrf.linalg.boundary import boundary, is_traced
from gmrf.linalg.solver import Solver
from gmrf.linalg.sparse import SparseMatrix
from gmrf.linalg.split import placed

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
    adjacency = normalized_adjacency(graph)
    if num_steps is None:
        parts = _corrected_in_turns(graph, base, classes, correction_alpha, scale, rtol)
        for number, rows in enumerate(parts):  # in place, so that the classes are never all held twice
            parts[number] = adjacency.leave(smooth_rows(graph, rows, smoothing_alpha, Solver("Smoothing", rtol)))
        return shaped_like(graph, probabilities, _side_by_side(parts))
    given, fixed_scale = _on_rows(graph, base, classes), None if isinstance(scale, str) else scale
    S, alphas = adjacency.for_width(base.shape[1]).matrix, (single_alpha(graph, correction_alpha), smoothing_alpha)
    return shaped_like(graph, probabilities, adjacency.leave(_clamped_steps(S, given, alphas, fixed_scale, num_steps)))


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
def corrected(graph: Graph, base: Any, classes: np.ndarray, alpha: float, scale: Any, rtol: float | None) -> Any:
    """The first stage, as rows on the device. `classes` holds column positions, and NaN where unknown."""
    return _side_by_side(_corrected_in_turns(graph, base, classes, alpha, scale, rtol))


@boundary
def _corrected_in_turns(
    graph: Graph, base: Any, classes: np.ndarray, alpha: float, scale: Any, rtol: float | None
) -> list[jax.Array]:
    """`corrected`, in parts of a few classes. A part's inputs are made anew each time, since they are large."""
    width, is_auto = widest_turn(graph, base, alpha), isinstance(scale, str)
    turns = [slice(first, first + width) for first in range(0, base.shape[1], width)]
    given = lru_cache(1)(lambda number: _on_rows(graph, base, classes, turns[number]))
    parts, sizes = [], (0, 0)
    for number in range(len(turns)):
        parts.append(_spread(graph, given(number), classes, alpha, is_auto, rtol))
        sizes = _sizes(given(number), parts[number], sizes) if is_auto else sizes
    scale = _autoscale(*sizes) if is_auto else scale
    for number in range(len(turns)):
        inputs = given(number), parts[number]
        if is_traced(scale) and not is_traced(inputs):
            inputs = jax.device_get(inputs)  # solved in float64, which the caller's trace may not have
        parts[number] = _add(*inputs, scale)
    return parts


def _side_by_side(parts: list[Any]) -> Any:
    return parts[0] if len(parts) == 1 else (jnp if is_traced(parts) else np).hstack(parts)


class _Given(NamedTuple):
    base: jax.Array
    classes: jax.Array  # (size, 1), counted from 1, with 0 where unknown
    first: Any  # the class in the first column of `base`

    @property
    def labelled(self) -> jax.Array:
        return self.classes > 0

    @property
    def one_hot(self) -> jax.Array:
        return self.classes == self.first + jnp.arange(self.base.shape[1])


@boundary
def _on_rows(graph: Graph, base: Any, classes: np.ndarray, turn: slice = slice(0, None)) -> _Given:
    enter, counted = normalized_adjacency(graph).enter, np.nan_to_num(classes[:, None] + 1).astype(np.int32)
    return placed(_Given(enter(base[:, turn]), enter(counted), np.int32(turn.start + 1)))


@boundary
def _spread(graph: Graph, given: _Given, classes: np.ndarray, alpha: float, is_free: bool, rtol: float | None) -> Any:
    """The errors once spread. Unless `is_free`, the labelled ones are held fixed."""
    if is_free:
        return smooth_rows(graph, _errors(given, 0), alpha, Solver("Correcting", rtol))
    hidden = normalized_adjacency(graph).enter(np.isnan(classes)[:, None])
    return fill_rows(graph, _errors(given, np.nan), hidden, alpha, Solver("Correcting", rtol))


@jax.jit
def _errors(given: _Given, unknown: float) -> jax.Array:
    return jnp.where(given.labelled, given.one_hot - given.base, unknown)


@jax.jit
def _sizes(given: _Given, spread: jax.Array, others: Any = (0, 0)) -> Any:
    """The mean absolute error of a labelled row, and that of each row of `spread`; added to the `others`' own."""
    wanted = abs(_errors(given, 0)).sum() / jnp.maximum(given.labelled.sum(), 1)
    return others[0] + wanted, others[1] + abs(spread).sum(axis=1, keepdims=True)


@jax.jit
def _autoscale(wanted: jax.Array, size: jax.Array) -> jax.Array:
    is_reached = size * MAX_AUTOSCALE > wanted
    return jnp.where(is_reached, wanted / jnp.where(is_reached, size, 1), 1)


@jax.jit
def _add(given: _Given, spread: jax.Array, scale: Any) -> jax.Array:
    """The base plus the errors that were spread, with labelled rows reset."""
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
    factor = _autoscale(*_sizes(given, spread)) if scale is None else scale
    return iterate(_add(given, spread, factor), alphas[1], lambda x: x.clip(0, 1))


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
