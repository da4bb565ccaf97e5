"""log det Γ − log det Γ_UU for Γ = I − Σₜ αₜ Sₜ as a JAX function, where no table over α is possible."""

from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp
import numpy as np

from gmrf.graph.operators import NormalizedAdjacency
from gmrf.learning.residuals import chosen_method
from gmrf.linalg.lanczos import lanczos_start, lanczos_step
from gmrf.linalg.operators import Masked, Operator, Shifted
from gmrf.linalg.solver import Solver
from gmrf.linalg.spectrum import random_signs

DEPTH = 64  # only the value depends on it: the gradient comes from solves
MAX_DENSE_NODES = 4096


class TypedLogDet(eqx.Module):
    """Dense and exact for a small graph. Otherwise from fixed probes, with exact terms to second order."""

    _matrices: tuple[Operator, ...]
    _masks: tuple[Any, ...]  # of all nodes, and of U
    _probes: Any
    _second_moments: Any  # (types, types) tr SₛSₜ, less the same on U

    def __init__(self, adjacency: NormalizedAdjacency, observed: np.ndarray, method: str, seed: int) -> None:
        is_exact = adjacency.size <= 256 if method == "auto" else chosen_method(adjacency, method, 1, 0) == "exact"
        if is_exact and adjacency.size > MAX_DENSE_NODES:
            raise ValueError(f"With edge types, the exact loss is dense, and takes at most {MAX_DENSE_NODES} nodes.")
        self._matrices = adjacency.matrices_by_type
        masks = np.ones_like(observed), ~observed
        self._masks = tuple(adjacency.enter(mask[:, None]) for mask in masks)
        # The fewer the labels, the better the two terms cancel, and the more probes their difference needs.
        num_probes = 16 * int(np.clip(0.6 / observed.mean(), 1, 16))
        rng = np.random.default_rng(seed)
        self._probes = None if is_exact else random_signs(rng, adjacency.size, num_probes)
        parts = [adjacency.mixed(unit).to_scipy() for unit in np.eye(len(adjacency.parts))]
        overlaps = [[first * second for second in parts] for first in parts]
        self._second_moments = np.array([[S.sum() - masks[1] @ S @ masks[1] for S in row] for row in overlaps])

    def __call__(self, alphas: jax.Array) -> jax.Array:
        precision = Shifted(self._matrices, tuple(alphas))
        whole, hidden = (Masked(precision, mask) for mask in self._masks)
        if self._probes is None:
            return _dense(whole, alphas.dtype) - _dense(hidden, alphas.dtype)
        # Sums of products, here and below: under a user's trace, a GPU would round a dot's factors to 10 bits.
        second_order = -jnp.sum(jnp.outer(alphas, alphas) * jnp.asarray(self._second_moments, alphas.dtype)) / 2
        probes = jnp.asarray(self._probes, alphas.dtype) + 0 * alphas[0]  # under shard_map, they vary as α does
        return second_order + _past_second_order(whole, probes) - _past_second_order(hidden, probes)


def _dense(block: Masked, dtype: Any) -> jax.Array:
    identity = jnp.eye(len(block.mask), dtype=dtype)
    return jnp.linalg.slogdet(jnp.where(block.mask, block @ identity, identity))[1]


def _past_second_order(block: Masked, probes: jax.Array) -> jax.Array:
    """The mean of zᵀ(log(I − C) + C + C²/2) z, for `block` = I − C."""
    probes = probes * block.mask
    coupled = probes - block @ probes
    return (_log_form(block, probes) + jnp.sum(coupled * (probes + coupled / 2))) / probes.shape[1]


@jax.custom_jvp
def _log_form(block: Masked, probes: jax.Array) -> jax.Array:
    """Σ zᵀ log(block) z, by Gauss quadrature."""

    def step(state: Any, _: None) -> Any:
        state, diagonal = lanczos_step(block, state)
        return state, (diagonal, state.norm)

    def quadrature(diagonal: jax.Array, coupling: jax.Array) -> jax.Array:
        nodes, vectors = jnp.linalg.eigh(jnp.diag(diagonal) + jnp.diag(coupling[:-1], -1), symmetrize_input=False)
        return jnp.sum(vectors[0] ** 2 * jnp.log(jnp.where(nodes > 0, nodes, 1)))  # an exhausted run leaves zeros

    start = lanczos_start(probes)
    diagonals, couplings = jax.lax.scan(step, start, length=DEPTH)[1]
    # One at a time: a batched eigh waits on XLA's CPU threads, so two at once can each wait for the other's for ever.
    return jnp.sum(start.norm**2 * jax.lax.map(lambda pair: quadrature(*pair), (diagonals.T, couplings.T)))


@_log_form.defjvp
def _log_form_jvp(primals: Any, tangents: Any) -> Any:
    # d log det Γ = tr(Γ⁻¹ dΓ), estimated with the same probes.
    block, probes = primals
    solved = Solver("The log-determinant's gradient", rtol=1e-3)(block, probes)
    change = Shifted(block.operator.matrices, tangents[0].operator.weights, diagonal=0.0)
    return _log_form(block, probes), jnp.sum(solved * (change @ probes))
