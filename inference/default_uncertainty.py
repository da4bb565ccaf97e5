"""`GraphRegressor()` away from its labels, on totals, on several outcomes, and on what its summary reports."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd

import gmrf
from gmrf.graph.regions import regions
from inference import protocol, published

MAPS = [row for row in published.REAL.index if "twitch" not in row[0]]
Rows = Iterator[dict[str, float]]


def hidden_regions(data: Path, seed: int) -> Rows:
    """Each of five regions is hidden in turn, and 30% of the other nodes are labelled."""
    for row in MAPS:
        (graph, X, y), rng = protocol.real_problem(data, *row), np.random.default_rng(seed)
        region, is_sampled = regions(graph.adjacency, np.arange(len(y)), 5, rng), rng.random(len(y)) < 0.3
        for is_hidden in region == np.arange(5)[:, None]:
            fitted = gmrf.GraphRegressor().fit(graph, X, y.where(is_sampled & ~is_hidden))
            yield {"coverage": y.between(*fitted.predict_interval())[is_hidden].mean()}


def totals(data: Path, seed: int) -> Rows:
    """With 30% labelled at random: intervals for the totals of 30 regions, and the error of the held-out R²."""
    for row in MAPS:
        graph, X, y = protocol.real_problem(data, *row)
        fitted = gmrf.GraphRegressor().fit(graph, X, y.where(protocol.split(len(y), seed)[0]))
        members = pd.get_dummies(regions(graph.adjacency, np.arange(len(y)), 30, np.random.default_rng(seed)))
        low, high = np.quantile(fitted.sample(seed) @ members.to_numpy(float), [0.05, 0.95], axis=0)
        truth = y.to_numpy() @ members.to_numpy(float)
        yield {
            "coverage": np.mean((low <= truth) & (truth <= high)),
            "R² excess": fitted.scores_["model"] - fitted.score(y),
        }


def several(data: Path, seed: int) -> Rows:
    """County income, education and unemployment, each known at its own 30%: one fit beside three."""
    graph, X, election = protocol.real_problem(data, "us_counties_2016", "election")
    Y, rng = X[["income", "education", "unemployment"]], np.random.default_rng(seed)
    X, known = X.drop(columns=Y.columns).assign(election=election), Y.where(rng.random(Y.shape) < 0.3)
    times = [time.perf_counter()]
    apart = np.mean([gmrf.GraphRegressor().fit(graph, X, known[name]).score(Y[name]) for name in Y])
    times.append(time.perf_counter())
    joint = gmrf.GraphRegressor().fit(graph, X, known).score(Y)
    yield {"apart": apart, "joint": joint, "time ratio": (time.perf_counter() - times[1]) / (times[1] - times[0])}


def coefficients(data: Path, seed: int) -> Rows:
    """Simulated maps with one rough and one smooth feature, beside generalised least squares under the true model."""
    rng, slopes = np.random.default_rng(seed), np.array([1, -0.5])
    for alpha in np.repeat([0.5, 0.9, 0.99], 8):
        graph = gmrf.synthetic.nearest_neighbours(600, seed=rng.integers(2**31))
        scale = graph.degrees**-0.5
        covariance = np.linalg.inv(np.eye(600) - alpha * scale[:, None] * graph.adjacency.toarray() * scale)
        X = np.column_stack(
            [rng.normal(size=600), 3 * gmrf.inference.smooth_features(graph, rng.normal(size=600), 0.8)]
        )
        y, seen = 2 + X @ slopes + np.linalg.cholesky(covariance) @ rng.normal(size=600), rng.random(600) < 0.6
        table = gmrf.GraphRegressor().fit(graph, X, np.where(seen, y, np.nan)).coefficients_
        design = np.column_stack([np.ones(600), X])[seen]
        true = np.linalg.inv(design.T @ np.linalg.solve(covariance[np.ix_(seen, seen)], design)).diagonal()[1:] ** 0.5
        is_covered = abs(table.coefficient - slopes) < 1.645 * table["standard error"]
        yield {"coverage": is_covered.mean(), "width ratio": (table["standard error"] / true).mean()}


def shuffled(data: Path, seed: int) -> Rows:
    """Labels that are shuffled over the map owe nothing to the graph."""
    for row in MAPS:
        graph, X, y = protocol.real_problem(data, *row)
        labels = np.where(protocol.split(len(y), seed)[0], np.random.default_rng([seed, 1]).permutation(y), np.nan)
        yield {"graph's share": gmrf.GraphRegressor().fit(graph, X, labels).shares_["graph"]}


STUDIES = {study.__name__: study for study in (hidden_regions, totals, several, coefficients, shuffled)}


def main() -> None:
    data, names, seeds = protocol.chosen_studies(__doc__, list(STUDIES))
    for name in names:
        table = pd.DataFrame([row for seed in seeds for row in STUDIES[name](data, seed)])
        quarter = max(1, len(table) // 4)
        figures = {
            "mean": table.mean(),
            "lowest quarter": table.apply(lambda c, n=quarter: c.nsmallest(n).mean()),
            "largest": table.max(),
        }
        print(f"{STUDIES[name].__doc__} {len(table)} cases.\n{pd.DataFrame(figures).round(3)}\n", flush=True)


if __name__ == "__main__":
    main()
