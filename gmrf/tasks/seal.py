"""SEAL (Zhang and Chen, 2018): a graph network that judges each pair by its enclosing subgraph."""

from dataclasses import dataclass

import numpy as np

from gmrf.graph import Graph
from gmrf.networks.training import Schedule, with_weights
from gmrf.tasks.batches import fit_weights, graph_labels, outputs
from gmrf.tasks.readouts import PairReadout
from gmrf.tasks.subgraphs import NUM_FEATURES, enclosing_subgraphs

DEPTH, WIDTH = 3, 32
SCHEDULE = Schedule(learning_rate=0.003, weight_decay=1e-4, max_steps=5000, patience=500, check_every=50)
PAIRS_AT_ONCE = 8192


@dataclass(frozen=True)
class Seal:
    hops: int
    max_nodes: int
    seed: int

    def fit(self, graph: Graph, pairs: np.ndarray, is_edge: np.ndarray) -> list[np.ndarray]:
        """The weights for `scores`."""
        subgraphs = enclosing_subgraphs(graph, pairs, self.hops, self.max_nodes)
        return fit_weights(self._network(), subgraphs, graph_labels(is_edge, "classification"), SCHEDULE, self.seed)

    def scores(self, graph: Graph, pairs: np.ndarray, weights: list[np.ndarray]) -> np.ndarray:
        """(pairs,) log-odds of an edge, were edges and non-edges equally common."""
        network, turns = (
            with_weights(self._network(), weights),
            np.array_split(pairs, -(-len(pairs) // PAIRS_AT_ONCE)),
        )
        logits = [outputs(network, enclosing_subgraphs(graph, turn, self.hops, self.max_nodes)) for turn in turns]
        return np.concatenate(logits) @ [-1, 1]

    def _network(self) -> PairReadout:
        return PairReadout(NUM_FEATURES, DEPTH, WIDTH, np.random.default_rng(self.seed))
