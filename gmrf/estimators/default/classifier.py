"""The default classifier."""

from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gmrf.checks import check_level, checked_choice
from gmrf.estimators.data import NodeData
from gmrf.estimators.default.columns import feature_columns
from gmrf.estimators.default.inputs import side_by_side
from gmrf.estimators.default.model import METHODS
from gmrf.estimators.default.refitting import DefaultEstimator
from gmrf.estimators.default.stack.rounds import Stack
from gmrf.estimators.default.stack.terrain import Terrain
from gmrf.estimators.default.stack.views import Views
from gmrf.estimators.features import check_dense_size
from gmrf.estimators.tuning import node_keys
from gmrf.graph import Graph
from gmrf.graph.ids import examples
from gmrf.graph.wild_values import reported
from gmrf.linalg.blas_threads import one_blas_thread
from gmrf.linalg.boundary import boundary
from gmrf.summary import Summary

DOUBT = 0.02  # the chance that the labels are noise, past which held-out figures come from whole refits
MAX_FEATURE_CELLS, MAX_RANK, NUM_COMPONENTS = 32_000_000, 1500, 256
ABSENT = (
    "y takes the place of the training labels, and lacks some of their classes, which will hardly be predicted: {}. "
    "To add labels, give the old ones too."
)


class GraphClassifier(DefaultEstimator):
    """A stack of cheap members, weighed on held-out labels: linear models, a field, Correct & Smooth, and trees.

    The probabilities are calibrated, and neighbours need not agree.

    Args:
        method: "exact" gives the linear members every feature, and "matrix-free" at most 256 principal components.
            "auto" is exact unless both the features and the labels are many.
        seed: for the folds, the field and the trees.

    Attributes:
        scores_: the held-out accuracy of the model, of the features alone and of the graph alone.
        stages_: the held-out accuracy and log loss after each stage that was kept.
    """

    task = "classification"

    def __init__(self, *, method: str = "auto", seed: int = 0) -> None:
        self.method, self.seed = method, seed

    @boundary
    def predict_set(self, graph: Graph | None = None, X: Any = None, y: Any = None, *, level: float = 0.9) -> Any:
        """(nodes, classes) booleans, in the order of `classes_`: sets that hold the true class at `level` of the nodes.

        The sets are as small as can be on average, so one is empty where no class is likely enough. A known label's
        set is its class. The other arguments are those of `predict`.
        """
        check_level(level)
        data = self._resolve(graph, X, y)
        fit = self if hasattr(self, "model_") else self._refit
        probabilities, held_out = fit._answer(data)
        # Split conformal prediction. With too few labels for the level, no class can be ruled out.
        least = np.interp(1 - level + 1e-9, held_out[0], held_out[1], left=0)
        return data.indexed(
            np.where(data.observed[:, None], data.one_hot() == 1, probabilities >= least), self.classes_
        )

    def _fit(self, data: NodeData) -> None:
        self.is_exact_ = self._is_exact(data.graph.num_nodes, data.features.shape[1], int(data.observed.sum()))
        self.probabilities_, stack = self._stacked([data], data.observed)
        self.model_, self.scores_, self.stages_ = stack.held_out, stack.accuracies, stack.stages
        self.num_held_out_ = stack.held_out.shape[1]
        self._latest.clear()

    def _predict(self, data: NodeData) -> np.ndarray:
        is_training = self._is_training(data)
        probabilities = self.probabilities_ if is_training else self._answering(data)._answer(data)[0]
        return np.where(data.observed[:, None], data.one_hot(), probabilities)

    def _answer(self, data: NodeData) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities at `data`'s nodes, and `Stack.held_out` under the same conditions."""
        if self._is_training(data):
            return self.probabilities_, self.model_
        answer = next((answer for asked, answer in self._latest if data.equals(asked)), None) or self._weighed_for(data)
        self._latest[:] = [(data, answer)]
        return answer

    @cached_property
    def _latest(self) -> list[tuple[NodeData, tuple[np.ndarray, np.ndarray]]]:
        """The last answer, as people ask for the classes, the probabilities and the sets in turn."""
        return []

    def _weighed_for(self, data: NodeData) -> tuple[np.ndarray, np.ndarray]:
        training = self.data_
        if data.has_inputs_of(training) or data.extends(training):
            if not data.observed.any():
                raise ValueError("y has no known value. Leave it out to use the training labels.")
            if len(absent := np.setdiff1d(training.y[training.observed], data.y).astype(int)):
                reported([ABSENT.format(examples(self.classes_[absent]))])
            probabilities, stack = self._stacked([data], data.observed)
            return probabilities, stack.held_out
        # The training graph shows neighbours no more of its labels than the new one has, so the weights suit both.
        draws = node_keys(training.graph.nodes, self.seed + 1) / 2**64
        is_shown = np.r_[draws < data.observed.mean() / training.observed.mean(), data.observed]
        probabilities, stack = self._stacked([training, data], is_shown)
        return probabilities[training.graph.num_nodes :], stack.held_out

    def _is_exact(self, size: int, width: int, num_labels: int) -> bool:
        if checked_choice("method", self.method, METHODS) == "auto":
            return width <= 16 or (size * width <= MAX_FEATURE_CELLS and min(width, num_labels) <= MAX_RANK)
        check_dense_size(size, width if self.method == "exact" else 0)
        return self.method == "exact"

    @one_blas_thread()
    def _stacked(self, parts: list[NodeData], is_shown: np.ndarray) -> tuple[np.ndarray, Stack]:
        """For the nodes of one graph or of two. The stack has them in an order that follows from their ids alone."""
        keys = np.concatenate([node_keys(part.graph.nodes, self.seed) for part in parts])
        order, y = np.argsort(keys, kind="stable"), np.concatenate([part.y for part in parts])
        graph = parts[0].graph if len(parts) == 1 else side_by_side(parts[0].graph, parts[1].graph)
        size, width = len(y), parts[0].features.shape[1]
        if not self._is_exact(size, width, int(np.sum(~np.isnan(y)))):
            width = int(np.clip(MAX_FEATURE_CELLS // size, 16, NUM_COMPONENTS))
        terrain = Terrain(_permuted(graph, order), feature_columns(parts)[order], width, self.seed)
        views = Views(y[order], parts[0].num_classes, keys[order], is_shown[order])
        stack = Stack(terrain, views)
        if views.are_few and views.has_peers.any() and stack.chance_of_noise > DOUBT:
            stack.judge_afresh()
        return stack.probabilities[np.argsort(order)], stack

    def _describe(self) -> Summary:
        if np.ptp(self.data_.y[self.data_.observed]) == 0:
            return Summary("", {}, notes=("The known labels are all of one class, so it is predicted everywhere.",))
        facts = {
            "route": "exact" if self.is_exact_ else "matrix-free",
            "held-out accuracy": self.scores_["model"],
            "held-out accuracy, features alone": self.scores_["features"],
            "held-out accuracy, graph alone": self.scores_["graph"],
            "held out": f"{self.num_held_out_:,} labels",
        }
        if hasattr(self, "shares_"):  # saved in format 1 or 2
            return Summary("", facts, {"shares of variance": self.shares_.to_frame("share")})
        return Summary("", facts, {"held out, by stage": self.stages_})


def _permuted(graph: Graph, order: np.ndarray) -> Graph:
    unit = graph.adjacency.data.max() if graph.num_edges else 1.0  # the members work in float32

    def moved(weights: sparse.csr_array) -> sparse.csr_array:
        return weights[order][:, order].sorted_indices() / unit

    by_type = {kind: moved(weights) for kind, weights in graph.adjacency_by_type.items()}
    return replace(graph, nodes=pd.RangeIndex(len(order)), adjacency=moved(graph.adjacency), adjacency_by_type=by_type)
