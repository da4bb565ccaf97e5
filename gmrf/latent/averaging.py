"""The latent values, averaged over a few points of θ."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from gmrf.latent.gaussian import FEW_TARGETS
from gmrf.latent.laplace import Laplace, Likelihood
from gmrf.latent.lending import Lenders, sample_of
from gmrf.latent.marginals import Marginals
from gmrf.latent.matching import Tilted, matched
from gmrf.latent.points import Components
from gmrf.latent.posterior import CHUNK, Posterior, Sites
from gmrf.latent.problem import Targets
from gmrf.latent.skewed import Skewed
from gmrf.latent.solver import Solver

CELLS_IN_A_DRAW = 20_000_000
SLIGHT = 0.03  # an error in an interval's end, or in a rate's std, as a share of that std
CHEAP_SECONDS, MAX_SECONDS = 0.05, 20.0  # for skews, as forecast
SOLVES_IN_A_FACTOR = 50


class Average:
    """For the normal family. A `solver` may be that of a table with more rows, as long as it has the same labels.

    Args:
        known: what the fit has already found at some points, by their bytes.
    """

    kind = Marginals

    def __init__(self, solver: Solver, peak: np.ndarray, components: Components, known: dict[bytes, Any]) -> None:
        self.solver, self._peak, (self._points, self._shares), self._known = solver, peak, components, known

    def marginals(self, solver: Solver, targets: Targets, are_rows: bool = False) -> Marginals:
        """If the targets `are_rows` of the fitted table, each has its own label. The sizes are left at 0."""
        problem, found = solver.problem, self.blank(len(targets.offsets))
        for number, posterior in enumerate(self._posteriors(solver)):
            found.means[number] = targets.offsets + posterior.means(targets.matrix)
            found.variances[number] = posterior.variances(targets.matrix)
            if are_rows:
                found.y[number, problem.labelled] = problem.y
                found.centres[number, problem.labelled], found.weights[number, problem.labelled] = posterior.sites
        return replace(found, skews=self._skews(solver, targets.matrix, found.variances, are_rows))

    def blank(self, count: int) -> Marginals:
        """With the shares and the precisions, and zeros for all else."""
        problem = self.solver.problem
        precisions = np.array([problem.coefficients(point)[-1:] for point in self._points])
        return self.kind(problem.family, self._shares[:, None], precisions, *np.zeros((7, len(precisions), count)))

    def draws(
        self, solver: Solver, targets: Targets, rng: np.random.Generator, count: int
    ) -> Iterator[tuple[int, np.ndarray, np.ndarray]]:
        """In turns: a component, which of the draws are its, and (targets, those) draws of its Gaussian."""
        slots, step = max(count, 32 * len(self._points)), 1 + CELLS_IN_A_DRAW // targets.matrix.shape[1]
        owners = np.searchsorted(np.cumsum(self._shares), (rng.permutation(slots)[:count] + 0.5) / slots)
        for number, posterior in enumerate(self._posteriors(solver)):
            chosen = np.flatnonzero(owners == number)
            for turn in (chosen[start : start + step] for start in range(0, len(chosen), step)):
                yield number, turn, targets.offsets[:, None] + posterior.draws(targets.matrix, rng, len(turn))

    def _posteriors(self, solver: Solver) -> Iterator[Posterior]:
        return (self._posterior(solver, point) for point in self._points)

    def _posterior(self, solver: Solver, point: np.ndarray) -> Posterior:
        return (solver is self.solver and self._known.get(point.tobytes())) or solver(point)

    def _skews(self, solver: Solver, targets: sparse.csr_array, variances: np.ndarray, are_rows: bool) -> np.ndarray:
        return np.zeros((1, 1))


class CountAverage(Average):
    kind = Skewed

    def _posterior(self, solver: Solver, point: np.ndarray) -> Posterior:
        return solver.given(point)(self._sites(point), wants_evidence=False)

    def _sites(self, point: np.ndarray) -> Sites:
        if point.tobytes() not in self._known:
            self._known[point.tobytes()] = matched(self._laplace(point)).sites
        return self._known[point.tobytes()]

    @cached_property
    def _laplace(self) -> Laplace:
        (laplace := Laplace(self.solver)).anchor(self._peak)
        return laplace

    def _skews(self, solver: Solver, targets: sparse.csr_array, variances: np.ndarray, are_rows: bool) -> np.ndarray:
        """They take a solve for each target. So they come from one central θ, and not if a sample shows them slight."""
        problem, count = solver.problem, targets.shape[0]
        seconds = count * solver.seconds / SOLVES_IN_A_FACTOR if count > FEW_TARGETS else 0
        if seconds > MAX_SECONDS or not count:
            return np.zeros((1, 1))
        spreads = self._points.std(axis=0).clip(1e-300)
        central = np.argmin(np.sum(((self._points - self._shares @ self._points) / spreads) ** 2, axis=1))
        posterior = self._posterior(solver, point := self._points[central])
        moments = problem.offsets + posterior.means(problem.design), posterior.variances(problem.design)
        lenders = Lenders(posterior, Tilted(Likelihood.of(problem, point), posterior.sites, *moments))
        own, stds = np.zeros(count), np.sqrt(variances[central].clip(1e-14))
        if are_rows:
            own[problem.labelled] = lenders.skews

        def lent(chosen: np.ndarray) -> np.ndarray:
            return lenders.lent(targets[chosen], stds[chosen] ** 2) - own[chosen]

        pilot = sample_of(count)
        if seconds > CHEAP_SECONDS and np.mean(np.abs(lent(pilot)) * (0.3 + stds[pilot] ** 2)) < SLIGHT:
            return np.zeros((1, 1))
        turns = np.array_split(np.arange(count), min(count, 1 + count * max(problem.design.shape) // CHUNK))
        return np.concatenate(list(map(lent, turns))) * (np.sqrt(variances) / stds) ** 3
