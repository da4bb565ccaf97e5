"""Linear graph convolution: least squares on smoothed features."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from gmrf.estimators.base import GraphEstimator
from gmrf.estimators.data import NodeData
from gmrf.estimators.features import dense
from gmrf.estimators.least_squares import held_out_error, least_squares, unidentified
from gmrf.estimators.tuning import POSITIVE_GRID, best, make_folds, smoothed_rows
from gmrf.graph import Graph
from gmrf.graph.coupling import single_alpha, unit_precision
from gmrf.graph.operators import normalized_adjacency
from gmrf.inference import label_propagation
from gmrf.learning import fit_correlation, log_det_curve
from gmrf.linalg.boundary import boundary
from gmrf.linalg.solver import ConvergenceError
from gmrf.summary import Summary

MAX_JOINT_ROUNDS = 200


class LinearGraphConvolution(GraphEstimator):
    """y ≈ intercept + M⁻¹X b, by least squares on the labelled nodes. At α = 0 it is linear regression.

    Args:
        alpha: a number; "cv", to cross-validate over `grid`; or "likelihood", to take the value in `grid` at
            which the residuals are most likely under the model's own precision, I − αS.

    Attributes:
        alpha_, cv_errors_: the α used and, if it was cross-validated, the mean squared error for each.
        coef_, intercept_: in the units of X.
    """

    def __init__(self, alpha: Any = "cv", *, grid: Any = POSITIVE_GRID, seed: int = 0) -> None:
        self.alpha, self.grid, self.seed = alpha, grid, seed

    def _fit(self, data: NodeData) -> None:
        self.alpha_, self.is_generalised_ = self._choose_alpha(data), False
        self.linear_ = least_squares(data.smoothed(self.alpha_)[data.observed], data.y[data.observed])

    def _choose_alpha(self, data: NodeData) -> float:
        if not (isinstance(self.alpha, str) and self.alpha in ("cv", "likelihood")):
            return single_alpha(data.graph, self.alpha, 'alpha, unless "cv" or "likelihood",')
        y, folds = data.y[data.observed], make_folds(data, self.seed)[data.observed]
        if not data.encoder.names or np.ptp(y) == 0:
            return 0.0
        designs = smoothed_rows(data.graph, dense(data.features), self.grid, data.observed)
        if self.alpha == "likelihood":
            return float(self.grid[np.argmax(_log_likelihoods(data, designs, self.grid))])
        errors = [held_out_error(X, y, folds) for X in designs]
        self.cv_errors_ = pd.Series(errors, pd.Index(self.grid, name="alpha"), name="mean squared error")
        return best(self.cv_errors_)

    def fit_jointly(self, data: NodeData, alpha: Any = None) -> tuple[Any, float]:
        """Generalised least squares, in turns with the residuals' α. See `TrainsJointly`."""
        self.fit_data(data)
        design, y = data.smoothed(self.alpha_), data.y[data.observed]
        if np.ptp(y) == 0:
            return alpha or 0.0, np.inf
        reached = -np.inf
        for _ in range(MAX_JOINT_ROUNDS):
            fit = fit_correlation(data.graph, data.y - self.linear_(design), seed=self.seed) if alpha is None else None
            correlation = fit.alpha if fit else alpha
            self.linear_ = least_squares(
                design[data.observed], y, precision_of_labels(data.graph, data.observed, correlation)
            )
            if fit is None or fit.log_likelihood < reached + 0.01:
                break
            reached = fit.log_likelihood
        else:
            raise ConvergenceError(f"The coefficients and alpha had not settled after {MAX_JOINT_ROUNDS} rounds.")
        self.is_generalised_ = True
        return correlation, len(y) / self.linear_.sum_of_squares

    def _predict(self, data: NodeData) -> np.ndarray:
        return self.linear_(data.smoothed(self.alpha_))

    @property
    def coef_(self) -> np.ndarray:
        encoder = self.data_.encoder
        if encoder.kept is None:
            return self.linear_.coefficients / encoder.scales
        return np.bincount(encoder.kept, self.linear_.coefficients, len(encoder.columns))

    @property
    def intercept_(self) -> float:
        """The prediction is intercept_ + coef_ · (mean + M⁻¹(X − mean))."""
        return float(
            self.linear_.intercept - self.linear_.coefficients @ (self.data_.encoder.means / self.data_.encoder.scales)
        )

    def _describe(self, errors: np.ndarray | None = None) -> Summary:
        """`errors` are standard errors that allow for correlated residuals, in place of the fit's own."""
        encoder, linear = self.data_.encoder, self.linear_ if errors is None else replace(self.linear_, errors=errors)
        table = pd.DataFrame(
            linear.estimates / encoder.scales[:, None], encoder.names, ["coefficient", "standard error"]
        )
        caution = "Standard errors assume independent residuals; ResidualPropagation over this base does not."
        facts = {"alpha": self.alpha_, "intercept": self.intercept_}
        notes = unidentified(table.coefficient) + (() if self.is_generalised_ or errors is not None else (caution,))
        return Summary("", facts, {"coefficients": table}, notes)


def precision_of_labels(graph: Graph, observed: np.ndarray, alpha: Any) -> Any:
    """The function that multiplies (labels, columns) values by Q, the inverse of ((I − αS)⁻¹)_LL."""

    @boundary
    def multiply(values: np.ndarray) -> np.ndarray:
        adjacency, columns = normalized_adjacency(graph), np.full((graph.num_nodes, values.shape[1]), np.nan)
        columns[observed] = values
        extended = adjacency.enter(label_propagation(graph, columns, alpha))
        return adjacency.leave(unit_precision(graph, alpha) @ extended)[observed]

    return multiply


def _log_likelihoods(data: NodeData, designs: np.ndarray, grid: Any) -> list[float]:
    """2 log p(y_L | X) for each α, less a constant, with the coefficients and β at their best."""
    log_det, y = log_det_curve(data.graph, data.observed), data.y[data.observed]
    fits = (
        least_squares(X, y, precision_of_labels(data.graph, data.observed, a))
        for X, a in zip(designs, grid, strict=True)
    )
    return [float(log_det(a)) - len(y) * np.log(fit.sum_of_squares) for fit, a in zip(fits, grid, strict=True)]
