"""Check JAX's default device: time each job on it, verify the answer on the host, and print a table.

The exit status is 1 if any answer is wrong. The default sizes are those of ogbn-products and of a large map.
"""

import argparse
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import numpy as np
import pandas as pd
from scipy.special import softmax

import gmrf
from benchmarks.harness import GRAPHS, device_peak_gib, peer_adjacency, skewed_edges, timed
from gmrf.inference import condition, correct_and_smooth, label_propagation
from gmrf.learning import fit_correlation

ALPHA, NOISE = 0.8, 0.5


class Job(NamedTuple):
    """`error` takes what `run` returns to the `measure`, which may be at most `limit`."""

    name: str
    run: Callable[[], Any]
    measure: str
    error: Callable[[Any], float]
    limit: float


def on_a_network(graph: gmrf.Graph, classes: int, rng: np.random.Generator) -> Iterator[Job]:
    S, size, model = peer_adjacency(graph), graph.num_nodes, gmrf.ResidualModel(graph, ALPHA, 1.0)

    def energy(draw: np.ndarray) -> float:
        return abs(draw @ (draw - ALPHA * (S @ draw)) - size) / np.sqrt(2 * size)

    yield Job("sample", lambda: gmrf.sampling.sample(model), "z of its energy", energy, 5)
    known = rng.random(size) < 0.3
    y = np.where(known, gmrf.sampling.sample(model), np.nan)

    def residual(filled: np.ndarray) -> float:
        pull = ALPHA * (S @ np.nan_to_num(y))
        return np.linalg.norm((filled - ALPHA * (S @ filled))[~known]) / np.linalg.norm(pull[~known])

    yield Job("label_propagation", lambda: label_propagation(graph, y, ALPHA), "residual", residual, 1e-8)
    learn = partial(fit_correlation, graph, y, "stochastic")
    yield Job("fit_correlation", learn, "z of α", lambda fit: abs(fit.alpha - ALPHA) / fit.alpha_se, 5)

    base, truth = softmax(rng.standard_normal((size, classes), np.float32), axis=1), rng.integers(classes, size=size)

    def unsmoothed(scores: np.ndarray) -> float:
        """Before smoothing, labelled rows were one-hot, and the others had moved by the mean error of a label."""
        rows = np.flatnonzero(graph.degrees > 0)[-10_000:]
        before, seen = (scores[rows] - ALPHA * (S[rows] @ scores)) / (1 - ALPHA), known[rows]
        moved, wanted = abs(before - base[rows]).sum(axis=1)[~seen], 2 * (1 - base[known, truth[known]].mean())
        return max(abs(before[seen] - np.eye(classes)[truth[rows][seen]]).max(), abs(np.median(moved) - wanted))

    both = partial(correct_and_smooth, graph, base, np.where(known, truth, np.nan), ALPHA, ALPHA)
    yield Job(f"correct_and_smooth, {classes} classes", both, "error before smoothing", unsmoothed, 1e-3)


def on_a_map(graph: gmrf.Graph, rng: np.random.Generator) -> Iterator[Job]:
    size, model = graph.num_nodes, gmrf.ResidualModel(graph, ALPHA, 1.0)
    field, known, X = gmrf.sampling.sample(model), rng.random(size) < 0.3, rng.normal(size=(size, 16))
    exact, noisy = (np.where(known, field + noise * rng.normal(size=size), np.nan) for noise in (0, NOISE))
    errors = (label_propagation(graph, exact, ALPHA) - field)[~known]

    def miscalibration(std: np.ndarray) -> float:
        return abs(np.std(errors / std[~known]) - 1)

    std = partial(condition(model, exact).std, "stochastic")
    yield Job("Posterior.std", std, "miscalibration", miscalibration, 0.05)
    latent, table = gmrf.LatentModel(gmrf.terms.Field(graph, alpha=ALPHA)), pd.DataFrame({"y": noisy})

    def fit() -> pd.Series:
        return latent.fit(table, "y", noise_std=NOISE, method="matrix-free").parameters.loc["Field.std"]

    yield Job("LatentModel, matrix-free", fit, "z of std", lambda row: abs(row["mean"] - 1) / row["std"], 5)

    def excess(predicted: np.ndarray) -> float:
        return np.std((predicted - field - X[:, 0])[~known]) / np.std(errors) - 1

    def regress() -> np.ndarray:
        return gmrf.GraphRegressor().fit(graph, X, exact + X[:, 0]).predict()

    yield Job("GraphRegressor", regress, "error over the oracle's", excess, 0.05)


def passes(job: Job, graph: gmrf.Graph) -> bool:
    first, (warm, result) = timed(job.run)[0], timed(job.run)
    error, peak = job.error(result), device_peak_gib()
    verdict = f"{job.measure} {error:.1g}: {'right' if error <= job.limit else 'WRONG'}"
    cells = job.name, f"{graph.num_nodes:,}", f"{graph.num_edges:,}", f"{first:.2f}", f"{warm:.2f}"
    print("|", " | ".join([*cells, f"{peak:.1f}" if peak else "", verdict]), "|", flush=True)
    return bool(error <= job.limit)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2_400_000)
    parser.add_argument("--edges", type=int, default=62_000_000)
    parser.add_argument("--classes", type=int, default=47)
    parser.add_argument("--map-nodes", type=int, default=1_000_000)
    options, rng = parser.parse_args(), np.random.default_rng(0)

    warnings.simplefilter("ignore", gmrf.GraphWarning)  # chance repeats a few pairs
    print(f"{jax.local_devices()[0].device_kind}, JAX {jax.__version__}\n")
    print("| Job | Nodes | Edges | First, s | Warm, s | Device's peak so far, GiB | Check |\n|" + " --- |" * 7)
    graph = gmrf.Graph.from_edges(skewed_edges(options.nodes, options.edges, rng))
    verdicts = [passes(job, graph) for job in on_a_network(graph, options.classes, rng)]
    graph = GRAPHS["map"](options.map_nodes)
    verdicts += [passes(job, graph) for job in on_a_map(graph, rng)]
    sys.exit(not all(verdicts))


if __name__ == "__main__":
    main()
