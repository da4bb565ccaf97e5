"""The nonlinear members: trees on what each held-out label's node could see."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingClassifier

from gmrf.estimators.default.inputs import chunks
from gmrf.estimators.default.stack.members import Member
from gmrf.estimators.default.stack.terrain import Terrain
from gmrf.estimators.default.stack.views import Views
from gmrf.estimators.default.trees import one_thread

MIN_ROWS, MIN_BOOSTED_ROWS, MAX_BOOSTED_CLASSES = 100, 2000, 6
TRIAL_TREES, NUM_TREES = 24, 200
MAX_CELLS = 30_000  # leaves × classes, in one tree
NUM_BINS, NUM_FOLDS = 255, 5


class Forest:
    """The columns are a node's degree and features, their moments over its neighbours, and some members' `scores`.

    They go in as ranks, since random thresholds are wasted on a long tail.
    """

    def __init__(self, terrain: Terrain, views: Views, scores: Sequence[np.ndarray]) -> None:
        self._views, self._seed = views, terrain.seed
        self._scores = [part[:, :, 1:] if views.num_classes == 2 else part for part in scores]
        near = terrain.mean(own := np.hstack([terrain.position[:, :1], terrain.narrow]))
        inflow = terrain.walk.sum(axis=0, dtype=np.float32)
        self._fixed = np.column_stack([own, near, terrain.mean(near), terrain.mean(own**2) - near**2, inflow])
        rows = np.hstack([self._fixed[views.held_nodes], *map(views.held_out, self._scores)])
        self._edges = np.sort(rows, axis=0)[np.linspace(0, len(rows) - 1, NUM_BINS - 1).astype(int)].T
        self._rows = self._ranked(rows)
        self._trees = ExtraTreesClassifier(
            min_samples_leaf=max(3, len(rows) * views.num_classes // MAX_CELLS),
            max_features=min(1 + rows.shape[1] // 3, 24),
            bootstrap=True,
            warm_start=True,
            random_state=self._seed,
        )

    def trial(self) -> Member:
        """A few trees, scored at the held-out labels alone, to see whether more are worth their time."""
        return self._member("random trees", self._grown(TRIAL_TREES), [])

    def members(self, may_boost: bool) -> Iterator[Member]:
        yield self._member("random trees", self._grown(NUM_TREES), [self._trees])
        views, rows = self._views, self._rows
        if not (may_boost and len(rows) >= MIN_BOOSTED_ROWS and views.num_classes <= MAX_BOOSTED_CLASSES):
            return
        held_out, models = np.zeros((len(rows), views.num_classes)), []
        for fold in views.held_groups % NUM_FOLDS == np.arange(NUM_FOLDS)[:, None]:
            model = HistGradientBoostingClassifier(
                learning_rate=0.04,
                max_iter=300,
                max_leaf_nodes=12,
                max_features=0.15,
                max_bins=63,
                early_stopping=False,
                random_state=self._seed,
            )
            with one_thread():
                models.append(model.fit(rows[~fold], views.held_classes[~fold]))
            held_out[fold] = self._votes(model, rows[fold])
        yield self._member("boosted trees", held_out, models)

    def _grown(self, num_trees: int) -> np.ndarray:
        """Each held-out label's votes from the trees that did not draw its group, in which a twin gives it away."""
        groups, trees = self._views.held_groups, self._trees.set_params(n_estimators=num_trees)
        last = len(groups) - 1 - np.unique(groups[::-1], return_index=True)[1]
        trees.fit(self._rows[last], self._views.held_classes[last])
        votes = np.zeros((len(groups), self._views.num_classes))
        for tree, drawn in zip(trees.estimators_, trees.estimators_samples_, strict=True):
            unseen = np.flatnonzero(np.bincount(drawn, minlength=len(last))[groups] == 0)
            votes[np.ix_(unseen, trees.classes_)] += tree.predict_proba(self._rows[unseen], check_input=False)
        return votes / votes.sum(axis=1, keepdims=True).clip(1e-9)

    def _member(self, name: str, held_out: np.ndarray, models: list[Any]) -> Member:
        views = self._views
        votes = np.zeros((*views.shown.shape[:2], views.num_classes), np.float32)
        votes[views.held_nodes, views.held_folds] = held_out
        for part in chunks(len(votes), self._rows.shape[1]) if models else []:
            rows = self._ranked(np.hstack([self._fixed[part], *(scores[part, -1] for scores in self._scores)]))
            votes[part, -1] = np.mean([self._votes(model, rows) for model in models], axis=0)
        return Member(name, (np.log(votes + 0.1 * np.exp(views.log_prior)) - views.log_prior) / 2)

    def _votes(self, model: Any, rows: np.ndarray) -> np.ndarray:
        with one_thread():
            return model.predict_proba(rows) @ np.eye(self._views.num_classes)[model.classes_]

    def _ranked(self, rows: np.ndarray) -> np.ndarray:
        return np.array(list(map(np.searchsorted, self._edges, rows.T)), np.float32).T
