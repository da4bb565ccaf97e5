"""Cross-validation on the labelled nodes, with one Krylov pass for a whole grid of α."""

import warnings
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone

from gmrf.estimators.base import GraphEstimator
from gmrf.estimators.bases import FromMask
from gmrf.estimators.data import NodeData
from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.linalg.operators import Masked
from gmrf.linalg.shifts import shifted_solutions

NUM_FOLDS = 5
POSITIVE_GRID = (0.0, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.85, 0.9, 0.95, 0.99, 0.999)
SIGNED_GRID = POSITIVE_GRID + tuple(-alpha for alpha in POSITIVE_GRID[1:])
MAX_STORED_CELLS = 1_000_000  # labels × columns in one pass, each of which is kept for every step


def node_keys(nodes: pd.Index, seed: int) -> np.ndarray:
    """A random integer for each id, whatever their order."""
    return pd.util.hash_array(pd.util.hash_array(nodes.to_numpy()) + np.uint64(seed))


def make_folds(data: NodeData, seed: int) -> np.ndarray:
    """(nodes, folds) masks that share out the labelled nodes, and each class, evenly. None for a single label.

    Folds are drawn by id, so they do not depend on the order of the nodes.
    """
    labelled = np.flatnonzero(data.observed)
    draws = node_keys(data.graph.nodes[labelled], seed)
    order = np.argsort(draws) if data.classes is None else np.lexsort([draws, data.y[labelled]])
    folds = np.zeros((data.graph.num_nodes, min(NUM_FOLDS, len(labelled))), bool)
    folds[labelled[order], np.arange(len(order)) % folds.shape[1]] = True
    return folds if len(labelled) > 1 else folds[:, :0]


def enough_folds(folds: np.ndarray, enough: int = 5000) -> np.ndarray:
    """The first of them, as many as it takes to hold out `enough` labels."""
    return folds[:, np.cumsum(folds.sum(axis=0)) - folds.sum(axis=0) < enough]


def fold_predictions(fitted: GraphEstimator, data: NodeData, folds: np.ndarray) -> list[np.ndarray]:
    """Predictions for all nodes from a refit without each fold. What `fitted` has tuned is not tuned again."""
    parameters = fitted.get_params(deep=False)
    tuned = [name for name, value in parameters.items() if isinstance(value, str) and value == "cv"]
    model = clone(fitted).set_params(**{name: getattr(fitted, f"{name}_") for name in tuned})
    outputs = [model.fit_data(rest := data.hiding(fold)).predict_data(rest) for fold in folds.T]
    if isinstance(fitted, FromMask) and fitted.ignores_its_mask(outputs):
        warnings.warn(
            "The base function gave the same output for every mask. If it saw the labels that a mask hid, its errors "
            "look too small: train a new model on the mask alone. Give fixed predictions as an array.",
            stacklevel=2,
        )
    return outputs


def propagation_errors(graph: Graph, residuals: np.ndarray, folds: np.ndarray, grid: Any) -> pd.Series:
    """The mean squared error, by α, when each fold's residuals are propagated from the other folds.

    `residuals` is (nodes, folds), and is read only at nodes in some fold.
    """
    adjacency, labelled, alphas = normalized_adjacency(graph), folds.sum(axis=1) > 0, np.asarray(grid, float)
    is_known = labelled[:, None] & ~folds
    hidden = adjacency.enter(~is_known)
    pull = np.asarray(adjacency.matrix @ adjacency.enter(np.where(is_known, residuals, 0))) * hidden
    solved = shifted_solutions(Masked(adjacency.matrix, hidden), pull, alphas, adjacency.slots[labelled])
    errors = (alphas[:, None, None] * solved - residuals[labelled])[:, folds[labelled]]
    return pd.Series(np.mean(errors**2, axis=1), pd.Index(alphas, name="alpha"), name="mean squared error")


def smoothed_rows(graph: Graph, X: np.ndarray, grid: Any, nodes: np.ndarray) -> np.ndarray:
    """(alphas, selected nodes, columns) values of M⁻¹X, accurate enough to tune on. `nodes` is a mask."""
    adjacency, alphas = normalized_adjacency(graph), np.asarray(grid, float)
    turns = np.array_split(X, max(1, min(X.shape[1], X.shape[1] * nodes.sum() // MAX_STORED_CELLS + 1)), axis=1)
    rows = adjacency.slots[nodes]
    solved = [
        shifted_solutions(adjacency.for_width(turn.shape[1]).matrix, adjacency.enter(turn), alphas, rows)
        for turn in turns
    ]
    return (np.concatenate(solved, axis=2) if len(solved) > 1 else solved[0]) * (
        1 - np.outer(alphas, adjacency.scale[nodes] > 0)
    )[..., None]


def best(errors: pd.Series) -> float:
    """The α with the least error; of those that tie but for rounding, the first in the grid."""
    return float((errors <= errors.min() * (1 + 1e-6)).idxmax())
