"""The default regressor."""

from dataclasses import astuple, dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtrit

from gmrf.estimators.data import NodeData
from gmrf.estimators.default.blend import blend
from gmrf.estimators.default.inputs import Inputs
from gmrf.estimators.default.model import Problem
from gmrf.estimators.default.refitting import DefaultEstimator
from gmrf.estimators.default.report import linear_coefficients, r_squared, variance_shares
from gmrf.estimators.default.warp import Logarithm
from gmrf.estimators.least_squares import unidentified
from gmrf.learning import fit_correlation
from gmrf.linalg.blas_threads import one_blas_thread
from gmrf.linalg.boundary import boundary
from gmrf.summary import Summary

ENOUGH_IN_TAILS = 10  # held-out errors beyond a quantile, for it to be read from them
ENOUGH_FOR_A_BOUND = 30  # labels, none of them negative


@dataclass(frozen=True)
class Forecast:
    """In standardised units: the blended mean, and the flexible process's Gaussian for the warped label."""

    mean: np.ndarray
    warped_mean: np.ndarray
    warped_variance: np.ndarray


class GraphRegressor(DefaultEstimator):
    """Gaussian-process regression on a graph, with every weight set by marginal likelihood.

    The covariance adds linear terms and a Matérn kernel on the features and on their neighbourhood averages,
    graph fields at several scales and of both signs, coefficients that vary over the graph, and noise.
    It is fitted twice, once with warped labels and uneven noise, and the two are averaged.
    Labels with a heavy tail are modelled on a logarithmic scale instead.

    Args:
        method: "exact", "matrix-free", or "auto", which is exact up to several thousand nodes.
        bounds: (lowest, highest) possible value, either of which may be None; None for no bounds; or "auto", which
            keeps predictions and intervals at 0 or above if there are 30 labels or more and none is negative.
        seed: for the subsets that are used when labels are many.

    Attributes:
        alpha_, beta_, correlation_: `fit_correlation` on what the features alone leave unexplained.
        coefficients_: of a linear model on the features and the neighbours' features, with standard errors.
        shares_: of the labels' variance, by source.
        scores_: the held-out R² of the model, of the features alone and of the graph alone.
    """

    def __init__(self, *, method: str = "auto", bounds: Any = "auto", seed: int = 0) -> None:
        self.method, self.bounds, self.seed = method, bounds, seed

    def predict(self, graph: Any = None, X: Any = None, y: Any = None, *, return_std: bool = False) -> Any:
        """The mean for every node; with `return_std`, also the standard deviation, which is 0 at a label.

        With no arguments, this fills in the training graph. Given only `y`, it conditions on those labels
        instead. Given another graph or other features, it carries the fit over, with `y` or with no labels.
        """
        if not return_std:
            return super().predict(graph, X, y)
        if (fit := self._answering(data := self._resolve(graph, X, y))) is not self:
            return fit.predict(graph, X, y, return_std=True)
        if self.warp_ is None:
            return data.indexed(self._predict(data)), data.indexed(self._constant_spread(data))
        forecast = self._forecast(data)
        variance = forecast.warped_variance * np.mean(self.errors_**2)
        std = self.scale_ * np.sqrt(self.warp_.moments(forecast.warped_mean, variance)[1])
        return data.indexed(self._in_units(data, forecast.mean)), data.indexed(np.where(data.is_given, 0, std))

    def predict_interval(self, graph: Any = None, X: Any = None, y: Any = None, *, level: float = 0.9) -> Any:
        """(lower, upper) ends that hold a share `level` of the hidden values. Other arguments: as `predict`.

        The width is calibrated on held-out labels, and the interval is lopsided if the labels are skewed.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level}.")
        if (fit := self._answering(data := self._resolve(graph, X, y))) is not self:
            return fit.predict_interval(graph, X, y, level=level)
        if self.warp_ is None:
            return tuple(data.indexed(self._predict(data) + sign * self._constant_spread(data)) for sign in (-1, 1))
        forecast = self._forecast(data)
        reach = self._quantile(level) * np.sqrt(forecast.warped_variance)
        ends = (self.warp_.inverse(self._centre(forecast) + sign * reach) for sign in (-1, 1))
        return tuple(data.indexed(self._in_units(data, end)) for end in ends)

    @one_blas_thread()
    def _fit(self, data: NodeData) -> None:
        labels = data.y[data.observed]
        self.centre_, self.scale_ = float(labels.mean()), float(labels.std())
        self.model_, self.alpha_, self.beta_ = None, 0.0, np.inf
        self.warp_: Any = None  # it stays so if the labels are all equal
        self.bounds_ = _checked_bounds(self.bounds, labels)
        if np.ptp(labels) == 0:
            return
        y = self._standardised(data)
        problem = Problem(Inputs.build(data), np.flatnonzero(data.observed), y, self.method, self.seed)
        model, pilot = problem.learn()
        self.model_, self.warp_, self.is_exact_ = model, model.fits["flexible"].process.warp, problem.is_exact

        folds, means, finals = problem.folds(data), pd.DataFrame(), {}
        is_held = folds.any(axis=1)
        for name, fit in model.fits.items():
            warp, posterior = fit.process.warp, problem.posterior(model, name)
            mean, variance = posterior.held_out(folds)
            means[name] = warp.moments(mean[:, 0], variance)[0]
            if name in ("flexible", "full"):  # the others are seldom part of the blend
                finals[name] = posterior.mean(problem.everything)[:, 0]
            if name == "flexible":
                held_out, warped_variance = (mean[:, 0], variance), posterior.variance(problem.everything)
            del posterior  # it can be large, and so can the next
        # On a heavy tail, squared errors heed only the largest labels, and the other processes fit nothing else.
        is_heavy = isinstance(self.warp_, Logarithm)
        self.blend_ = {"flexible": 1.0} if is_heavy else blend(model.fits, (means - y)[is_held])
        self.forecast_ = self._blended(problem, finals, warped_variance)

        means["model"] = means[list(self.blend_)] @ pd.Series(self.blend_)
        errors = (self.warp_(y[:, 0]) - self._centre(Forecast(means["model"].to_numpy(), *held_out))) / np.sqrt(
            held_out[1]
        )
        # The weights have seen the held-out labels, which shrinks those errors a little.
        self.errors_ = np.abs(errors[is_held]) * (1 + model.fits["flexible"].freedom / len(y))
        self.scores_ = {name: r_squared(y[is_held, 0], means[name][is_held]) for name in ("model", "features", "graph")}
        residuals = data.y.copy()
        residuals[problem.labelled] = self.scale_ * (y[:, 0] - means["features"])
        self.correlation_ = fit_correlation(data.graph, residuals - np.nanmean(residuals), seed=self.seed)
        self.alpha_, self.beta_ = self.correlation_.alpha, self.correlation_.beta
        self.coefficients_ = linear_coefficients(data, model.fits["full"].process, pilot)
        self.shares_ = variance_shares(model.fits["full"].process, pilot)

    def _predict(self, data: NodeData) -> np.ndarray:
        if (fit := self._answering(data)) is not self:
            return fit._predict(data)
        if self.warp_ is None:
            known = data.y if data.observed.any() else self.data_.y
            return data.filled(np.nanmedian(known))
        return self._in_units(data, self._forecast(data).mean)

    @boundary
    @one_blas_thread()
    def _forecast(self, data: NodeData) -> Forecast:
        if self._is_training(data):
            return self.forecast_
        training, model = self.data_, self.model_
        assert model is not None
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
        unwarped = means | missing | {"flexible": self.warp_.moments(means["flexible"], warped_variance)[0]}
        mean: Any = sum(share * unwarped[name] for name, share in self.blend_.items())
        return Forecast(mean, means["flexible"], warped_variance)

    def _centre(self, forecast: Forecast) -> np.ndarray:
        """Of the interval, among warped labels: the flexible process's mean, moved as far as the blend moves it."""
        own = self.warp_.moments(forecast.warped_mean, forecast.warped_variance)[0]
        return forecast.warped_mean + self.warp_(forecast.mean) - self.warp_(own)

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
        return data.filled((self.centre_ + self.scale_ * values).clip(*self._bounds(data)))

    def _bounds(self, data: NodeData) -> tuple[float, float]:
        """A new label beyond a bound shows that it is none."""
        low, high = self.bounds_
        return -np.inf if (data.y < low).any() else low, np.inf if (data.y > high).any() else high

    def _constant_spread(self, data: NodeData) -> np.ndarray:
        """Equal labels show no spread, and a single label says nothing about it."""
        return np.where(data.is_given | (self.data_.observed.sum() > 1), 0, np.inf)

    def _describe(self) -> Summary:
        if self.warp_ is None:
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
        coefficients = self.coefficients_["coefficient"], self.coefficients_["neighbours' coefficient"]
        is_omitted = self.data_.encoder.names and self.coefficients_.empty
        omitted = ("There are too many features for these labels to give each a coefficient.",) if is_omitted else ()
        return Summary("", facts, tables, self.correlation_.notes + omitted + sum(map(unidentified, coefficients), ()))


def _checked_bounds(bounds: Any, labels: np.ndarray) -> tuple[float, float]:
    if bounds is None or (isinstance(bounds, str) and bounds == "auto"):
        return 0.0 if bounds and len(labels) >= ENOUGH_FOR_A_BOUND and labels.min() >= 0 else -np.inf, np.inf
    if np.shape(bounds) != (2,):
        raise ValueError(f'bounds must be "auto", None or a pair such as (0, 100), not {bounds!r}.')
    low, high = (far if bound is None else float(bound) for bound, far in zip(bounds, (-np.inf, np.inf), strict=True))
    if not low <= labels.min() <= labels.max() <= high:
        raise ValueError(f"The labels run from {labels.min():.6g} to {labels.max():.6g}, outside the bounds {bounds}.")
    return low, high
