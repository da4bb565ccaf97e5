"""One draw of five attributes, beside CHOLMOD's factor and one draw on the stacked precision.

CHOLMOD's matrix is built outside its timings. Our "new graph" time includes all the work that is kept for a graph.
"""

from itertools import product

import cvxopt
import numpy as np
from cvxopt import cholmod
from scipy.sparse import diags_array, eye_array, kron, tril

import gmrf
from benchmarks.harness import GRAPHS, parser, peak_gib, peer_adjacency, timed
from gmrf.synthetic import random_model


def stacked_precision(model: gmrf.AttributeModel) -> cvxopt.spmatrix:
    N = diags_array((model.graph.degrees > 0) * 1.0) - peer_adjacency(model.graph)
    lower = tril(kron(model.H, eye_array(N.shape[0]), "csr") + kron(diags_array(model.h), N, "csr"), format="coo")
    return cvxopt.spmatrix(lower.data, lower.row.astype(int), lower.col.astype(int))


def cholmod_draw(precision: cvxopt.spmatrix) -> np.ndarray:
    factor = cholmod.symbolic(precision)
    cholmod.numeric(precision, factor)
    draw = cvxopt.matrix(np.random.default_rng(0).standard_normal(precision.size[0]))
    cholmod.solve(factor, draw, sys=5)  # Lᵀx = z
    cholmod.solve(factor, draw, sys=8)  # undo the permutation
    return np.array(draw)


def measure(kind: str, size: int, h0: float, with_peer: bool) -> str:
    model = random_model(GRAPHS[kind](size), 4, h0)

    def draw_on_new_graph() -> np.ndarray:
        graph = gmrf.Graph(model.graph.nodes, model.graph.adjacency)
        return gmrf.sampling.sample(gmrf.AttributeModel(graph, model.H, model.h))

    first, warm = (timed(lambda: gmrf.sampling.sample(model), repeats)[0] for repeats in (1, 3))
    row = f"first {first:6.2f} s  warm {warm:7.4f} s  peak {peak_gib():.2f} GiB"
    if not with_peer:
        return row
    fresh, precision = timed(draw_on_new_graph, 3)[0], stacked_precision(model)
    peer = timed(lambda: cholmod_draw(precision), 2)[0]
    return f"{row}  CHOLMOD {peer:.2f} s  {peer / warm:.0f}×  new graph {fresh:.4f} s  {peer / fresh:.0f}×"


def main() -> None:
    arguments = parser(__doc__, [50_000], ["map"])
    arguments.add_argument("--h0", type=float, nargs="+", default=[10])
    arguments.add_argument("--alone", action="store_true", help="without CHOLMOD, for sizes that it cannot reach")
    options = arguments.parse_args()
    for size, kind, h0 in product(options.nodes, options.graphs, options.h0):
        print(f"{kind} {size:,}, h₀ = {h0:g}:  {measure(kind, size, h0, not options.alone)}", flush=True)


if __name__ == "__main__":
    main()
