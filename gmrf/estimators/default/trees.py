"""Boosted trees that correct the Gaussian model's mean, from what each held-out label's node could see."""

from dataclasses import dataclass, replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingRegressor
from threadpoolctl import ThreadpoolController

from gmrf.estimators.default.inputs import Inputs

MIN_ROWS = 300
MANY_ROWS = 20_000  # past this, one model is enough, and a fifth of the rows is enough to judge it
MAX_FEATURES = 32
NUM_FOLDS = 5
LEAST_GAIN = 2.0  # standard errors


class Surroundings:
    """For each node: its features, its place in the graph, and the known labels within four hops."""

    def __init__(self, inputs: Inputs) -> None:
        W, self._inputs = inputs.adjacency.weights, inputs
        self._degrees = inputs.views["graph"].scale.astype(float)[:, None] ** -2
        self._walk = sparse.diags_array(1 / self._degrees[:, 0]) @ W
        level, has_edges = np.log(self._degrees), np.diff(W.indptr) > 0
        near, ends = self._walk @ level, np.zeros((inputs.num_nodes, 2))
        for place, extreme in enumerate([np.maximum, np.minimum]):
            ends[has_edges, place] = extreme.reduceat(level[W.indices, 0], W.indptr[:-1][has_edges])
        spread, inflow = self._walk @ level**2 - near**2, W @ (1 / self._degrees)
        self._structure = np.hstack([level, near, self._walk @ near, spread, inflow, ends], dtype=np.float32)

    def at(self, nodes: np.ndarray, mean: np.ndarray, known: np.ndarray, values: np.ndarray) -> np.ndarray:
        """(len(nodes), columns), given the model's `mean` at those nodes and the `values` at the `known` ones."""
        labels = np.zeros((self._inputs.num_nodes, 2))
        labels[known] = np.column_stack([values, np.ones(len(known))])
        columns = [mean, (self._walk @ labels[:, 1])[nodes]]
        for power in (0, -1, 0.5):  # a hub's label may say less about its neighbours than a leaf's, or more
            first = self._walk @ (labels * self._degrees**power)
            for sums in first, self._walk @ (first * self._degrees**-0.5), self._walk @ (self._walk @ first):
                totals, counts = sums[nodes].T
                columns.append(totals / np.where(counts > 0, counts, np.nan))
        blocks = [self._inputs.columns[name][nodes, :MAX_FEATURES] for name in ("tamed", "neighbours", "far")]
        departures = np.column_stack(columns[2:5]) - mean[:, None]
        return np.hstack([np.column_stack(columns), departures, self._structure[nodes], *blocks], dtype=np.float32)


@dataclass(frozen=True)
class Trees:
    """The trees follow from these rows and the seed, so a saved file need hold no tree.

    Attributes:
        share: of the trees' output that is added.
    """

    rows: np.ndarray
    errors: np.ndarray
    weights: np.ndarray
    seed: int
    share: float = 1.0

    @classmethod
    def tried(
        cls, rows: np.ndarray, errors: np.ndarray, weights: np.ndarray, seed: int
    ) -> tuple["Trees | None", np.ndarray]:
        """The trees, if they clearly help; and each row's correction by trees that never saw it, or else NaN."""
        trees, corrections = cls(rows, errors, weights, seed), np.full(len(rows), np.nan)
        for model, fold in zip(trees._models, trees._folds, strict=True):
            corrections[fold] = _predicted(model, rows[fold])
        is_judged = ~np.isnan(corrections)
        found, wanted = (values[is_judged] * np.sqrt(weights[is_judged]) for values in (corrections, errors))
        if not (found * wanted).sum() > LEAST_GAIN * np.linalg.norm(found * wanted):
            return None, np.zeros(len(rows))
        kept = replace(trees, share=float(min(found @ wanted / (found @ found), 1.1)))
        vars(kept)["_models"] = trees._models
        return kept, kept.share * corrections

    def __call__(self, rows: np.ndarray, own: Any = None) -> np.ndarray:
        """The correction. A row that is the `own` one of these rows gets it from the trees that never saw that."""
        found = np.array([_predicted(model, rows) for model in self._models])
        if own is None:
            return self.share * found.mean(axis=0)
        is_blind = np.where(own >= 0, self._folds[:, own], True)
        return (
            self.share * (found * is_blind).sum(axis=0) / np.where(is_blind.any(axis=0), is_blind.sum(axis=0), np.nan)
        )

    @property
    def _folds(self) -> np.ndarray:
        numbers = np.random.default_rng(self.seed).permutation(len(self.rows)) % NUM_FOLDS
        return numbers == np.arange(1 if len(self.rows) > MANY_ROWS else NUM_FOLDS)[:, None]

    @cached_property
    def _models(self) -> list[Any]:
        return list(map(self._fitted_without, self._folds))

    def _fitted_without(self, fold: np.ndarray) -> Any:
        model = HistGradientBoostingRegressor(
            learning_rate=0.06,
            max_iter=400,
            max_leaf_nodes=int(np.clip(np.sqrt(len(self.rows)) / 5, 4, 48)),
            max_features=0.3,
            max_bins=63,
            early_stopping=True,
            random_state=self.seed,
        )
        rows = np.where(np.isnan(rows := self.rows[~fold]).all(axis=0), 0, rows)
        with one_thread():  # any weights at all make the binning several times as slow
            return model.fit(rows, self.errors[~fold], self.weights[~fold] if np.ptp(self.weights) else None)

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}  # without the trees


def _predicted(model: Any, rows: np.ndarray) -> np.ndarray:
    with one_thread():
        return model.predict(rows) if len(rows) else np.zeros(0)


def one_thread() -> Any:
    """OpenMP's threads gain the trees little, and stall on a busy machine."""
    return _controller().limit(limits=1, user_api="openmp")


_controller = cache(ThreadpoolController)
