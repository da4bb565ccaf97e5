"""Each term with its covariance among the rows of a table, in dense NumPy that shares no code with the library."""

import numpy as np
import numpyro.distributions as dist
import pandas as pd
from scipy import stats
from scipy.sparse.csgraph import connected_components

from gmrf import terms
from tests import dense

YEARS = np.array([2000, 2001, 2003, 2004, 2008])


def table_for(W, size=90):
    """Several rows for some nodes, none for others, and a third with no outcome."""
    rng = np.random.default_rng(0)
    x, year = rng.normal(3, 2, size), np.resize(YEARS, size)
    y = np.where(np.arange(size) % 3, x / 2 + rng.normal(size=size), np.nan)
    columns = {"node": rng.integers(max(1, len(W) - 1), size=size), "year": year, "x": x, "z": rng.random(size)}
    return pd.DataFrame(columns | {"kind": np.resize(list("bacb"), size), "y": y})


def scaled(precision, nullity=1):
    values, vectors = np.linalg.eigh(precision)
    covariance = vectors[:, nullity:] / values[nullity:] @ vectors[:, nullity:].T
    return covariance / stats.gmean(covariance.diagonal())


def intrinsic(W):
    covariance, labels = np.eye(len(W)), connected_components(W)[1]
    for nodes in (np.flatnonzero(labels == label) for label in set(labels)):
        if len(nodes) > 1:
            covariance[np.ix_(nodes, nodes)] = scaled(laplacian(W)[np.ix_(nodes, nodes)])
    return covariance


def laplacian(W):
    return np.diag(W.sum(axis=1)) - W


def walk(order):
    gaps, changes = np.diff(YEARS), np.diff(np.eye(5), axis=0)
    if order == 1:
        return scaled(changes.T / gaps @ changes)
    bends = np.diff(changes / gaps[:, None], axis=0)
    precision = bends.T / (gaps[1:] + gaps[:-1]) @ bends
    precision *= (np.linalg.pinv(precision) / scaled(precision, 2))[0, 0]
    zero_sums = np.linalg.svd(np.ones((1, 5)))[2][1:].T
    return (
        zero_sums @ np.linalg.inv(zero_sums.T @ (precision + np.diag([1e-4, 0, 0, 0, 1e-4])) @ zero_sums) @ zero_sums.T
    )


def matern(points):
    distances = np.sqrt(3) * np.linalg.norm(points[:, None] - points, axis=2)
    return (1 + distances) * np.exp(-distances)


