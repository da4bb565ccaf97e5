"""The manners that all node estimators share. A subclass fits to `NodeData`, and predicts from it."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.utils import ClassifierTags, RegressorTags, Tags
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from gmrf.estimators.data import NodeData
from gmrf.estimators.new_nodes import predict_new
from gmrf.graph import Graph
from gmrf.linalg.boundary import boundary
from gmrf.summary import Summary


class TaskEstimator(BaseEstimator):
    """Tells scikit-learn its `task`: "regression", "classification", or "auto" if y is to decide."""

    task = "regression"

    def _settled_task(self) -> str:
        return self.task

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        if self._settled_task() == "regression":
            tags.estimator_type, tags.regressor_tags = "regressor", RegressorTags()
        elif self._settled_task() == "classification":
            tags.estimator_type, tags.classifier_tags = "classifier", ClassifierTags()
        return tags


class GraphEstimator(TaskEstimator):
    """Fills in one value for each node, from a graph, features and the labels that are known.

    Subclasses implement `_fit` and `_predict`, which run in float64, and may add to `_describe`.
    """

    def fit(self, graph: Graph, X: Any, y: Any) -> Self:
        """Learn from the labels in y, where NaN or None means unknown.

        X is None, a (nodes, features) array, a sparse matrix or a DataFrame, which may hold text and gaps.
        """
        return self.fit_data(NodeData.prepare(graph, X, y, self.task))

    @boundary
    def fit_data(self, data: NodeData) -> Self:
        """`fit`, for data that has been prepared already."""
        if self.task == ("classification" if data.classes is None else "regression"):
            wanted = "regressor" if data.classes is None else "classifier"
            raise ValueError(f"This task needs a {wanted}, which {self._name} is not.")
        self._fit(data)
        self.data_ = data
        return self

    def predict(self, graph: Graph | None = None, X: Any = None, y: Any = None) -> Any:
        """A value or a class for every node.

        With no arguments, this fills in the training graph. Given only `y`, it conditions on those labels
        instead. Given another graph or other features, it carries the fit over, with `y` or with no labels.
        """
        data = self._resolve(graph, X, y)
        predicted = self.predict_data(data)
        return data.indexed(predicted if data.classes is None else data.classes[self._decide(predicted)])

    @available_if(lambda self: self._settled_task() != "regression")
    def predict_proba(self, graph: Graph | None = None, X: Any = None, y: Any = None) -> Any:
        """(nodes, classes) probabilities, in the order of `classes_`. The arguments are those of `predict`."""
        data = self._resolve(graph, X, y)
        return data.indexed(self.predict_data(data), self.classes_)

    def predict_new(self, X: Any = None, *, points: Any = None, edges: Any = None, level: float = 0.9) -> pd.DataFrame:
        """For nodes that the fit never saw, from their features X and the training labels around them.

        Args:
            points: where they lie, if the graph was built from points. By default, X's shapes or coordinates.
            edges: instead, (edges, 2) ids that join them to the fitted nodes and to each other; or a `Graph` that has
                those edges, with any weights and types.

        Returns:
            A row for each new node, with X's shapes if it has any: the `prediction` and, if the estimator has them,
            its `std` and its interval at `level`, from `lower` to `upper`, or its `probability`.
        """
        return predict_new(self, self._resolve(None, None, None), X, points, edges, level)

    @boundary
    def predict_data(self, data: NodeData) -> np.ndarray:
        """(nodes,) values, or (nodes, classes) probabilities, for data that has been prepared already."""
        return self._predict(data)

    def summary(self) -> Summary:
        """What was fitted, for reading."""
        data, own = self._resolve(None, None, None), self._describe()
        kind = "regression" if data.classes is None else f"classification, {len(data.classes)} classes"
        facts = {
            "task": kind,
            "nodes": data.graph.num_nodes,
            "edges": data.graph.num_edges,
            "labels": int(data.observed.sum()),
            "features": len(data.encoder.names),
        }
        title = type(self).__name__ + ("" if data.target is None else f" for {data.target}")
        return Summary(title, facts | own.facts, own.tables, data.notes + own.notes)

    @property
    def classes_(self) -> np.ndarray:
        if self.data_.classes is None:
            raise AttributeError(f"This {type(self).__name__} was fitted for regression, and has no classes.")
        return self.data_.classes

    @property
    def n_features_in_(self) -> int:
        return len(self.data_.encoder.columns)

    @property
    def feature_names_in_(self) -> np.ndarray:
        columns = self.data_.encoder.columns
        return np.array([f"x{place}" for place in columns] if isinstance(columns, range) else columns, dtype=object)

    @property
    def _name(self) -> str:
        return type(self).__name__

    def _settled_task(self) -> str:
        if not hasattr(self, "data_"):
            return self.task
        return "regression" if self.data_.classes is None else "classification"

    def _resolve(self, graph: Graph | None, X: Any, y: Any) -> NodeData:
        check_is_fitted(self, "data_")
        return self.data_.updated(graph, X, y)

    def _fit(self, data: NodeData) -> None:
        raise NotImplementedError

    def _predict(self, data: NodeData) -> np.ndarray:
        raise NotImplementedError

    def _decide(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities.argmax(axis=1)

    def _describe(self) -> Summary:
        return Summary("", {})
