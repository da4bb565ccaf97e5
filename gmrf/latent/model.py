"""A latent Gaussian model, and its fit."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpyro.distributions import Distribution

from gmrf.checks import check_counts, checked_choice, unmasked
from gmrf.latent.gaussian import FEW_TARGETS
from gmrf.latent.iterative import STD_ERROR
from gmrf.latent.mixtures import normal_mixture, resampled, weighted
from gmrf.latent.posterior import Posterior
from gmrf.latent.problem import Noise, Problem, Targets
from gmrf.latent.rows import Rows
from gmrf.latent.search import Search
from gmrf.latent.solver import Solver
from gmrf.latent.terms import Term
from gmrf.linalg.blas_threads import one_blas_thread
from gmrf.linalg.boundary import boundary
from gmrf.summary import Summary

FAMILIES = ("normal",)
NUM_COMPONENTS = 32  # the values of θ that the latent values are averaged over
CELLS_IN_A_DRAW = 20_000_000


@dataclass(frozen=True, eq=False)
class LatentModel:
    """outcome = intercept + the terms + noise, for each row of a table.

    Args:
        terms: a sum of `gmrf.terms`.
        intercept: False leaves it out.
    """

    terms: Term
    family: str = "normal"
    intercept: bool = True

    def __post_init__(self) -> None:
        checked_choice("family", self.family, FAMILIES)
        if not isinstance(self.terms, Term):
            raise TypeError(
                f"Expected a term or a sum of terms, such as terms.Field(graph), not {type(self.terms).__name__}."
            )

    @boundary
    @one_blas_thread()
    def fit(
        self, table: pd.DataFrame, outcome: Any, *, noise_std: Any = None, method: str = "auto", seed: int = 0
    ) -> "LatentFit":
        """Learn from the rows of `table` that have a value in the column `outcome`. The others are predicted.

        Args:
            noise_std: known errors, as a column's name, a number or one value for each row; 0 for no noise. If it
                is left out or is a NumPyro prior, one std for all rows is learned.
            method: "sparse", among the latent values; "dense", among the labels; "matrix-free", by iteration on the
                device; or "auto", the cheapest.
        """
        if not isinstance(table, pd.DataFrame):
            raise TypeError(f"The table must be a pandas DataFrame, not {type(table).__name__}.")
        if isinstance(noise_std, pd.Series) and not noise_std.index.equals(table.index):
            noise_std = noise_std.reindex(table.index)
        given = (
            table.copy(deep=False),
            outcome,
            np.array(unmasked(noise_std), float) if np.ndim(noise_std) else noise_std,
        )
        solver = Solver(self._problem(*given), method, seed)
        points, at_peak = Search(solver)(seed)
        names, error = tuple(solver.problem.parameters.names), float(at_peak.monte_carlo_error)
        fit = LatentFit(self, *given, solver.method, seed, names, **points._asdict(), log_evidence_error=error)
        vars(fit).update(_solver=solver, _at_peak=at_peak)
        return fit

    def _problem(self, table: pd.DataFrame, outcome: Any, noise_std: Any, new: pd.DataFrame | None = None) -> Problem:
        y = Rows(table).numbers(outcome, allow_missing=True)
        if np.isnan(y).all():
            raise ValueError(f"Column {outcome!r} has no known value, so there is nothing to learn from.")
        spread = np.nanstd(y) if self.intercept else np.sqrt(np.nanmean(y**2))
        scale = float(spread if np.nanmax(y) > np.nanmin(y) else np.nanmax(np.abs(y)) or 1)
        noise = (
            Noise(noise_std, None) if _is_learned(noise_std) else Noise(1.0, _errors(table, noise_std, ~np.isnan(y)))
        )
        return Problem(self.terms, Rows(table, scale, new), y, noise, self.intercept)


@dataclass(frozen=True, eq=False, repr=False)
class LatentFit:
    """A `LatentModel` given a table. Results are DataFrames of the mean, std, lower and upper.

    Attributes:
        method: the route that was taken.
        names: of the parameters that were learned. `peak`, `points` and `weights` are their posterior, as in `Points`.
        log_evidence: the log density of the outcomes, with everything else integrated out.
        log_evidence_error: its standard error from the probes of the matrix-free route; 0 on the others.
    """

    model: LatentModel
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

    @cached_property
    @boundary
    def parameters(self) -> pd.DataFrame:
        """The intercept, the slopes and the other parameters, with 90% intervals. A fixed one has no spread."""
        problem = self._solver.problem
        turns = [
            problem.slopes.at(slice(start, start + FEW_TARGETS))
            for start in range(0, len(problem.slope_names), FEW_TARGETS)
        ]
        slopes = [self._summarised(self._solver, turn, 0.9) for turn in turns]
        values = problem.parameters.values(self.points)
        names = [name for part in problem.parts for name in part.parameters] + ["noise.std"] * _is_learned(
            self.noise_std
        )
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
        """For each row of the fitted table, or of another: its "mean" without the noise, or a new "observation"."""
        solver, targets, table = self._on(table)
        return self._summarised(solver, targets, level, self._relative_noise(table, of)).set_axis(table.index)

    @boundary
    def effect(self, term: str, level: float = 0.9) -> pd.DataFrame:
        """What one term adds to each row. "Linear" has the intercept and all the slopes."""
        return self._summarised(self._solver, self._solver.problem.effect(term), level).set_axis(self.table.index)

    @boundary
    @one_blas_thread()
    def sample(
        self, seed: int = 0, num_samples: int = 1000, of: str = "mean", table: pd.DataFrame | None = None
    ) -> np.ndarray:
        """(samples, rows) joint draws of what `predict` describes."""
        check_counts(num_samples=num_samples)
        (solver, targets, table), rng = self._on(table), np.random.default_rng(seed)
        relative, draws = self._relative_noise(table, of), np.empty((num_samples, len(table)))
        components, step = (
            rng.permutation(max(num_samples, NUM_COMPONENTS))[:num_samples] % len(self._components),
            1 + CELLS_IN_A_DRAW // targets.matrix.shape[1],
        )
        for number, (posterior, noise) in enumerate(self._posteriors(solver)):
            chosen = np.flatnonzero(components == number)
            for turn in (chosen[start : start + step] for start in range(0, len(chosen), step)):
                draws[turn] = targets.offsets + posterior.draws(targets.matrix, rng, len(turn)).T
                draws[turn] += noise * relative * rng.standard_normal(draws[turn].shape) if of == "observation" else 0
        return draws

    def summary(self) -> Summary:
        """What was fitted, for reading."""
        problem = self._solver.problem
        facts = {
            "terms": " + ".join(part.name for part in problem.parts),
            "rows": len(self.table),
            "labels": len(problem.labelled),
            "route": self.method,
            "log evidence": self.log_evidence,
        }
        notes = [] if self.is_integrated or not self.names else ["Predictions take the parameters at their peak."]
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
        return Solver(self.model._problem(self.table, self.outcome, self.noise_std), self.method, self.seed)

    @cached_property
    def _at_peak(self) -> Posterior:
        return self._solver(self.peak)

    @cached_property
    def _components(self) -> np.ndarray:
        return resampled(self.points, self.weights, NUM_COMPONENTS) if self.is_integrated else self.peak[None]

    def _on(self, table: pd.DataFrame | None) -> tuple[Solver, Targets, pd.DataFrame]:
        """Other rows join the fitted ones, with no outcome, as they may bring latent values of their own."""
        if table is None or (table.index.equals(self.table.index) and table.equals(self.table)):
            return self._solver, self._solver.problem.predictor, self.table
        problem = self.model._problem(self.table, self.outcome, self.noise_std, table)
        return Solver(problem, self.method, self.seed), problem.predictor.at(slice(len(self.table), None)), table

    def _relative_noise(self, table: pd.DataFrame, of: str) -> Any:
        if checked_choice("of", of, ("mean", "observation")) == "mean" or _is_learned(self.noise_std):
            return float(of == "observation")
        if np.ndim(self.noise_std) and table is not self.table:
            raise ValueError("The errors of other rows are not known. Fit with a column's name as noise_std.")
        return _errors(table, self.noise_std, np.ones(len(table), bool))

    def _posteriors(self, solver: Solver) -> Iterator[tuple[Posterior, float]]:
        """At each of the θ that are averaged over: the latent values, and the noise's std."""
        for point in self._components:
            posterior = self._at_peak if solver is self._solver and not self.is_integrated else solver(point)
            yield posterior, solver.problem.coefficients(point)[-1] ** -0.5

    @one_blas_thread()
    def _summarised(self, solver: Solver, targets: Targets, level: float, relative: Any = 0.0) -> pd.DataFrame:
        if not 0 < level < 1:
            raise ValueError(f"level must lie between 0 and 1, such as 0.9, not {level}.")
        parts = [
            (
                targets.offsets + posterior.means(targets.matrix),
                posterior.variances(targets.matrix) + (noise * relative) ** 2,
            )
            for posterior, noise in self._posteriors(solver)
        ]
        means, variances = np.swapaxes(parts, 0, 1)
        return normal_mixture(means, variances, level)


def _is_learned(noise_std: Any) -> bool:
    return noise_std is None or isinstance(noise_std, Distribution)


def _errors(table: pd.DataFrame, noise_std: Any, is_needed: np.ndarray) -> np.ndarray:
    """(rows,) known standard deviations."""
    if isinstance(noise_std, str):
        noise_std = Rows(table).numbers(noise_std, allow_missing=True)
    if not isinstance(noise_std, Real) and np.shape(noise_std) != (len(table),):
        raise ValueError(
            f"noise_std must have one value for each of {len(table):,} rows, not shape {np.shape(noise_std)}."
        )
    errors = np.broadcast_to(np.asarray(noise_std, float), len(table))
    if (is_bad := is_needed & ~(np.isfinite(errors) & (errors >= 0))).any():
        raise ValueError(
            f"noise_std must be 0 or more, but is {errors[is_bad][0]} at row {table.index[is_bad.argmax()]!r}."
        )
    return errors
