"""The route for few labels: several Gaussian processes, blended."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gmrf.estimators.data import NodeData
from gmrf.estimators.default.blend import blend
from gmrf.estimators.default.model import Model, Problem
from gmrf.estimators.default.report import blended_shares, residual_precision
from gmrf.estimators.default.route import Belief, Learned
from gmrf.estimators.default.warp import Logarithm

CAUTION = 1.8  # set on development splits of the county, climate and London data


@dataclass(frozen=True)
class ProcessRoute:
    """The flexible process gives the variance, and its mean moves as far as the `blend` of all the processes does."""

    model: Model
    blend: dict[str, float]

    @classmethod
    def learn(cls, problem: Problem, data: NodeData) -> Learned:
        (model, pilot), folds, means, finals = problem.learn(), problem.folds(data), pd.DataFrame(), {}
        is_held = folds.any(axis=1)
        for name, fit in model.fits.items():
            posterior = problem.posterior(model, name)
            mean, variance = posterior.held_out(folds)
            means[name] = fit.process.warp.moments(mean[:, 0], variance)[0]
            if name == "full":  # the others are seldom part of the blend
                finals[name] = posterior.mean(problem.everything)[:, 0]
            if name == "flexible":
                held_out, flexible = Belief(mean[is_held, 0], variance[is_held]), _belief(problem, posterior, fit)
            del posterior  # it can be large, and so can the next
        # On a heavy tail, squared errors heed only the largest labels, and the other processes fit nothing else.
        is_heavy = isinstance(model.fits["flexible"].process.warp, Logarithm)
        route = cls(model, {"flexible": 1.0} if is_heavy else blend(model.fits, (means - problem.Y)[is_held]))
        return Learned(
            route,
            "exact" if problem.is_exact else "matrix-free",
            route._blended(flexible, route._others(problem, finals)),
            folds,
            route._blended(held_out, {name: means[name].to_numpy()[is_held] for name in means}),
            {name: means[name].to_numpy() for name in ("features", "graph")},
            model.fits["flexible"].freedom,
            blended_shares(model, pilot),
            (problem.labelled[pilot.places], residual_precision(model.fits["full"].process, pilot)),
        )

    @property
    def warp(self) -> Any:
        return self.model.fits["flexible"].process.warp

    def far_factors(self, found: np.ndarray) -> np.ndarray:
        """Dozens of weights were fitted to the regions that were held out, so a new region is harder than they were."""
        return CAUTION * np.maximum(found, 1)

    def belief(self, problem: Problem) -> Belief:
        flexible = _belief(problem, problem.posterior(self.model, "flexible"), self.model.fits["flexible"])
        return self._blended(flexible, self._others(problem, {}))

    def held_out(self, problem: Problem, folds: np.ndarray) -> list[Belief]:
        """By the flexible process alone."""
        posterior = problem.posterior(self.model, "flexible")
        return [Belief(mean[:, 0], variance) for mean, variance in map(posterior.without, folds.T)]

    def _others(self, problem: Problem, at_hand: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
        wanted = self.blend.keys() - at_hand.keys() - {"flexible"}
        return at_hand | {name: problem.posterior(self.model, name).mean(problem.everything)[:, 0] for name in wanted}

    def _blended(self, flexible: Belief, others: dict[str, np.ndarray]) -> Belief:
        own = self.warp.moments(flexible.mean, flexible.variance)[0]
        mean = sum(share * (own if name == "flexible" else others[name]) for name, share in self.blend.items())
        return flexible._replace(mean=flexible.mean + self.warp(mean) - self.warp(own))


def _belief(problem: Problem, posterior: Any, fit: Any) -> Belief:
    noise = fit.process.noise.variance(problem.inputs.columns) - problem.inputs.columns["known"][:, 0]
    return Belief(posterior.mean(problem.everything)[:, 0], posterior.variance(problem.everything), noise)
