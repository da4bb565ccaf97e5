"""What a fitted `LatentModel` can say."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from gmrf.checks import check_counts, check_level, checked_choice
from gmrf.graph.shapes import without_shapes
from gmrf.latent import scores
from gmrf.latent.averaging import Average, CountAverage
from gmrf.latent.families import FAMILIES
from gmrf.latent.gaussian import FEW_TARGETS
from gmrf.latent.iterative import STD_ERROR
from gmrf.latent.marginals import QUANTITIES, Marginals
from gmrf.latent.mixtures import COLUMNS, resampled, weighted
from gmrf.latent.outcomes import by_row, is_learned, row_sizes
from gmrf.latent.points import Components
from gmrf.latent.problem import Targets
from gmrf.latent.solver import Solver
from gmrf.linalg.blas_threads import one_blas_thread
from gmrf.linalg.boundary import boundary
from gmrf.summary import Summary

NUM_COMPONENTS = 32  # the values of θ that the normal family's latent values are averaged over


@dataclass(frozen=True, eq=False, repr=False)
class LatentFit:
    """A `LatentModel` given a table. Results are DataFrames of the mean, std, lower and upper.

    A result is `of` each row's "mean"; its "rate", which is that mean for one unit of exposure or one trial; its
    "predictor", which is the sum of the terms; or a new "observation", with its noise.

    Attributes:
        method: the route that was taken.
        names: of the parameters that were learned. `peak`, `points` and `weights` are their posterior, as in `Points`.
        log_evidence: the log density of the outcomes, with everything else integrated out.
        log_evidence_error: its standard error from the probes of the matrix-free route; 0 on the others.
        sizes: the exposure or the trials, as they were given.
        components: for counts, the points and the shares of `Components`.
        notes: what the check of the approximation found.
    """

    model: Any
    table: pd.DataFrame
    outcome: Any
    noise_std: Any
    method: str
    seed: int
    names: tuple[str, ...]
    peak: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    log_evidence: float
    is_integrated: bool
    log_evidence_error: float
    sizes: Any = None
    components: tuple[np.ndarray, ...] = ()
    notes: tuple[str, ...] = ()

    @cached_property
    @boundary
    def parameters(self) -> pd.DataFrame:
        """The intercept, the slopes and the other parameters, with 90% intervals. A fixed one has no spread."""
        problem = self._solver.problem
        turns = [slice(start, start + FEW_TARGETS) for start in range(0, len(problem.slope_names), FEW_TARGETS)]
        slopes = [_summary(self._marginals(self._solver, problem.slopes.at(turn)), 0.9) for turn in turns]
        values, names = problem.parameters.values(self.points), problem.parameter_names
        others = [weighted(np.broadcast_to(values[name], self.weights.shape), self.weights, 0.9) for name in names]
        return pd.concat([*slopes, *others]).set_axis(problem.slope_names + names)

    @cached_property
    @boundary
    def mode(self) -> dict[str, float]:
        """The learned parameters at their posterior's peak, which is sought on a logarithmic or logit scale."""
        values = self._solver.problem.parameters.values(self.peak)
        return {name: float(values[name]) for name in self.names}

    @boundary
    def predict(self, table: pd.DataFrame | None = None, level: float = 0.9, of: str = "mean") -> pd.DataFrame:
        """For each row of the fitted table, or of another."""
        solver, targets, table = self._on(table)
        return _summary(self._of(of, solver, targets, table), level, of).set_axis(table.index)

    def predict_new(self, table: pd.DataFrame, *, edges: Any, level: float = 0.9, of: str = "mean") -> pd.DataFrame:
        """`predict`, for rows at nodes that the graph lacks. The parameters keep the posterior that was fitted.

        Args:
            edges: (edges, 2) ids that join the new nodes to the graph; or a `Graph` that has those edges.
        """
        return replace(self, model=self.model._with_new_nodes(table, edges)).predict(table, level, of)

    @boundary
    def exceedance(self, threshold: Any, of: str = "rate", table: pd.DataFrame | None = None) -> pd.Series:
        """For each row, the probability of more than the `threshold`: a number, or one for each row."""
        solver, targets, table = self._on(table)
        thresholds, found = np.asarray(by_row(threshold, table), float), np.empty(len(table))
        if thresholds.shape not in ((), found.shape) or np.isnan(thresholds).any():
            raise ValueError(f"threshold must be a number, or one for each of {len(table):,} rows.")
        for turn, marginals in self._of(of, solver, targets, table).turns():
            found[turn] = marginals.exceedance(np.broadcast_to(thresholds, len(table))[turn], of)
        return pd.Series(found, table.index, name="exceedance")

    @boundary
    def effect(self, term: str, level: float = 0.9) -> pd.DataFrame:
        """What one term adds to each row's predictor. "Linear" has the intercept and all the slopes."""
        marginals = self._marginals(self._solver, self._solver.problem.effect(term))
        return _summary(marginals, level).set_axis(self.table.index)

    @boundary
    @one_blas_thread()
    def sample(
        self, seed: int = 0, num_samples: int = 1000, of: str = "mean", table: pd.DataFrame | None = None
    ) -> np.ndarray:
        """(samples, rows) joint draws of what `predict` describes."""
        check_counts(num_samples=num_samples)
        (solver, targets, table), rng = self._on(table), np.random.default_rng(seed)
        draws = np.empty((num_samples, len(table)))
        # Draws of the normal family need no variances, which cost more than the draws do.
        marginals = self._of(of, solver, targets, table, is_blank=not self.components)
        for component, chosen, gaussian in self._average.draws(solver, targets, rng, num_samples):
            for turn, part in marginals.at(np.s_[component, None]).turns():
                draws[chosen, turn] = part.from_draws(gaussian[turn], of, rng).T
        return draws

    @cached_property
    @boundary
    def waic(self) -> float:
        """The widely applicable information criterion, as a deviance: lower is better."""
        return float(sum(scores.waic(part) for _, part in self._labels().turns()))

    @boundary
    def leave_one_out(self) -> pd.DataFrame:
        """For each row with an outcome, given all the others: the outcome's mean and std, and its `log_density`."""
        parts = [scores.leave_one_out(part) for _, part in self._labels().turns()]
        return pd.concat(parts).set_axis(self.table.index[self._solver.problem.labelled])

    def summary(self) -> Summary:
        """What was fitted, for reading."""
        problem, notes = self._solver.problem, list(self.notes)
        facts = {
            "family": self.model.family,
            "terms": " + ".join(part.name for part in problem.parts),
            "rows": len(self.table),
            "labels": len(problem.labelled),
            "route": self.method,
            "log evidence": self.log_evidence,
        }
        if self.names and not self.is_integrated and not self.components:
            notes.append("Predictions take the parameters at their peak.")
        if self.is_integrated and (effective := 1 / np.sum(self.weights**2)) < 30:
            notes.append(
                f"The parameters' posterior rests on about {effective:.0f} points, so its intervals are rough."
            )
        if self.method == "matrix-free":
            notes.append(
                f"The log evidence has a Monte Carlo error of {self.log_evidence_error:.1f}, and each row's std one of "
                f"at most {STD_ERROR:.0%}."
            )
        return Summary(f"LatentModel for {self.outcome}", facts, {"parameters": self.parameters}, tuple(notes))

    def __repr__(self) -> str:
        return repr(self.summary())

    def __getstate__(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in self.__dataclass_fields__}  # without the caches

    @cached_property
    @boundary
    def _solver(self) -> Solver:
        return Solver(self.model._problem(self.table, self.outcome, self.noise_std, self.sizes), self.method, self.seed)

    @cached_property
    def _known(self) -> dict[bytes, Any]:
        return {}

    @cached_property
    def _average(self) -> Average:
        if self.components:
            return CountAverage(self._solver, self.peak, Components(*self.components), self._known)
        points = self.peak[None]
        if self.is_integrated:
            points = self.points[resampled(self.points, self.weights, NUM_COMPONENTS)]
        return Average(self._solver, self.peak, Components(points, np.full(len(points), 1 / len(points))), self._known)

    @cached_property
    def _rows(self) -> Marginals:
        return self._marginals(self._solver, self._solver.problem.predictor, are_rows=True)

    @one_blas_thread()
    def _marginals(self, solver: Solver, targets: Targets, are_rows: bool = False) -> Marginals:
        return self._average.marginals(solver, targets, are_rows)

    def _labels(self) -> Marginals:
        problem = self._solver.problem
        return replace(self._rows.at(np.s_[:, problem.labelled]), sizes=problem.sizes[None])

    def _on(self, table: pd.DataFrame | None) -> tuple[Solver, Targets, pd.DataFrame]:
        """Other rows join the fitted ones, with no outcome, as they may bring latent values of their own."""
        table = without_shapes(table)
        if table is None or (table.index.equals(self.table.index) and table.equals(self.table)):
            return self._solver, self._solver.problem.predictor, self.table
        problem = self.model._problem(self.table, self.outcome, self.noise_std, self.sizes, table)
        return Solver(problem, self.method, self.seed), problem.predictor.at(slice(len(self.table), None)), table

    def _of(self, of: str, solver: Solver, targets: Targets, table: pd.DataFrame, is_blank: bool = False) -> Marginals:
        """The rows' marginals, with their sizes if those matter."""
        checked_choice("of", of, QUANTITIES)
        keyword, is_fitted = FAMILIES[self.model.family].size, table is self.table
        if self.components:
            given: Any = self.sizes if is_fitted or of in ("mean", "observation") else None
        else:
            given = self.noise_std if of == "observation" and not is_learned(self.noise_std) else None
        if np.ndim(given) and not is_fitted:
            raise ValueError(f"Other rows have no {keyword}. Fit with a column's name as {keyword}.")
        sizes = row_sizes(table, keyword, given, not self.components)[None]
        if is_blank:
            return replace(self._average.blank(len(table)), sizes=sizes)
        return replace(self._rows if is_fitted else self._marginals(solver, targets), sizes=sizes)


def _summary(marginals: Marginals, level: float, of: str = "predictor") -> pd.DataFrame:
    check_level(level)
    parts = [part.summary(level, of) for _, part in marginals.turns()]
    return pd.concat(parts) if parts else pd.DataFrame(columns=COLUMNS, dtype=float)
