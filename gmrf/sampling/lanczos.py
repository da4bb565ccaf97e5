"""Draws without a factor: x = Γ⁻¹w for noise w with covariance Γ, on the Krylov space of w.

The Lanczos process runs in its conjugate-gradient form, which stores no basis. A residual r leaves an error
of at most ‖r‖/√λ_min in the norm of Γ, and that bounds the error of every linear summary of the draw, in
that summary's own standard deviations.
"""

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.graph import Graph
from gmrf.graph.coupling import condition_bound
from gmrf.graph.operators import normalized_adjacency
from gmrf.linalg.operators import Shifted
from gmrf.linalg.solver import Solver
from gmrf.sampling.noise import incidences, precision_noise, random_key

MAX_COLUMNS = 32
MAX_VARIATES = 1 << 25  # in one turn, unless a single column needs more


def lanczos_fields(
    graph: Graph, alphas: np.ndarray, count: int, rng: np.random.Generator, tolerance: float
) -> np.ndarray:
    """(count, nodes, q) draws of the fields with (types, q) `alphas`."""
    adjacency, num_fields = normalized_adjacency(graph), alphas.shape[1]
    edges = incidences(graph, len(alphas))
    fields = np.empty((count, graph.num_nodes, num_fields))
    # Columns of one field sit together, so that a rough field does not wait for a smooth one.
    field, draw = np.divmod(np.arange(num_fields * count), count)
    width = min(len(field), columns_per_turn(graph))
    for start in range(0, len(field), width):
        turn = np.minimum(start + np.arange(width), len(field) - 1)
        precision = field_precision(graph, alphas[:, field[turn]])
        noise = precision_noise(edges, alphas[:, field[turn]], random_key(rng))
        smallest = 1 - np.abs(precision.weights).max()
        rtol = tolerance * np.sqrt(smallest / num_fields) / float(_largest_norm(noise))
        solver = Solver("Sampling", min(rtol, 0.5), condition=condition_bound(precision))
        fields[draw[turn], :, field[turn]] = adjacency.leave(solver(precision, noise)).T
    return fields


def field_precision(graph: Graph, alphas: np.ndarray | jax.Array) -> Shifted:
    """I − Σₜ αₜ Sₜ with other α in each column, for (types, columns) `alphas`."""
    return Shifted(normalized_adjacency(graph).matrices(len(alphas)), tuple(alphas))


def columns_per_turn(graph: Graph) -> int:
    return int(np.clip(MAX_VARIATES // (graph.num_nodes + graph.num_edges), 1, MAX_COLUMNS))


def lanczos_seconds(graph: Graph, alphas: np.ndarray, count: int) -> float:
    """A rough forecast of the time that `lanczos_fields` takes."""
    largest = np.abs(alphas).max(axis=0)
    steps = np.minimum(7 * np.sqrt((1 + largest) / (1 - largest)), graph.num_nodes)
    per_step = 2e-9 * normalized_adjacency(graph).size + 4e-10 * graph.num_edges
    return 0.02 + count * float(np.sum(steps * per_step + 1e-8 * (graph.num_nodes + graph.num_edges)))


@jax.jit
def _largest_norm(columns: jax.Array) -> jax.Array:
    return jnp.linalg.norm(columns, axis=0).max()
