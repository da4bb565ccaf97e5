"""The default estimators: fits on real data beside a GCN, and time and memory on large graphs.

Run one job to a process, since peak memory is the process's.
"""

import argparse
import time
from functools import partial
from pathlib import Path

import numpy as np
from sklearn.metrics import r2_score

import gmrf
from benchmarks.harness import GRAPHS, communities, peak_gib, race, timed
from inference import default_classifier, protocol


def county(data: Path) -> None:
    import torch
    from torch_geometric.nn import GCN

    graph, X, y = protocol.real_problem(data, "us_counties_2016", "election")
    train, test = protocol.split(len(y), seed=0)
    features, labels = (torch.tensor(table.to_numpy(np.float32)) for table in (X, y))
    edges = graph.to_pyg().edge_index

    def ours() -> np.ndarray:
        return gmrf.GraphRegressor().fit(graph, X, y.where(train)).predict().to_numpy()

    def gcn() -> np.ndarray:
        torch.manual_seed(0)
        network = GCN(X.shape[1], 32, 2, 1, cached=True)
        optimiser = torch.optim.Adam(network.parameters(), lr=0.01)
        for _ in range(500):
            optimiser.zero_grad()
            ((network(features, edges)[:, 0] - labels)[train] ** 2).mean().backward()
            optimiser.step()
        return network(features, edges)[:, 0].detach().numpy()

    def scores(*predictions: np.ndarray) -> str:
        return "R² " + " and ".join(f"{r2_score(y[test], values[test]):.3f}" for values in predictions)

    race("counties, beside 500 epochs of a GCN", ours, gcn, scores, repeats=2)


def classes(data: Path) -> None:
    """The first split of each real set, beside 200 epochs of a two-layer GCN of width 64."""
    for name in default_classifier.SETS:
        case = "50%" if name == "lastfm_asia" else "supplied"
        _race_gcn(name, next(default_classifier.splits(data / name, 1, case)))


def _race_gcn(name: str, split: default_classifier.Split) -> None:
    import torch
    from torch_geometric.nn import GCN

    graph, X, y = split.problem
    features = torch.tensor(np.ones((len(y), 1)) if X is None else X.toarray()).float()
    labels = torch.tensor(np.nan_to_num(y, nan=-1)).long()
    W = graph.adjacency  # PyG is several times as fast on a sparse matrix as on a list of edges
    edges = torch.sparse_csr_tensor(*map(torch.tensor, (W.indptr.astype(int), W.indices.astype(int), W.data))).float()

    def gcn() -> np.ndarray:
        torch.manual_seed(0)
        network = GCN(features.shape[1], 64, 2, int(labels.max()) + 1, dropout=0.5, cached=True)
        optimiser = torch.optim.Adam(network.parameters(), lr=0.01, weight_decay=5e-4)
        for _ in range(200):
            optimiser.zero_grad()
            torch.nn.functional.cross_entropy(network(features, edges), labels, ignore_index=-1).backward()
            optimiser.step()
        return network.eval()(features, edges).argmax(dim=1).numpy()

    def scores(*predictions: np.ndarray) -> str:
        return "accuracy " + " and ".join(f"{np.mean((found == split.y)[split.test]):.3f}" for found in predictions)

    race(name, lambda: gmrf.GraphClassifier().fit(graph, X, y).predict(), gcn, scores, repeats=1)


def regression(nodes: int, kind: str) -> None:
    """16 features and 30% labels. The outcome has linear and curved parts, a field and noise."""
    graph, rng = GRAPHS[kind](nodes), np.random.default_rng(0)
    X, noise = rng.normal(size=(graph.num_nodes, 16)), rng.normal(size=(2, graph.num_nodes))
    field = gmrf.inference.smooth_features(graph, noise[0], 0.95)
    y = X @ np.linspace(0.5, 0, 16) + np.sin(2 * X[:, 0]) * X[:, 1] + field / field.std() + 0.3 * noise[1]
    train, test = protocol.split(len(y), seed=0)
    seconds, fitted = timed(partial(gmrf.GraphRegressor().fit, graph, X, np.where(train, y, np.nan)))
    lower, upper = fitted.predict_interval()
    coverage = np.mean(((lower < y) & (y < upper))[test])
    report(fitted, seconds, f"R² {r2_score(y[test], fitted.predict()[test]):.3f}, coverage {coverage:.3f}")


def classification(nodes: int) -> None:
    """40 classes, 128 features and 54% labels, as in ogbn-arxiv."""
    (graph, truth), rng = communities(nodes, inside=0.3), np.random.default_rng(1)
    X = 0.15 * rng.normal(size=(40, 128))[truth] + rng.normal(size=(graph.num_nodes, 128))
    train = rng.random(graph.num_nodes) < 0.54
    seconds, fitted = timed(partial(gmrf.GraphClassifier().fit, graph, X, np.where(train, truth, np.nan)))
    report(fitted, seconds, f"accuracy {np.mean((fitted.predict() == truth)[~train]):.3f}")


def report(fitted: gmrf.GraphRegressor | gmrf.GraphClassifier, seconds: float, quality: str) -> None:
    facts = fitted.summary()
    print(
        f"{facts['nodes']:,} nodes, {facts['edges']:,} edges, {facts['route']}: {seconds:.0f} s "
        f"(CPU {time.process_time():.0f} s in all), peak {peak_gib():.1f} GiB, {quality}"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    jobs = parser.add_subparsers(required=True)
    parsers = {job: jobs.add_parser(job.__name__) for job in (county, classes, regression, classification)}
    for job in county, classes:
        parsers[job].add_argument("data", type=Path, help="the folder that holds the reference data sets")
    parsers[regression].add_argument("--nodes", type=int, default=1_000_000)
    parsers[regression].add_argument("--graph", dest="kind", choices=GRAPHS, default="map")
    parsers[classification].add_argument("--nodes", type=int, default=170_000)
    for job, options in parsers.items():
        options.set_defaults(job=job)
    arguments = vars(parser.parse_args())
    arguments.pop("job")(**arguments)


if __name__ == "__main__":
    main()
