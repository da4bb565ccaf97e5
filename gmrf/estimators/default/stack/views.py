"""The labels as the members see them: once without each fold, and last of all whole."""

from functools import cached_property

import numpy as np

from gmrf.estimators.default.stack.shares import smoothed_shares

NUM_FOLDS = 10
ENOUGH_HELD_OUT = 10_000
MAX_CELLS = 16_000_000  # nodes × views × classes, unless two views are more
FEW_HELD_OUT = 2000


class Views:
    """Every member's scores are (nodes, views, classes), so each label has a view that never saw it.

    Folds ignore the classes: stratified ones would tell a view how often each class is in the fold that it lacks.

    Args:
        y: (nodes,) class positions, NaN where unknown.
        keys: (nodes,) labels with one key, such as a node's in two years, share a fold.
        is_shown: (nodes,) whether a label may inform its neighbours. The others only teach what features mean.

    Attributes:
        labelled, classes, folds: (labels,) the nodes, their classes and their folds.
        trains: (labels, views) whether the view has the label.
        shown: (nodes, views, 1) whether it has a label there that may inform neighbours.
        frequencies: (views, classes).
        held_nodes, held_classes, held_folds, held_groups: (held-out labels,), where a group is those of one key.
    """

    def __init__(self, y: np.ndarray, num_classes: int, keys: np.ndarray, is_shown: np.ndarray) -> None:
        self._given = y, keys, is_shown
        self.num_classes, self.labelled = num_classes, np.flatnonzero(~np.isnan(y))
        self.classes, ranks = y[self.labelled].astype(int), np.unique(keys[self.labelled], return_inverse=True)[1]
        self.one_hot = np.eye(num_classes, dtype=np.float32)[self.classes]
        affordable = max(1, MAX_CELLS // (len(y) * num_classes) - 1)
        has_room = affordable >= NUM_FOLDS or affordable * len(ranks) >= ENOUGH_HELD_OUT * NUM_FOLDS
        num_folds = min(NUM_FOLDS if has_room else NUM_FOLDS // 2, ranks.max() + 1)
        kept = min(num_folds, affordable, -(-ENOUGH_HELD_OUT * num_folds // len(ranks)))

        self.folds = ranks % num_folds
        self.trains = self.folds[:, None] != np.r_[:kept, -1]
        self.shown = np.zeros((len(y), kept + 1, 1), bool)
        self.shown[self.labelled, :, 0] = self.trains & is_shown[self.labelled, None]
        counts = self.trains.T.astype(np.float32) @ self.one_hot
        self.frequencies = counts / counts.sum(axis=1, keepdims=True).clip(1)
        self.log_prior = np.log(smoothed_shares(counts), dtype=np.float32)

        self._held = np.flatnonzero(self.folds < kept)
        self.held_nodes, self.held_folds = self.labelled[self._held], self.folds[self._held]
        self.held_classes = self.classes[self._held]
        self.held_groups = np.unique(ranks[self._held], return_inverse=True)[1]
        self.has_peers = counts[self.held_folds, self.held_classes] > 0  # a class's only label cannot be foreseen

    @cached_property
    def evidence(self) -> np.ndarray:
        """The one-hot labels that are shown, less the classes' frequencies; and 0 elsewhere."""
        rows = np.zeros((*self.shown.shape[:2], self.num_classes), np.float32)
        rows[self.labelled] = self.one_hot[:, None] - self.frequencies
        return rows * self.shown

    @property
    def are_few(self) -> bool:
        """Whether weights would fit the held-out labels noticeably better than they fit other nodes."""
        return self.trains.shape[1] > 2 and len(self.held_nodes) < FEW_HELD_OUT

    def with_labels(self, probabilities: np.ndarray) -> np.ndarray:
        """A copy, which is certain of each label that a view has, shown or not."""
        rows = probabilities.copy()
        rows[self.labelled] = np.where(self.trains[:, :, None], self.one_hot[:, None], rows[self.labelled])
        return rows

    def without(self, nodes: np.ndarray) -> "Views":
        y, keys, is_shown = self._given
        return Views(np.where(np.isin(np.arange(len(y)), nodes), np.nan, y), self.num_classes, keys, is_shown)

    def held_out(self, scores: np.ndarray) -> np.ndarray:
        """(held-out labels, ...) each from the view that lacks it."""
        return scores[self.held_nodes, self.held_folds]

    def nested(self, scores: np.ndarray) -> np.ndarray:
        """(views, held-out labels, ...) as `held_out`, but without that view's fold too. Exact for linear members."""
        rows = scores[self.held_nodes].swapaxes(0, 1)
        return rows - rows[-1] + self.held_out(scores)

    def accuracy(self, scores: np.ndarray) -> float:
        return float(np.mean(self.held_out(scores).argmax(axis=1) == self.held_classes))
