"""Residual propagation over any base predictor, and label propagation as its simplest case."""

from functools import cached_property
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.linear_model import LinearRegression

from gmrf.checks import check_counts, check_level, checked_choice
from gmrf.estimators.base import GraphEstimator
from gmrf.estimators.base_errors import coefficient_errors, linear_design, thawed_predictions
from gmrf.estimators.bases import as_base, cannot_be_refitted
from gmrf.estimators.bounds import checked_bounds, clipped
from gmrf.estimators.convolution import LinearGraphConvolution, precision_of_labels
from gmrf.estimators.data import NodeData
from gmrf.estimators.error_sizes import quantile
from gmrf.estimators.joint import TrainsJointly
from gmrf.estimators.residual_spread import Spread
from gmrf.estimators.tuning import SIGNED_GRID, best, enough_folds, fold_predictions, make_folds, propagation_errors
from gmrf.graph.coupling import checked_alphas
from gmrf.inference import label_propagation
from gmrf.learning import fit_correlation
from gmrf.summary import Summary

RESIDUALS = ("auto", "training", "out-of-fold")
OVERFITS = 0.7  # training error as a share of held-out error, below which out-of-fold residuals are tried


class _Propagation(GraphEstimator):
    """Learns the α of a vector of residuals, and spreads them."""

    alpha: Any
    grid: Any
    seed: int

    def _learn(self, data: NodeData, residuals: np.ndarray, by_fold: np.ndarray | None = None) -> None:
        """`by_fold` is (nodes, folds): the residuals as they would be without each fold's labels."""
        known, self.correlation_ = residuals[data.observed], None
        if not (isinstance(self.alpha, str) and self.alpha in ("cv", "likelihood")):
            alphas = checked_alphas(data.graph, self.alpha, 'alpha, unless "cv" or "likelihood",')
            self.alpha_: Any = dict(zip(data.graph.edge_types, alphas, strict=True)) if alphas[1:] else alphas[0]
        elif len(known) < 2 or _is_rounding(data, residuals):
            self.alpha_ = 0.0
        elif self.alpha == "likelihood":
            self.correlation_ = fit_correlation(data.graph, residuals, seed=self.seed)
            self.alpha_ = self.correlation_.alpha
        else:
            folds = make_folds(data, self.seed)
            by_fold = np.broadcast_to(residuals[:, None], folds.shape) if by_fold is None else by_fold
            self.cv_errors_ = propagation_errors(data.graph, by_fold, folds, self.grid)
            self.alpha_ = best(self.cv_errors_)

        if self.correlation_ is not None:
            self.beta_ = self.correlation_.beta
        else:
            squares = known @ precision_of_labels(data.graph, data.observed, self.alpha_)(known[:, None])[:, 0]
            self.beta_ = float(len(known) / squares) if squares > 0 else np.inf

    def _spread(self, data: NodeData, base: Any, residuals: np.ndarray) -> np.ndarray:
        return data.filled(base + label_propagation(data.graph, residuals, self._alpha_on(data)))

    def _alpha_on(self, data: NodeData) -> Any:
        if isinstance(self.alpha_, dict) and (kinds := data.graph.edge_types) and self.alpha_.keys() > set(kinds):
            return {kind: self.alpha_[kind] for kind in kinds}  # another graph may lack some types
        return self.alpha_

    def _describe(self) -> Summary:
        fit, facts = self.correlation_, {"alpha": self.alpha_, "beta": self.beta_}
        if fit is None:
            return Summary("", facts)
        return Summary("", facts | {"alpha, 95% interval": fit.alpha_interval}, notes=fit.notes)


class LabelPropagation(_Propagation):
    """Spreads the labels' deviations from their mean. Features are not used.

    Args:
        alpha: "cv", to cross-validate over `grid`; "likelihood"; a number; or a mapping by edge type.
    """

    def __init__(self, alpha: Any = "cv", *, grid: Any = SIGNED_GRID, seed: int = 0) -> None:
        self.alpha, self.grid, self.seed = alpha, grid, seed

    def _fit(self, data: NodeData) -> None:
        self.mean_ = float(np.nanmean(data.y))
        self._learn(data, data.y - self.mean_)

    def _predict(self, data: NodeData) -> np.ndarray:
        mean = np.nanmean(data.y) if data.observed.any() else self.mean_
        return self._spread(data, mean, data.y - mean)