def laws(graph, W, table):
    """By name: a function from a std and a parameter to the term, and one from that parameter to its covariance."""
    nodes, years, eye = np.ix_(*[table.node] * 2), np.ix_(*[np.searchsorted(YEARS, table.year)] * 2), np.eye(len(W))
    on = {"graph": graph, "over": "node"}

    def field(*alphas):
        return np.linalg.multi_dot([eye, *(dense.residual_covariance(W, alpha) for alpha in alphas)])[nodes]

    def leroux(p):
        return np.linalg.inv(p * laplacian(W) + (1 - p) * eye)[nodes]

    def ar1(p):
        return p ** np.abs(np.subtract.outer(*[table.year.to_numpy()] * 2))

    def from_rest(p):
        shocks = np.tril(p ** np.abs(np.subtract.outer(*[np.arange(YEARS[0], YEARS[-1] + 1)] * 2)))[YEARS - YEARS[0]]
        return (shocks @ shocks.T)[years]

    def kernel(p):
        return matern(table[["x", "z"]].to_numpy() / [2, p])

    def bym2(p):
        return (p * intrinsic(W) + (1 - p) * eye)[nodes]

    def lengths(p):
        return {"x": 2, "z": p}

    return {
        "rows": (lambda s, p: terms.Independent(std=s), lambda p: np.eye(len(table))),
        "levels": (lambda s, p: terms.Independent("node", std=s), lambda p: eye[nodes]),
        "field": (lambda s, p: terms.Field(**on, std=s, alpha=p), field),
        "field 2": (lambda s, p: terms.Field(**on, std=s, order=2, alpha=[p, -0.4]), lambda p: field(p, -0.4)),
        "field 3": (lambda s, p: terms.Field(**on, std=s, order=3, alpha=[0.2, p, 0.5]), lambda p: field(0.2, p, 0.5)),
        "leroux": (lambda s, p: terms.Leroux(**on, std=s, correlation=p), leroux),
        "icar": (lambda s, p: terms.ICAR(**on, std=s), lambda p: intrinsic(W)[nodes]),
        "bym2": (lambda s, p: terms.BYM2(**on, std=s, share=p), bym2),
        "ar1": (lambda s, p: terms.AR1("year", std=s, correlation=p), ar1),
        "ar1 from rest": (lambda s, p: terms.AR1("year", std=s, correlation=p, stationary=False), from_rest),
        "walk": (lambda s, p: terms.RandomWalk("year", std=s), lambda p: walk(1)[years]),
        "walk 2": (lambda s, p: terms.RandomWalk("year", order=2, std=s), lambda p: walk(2)[years]),
        "kernel": (lambda s, p: terms.Kernel(["x", "z"], std=s, lengths=lengths(p)), kernel),
        "leroux*ar1": (
            lambda s, p: terms.Leroux(**on, std=s, correlation=p) * terms.AR1("year", correlation=-0.5),
            lambda p: leroux(p) * ar1(-0.5),
        ),
        "bym2*walk": (
            lambda s, p: terms.BYM2(**on, share=p) * terms.RandomWalk("year", std=s),
            lambda p: bym2(p) * walk(1)[years],
        ),
        "levels*walk 2": (
            lambda s, p: terms.Independent("node", std=s) * terms.RandomWalk("year", order=2),
            lambda p: eye[nodes] * walk(2)[years],
        ),
        "ar1*field 2": (
            lambda s, p: terms.AR1("year", correlation=0.6) * terms.Field(**on, std=s, order=2, alpha=[p, 0.3]),
            lambda p: ar1(0.6) * field(p, 0.3),
        ),
        "linear*field": (
            lambda s, p: terms.Linear(["x", "z"]) * terms.Field(**on, std=s, alpha=p),
            lambda p: (X := table[["x", "z"]].to_numpy()) @ X.T * field(p),
        ),
        "kernel*icar": (
            lambda s, p: terms.Kernel(["x", "z"], std=s, lengths=lengths(p)) * terms.ICAR(**on),
            lambda p: kernel(p) * intrinsic(W)[nodes],
        ),
        "icar*kernel*ar1": (
            lambda s, p: terms.ICAR(**on, std=s) * terms.Kernel("x", lengths=2) * terms.AR1("year", correlation=p),
            lambda p: intrinsic(W)[nodes] * matern(table[["x"]].to_numpy() / 2) * ar1(p),
        ),
    }


SLOPE = terms.Linear("x", slopes=dist.Normal(0.3, 2))


def with_slope(table, covariance, noise):
    """The log evidence, and the rows' posterior mean and covariance, under `SLOPE` and no intercept."""
    x, seen = table.x.to_numpy(), table.y.notna().to_numpy()
    K, residuals = covariance + 4 * np.outer(x, x), (table.y.to_numpy() - 0.3 * x)[seen]
    among = K[np.ix_(seen, seen)] + np.diag(np.broadcast_to(noise, len(x))[seen] ** 2)
    gain = np.linalg.solve(among, K[seen]).T
    return dense.log_density(among, residuals), 0.3 * x + gain @ residuals, K - gain @ K[seen]


def peer(family, sizes, eta, noise_std=None):
    """SciPy's law of a count."""
    if family == "binomial":
        return stats.binom(sizes, stats.logistic.cdf(eta))
    mean = sizes * np.exp(eta)
    return stats.poisson(mean) if family == "poisson" else stats.nbinom(noise_std**-2, 1 / (1 + mean * noise_std**2))


COUNT_FAMILIES = ("poisson", "binomial", "negative_binomial")


def sized(family, sizes):
    return {"trials" if family == "binomial" else "exposure": sizes}
