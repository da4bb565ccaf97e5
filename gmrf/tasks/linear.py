"""A linear model on sparse counts, with its penalty chosen by cross-validation."""

from typing import Any

import numpy as np
from scipy.special import softmax
from sklearn.linear_model import Ridge

from gmrf.estimators.bases import logistic_weights

PENALTIES = (1.0, 0.1, 0.01, 0.001, 0.0001)  # in units of the columns' total variance


def linear_weights(X: Any, targets: np.ndarray, folds: np.ndarray) -> tuple[list[np.ndarray], float]:
    """(features, outputs) coefficients and (outputs,) intercepts: logits for integer targets, else values.

    `folds` is a (rows, folds) mask of what to hold out. The held-out squared error comes back too.
    """
    scale = np.sqrt(max(X.power(2).mean(axis=0).sum() - (X.mean(axis=0) ** 2).sum(), 0)) or 1.0
    X, is_classes = X / scale, targets.dtype.kind == "i"
    wanted = np.eye(targets.max() + 1)[targets] if is_classes else targets[:, None].astype(float)
    fit = _logistic if is_classes else _ridge

    def squared_error(fold: np.ndarray, penalty: float) -> float:
        coefficients, intercepts = fit(X[~fold], wanted[~fold], penalty)
        outputs = X[fold] @ coefficients + intercepts
        return (((softmax(outputs, axis=1) if is_classes else outputs) - wanted[fold]) ** 2).sum()

    chosen, least = PENALTIES[0], np.inf
    for penalty in PENALTIES:  # weak penalties are the slow ones, so stop when the error turns up
        if (error := sum(squared_error(fold, penalty) for fold in folds.T)) >= least:
            break
        chosen, least = penalty, error
    coefficients, intercepts = fit(X, wanted, chosen)
    return [coefficients / scale, intercepts], least


def _ridge(X: Any, values: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    model = Ridge(penalty, tol=1e-6).fit(X, values[:, 0])
    return model.coef_[:, None], np.array([model.intercept_])


def _logistic(X: Any, one_hot: np.ndarray, penalty: float) -> tuple[np.ndarray, np.ndarray]:
    return logistic_weights(X, one_hot, penalty, solver="newton-cg")
