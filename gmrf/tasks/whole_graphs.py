"""A class or a value for each of many graphs."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.util import hash_pandas_object
from scipy import sparse
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from gmrf.checks import check_counts, checked_choice, unmasked
from gmrf.estimators.base import TaskEstimator
from gmrf.estimators.data import NodeData
from gmrf.estimators.features import FeatureEncoder, without_wild_cells
from gmrf.estimators.tuning import make_folds
from gmrf.graph import Graph
from gmrf.networks.labels import centre_and_scale, scaled_targets
from gmrf.networks.training import Schedule, with_weights
from gmrf.tasks.batches import GraphSet, fit_weights, graph_labels, outputs
from gmrf.tasks.linear import linear_weights
from gmrf.tasks.readouts import SumReadout
from gmrf.tasks.unions import disjoint_union, joined_features
from gmrf.tasks.weisfeiler_lehman import count_colours

METHODS = ("auto", "gin", "wl")
# Checks are rare, because a few dozen held-out graphs would often favour some early step by luck.
SCHEDULE = Schedule(learning_rate=0.003, weight_decay=1e-4, max_steps=5000, patience=1200, check_every=400)


@dataclass(repr=False, eq=False)
class _WholeGraphEstimator(TaskEstimator):
    method: str = "auto"
    depth: int = 3
    width: int = 32
    seed: int = 0

    def _fit(self, graphs: Sequence[Graph], features: Any, y: Any) -> Self:
        checked_choice("method", self.method, METHODS)
        check_counts(depth=self.depth, width=self.width)
        union, starts, table = _union(graphs, features)
        if np.shape(y) != (len(graphs),):
            raise ValueError(f"y must have one value for each of {len(graphs):,} graphs, not shape {np.shape(y)}.")
        labels = graph_labels(np.asarray(unmasked(y, object), object), self.task)
        if not labels.is_given.all():
            raise ValueError(f"y is missing for graph {labels.is_given.argmin()}. Leave such graphs out.")
        if not (kept := labels.observed).all():  # a wild label is left out, with its graph
            features = None if features is None else list(compress(features, kept))
            return self._fit(list(compress(graphs, kept)), features, labels.y[kept])
        table = without_wild_cells(union, table)[0]
        self._remember(labels)
        self._learn_features(union, table)
        is_discrete = len(self.discrete_) == table.shape[1]
        self.method_ = self.method if self.method != "auto" else "wl" if is_discrete else "gin"
        graph_set = GraphSet(union.adjacency, starts, self._node_rows(union, table))
        if self.method_ == "gin":
            self.depth_ = self.depth
            self.weights_ = fit_weights(self._network(), graph_set, labels, SCHEDULE, self.seed)
            return self

        fits, colours, folds = [], self._colours(table), make_folds(labels, self.seed)
        for rounds in range(1, self.depth + 1):
            counts, palette = _counts(graph_set, colours, rounds, None)
            fits.append((rounds, palette, *linear_weights(counts, scaled_targets(labels), folds)))
        self.depth_, self.palette_, self.weights_, _ = min(fits, key=lambda fit: fit[-1])
        return self

    def _remember(self, labels: NodeData) -> None:
        raise NotImplementedError

    def _outputs(self, graphs: Sequence[Graph], features: Any) -> np.ndarray:
        check_is_fitted(self, "weights_")
        union, starts, table = _union(graphs, features)
        table = pd.DataFrame(self.encoder_.matched(table)).set_axis(self.encoder_.columns, axis=1)
        table = without_wild_cells(union, table, dict(self.encoder_.dates))[0]
        for name in self.encoder_.categories:
            if table[name].dtype.kind == "f" and table[name].notna().any():
                raise ValueError(f"Feature {name!r} was fitted as categories, but now holds floats.")
        self.encoder_.unseen(table)
        graph_set = GraphSet(union.adjacency, starts, self._node_rows(union, table))
        if self.method_ == "gin":
            return outputs(with_weights(self._network(), self.weights_), graph_set)
        counts, _ = _counts(graph_set, self._colours(table), self.depth_, self.palette_)
        return counts @ self.weights_[0] + self.weights_[1]

    def _learn_features(self, union: Graph, table: pd.DataFrame) -> None:
        self.encoder_ = encoder = FeatureEncoder.fit(union, table)
        numbers = table.drop(columns=[*encoder.categories, *dict(encoder.dates)]).astype(float)
        self.discrete_ = [*encoder.categories, *numbers.columns[(numbers.fillna(0) % 1 == 0).all()]]
        # Standardised, a rare category would become a huge value, so columns of 0 and 1 are left as they are.
        raw = encoder.transform(union, table) * encoder.scales.clip(max=1) + encoder.means
        is_indicator = np.isin(raw.round(9), (0, 1)).all(axis=0)
        means, scales = np.where(is_indicator, 0, encoder.means), np.where(is_indicator, 1, encoder.scales)
        self.encoder_ = replace(encoder, means=means, scales=scales)

    def _node_rows(self, union: Graph, table: pd.DataFrame) -> np.ndarray:
        """The encoded features, and a constant by which sums count nodes."""
        return np.column_stack([self.encoder_.transform(union, table), np.ones(len(table))]).astype(np.float32)

    def _colours(self, table: pd.DataFrame) -> np.ndarray:
        """A hash of each node's discrete features."""
        kinds = {name: str if name in self.encoder_.categories else float for name in self.discrete_}
        return hash_pandas_object(table[self.discrete_].astype(kinds).assign(_=0), index=False).to_numpy()

    def _network(self) -> SumReadout:
        sizes = len(self.encoder_.names) + 1, len(getattr(self, "classes_", [0]))
        return SumReadout(*sizes, self.depth, self.width, np.random.default_rng(self.seed))


