"""The default regressor."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gmrf.estimators.base import GraphEstimator
from gmrf.estimators.data import NodeData
from gmrf.estimators.default.blend import blend
from gmrf.estimators.default.inputs import Inputs
from gmrf.estimators.default.model import Problem, one_blas_thread
from gmrf.estimators.default.report import linear_coefficients, r_squared, variance_shares
from gmrf.estimators.summary import Summary
from gmrf.learning import fit_correlation
from gmrf.linalg.boundary import boundary

ENOUGH_IN_TAILS = 10  # held-out errors beyond a quantile, for it to be read from them


@dataclass(frozen=True)
class Forecast:
    """In standardised units: the blended mean, and the flexible process's Gaussian for the warped label."""

    mean: np.ndarray
    warped_mean: np.ndarray
    warped_variance: np.ndarray


class GraphRegressor(GraphEstimator):
    """Gaussian-process regression on a graph, with every weight set by marginal likelihood.

    The covariance adds linear terms and a Matérn kernel on the features and on their neighbourhood averages,
    graph fields at several scales and of both signs, coefficients that vary over the graph, and noise.
    It is fitted twice, once with warped labels and uneven noise, and the two are averaged.

    Args:
        method: "exact", "matrix-free", or "auto", which is exact up to several thousand nodes.
        seed: for the subsets that are used when labels are many.

    Attributes:
        alpha_, beta_, correlation_: `fit_correlation` on what the features alone leave unexplained.
        coefficients_: of a linear model on the features and the neighbours' features, with standard errors.
        shares_: of the labels' variance, by source.
        scores_: the held-out R² of the model, of the features alone and of the graph alone.
    """

    def __init__(self, *, method: str = "auto", seed: int = 0) -> None:
        self.method, self.seed = method, seed

    def predict(self, graph: Any = None, X: Any = None, y: Any = None, *, return_std: bool = False) -> Any:
        """The mean for every node; with `return_std`, also the standard deviation, which is 0 at a label.

        With no arguments, this fills in the training graph. Given only `y`, it conditions on those labels
        instead. Given another graph or other features, it carries the fit over, with `y` or with no labels.
        """
        if not return_std:
            return super().predict(graph, X, y)
        data = self._resolve(graph, X, y)
        if self.model_ is None:
            return data.indexed(self._predict(data)), data.indexed(self._constant_spread(data))
        forecast = self._forecast(data)
        variance = forecast.warped_variance * np.mean(self.errors_**2)
        std = self.scale_ * np.sqrt(self._warp.moments(forecast.warped_mean, variance)[1])
        return data.indexed(self._in_units(data, forecast.mean)), data.indexed(np.where(data.observed, 0, std))

    def predict_interval(self, graph: Any = None, X: Any = None, y: Any = None, *, level: float = 0.9) -> Any:
        """(lower, upper) ends that hold a share `level` of the hidden values. Other arguments: as `predict`.

        The width is calibrated on held-out labels, and the interval is lopsided if the labels are skewed.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level}.")
        data = self._resolve(graph, X, y)
        if self.model_ is None:
            return tuple(data.indexed(self._predict(data) + sign * self._constant_spread(data)) for sign in (-1, 1))
        forecast = self._forecast(data)
        reach = self._quantile(level) * np.sqrt(forecast.warped_variance)
        shift = forecast.mean - self._warp.moments(forecast.warped_mean, forecast.warped_variance)[0]
        ends = (self._warp.inverse(forecast.warped_mean + sign * reach) + shift for sign in (-1, 1))
        return tuple(data.indexed(self._in_units(data, end)) for end in ends)

    @one_blas_thread()
    def _fit(self, data: NodeData) -> None:
        labels = data.y[data.observed]
        self.centre_, self.scale_ = float(labels.mean()), float(labels.std())
        self.model_, self.alpha_, self.beta_ = None, 0.0, np.inf
        if np.ptp(labels) == 0:
            return
        y = self._standardised(data)
        problem = Problem(Inputs.build(data), np.flatnonzero(data.observed), y, self.method, self.seed)
        model, pilot = problem.learn()
        self.model_, self.is_exact_ = model, problem.is_exact

        folds, means, finals = problem.folds(data), pd.DataFrame(), {}
        is_held = folds.any(axis=1)
        for name, fit in model.fits.items():
            warp, posterior = fit.process.warp, problem.posterior(model, name)
            mean, variance = posterior.held_out(folds)
            means[name] = warp.moments(mean[:, 0], variance)[0]
            if name in ("flexible", "full"):  # the others are seldom part of the blend
                finals[name] = posterior.mean(problem.everything)[:, 0]
            if name == "flexible":
                errors = ((warp(y) - mean)[:, 0] / np.sqrt(variance))[is_held]
                # The weights have seen the held-out labels, which shrinks those errors a little.
                self.errors_ = np.abs(errors) * (1 + fit.freedom / len(y))
                warped_variance = posterior.variance(problem.everything)
            del posterior  # it can be large, and so can the next
        self.blend_ = blend(model.fits, (means - y)[is_held])
        self.forecast_ = self._blended(problem, finals, warped_variance)

        means["model"] = means[list(self.blend_)] @ pd.Series(self.blend_)
        self.scores_ = {name: r_squared(y[is_held, 0], means[name][is_held]) for name in ("model", "features", "graph")}
        residuals = data.y.copy()
        residuals[problem.labelled] = self.scale_ * (y[:, 0] - means["features"])
        self.correlation_ = fit_correlation(data.graph, residuals - np.nanmean(residuals), seed=self.seed)
        self.alpha_, self.beta_ = self.correlation_.alpha, self.correlation_.beta
        self.coefficients_ = linear_coefficients(data, model.fits["full"].process, pilot)
        self.shares_ = variance_shares(model.fits["full"].process, pilot)

    def _predict(self, data: NodeData) -> np.ndarray:
        if self.model_ is None:
            known = data.y if data.observed.any() else self.data_.y
            return np.where(data.observed, data.y, np.nanmedian(known))
        return self._in_units(data, self._forecast(data).mean)

    @boundary
    @one_blas_thread()
    def _forecast(self, data: NodeData) -> Forecast:
        training, model = self.data_, self.model_
        assert model is not None
        if data.has_inputs_of(training) and np.array_equal(data.y, training.y, equal_nan=True):
            return self.forecast_
        known, values = self._standardised(training), self._standardised(data)
        problem = Problem.carried_over(training, known, data, values, self.method, self.seed)
        posterior = problem.posterior(model, "flexible")
        mean, variance = posterior.mean(problem.everything)[:, 0], posterior.variance(problem.everything)
        del posterior
        forecast = self._blended(problem, {"flexible": mean}, variance)
        return Forecast(*(values[-data.graph.num_nodes :] for values in astuple(forecast)))

    def _blended(self, problem: Problem, means: dict[str, np.ndarray], warped_variance: np.ndarray) -> Forecast:
        """`means` has the flexible process's, and any others that are at hand."""
        assert self.model_ is not None
        missing = {
            name: problem.posterior(self.model_, name).mean(problem.everything)[:, 0]
            for name in self.blend_.keys() - means.keys()
        }
        unwarped = means | missing | {"flexible": self._warp.moments(means["flexible"], warped_variance)[0]}
        mean: Any = sum(share * unwarped[name] for name, share in self.blend_.items())
        return Forecast(mean, means["flexible"], warped_variance)

    @property
    def _warp(self) -> Any:
        assert self.model_ is not None
        return self.model_.fits["flexible"].process.warp

    def _quantile(self, level: float) -> float:
        """Of the size of a standardised error: from the held-out ones, or Student's if they are too few."""
        count = len(self.errors_)
        if count * (1 - level) >= ENOUGH_IN_TAILS:
            return float(np.quantile(self.errors_, level, method="weibull"))
        student = stdtrit(count - 1, (1 + level) / 2) * np.sqrt(np.mean(self.errors_**2))
        return float(max(student, np.quantile(self.errors_, level, method="weibull")))

    def _standardised(self, data: NodeData) -> np.ndarray:
        return (data.y[data.observed, None] - self.centre_) / self.scale_

    def _in_units(self, data: NodeData, values: np.ndarray) -> np.ndarray:
        return np.where(data.observed, data.y, self.centre_ + self.scale_ * values)

    def _constant_spread(self, data: NodeData) -> np.ndarray:
        """Equal labels show no spread, and a single label says nothing about it."""
        return np.where(data.observed | (self.data_.observed.sum() > 1), 0, np.inf)

    def _describe(self) -> Summary:
        if self.model_ is None:
            return Summary("", {}, notes=("The known labels are all equal, so that value is predicted everywhere.",))
        facts = {
            "route": "exact" if self.is_exact_ else "matrix-free",
            "alpha": self.alpha_,
            "alpha, 95% interval": self.correlation_.alpha_interval,
            "beta": self.beta_,
            "held-out R²": self.scores_["model"],
            "held-out R², features alone": self.scores_["features"],
            "held-out R², graph alone": self.scores_["graph"],
            "held out": "each label in turn" if self.is_exact_ else f"{len(self.errors_):,} labels",
        }
        tables = {"shares of variance": self.shares_.to_frame("share"), "coefficients": self.coefficients_}
        is_omitted = self.data_.encoder.names and self.coefficients_.empty
        omitted = ("There are too many features for these labels to give each a coefficient.",) if is_omitted else ()
        return Summary("", facts, tables, self.correlation_.notes + omitted)
