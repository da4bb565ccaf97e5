"""The route for many labels: slopes on the features, one field with a sparse precision, and noise."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gmrf.estimators.data import NodeData
from gmrf.estimators.default.inputs import Inputs, chunks
from gmrf.estimators.default.kriging import Kriging, can_be_factored, is_map
from gmrf.estimators.default.links import Links
from gmrf.estimators.default.map_field import MapField, learn
from gmrf.estimators.default.model import Problem
from gmrf.estimators.default.pilot import MAX_LABELS
from gmrf.estimators.default.report import SOURCES
from gmrf.estimators.default.route import Belief, Learned
from gmrf.estimators.default.warp import Logarithm, Warp
from gmrf.estimators.tuning import make_folds
from gmrf.graph.regions import hops

# The blocks of columns that get slopes, and the prior variance of each slope.
SLOPES = {"one": 100.0, "own": 0.3, "tamed": 0.1, "degree": 0.1, "neighbours": 0.03}
LABELS_FOR_A_SLOPE = 20
ENOUGH_HELD_OUT = 40_000
MAX_ENTRIES = 400_000  # of the precision that the field is learned on, unless that would hold too few labels
NUM_PATCHES = 6
WORTH_A_FACTOR = 0.02  # nats a label, for the smooth field
TRIED_ALPHAS, TRIED_NOISES = (-0.9, 0.5, 0.9, 0.99), (0.03, 0.3, 3.0)


@dataclass(frozen=True)
class FieldRoute:
    field: MapField
    warp: Any

    @property
    def blend(self) -> dict[str, float]:
        return {"field": 1.0}

    @staticmethod
    def suits(problem: Problem) -> bool:
        """Typed edges may differ in sign, and wide features need a ridge: the processes have both."""
        inputs, count = problem.inputs, len(problem.labelled)
        is_plain = "wide" not in inputs.columns and "type 0" not in inputs.views and inputs.has_training_edges
        width = sum(inputs.columns[name].shape[1] for name in SLOPES)
        return is_plain and not problem.is_exact and count > max(MAX_LABELS, LABELS_FOR_A_SLOPE * width)

    @classmethod
    def learn(cls, problem: Problem, data: NodeData) -> Learned:
        inputs, labelled, y = problem.inputs, problem.labelled, problem.Y[:, 0]
        warp = (None if inputs.columns["known"].any() else Logarithm.fit(y)) or Warp()
        folds = make_folds(data, problem.seed)[labelled]
        folds, z = folds[:, : -(-ENOUGH_HELD_OUT * folds.shape[1] // len(folds))], warp(y)
        links, design = _links(inputs), _design(inputs, labelled)
        field = (_by_likelihood if is_map(inputs) else _by_held_out_errors)(problem, links, design, z, folds[:, 0])

        kriging, route = Kriging(problem, field, links), cls(field, warp)
        belief, slopes = route._conditioned(problem, kriging, problem.everything)
        trend, held_out, graph = design @ slopes, np.full((2, len(z)), np.nan), np.zeros(len(z))
        for fold in folds.T:
            given = kriging.given(~fold)
            residual, graph[fold] = given.means(np.column_stack([z - trend, z]))[labelled[fold]].T
            held_out[:, fold] = trend[fold] + residual, given.variances()[labelled[fold]]
        features = design[:, : -inputs.columns["own"].shape[1] - 1]
        alone = {"features": features @ np.linalg.lstsq(features.T @ features, features.T @ z)[0], "graph": graph}
        return Learned(
            route,
            "sparse factor" if kriging.is_factored else "sparse iteration",
            belief,
            folds,
            Belief(*held_out[:, folds.any(axis=1)]),
            {name: warp.inverse(values) for name, values in alone.items()},
            len(slopes) + len(field.point),
            _shares(trend, features @ slopes[: features.shape[1]], z, field.noise),
            (labelled, kriging.given(problem.everything).weighed),
        )

    def belief(self, problem: Problem) -> Belief:
        return self._conditioned(problem, Kriging(problem, self.field, _links(problem.inputs)), problem.everything)[0]

    def held_out(self, problem: Problem, folds: np.ndarray) -> list[Belief]:
        kriging = Kriging(problem, self.field, _links(problem.inputs))
        beliefs = ((self._conditioned(problem, kriging, ~fold)[0], problem.labelled[fold]) for fold in folds.T)
        return [Belief(belief.mean[nodes], belief.variance[nodes]) for belief, nodes in beliefs]

    def _conditioned(self, problem: Problem, kriging: Kriging, known: np.ndarray) -> tuple[Belief, np.ndarray]:
        """At every node; and the slopes. Their own uncertainty counts for what the field cannot make up of a column."""
        inputs, given = problem.inputs, kriging.given(known)
        columns = np.column_stack([_design(inputs, problem.labelled), self.warp(problem.Y[:, 0])])
        means = given.means(columns)
        slopes, covariance = _regression(inputs, columns.T @ given.weighed(columns, means))
        mean, variance = means[:, -1].astype(float), given.variances()
        for part in chunks(inputs.num_nodes, len(slopes)):
            rest = _design(inputs, part) - means[part, :-1]
            mean[part] += rest @ slopes
            variance[part] += np.einsum("ij,ij->i", rest @ covariance, rest)
        return Belief(mean, variance, self.field.noise), slopes


def _links(inputs: Inputs) -> Links:
    links = Links.of(inputs)
    return links if is_map(inputs) else links.plain()


def _design(inputs: Inputs, nodes: Any) -> np.ndarray:
    return np.hstack([inputs.columns[name][nodes] for name in SLOPES], dtype=float)


def _regression(inputs: Inputs, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes' posterior mean and covariance, from the weighed products of the design and, last, the labels."""
    prior = np.repeat(list(SLOPES.values()), [inputs.columns[name].shape[1] for name in SLOPES])
    values, vectors = np.linalg.eigh((gram + gram.T)[:-1, :-1] / 2)  # a rough solve may leave one just below 0
    covariance = np.linalg.inv(vectors * values.clip(0) @ vectors.T + np.diag(1 / prior))
    return covariance @ gram[:-1, -1], covariance


