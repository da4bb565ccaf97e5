"""Base predictors that ignore the graph, given the manners of our own estimators."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import Pipeline

from gmrf.checks import as_numpy
from gmrf.estimators.base import GraphEstimator
from gmrf.estimators.data import NodeData
from gmrf.graph.ids import examples
from gmrf.graph.values import node_columns
from gmrf.inference.correct_smooth import checked_probabilities
from gmrf.summary import Summary


def as_base(base: Any) -> GraphEstimator:
    """An unfitted copy of one of our estimators, a scikit-learn estimator, a function, or predictions."""
    if isinstance(base, type):
        raise TypeError(f"Pass an estimator, such as {base.__name__}(), rather than its class.")
    if isinstance(base, GraphEstimator):
        return clone(base)
    if hasattr(base, "fit"):
        return RowWise(base)
    if callable(base) and hasattr(base, "forward"):
        raise TypeError(
            f"A {type(base).__name__} cannot be trained from here. Pass a function that takes a training mask, trains "
            "a new one on those nodes, and returns its predictions for all nodes."
        )
    return FromMask(base) if callable(base) else Given(base)


def cannot_be_refitted(base: GraphEstimator) -> bool:
    return isinstance(base, Given) or (isinstance(base, RowWise) and isinstance(base.estimator, FrozenEstimator))


class RowWise(GraphEstimator):
    """A scikit-learn estimator, which sees each node's features and nothing of the graph.

    It gets X and the classes as they were given. Only if it refuses those does it get them encoded.
    """

    def __init__(self, estimator: Any) -> None:
        self.estimator = estimator

    @property
    def task(self) -> str:  # type: ignore[override]
        return "classification" if is_classifier(self.estimator) else "regression"

    @property
    def _name(self) -> str:
        return type(self.estimator).__name__

    def _fit(self, data: NodeData) -> None:
        if not data.encoder.names:
            raise ValueError(f"{self._name} needs features, and X has none.")
        refusals = []
        for encodes, uses_codes in self._forms(data):
            self.encodes_ = encodes
            try:
                return self._fit_as_chosen(data, uses_codes)
            except (ValueError, TypeError) as refusal:
                refusals.append(refusal)
        raise refusals[-1] from (refusals[0] if refusals[1:] else None)

    def _forms(self, data: NodeData) -> list[tuple[bool, bool]]:
        """Whether to encode the features, and the classes, in the order to try. No setting may change its meaning."""
        if isinstance(self.estimator, FrozenEstimator):
            return [(False, False)]
        settings = self.estimator.get_params()
        features = [False, True] if data.encoder.notes and not isinstance(self.estimator, Pipeline) else [False]
        has_codes = any(
            pd.to_numeric(pd.Series(values), errors="coerce").notna().all()
            for values in data.encoder.categories.values()
        )
        knows_categories = any("categor" in name or name.endswith(("steps", "cat_features")) for name in settings)
        if has_codes and not knows_categories:
            features = [True]  # it would take such categories for quantities
        names_classes = any(
            name.endswith("class_weight") and isinstance(value, dict) for name, value in settings.items()
        )
        classes = [False] if data.classes is None or names_classes else [False, True]
        return [(encodes, uses_codes) for uses_codes in classes for encodes in features]

    def _fit_as_chosen(self, data: NodeData, uses_codes: bool) -> None:
        labels, table = data.y[data.observed], self._table(data)
        # A fold of a rare class may leave a single class, which scikit-learn refuses.
        self.seen_: Any = None if data.classes is None else np.unique(labels).astype(int)
        if data.classes is not None and np.ptp(labels) == 0 and not cannot_be_refitted(self):
            return
        if data.classes is not None:
            classes = np.arange(len(data.classes)) if uses_codes else data.classes
            labels = classes[labels.astype(int)]
        self.estimator_ = clone(self.estimator).fit(table[data.observed], labels)
        if not self.encodes_ and data.encoder.notes:
            self.estimator_.predict(table)  # the gaps may all be at unlabelled nodes
        if data.classes is not None:
            self.seen_ = pd.Index(classes).get_indexer(self.estimator_.classes_)
            if (self.seen_ < 0).any():
                unknown = examples(np.asarray(self.estimator_.classes_)[self.seen_ < 0])
                raise ValueError(f"The base predicts classes that y does not have: {unknown}.")

    def _predict(self, data: NodeData) -> np.ndarray:
        if data.classes is None:
            return np.ravel(self.estimator_.predict(self._table(data))).astype(np.float64)
        probabilities = np.zeros((data.graph.num_nodes, len(data.classes)))
        probabilities[:, self.seen_] = self._probabilities(self._table(data))
        return probabilities

    def _probabilities(self, table: Any) -> Any:
        if np.size(self.seen_) == 1:
            return 1.0
        if hasattr(self.estimator_, "predict_proba"):
            return self.estimator_.predict_proba(table)
        return self.estimator_.predict(table)[:, None] == self.estimator_.classes_

    def _table(self, data: NodeData) -> Any:
        return data.features if self.encodes_ else data.X

    def _describe(self) -> Summary:
        return Summary("", {"model": self._name})


class Logistic(GraphEstimator):
    """Logistic regression on the encoded features. Only its weights are kept, so it can be saved."""

    task = "classification"

    def _fit(self, data: NodeData) -> None:
        rows, one_hot = data.features[data.observed], data.one_hot()[data.observed]
        self.weights_, self.biases_ = logistic_weights(rows, one_hot, max_iter=1000)

    def _predict(self, data: NodeData) -> np.ndarray:
        return softmax(data.features @ self.weights_ + self.biases_, axis=1)


def logistic_weights(
    X: Any, one_hot: np.ndarray, penalty: float = 1.0, **settings: Any
) -> tuple[np.ndarray, np.ndarray]:
    """(features, classes) weights and (classes,) biases. A class without examples gets no probability."""
    is_seen = one_hot.any(axis=0)
    weights, biases = np.zeros((X.shape[1], one_hot.shape[1])), np.where(is_seen, 0, -np.inf)
    if X.shape[1] and np.count_nonzero(is_seen) > 1:
        # Weighting the rows sets the penalty in a way that every version of scikit-learn spells alike.
        model = LogisticRegression(**settings).fit(X, one_hot.argmax(axis=1), np.full(len(one_hot), 1 / penalty))
        fitted = np.flatnonzero(is_seen)[-len(model.coef_) :]  # of two classes, only the second has weights
        weights[:, fitted], biases[fitted] = model.coef_.T, model.intercept_
    return weights, biases


class _Elsewhere(GraphEstimator):
    """A base of which only the output is seen: (nodes,) predictions, or (nodes, classes) probabilities."""

    task = "auto"
    values_: np.ndarray

    def _checked(self, data: NodeData, given: Any) -> np.ndarray:
        given = as_numpy(given)
        if data.classes is not None and isinstance(given, pd.DataFrame) and set(given) == set(data.classes):
            given = given[list(data.classes)]
        values = (node_columns if data.classes is None else checked_probabilities)(
            data.graph, given, "The base's predictions"
        )
        wanted = 1 if data.classes is None else len(data.classes)
        if values.shape[1] != wanted:
            raise ValueError(f"The base's predictions have {values.shape[1]} columns, but y calls for {wanted}.")
        return np.array(values[:, 0] if data.classes is None else values)

    def _predict(self, data: NodeData) -> np.ndarray:
        if not data.has_inputs_of(self.data_):
            raise ValueError(
                "Predictions made elsewhere do not carry over to another graph or other features. For new nodes, fit "
                "on a graph that has them, with no label."
            )
        return self.values_.copy()


class Given(_Elsewhere):
    """Class probabilities or predictions made elsewhere; the latter are shifted to be unbiased on the labels."""

    def __init__(self, predictions: Any) -> None:
        self.predictions = predictions

    def _fit(self, data: NodeData) -> None:
        values = self._checked(data, self.predictions)
        self.values_ = values if data.classes is not None else values + np.nanmean(data.y - values)


class FromMask(_Elsewhere):
    """A function that trains a new model on the nodes of a (nodes,) NumPy mask, and gives its output at every node."""

    def __init__(self, function: Callable[[np.ndarray], Any]) -> None:
        self.function = function

    def __sklearn_clone__(self) -> "FromMask":
        return FromMask(self.function)  # a deep copy of a method or a `partial` would copy all its data

    def _fit(self, data: NodeData) -> None:
        if (output := self.function(data.observed.copy())) is None:
            raise ValueError("The base function returned None. It must return its predictions for all nodes.")
        self.values_ = self._checked(data, output)

    def ignores_its_mask(self, outputs: list[np.ndarray]) -> bool:
        """Whether these, for other masks, are all the same as its own, though that varies by node."""
        return np.ptp(self.values_, axis=0).any() and all(np.array_equal(one, self.values_) for one in outputs)

    def _describe(self) -> Summary:
        return Summary("", {"function": getattr(self.function, "__name__", type(self.function).__name__)})
