"""The default regressor."""

import numpy as np
import pandas as pd

from gmrf.estimators.base import GraphEstimator
from gmrf.estimators.data import NodeData
from gmrf.estimators.features import dense
from gmrf.estimators.least_squares import least_squares
from gmrf.estimators.summary import Summary
from gmrf.inference import residual_propagation, smooth_features
from gmrf.learning import fit_correlation

FEATURE_ALPHA = 0.9


class GraphRegressor(GraphEstimator):
    """A linear model on the raw and the smoothed features, with residual propagation at a learned α."""

    def _fit(self, data: NodeData) -> None:
        design = _design(data)
        self.linear_ = least_squares(design[data.observed], data.y[data.observed])
        self.correlation_ = fit_correlation(data.graph, data.y - self.linear_(design))
        self.alpha_, self.beta_ = self.correlation_.alpha, self.correlation_.beta

    def _predict(self, data: NodeData) -> np.ndarray:
        return residual_propagation(data.graph, self.linear_(_design(data)), data.y, self.alpha_)

    def _describe(self) -> Summary:
        data, held_out = self.data_, np.flatnonzero(self.data_.observed)[::5]
        errors = (GraphRegressor().fit_data(rest := data.hiding(held_out)).predict_data(rest) - data.y)[
            held_out
        ]
        facts = {
            "alpha": self.alpha_,
            "beta": self.beta_,
            "held-out RMSE": float(np.sqrt(np.mean(errors**2))),
        }
        table = pd.DataFrame(
            self.linear_.coefficients.reshape(2, -1).T, data.encoder.names, ["own", "neighbours"]
        )
        return Summary("", facts, {"coefficients": table}, self.correlation_.notes)


def _design(data: NodeData) -> np.ndarray:
    features = dense(data.features)
    return np.hstack([features, smooth_features(data.graph, features, FEATURE_ALPHA)])
