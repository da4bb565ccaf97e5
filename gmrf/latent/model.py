"""A latent Gaussian model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from gmrf.checks import checked_choice
from gmrf.graph.growth import as_links, strangers, with_edges
from gmrf.graph.shapes import without_shapes
from gmrf.latent.families import FAMILIES, Counts
from gmrf.latent.fields import GraphTerm
from gmrf.latent.fit import LatentFit
from gmrf.latent.nested import Nest
from gmrf.latent.outcomes import COUNT_PRIORS, by_row, count_outcomes, normal_outcomes
from gmrf.latent.points import MIN_POINTS, Points, affordable, gaussian_points, importance_points
from gmrf.latent.posterior import Posterior
from gmrf.latent.problem import Problem
from gmrf.latent.program import as_program
from gmrf.latent.rows import Rows, node_of_each_row
from gmrf.latent.search import Search
from gmrf.latent.solver import Solver
from gmrf.latent.terms import Product, Sum, Term
from gmrf.linalg.blas_threads import one_blas_thread
from gmrf.linalg.boundary import boundary


@dataclass(frozen=True, eq=False)
class LatentModel:
    """Each row of a table has a predictor, intercept + the terms, and an outcome that follows a family given that.

    Args:
        terms: a sum of `gmrf.terms`.
        family: "normal"; "poisson" or "negative_binomial", whose predictor is the log of a rate; or "binomial", whose
            predictor is the logit of a probability.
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
        self,
        table: pd.DataFrame,
        outcome: Any,
        *,
        exposure: Any = None,
        trials: Any = None,
        noise_std: Any = None,
        method: str = "auto",
        seed: int = 0,
        progress: Callable[[str], None] = lambda message: None,
    ) -> LatentFit:
        """Learn from the rows of `table` that have a value in the column `outcome`. The others are predicted.

        Args:
            exposure, trials: what a count is out of, as a column's name, a number or one value for each row; by
                default, 1. The binomial family has trials.
            noise_std: known errors, given in the same way; 0 for no noise. If it is left out or is a NumPyro prior,
                one std for all rows is learned. The negative binomial's noise multiplies the rate, and has one std.
            method: "sparse", among the latent values; "dense", among the labels; "matrix-free", by iteration on the
                device; or "auto", the cheapest.
            progress: is called with a line of text at each step, as `print` could be.
        """
        table, noise_std, sizes = self._checked(table, exposure, trials, noise_std)
        solver = Solver(self._problem(table, outcome, noise_std, sizes), method, seed)
        given = self, table, outcome, noise_std, solver.method, seed, tuple(solver.problem.parameters.names)
        if self.family == "normal":
            points, at_peak = _normal_points(solver, seed, progress)
            fit = LatentFit(*given, *points, float(at_peak.monte_carlo_error))
            known: dict[bytes, Any] = {points.peak.tobytes(): at_peak}
        else:
            points, components, known, error, notes = Nest(solver, progress)(seed)
            fit = LatentFit(*given, *points, float(error), sizes, tuple(components), notes)
        vars(fit).update(_solver=solver, _known=known)
        return fit

    def to_numpyro(
        self, table: pd.DataFrame, outcome: Any, *, exposure: Any = None, trials: Any = None, noise_std: Any = None
    ) -> Callable[[], None]:
        """The same model and priors, as a NumPyro model with no arguments, to check a fit by NUTS.

        It has a site for each row of `LatentFit.parameters`, and the sites "predictor" and "rate" for all the rows.
        """
        table, noise_std, sizes = self._checked(table, exposure, trials, noise_std)
        return boundary(lambda: as_program(self._problem(table, outcome, noise_std, sizes)))()

    def _checked(self, table: pd.DataFrame, exposure: Any, trials: Any, noise_std: Any) -> tuple[Any, ...]:
        """The table, the noise and the sizes, in forms that later changes to the arguments leave alone."""
        if not isinstance(table, pd.DataFrame):
            raise TypeError(f"The table must be a pandas DataFrame, not {type(table).__name__}.")
        family, given = FAMILIES[self.family], {"exposure": exposure, "trials": trials, "noise_std": noise_std}
        taken = {family.size, *["noise_std"] * family.has_noise}
        if strangers := [name for name, value in given.items() if value is not None and name not in taken]:
            raise ValueError(f"The {self.family} family takes {' and '.join(sorted(taken))}, not {strangers[0]}.")
        table = without_shapes(table).copy(deep=False)
        return table, by_row(noise_std, table), by_row(trials if exposure is None else exposure, table)

    def _with_new_nodes(self, table: pd.DataFrame, edges: Any) -> "LatentModel":
        """Each graph that lacks some of the table's nodes gains them, with their edges."""
        found: list[pd.Index] = []

        def grown(term: Term) -> Term:
            if isinstance(term, Sum | Product):
                return replace(term, terms=tuple(map(grown, term.terms)))
            if not isinstance(term, GraphTerm):
                return term
            if not len(nodes := strangers(term.graph, node_of_each_row(table, term.over).unique())):
                return term
            found.append(nodes)
            return replace(term, graph=with_edges(term.graph, nodes, as_links(term.graph, edges)))

        model = replace(self, terms=grown(self.terms))
        if not found:
            raise ValueError("The table has no node that the model's graph lacks. For other rows, use predict(table).")
        return model

    def _problem(
        self, table: pd.DataFrame, outcome: Any, noise_std: Any, sizes: Any = None, new: pd.DataFrame | None = None
    ) -> Problem:
        if isinstance(family := FAMILIES[self.family], Counts):
            outcomes = count_outcomes(family, Rows(table), outcome, sizes, noise_std)
            rows = Rows(table, 1.0, new, **COUNT_PRIORS, is_labelled=~np.isnan(outcomes.y))
            return Problem(self.terms, rows, outcomes, self.intercept)
        outcomes, scale = normal_outcomes(family, Rows(table), outcome, noise_std, self.intercept)
        return Problem(self.terms, Rows(table, scale, new, is_labelled=~np.isnan(outcomes.y)), outcomes, self.intercept)


def _normal_points(solver: Solver, seed: int, progress: Callable[[str], None]) -> tuple[Points, Posterior]:
    """θ's posterior, and that of the latent values at its peak."""
    search, count, rng = Search(solver, progress), affordable(solver.seconds), np.random.default_rng(seed)
    (peak, height, posterior), covariance = search.peak(is_thorough=count >= MIN_POINTS)
    if not len(peak):
        return Points(peak, peak[None], np.ones(1), height, False), posterior
    if count >= MIN_POINTS:
        progress("Integrating over the parameters")
        return importance_points(lambda at: search.visit(at).height, peak, peak, covariance, count, rng), posterior
    return gaussian_points(peak, peak, covariance, height, rng), posterior
