"""Time and peak memory to build a graph, learn α and β and propagate. The default is the size of ogbn-products."""

import argparse
import warnings
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
from scipy.special import softmax

import gmrf
from benchmarks.harness import peak_gib, skewed_edges, timed
from gmrf.inference import correct_and_smooth, label_propagation, smooth_features


def stage(name: str, job: Callable[[], Any], repeats: int = 1) -> Any:
    seconds, result = timed(job, repeats)
    print(f"{name:<26} {seconds:7.2f} s   peak {peak_gib():.2f} GiB", flush=True)
    return result


def first_and_warm(name: str, job: Callable[[], Any]) -> Any:
    stage(f"{name}, first", job)
    return stage(f"{name}, warm", job, 2)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=2_400_000)
    parser.add_argument("--edges", type=int, default=62_000_000)
    parser.add_argument("--classes", type=int, help="also run Correct & Smooth; ogbn-products has 47")
    options, rng = parser.parse_args(), np.random.default_rng(0)

    warnings.simplefilter("ignore", gmrf.GraphWarning)  # chance repeats a few pairs
    graph = stage("build", partial(gmrf.Graph.from_edges, skewed_edges(options.nodes, options.edges, rng)))
    field = stage("prepare and smooth", partial(smooth_features, graph, rng.normal(size=graph.num_nodes), 0.4))
    known = rng.random(graph.num_nodes) < 0.3
    y = np.where(known, field, np.nan)
    fit = first_and_warm("learn", partial(gmrf.learning.fit_correlation, graph, y))
    first_and_warm("propagate", partial(label_propagation, graph, y, fit.alpha))
    if options.classes:
        base = softmax(rng.standard_normal((graph.num_nodes, options.classes), np.float32), axis=1)
        classes = np.where(known, rng.integers(options.classes, size=graph.num_nodes), np.nan)
        first_and_warm("correct and smooth", lambda: correct_and_smooth(graph, base, classes, 0.8, 0.8).argmax(axis=1))
    print(f"{jax.local_devices()[0].device_kind}\n{graph!r}\n{fit}\n{fit.num_probes} probes × {fit.depth} steps")


if __name__ == "__main__":
    main()
