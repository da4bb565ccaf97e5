"""The slopes and curvature of the marginal likelihood in each edge type's α, from solves with Γ = I − Σₜ αₜ Sₜ.

Let E extend values on the labels by their conditional mean. The Schur complement Q = EᵀΓE has the slope −EᵀSₜE,
so that of rᵀQr is −(Er)ᵀSₜ(Er), and that of log det Q is the mean of −(Γ⁻¹z)ᵀSₜ(Ez) over signs z on the labels.
"""

from dataclasses import replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.graph.operators import NormalizedAdjacency
from gmrf.linalg.blocks import Block, principal_block
from gmrf.linalg.cg import one_round
from gmrf.linalg.operators import Operator, Shifted
from gmrf.linalg.product import column_dots
from gmrf.linalg.solver import MAX_STEPS
from gmrf.linalg.spectrum import random_signs

CURVATURE_RTOL = 0.01
CURVATURE_SIGNS = 20_000  # labels × probes, for an error of about a hundredth


class _Batch(NamedTuple):
    """Probes z with their latest Γ⁻¹z and Ez, from which the next solves start. Each is (rows, probes)."""

    signs: Any
    solved: Any
    extended: Any


class Slopes:
    """Derivatives of the log-likelihood of (nodes, columns) `known` residuals, each column with its best β.

    The probes stay the same, so the slopes are smooth in α, and they come in batches of so many.
    """

    def __init__(
        self, adjacency: NormalizedAdjacency, observed: np.ndarray, known: np.ndarray, seed: int, batch: int
    ) -> None:
        self._rng, self._batch, self._observed = np.random.default_rng(seed), batch, adjacency.enter(observed[:, None])
        self._matrices, self._num_labels = adjacency.matrices_by_type, int(observed.sum())
        self._hidden = jax.device_put(principal_block(self._matrices, adjacency.enter(~observed[:, None])))
        self._filled = jax.device_put(adjacency.enter(known.astype(np.float32)))
        self._batches: list[_Batch] = []
        # (types, types, 2) the mean of the two kinds of walk that `_probed` leaves out.
        rows = [replace(adjacency, weights=part).to_scipy(np.flatnonzero(observed)) for part in adjacency.parts]
        middles = np.column_stack([np.ones(len(observed)), ~observed])
        self._returns = np.array([[(first * second).sum(axis=0) @ middles for second in rows] for first in rows])

    def slopes(self, alphas: np.ndarray, probes: float) -> np.ndarray:
        """(probes, types) estimates of the gradient, from at least so many `probes`."""
        while len(self._batches) * self._batch < probes:
            signs = (random_signs(self._rng, len(self._observed), self._batch) * self._observed).astype(np.float32)
            self._batches.append(_Batch(*[jax.device_put(signs)] * 3))
        self._precision = jax.device_put(Shifted(self._matrices, tuple(alphas.astype(np.float32))))
        # The slopes are sums over the labels, and their error must be small beside the root of that number.
        rtol = jax.device_put(np.float32(0.05 / np.sqrt(self._num_labels)))
        self._filled, *forms = _fitted(self._precision, self._hidden, self._filled, rtol)
        self._energies, self._agreements = (np.asarray(form, np.float64) for form in forms)
        probed = [_probed(self._precision, self._hidden, batch, rtol) for batch in self._batches]
        self._batches = [batch for batch, *_ in probed]
        traces = np.vstack([np.asarray(rest).T + self._returns @ np.asarray(kept) @ alphas for _, rest, kept in probed])
        return (self._num_labels * (self._agreements / self._energies).sum(axis=1) - len(self._energies) * traces) / 2

    def curvature(self) -> np.ndarray:
        """(types, types) the Hessian, at the α of the last `slopes`."""
        probes = min(self._batch, 1 << (CURVATURE_SIGNS // self._num_labels).bit_length())
        forms = _bends(self._precision, self._hidden, self._filled, self._batches[0], probes)
        bends, trace_bends = (np.asarray(form, np.float64) for form in forms)
        shares = self._agreements / self._energies
        of_residuals = self._num_labels * (2 * (bends / self._energies).sum(axis=2) + shares @ shares.T)
        hessian = (of_residuals - len(self._energies) * trace_bends.mean(axis=2)) / 2
        return (hessian + hessian.T) / 2


def _solve(operator: Operator, rhs: jax.Array, target: jax.Array) -> jax.Array:
    return one_round(operator, rhs, target, MAX_STEPS)[0]


def _norms(columns: jax.Array) -> jax.Array:
    return jnp.sqrt(column_dots(columns, columns))


def _on_hidden(precision: Shifted, hidden: Block, rhs: jax.Array, target: jax.Array) -> jax.Array:
    """Γ_UU⁻¹ on the hidden rows of `rhs`, and zero on the labels."""
    return hidden.extend(_solve(replace(precision, matrices=hidden.matrices), hidden.restrict(rhs), target))


def _extended(precision: Shifted, hidden: Block, guess: jax.Array, rtol: Any) -> jax.Array:
    """E times the labelled rows of `guess`."""
    labelled = guess - hidden.extend(hidden.restrict(guess))
    return guess - _on_hidden(precision, hidden, precision @ guess, rtol * _norms(labelled))


def _forms(precision: Shifted, left: jax.Array, right: jax.Array) -> jax.Array:
    """(types, columns) leftᵀ Sₜ right."""
    return jnp.stack([column_dots(left, S @ right) for S in precision.matrices])


@jax.jit
def _fitted(precision: Shifted, hidden: Block, guess: jax.Array, rtol: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
    """x = Er, (columns,) xᵀΓx and (types, columns) xᵀSₜx."""
    x = _extended(precision, hidden, guess, rtol)
    return x, column_dots(x, precision @ x), _forms(precision, x, x)


@jax.jit
def _probed(precision: Shifted, hidden: Block, batch: _Batch, rtol: Any) -> tuple[_Batch, jax.Array, jax.Array]:
    """The batch brought up to date, and (types, probes) (Γ⁻¹z)ᵀSₜ(Ez) less its walks of one and two steps.

    Those hold most of the noise, and their mean is known. The last result is the weights that walks of two steps
    were given: all of them, and again those through a hidden node.
    """
    z, solved, extended = batch
    solved += _solve(precision, z - precision @ solved, rtol * _norms(z))
    extended, step = _extended(precision, hidden, extended, rtol), z - precision @ z
    outward = hidden.extend(hidden.restrict(step))
    stay = _best_multiple(z, solved)
    weights = jnp.stack([_best_multiple(step, solved), stay * _best_multiple(outward, extended)])
    short = stay * z + weights[0] * step + weights[1] * outward
    return _Batch(z, solved, extended), _forms(precision, solved, extended) - _forms(precision, short, z), weights


def _best_multiple(columns: jax.Array, target: jax.Array) -> jax.Array:
    """One for all columns, so that it hardly depends on any one probe."""
    return column_dots(columns, target).sum() / jnp.maximum(column_dots(columns, columns).sum(), 1e-20)


@jax.jit(static_argnames="probes")
def _bends(precision: Shifted, hidden: Block, filled: jax.Array, batch: _Batch, probes: int) -> tuple[Any, Any]:
    """The slopes in αₛ of xᵀSₜx / 2 and of (Γ⁻¹z)ᵀSₜ(Ez), as (types, types, columns) and (types, types, probes)."""
    solved, extended = batch.solved[:, :probes], batch.extended[:, :probes]
    both, columns = jnp.hstack([filled, extended]), filled.shape[1]

    def along(pulls: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        moved = _on_hidden(precision, hidden, pulls[0], CURVATURE_RTOL * _norms(pulls[0]))
        further = _solve(precision, pulls[1], CURVATURE_RTOL * _norms(pulls[1]))
        forms = _forms(precision, jnp.hstack([filled, solved]), moved)
        return forms[:, :columns], forms[:, columns:] + _forms(precision, further, extended)

    return jax.lax.map(along, tuple(jnp.stack([S @ x for S in precision.matrices]) for x in (both, solved)))
