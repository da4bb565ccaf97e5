"""What an estimator is given: a graph, features and labels, checked once and lined up by node."""

from dataclasses import dataclass, fields, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import infer_dtype

from gmrf.checks import checked_choice, unmasked
from gmrf.estimators.features import FeatureEncoder, dense, feature_table, without_wild_cells
from gmrf.graph import Graph
from gmrf.graph.ids import examples
from gmrf.graph.operators import normalized_adjacency
from gmrf.graph.values import node_columns
from gmrf.graph.wild_values import RECURRING, listing, reported, slips, wild_values
from gmrf.inference import smooth_features

TASKS = ("auto", "regression", "classification")
MAX_CLASSES, MAX_FRACTIONS = 1000, 50


@dataclass(frozen=True, eq=False)
class NodeData:
    """Rows follow `graph.nodes`.

    Attributes:
        X: the features as they were given, but for wild cells; `features` has them encoded.
        y: (nodes,) floats, NaN where unknown. For classes, these are positions in `classes`.
        classes: the sorted class labels, or None in regression.
        target: the name of y, if it has one.
        is_pandas: whether results should be indexed by node.
        set_aside: (nodes,) wild labels, which `y` lacks, and NaN elsewhere; None if there are none.
        cautions: what was not used as it was given.
        noise_std: (nodes,) the known errors of the labels, if there are any; 0 where a label has none.
    """

    graph: Graph
    X: Any
    encoder: FeatureEncoder
    y: np.ndarray
    classes: np.ndarray | None
    target: Any
    is_pandas: bool
    set_aside: np.ndarray | None = None
    cautions: tuple[str, ...] = ()
    noise_std: np.ndarray | None = None

    @classmethod
    def prepare(cls, graph: Graph, X: Any, y: Any, task: str) -> "NodeData":
        """For training: learns the encoding of the features and the classes."""
        normalized_adjacency(graph)
        checked_choice("task", task, TASKS)
        if y is None:
            raise ValueError("y is missing: call fit(graph, X, y), with X=None if there are no features.")
        is_classification = holds_classes(y) if task == "auto" else task == "classification"
        classes = _classes(_label_series(graph, y)) if is_classification else None
        (table, cautions), labels = without_wild_cells(graph, feature_table(graph, X)), _labels(graph, y, classes)
        if np.isnan(labels).all():
            raise ValueError("y has no known value, so there is nothing to learn from.")
        _refuse_y_in_X(graph, table, y)
        encoder = FeatureEncoder.fit(graph, table)
        data = cls(graph, table, encoder, labels, classes, getattr(y, "name", None), _is_pandas(X, y), None, cautions)
        return data._without_wild_labels()

    def updated(self, graph: Graph | None, X: Any, y: Any) -> "NodeData":
        """For prediction: the same encoding on new data. The labels carry over only if nothing else is new."""
        if not isinstance(graph, Graph | None):
            raise TypeError(
                f"The first argument must be a graph, not {type(graph).__name__}. For new nodes or points, call "
                "predict_new(X). For other features of the same nodes, call predict(X=X)."
            )
        data = self
        if X is not None or graph not in (None, self.graph):
            graph = graph or self.graph
            normalized_adjacency(graph)
            table = self.encoder.matched(feature_table(graph, X))
            is_pandas = _is_pandas(X, y) or (X is None and self.is_pandas)
            unlabelled = replace(
                self, y=np.full(graph.num_nodes, np.nan), set_aside=None, is_pandas=is_pandas, noise_std=None
            )
            data = replace(unlabelled, graph=graph, X=table, cautions=self.encoder.unseen(table))
            # Cells are compared as given first, because a model from 0.1.0 was fitted on its wild ones.
            if not (is_fitted := data._has_values_of(self)):
                table, cautions = without_wild_cells(graph, table, dict(self.encoder.dates))
                if cautions:
                    data = replace(data, X=table, cautions=cautions + data.cautions)
                    is_fitted = data._has_values_of(self)
            if is_fitted:
                data = replace(self, is_pandas=is_pandas, cautions=data.cautions)
        if y is None:
            return data
        data = data.with_labels(_labels(data.graph, y, self.classes), set_aside=None)._without_wild_labels()
        if self.noise_std is None or not data.extends(self):
            return data
        return data.with_labels(data.y, noise_std=np.pad(self.noise_std, (0, len(data.y) - len(self.y))))

    def _has_values_of(self, other: "NodeData") -> bool:
        return _are_equal(self.graph, other.graph) and _have_equal_cells(self.features, other.features)

    def _without_wild_labels(self) -> "NodeData":
        """A code for "unknown" is refused. A slip stays at its own node, and informs no other."""
        codes, far = ([], []) if self.classes is not None else wild_values(self.y)
        if codes:
            rows = np.flatnonzero(np.isin(self.y, codes))
            raise ValueError(
                f"y has {len(rows):,} labels that look like a code for unknown, from row {rows[0]} on: "
                f"{listing(self.y[rows], self.graph.nodes[rows])}. Replace them with NaN or, for a file, list "
                f"{str(codes[0]).removesuffix('.0')} in the missing option. "
                "If they are true values, give y in other units."
            )
        if not far:
            return self
        is_wild = np.isin(self.y, slips(self.y, far))
        is_kept = np.isin(self.y, far) & ~is_wild
        wild, kept = (listing(self.y[mask], self.graph.nodes[mask]) for mask in (is_wild, is_kept))
        notes = [f"Learned nothing from labels that lie far from all the others: {wild}."] if wild else []
        cautions = self.cautions + reported([*notes, RECURRING.format("labels", kept)] if kept else notes)
        aside = np.where(is_wild, self.y, np.nan) if wild else None
        return self.with_labels(np.where(is_wild, np.nan, self.y), set_aside=aside, cautions=cautions)

    def with_labels(self, y: np.ndarray, **changes: Any) -> "NodeData":
        """The same graph and features, without encoding them again."""
        data = replace(self, y=y, **changes)
        data.__dict__.update(features=self.features, _smoothed=self._smoothed)
        return data

    def with_errors(self, noise_std: Any) -> "NodeData":
        if noise_std is None:
            return self
        given = np.full(self.graph.num_nodes, noise_std) if np.ndim(noise_std) == 0 else noise_std
        errors = node_columns(self.graph, given, "noise_std", allow_missing=True)
        if errors.shape[1] != 1:
            raise ValueError(f"noise_std must be one number or one column, not {errors.shape[1]} columns.")
        if (is_bad := self.observed & ~(errors[:, 0] >= 0)).any():
            row = is_bad.argmax()
            raise ValueError(
                f"noise_std must be 0 or more at every label, but is {errors[row, 0]} at node {self.graph.nodes[row]}."
            )
        return self.with_labels(self.y, noise_std=np.nan_to_num(errors[:, 0]).clip(0))

    def has_inputs_of(self, other: "NodeData") -> bool:
        """Whether the two differ in their labels at most."""
        return self.graph is other.graph and self.X is other.X

    def equals(self, other: "NodeData") -> bool:
        return np.array_equal(self.y, other.y, equal_nan=True) and self._has_values_of(other)

    def extends(self, other: "NodeData") -> bool:
        """Whether it has the other's nodes with their labels, followed by more."""
        size = other.graph.num_nodes
        is_longer = self.graph.num_nodes > size and self.graph.nodes[:size].equals(other.graph.nodes)
        return is_longer and np.array_equal(self.y[:size], other.y, equal_nan=True)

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

    @property
    def num_classes(self) -> int:
        return 0 if self.classes is None else len(self.classes)

    @property
    def is_given(self) -> np.ndarray:
        return self.observed if self.set_aside is None else self.observed | ~np.isnan(self.set_aside)

    @property
    def notes(self) -> tuple[str, ...]:
        return self.graph.notes + self.encoder.notes + self.cautions

    def filled(self, values: Any) -> np.ndarray:
        """The labels as they were given, and `values` at the other nodes."""
        return np.where(self.is_given, self.y if self.set_aside is None else np.fmax(self.y, self.set_aside), values)

    def one_hot(self) -> np.ndarray:
        """(nodes, classes), with rows of NaN where the class is unknown."""
        return np.where(self.observed[:, None], self.y[:, None] == np.arange(self.num_classes), np.nan)

    def indexed(self, values: np.ndarray, columns: Any = None) -> Any:
        """Results as they are, or as pandas if the input was."""
        if not self.is_pandas:
            return values
        if values.ndim == 1:
            return pd.Series(values, self.graph.nodes, name=self.target)
        return pd.DataFrame(values, self.graph.nodes, columns)


