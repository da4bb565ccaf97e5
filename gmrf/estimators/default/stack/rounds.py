"""The order of work: members on the inputs, rounds on the beliefs, then trees. A stage stays only if it helps."""

import numpy as np
import pandas as pd
from scipy.special import softmax

from gmrf.estimators.default.stack import forest
from gmrf.estimators.default.stack.members import Member, from_beliefs, from_features, from_labels
from gmrf.estimators.default.stack.shares import population_ratios, reweighed
from gmrf.estimators.default.stack.softmax import LOOSE, LUCK, TIGHT, calibrated, surprise, weighed
from gmrf.estimators.default.stack.terrain import Terrain
from gmrf.estimators.default.stack.views import Views

MAX_ROUNDS, NUM_REFITS, MIN_OTHERS = 8, 5, 200
# Gains, as shares of the held-out loss.
WORTH_A_ROUND, WORTH_BOOSTING = 0.04, 0.02
SEEN_BY_TREES = ("features", "smoothed features", "neighbours' labels", "labels two steps away")
# The scores that may mean something else for each class, and their scales.
BY_CLASS = {"neighbours' labels": 1, "features": 5, "spread labels": 5}
MAX_CLASSES_FOR_ALL = 12  # with more, only the first is: the matrix would fit its own labels, and little else


class Stack:
    """One fit, and how well it did on held-out labels.

    Attributes:
        probabilities: (nodes, classes), given all the labels.
        held_out: (2, held-out labels) shares of nodes, and the probability that so many nodes' true classes fall below.
        accuracies: on those labels, of the "model", of the "features" alone and of the "graph" alone.
        stages: their accuracy and log loss after each stage that was kept.
        chance_of_noise: that neither the graph nor the features say anything of the labels.
    """

    def __init__(self, terrain: Terrain, views: Views) -> None:
        self._terrain, self._views = terrain, views
        self._stages: dict[str, tuple[float, float]] = {}
        seen_by_trees = self._start()
        for number in range(1, MAX_ROUNDS + 1 if terrain.graph.num_edges else 1):
            if self._pass_beliefs(number) < WORTH_A_ROUND:
                break
        if views.has_peers.sum() >= forest.MIN_ROWS:
            self._add_trees(seen_by_trees)
        logits, self.chance_of_noise = calibrated(views, self._logits)
        self._keep("calibrated", logits)

        logits = self._logits + views.log_prior
        whole, held_out = (softmax(part.astype(float), axis=1) for part in (logits[:, -1], views.held_out(logits)))
        self._ratios = population_ratios(views.one_hot.sum(axis=0), np.delete(whole, views.labelled, axis=0))
        self.probabilities = reweighed(whole, self._ratios)
        self._judge(reweighed(held_out, self._ratios))
        self.stages = pd.DataFrame(self._stages, ["accuracy", "log loss"]).T

    def judge_afresh(self) -> None:
        """Take the held-out figures from whole refits. Where evidence is thin, choosing stages flatters them."""
        views = self._views
        parts, chances = views.held_folds % NUM_REFITS, np.empty((len(views.held_nodes), views.num_classes))
        for part in np.unique(parts):
            nodes = views.held_nodes[parts == part]
            chances[parts == part] = Stack(self._terrain, views.without(nodes)).probabilities[nodes]
        self._judge(chances)

    def _judge(self, chances: np.ndarray) -> None:
        classes = self._views.held_classes
        own, weights = chances[np.arange(len(classes)), classes], self._ratios[classes]
        if len(others := np.delete(self.probabilities, self._views.labelled, axis=0)) >= MIN_OTHERS:
            # With all the labels the model is surer than without a fold, so match the mass that lies below.
            own = np.interp(np.interp(own, *_mass_below(chances, weights)), *_mass_below(others)[::-1])
        order = np.argsort(own)
        self.held_out = np.array([np.cumsum(weights[order]) / (weights.sum() + weights.mean()), own[order]])
        self.accuracies["model"] = float(np.average(chances.argmax(axis=1) == classes, weights=weights))

    def _start(self) -> list[np.ndarray]:
        terrain, views = self._terrain, self._views
        members = [*from_features(terrain, views), *from_labels(terrain, views)]
        scores, nothing = {member.name: member.scores for member in members}, np.zeros_like(views.evidence)
        alone = {"features": scores.get("features", nothing), "graph": scores.get("spread labels", nothing)}
        self.accuracies = {name: views.accuracy(part + views.frequencies) for name, part in alone.items()}

        fixed = np.column_stack([np.full(len(nothing), 2, np.float32), terrain.position])
        names = list(BY_CLASS)[: None if views.num_classes <= MAX_CLASSES_FOR_ALL else 1]
        by_class = (BY_CLASS[name] * scores[name] for name in names if name in scores)
        columns = np.concatenate([np.repeat(fixed[:, None], nothing.shape[1], axis=1), *by_class], axis=2)
        members = members or [Member("nothing", nothing)]
        priors = [TIGHT, LOOSE] if views.are_few else [LOOSE]
        fits = [weighed(views, members, columns, prior) for prior in priors]
        shares = softmax([-surprise(views, logits) / 2 for logits in fits])
        self._prior = priors[shares.argmax()]
        self._keep("features and labels", np.tensordot(shares.astype(np.float32), fits, 1))
        return [scores[name] for name in SEEN_BY_TREES if name in scores]

    def _pass_beliefs(self, number: int) -> float:
        members = list(from_beliefs(self._terrain, self._views, self._beliefs()))
        logits = weighed(self._views, members, members[0].scores, self._prior, self._logits)
        if (gain := self._gain(logits)) > 0:
            self._keep(f"beliefs, round {number}", logits)
        return gain

    def _add_trees(self, scores: list[np.ndarray]) -> None:
        def with_members(*members: Member) -> np.ndarray:
            return weighed(self._views, members, self._logits[:, :, :0], TIGHT, self._logits)

        trees = forest.Forest(self._terrain, self._views, [self._beliefs(), *scores])
        if (gain := self._gain(with_members(trees.trial()))) > 0:
            self._keep("trees", with_members(*trees.members(may_boost=gain > WORTH_BOOSTING)))

    def _beliefs(self) -> np.ndarray:
        return softmax(self._logits + self._views.log_prior, axis=2)

    def _gain(self, logits: np.ndarray) -> float:
        return 1 - (surprise(self._views, logits) + LUCK) / max(surprise(self._views, self._logits), 1e-9)

    def _keep(self, stage: str, logits: np.ndarray) -> None:
        views, self._logits = self._views, logits
        loss = surprise(views, logits) / views.has_peers.sum() if views.has_peers.any() else np.nan
        self._stages[stage] = views.accuracy(logits + views.log_prior), loss


def _mass_below(probabilities: np.ndarray, weights: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """All the (nodes, classes) probabilities in order, and the share of their sum that lies up to each."""
    order = np.argsort(probabilities, axis=None)
    mass = np.cumsum((probabilities if weights is None else probabilities * weights[:, None]).ravel()[order])
    return probabilities.ravel()[order], mass / mass[-1]
