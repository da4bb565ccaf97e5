"""Correct & Smooth over any classifier, tuned on held-out labels."""

from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from gmrf.estimators.base import GraphEstimator
from gmrf.estimators.bases import Logistic, as_base, cannot_be_refitted
from gmrf.estimators.data import NodeData
from gmrf.estimators.features import FeatureEncoder
from gmrf.estimators.sharpening import best_power, normalised, sharpened
from gmrf.estimators.tuning import enough_folds, fold_predictions, make_folds, smoothed_rows
from gmrf.graph.coupling import single_alpha
from gmrf.graph.operators import normalized_adjacency
from gmrf.graph.structure import spectral_embedding, triangle_counts
from gmrf.inference.correct_smooth import corrected
from gmrf.inference.propagation import smooth_rows
from gmrf.linalg.solver import Solver
from gmrf.summary import Summary

# Gentler settings come first, and win ties.
GRIDS: dict[str, tuple[Any, ...]] = {
    "correction_alpha": (0.6, 0.9),
    "scale": (0.0, 1.0, "auto"),
    "smoothing_alpha": (0.0, 0.3, 0.5, 0.65, 0.8, 0.9),
}
TUNING_RTOL, RTOL = 1e-3, 1e-6


class CorrectAndSmooth(GraphEstimator):
    """Spreads a base classifier's errors over the graph, then smooths its probabilities.

    The base is left as it is unless held-out labels show a gain of more than one standard error, so the
    method is safe on graphs whose neighbours disagree. The same labels calibrate its probabilities.

    Args:
        base: one of our networks, a scikit-learn classifier, (nodes, classes) probabilities made elsewhere, or a
            function from a (nodes,) training mask to such probabilities. By default, logistic regression.
        correction_alpha, smoothing_alpha, scale: as in `correct_and_smooth`, or "cv" to tune them.
        embedding: the number of spectral coordinates to add to the base's features.
        triangles: whether to add each node's degree and number of triangles.

    Attributes:
        correction_alpha_, smoothing_alpha_, scale_: the settings used.
        stages_: the held-out accuracy of the base, after correcting, and after smoothing.
        power_: the normalised scores are raised to it, to calibrate them. None if no labels could be held out.
    """

    task = "classification"
    power_: float | None = None  # also in files of versions 1 and 2

    def __init__(
        self,
        base: Any = None,
        correction_alpha: Any = "cv",
        smoothing_alpha: Any = "cv",
        scale: Any = "cv",
        *,
        embedding: int = 0,
        triangles: bool = False,
        seed: int = 0,
    ) -> None:
        self.base, self.correction_alpha, self.smoothing_alpha, self.scale = (
            base,
            correction_alpha,
            smoothing_alpha,
            scale,
        )
        self.embedding, self.triangles, self.seed = embedding, triangles, seed

    def _fit(self, data: NodeData) -> None:
        if self.smoothing_alpha != "cv":
            single_alpha(data.graph, self.smoothing_alpha, "smoothing_alpha")
        inputs = self._with_structure(data)
        self.base_ = as_base(Logistic() if self.base is None else self.base).fit_data(inputs)
        grids = {name: grid if getattr(self, name) == "cv" else [getattr(self, name)] for name, grid in GRIDS.items()}
        folds = enough_folds(make_folds(data, self.seed))
        settings = list(product(*grids.values()))
        chosen, self.stages_ = (0, pd.Series(np.nan, ["base", "corrected", "smoothed"], name="held-out accuracy"))
        self.power_ = None
        if folds.size:
            bases = fold_predictions(self.base_, inputs, folds)
            hits = np.concatenate([_hits(data, *fold, grids) for fold in zip(bases, folds.T, strict=True)], axis=2)
            chosen = _clearly_best(hits[:, -1])
            self.stages_[:] = hits[chosen].mean(axis=1)
            if not (cannot_be_refitted(self.base_) and _is_surer_at_labels(bases[0], data.observed)):
                self.power_ = _held_out_power(data, bases, folds, settings[chosen])
        self.correction_alpha_, self.scale_, self.smoothing_alpha_ = settings[chosen]

    def _predict(self, data: NodeData) -> np.ndarray:
        if self.embedding and not data.has_inputs_of(self.data_):
            raise ValueError("Spectral coordinates belong to one graph. To predict on another, fit with embedding=0.")
        seen = self.base_.data_
        inputs = (
            seen.with_labels(data.y) if data.has_inputs_of(self.data_) else self._with_structure(data, seen.encoder)
        )
        setting = self.correction_alpha_, self.scale_, self.smoothing_alpha_
        scores = _scores(data, self.base_.predict_data(inputs), setting, RTOL)
        probabilities = scores if self.power_ is None else sharpened(scores, self.power_)
        return np.where(data.observed[:, None], data.one_hot(), probabilities)

    def _with_structure(self, data: NodeData, encoder: FeatureEncoder | None = None) -> NodeData:
        extra = []
        if self.embedding:
            vectors = spectral_embedding(data.graph, self.embedding)
            extra.append(vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12))
        if self.triangles:
            extra.append(np.log1p(np.column_stack([np.diff(data.graph.adjacency.indptr), triangle_counts(data.graph)])))
        if not extra:
            return data
        blocks = [data.features, *extra]
        X = sparse.hstack(list(map(sparse.csr_array, blocks))) if data.encoder.is_sparse else np.hstack(blocks)
        return replace(data, X=X, encoder=encoder or FeatureEncoder.fit(data.graph, X))

    def _describe(self) -> Summary:
        facts = {name.replace("_", " "): getattr(self, f"{name}_") for name in GRIDS}
        tables = {"stages": self.stages_.to_frame()}
        if self.power_ is None:
            caution = "The probabilities are not calibrated. That takes a fit with labels that the base did not see."
            return Summary("", facts, tables, (caution,))
        return Summary("", facts | {"power": self.power_}, tables)


