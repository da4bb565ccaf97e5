"""The sparse product in float32, as a share of the memory bandwidth that a threaded y += a·x reaches.

The bytes counted are the least that a product must move: the matrix, the input and the output, once each.
"""

from functools import partial
from itertools import product
from typing import Any

import jax
import jax.numpy as jnp

from benchmarks.harness import GRAPHS, cpu_timed, parser
from gmrf.graph.operators import normalized_adjacency

STEPS = 20


def seconds_a_step(step: Any, *arguments: Any) -> float:
    loop = jax.jit(lambda fixed, x: jax.lax.fori_loop(0, STEPS, lambda _, x: step(fixed, x), x, unroll=2))
    return cpu_timed(lambda: loop(*arguments).block_until_ready(), 4)[0] / STEPS


def main() -> None:
    options, ones = parser(__doc__, [1_000_000]).parse_args(), partial(jnp.ones, dtype=jnp.float32)
    bandwidth = 12 * 2**25 / seconds_a_step(lambda x, y: y + 0.5 * x, ones(2**25), ones(2**25))
    print(f"bandwidth {bandwidth / 1e9:.1f} GB/s")
    for size, kind in product(options.nodes, options.graphs):
        graph = GRAPHS[kind](size)
        S = normalized_adjacency(graph).matrix
        for columns in (1, 16):
            seconds = seconds_a_step(lambda S, x: S @ x, S, ones((S.shape[0], columns)))
            moved = 8 * graph.adjacency.nnz + graph.num_nodes * (4 + 8 * columns)
            print(f"{kind} {size:,}, {columns} columns: {1e3 * seconds:.1f} ms, {moved / seconds / bandwidth:.0%}")


if __name__ == "__main__":
    main()
