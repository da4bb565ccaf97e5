"""`GraphRegressor()` beside the published figures, the oracle, ridge regression and label propagation."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import RidgeCV
from sklearn.metrics import r2_score

import gmrf
from inference import protocol, published
from inference.protocol import Problem

Rows = Iterator[tuple[str, dict[str, float]]]


def scores(problem: Problem, train: np.ndarray, test: np.ndarray, method: str = "auto") -> dict[str, float]:
    graph, X, y = problem
    fitted = gmrf.GraphRegressor(method=method).fit(graph, X, y.where(train))
    covered = y.between(*fitted.predict_interval(level=0.9))[test].mean()
    return {"R²": r2_score(y[test], fitted.predict()[test]), "coverage": covered}


def real(data: Path, seed: int, method: str = "auto") -> Rows:
    """The 14 rows of the slides: 30% labelled."""
    for row, figures in published.REAL.iterrows():
        problem = protocol.real_problem(data, *row)
        ours = scores(problem, *protocol.split(len(problem.y), seed), method)
        yield " ".join(row), ours | {"best published": figures.max()}


def matrix_free(data: Path, seed: int) -> Rows:
    """The same rows and splits, through the route for large graphs."""
    return real(data, seed, "matrix-free")


def kdd(data: Path, seed: int) -> Rows:
    """The KDD paper's rows: 60% labelled, 20% tested."""
    for row, figures in published.KDD.drop("ising", level=0).iterrows():
        problem = protocol.kdd_problem(data, *row)
        ours = scores(problem, *protocol.split(len(problem.y), seed, train=0.6, test=0.2))
        yield " ".join(row), ours | {"C-GNN": figures["C-GNN"]}


def synthetic(data: Path, seed: int) -> Rows:
    """The supplied draws, beside conditioning on the true model."""
    for shift in range(3):
        arrays = np.load(data / "synthetic" / f"watts_strogatz_shift{shift}.npz")
        for outcome, problem in enumerate(protocol.synthetic_problems(data, shift)):
            train, test = protocol.split(len(problem.y), seed)
            values = arrays["samples"][0].copy()
            values[test, outcome] = np.nan
            model = gmrf.AttributeModel(problem.graph, arrays["H"], arrays["h"])
            oracle = gmrf.inference.condition(model, values).mean[test, outcome]
            yield (f"h₀ = {10**shift}", scores(problem, train, test) | {"oracle": r2_score(problem.y[test], oracle)})


def random_graph(data: Path, seed: int) -> Rows:
    """The 14 rows with the nodes of the graph shuffled."""
    for row in published.REAL.index:
        graph, X, y = protocol.real_problem(data, *row)
        train, test = protocol.split(len(y), seed)
        order = np.random.default_rng([seed, 1]).permutation(len(y))
        shuffled = gmrf.Graph.from_adjacency(graph.adjacency[order][:, order], graph.nodes)
        ridge = RidgeCV(np.logspace(-3, 4, 15)).fit(X[train], y[train]).predict(X[test])
        yield (" ".join(row), scores(Problem(shuffled, X, y), train, test) | {"ridge": r2_score(y[test], ridge)})


def random_features(data: Path, seed: int) -> Rows:
    """The 14 rows with Gaussian noise for features."""
    for row in published.REAL.index:
        graph, X, y = protocol.real_problem(data, *row)
        train, test = protocol.split(len(y), seed)
        noise = np.random.default_rng([seed, 1]).normal(size=X.shape)
        propagated = gmrf.LabelPropagation().fit(graph, None, y.where(train)).predict()[test]
        ours = scores(Problem(graph, noise, y), train, test)
        yield " ".join(row), ours | {"label propagation": r2_score(y[test], propagated)}


STUDIES = {study.__name__: study for study in (real, matrix_free, kdd, synthetic, random_graph, random_features)}


def main() -> None:
    data, names, seeds = protocol.chosen_studies(__doc__, list(STUDIES))
    for name in names:
        rows = [{"row": row} | figures for seed in seeds for row, figures in STUDIES[name](data, seed)]
        table = pd.DataFrame(rows).groupby("row", sort=False).mean()
        table["unexplained"] = (1 - table["R²"]) / (1 - table.iloc[:, -1])
        print(f"{STUDIES[name].__doc__} Means of {len(seeds)} splits.\n{table.round(3)}")
        print(f"Geometric mean of the unexplained share: {np.exp(np.log(table.unexplained).mean()):.3f}\n", flush=True)


if __name__ == "__main__":
    main()
