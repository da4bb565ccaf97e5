"""All that the attribute model's likelihood needs from the data, and its expectation where cells are missing."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, diags_array

from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency
from gmrf.inference.conditioning import Posterior
from gmrf.inference.hidden import HiddenCells
from gmrf.latent.noise import incidences, precision_noise, random_key


class Statistics(NamedTuple):
    """Of a (nodes, q) table A, divided by the number of nodes. They are linear, so draws are averaged."""

    mean: np.ndarray  # 1ᵀA
    slope: np.ndarray  # 1ᵀNA, which is not zero where degrees vary
    scatter: np.ndarray  # AᵀA
    roughness: np.ndarray  # diag(AᵀNA)

    def about(self, centre: np.ndarray, bend: float) -> tuple[np.ndarray, np.ndarray]:
        """The scatter and the roughness of A − centre, where `bend` is 1ᵀN1 / nodes."""
        offset = self.mean - centre
        scatter = self.scatter - np.outer(self.mean, self.mean) + np.outer(offset, offset)
        return scatter, self.roughness - 2 * centre * self.slope + bend * centre**2


class Summariser:
    """Takes the statistics of tables on one graph."""

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._N = csr_array(diags_array((graph.degrees > 0) * 1.0) - normalized_adjacency(graph).to_scipy())
        self.bend = max(float(self._N.sum()) / graph.num_nodes, 0.0)

    def complete(self, A: np.ndarray) -> Statistics:
        NA = self._N @ A
        return Statistics(A.mean(axis=0), NA.mean(axis=0), A.T @ A / len(A), np.einsum("nq,nq->q", A, NA) / len(A))

    def expected(self, posterior: Posterior, num_draws: int, seed: int) -> Statistics:
        """The expectation given the known cells: exact if `num_draws` is 0."""
        filled = self.complete(posterior.model.mean + posterior.deviations)
        if posterior.hidden is None:
            return filled
        if num_draws:
            scatter, roughness = self._simulated_spread(posterior, posterior.hidden, num_draws, seed)
        else:
            scatter, roughness = self._exact_spread(posterior.hidden)
        return filled._replace(scatter=filled.scatter + scatter, roughness=filled.roughness + roughness)

    def _exact_spread(self, hidden: HiddenCells) -> tuple[np.ndarray, np.ndarray]:
        """From the covariances of hidden cells, summed within nodes with edges, within islands, and along edges."""
        (size, width), columns = hidden.mask.shape, hidden.columns
        connected, islands, across = hidden.factored.traces().reshape(3, width, width) / size
        scatter, roughness = np.zeros((len(columns),) * 2), np.zeros(len(columns))
        scatter[np.ix_(columns, columns)], roughness[columns] = connected + islands, (connected - across).diagonal()
        return scatter, roughness

    def _simulated_spread(
        self, posterior: Posterior, hidden: HiddenCells, num_draws: int, seed: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """From draws that are a smooth function of the model, so that the iteration has a fixed point."""
        graph, unknown, rng = self._graph, posterior.unknown, np.random.default_rng(seed)
        root_H = np.linalg.cholesky(posterior.precision.island)
        root_h = np.sqrt(posterior.precision.couplings[0].diagonal()) * (graph.degrees[:, None] > 0)
        width = min(hidden.iterative.batch, num_draws)
        parts: list[Statistics] = []
        for _ in range(0, num_draws, width):
            rough = precision_noise(incidences(graph, 1), np.ones((1, width * len(root_H))), random_key(rng))
            rough = normalized_adjacency(graph).leave(rough).reshape(*unknown.shape, width)
            noise = root_H @ rng.standard_normal(rough.shape) + root_h[..., None] * rough
            draws = np.zeros((width, *unknown.shape))
            draws[:, unknown] = hidden.iterative.spread(noise[unknown], rtol=1e-7).T
            parts += map(self.complete, draws)
        return average(parts)[2:]


def average(parts: list[Statistics]) -> Statistics:
    return Statistics(*(np.mean(values, axis=0) for values in zip(*parts, strict=True)))
