"""Smoothing and label propagation beside SciPy's CSR and `cg`, at the same tolerance.

SciPy's I − αS is built outside its timings; only the cut to the unlabelled block is counted.
"""

from functools import partial
from itertools import product

import numpy as np
from scipy.sparse import csr_array, eye_array
from scipy.sparse.linalg import cg

from benchmarks.harness import GRAPHS, parser, peer_adjacency, race, relative_error
from gmrf.inference import label_propagation, smooth_features

ALPHA, RTOL = 0.9, 1e-8


def solve(matrix: csr_array, rhs: np.ndarray, rtol: float = RTOL) -> np.ndarray:
    return np.column_stack([cg(matrix, column, rtol=rtol)[0] for column in np.ascontiguousarray(rhs.T)])


def propagate(precision: csr_array, y: np.ndarray, rtol: float = RTOL) -> np.ndarray:
    hidden, filled = np.isnan(y[:, 0]), y.copy()
    rows = precision[hidden]
    filled[hidden] = solve(rows[:, hidden], -(rows @ np.nan_to_num(y)), rtol)
    return filled


def main() -> None:
    options, rng = parser(__doc__, [100_000]).parse_args(), np.random.default_rng(0)
    for size, kind in product(options.nodes, options.graphs):
        graph = GRAPHS[kind](size)
        precision = csr_array(eye_array(graph.num_nodes) - ALPHA * peer_adjacency(graph))
        for columns, repeats in ((1, 8 if size < 500_000 else 2), (16, 1)):
            X = rng.normal(size=(graph.num_nodes, columns))
            y = np.where(rng.random((graph.num_nodes, 1)) < 0.3, X, np.nan)
            scaled = np.where(graph.degrees[:, None] > 0, 1 - ALPHA, 1) * X
            for name, ours, peer in [
                ("smooth", partial(smooth_features, graph, X), partial(solve, precision, scaled)),
                ("propagate", partial(label_propagation, graph, y), partial(propagate, precision, y)),
            ]:
                race(
                    f"{kind} {size:,}: {name} {columns}", partial(ours, ALPHA, rtol=RTOL), peer, relative_error, repeats
                )


if __name__ == "__main__":
    main()
