"""Time and peak memory to build a graph, learn α and β and propagate. The default is the size of ogbn-products."""

import argparse
import warnings

import numpy as np

import gmrf
from benchmarks.harness import peak_gib, timed


def skewed_edges(nodes: int, edges: int, rng: np.random.Generator) -> np.ndarray:
    """Pairs with heavy-tailed degrees and no locality, which is the hardest case for the cache."""
    pairs = np.empty((edges, 2), np.int64)
    for part in np.array_split(pairs, 20):
        part[:, 0] = nodes * rng.random(len(part)) ** 2
        part[:, 1] = (part[:, 0] + rng.integers(1, nodes, len(part))) % nodes
    return pairs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2_400_000)
    parser.add_argument("--edges", type=int, default=62_000_000)
    options, rng = parser.parse_args(), np.random.default_rng(0)
    pairs = skewed_edges(options.nodes, options.edges, rng)

    def stage(name: str, job):
        seconds, result = timed(job)
        print(f"{name:<26} {seconds:7.2f} s   peak {peak_gib():.2f} GiB", flush=True)
        return result

    warnings.simplefilter("ignore", gmrf.GraphWarning)  # chance repeats a few pairs
    graph = stage("build", lambda: gmrf.Graph.from_edges(pairs))
    field = stage(
        "prepare and smooth", lambda: gmrf.inference.smooth_features(graph, rng.normal(size=graph.num_nodes), 0.4)
    )
    y = np.where(rng.random(graph.num_nodes) < 0.3, field, np.nan)
    for state in ("first", "warm"):
        fit = stage(f"learn, {state}", lambda: gmrf.learning.fit_correlation(graph, y))
        stage(f"propagate, {state}", lambda fit=fit: gmrf.inference.label_propagation(graph, y, fit.alpha))
    print(f"{graph!r}\n{fit}\n{fit.num_probes} probes × {fit.depth} steps")


if __name__ == "__main__":
    main()
