"""Cross-validated LGC/RP with 16 features, beside the same search written with SciPy's `cg`.

Both tune the features' α and then the residuals' α over the published grid, on five folds and to a residual of
1e-4, and solve the chosen model to 1e-10.
"""

from functools import partial
from itertools import product

import numpy as np
from scipy.sparse import csr_array, eye_array

import gmrf
from benchmarks.harness import GRAPHS, parser, peer_adjacency, race
from benchmarks.propagation import propagate, solve
from gmrf.estimators.tuning import POSITIVE_GRID


def ours(graph: gmrf.Graph, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    return gmrf.ResidualPropagation(gmrf.LinearGraphConvolution(), "cv", grid=POSITIVE_GRID).fit(graph, X, y).predict()


def with_scipy(S: csr_array, X: np.ndarray, y: np.ndarray) -> np.ndarray:
    labelled, X = np.flatnonzero(~np.isnan(y)), X - X.mean(axis=0)
    folds = [labelled[start::5] for start in range(5)]
    precisions = {alpha: csr_array(eye_array(len(y)) - alpha * S) for alpha in POSITIVE_GRID}

    def design(alpha: float, rtol: float) -> np.ndarray:
        return np.column_stack([np.ones(len(y)), solve(precisions[alpha], (1 - alpha) * X, rtol)])

    def residuals(A: np.ndarray, hidden: np.ndarray) -> np.ndarray:
        rows = np.setdiff1d(labelled, hidden, assume_unique=True)
        return y - A @ np.linalg.solve(A[rows].T @ A[rows], A[rows].T @ y[rows])

    def base_error(alpha: float) -> float:
        A = design(alpha, 1e-4)
        return sum(np.sum(residuals(A, fold)[fold] ** 2) for fold in folds)

    def propagation_error(alpha: float, r: np.ndarray, fold: np.ndarray) -> float:
        known = r.copy()
        known[fold] = np.nan
        return np.sum((propagate(precisions[alpha], known[:, None], 1e-4)[fold, 0] - r[fold]) ** 2)

    A = design(min(POSITIVE_GRID, key=base_error), 1e-10)
    by_fold = [(residuals(A, fold), fold) for fold in folds]
    alpha = min(POSITIVE_GRID, key=lambda alpha: sum(propagation_error(alpha, *pair) for pair in by_fold))
    r = residuals(A, labelled[:0])
    filled = np.linalg.lstsq(A[labelled], y[labelled])[0]
    return A @ filled + propagate(precisions[alpha], r[:, None], 1e-10)[:, 0]


def scores(truth: np.ndarray, hidden: np.ndarray, *predictions: np.ndarray) -> str:
    return "R² " + " and ".join(f"{1 - np.mean((p - truth)[hidden] ** 2) / truth.var():.4f}" for p in predictions)


def main() -> None:
    options, rng = parser(__doc__, [100_000]).parse_args(), np.random.default_rng(0)
    for size, kind in product(options.nodes, options.graphs):
        graph = GRAPHS[kind](size)
        X, hidden = rng.normal(size=(graph.num_nodes, 16)), rng.random(graph.num_nodes) < 0.7
        truth = gmrf.inference.smooth_features(graph, X @ rng.normal(size=16), 0.8)
        truth += gmrf.sampling.sample(gmrf.ResidualModel(graph, 0.8, 1.0))
        y = np.where(hidden, np.nan, truth)
        peer = partial(with_scipy, peer_adjacency(graph), X, y)
        race(f"{kind} {size:,}", partial(ours, graph, X, y), peer, partial(scores, truth, hidden))


if __name__ == "__main__":
    main()
