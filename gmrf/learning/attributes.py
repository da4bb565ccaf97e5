"""The attribute model by maximum likelihood, from one draw or several, with any cells missing."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from gmrf.checks import METHODS, checked_choice
from gmrf.graph import Graph
from gmrf.graph.values import node_columns
from gmrf.graph.wild_values import blanked
from gmrf.inference.conditioning import Posterior
from gmrf.latent.precision import Precision
from gmrf.learning.density import log_likelihood
from gmrf.learning.expected import expected_r2
from gmrf.learning.incomplete import ascend
from gmrf.learning.laplacian_spectrum import LaplacianSpectrum
from gmrf.learning.newton import Maximiser, Parameters
from gmrf.learning.statistics import Statistics, Summariser, average
from gmrf.linalg.boundary import boundary
from gmrf.models import AttributeModel

MAX_ATTRIBUTES = 200
DEGENERATE = 1e-9  # a share of a column's variance


@dataclass(frozen=True, eq=False)
class AttributeFit:
    """The fitted `model`, and the log-likelihood of the known cells under it."""

    model: AttributeModel
    log_likelihood: float

    def expected_r2(self, outcome: Hashable = None, label_share: float = 0.3, seed: int = 0) -> dict[str, float]:
        """The R² that the model expects in each of the four cases, for `outcome` or else the last column."""
        return expected_r2(self.model if outcome is None else self.model.with_outcome(outcome), label_share, seed)


@boundary
def fit_attributes(graph: Graph, A: Any, method: str = "auto", *, seed: int = 0) -> AttributeFit:
    """Fit H, h and the column means of an `AttributeModel`, in the units of A.

    Args:
        A: (nodes, q) or (draws, nodes, q), NaN where a cell is missing. A DataFrame gives the columns' names.
        method: "exact", "stochastic" or "auto", for the spectrum of N and the covariance of missing cells.
    """
    checked_choice("method", method, METHODS)
    draws = np.stack([node_columns(graph, a, "A", allow_missing=True) for a in (A if np.ndim(A) == 3 else [A])])
    columns = tuple(A.columns) if isinstance(A, pd.DataFrame) else None
    names = columns or range(draws.shape[2])
    draws = np.stack([blanked(table, graph.nodes, names)[0] for table in draws])
    centre, scale = _centre_and_scale(draws, names)
    standard = (draws - centre) / scale

    summariser = Summariser(graph)
    maximiser = Maximiser(LaplacianSpectrum(graph, method, seed), summariser.bend)
    start = Parameters(np.eye(len(names)), np.ones(len(names)), np.zeros(len(names)))

    def checked(statistics: Statistics) -> Statistics:
        if cause := _degeneracy(statistics, summariser.bend, names, graph.num_edges):
            raise ValueError(f"The likelihood has no maximum, because {cause}.")
        return statistics

    if is_complete := not np.isnan(draws).any():
        statistics = checked(average(list(map(summariser.complete, standard))))
        best = maximiser(statistics, start)
    else:
        routes = [_route(Posterior(AttributeModel(graph, *start), table), method) for table in standard]

        def expect(parameters: Parameters) -> Statistics:
            model = AttributeModel(graph, *parameters)
            parts = [
                summariser.expected(Posterior(model, table, layout), num_draws, seed + number)
                for number, (table, (layout, num_draws)) in enumerate(zip(standard, routes, strict=True))
            ]
            return checked(average(parts))

        best = ascend(expect, maximiser, start, draws[..., 0].size)

    model = AttributeModel(
        graph, best.H / np.outer(scale, scale), best.h / scale**2, centre + scale * best.mean, columns
    )
    if not is_complete:
        return AttributeFit(model, log_likelihood(model, draws, method, seed=seed))
    per_node = maximiser.loss(best, statistics) + np.log(2 * np.pi * scale**2).sum()
    return AttributeFit(model, float(-draws[..., 0].size * per_node / 2))


def _centre_and_scale(draws: np.ndarray, names: Sequence[Hashable]) -> tuple[np.ndarray, np.ndarray]:
    if not 0 < len(names) <= MAX_ATTRIBUTES:
        raise ValueError(f"The model takes from 1 to {MAX_ATTRIBUTES} attributes, not {len(names):,}.")
    cells = draws.reshape(-1, len(names))
    for name, column in zip(names, cells.T, strict=True):
        known = column[~np.isnan(column)]
        if len(known) < len(names) + 3:
            raise ValueError(f"Column {name!r} has {len(known)} known cells, and the fit needs {len(names) + 3}.")
        if known.min() == known.max():
            raise ValueError(f"Column {name!r} is constant, so it has no variance to fit. Leave it out.")
    return np.nanmean(cells, axis=0), np.nanstd(cells, axis=0)


def _degeneracy(statistics: Statistics, bend: float, names: Sequence[Hashable], num_edges: int) -> str | None:
    """In words, what would let H or h grow without bound."""
    variances, directions = np.linalg.eigh(statistics.about(statistics.mean, bend)[0])
    if variances[0] < DEGENERATE:
        tied = [name for name, part in zip(names, directions[:, 0], strict=True) if abs(part) > 0.01]
        return f"the columns {tied} are linearly dependent: leave one out"
    roughness = statistics.about(statistics.slope / (bend + 1e-14), bend)[1]
    if num_edges and roughness.min() < DEGENERATE:
        return f"column {names[int(roughness.argmin())]!r} is perfectly smooth, as √degree is: leave it out"
    return None


def _route(posterior: Posterior, method: str) -> tuple[Precision | None, int]:
    """The analysis for exact covariances, if they are cheap; else draws enough to keep their noise small."""
    if posterior.hidden is None:
        return None, 0
    missing = posterior.unknown.mean(axis=0).max()
    count = 2 ** int(np.clip(np.log2(1 + 32 * missing / (1.001 - missing)), 3, 7))
    # The fields end up far smoother than they start, and their solves that much longer.
    if method == "exact" or (method == "auto" and posterior.hidden.favours_factor(32 * count)):
        return posterior.hidden.analysed(), 0
    return None, count
