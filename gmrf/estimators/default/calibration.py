"""A Gaussian model's beliefs, corrected by its errors on labels that were held out.

Labels that are held out at random speak for the nodes that lie as near to a label as they did. For nodes that lie
further off, whole regions are held out.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import GammaRegressor

from gmrf.estimators.default.model import Problem
from gmrf.estimators.default.route import Belief, Learned, Route
from gmrf.estimators.default.trees import MIN_ROWS, Surroundings, Trees
from gmrf.graph.regions import hops, regions

ENOUGH_FOR_SLOPES = 2000  # held-out errors, for the scale to vary by node
NUM_GROUPS = 5  # of regions, which are held out in turn
REGION_COUNTS = (5, 20, 80)
PRIOR_ERRORS = 30  # far errors that the belief in the model's own variance is worth


@dataclass(frozen=True)
class Trend:
    """A factor on the variance, exp(slopes · (1, covariates)), for covariates within the range that was seen."""

    slopes: np.ndarray
    low: np.ndarray
    high: np.ndarray

    @classmethod
    def fit(cls, covariates: np.ndarray, squares: np.ndarray) -> "Trend":
        low, high = np.quantile(covariates, [0.005, 0.995], axis=0)
        if not covariates.shape[1]:
            return cls(np.log([squares.mean() or 1e-12]), low, high)
        fit = GammaRegressor(alpha=0.01, solver="newton-cholesky").fit(covariates.clip(low, high), squares.clip(1e-9))
        return cls(np.r_[fit.intercept_, fit.coef_], low, high)

    def __call__(self, covariates: np.ndarray) -> np.ndarray:
        return np.exp(self.slopes[0] + covariates[:, : len(self.low)].clip(self.low, self.high) @ self.slopes[1:])


@dataclass(frozen=True)
class Far:
    """For nodes past the reach of the random folds: a factor on the variance, and how much of the trees still holds."""

    scale: Trend
    share: float


@dataclass(frozen=True)
class Calibration:
    """Attributes:
    places: of the labels that the trees learned from, among all the training labels.
    reach, limit: in hops from the nearest label, how far nine in ten of the random folds' labels lay, and nearly all.
    blind: the mean squared error of the features alone, which is the least for a node with no path to a label.
    """

    trees: Trees | None
    places: np.ndarray
    scale: Trend
    reach: float
    limit: float
    blind: float

    @classmethod
    def learn(cls, problem: Problem, learned: Learned) -> tuple["Calibration", np.ndarray, Belief]:
        """With the places of the labels that judged it, and its beliefs about them. Neither stage had seen them."""
        places, (mean, variance, _) = np.flatnonzero(learned.folds.any(axis=1)), learned.held_out
        z, nodes, trees = learned.route.warp(problem.Y[:, 0]), problem.labelled[places], None
        distances, folds = np.empty(len(places)), [(fold, fold[places]) for fold in learned.folds.T]
        for fold, part in folds:
            distances[part] = hops(problem.inputs.adjacency.weights, problem.labelled[~fold])[nodes[part]]
        if len(places) >= MIN_ROWS:
            around = Surroundings(problem.inputs)
            rows = np.vstack([around.at(nodes[at], mean[at], problem.labelled[~fold], z[~fold]) for fold, at in folds])
            rows = rows[np.argsort(np.concatenate([np.flatnonzero(at) for _, at in folds]))]
            known = problem.inputs.columns["known"][nodes, 0]
            weights = 1 / (1 + known / np.mean(variance - known))
            trees, corrections = Trees.tried(rows, z[places] - mean, weights, problem.seed)
            mean = mean + corrections

        # The parameters have seen the held-out labels, which shrinks those errors a little.
        is_judged, errors = ~np.isnan(mean), (z[places] - mean) * (1 + learned.freedom / len(z))
        held_out, errors = Belief(mean[is_judged], variance[is_judged]), errors[is_judged]
        covariates = _covariates(problem, nodes[is_judged], held_out)[:, : 4 * (len(errors) >= ENOUGH_FOR_SLOPES)]
        scale = Trend.fit(covariates, errors**2 / held_out.variance)
        reach, limit = np.quantile(np.nan_to_num(distances, posinf=1), [0.9, 0.995], method="higher").tolist()
        judged = Belief(z[places][is_judged] - errors, held_out.variance * scale(covariates))
        blind = np.mean((z - learned.route.warp(learned.alone["features"]))[places] ** 2)
        return cls(trees, places, scale, reach, limit, float(blind)), places[is_judged], judged

    def far(self, problem: Problem, route: Route) -> Far:
        """From regions of the training graph, of several sizes."""
        W, labelled, rng = problem.inputs.adjacency.weights, problem.labelled, np.random.default_rng(problem.seed)
        # Where a fold is dear, one of each size has labels enough.
        groups = np.arange(NUM_GROUPS if problem.is_exact else 1)
        folds = np.hstack(
            [regions(W, labelled, count, rng)[labelled, None] % NUM_GROUPS == groups for count in REGION_COUNTS]
        )
        folds, z = folds[:, folds.any(axis=0) & ~folds.all(axis=0)], route.warp(problem.Y[:, 0])
        own, parts = np.full(len(z), -1), [np.zeros((4, 0))]
        own[self.places] = np.arange(len(self.places))
        around = Surroundings(problem.inputs) if self.trees else None
        for fold, belief in zip(folds.T, route.held_out(problem, folds), strict=True):
            nodes, corrections = labelled[fold], 0 * belief.mean
            if self.trees and around:
                corrections = self.trees(around.at(nodes, belief.mean, labelled[~fold], z[~fold]), own[fold])
            parts.append(
                np.array([z[fold] - belief.mean, corrections, belief.variance, hops(W, labelled[~fold])[nodes]])
            )
        table = np.hstack(parts)
        errors, corrections, variances, distances = table[:, (table[3] > self.reach) & ~np.isnan(table[1])]
        # With no far label to say otherwise, the trees count in full.
        prior = PRIOR_ERRORS * np.mean(corrections**2) if corrections.any() else 1.0
        share = float(np.clip((corrections @ errors + prior) / (corrections @ corrections + prior), 0, 1))
        squares = np.r_[(errors - share * corrections) ** 2 / variances, np.ones(PRIOR_ERRORS)]
        return Far(Trend.fit(self._beyond(np.r_[distances, np.full(PRIOR_ERRORS, self.reach + 1)]), squares), share)

    def apply(self, problem: Problem, route: Route, belief: Belief, far: Callable[[], Far]) -> Belief:
        """At every node. `far` is called only if some node needs it."""
        mean, labelled, everywhere = belief.mean.copy(), problem.labelled, np.arange(problem.inputs.num_nodes)
        hidden, distances = np.delete(everywhere, labelled), hops(problem.inputs.adjacency.weights, labelled)
        # Random gaps have a few far nodes too, and the random folds have spoken for those.
        is_beyond = [(distances > self.reach, 0.2), (distances > self.limit, 0.02)]
        is_far = next((mask for mask, usual in is_beyond if mask.sum() > usual * len(hidden)), distances < 0)
        is_cut_off, outer = np.isinf(distances), far() if is_far.any() else None
        if self.trees:
            rows = Surroundings(problem.inputs).at(hidden, mean[hidden], labelled, route.warp(problem.Y[:, 0]))
            mean[hidden] += self.trees(rows) * (np.where(is_far, outer.share if outer else 1, 1) * ~is_cut_off)[hidden]
        factors = near = self.scale(_covariates(problem, everywhere, Belief(mean, belief.variance)))
        if outer:
            factors = np.where(is_far, route.far_factors(outer.scale(self._beyond(distances))), near)
        factors = np.where(is_cut_off, np.max([factors, near, self.blind / belief.variance], axis=0), factors)
        return Belief(mean, belief.variance * factors, belief.noise * factors)

    def _beyond(self, distances: np.ndarray) -> np.ndarray:
        return np.log(distances.clip(1, 1000)[:, None] / self.reach)


def _covariates(problem: Problem, nodes: np.ndarray, belief: Belief) -> np.ndarray:
    degree = problem.inputs.columns["degree"][nodes, 0]
    return np.column_stack([np.log(belief.variance), degree, belief.mean, np.abs(belief.mean)])
