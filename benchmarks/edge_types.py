"""Learning one α for each edge type, beside one α for the same edges and labels, in CPU seconds."""

from functools import partial
from itertools import product

import numpy as np

import gmrf
from benchmarks.harness import GRAPHS, cpu_timed, parser


def main() -> None:
    arguments = parser(__doc__, [200_000], ["map", "grid", "power-law"])
    arguments.add_argument("--alphas", nargs="+", default=["0.9,0.5", "0.8,-0.6", "0.99,0.95"], help="one a type")
    arguments.add_argument("--labelled", type=float, nargs="+", default=[0.3], help="shares of nodes")
    options = arguments.parse_args()
    for size, kind in product(options.nodes, options.graphs):
        plain = GRAPHS[kind](size)
        for listed, share in product(options.alphas, options.labelled):
            rng, alphas = np.random.default_rng(0), list(map(float, listed.split(",")))
            types = rng.integers(len(alphas), size=plain.num_edges)
            typed = gmrf.Graph.from_edges(plain.edges(), types=types, nodes=plain.nodes)
            field = gmrf.sampling.sample(gmrf.ResidualModel(typed, dict(enumerate(alphas)), 1.0))
            residuals = np.where(rng.random(plain.num_nodes) < share, field, np.nan)
            (one, _), (each, fit) = (
                cpu_timed(partial(gmrf.learning.fit_correlation, graph, residuals), 3) for graph in (plain, typed)
            )
            found = ", ".join(
                f"{fit.alpha[t]:.4f} ± {fit.alpha_se[t]:.4f} (probes: {fit.alpha_monte_carlo_error[t]:.4f})"
                for t in range(len(alphas))
            )
            print(f"{kind} {size:,}, α = {listed}, {share:.0%}: {one:.2f} s, {each:.2f} s, {each / one:.1f}×  {found}")


if __name__ == "__main__":
    main()
