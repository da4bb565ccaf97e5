"""`LatentModel` on real maps: the satellite image beside CHOLMOD's factor, and small areas beside the exact predictor.

python -m benchmarks.latent DATA
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from cvxopt import cholmod, spmatrix
from scipy import sparse

import gmrf
from benchmarks.harness import peer_adjacency, timed
from gmrf import terms


def read(folder):
    table = gmrf.read_nodes(folder / "nodes.csv")
    return gmrf.read_graph(folder / "edges.csv", table.index), table


def satellite(data):
    graph, table = read(data / "heaton_satellite")
    model = gmrf.LatentModel(terms.Linear(["lon", "lat"]) + terms.Field(graph, order=2))
    training = table.assign(temp=table.temp.where(table.split == "train"))
    seconds, found = timed(lambda: model.fit(training, "temp").predict(level=0.95, of="observation"))
    truth, found = table.temp[table.split == "test"], found[table.split == "test"]

    lower = sparse.tril(
        sparse.linalg.matrix_power(sparse.eye_array(len(table)) - 0.9 * peer_adjacency(graph), 2)
    ).tocoo()
    matrix = spmatrix(lower.data, lower.row.astype(int), lower.col.astype(int))
    symbolic = cholmod.symbolic(matrix)
    factor = timed(lambda: cholmod.numeric(matrix, symbolic), 3)[0]
    print(
        f"Satellite: {seconds:.1f} s, or {seconds / factor:.0f} factors by CHOLMOD; "
        f"RMSE {np.sqrt(np.mean((found['mean'] - truth) ** 2)):.2f}; "
        f"95% intervals cover {truth.between(found.lower, found.upper).mean():.3f}"
    )


def small_areas(data, repeats=10):
    """Each county is measured with a known error. The regions are the states."""
    graph, _ = read(data / "cdc_climate_2008")
    size, states, rng = graph.num_nodes, pd.get_dummies(graph.nodes.str[:2]).to_numpy(float), np.random.default_rng(0)
    covariance = 0.49 * np.linalg.inv(0.9 * (np.diag(graph.degrees) - graph.adjacency) + 0.1 * np.eye(size))
    root, runs = np.linalg.cholesky(covariance), []
    for _ in range(repeats):
        x, errors = rng.normal(size=size), rng.uniform(0.2, 1.2, size)
        truth = 1 + 0.5 * x + root @ rng.normal(size=size)
        y = truth + errors * rng.normal(size=size)
        exact = 1 + 0.5 * x + covariance @ np.linalg.solve(covariance + np.diag(errors**2), y - 1 - 0.5 * x)
        table = pd.DataFrame({"x": x, "y": y, "error": errors}, graph.nodes)
        model = gmrf.LatentModel(terms.Linear("x") + terms.Leroux(graph))
        seconds, fit = timed(partial(model.fit, table, "y", noise_std="error"))
        low, high = np.quantile(fit.sample() @ states, [0.05, 0.95], axis=0)
        ratio = np.linalg.norm(fit.predict()["mean"] - truth) / np.linalg.norm(exact - truth)
        runs.append((seconds, ratio, np.mean((low < truth @ states) & (truth @ states < high))))
    print(
        "Small areas: {:.1f} s a fit; RMSE {:.3f} of the exact predictor's; 90% totals cover {:.3f}".format(
            *np.mean(runs, axis=0)
        )
    )


def routes(data):
    graph, table = read(data / "us_counties_2016")
    features = table.drop(columns="election").select_dtypes(float).dropna(axis=1).columns[:6]
    is_hidden = np.random.default_rng(0).random(len(table)) < 0.7
    model = gmrf.LatentModel(terms.Linear(features) + terms.Field(graph))
    for method in "sparse", "matrix-free":
        training = table.assign(election=table.election.mask(is_hidden))
        seconds, fit = timed(partial(model.fit, training, "election", method=method))
        errors = (fit.predict()["mean"] - table.election)[is_hidden]
        print(f"Counties, {method}: {seconds:.1f} s; RMSE {np.sqrt(np.mean(errors**2)):.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    satellite(data)
    small_areas(data)
    routes(data)


if __name__ == "__main__":
    main()
