"""Each node's predictive distribution, from which the regressor's mean, std, interval and draws all come."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gmrf.estimators.default.kriging import can_be_factored
from gmrf.estimators.default.links import Links
from gmrf.estimators.default.model import Problem
from gmrf.estimators.default.route import Belief
from gmrf.estimators.error_sizes import resized
from gmrf.graph import Graph

LEAST_SIGNAL = 0.02  # of a label's variance
MAX_SLOPES = 8  # in the model that correlates the draws


@dataclass(frozen=True)
class Forecast:
    """The warped, standardised label has this mean and variance. Unwarped, its mean is `mean`."""

    mean: np.ndarray
    warped_mean: np.ndarray
    warped_variance: np.ndarray

    @classmethod
    def of(cls, warp: Any, mean: np.ndarray, variance: np.ndarray) -> "Forecast":
        return cls(warp.moments(mean, variance)[0], mean, variance)

    def last(self, count: int) -> "Forecast":
        return Forecast(self.mean[-count:], self.warped_mean[-count:], self.warped_variance[-count:])


def smoothed(problem: Problem, warp: Any, belief: Belief, calibrated: Belief) -> Forecast:
    """Of the value without its noise. If errors are known, only they are noise, and the rest is the node's own."""
    known, labelled = problem.inputs.columns["known"][:, 0].astype(float), problem.labelled
    mean, variance, noise = (np.array(np.broadcast_to(part, known.shape)) for part in calibrated)
    own = np.broadcast_to(belief.noise, known.shape)[labelled]
    signal = np.maximum(belief.variance[labelled] - own - known[labelled], LEAST_SIGNAL * own)
    if known.any():
        share = own / (own + known[labelled])
        mean[labelled] += share * (problem.Y[:, 0] - mean[labelled])
        signal = (1 - share) ** 2 * signal + share * known[labelled]
    else:
        variance = np.maximum(variance - noise, LEAST_SIGNAL * variance)
    variance[labelled] = np.minimum(signal, known[labelled] if known.any() else own)  # no worse than the label alone
    return Forecast.of(warp, mean, variance)


def error_draws(problem: Problem, warp: Any, errors: np.ndarray, is_smoothed: bool, seed: int, count: int) -> Any:
    """(count, nodes) standardised errors, sized as `errors` are, and correlated as those of a latent model are."""
    from gmrf.latent.fields import Field
    from gmrf.latent.model import LatentModel
    from gmrf.latent.terms import Linear

    inputs = problem.inputs
    table = pd.DataFrame(inputs.columns["tamed"][:, :MAX_SLOPES]).add_prefix("x")
    features, table["y"] = list(table), pd.Series(warp(problem.Y[:, 0]), problem.labelled)
    is_smooth = inputs.has_training_edges and inputs.is_map and can_be_factored(Links.of(inputs).plain(), True)
    field = Field(Graph.from_adjacency(inputs.adjacency.weights), order=1 + is_smooth)
    fit = LatentModel(Linear(features) + field if features else field).fit(table, "y", seed=problem.seed)
    of = "mean" if is_smoothed else "observation"
    usual = fit.predict(of=of)
    scores = (fit.sample(seed, count, of) - usual["mean"].to_numpy()) / usual["std"].to_numpy()
    return resized(scores, errors)
