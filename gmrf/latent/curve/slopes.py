"""The slopes and curvature of the marginal likelihood in each edge type's α, from solves with Γ = I − Σₜ αₜ Sₜ.

Let E extend values on the labels by their conditional mean. The Schur complement Q = EᵀΓE has the slope −EᵀSₜE,
so that of rᵀQr is −(Er)ᵀSₜ(Er), and that of log det Q is the mean of −(Γ⁻¹z)ᵀSₜ(Ez) over signs z on the labels.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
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

SLOPE_ERROR = 0.1  # a slope is a sum over m labels, so the solves' relative residual is this over √m
CURVATURE_RTOL = 0.01
CURVATURE_SIGNS = 20_000  # labels × probes, for an error of about a hundredth


class _Field(NamedTuple):
    """Γ at some α, as one matrix; its block on the hidden nodes; and each Sₜ."""

    precision: Shifted
    hidden: Block
    by_type: tuple[Operator, ...]

    def solve(self, rhs: jax.Array, target: jax.Array) -> jax.Array:
        return _solve(self.precision, rhs, target)

    def solve_hidden(self, rhs: jax.Array, target: jax.Array) -> jax.Array:
        """Γ_UU⁻¹ on the hidden rows of `rhs`, and zero on the labels."""
        block = replace(self.precision, matrices=self.hidden.matrices)
        return self.hidden.extend(_solve(block, self.hidden.restrict(rhs), target))

    def on_hidden(self, columns: jax.Array) -> jax.Array:
        return self.hidden.extend(self.hidden.restrict(columns))

    def extended(self, guess: jax.Array, rtol: Any) -> jax.Array:
        """E times the labelled rows of `guess`."""
        return guess - self.solve_hidden(self.precision @ guess, rtol * _norms(guess - self.on_hidden(guess)))

    def forms(self, left: jax.Array, right: jax.Array) -> jax.Array:
        """(types, columns) leftᵀ Sₜ right."""
        return jnp.stack([column_dots(left, S @ right) for S in self.by_type])


class _Batch(NamedTuple):
    """Probes z with their latest Γ⁻¹z and Ez, from which the next solves start. Each is (rows, probes)."""

    signs: Any
    solved: Any
    extended: Any


class Slopes:
    """Derivatives of the log-likelihood of (nodes, columns) `known` residuals, each column with its best β.

    The probes stay the same, so the slopes are smooth in α. They come a `batch` at a time.
    """

    def __init__(
        self, adjacency: NormalizedAdjacency, observed: np.ndarray, known: np.ndarray, seed: int, batch: int
    ) -> None:
        self._adjacency, self._rng, self._batch = adjacency, np.random.default_rng(seed), batch
        self._observed, self._hidden = (adjacency.enter(mask[:, None]) for mask in (observed, ~observed))
        self._num_labels, self._filled = int(observed.sum()), jax.device_put(adjacency.enter(known.astype(np.float32)))
        self._batches: list[_Batch] = []
        # (types, types, 2) the mean of the two kinds of walk that `_probed` leaves out.
        rows = [replace(adjacency, weights=part).to_scipy(np.flatnonzero(observed)) for part in adjacency.parts]
        middles = np.column_stack([np.ones(len(observed)), ~observed])
        self._returns = np.array([[((first * second) @ middles).sum(axis=0) for second in rows] for first in rows])

    def slopes(self, alphas: np.ndarray, probes: float) -> np.ndarray:
        """(probes, types) estimates of the gradient, from at least so many `probes`."""
        while len(self._batches) * self._batch < probes:
            signs = (random_signs(self._rng, len(self._observed), self._batch) * self._observed).astype(np.float32)
            self._batches.append(_Batch(*[jax.device_put(signs)] * 3))
        mixed = (self._adjacency.mixed(alphas).matrix,)
        field = _Field(Shifted(mixed, (1.0,)), principal_block(mixed, self._hidden), self._adjacency.matrices_by_type)
        self._field, rtol = jax.device_put((field, np.float32(SLOPE_ERROR / np.sqrt(self._num_labels))))
        self._filled, *forms = _fitted(self._field, self._filled, rtol)
        self._energies, self._agreements = (np.asarray(form, np.float64) for form in forms)
        probed = [_probed(self._field, batch, rtol) for batch in self._batches]
        self._batches = [batch for batch, *_ in probed]
        traces = np.vstack([np.asarray(rest).T + self._returns @ np.asarray(kept) @ alphas for _, rest, kept in probed])
        return (self._num_labels * (self._agreements / self._energies).sum(axis=1) - len(self._energies) * traces) / 2

    def curvature(self) -> np.ndarray:
        """(types, types) the Hessian, at the α of the last `slopes`."""
        probes = min(self._batch, 1 << (CURVATURE_SIGNS // self._num_labels).bit_length())
        forms = _bends(self._field, self._filled, self._batches[0], probes)
        bends, trace_bends = (np.asarray(form, np.float64) for form in forms)
        shares = self._agreements / self._energies
        of_residuals = self._num_labels * (2 * (bends / self._energies).sum(axis=2) + shares @ shares.T)
        hessian = (of_residuals - len(self._energies) * trace_bends.mean(axis=2)) / 2
        return (hessian + hessian.T) / 2


def _solve(precision: Any, rhs: jax.Array, target: jax.Array) -> jax.Array:
    finish, squared = precision.paired()
    return finish @ one_round(squared, rhs, target, MAX_STEPS)[0]


def _norms(columns: jax.Array) -> jax.Array:
    return jnp.sqrt(column_dots(columns, columns))


@jax.jit
def _fitted(field: _Field, guess: jax.Array, rtol: Any) -> tuple[jax.Array, jax.Array, jax.Array]:
    """x = Er, (columns,) xᵀΓx and (types, columns) xᵀSₜx."""
    x = field.extended(guess, rtol)
    return x, column_dots(x, field.precision @ x), field.forms(x, x)


@jax.jit
def _probed(field: _Field, batch: _Batch, rtol: Any) -> tuple[_Batch, jax.Array, jax.Array]:
    """The batch brought up to date, and (types, probes) (Γ⁻¹z)ᵀSₜ(Ez) less its walks of one and two steps.

    Those hold most of the noise, and their mean is known. The last result is the weights that walks of two steps
    were given: all of them, and again those through a hidden node.
    """
    z, solved, extended = batch
    solved += field.solve(z - field.precision @ solved, rtol * _norms(z))
    extended, step = field.extended(extended, rtol), z - field.precision @ z
    outward, stay = field.on_hidden(step), _best_multiple(z, solved)
    weights = jnp.stack([_best_multiple(step, solved), stay * _best_multiple(outward, extended)])
    short = stay * z + weights[0] * step + weights[1] * outward
    return _Batch(z, solved, extended), field.forms(solved, extended) - field.forms(short, z), weights


def _best_multiple(columns: jax.Array, target: jax.Array) -> jax.Array:
    """One for all columns, so that it hardly depends on any one probe."""
    return column_dots(columns, target).sum() / jnp.maximum(column_dots(columns, columns).sum(), 1e-20)


@jax.jit(static_argnames="probes")
def _bends(field: _Field, filled: jax.Array, batch: _Batch, probes: int) -> tuple[Any, Any]:
    """The slopes in αₛ of xᵀSₜx / 2 and of (Γ⁻¹z)ᵀSₜ(Ez), as (types, types, columns) and (types, types, probes)."""
    x_pulls, solved_pulls, extended_pulls = (
        jnp.stack([S @ columns for S in field.by_type])
        for columns in (filled, batch.solved[:, :probes], batch.extended[:, :probes])
    )

    def forms(solve: Callable[..., jax.Array], left: jax.Array, right: jax.Array) -> jax.Array:
        def with_each(pull: jax.Array) -> jax.Array:
            moved = solve(pull, CURVATURE_RTOL * _norms(pull))
            return jax.lax.map(partial(column_dots, moved), right)

        return jax.lax.map(with_each, left)

    through_hidden = forms(field.solve_hidden, extended_pulls, solved_pulls)
    return forms(field.solve_hidden, x_pulls, x_pulls), through_hidden + forms(
        field.solve, solved_pulls, extended_pulls
    )
