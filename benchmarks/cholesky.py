"""Time a sparse factor of a known pattern beside CHOLMOD, and a log-determinant with its gradient beside sparsax.

python -m benchmarks.cholesky DATA cholmod|sparsax

One peer at a time, as each brings its own SuiteSparse, and CHOLMOD is three times as slow once both are loaded.
"""

import argparse
from functools import partial
from itertools import count
from pathlib import Path

import jax
import numpy as np
from scipy import sparse

import gmrf
from benchmarks.harness import race, timed

CASES = [("spain_cancer", 1), ("heaton_satellite", 1), ("heaton_satellite", 2)]


def beside_cholmod(pattern, A, repeats):
    from cvxopt import cholmod, spmatrix

    lower = sparse.tril(A).tocoo()
    matrix = spmatrix(lower.data, lower.row.astype(int), lower.col.astype(int))
    seconds, symbolic = timed(lambda: cholmod.symbolic(matrix))
    race(
        "  factor",
        pattern.factor,
        lambda: cholmod.numeric(matrix, symbolic),
        lambda *_: f"its analysis {seconds:.2f} s",
        repeats,
    )


def beside_sparsax(pattern, A, repeats):
    import sparsax

    rows, columns, size = pattern.rows.astype(np.int32), pattern.columns.astype(np.int32), pattern.size

    def job(function):
        """New values each time, or sparsax would hand back the factor that it has kept."""
        jitted, calls = jax.jit(function), count()
        jitted(pattern.values * 2)
        return lambda: jax.block_until_ready(jitted(pattern.values * (1 + 1e-13 * next(calls))))

    def error(ours, theirs):
        return f"differ by {abs(jax.tree.leaves(ours)[0] / jax.tree.leaves(theirs)[0] - 1):.0e}"

    functions = (
        lambda values: pattern.factor(values).log_det,
        lambda values: sparsax.logdet(rows, columns, values, size),
    )
    race("  log-determinant under jit", *map(job, functions), error, repeats)
    race("  with its gradient", *(job(jax.value_and_grad(f)) for f in functions), error, repeats if size < 10**4 else 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("peer", choices=["cholmod", "sparsax"])
    arguments = parser.parse_args()
    beside = beside_cholmod if arguments.peer == "cholmod" else beside_sparsax
    jax.config.update("jax_enable_x64", True)
    for name, order in CASES:
        graph = gmrf.read_graph(arguments.data / name / "edges.csv")
        A = sparse.linalg.matrix_power(sparse.diags_array(graph.degrees + 0.1) - graph.adjacency, order)
        seconds, pattern = timed(partial(gmrf.CholeskyPattern, A), 2)
        print(f"{name}, order {order}: analysis {seconds:.2f} s")
        beside(pattern, A, 20 if graph.num_nodes < 10**4 else 3)


if __name__ == "__main__":
    main()
