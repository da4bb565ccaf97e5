"""Which pairs of nodes are likely to be joined."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator
from sklearn.metrics import roc_auc_score
from sklearn.utils.validation import check_is_fitted

from gmrf.checks import check_counts, checked_choice
from gmrf.graph import Graph, build
from gmrf.graph.coupling import single_alpha
from gmrf.graph.ids import as_ids, locate
from gmrf.graph.operators import normalized_adjacency
from gmrf.tasks import global_scores
from gmrf.tasks.combined_scores import combined_scores, fit_combination
from gmrf.tasks.edge_splits import draw_non_edges, two_sides
from gmrf.tasks.local_scores import LOCAL_SCORES, local_scores
from gmrf.tasks.seal import Seal

METHODS = ("auto", "seal", "common_neighbours", "adamic_adar", "katz", "covariance", "partial_correlation")
SHORTLIST = 1000


@dataclass(repr=False, eq=False)
class LinkPredictor(BaseEstimator):
    """Scores pairs of nodes by the graph's structure, and suggests new edges.

    Args:
        method: "auto", which learns to combine cheap local scores; "seal"; "common_neighbours", "adamic_adar"
            or "katz"; or "covariance" or "partial_correlation" under (I − αS)⁻¹. Only the last two use weights.
        alpha: the field's α.
        max_edges: how many edges, with as many non-edges, "auto" and "seal" learn from.
        hops, max_nodes: the radius of SEAL's subgraphs, and the most nodes that one keeps.
    """

    method: str = "auto"
    alpha: float = 0.9
    max_edges: int = 4000
    hops: int = 2
    max_nodes: int = 48
    seed: int = 0

    def fit(self, graph: Graph) -> Self:
        """A method that learns sees each of its example edges as if it were missing from the graph."""
        normalized_adjacency(graph)
        checked_choice("method", self.method, METHODS)
        check_counts(max_edges=self.max_edges, hops=self.hops, max_nodes=self.max_nodes)
        single_alpha(graph, self.alpha)
        if self.method in ("auto", "seal"):
            learn = fit_combination if self.method == "auto" else self._seal().fit
            self.weights_ = learn(graph, *self._examples(graph))
        self.graph_ = graph
        return self

    def score_pairs(self, pairs: Any) -> np.ndarray:
        """(pairs,) scores for (pairs, 2) ids. Higher is likelier; "auto" and "seal" give log-odds."""
        check_is_fitted(self, "graph_")
        positions = build.number_edges(build.endpoints(pairs), self.graph_.nodes, "the pairs")[1]
        if (loops := positions[:, 0] == positions[:, 1]).any():
            raise ValueError(f"Row {loops.argmax()} of the pairs joins a node to itself.")
        return self._scores(positions)

    def auc(self, edges: Any, non_edges: Any) -> float:
        """The chance that one of the (pairs, 2) `edges` scores above one of the `non_edges`."""
        positive, negative = self.score_pairs(edges), self.score_pairs(non_edges)
        return float(roc_auc_score(np.repeat([1, 0], [len(positive), len(negative)]), np.r_[positive, negative]))

    def suggest(self, node: Any, k: int = 10) -> pd.Series:
        """The scores of the k likeliest new neighbours of `node`, by id, best first.

        The methods that work pair by pair rank the thousand nodes that a random walk from `node` reaches best.
        """
        check_is_fitted(self, "graph_")
        check_counts(k=k)
        graph = self.graph_
        (source,) = locate(graph.nodes, as_ids([node]), "the request", "the graph")
        is_new = graph.adjacency[[source]].toarray()[0] == 0
        is_new[source] = False
        pairs = np.column_stack([np.full(is_new.sum(), source), np.flatnonzero(is_new)])
        if self.method in ("auto", "seal", "partial_correlation") and len(pairs) > max(SHORTLIST, k):
            degrees = graph.degrees[pairs[:, 1]]
            reach = global_scores.covariance(graph, pairs, 0.5) * np.sqrt(degrees)
            pairs = pairs[np.lexsort([-degrees, -reach])[: max(SHORTLIST, k)]]
        scores = self._scores(pairs)
        best = np.argsort(-scores, kind="stable")[:k]
        return pd.Series(scores[best], graph.nodes[pairs[best, 1]], name="score")

    def _examples(self, graph: Graph) -> tuple[np.ndarray, np.ndarray]:
        if not graph.num_edges:
            raise ValueError("The graph has no edges to learn from.")
        rng = np.random.default_rng(self.seed)
        edges = graph.edges()[rng.choice(graph.num_edges, min(graph.num_edges, self.max_edges), replace=False)]
        sides = two_sides(graph)
        pairs = np.concatenate([edges, draw_non_edges(graph, len(edges), rng, sides)])
        if sides is not None:  # a few from anywhere teach it that pairs on one side are never joined
            pairs = np.concatenate([pairs, draw_non_edges(graph, len(edges) // 4, rng)])
        return pairs, np.arange(len(pairs)) < len(edges)

    def _seal(self) -> Seal:
        return Seal(self.hops, self.max_nodes, self.seed)

    def _scores(self, pairs: np.ndarray) -> np.ndarray:
        if not len(pairs):
            return np.empty(0)
        match self.method:
            case "auto":
                return combined_scores(self.graph_, pairs, self.weights_)
            case "seal":
                return self._seal().scores(self.graph_, pairs, self.weights_)
            case "katz":
                return global_scores.katz(self.graph_, pairs)
            case "covariance":
                return global_scores.covariance(self.graph_, pairs, self.alpha)
            case "partial_correlation":
                return global_scores.partial_correlation(self.graph_, pairs, self.alpha)
            case _:
                return local_scores(self.graph_, pairs, reach=2)[:, LOCAL_SCORES.index(self.method)]
