"""The default classifier."""

import numpy as np

from gmrf.estimators.data import NodeData
from gmrf.estimators.default.diffusion import NEIGHBOURS, polynomial, smoothed
from gmrf.estimators.default.inputs import Inputs
from gmrf.estimators.default.model import Model, Problem
from gmrf.estimators.default.refitting import DefaultEstimator
from gmrf.estimators.default.report import variance_shares
from gmrf.estimators.default.softmax import Softmax
from gmrf.linalg.blas_threads import one_blas_thread
from gmrf.summary import Summary

PROCESSES = ("full", "features", "graph")
SMOOTHING_TIME = 4


class GraphClassifier(DefaultEstimator):
    """The model of `GraphRegressor` on one-hot classes, and a softmax that is fitted on held-out labels.

    The softmax weighs the scores of the whole model, of the features alone, of the graph alone and of the
    neighbours. So the probabilities are calibrated, and neighbours need not agree.

    Args:
        method: "exact", "matrix-free", or "auto", which is exact up to several thousand nodes.
        seed: for the folds, and for the subsets that are used when labels are many.

    Attributes:
        shares_: of the one-hot labels' variance, by source.
        scores_: the held-out accuracy of the model, of the features alone and of the graph alone.
    """

    task = "classification"

    def __init__(self, *, method: str = "auto", seed: int = 0) -> None:
        self.method, self.seed = method, seed

    @one_blas_thread()
    def _fit(self, data: NodeData) -> None:
        counts = np.nansum(data.one_hot(), axis=0)
        self.frequencies_, self.model_ = counts.clip(0.5) / counts.clip(0.5).sum(), None
        if np.count_nonzero(counts) == 1:
            self.probabilities_ = np.tile(counts / counts.sum(), (data.graph.num_nodes, 1))
            return
        problem = Problem(
            Inputs.build(data), np.flatnonzero(data.observed), self._centred(data), self.method, self.seed
        )
        self.model_, pilot = problem.learn()
        self.is_exact_, self.shares_ = (problem.is_exact, variance_shares(self.model_.fits["full"].process, pilot))

        folds = problem.folds(data).T
        *by_fold, final = _scores(problem, self.model_, [*~folds, problem.everything])
        held_out = np.hstack([scores[:, problem.labelled[fold]] for scores, fold in zip(by_fold, folds, strict=True)])
        labels = np.concatenate([data.y[problem.labelled[fold]] for fold in folds]).astype(int)
        has_peers = counts[labels] > 1  # a class's only label cannot be predicted without itself
        self.softmax_ = Softmax.fit(held_out[:, has_peers].astype(float), labels[has_peers], self.frequencies_)
        self.probabilities_ = self.softmax_(final)

        alone = dict(zip(PROCESSES[1:], held_out[1:] * self._scale + self.frequencies_, strict=False))
        guesses = {"model": self.softmax_(held_out)} | alone
        self.scores_ = {name: float(np.mean(scores.argmax(axis=1) == labels)) for name, scores in guesses.items()}
        self.num_held_out_ = len(labels)

    @one_blas_thread()
    def _predict(self, data: NodeData) -> np.ndarray:
        if (fit := self._answering(data)) is not self:
            return fit._predict(data)
        training = self.data_
        if self._is_training(data):
            probabilities = self.probabilities_
        elif self.model_ is None:
            probabilities = self.probabilities_[0]
        else:
            known, values = self._centred(training), self._centred(data)
            problem = Problem.carried_over(training, known, data, values, self.method, self.seed)
            (scores,) = _scores(problem, self.model_, [problem.everything])
            probabilities = self.softmax_(scores[:, -data.graph.num_nodes :])
        return np.where(data.observed[:, None], data.one_hot(), probabilities)

    @property
    def _scale(self) -> float:
        return float(np.sqrt(np.mean(self.frequencies_ * (1 - self.frequencies_))))

    def _centred(self, data: NodeData) -> np.ndarray:
        return (data.one_hot()[data.observed] - self.frequencies_) / self._scale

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
        return Summary("", facts, {"shares of variance": self.shares_.to_frame("share")})


def _scores(problem: Problem, model: Model, masks: list[np.ndarray]) -> list[np.ndarray]:
    """Given the labels in each mask: (sets, nodes, classes) scores of each process, then the first's smoothed."""
    view, results = problem.inputs.views["graph"], []
    for name in PROCESSES:
        posterior = problem.posterior(model, name)
        results.append([posterior.mean(known).astype(view.dtype) for known in masks])
        del posterior  # it can be large, and so can the next

    def with_smoothed(known: np.ndarray, scores: tuple[np.ndarray, ...]) -> np.ndarray:
        source = scores[0].copy()
        source[problem.labelled[known]] = problem.Y[known]
        steps = polynomial("agree", SMOOTHING_TIME), NEIGHBOURS
        return np.array([*scores, *(smoothed(view.adjacency, coefficients, source) for coefficients in steps)])

    return [with_smoothed(known, scores) for known, scores in zip(masks, zip(*results, strict=True), strict=True)]
