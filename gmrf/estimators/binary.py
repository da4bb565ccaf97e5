"""Two classes through a regressor, with the threshold chosen on held-out labels."""

from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit
from sklearn.linear_model import LogisticRegression

from gmrf.checks import checked_choice
from gmrf.estimators.base import GraphEstimator
from gmrf.estimators.bases import as_base
from gmrf.estimators.data import NodeData
from gmrf.estimators.propagation import ResidualPropagation
from gmrf.estimators.tuning import fold_predictions, make_folds
from gmrf.summary import Summary

METRICS = ("f1", "accuracy")


class BinaryClassifier(GraphEstimator):
    """Regresses on the classes as 0 and 1, and cuts the result where out-of-fold predictions score best.

    Args:
        base: any of our regressors; by default, residual propagation over linear graph convolution.
        metric: "f1", of the rarer class, or "accuracy".

    Attributes:
        threshold_: the cut, on the scale of the regressor; `score_` is the held-out metric there.
    """

    task = "classification"

    def __init__(self, base: Any = None, metric: str = "f1", *, seed: int = 0) -> None:
        self.base, self.metric, self.seed = base, metric, seed

    def _fit(self, data: NodeData) -> None:
        checked_choice("metric", self.metric, METRICS)
        counts = np.nansum(data.one_hot(), axis=0).astype(int)
        if len(counts) != 2 or counts.min() < 2:
            raise ValueError(f"BinaryClassifier needs two classes with two labels each, and has {counts.tolist()}.")
        numbers, folds = replace(data, classes=None), make_folds(data, self.seed)
        self.base_ = as_base(ResidualPropagation() if self.base is None else self.base).fit_data(numbers)
        held_out = np.column_stack(fold_predictions(self.base_, numbers, folds))[folds]
        y = data.y[data.observed]

        sign = 1 if counts[1] <= counts[0] else -1
        cut, self.score_ = _best_cut(sign * held_out, y == (sign > 0), self.metric)
        self.threshold_ = sign * cut
        # Platt scaling, kept increasing so that the threshold has one place among the probabilities.
        spread = held_out.std() or 1.0
        platt = LogisticRegression().fit(held_out[:, None] / spread, y)
        self.slope_, self.offset_ = max(platt.coef_.item(), 1e-3) / spread, platt.intercept_.item()

    def _predict(self, data: NodeData) -> np.ndarray:
        scores = self.base_.predict_data(replace(data, classes=None))
        second = np.where(data.observed, data.y, self._probability(scores))
        return np.column_stack([1 - second, second])

    def _probability(self, scores: Any) -> Any:
        return expit(self.slope_ * scores + self.offset_)

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        return (probabilities[:, 1] > self._probability(self.threshold_).clip(1e-15, 1 - 1e-15)).astype(int)

    def _describe(self) -> Summary:
        return Summary("", {"threshold": self.threshold_, f"held-out {self.metric}": self.score_})


def _best_cut(scores: np.ndarray, is_rare: np.ndarray, metric: str) -> tuple[float, float]:
    """The value above which to predict the rare class, halfway between two scores; and the metric there."""
    levels = np.unique(scores)
    cuts = np.r_[levels[0] - 1, (levels[1:] + levels[:-1]) / 2, levels[-1] + 1]
    found, alarms = (len(part) - np.searchsorted(np.sort(part), cuts) for part in (scores[is_rare], scores[~is_rare]))
    mistakes = alarms + is_rare.sum() - found
    values = 2 * found / (2 * found + mistakes) if metric == "f1" else 1 - mistakes / len(scores)
    return float(cuts[values.argmax()]), float(values.max())
