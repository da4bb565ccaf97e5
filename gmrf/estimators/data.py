"""What an estimator is given: a graph, features and labels, checked once and lined up by node."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from gmrf.checks import checked_choice
from gmrf.estimators.features import FeatureEncoder, dense, feature_table
from gmrf.graph import Graph
from gmrf.graph.ids import examples
from gmrf.graph.operators import normalized_adjacency
from gmrf.graph.values import node_columns
from gmrf.inference import smooth_features

TASKS = ("auto", "regression", "classification")
MAX_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class NodeData:
    """Rows follow `graph.nodes`.

    Attributes:
        X: the features as they were given; `features` has them encoded.
        y: (nodes,) floats, NaN where unknown. For classes, these are positions in `classes`.
        classes: the sorted class labels, or None in regression.
        target: the name of y, if it has one.
        is_pandas: whether results should be indexed by node.
    """

    graph: Graph
    X: Any
    encoder: FeatureEncoder
    y: np.ndarray
    classes: np.ndarray | None
    target: Any
    is_pandas: bool

    @classmethod
    def prepare(cls, graph: Graph, X: Any, y: Any, task: str) -> "NodeData":
        """For training: learns the encoding of the features and the classes."""
        normalized_adjacency(graph)
        checked_choice("task", task, TASKS)
        if y is None:
            raise ValueError("y is missing: call fit(graph, X, y), with X=None if there are no features.")
        is_classification = holds_classes(y) if task == "auto" else task == "classification"
        classes = _classes(_label_series(graph, y)) if is_classification else None
        table, labels = feature_table(graph, X), _labels(graph, y, classes)
        if np.isnan(labels).all():
            raise ValueError("y has no known value, so there is nothing to learn from.")
        encoder = FeatureEncoder.fit(graph, table)
        return cls(graph, table, encoder, labels, classes, getattr(y, "name", None), _is_pandas(X, y))

    def updated(self, graph: Graph | None, X: Any, y: Any) -> "NodeData":
        """For prediction: the same encoding on new data. The labels carry over only if nothing else is new."""
        data = self
        if X is not None or graph not in (None, self.graph):
            graph = graph or self.graph
            normalized_adjacency(graph)
            table, unknown = self.encoder.matched(feature_table(graph, X)), np.full(graph.num_nodes, np.nan)
            data = replace(
                self, graph=graph, X=table, y=unknown, is_pandas=_is_pandas(X, y) or (X is None and self.is_pandas)
            )
            if _are_equal(graph, self.graph) and _have_equal_cells(data.features, self.features):
                data = replace(self, is_pandas=data.is_pandas)
        return data if y is None else data.with_labels(_labels(data.graph, y, self.classes))

    def with_labels(self, y: np.ndarray) -> "NodeData":
        """The same graph and features, without encoding them again."""
        data = replace(self, y=y)
        data.__dict__.update(features=self.features, _smoothed=self._smoothed)
        return data

    def has_inputs_of(self, other: "NodeData") -> bool:
        """Whether the two differ in their labels at most."""
        return self.graph is other.graph and self.X is other.X

    def hiding(self, nodes: np.ndarray) -> "NodeData":
        """Without the labels at `nodes`, a mask or positions."""
        y = self.y.copy()
        y[nodes] = np.nan
        return self.with_labels(y)

    @cached_property
    def features(self) -> Any:
        """(nodes, features): standardised and dense, or CSR as it was given."""
        return self.encoder.transform(self.graph, self.X)

    def smoothed(self, alpha: float) -> np.ndarray:
        """M⁻¹ `features`. The last result is kept, for refits on other labels."""
        if (result := self._smoothed.get(alpha)) is None:
            features = dense(self.features)
            result = smooth_features(self.graph, features, alpha) if alpha else features
            self._smoothed.clear()
            self._smoothed[alpha] = result
        return result

    @cached_property
    def _smoothed(self) -> dict[float, np.ndarray]:
        return {}

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}  # without the caches

    @cached_property
    def observed(self) -> np.ndarray:
        return ~np.isnan(self.y)

    def one_hot(self) -> np.ndarray:
        """(nodes, classes), with rows of NaN where the class is unknown."""
        assert self.classes is not None
        return np.where(self.observed[:, None], self.y[:, None] == np.arange(len(self.classes)), np.nan)

    def indexed(self, values: np.ndarray, columns: Any = None) -> Any:
        """Results as they are, or as pandas if the input was."""
        if not self.is_pandas:
            return values
        if values.ndim == 1:
            return pd.Series(values, self.graph.nodes, name=self.target)
        return pd.DataFrame(values, self.graph.nodes, columns)


def holds_classes(y: Any) -> bool:
    """Text, booleans, categories, and integers among None are classes. Other numbers are not."""
    labels = y if isinstance(y, pd.Series) else pd.Series(np.ravel(np.asarray(y)))
    kind = infer_dtype(labels, skipna=True)
    return labels.dtype == object if kind == "integer" else kind not in ("floating", "mixed-integer-float", "empty")


def _label_series(graph: Graph, y: Any) -> pd.Series:
    y = graph.align(y.squeeze(axis=1) if isinstance(y, pd.DataFrame) else y, "y")
    if np.shape(y)[1:] not in ((), (1,)):
        raise ValueError(f"y must be one column, not of shape {np.shape(y)}.")
    return pd.Series(np.ravel(np.asarray(y, dtype=object)), graph.nodes)


def _classes(labels: pd.Series) -> np.ndarray:
    classes = labels.dropna().unique()
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"y has {len(classes):,} different classes, past the limit of {MAX_CLASSES:,}.")
    ordered = sorted(classes, key=lambda label: (isinstance(label, str), label))
    return pd.Index(ordered).to_numpy()


def _labels(graph: Graph, y: Any, classes: np.ndarray | None) -> np.ndarray:
    if classes is None:
        columns = node_columns(graph, y, "y", allow_missing=True)
        if columns.shape[1] != 1:
            raise ValueError(f"y must be one column, not {columns.shape[1]}.")
        return columns[:, 0].copy()
    labels = _label_series(graph, y)
    codes = labels.map({label: code for code, label in enumerate(classes)}).to_numpy(np.float64, na_value=np.nan)
    if (unknown := np.isnan(codes) & labels.notna()).any():
        raise ValueError(f"y has classes that the model was not fitted with: {examples(labels[unknown].unique())}.")
    return codes


def _is_pandas(*values: Any) -> bool:
    return any(isinstance(value, pd.Series | pd.DataFrame) for value in values)


def _are_equal(first: Graph, second: Graph) -> bool:
    return first is second or (
        first.nodes.equals(second.nodes) and _have_equal_cells(first.adjacency, second.adjacency)
    )


def _have_equal_cells(first: Any, second: Any) -> bool:
    return (first != second).sum() == 0