class ResidualPropagation(_Propagation):
    """Fits a base predictor, and corrects it by spreading its residuals over the graph.

    Args:
        base: one of our estimators, a scikit-learn regressor or pipeline, (nodes,) predictions made elsewhere, or
            a function from a (nodes,) training mask to such predictions. By default, `LinearGraphConvolution()`.
        alpha: "likelihood"; "cv", to cross-validate over `grid`; a number; or a mapping by edge type.
        joint: train the base against the marginal likelihood too: a network, or a linear base by generalised
            least squares.
        residuals: "training", "out-of-fold", or "auto", which refits the base on five folds and takes
            out-of-fold residuals if it overfits and they predict better.
        bounds: (lowest, highest) possible value, either of which may be None; None for no bounds; or "auto", which
            keeps intervals and draws at 0 or above if there are 30 labels or more and none is negative. Only a pair
            holds the predictions too.

    Attributes:
        base_, alpha_, beta_: the fitted base, and the residuals' precision β(I − αS).
        correlation_: the `CorrelationFit`, if α came from `fit_correlation`.
        held_out_: (nodes,) out-of-fold predictions at the training nodes, if those are used; else None.
        fold_residuals_: (labels, folds) the residuals of the base without each fold, if the fit made them; else None.
    """

    bounds: Any = "auto"  # for files of versions 1 and 2
    fold_residuals_: np.ndarray | None = None

    def __init__(
        self,
        base: Any = None,
        alpha: Any = "likelihood",
        joint: bool = False,
        *,
        residuals: str = "auto",
        bounds: Any = "auto",
        grid: Any = SIGNED_GRID,
        seed: int = 0,
    ) -> None:
        self.base, self.alpha, self.joint = base, alpha, joint
        self.residuals, self.bounds, self.grid, self.seed = residuals, bounds, grid, seed

    def predict(self, graph: Any = None, X: Any = None, y: Any = None, *, return_std: bool = False) -> Any:
        """The mean for every node; with `return_std`, also the standard deviation, which is 0 at a label.

        With no arguments, this fills in the training graph. Given only `y`, it conditions on those labels
        instead. Given another graph or other features, it carries the fit over, with `y` or with no labels.
        """
        data = self._resolve(graph, X, y)
        mean = data.indexed(self.predict_data(data))
        return (mean, data.indexed(self._std(data))) if return_std else mean

    def predict_interval(self, graph: Any = None, X: Any = None, y: Any = None, *, level: float = 0.9) -> Any:
        """(lower, upper) ends that hold a share `level` of the hidden values. Other arguments: as `predict`.

        The width is calibrated on five folds of the labels. The base is refitted for them, once, if `fit` did not.
        """
        check_level(level)
        data = self._resolve(graph, X, y)
        mean, std = self.predict_data(data), self._std(data)
        reach = std * (quantile(self._calibration.errors, level) if self._calibration else 1)
        return data.indexed(self._bounded(data, mean - reach)), data.indexed(self._bounded(data, mean + reach))

    def sample(
        self, seed: int = 0, num_samples: int = 1000, *, graph: Any = None, X: Any = None, y: Any = None
    ) -> np.ndarray:
        """(samples, nodes) joint draws, for totals and other functions of many nodes. The rest: as `predict`."""
        check_counts(num_samples=num_samples)
        data = self._resolve(graph, X, y)
        if self._calibration is None:
            raise ValueError("A single label says nothing about the spread, so nothing can be drawn.")
        base_errors = linear_design(self.base_, data) @ self._coefficient_errors
        errors = self._calibration.draws(data, self._alpha_on(data), seed, num_samples, base_errors)
        return self._bounded(data, self.predict_data(data) + errors)

    def _fit(self, data: NodeData) -> None:
        checked_choice("residuals", self.residuals, RESIDUALS)
        checked_bounds(self.bounds, data.y[data.observed])
        self.base_ = as_base(LinearGraphConvolution() if self.base is None else self.base)
        self.held_out_: np.ndarray | None = None
        self.fold_residuals_ = None
        for cache in ("_calibration", "_coefficient_errors"):
            self.__dict__.pop(cache, None)
        if self.joint:
            return self._fit_jointly(data)
        residuals = data.y - self.base_.fit_data(data).predict_data(data)
        if is_fixed := cannot_be_refitted(self.base_):
            self._check_fixed_base(data, residuals)
        folds = make_folds(data, self.seed)
        if is_fixed or self.residuals == "training" or not folds.size:
            return self._learn(data, residuals)

        by_fold = self._without_each_fold(data, folds)
        self.fold_residuals_ = by_fold[data.observed]
        held_out = np.where(data.observed, np.where(folds, by_fold, 0).sum(axis=1), np.nan)
        if self.residuals == "out-of-fold" or self._held_out_is_better(data, residuals, held_out, by_fold, folds):
            self.held_out_ = data.y - held_out
            return self._learn(data, held_out)
        return self._learn(data, residuals, by_fold)

    def _without_each_fold(self, data: NodeData, folds: np.ndarray) -> np.ndarray:
        """(nodes, folds) residuals of the base, refitted as it was fitted. A fixed one should be out-of-fold."""
        if cannot_be_refitted(self.base_):
            outputs = thawed_predictions(self.base_, data, folds) or [self.base_.predict_data(data)] * folds.shape[1]
        elif self.joint:
            refit = clone(self).set_params(alpha=self.alpha_)
            outputs = [refit.fit_data(rest := data.hiding(fold)).base_.predict_data(rest) for fold in folds.T]
        else:
            outputs = fold_predictions(self.base_, data, folds)
        return data.y[:, None] - np.column_stack(outputs)

    def _check_fixed_base(self, data: NodeData, residuals: np.ndarray) -> None:
        advice = "At each labelled node, give out-of-fold predictions: those of a model that did not see that label."
        if self.residuals == "out-of-fold":
            raise ValueError(f'residuals="out-of-fold" refits the base, and this one is fixed. {advice}')
        if np.nanstd(data.y) > 0 and _is_rounding(data, residuals):
            raise ValueError(f"The base is exact at the labels, which leaves no residuals to spread. {advice}")

    def _held_out_is_better(
        self, data: NodeData, training: np.ndarray, held_out: np.ndarray, by_fold: np.ndarray, folds: np.ndarray
    ) -> bool:
        if np.nanmean(training**2) >= OVERFITS * np.nanmean(held_out**2):
            return False
        candidates = np.broadcast_to(held_out[:, None], folds.shape), by_fold
        first, second = (propagation_errors(data.graph, values, folds, self.grid).min() for values in candidates)
        return bool(first <= second)

    def _fit_jointly(self, data: NodeData) -> None:
        if type(self.base) is LinearRegression:
            if self.base.positive or not self.base.fit_intercept:
                raise ValueError(
                    "joint=True cannot keep the base's positive=True or fit_intercept=False. Use joint=False."
                )
            self.base_ = LinearGraphConvolution(alpha=0.0)
        if not isinstance(self.base_, TrainsJointly):
            raise ValueError(
                f"{type(self.base).__name__} cannot be trained jointly. Use a network, LinearGraphConvolution or "
                "LinearRegression as the base, or joint=False."
            )
        if isinstance(self.alpha, str) and self.alpha != "likelihood":
            raise ValueError(f'With joint=True, alpha is "likelihood" or a given value, not {self.alpha!r}.')
        self.correlation_ = None
        self.alpha_, self.beta_ = self.base_.fit_jointly(data, None if isinstance(self.alpha, str) else self.alpha)

    def _predict(self, data: NodeData) -> np.ndarray:
        base = unbiased = self.base_.predict_data(data)
        if self.held_out_ is not None and (data.has_inputs_of(self.data_) or data.extends(self.data_)):
            held_out = np.r_[self.held_out_, base[len(self.held_out_) :]]
            unbiased = np.where(np.isnan(held_out), base, held_out)
        mean = self._spread(data, base, data.y - unbiased)
        return mean if isinstance(self.bounds, str) else self._bounded(data, mean)

    def _bounded(self, data: NodeData, values: np.ndarray) -> np.ndarray:
        bounds = checked_bounds(self.bounds, self.data_.y[self.data_.observed])
        return data.filled(clipped(values, bounds, data.y))

    @cached_property
    def _coefficient_errors(self) -> np.ndarray:
        return coefficient_errors(self.base_, self.alpha_, self.joint)

    def _std(self, data: NodeData) -> np.ndarray:
        if self._calibration is None:
            return np.where(data.is_given, 0, np.inf)
        return self._calibration.std(data, self._alpha_on(data))

    @cached_property
    def _calibration(self) -> Spread | None:
        """None for a single label. It waits until it is asked for, as most fits want only the mean."""
        data = self.data_
        if not (folds := enough_folds(make_folds(data, self.seed))).size:
            return None
        if self.held_out_ is not None:
            by_fold = np.broadcast_to((data.y - self.held_out_)[:, None], folds.shape)
        elif self.fold_residuals_ is not None:
            by_fold = np.full(folds.shape, np.nan)
            by_fold[data.observed] = self.fold_residuals_[:, : folds.shape[1]]
        else:
            by_fold = self._without_each_fold(data, folds)
        return Spread.learn(data, self.alpha_, folds, by_fold, self.seed)

    def _describe(self) -> Summary:
        own, base = super()._describe(), self._describe_base()
        facts = {
            "residuals": "training" if self.held_out_ is None else "out-of-fold",
            "base": type(self.base_).__name__,
            **{f"base {name}": value for name, value in base.facts.items()},
        }
        return Summary("", own.facts | facts, base.tables, own.notes + base.notes)

    def _describe_base(self) -> Summary:
        """Ordinary least squares gets the standard errors that it has under the correlation of its residuals."""
        base, data = self.base_, self.data_
        if self.joint or not isinstance(base, LinearGraphConvolution):
            return base._describe()
        root, residuals = self._coefficient_errors, (data.y - base.predict_data(data))[data.observed]
        squares = residuals @ precision_of_labels(data.graph, data.observed, self.alpha_)(residuals[:, None])[:, 0]
        freedom = len(residuals) - root.shape[1]
        return base._describe(np.sqrt((squares / freedom if freedom > 0 else np.nan) * (root[1:] ** 2).sum(axis=1)))


def _is_rounding(data: NodeData, residuals: np.ndarray) -> bool:
    """Whether the residuals are what rounding an exact base to float32, or to a few decimals, would leave."""
    known, labels = residuals[data.observed], data.y[data.observed]
    return bool(
        np.abs(known).max() <= max(1e-5 * np.ptp(labels), min(2e-7 * np.abs(labels).max(), 1e-3 * np.ptp(labels)))
    )
