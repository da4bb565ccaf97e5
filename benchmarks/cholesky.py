"""Time a sparse factor of a known pattern beside CHOLMOD, and a log-determinant with its gradient beside sparsax.

python -m benchmarks.cholesky DATA
"""

import argparse
from itertools import count
from pathlib import Path

import jax
import numpy as np
import sparsax
from cvxopt import cholmod, spmatrix
from scipy import sparse

import gmrf
from benchmarks.harness import race, timed

CASES = [("spain_cancer", 1), ("heaton_satellite", 1), ("heaton_satellite", 2)]


def compare(name, A, repeats):
    seconds, pattern = timed(lambda: gmrf.CholeskyPattern(A))
    print(f"{name}: analysis {seconds:.2f} s")
    rows, columns, size = pattern.rows.astype(np.int32), pattern.columns.astype(np.int32), pattern.size
    lower = sparse.tril(A).tocoo()
    matrix = spmatrix(lower.data, lower.row.astype(int), lower.col.astype(int))
    symbolic = cholmod.symbolic(matrix)
    race("  factor, beside CHOLMOD", pattern.factor, lambda: cholmod.numeric(matrix, symbolic), lambda *_: "", repeats)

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
    race("  log-determinant under jit, beside sparsax", *map(job, functions), error, repeats)
    race("  with its gradient", *(job(jax.value_and_grad(f)) for f in functions), error, repeats if size < 10**4 else 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    data = parser.parse_args().data
    jax.config.update("jax_enable_x64", True)
    for name, order in CASES:
        graph = gmrf.read_graph(data / name / "edges.csv")
        A = sparse.diags_array(graph.degrees + 0.1) - graph.adjacency
        compare(f"{name}, order {order}", sparse.linalg.matrix_power(A, order), 20 if graph.num_nodes < 10**4 else 3)


if __name__ == "__main__":
    main()