class WholeGraphClassifier(_WholeGraphEstimator):
    """Classifies graphs by their structure, without weights, and by the features of their nodes.

    Args:
        method: "wl", a linear model on Weisfeiler–Lehman subtree counts; "gin", a network with a sum readout;
            or "auto", which is "wl" unless some feature is continuous. `method_` is the one used.
        depth: the number of GIN layers, or the most refinement rounds; cross-validation picks `depth_` of those.
        width: of GIN's layers.
    """

    task = "classification"

    def fit(self, graphs: Sequence[Graph], features: Any, y: Any) -> Self:
        """`features` is None, or for each graph (nodes,) categories, a (nodes, features) array or a DataFrame."""
        return self._fit(graphs, features, y)

    def predict_proba(self, graphs: Sequence[Graph], features: Any = None) -> np.ndarray:
        """(graphs, classes) probabilities, in the order of `classes_`."""
        return softmax(self._outputs(graphs, features), axis=1)

    def predict(self, graphs: Sequence[Graph], features: Any = None) -> np.ndarray:
        best = self._outputs(graphs, features).argmax(axis=1)
        return self.classes_[best]

    def _remember(self, labels: NodeData) -> None:
        self.classes_: Any = labels.classes


class WholeGraphRegressor(_WholeGraphEstimator):
    """Predicts a number for each graph. The arguments are those of `WholeGraphClassifier`."""

    def fit(self, graphs: Sequence[Graph], features: Any, y: Any) -> Self:
        return self._fit(graphs, features, y)

    def predict(self, graphs: Sequence[Graph], features: Any = None) -> np.ndarray:
        standardised = self._outputs(graphs, features)[:, 0]
        return self.centre_ + self.scale_ * standardised

    def _remember(self, labels: NodeData) -> None:
        self.centre_, self.scale_ = centre_and_scale(labels)


def _counts(graphs: GraphSet, colours: np.ndarray, rounds: int, palette: Any) -> tuple[Any, np.ndarray]:
    """Subtree counts beside each graph's sums of its features, and the palette."""
    counts, palette = count_colours(graphs.adjacency, graphs.starts, colours, rounds, palette)
    sums = np.add.reduceat(graphs.features, graphs.starts[:-1], dtype=np.float64)
    return sparse.hstack([counts, sparse.csr_array(sums)], format="csr"), palette


def _union(graphs: Sequence[Graph], features: Any) -> tuple[Graph, np.ndarray, pd.DataFrame]:
    adjacency, starts = disjoint_union(graphs)
    union = Graph(pd.RangeIndex(starts[-1]), adjacency)
    return union, starts, joined_features(graphs, features)
