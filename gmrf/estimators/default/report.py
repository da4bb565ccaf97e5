"""Readable summaries of a fitted model."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve
from scipy.special import chdtrc, softmax

from gmrf.estimators.data import NodeData
from gmrf.estimators.default.diffusion import NEIGHBOURS, smoothed
from gmrf.estimators.default.inputs import Inputs
from gmrf.estimators.default.model import Model, Pilot
from gmrf.estimators.default.pilot import patches
from gmrf.estimators.default.process import Process
from gmrf.estimators.default.terms import Varying
from gmrf.estimators.features import dense
from gmrf.estimators.least_squares import LinearFit, least_squares, unidentified
from gmrf.graph import Graph
from gmrf.learning import CorrelationFit, fit_correlation
from gmrf.summary import Summary

COEFFICIENT_COLUMNS = ["coefficient", "standard error", "neighbours' coefficient", "neighbours' standard error"]
SOURCES = ["features", "neighbours' features", "graph", "noise"]
MANY_RESIDUALS = 30_000
NEIGHBOURS_P_VALUE = 0.001  # below this, the neighbours' features get coefficients
CLEAR_EVIDENCE = 4.0  # nats, before the graph is credited: its shortest fields pass for noise
OWN_BLOCKS = ("own", "tamed", "wide")


def r_squared(y: np.ndarray, predicted: np.ndarray) -> float:
    return float(1 - np.mean((y - predicted) ** 2) / y.var())


def variance_shares(process: Process, pilot: Pilot) -> pd.Series:
    """The variance among the labelled nodes that each source is expected to give, as a share of the sum.

    A term that reads several sources is split by their weights.
    """
    shares = pd.Series(0.0, SOURCES)
    shares["noise"] = process.noise.variance(pilot.columns).mean()
    for term in process.terms:
        K = term.covariance(pilot.columns, pilot.columns, pilot.fields)[0]
        variance = K.diagonal().mean(dtype=float) - K.mean(dtype=float)
        if isinstance(term, Varying):
            shares["graph"] += variance
            continue
        sources = [_source(name) for name in term.blocks for _ in range(pilot.columns[name].shape[1])]
        weights = pd.Series((term.scaled(pilot.columns) ** 2).mean(axis=0), sources).groupby(level=0).sum()
        shares[weights.index] += variance * weights / (weights.sum() or 1)
    return shares / shares.sum()


def blended_shares(model: Model, pilot: Pilot) -> pd.Series:
    """Averaged over the processes by their evidence, so that a source which the labels do not need gets none."""
    fits = {name: fit for name, fit in model.fits.items() if name != "flexible"}
    chances = softmax([fit.evidence - CLEAR_EVIDENCE * (name in ("full", "graph")) for name, fit in fits.items()])
    pairs = zip(chances, fits.values(), strict=True)
    parts = [chance * variance_shares(fit.process, pilot) for chance, fit in pairs if chance > 0.01]
    return (total := sum(parts)) / np.sum(total)


def residual_precision(process: Process, pilot: Pilot) -> Callable[[np.ndarray], np.ndarray]:
    """The product with that of the process's graph terms and noise, among the pilot's labels."""
    graph_only = replace(process, terms=tuple(term for term in process.terms if isinstance(term, Varying)))
    # Without the intercept's own variance, which the regression is to find.
    return partial(cho_solve, cho_factor(graph_only.among(pilot.columns, pilot.fields, intercept=0)[0]))


def linear_coefficients(
    data: NodeData, inputs: Inputs, nodes: np.ndarray, precision: Callable[[np.ndarray], np.ndarray]
) -> tuple[tuple[float, float], pd.DataFrame]:
    """The intercept with its standard error, and the coefficients, by generalised least squares in the data's units.

    The features' means over the neighbours join only if they clearly matter. Empty if labels are too few.
    """
    encoder = data.encoder
    if not 3 * len(encoder.names) < len(nodes) or "wide" in inputs.columns:
        return (np.nan, np.nan), pd.DataFrame(columns=COEFFICIENT_COLUMNS, dtype=float)
    is_reference = np.isin(encoder.names, list(references(data)))
    X, count = dense(data.features)[:, ~is_reference], int(np.sum(~is_reference))
    means = smoothed(inputs.adjacency, NEIGHBOURS, X.astype(inputs.views["graph"].dtype))[nodes]
    columns = np.column_stack([np.ones(len(nodes)), X[nodes], means * (data.graph.num_edges > 0), data.y[nodes]])
    columns[:, -1] -= (level := columns[:, -1].mean())
    weighed = precision(columns)

    def fitted(width: int) -> tuple[LinearFit, np.ndarray]:
        kept = np.r_[: 1 + width, -1]
        return least_squares(columns[:, kept[1:-1]], columns[:, -1], lambda _: weighed[:, kept]), kept[:-1]

    (fit, kept), (wider, all_kept) = fitted(count), fitted(2 * count)
    gain = (fit.sum_of_squares / wider.sum_of_squares - 1) * (len(nodes) - 2 * count - 1)
    if count and chdtrc(count, gain) < NEIGHBOURS_P_VALUE:
        fit, kept = wider, all_kept
    table = pd.DataFrame(np.nan, list(encoder.names), COEFFICIENT_COLUMNS)
    copies = (len(kept) - 1) // max(count, 1)
    for number, estimates in enumerate(np.split(fit.estimates, copies) if count else []):
        table.iloc[~is_reference, 2 * number : 2 * number + 2] = estimates / encoder.scales[~is_reference, None]
        table.iloc[is_reference, 2 * number] = 0
    # The intercept is the line's value where every feature is 0.
    origin = np.r_[1, np.tile(-(encoder.means / encoder.scales)[~is_reference], copies)]
    spread = origin @ np.linalg.pinv(columns[:, kept].T @ weighed[:, kept], 1e-12, hermitian=True) @ origin
    error = np.sqrt(spread * fit.sum_of_squares / max(len(nodes) - len(kept), 1))
    return (float(level + origin @ np.r_[fit.intercept, fit.coefficients]), float(error)), table


def references(data: NodeData) -> dict[str, Any]:
    """By its encoded name, the first level of each text column, and that column."""
    return {f"{name}={levels[0]}": name for name, levels in data.encoder.categories.items() if levels}


def correlation(graph: Graph, inputs: Inputs, residuals: np.ndarray, seed: int) -> CorrelationFit:
    """On a large map, from patches: there α is next to 1, and the whole would cost as much as the fit itself."""
    if np.sum(is_known := ~np.isnan(residuals)) > MANY_RESIDUALS and len(graph.edge_types) < 2 and inputs.is_map:
        nodes = patches(graph.adjacency, np.flatnonzero(is_known), seed)
        nodes = np.sort(nodes[np.cumsum(is_known[nodes]) <= MANY_RESIDUALS / 2])
        graph, residuals = Graph.from_adjacency(graph.adjacency[nodes][:, nodes]), residuals[nodes]
    return fit_correlation(graph, residuals - np.nanmean(residuals), seed=seed)


def moran(graph: Graph, nodes: np.ndarray, errors: np.ndarray) -> float:
    """Moran's I of errors at some nodes, over the edges among them."""
    W, errors = graph.adjacency[nodes][:, nodes], errors - errors.mean()
    return float(errors @ (W @ errors) / W.sum() / errors.var()) if W.nnz and errors.any() else np.nan


