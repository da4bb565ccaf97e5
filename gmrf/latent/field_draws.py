"""Draws of fields with precision Γ = I − Σₜ αₜ Sₜ, into which every seed model splits.

Without a factor, x = Γ⁻¹w for noise w with covariance Γ. The Lanczos process runs in its conjugate-gradient form,
which stores no basis. A residual r leaves an error of at most ‖r‖/√λ_min in the norm of Γ, and that bounds the
error of every linear summary of the draw, in that summary's own standard deviations.
"""

from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.graph import Graph
from gmrf.graph.coupling import condition_bound, field_precision
from gmrf.graph.operators import normalized_adjacency
from gmrf.latent.gaussian import Factored, factored_fields
from gmrf.latent.noise import incidences, precision_noise, random_key
from gmrf.linalg.fill import ANALYSIS_PER_ENTRY, factor_seconds, refuse_if_slow, widest_front
from gmrf.linalg.solver import Solver

MAX_COLUMNS = 32
MAX_VARIATES = 1 << 25  # in one turn, unless a single column needs more


def field_draws(graph: Graph, alphas: Any, key: jax.Array, tolerance: float | None = None) -> Any:
    """(nodes, columns) draws for (types, columns) `alphas`. Without a `tolerance`, those may be traced."""
    fixed = jax.lax.stop_gradient(alphas) if tolerance is None else alphas
    noise, solver = precision_noise(incidences(graph, len(alphas)), fixed, key), Solver("Sampling")
    # The noise has no derivative at α = 0, but dx = −½ Γ⁻¹ dΓ x changes the covariance in just the same way.
    precision = field_precision(graph, fixed + (alphas - fixed) / 2)
    if tolerance is not None:
        rtol = tolerance * np.sqrt(1 - np.abs(alphas).max()) / float(_largest_norm(noise))
        solver = Solver("Sampling", min(rtol, 0.5), condition=condition_bound(precision))
    return normalized_adjacency(graph).leave(solver(precision, noise))


def lanczos_fields(
    graph: Graph, alphas: np.ndarray, count: int, rng: np.random.Generator, tolerance: float
) -> np.ndarray:
    """(count, nodes, q) draws of the fields with (types, q) `alphas`."""
    num_fields = alphas.shape[1]
    fields = np.empty((count, graph.num_nodes, num_fields))
    # Columns of one field sit together, so that a rough field does not wait for a smooth one.
    field, draw = np.divmod(np.arange(num_fields * count), count)
    width, each = min(len(field), columns_per_turn(graph)), tolerance / np.sqrt(num_fields)
    for start in range(0, len(field), width):
        turn = np.minimum(start + np.arange(width), len(field) - 1)
        fields[draw[turn], :, field[turn]] = field_draws(graph, alphas[:, field[turn]], random_key(rng), each).T
    return fields


def cholesky_fields(graph: Graph, alphas: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """As `lanczos_fields`, from one factor for each field, which all its draws share."""
    fields = np.empty((count, graph.num_nodes, alphas.shape[1]))
    for field, law in enumerate(field_laws(graph, alphas)):
        fields[..., field] = law.draws(rng, count).T
    return fields


def field_laws(graph: Graph, alphas: np.ndarray) -> Iterator[Factored]:
    refuse_if_slow(cholesky_seconds(graph, alphas.shape[1]))
    return factored_fields([part.to_scipy() for part in normalized_adjacency(graph).by_type(len(alphas))], alphas)


def columns_per_turn(graph: Graph) -> int:
    return int(np.clip(MAX_VARIATES // (graph.num_nodes + graph.num_edges), 1, MAX_COLUMNS))


def lanczos_seconds(graph: Graph, alphas: np.ndarray, count: int) -> float:
    """A rough forecast of the time that `lanczos_fields` takes."""
    largest = np.abs(alphas).max(axis=0)
    steps = np.minimum(7 * np.sqrt((1 + largest) / (1 - largest)), graph.num_nodes)
    per_step = 2e-9 * normalized_adjacency(graph).size + 4e-10 * graph.num_edges
    return 0.02 + count * float(np.sum(steps * per_step + 1e-8 * (graph.num_nodes + graph.num_edges)))


def favours_cholesky(graph: Graph, alphas: np.ndarray, count: int) -> bool:
    """The choice decides which draw a seed gives, so the rule stays as it is, though it undersells the factor."""
    seconds, entries, fields = (
        lanczos_seconds(graph, alphas, count),
        2 * graph.num_edges + graph.num_nodes,
        alphas.shape[1],
    )
    if 1e-6 * fields * entries > seconds or normalized_adjacency(graph).is_split:
        return False
    factoring = 1e-6 * graph.adjacency.nnz + 2e-10 * widest_front(graph.adjacency) ** 3
    return fields * (factoring + count * (1e-8 * entries + 2e-3 * factoring)) < seconds


def cholesky_seconds(graph: Graph, num_fields: int, limit: float = np.inf) -> float:
    """A rough forecast for the factors; infinite, at no cost, if it is surely past `limit`."""
    entries = 2 * graph.num_edges + graph.num_nodes
    if ANALYSIS_PER_ENTRY * entries > limit or (limit < np.inf and normalized_adjacency(graph).is_split):
        return np.inf
    return factor_seconds(graph.adjacency, num_fields)


@jax.jit
def _largest_norm(columns: jax.Array) -> jax.Array:
    return jnp.linalg.norm(columns, axis=0).max()