def holds_classes(y: Any) -> bool:
    """Text, booleans, categories, and integers among None are classes. Other numbers are not."""
    labels = y if isinstance(y, pd.Series) else pd.Series(np.ravel(np.asarray(unmasked(y))))
    kind = infer_dtype(labels, skipna=True)
    return labels.dtype == object if kind == "integer" else kind not in ("floating", "mixed-integer-float", "empty")


def _refuse_y_in_X(graph: Graph, X: Any, y: Any) -> None:
    """A whole table is easily passed as X. Its copy of y would explain every label, and say nothing at the gaps."""
    if not (isinstance(X, pd.DataFrame) and isinstance(y, pd.Series) and isinstance(y.name, str) and y.name in X):
        return
    if (labels := graph.align(y, "y")).hasnans and labels.equals(X[y.name]):
        raise ValueError(f"y is also a column of X. Leave it out: X.drop(columns={y.name!r}).")


def _label_series(graph: Graph, y: Any) -> pd.Series:
    y = unmasked(y, object)  # so that whole numbers stay whole
    y = graph.align(y.squeeze(axis=1) if isinstance(y, pd.DataFrame) else y, "y")
    if np.shape(y)[1:] not in ((), (1,)):
        raise ValueError(f"y must be one column, not of shape {np.shape(y)}.")
    return pd.Series(np.ravel(np.asarray(y, dtype=object)), graph.nodes)


def _classes(labels: pd.Series) -> np.ndarray:
    classes = labels.dropna().unique()
    if len(classes) > MAX_CLASSES:
        raise ValueError(f"y has {len(classes):,} different classes, past the limit of {MAX_CLASSES:,}.")
    if sum(isinstance(label, float | np.floating) and label % 1 > 0 for label in classes) > MAX_FRACTIONS:
        raise ValueError(f"y holds quantities, such as {examples(classes)}, and not classes. Use a regressor.")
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
    parts, others = (graph.adjacency_by_type or {None: graph.adjacency} for graph in (first, second))
    is_alike = first.nodes.equals(second.nodes) and parts.keys() == others.keys()
    return first is second or (is_alike and all(_have_equal_cells(W, others[kind]) for kind, W in parts.items()))


def _have_equal_cells(first: Any, second: Any) -> bool:
    return (first != second).sum() == 0
