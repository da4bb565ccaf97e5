"""What ten times the edges cost, feature by feature: warm times on a graph and on one ten times its size.

Commands run in this process, so that the fixed cost of starting Python does not flatter their ratios.
"""

import contextlib
import io
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import product
from pathlib import Path
from typing import Any

import jax
import numpy as np
import pandas as pd
from scipy.special import softmax

import gmrf
from benchmarks.harness import GRAPHS, parser, timed
from gmrf import cli, inference, learning, synthetic
from gmrf.distributions import GraphNormal

ENOUGH_SECONDS = 20  # a longer run hides its own compilation and the machine's noise, and is not repeated


@dataclass
class Case:
    """A graph with five attributes drawn on it. The last is the outcome, and is known at 30% of the nodes."""

    graph: gmrf.Graph
    folder: Path

    def __post_init__(self) -> None:
        rng, size = np.random.default_rng(0), self.graph.num_nodes
        self.model = synthetic.random_model(self.graph, 4, 10)
        self.A, self.known = gmrf.sampling.sample(self.model), rng.random(size) < 0.3
        self.X, self.y = self.A[:, :-1], np.where(self.known, self.A[:, -1], np.nan)
        self.wide = rng.normal(size=(size, 16))
        self.probabilities = softmax(self.wide, axis=1)
        self.classes = np.where(self.known, np.digitize(self.A[:, -1], np.quantile(self.A[:, -1], [0.3, 0.6])), np.nan)
        self.pairs = rng.permutation(self.graph.edges())

    @cached_property
    def files(self) -> tuple[Path, Path]:
        edges, nodes = self.folder / "edges.csv", self.folder / "nodes.csv"
        pd.DataFrame(self.pairs, columns=["source", "target"]).to_csv(edges, index=False)
        gmrf.write_table(pd.DataFrame(self.A, columns=list("abcdy")), nodes)
        return edges, nodes

    @cached_property
    def typed(self) -> gmrf.Graph:
        return gmrf.Graph.from_edges(self.pairs, types=np.arange(len(self.pairs)) % 2, nodes=self.graph.nodes)

    @cached_property
    def pieces(self) -> list[gmrf.Graph]:
        return [synthetic.barabasi_albert(50, 2 + seed % 2, seed) for seed in range(self.graph.num_nodes // 50)]

    @cached_property
    def likelihood(self) -> learning.MarginalLikelihood:
        return learning.MarginalLikelihood(self.graph, self.known)

    @cached_property
    def density_gradient(self) -> Any:
        return jax.jit(jax.grad(GraphNormal(self.graph, 0.9, 1.0).log_prob))

    def posterior(self) -> inference.Posterior:
        return inference.condition(self.model, np.column_stack([self.X, self.y]))

    def fit(self, estimator: Any, y: np.ndarray | None = None) -> Any:
        return estimator.fit(self.graph, self.X, self.y if y is None else y).predict()

    def command(self, *arguments: Any) -> None:
        with (
            tempfile.TemporaryDirectory() as folder,
            contextlib.chdir(folder),
            contextlib.redirect_stdout(io.StringIO()),
        ):
            if cli.main([*map(str, arguments), "--quiet"]):
                raise RuntimeError(f"gmrf {arguments[0]} failed.")


@jax.jit
def likelihood_gradient(likelihood: Any, residuals: jax.Array) -> Any:
    return jax.grad(likelihood, (0, 1))(residuals, 0.9, 1.0)


def network() -> Any:
    return gmrf.networks.GCN(max_steps=10)


FEATURES: dict[str, Callable[[Case], Any]] = {
    "from_edges": lambda c: gmrf.Graph.from_edges(c.pairs),
    "read_graph": lambda c: gmrf.read_graph(c.files[0]),
    "read_nodes": lambda c: gmrf.read_nodes(c.files[1]),
    "smooth_features": lambda c: inference.smooth_features(c.graph, c.wide, 0.9),
    "label_propagation": lambda c: inference.label_propagation(c.graph, c.y, 0.9),
    "correct_and_smooth": lambda c: inference.correct_and_smooth(c.graph, c.probabilities, c.classes, 0.8, 0.8),
    "sample": lambda c: gmrf.sampling.sample(c.model),
    "generate": lambda c: synthetic.generate(c.graph, homophily=0.05),
    "Posterior.mean": lambda c: c.posterior().mean,
    "Posterior.std": lambda c: c.posterior().std(),
    "fit_correlation": lambda c: learning.fit_correlation(c.graph, c.y),
    "edge_types": lambda c: learning.fit_correlation(c.typed, c.y),
    "log_determinant": lambda c: learning.log_determinant(c.graph, 0.9),
    "MarginalLikelihood": lambda c: learning.MarginalLikelihood(c.graph, c.known),
    "likelihood_gradient": lambda c: jax.block_until_ready(likelihood_gradient(c.likelihood, c.A[:, -1])),
    "GraphNormal": lambda c: c.density_gradient(c.A[:, -1]).block_until_ready(),
    "fit_attributes": lambda c: learning.fit_attributes(c.graph, c.A),
    "log_likelihood": lambda c: learning.log_likelihood(c.model, c.A),
    "expected_r2": lambda c: learning.expected_r2(c.model),
    "LabelPropagation": lambda c: c.fit(gmrf.LabelPropagation()),
    "ResidualPropagation": lambda c: c.fit(gmrf.ResidualPropagation(gmrf.LinearGraphConvolution())),
    "CorrectAndSmooth": lambda c: c.fit(gmrf.CorrectAndSmooth(), c.classes),
    "GCN": lambda c: c.fit(network()),
    "joint": lambda c: c.fit(gmrf.ResidualPropagation(network(), joint=True)),
    "GraphRegressor": lambda c: c.fit(gmrf.GraphRegressor()),
    "GraphClassifier": lambda c: c.fit(gmrf.GraphClassifier(), c.classes),
    "LinkPredictor": lambda c: gmrf.LinkPredictor().fit(c.graph).score_pairs(c.pairs[::10]),
    "colour_refinement": lambda c: gmrf.tasks.colour_refinement(c.graph),
    "WholeGraphClassifier": lambda c: gmrf.WholeGraphClassifier().fit(c.pieces, None, np.arange(len(c.pieces)) % 2),
    "gmrf-generate": lambda c: c.command("generate", "data", "--edges", c.files[0], "--homophily", 0.05),
    "gmrf-compare": lambda c: c.command("compare", *c.files, "--target", "y", "--methods", "LP,LR", "--splits", 1),
    "gmrf-fit-model": lambda c: c.command("fit-model", *c.files),
    "gmrf-links": lambda c: c.command("links", c.files[0]),
}


def warm_seconds(job: Callable[[], Any], clock: Callable[[], float]) -> float:
    first = timed(job, clock=clock)[0]
    return first if first > ENOUGH_SECONDS else timed(job, int(np.clip(3 / first, 1, 5)), clock)[0]


def main() -> None:
    arguments = parser(__doc__, [30_000], ["map", "power-law"])
    arguments.add_argument("--features", nargs="+", choices=FEATURES, default=list(FEATURES))
    arguments.add_argument("--cpu", action="store_true", help="count CPU time, not the time on the wall")
    options = arguments.parse_args()
    clock = time.process_time if options.cpu else time.perf_counter
    for size, kind in product(options.nodes, options.graphs):
        with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
            cases = Case(GRAPHS[kind](size), Path(first)), Case(GRAPHS[kind](10 * size), Path(second))
            for name in options.features:
                if name == "likelihood_gradient":
                    jax.block_until_ready([case.likelihood for case in cases])  # prepared outside the timing
                small, large = (warm_seconds(partial(FEATURES[name], case), clock) for case in cases)
                print(f"{kind} {size:,}: {name:<20} {small:7.3f} s {large:7.2f} s {large / small:5.1f}×", flush=True)


if __name__ == "__main__":
    main()
