"""What all the networks share as estimators: scaling, early stopping and the choice of depth."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import equinox as eqx
import jax
import numpy as np
from scipy.sparse import diags_array, issparse
from scipy.special import softmax

from gmrf.checks import check_counts
from gmrf.estimators.base import GraphEstimator
from gmrf.estimators.data import NodeData
from gmrf.estimators.propagation import LabelPropagation
from gmrf.graph.coupling import unit_precision
from gmrf.graph.operators import normalized_adjacency
from gmrf.linalg.boundary import boundary
from gmrf.linalg.operators import Shifted
from gmrf.networks.labels import centre_and_scale, hold_out, scaled_targets
from gmrf.networks.layers import Layer
from gmrf.networks.neighbourhood import Neighbourhood
from gmrf.networks.network import Network, device_rows
from gmrf.networks.objectives import CorrelatedLoss, NodeLoss
from gmrf.networks.training import Schedule, Trained, polished_weights, train, with_weights
from gmrf.summary import Summary

DEPTHS = (1, 2, 3)
CHECK_EVERY = 5
STRONG_ALPHA = 0.999


@dataclass(kw_only=True, repr=False, eq=False)
class NetworkEstimator(GraphEstimator):
    """A network trained by full-batch Adam in float32. A subclass gives its `layers`.

    A fifth of the labels is held out to stop by. The best weights then take a few more steps on all labels.

    Args:
        task: "regression", "classification", or "auto" to tell from y.
        depth: the number of hops (for `MLP`, of hidden layers); or "cv", to choose 1, 2 or 3 on held-out labels.
        weight_decay: the L2 penalty on the weight matrices, beside the mean loss of the scaled labels. By
            default it grows from 0.001 to 0.01 as the number of features nears the number of labels.
        patience: how many steps may pass without a fall in the held-out loss.

    Attributes:
        depth_, weight_decay_, num_steps_, held_out_loss_: what training settled on.
        module_: the fitted `Network`, from encoded features to logits or to (y − centre_) / scale_.
    """

    task: str = "auto"
    depth: int | str = 2
    width: int = 32
    learning_rate: float = 0.02
    weight_decay: float | None = None
    max_steps: int = 1000
    patience: int = 30
    seed: int = 0

    def layers(self, inputs: int, outputs: int, depth: int, rng: np.random.Generator) -> list[Layer]:
        """The architecture, newly initialised."""
        raise NotImplementedError

    def build(self, num_features: int, num_outputs: int) -> Network:
        """The untrained Equinox module, drawn from `seed`, for a training loop of your own."""
        if self.depth == "cv":
            raise ValueError('depth="cv" needs labels to choose by: give build a depth that is a number.')
        return self._build(num_features, num_outputs, self._checked_depths()[0])

    @property
    def module_(self) -> Network:
        return with_weights(self._build(*self.sizes_, self.depth_), self.weights_)

    def _build(self, inputs: int, outputs: int, depth: int) -> Network:
        return Network(tuple(self.layers(inputs, outputs, depth, np.random.default_rng(self.seed))))

    def _checked_depths(self) -> tuple[int, ...]:
        check_counts(width=self.width, max_steps=self.max_steps, patience=self.patience)
        if self.depth != "cv":
            check_counts(**{'depth, unless "cv",': self.depth})
        if not (isinstance(self.learning_rate, Real) and self.learning_rate > 0 and (self.weight_decay or 0) >= 0):
            raise ValueError("learning_rate must be positive, and weight_decay must not be negative.")
        return DEPTHS if self.depth == "cv" else (int(self.depth),)

    def _fit(self, data: NodeData) -> None:
        with jax.enable_x64(False):
            trained, objective = self._search(data)
            self._finish(trained, objective.on_all_labels())

    @boundary
    def fit_jointly(self, data: NodeData, alpha: Any = None) -> tuple[Any, float]:
        """Maximise the marginal likelihood of the residuals, and return their α and β. See `TrainsJointly`.

        The weights and the correlation take turns, so that no gradient step needs a log-determinant.
        """
        if data.classes is not None:
            raise ValueError("Joint training is for regression, and y holds classes.")

        def correlation(module: Network) -> tuple[Any, float]:
            field = LabelPropagation("likelihood" if alpha is None else alpha, seed=self.seed)
            field._learn(data, data.y - self.centre_ - self.scale_ * self._outputs(module, data)[:, 0])
            return field.alpha_, field.beta_

        with jax.enable_x64(False):
            trained, nodes = self._search(data)
            start = _silenced(self._build(*self.sizes_, self.depth_))

            def turn(alpha: Any) -> tuple[Trained, Shifted]:
                precision = unit_precision(data.graph, alpha)
                return train(start, CorrelatedLoss(nodes, precision), self._schedule()), precision

            if alpha is None:
                first = correlation(trained.module)[0]
                # Least squares absorbs the field's smoothest mode, which can hide a higher peak near α = 1.
                starts = [first] if isinstance(first, dict) or first > 0.9 else [first, STRONG_ALPHA]
                trained = min((turn(one)[0] for one in starts), key=lambda run: float(run.held_out_loss))
            trained, precision = turn(correlation(trained.module)[0])
            self._finish(trained, CorrelatedLoss(nodes.on_all_labels(), precision))
        self.data_ = data
        return correlation(self.module_)

    def _search(self, data: NodeData) -> tuple[Trained, NodeLoss]:
        """Train at each depth with some labels held out, and return the best."""
        depths, enter = self._checked_depths(), normalized_adjacency(data.graph).enter
        self.centre_, self.scale_ = centre_and_scale(data)
        self.feature_scales_ = _feature_scales(data.features)
        rows, targets = self._rows(data), enter(scaled_targets(data))
        masks = [enter(mask) for mask in hold_out(data, self.seed)]
        self.sizes_ = rows.shape[1], 1 if data.classes is None else len(data.classes)
        usual = np.clip(0.01 * rows.shape[1] / data.observed.sum(), 0.001, 0.01)
        self.weight_decay_ = float(usual if self.weight_decay is None else self.weight_decay)

        runs = {}
        for depth in depths:
            module = _silenced(self._build(*self.sizes_, depth))
            graph = module.neighbourhood(data.graph)
            objective = NodeLoss(graph, prepared_inputs(module.layers[0], graph, rows), targets, *masks)
            runs[depth] = train(module, objective, self._schedule()), objective
        self.depth_ = min(runs, key=lambda depth: float(runs[depth][0].held_out_loss))
        return runs[self.depth_]

    def _finish(self, trained: Trained, on_all_labels: Any) -> None:
        self.num_steps_, self.held_out_loss_ = int(trained.step), float(trained.held_out_loss)
        self.weights_ = polished_weights(trained, on_all_labels, self._schedule())

    def _schedule(self) -> Schedule:
        rates = float(self.learning_rate), self.weight_decay_
        return Schedule(*rates, int(self.max_steps), int(self.patience), CHECK_EVERY)

    def _rows(self, data: NodeData) -> Any:
        features = data.features
        if not features.shape[1]:
            features = np.ones((data.graph.num_nodes, 1))
        elif issparse(features):
            features = features @ diags_array(1 / self.feature_scales_)
        return device_rows(data.graph, features)

    def _outputs(self, module: Network, data: NodeData) -> np.ndarray:
        with jax.enable_x64(False):
            rows = _forward(module, module.neighbourhood(data.graph), self._rows(data))
        return normalized_adjacency(data.graph).leave(rows).astype(np.float64)

    def _predict(self, data: NodeData) -> np.ndarray:
        outputs = self._outputs(self.module_, data)
        return self.centre_ + self.scale_ * outputs[:, 0] if data.classes is None else softmax(outputs, axis=1)

    def _describe(self) -> Summary:
        weights = sum(weight.size for weight in self.weights_)
        return Summary("", {"depth": self.depth_, "weights": weights, "steps": self.num_steps_})


@jax.jit
def prepared_inputs(layer: Layer, graph: Neighbourhood, rows: Any) -> Any:
    return layer.prepare(graph, rows)


@jax.jit
def _forward(module: Network, graph: Neighbourhood, rows: Any) -> jax.Array:
    return module.forward(graph, rows)


def _silenced(module: Network) -> Network:
    """With a last layer of zeros, training starts from the mean label and has no noise to unlearn."""
    zeros = jax.tree.map(lambda weight: jax.device_put(np.zeros(weight.shape, weight.dtype)), module.layers[-1])
    return eqx.tree_at(lambda module: module.layers[-1], module, zeros)


def _feature_scales(features: Any) -> np.ndarray:
    """Dense features come standardised. Sparse ones are brought into [−1, 1], which keeps their zeros."""
    if not (issparse(features) and features.shape[1]):
        return np.ones(features.shape[1])
    largest = abs(features).max(axis=0).toarray().ravel()
    return np.where(largest > 0, largest, 1)
