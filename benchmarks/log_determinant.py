"""log det(I − 0.9 S) to a standard error of 0.1%, beside imate and matfree.

The peers get float32 and 10 Lanczos steps, which is just enough. They are timed on 32 probes, and the time is
scaled to the number of probes that their own spread shows them to need.
"""

from functools import partial
from itertools import product

import imate
import jax
import numpy as np
from jax.experimental.sparse import BCSR
from matfree import decomp, funm
from scipy.sparse import csr_matrix, eye_array

from benchmarks.harness import GRAPHS, parser, peer_adjacency, timed
from gmrf.learning import log_determinant

ALPHA, PROBES, DEPTH = 0.9, 32, 10


def with_imate(matrix: csr_matrix) -> np.ndarray:
    options = {"min_num_samples": PROBES, "max_num_samples": PROBES, "lanczos_degree": DEPTH, "orthogonalize": 0}
    return imate.logdet(matrix, method="slq", return_info=True, **options)[1]["convergence"]["samples"].ravel()


@jax.jit
def with_matfree(matrix: BCSR) -> jax.Array:
    integrand = funm.monte_carlo_funm_sym_logdet(decomp.tridiag_sym(DEPTH, reortho="none"))
    probes = jax.random.rademacher(jax.random.key(0), (PROBES, matrix.shape[0]), "float32")
    return jax.lax.map(partial(integrand, matrix.__matmul__), probes)


def main() -> None:
    options = parser(__doc__, [100_000]).parse_args()
    for size, kind in product(options.nodes, options.graphs):
        graph = GRAPHS[kind](size)
        matrix = csr_matrix(eye_array(graph.num_nodes) - ALPHA * peer_adjacency(graph), dtype=np.float32)
        seconds, (value, error) = timed(partial(log_determinant, graph, ALPHA), 2)
        line = f"{kind} {size:,}: {value:.0f} ± {error:.0f} in {seconds:.2f} s"
        on_device = BCSR.from_scipy_sparse(matrix)
        for name, peer in [("imate", partial(with_imate, matrix)), ("matfree", partial(with_matfree, on_device))]:
            theirs, samples = timed(lambda peer=peer: np.asarray(peer()), 2)
            needed = (samples.std(ddof=1) / (1e-3 * value)) ** 2
            ratio = theirs * needed / PROBES / seconds
            line += f"; {name} {samples.mean():.0f}, needs {needed:.0f} probes: {ratio:.1f}×"
        print(line, flush=True)


if __name__ == "__main__":
    main()