def _scores(data: NodeData, base: np.ndarray, setting: tuple[Any, ...], rtol: float) -> np.ndarray:
    """(nodes, classes), after both stages, with rows that sum to 1. `setting` is in the order of `GRIDS`."""
    correction_alpha, scale, smoothing_alpha = setting
    rows = corrected(data.graph, base, data.y, correction_alpha, scale, rtol)
    rows = smooth_rows(data.graph, rows, smoothing_alpha, Solver("Smoothing", rtol))
    return normalised(normalized_adjacency(data.graph).leave(rows))


def _held_out_power(data: NodeData, bases: list[np.ndarray], folds: np.ndarray, setting: tuple[Any, ...]) -> float:
    scores = [
        _scores(data.hiding(fold), base, setting, TUNING_RTOL)[fold] for base, fold in zip(bases, folds.T, strict=True)
    ]
    return best_power(np.vstack(scores), data.one_hot()[np.nonzero(folds.T)[1]])


def _is_surer_at_labels(base: np.ndarray, observed: np.ndarray) -> bool:
    """By three standard errors, which is the mark of a base that was trained on them."""
    confidence = base.max(axis=1)
    if observed.all():
        return False
    error = confidence.std() * np.sqrt(1 / observed.sum() + 1 / (~observed).sum())
    return bool(confidence[observed].mean() - confidence[~observed].mean() > 3 * error + 1e-9)


def _hits(data: NodeData, base: np.ndarray, fold: np.ndarray, grids: dict[str, Any]) -> np.ndarray:
    """(settings, stages, nodes in the fold): whether each stage gets each held-out class right."""
    adjacency, classes, hits = normalized_adjacency(data.graph), data.hiding(fold).y, []
    for alpha, scale in product(grids["correction_alpha"], grids["scale"]):
        scores = adjacency.leave(corrected(data.graph, base, classes, alpha, scale, TUNING_RTOL))
        for smoothed in smoothed_rows(data.graph, scores, grids["smoothing_alpha"], fold):
            hits.append(np.argmax([base[fold], scores[fold], smoothed], axis=2) == data.y[fold])
    return np.array(hits)


def _clearly_best(hits: np.ndarray) -> int:
    """The most accurate row of (settings, nodes) hits, if it beats the first by more than its standard error."""
    top = int(hits.mean(axis=1).argmax())
    gains = hits[top].astype(float) - hits[0]
    return top if gains.mean() > gains.std() / np.sqrt(len(gains)) else 0
