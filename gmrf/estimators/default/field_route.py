"""The route for many labels: slopes on the features, one field with a sparse precision, and noise."""

from dataclasses import dataclass, replace
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from gmrf.estimators.data import NodeData
from gmrf.estimators.default.curve import NUM_CENTRES, Curve
from gmrf.estimators.default.inputs import Inputs, chunks
from gmrf.estimators.default.kriging import Given, Kriging, can_be_factored
from gmrf.estimators.default.links import Links
from gmrf.estimators.default.map_field import MapField, learn
from gmrf.estimators.default.model import Problem
from gmrf.estimators.default.pilot import MAX_LABELS, patches
from gmrf.estimators.default.report import SOURCES
from gmrf.estimators.default.route import Belief, Learned
from gmrf.estimators.default.trees import MIN_ROWS
from gmrf.estimators.default.warp import Logarithm, Warp

# The blocks of columns that get slopes, and the prior variance of each slope.
SLOPES = {"one": 100.0, "curve": 1.0, "own": 0.3, "tamed": 0.1, "degree": 0.1, "neighbours": 0.03}
MANY_LABELS, LABELS_FOR_A_SLOPE = 10_000, 20
ENOUGH_HELD_OUT = 40_000
MAX_ENTRIES = 400_000  # of the precision that the field is learned on, unless that would hold too few labels
WORTH_A_FACTOR = 0.02  # nats a label, for the smooth field
TRIED_ALPHAS, TRIED_NOISES = (-0.9, 0.5, 0.9, 0.99), (0.03, 0.3, 3.0)


@dataclass(frozen=True)
class FieldRoute:
    field: MapField
    curve: Curve | None
    warp: Any

    @property
    def blend(self) -> dict[str, float]:
        return {"field": 1.0}

    @staticmethod
    def suits(problem: Problem) -> bool:
        """The processes are more accurate until labels are many, unless they have nothing but a small world to go on.

        They also let types of edge differ in sign, and have a ridge for wide features.
        """
        inputs, count = problem.inputs, len(problem.labelled)
        is_plain = "wide" not in inputs.columns and "type 0" not in inputs.views and inputs.has_training_edges
        if problem.is_exact or not is_plain or count < MIN_ROWS:
            return False
        width = sum(inputs.columns[name].shape[1] for name in SLOPES if name != "curve")
        return count > max(MANY_LABELS, LABELS_FOR_A_SLOPE * width) or not (inputs.columns["own"].size or inputs.is_map)

    @classmethod
    def learn(cls, problem: Problem, data: NodeData) -> Learned:
        inputs, labelled, y = problem.inputs, problem.labelled, problem.Y[:, 0]
        warp = (None if inputs.columns["known"].any() else Logarithm.fit(y)) or Warp()
        folds, z = problem.folds(data, ENOUGH_HELD_OUT), warp(y)
        links = _links(inputs)
        curve, residuals = _first_pass(problem, links, z)
        if inputs.is_map:
            field = _by_likelihood(problem, links, residuals)
        else:
            field = _by_held_out_errors(problem, links, residuals, folds[:, 0])
        design = _design(inputs, labelled)

        route = cls(field, curve, warp)
        kriging = problem.prepared[field] = Kriging(problem, field, links)
        belief, slopes = route._conditioned(problem, given_all := kriging.given(problem.everything))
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
            len(slopes) + len(field.point) + (NUM_CENTRES / 4 if curve else 0),
            _shares(trend, features @ slopes[: features.shape[1]], z, field.noise),
            (labelled, given_all.weighed),
        )

    def far_factors(self, found: np.ndarray) -> np.ndarray:
        return found

    def _kriging(self, problem: Problem) -> Kriging:
        """The analysis of its pattern is kept for as long as the problem lives."""
        if self.field not in problem.prepared:
            _add_curve(problem.inputs, self.curve)
            problem.prepared[self.field] = Kriging(problem, self.field, _links(problem.inputs))
        return problem.prepared[self.field]

    def belief(self, problem: Problem) -> Belief:
        return self._conditioned(problem, self._kriging(problem).given(problem.everything))[0]

    def held_out(self, problem: Problem, folds: np.ndarray) -> list[Belief]:
        kriging = self._kriging(problem)
        beliefs = ((self._conditioned(problem, kriging.given(~fold))[0], problem.labelled[fold]) for fold in folds.T)
        return [Belief(belief.mean[nodes], belief.variance[nodes]) for belief, nodes in beliefs]

    def _conditioned(self, problem: Problem, given: Given) -> tuple[Belief, np.ndarray]:
        """At every node; and the slopes. Their own uncertainty counts for what the field cannot make up of a column."""
        inputs = problem.inputs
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
    return links if inputs.is_map else links.plain()