def describe(fit: Any) -> Summary:
    """Of a `GraphRegressor` whose labels are not all equal."""
    facts = {
        "route": fit.route_ + ", then trees" * fit.has_trees_,
        "alpha": fit.alpha_,
        "alpha, 95% interval": fit.correlation_.alpha_interval,
        "beta": fit.beta_,
        "held-out R²": fit.scores_["model"],
        "held-out R², features alone": fit.scores_["features"],
        "held-out R², graph alone": fit.scores_["graph"],
        "held out": "each label in turn" if fit.route_ == "exact" else f"{len(fit.errors_):,} labels",
        "held-out errors, Moran's I": fit.moran_,
        "intercept": fit.intercept_[0],
        "intercept, standard error": fit.intercept_[1],
    }
    facts = {name: value for name, value in facts.items() if value == value}  # NaN where there is nothing to say
    table, notes = fit.coefficients_, fit.correlation_.notes
    if fit.data_.encoder.names and table.empty:
        notes += ("There are too many features for these labels to give each a coefficient.",)
    if levels := [name for name in references(fit.data_) if name in table.index and table.coefficient[name] == 0]:
        notes += (f"Other levels are measured against {', '.join(levels)}.",)
    notes += unidentified(table["coefficient"])
    if table["neighbours' coefficient"].notna().any():
        notes += unidentified(table["neighbours' coefficient"])
    elif len(table):
        notes += ("The neighbours' features add nothing clear to the linear model, and are left out of it.",)
    return Summary("", facts, {"shares of variance": fit.shares_.to_frame("share"), "coefficients": table}, notes)


def _source(block: str) -> str:
    return "features" if block in OWN_BLOCKS else "graph" if block == "degree" else "neighbours' features"
