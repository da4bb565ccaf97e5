"""The default regressor."""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
from sklearn.metrics import r2_score

from gmrf.checks import check_counts, check_level
from gmrf.estimators.bounds import checked_bounds, clipped
from gmrf.estimators.data import NodeData
from gmrf.estimators.default.calibration import Calibration, Far
from gmrf.estimators.default.field_route import FieldRoute
from gmrf.estimators.default.forecast import Forecast, error_draws, smoothed
from gmrf.estimators.default.model import Problem
from gmrf.estimators.default.outcomes import Outcomes, has_several
from gmrf.estimators.default.process_route import ProcessRoute
from gmrf.estimators.default.refitting import DefaultEstimator
from gmrf.estimators.default.report import correlation, describe, linear_coefficients, moran, r_squared
from gmrf.estimators.default.route import Belief, Learned
from gmrf.estimators.error_sizes import quantile
from gmrf.graph import Graph
from gmrf.graph.values import node_columns
from gmrf.linalg.blas_threads import one_blas_thread
from gmrf.linalg.boundary import boundary
from gmrf.summary import Summary


class GraphRegressor(DefaultEstimator):
    """A Gaussian model of the features and the graph, corrected and calibrated on labels that were held out.

    With few labels the model is a blend of Gaussian processes; with many, slopes and a field with learned edge weights.
    Boosted trees add what it misses, if they clearly can. Labels with a heavy tail are taken on a logarithmic scale.

    Args:
        method: "auto"; or "exact" or "matrix-free", for the Gaussian processes whatever the number of labels.
        bounds: (lowest, highest) possible value, either of which may be None; None for no bounds; or "auto", which
            keeps predictions and intervals at 0 or above if there are 30 labels or more and none is negative.
        seed: for the folds, the regions and the trees.

    Attributes:
        alpha_, beta_, correlation_: `fit_correlation` on what the features alone leave unexplained.
        intercept_, coefficients_: of a linear model with the fitted field's errors, with standard errors.
        outcomes_: of several outcomes, has `regressors`, which holds by name a regressor with these attributes.
        shares_: of the labels' variance, by source.
        scores_: the held-out R² of the model, of the features alone and of the graph alone.
    """

    outcomes_: Outcomes | None = None

    def __init__(self, *, method: str = "auto", bounds: Any = "auto", seed: int = 0) -> None:
        self.method, self.bounds, self.seed = method, bounds, seed

    def fit(self, graph: Graph, X: Any, y: Any, noise_std: Any = None) -> Self:
        """Learn from the labels in y, where NaN or None means unknown.

        Args:
            X: None, a (nodes, features) array, a sparse matrix or a DataFrame, which may hold text and gaps.
            y: (nodes,); or (nodes, outcomes), each with gaps of its own. Results then have that shape too.
            noise_std: the labels' known errors, such as a survey's: one number, or one for each node or label.
        """
        if has_several(y):
            outcomes = Outcomes.fit(self, graph, X, y, noise_std)
            self._forget()
            self.outcomes_, self.data_ = outcomes, outcomes.data
            return self
        return self.fit_data(NodeData.prepare(graph, X, y, self.task).with_errors(noise_std))

    def predict(
        self, graph: Any = None, X: Any = None, y: Any = None, *, return_std: bool = False, smoothed: bool = False
    ) -> Any:
        """The mean for every node; with `return_std`, also the standard deviation, which is 0 at a label.

        With no arguments, this fills in the training graph. Given only `y`, it conditions on those labels
        instead. Given another graph or other features, it carries the fit over, with `y` or with no labels.
        If `smoothed`, every node gets its value without the noise, and so a labelled one no longer keeps its label.
        """
        if self.outcomes_:
            parts = self.outcomes_.each(
                partial(GraphRegressor.predict, return_std=True, smoothed=smoothed), graph, X, y
            )
            means, stds = map(self.outcomes_.table, zip(*parts, strict=True))
            return (means, stds) if return_std else means
        data = self._resolve(graph, X, y)
        fit = self._answering(data, smoothed)
        if not return_std:
            return data.indexed(fit._predict(data, smoothed))
        if fit.warp_ is None:
            return data.indexed(fit._predict(data)), data.indexed(fit._constant_spread(data))
        forecast = fit._forecast(data, smoothed)
        mean = data.indexed(fit._in_units(data, smoothed, forecast.mean))
        std = fit.scale_ * np.sqrt(fit.warp_.moments(forecast.warped_mean, forecast.warped_variance)[1])
        return mean, data.indexed(std if smoothed else np.where(data.is_given, 0, std))

    def predict_interval(
        self, graph: Any = None, X: Any = None, y: Any = None, *, level: float = 0.9, smoothed: bool = False
    ) -> Any:
        """(lower, upper) ends that hold a share `level` of the hidden values. Other arguments: as `predict`.

        The width is calibrated on held-out labels, and the interval is lopsided if the labels are skewed.
        """
        check_level(level)
        if self.outcomes_:
            parts = self.outcomes_.each(
                partial(GraphRegressor.predict_interval, level=level, smoothed=smoothed), graph, X, y
            )
            return tuple(map(self.outcomes_.table, zip(*parts, strict=True)))
        data = self._resolve(graph, X, y)
        fit = self._answering(data, smoothed)
        if fit.warp_ is None:
            return tuple(data.indexed(fit._predict(data) + sign * fit._constant_spread(data)) for sign in (-1, 1))
        ends = fit._at_errors(data, smoothed, quantile(fit.errors_, level) * np.array([[-1], [1]]))
        return tuple(map(data.indexed, ends))

    @boundary
    def sample(
        self,
        seed: int = 0,
        num_samples: int = 1000,
        *,
        graph: Any = None,
        X: Any = None,
        y: Any = None,
        smoothed: bool = False,
    ) -> np.ndarray:
        """(samples, nodes) joint draws, for totals and other functions of many nodes. The rest: as `predict`."""
        check_counts(num_samples=num_samples)
        if self.outcomes_:
            seeds = iter(np.random.SeedSequence(seed).generate_state(len(self.outcomes_.regressors)))

            def draws(fit: GraphRegressor, graph: Any, X: Any, y: Any) -> np.ndarray:
                return fit.sample(int(next(seeds)), num_samples, graph=graph, X=X, y=y, smoothed=smoothed)

            return np.stack(self.outcomes_.each(draws, graph, X, y), axis=-1)
        data = self._resolve(graph, X, y)
        fit = self._answering(data, smoothed)
        if fit.warp_ is None:
            if fit._constant_spread(data).any():
                raise ValueError("A single label says nothing about the spread, so nothing can be drawn.")
            return np.tile(fit._predict(data), (num_samples, 1))
        errors = error_draws(fit._problem(data), fit.warp_, fit.errors_, smoothed, seed, num_samples)
        return fit._at_errors(data, smoothed, errors[:, -data.graph.num_nodes :])

    def score(self, y_true: Any) -> float:
        """R² at the nodes that had no label in the fit, and have a value in `y_true`; of several outcomes, the mean."""
        if self.outcomes_:
            truth = self.outcomes_.aligned(self.data_.graph, y_true, "y_true")
            return float(np.mean([fit.score(truth[name]) for name, fit in self.outcomes_.regressors.items()]))
        data = self._resolve(None, None, None)
        values = node_columns(data.graph, y_true, "y_true", allow_missing=True)
        if values.shape[1] != 1 or (is_new := ~np.isnan(values[:, 0]) & ~data.is_given).sum() < 2:
            raise ValueError("y_true must be one column, with values at two or more nodes that had no label.")
        return float(r2_score(values[is_new, 0], self._predict(data)[is_new]))

    def summary(self) -> Summary:
        """What was fitted, for reading."""
        return self.outcomes_.summary() if self.outcomes_ else super().summary()

    def _forget(self) -> None:
        for name in vars(self).keys() - self.get_params().keys():
            if name.endswith("_") or name in ("_far", "_refit"):
                delattr(self, name)

    @one_blas_thread()
    def _fit(self, data: NodeData) -> None:
        labels = data.y[data.observed]
        bounds = checked_bounds(self.bounds, labels)
        self._forget()
        self.centre_, self.scale_ = float(labels.mean()), float(labels.std())
        self.model_: Any = None
        self.warp_: Any = None  # it stays so if the labels are all equal
        self.alpha_, self.beta_, self.bounds_ = 0.0, np.inf, bounds
        if np.ptp(labels) == 0:
            return
        self.data_ = data
        problem = self._problem(data)
        learned = (FieldRoute if self.method == "auto" and FieldRoute.suits(problem) else ProcessRoute).learn(
            problem, data
        )
        self.model_, self.warp_, self.route_, self.blend_ = (
            learned.route,
            learned.route.warp,
            learned.name,
            learned.route.blend,
        )
        self.calibration_, places, held_out = Calibration.learn(problem, learned)
        self.errors_ = np.abs(self.warp_(problem.Y[places, 0]) - held_out.mean) / np.sqrt(held_out.variance)
        self._report(problem, learned, places, held_out)
        belief = learned.belief
        del learned  # it holds a factor
        self.forecast_, self.smoothed_ = self._forecasts(
            problem, belief, partial(self.calibration_.far, problem, self.model_)
        )

    def _report(self, problem: Problem, learned: Learned, places: np.ndarray, held_out: Belief) -> None:
        data, y = self.data_, problem.Y[:, 0]
        means = self.warp_.moments(held_out.mean, held_out.variance)[0]
        guesses = {"model": means} | {name: values[places] for name, values in learned.alone.items()}
        self.scores_ = {name: r_squared(y[places], values) for name, values in guesses.items()}
        self.shares_, self.has_trees_ = learned.shares, self.calibration_.trees is not None
        self.moran_ = moran(data.graph, problem.labelled[places], y[places] - means)
        residuals = data.y.copy()
        residuals[problem.labelled] = self.scale_ * (y - learned.alone["features"])
        self.correlation_ = correlation(data.graph, problem.inputs, residuals, self.seed)
        self.alpha_, self.beta_ = self.correlation_.alpha, self.correlation_.beta
        self.intercept_, self.coefficients_ = linear_coefficients(data, problem.inputs, *learned.weighed)

    def _predict(self, data: NodeData, is_smoothed: bool = False) -> np.ndarray:
        if (fit := self._answering(data)) is not self:
            return fit._predict(data)
        if self.warp_ is None:
            return data.filled(np.nanmedian(data.y if data.observed.any() else self.data_.y))
        return self._in_units(data, is_smoothed, self._forecast(data, is_smoothed).mean)

    def _answering(self, data: NodeData, is_smoothed: bool = False) -> Self:
        is_lacking = is_smoothed and self.warp_ is not None and not hasattr(self, "smoothed_")
        return self._refit if is_lacking else super()._answering(data)

    @boundary
    @one_blas_thread()
    def _forecast(self, data: NodeData, is_smoothed: bool) -> Forecast:
        if self._is_training(data):
            return self.smoothed_ if is_smoothed else self.forecast_
        problem = self._problem(data)
        forecasts = self._forecasts(problem, self.model_.belief(problem), lambda: self._far)
        return forecasts[is_smoothed].last(data.graph.num_nodes)

    def _forecasts(self, problem: Problem, belief: Belief, far: Callable[[], Far]) -> tuple[Forecast, Forecast]:
        """With the noise, and without."""
        calibrated = self.calibration_.apply(problem, self.model_, belief, far)
        return Forecast.of(self.warp_, *calibrated[:2]), smoothed(problem, self.warp_, belief, calibrated)

    @cached_property
    def _far(self) -> Far:
        return self.calibration_.far(self._problem(self.data_), self.model_)

    def _problem(self, data: NodeData) -> Problem:
        known, values = ((part.y[part.observed, None] - self.centre_) / self.scale_ for part in (self.data_, data))
        return Problem.carried_over(self.data_, known, data, values, self.method, self.seed, self.scale_)

    def _at_errors(self, data: NodeData, is_smoothed: bool, errors: np.ndarray) -> np.ndarray:
        """The values that lie these (count, nodes) standardised errors from the middle."""
        forecast = self._forecast(data, is_smoothed)
        warped = forecast.warped_mean + errors * np.sqrt(forecast.warped_variance)
        return self._in_units(data, is_smoothed, self.warp_.inverse(warped))

    def _in_units(self, data: NodeData, is_smoothed: bool, values: np.ndarray) -> np.ndarray:
        values = clipped(self.centre_ + self.scale_ * values, self.bounds_, data.y)
        return values if is_smoothed else data.filled(values)

    def _constant_spread(self, data: NodeData) -> np.ndarray:
        """Equal labels show no spread, and a single label says nothing about it."""
        return np.where(data.is_given | (self.data_.observed.sum() > 1), 0, np.inf)

    def _describe(self) -> Summary:
        if self.warp_ is None:
            return Summary("", {}, notes=("The known labels are all equal, so that value is predicted everywhere.",))
        return describe(self)
