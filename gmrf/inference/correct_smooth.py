"""Correct & Smooth (Huang, He, Singh, Lim and Benson, 2021)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import pandas as pd

from gmrf.graph import Graph
from gmrf.graph.coupling import checked_alphas
from gmrf.graph.ids import examples
from gmrf.graph.operators import normalized_adjacency
from gmrf.graph.values import node_columns, shaped_like
from gmrf.inference.propagation import label_propagation, smooth_features
from gmrf.linalg.boundary import boundary, is_traced
from gmrf.linalg.sparse import SparseMatrix

MAX_AUTOSCALE = 1000  # a node that the errors hardly reach is not scaled up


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
    base = node_columns(graph, probabilities, "probabilities")
    one_hot = _one_hot(graph, labels, getattr(probabilities, "columns", None), base.shape[1])
    alphas = checked_alphas(graph, correction_alpha, "correction_alpha") + checked_alphas(
        graph, smoothing_alpha, "smoothing_alpha"
    )
    if isinstance(scale, str) and scale != "auto":
        raise ValueError(f'scale must be "auto" or a number, not {scale!r}.')
    if num_steps is None:
        scores = smooth_features(
            graph, corrected(graph, base, one_hot, correction_alpha, scale, rtol), smoothing_alpha, rtol=rtol
        )
    else:
        adjacency, fixed_scale = normalized_adjacency(graph), None if isinstance(scale, str) else scale
        arrays = adjacency.enter(base), adjacency.enter(np.nan_to_num(one_hot))
        scores = adjacency.leave(_clamped_steps(adjacency.matrix, *arrays, alphas, fixed_scale, num_steps))
    return shaped_like(graph, probabilities, scores)


def corrected(graph: Graph, base: Any, one_hot: np.ndarray, alpha: float, scale: Any, rtol: float | None) -> Any:
    """The first stage, with labelled rows reset. `one_hot` has rows of NaN where the class is unknown."""
    xp, labelled = jnp if is_traced(base, alpha, scale) else np, ~np.isnan(one_hot[:, :1])
    errors = one_hot - base
    if isinstance(scale, str):
        errors = xp.where(labelled, errors, 0)
        spread = smooth_features(graph, errors, alpha, rtol=rtol)
        scale = autoscale(spread, errors, labelled)
    else:
        spread = label_propagation(graph, errors, alpha, rtol=rtol)
    return xp.where(labelled, one_hot, base + scale * spread)


def autoscale(spread: Any, errors: Any, labelled: Any) -> Any:
    """(nodes, 1) factors that give each row of `spread` the mean absolute size of the labelled `errors`."""
    xp = jnp if is_traced(spread) else np
    wanted, size = abs(errors).sum() / xp.maximum(labelled.sum(), 1), abs(spread).sum(axis=-1, keepdims=True)
    is_reached = size * MAX_AUTOSCALE > wanted
    return xp.where(is_reached, wanted / xp.where(is_reached, size, 1), 1)


@jax.jit
def _clamped_steps(
    S: SparseMatrix, base: jax.Array, one_hot: jax.Array, alphas: Any, scale: Any, num_steps: int
) -> jax.Array:
    def iterate(start: jax.Array, alpha: jax.Array, clamp: Any) -> jax.Array:
        start, alpha = start.astype(jnp.float32), alpha.astype(jnp.float32)
        return jax.lax.fori_loop(0, num_steps, lambda _, x: clamp(alpha * (S @ x) + (1 - alpha) * start), start)

    labelled = one_hot.any(axis=1, keepdims=True)
    errors = jnp.where(labelled, one_hot - base, 0).astype(jnp.float32)
    if scale is None:
        spread = iterate(errors, alphas[0], lambda x: x.clip(-1, 1))
        scale = autoscale(spread, errors, labelled)
    else:
        spread = iterate(errors, alphas[0], lambda x: jnp.where(labelled, errors, x))
    return iterate(jnp.where(labelled, one_hot, base + scale * spread), alphas[1], lambda x: x.clip(0, 1))


def _one_hot(graph: Graph, labels: Any, names: Any, num_classes: int) -> np.ndarray:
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
    rows = np.eye(num_classes)[[classes.index(label) for label in seen]]
    return np.vstack([rows, np.full(num_classes, np.nan)])[codes]