def _by_likelihood(problem: Problem, links: Links, design: np.ndarray, z: np.ndarray, fold: np.ndarray) -> MapField:
    """On the whole map or, if it is large, on patches of it. Slopes that allow for some field are taken off first."""
    inputs, labelled = problem.inputs, problem.labelled
    centres = np.random.default_rng(problem.seed).choice(labelled, NUM_PATCHES)
    nearest = np.argsort(hops(inputs.adjacency.weights, centres), kind="stable")
    least = np.searchsorted(np.cumsum(np.isin(nearest, labelled)), MAX_LABELS)
    columns, residuals = np.column_stack([design, z]), np.full(inputs.num_nodes, np.nan)
    gram = columns.T @ Kriging(problem, MapField.starting(links), links).given(problem.everything).weighed(columns)
    residuals[labelled] = z - design @ _regression(inputs, gram)[0]

    def fitted(start: MapField, links: Links, entries: float) -> tuple[MapField, float]:
        nodes = np.sort(nearest[: max(least, int(entries / (1 + 2 * len(links.tails) / links.size)))])
        return learn(start, links.among(nodes), residuals[nodes], inputs.columns["known"][nodes, 0])

    kinds = [False, True] if can_be_factored(links, is_smooth=True) else [False]
    trials = [fitted(MapField.starting(links.plain(), kind), links.plain(), MAX_ENTRIES / 10) for kind in kinds]
    best = max(trials, key=lambda trial: trial[1] - WORTH_A_FACTOR * trial[0].is_smooth)[0]
    start = replace(best, point=np.r_[best.point, 0 * links.spreads])
    return fitted(start, links, MAX_ENTRIES / (3 if best.is_smooth else 1))[0]


def _by_held_out_errors(
    problem: Problem, links: Links, design: np.ndarray, z: np.ndarray, fold: np.ndarray
) -> MapField:
    """A patch of a small world is unlike the whole, and the whole has no factor."""
    columns = np.column_stack([design, z])
    residuals, nodes, trials = z - design @ _regression(problem.inputs, columns.T @ columns)[0], problem.labelled, []
    usual = np.median(links.matrix(np.zeros(0)).sum(axis=1).clip(1e-9)) ** -0.5
    for alpha, noise in product(TRIED_ALPHAS, TRIED_NOISES):
        field = MapField(np.array([0, np.log(noise * usual), np.arctanh(alpha)]))
        given = Kriging(problem, field, links).given(~fold)
        squares = (given.means(residuals[:, None])[nodes[fold], 0] - residuals[fold]) ** 2
        # The mean depends only on the ratio of the two stds, so the errors are left to set their level.
        level = np.log(squares.mean() / given.variances()[nodes[fold]].mean()) / 2
        trials.append((squares.mean(), MapField(field.point + np.array([level, level, 0]))))
    return min(trials, key=lambda trial: trial[0])[1]


def _shares(trend: np.ndarray, own: np.ndarray, z: np.ndarray, noise: float) -> pd.Series:
    parts = pd.Series([own.var(), (trend - own).var(), max(np.var(z - trend) - noise, 0), noise], SOURCES)
    return parts / parts.sum()
