"""What a base has got wrong at many nodes at once, and whether a frozen one has seen the labels."""

from typing import Any

import jax.numpy as jnp
import numpy as np
from sklearn.base import clone

from gmrf.estimators.base import GraphEstimator
from gmrf.estimators.bases import RowWise, cannot_be_refitted
from gmrf.estimators.convolution import LinearGraphConvolution, precision_of_labels
from gmrf.estimators.data import NodeData
from gmrf.estimators.features import dense
from gmrf.estimators.tuning import fold_predictions
from gmrf.graph.coupling import unit_precision
from gmrf.graph.operators import normalized_adjacency
from gmrf.linalg.boundary import boundary
from gmrf.linalg.solver import Solver

MAX_SLOPES = 200


def linear_design(base: GraphEstimator, data: NodeData) -> np.ndarray:
    """(nodes, columns) whose least-squares fit stands for the base's: exactly, if that is linear regression.

    A base that is fixed, or has no features or too many, is taken to have learned a level and a scale.
    """
    fitted = base.data_
    if isinstance(base, LinearGraphConvolution):
        columns = data.smoothed(base.alpha_)
    elif 0 < len(fitted.encoder.names) <= min(MAX_SLOPES, fitted.observed.sum() / 2) and not cannot_be_refitted(base):
        columns = dense(data.features)
    else:
        columns = (base.predict_data(data) - np.nanmean(fitted.y)) / (np.nanstd(fitted.y) or 1)
    return np.column_stack([np.ones(data.graph.num_nodes), columns])


def coefficient_errors(base: GraphEstimator, alpha: Any, is_generalised: bool) -> np.ndarray:
    """(columns, sources) R, where RRᵀ is the covariance of the coefficients of `linear_design`, at β = 1.

    They are functions of the labels, so their errors are independent of those of kriging from the labels.
    """
    data = base.data_
    basis, sizes, axes = np.linalg.svd(linear_design(base, data)[data.observed], full_matrices=False)
    is_identified = sizes > 1e-5 * sizes[0]
    basis, to_columns = basis[:, is_identified], axes[is_identified] / sizes[is_identified, None]
    weighted = precision_of_labels(data.graph, data.observed, alpha)(basis) if is_generalised else basis
    variances, directions = np.linalg.eigh(weighted.T @ _times_covariance(data, alpha, weighted))
    return np.linalg.solve(weighted.T @ basis, to_columns).T @ (directions * np.sqrt(variances.clip(0)))


@boundary
def _times_covariance(data: NodeData, alpha: Any, values: np.ndarray) -> np.ndarray:
    """((I − αS)⁻¹)_LL times (labels, columns) values."""
    adjacency, columns = normalized_adjacency(data.graph), np.zeros((data.graph.num_nodes, values.shape[1]))
    columns[data.observed] = values
    solved = Solver("The base's errors", 1e-6)(unit_precision(data.graph, alpha), jnp.asarray(adjacency.enter(columns)))
    return np.asarray(adjacency.leave(solved))[data.observed]


def thawed_predictions(base: GraphEstimator, data: NodeData, folds: np.ndarray) -> list[np.ndarray] | None:
    """`fold_predictions` of a frozen scikit-learn estimator, if it was trained on these labels; otherwise None.

    It was if a copy that is trained on them comes out much nearer to it than to the labels, or to held-out predictions.
    """
    if not isinstance(base, RowWise):
        return None
    frozen, is_held = base.predict_data(data), folds.any(axis=1)
    try:
        copy = RowWise(clone(base.estimator.estimator)).fit_data(data)
        trained = copy.predict_data(data)
        gap = np.mean((frozen - trained)[is_held] ** 2)
        if gap >= np.mean((frozen - data.y)[is_held] ** 2) / 2:
            return None
        outputs = fold_predictions(copy, data, folds)
    except (ValueError, TypeError, RuntimeError):  # it cannot be copied, or trained on these labels alone
        return None
    return outputs if gap < np.mean((trained[:, None] - np.column_stack(outputs))[folds] ** 2) / 4 else None