def _design(inputs: Inputs, nodes: Any) -> np.ndarray:
    return np.hstack([inputs.columns[name][nodes] for name in SLOPES], dtype=float)


def _regression(inputs: Inputs, gram: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The slopes' posterior mean and covariance, from the weighed products of the design and, last, the labels."""
    prior = np.repeat(list(SLOPES.values()), [inputs.columns[name].shape[1] for name in SLOPES])
    values, vectors = np.linalg.eigh((gram + gram.T)[:-1, :-1] / 2)  # a rough solve may leave one just below 0
    covariance = np.linalg.inv(vectors * values.clip(0) @ vectors.T + np.diag(1 / prior))
    return covariance @ gram[:-1, -1], covariance


def _add_curve(inputs: Inputs, curve: Curve | None) -> None:
    inputs.columns["curve"] = curve(inputs)[:, None] if curve else np.empty((inputs.num_nodes, 0))


def _first_pass(problem: Problem, links: Links, z: np.ndarray) -> tuple[Curve | None, np.ndarray]:
    """Under a field that is only a guess: the curve, and the labels less a first trend."""
    inputs, given = problem.inputs, Kriging(problem, MapField.starting(links), links).given(problem.everything)
    _add_curve(inputs, None)
    columns = np.column_stack([_design(inputs, problem.labelled), z])
    weighed = given.weighed(columns)
    errors = weighed @ np.r_[-_regression(inputs, columns.T @ weighed)[0], 1]
    _add_curve(inputs, curve := Curve.learn(inputs, problem.labelled, errors, problem.seed))
    if curve:
        added = inputs.columns["curve"][problem.labelled]
        columns, weighed = np.insert(columns, [1], added, axis=1), np.insert(weighed, [1], given.weighed(added), axis=1)
    return curve, columns @ np.r_[-_regression(inputs, columns.T @ weighed)[0], 1]


def _by_likelihood(problem: Problem, links: Links, at_labels: np.ndarray) -> MapField:
    """On the whole map or, if it is large, on patches of it."""
    inputs, labelled, residuals = problem.inputs, problem.labelled, np.full(problem.inputs.num_nodes, np.nan)
    residuals[labelled], nearest = at_labels, patches(inputs.adjacency.weights, labelled, problem.seed)
    least = np.searchsorted(np.cumsum(np.isin(nearest, labelled)), MAX_LABELS)

    def fitted(start: MapField, links: Links, entries: float) -> tuple[MapField, float]:
        nodes = np.sort(nearest[: max(least, int(entries / (1 + 2 * len(links.tails) / links.size)))])
        return learn(start, links.among(nodes), residuals[nodes], inputs.columns["known"][nodes, 0])

    plain = links.plain()
    starts = [MapField.starting(plain), MapField(MapField.starting(plain).point * [1, 1, -1])]
    starts += [MapField.starting(plain, is_smooth=True)] * can_be_factored(links, is_smooth=True)
    trials = [fitted(start, plain, MAX_ENTRIES / 10) for start in starts]
    best = max(trials, key=lambda trial: trial[1] - WORTH_A_FACTOR * trial[0].is_smooth)[0]
    start = replace(best, point=np.r_[best.point, 0 * links.spreads])
    return fitted(start, links, MAX_ENTRIES / (3 if best.is_smooth else 1))[0]


def _by_held_out_errors(problem: Problem, links: Links, residuals: np.ndarray, fold: np.ndarray) -> MapField:
    """A patch of a small world is unlike the whole, and the whole has no factor."""
    nodes, trials = problem.labelled, []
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
