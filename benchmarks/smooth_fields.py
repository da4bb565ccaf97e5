"""Solves at α near 1, beside SciPy's `cg`, PyAMG, our sparse factor and our own plain CG, all to a residual of 1e-8.

Times are CPU seconds. "first" counts building the hierarchy but not compiling, and PyAMG and the factor count
their set-up too. SciPy's I − αS is built outside every timing.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from unittest.mock import patch

import numpy as np
import pyamg
from scipy.sparse import csr_array, eye_array, triu

import gmrf
from benchmarks.harness import GRAPHS, cpu_timed, parser, peer_adjacency
from benchmarks.propagation import RTOL, solve
from gmrf.graph import smooth_fields
from gmrf.linalg.cholesky import cholesky


def weighted_map(size: int) -> gmrf.Graph:
    """Weights that span four orders of magnitude, with a tenth of the edges and so a few nodes cut out."""
    W, rng = triu(GRAPHS["map"](size).adjacency), np.random.default_rng(0)
    W.data = 10 ** rng.uniform(-2, 2, W.nnz) * (rng.random(W.nnz) > 0.1)
    return gmrf.Graph.from_adjacency(W + W.T)


KINDS = GRAPHS | {"weighted-map": weighted_map, "hubs": gmrf.synthetic.spatial_power_law}


def by_pyamg(matrix: csr_array, rhs: np.ndarray, roots: np.ndarray) -> np.ndarray:
    matrix = csr_array((matrix.data, matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)))
    return pyamg.smoothed_aggregation_solver(matrix, B=roots[:, None]).solve(rhs, tol=RTOL, accel="cg", maxiter=1000)


def compare(graph: gmrf.Graph, alpha: float, share: float, peers: list[str]) -> str:
    """Smoothing, or label propagation if a `share` of the nodes is labelled."""
    rng = np.random.default_rng(0)
    x, hidden = rng.normal(size=graph.num_nodes), rng.random(graph.num_nodes) >= share
    rows = csr_array(eye_array(graph.num_nodes) - alpha * peer_adjacency(graph))[hidden]
    if share:
        ours = partial(gmrf.inference.label_propagation, graph, np.where(hidden, np.nan, x), alpha, rtol=RTOL)
        matrix, rhs = rows[:, hidden], -(rows @ (x * ~hidden))
    else:
        ours = partial(gmrf.inference.smooth_features, graph, x, alpha, rtol=RTOL)
        matrix, rhs = rows, np.where(graph.degrees > 0, 1 - alpha, 1) * x

    def residual(solution: np.ndarray) -> str:
        return f"{np.linalg.norm(matrix @ solution.ravel() - rhs) / np.linalg.norm(rhs):.0e}"

    ours()
    smooth_fields._hierarchies.clear()
    first, (warm, solution) = cpu_timed(ours)[0], cpu_timed(ours, 3)
    with patch.object(smooth_fields, "MIN_WORK", np.inf):
        plain = cpu_timed(ours, 2)[0]
    line = f"first {first:.2f} s  warm {warm:.2f} s ({residual(solution[hidden])})  plain {plain / warm:.1f}×"
    jobs: dict[str, Callable[[], np.ndarray]] = {
        "cg": lambda: solve(matrix, rhs[:, None]),
        "pyamg": lambda: by_pyamg(matrix, rhs, np.sqrt(graph.degrees[hidden])),
        "factor": lambda: cholesky(matrix).solve(rhs),
    }
    for name in peers:
        seconds, solution = cpu_timed(jobs[name])
        line += f"  {name} {seconds / warm:.1f}× ({residual(solution)})"
    return line


def main() -> None:
    arguments = parser(__doc__, [1_000_000], ["map"], KINDS)
    arguments.add_argument("--alphas", type=float, nargs="+", default=[0.999])
    arguments.add_argument("--labelled", type=float, nargs="+", default=[0.0], help="shares of nodes; 0 smooths")
    arguments.add_argument("--peers", nargs="*", choices=["cg", "pyamg", "factor"], default=["cg", "pyamg", "factor"])
    options = arguments.parse_args()
    for size, kind in product(options.nodes, options.graphs):
        graph = KINDS[kind](size)
        for alpha, share in product(options.alphas, options.labelled):
            line = compare(graph, alpha, share, options.peers)
            print(f"{kind} {size:,}, α = {alpha}, {share:.2%} labelled: {line}", flush=True)


if __name__ == "__main__":
    main()
