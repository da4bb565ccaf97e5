"""Readable summaries of a fitted process. Predictions do not depend on them."""

from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.linalg import cho_factor, cho_solve

from gmrf.estimators.data import NodeData
from gmrf.estimators.default.diffusion import NEIGHBOURS, smoothed
from gmrf.estimators.default.model import Pilot
from gmrf.estimators.default.process import Process
from gmrf.estimators.default.terms import Varying
from gmrf.estimators.features import dense
from gmrf.estimators.least_squares import least_squares
from gmrf.graph.operators import normalized_adjacency

COEFFICIENT_COLUMNS = ["coefficient", "standard error", "neighbours' coefficient", "neighbours' standard error"]
OWN_BLOCKS = ("own", "tamed", "wide")


def r_squared(y: np.ndarray, predicted: np.ndarray) -> float:
    return float(1 - np.mean((y - predicted) ** 2) / y.var())


def variance_shares(process: Process, pilot: Pilot) -> pd.Series:
    """The variance among the labelled nodes that each source is expected to give, as a share of the sum.

    A term that reads several sources is split by their weights.
    """
    shares = pd.Series(0.0, ["features", "neighbours' features", "graph", "noise"])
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


def linear_coefficients(data: NodeData, process: Process, pilot: Pilot) -> pd.DataFrame:
    """Generalised least squares on the features and their means over the neighbours, in the data's units.

    The residuals' covariance is that of the process's graph terms and noise. Empty if labels are too few.
    """
    nodes, names = np.flatnonzero(data.observed)[pilot.places], data.encoder.names
    if not 0 < 3 * len(names) < len(nodes) or "wide" in pilot.columns:
        return pd.DataFrame(columns=COEFFICIENT_COLUMNS, dtype=float)
    X = dense(data.features)
    means = smoothed(normalized_adjacency(data.graph), NEIGHBOURS, X.astype(pilot.fields.dtype))
    graph_only = replace(process, terms=tuple(term for term in process.terms if isinstance(term, Varying)))
    factor = cho_factor(graph_only.among(pilot.columns, pilot.fields)[0])
    design = np.hstack([X[nodes], means[nodes] * (data.graph.num_edges > 0)])
    fit = least_squares(design, data.y[nodes], lambda columns: cho_solve(factor, columns))
    values = fit.estimates.T.reshape(2, 2, -1) / data.encoder.scales
    return pd.DataFrame(values.T.reshape(-1, 4), names, COEFFICIENT_COLUMNS)


def _source(block: str) -> str:
    return "features" if block in OWN_BLOCKS else "graph" if block == "degree" else "neighbours' features"
