"""The Lanczos recurrence on many columns at once, which can be resumed until its user is satisfied.

There is no reorthogonalisation: functions of a matrix converge without it (Druskin, Greenbaum and
Knizhnerman, 1998), and the memory stays at three vectors a column.
"""

from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import eigh_tridiagonal

from gmrf.linalg.operators import Operator
from gmrf.linalg.product import column_dots
from gmrf.linalg.solver import ConvergenceError
from gmrf.linalg.split import placed

STEPS_PER_CALL = 8
# Where to stop and look: each a third deeper than the last.
DEPTHS = (4, 8, 16, 24, 32, 40, 56, 72, 96, 128, 168, 224, 296, 392, 520, 696, 928, 1240, 1656)


class LanczosState(NamedTuple):
    """The last two basis vectors, each (rows, columns), and their norms. Normalising them would cost a pass."""

    previous: jax.Array
    vector: jax.Array
    previous_norm: jax.Array
    norm: jax.Array  # after a step, this is T's entry below the diagonal


@jax.jit
def lanczos_start(start: jax.Array) -> LanczosState:
    norm = jnp.sqrt(column_dots(start, start))
    return LanczosState(0 * start, start, jnp.zeros_like(norm), norm)  # fresh zeros would be whole on every device


def lanczos_step(operator: Operator, state: LanczosState) -> tuple[LanczosState, jax.Array]:
    """The next state, and T's diagonal entry. A column whose Krylov space is exhausted goes on as zeros."""
    image, scale = operator @ state.vector, _inverse(state.norm)
    diagonal = column_dots(image, state.vector) * scale**2
    following = scale * (image - diagonal * state.vector) - state.norm * _inverse(state.previous_norm) * state.previous
    norm = jnp.sqrt(column_dots(following, following))
    rounding = 20 * jnp.finfo(image.dtype).eps * (jnp.abs(diagonal) + jnp.where(state.previous_norm > 0, state.norm, 0))
    return LanczosState(state.vector, following, state.norm, jnp.where(norm > rounding, norm, 0)), diagonal


def _inverse(norms: jax.Array) -> jax.Array:
    return jnp.where(norms > 0, 1 / norms, 0)


@partial(jax.jit, donate_argnames="state")
def _advance(operator: Operator, observer: Operator | None, state: LanczosState) -> Any:
    def step(state: LanczosState, _: None) -> Any:
        following, diagonal = lanczos_step(operator, state)
        seen = None if observer is None else ((observer @ state.vector) * _inverse(state.norm)).T
        return following, (diagonal, following.norm, seen)

    # Two steps to a turn put each vector back in its own buffer, which spares XLA a copy.
    return jax.lax.scan(step, state, length=STEPS_PER_CALL, unroll=2)


@jax.jit
def _replay(operator: Operator, start: jax.Array, steps: jax.Array, depth: Any) -> jax.Array:
    """Σⱼ mixⱼ ‖z‖ vⱼ, from (steps, 3, columns) values of T's diagonal, of T's entry below that, and of the mix."""

    def two_steps(turn: Any, state: Any) -> Any:
        previous, vector, before, total = state
        for diagonal, coupling, mix in steps[2 * turn], steps[2 * turn + 1]:
            following = (operator @ vector - diagonal * vector - before * previous) * _inverse(coupling)
            previous, vector, before, total = vector, following, coupling, total + mix * vector
        return previous, vector, before, total

    zeros = jnp.zeros_like(start)
    return jax.lax.fori_loop(0, depth // 2, two_steps, (zeros, start, zeros[0], zeros))[-1]


class Lanczos:
    """For each column z of `start`, A ≈ V T Vᵀ on its Krylov space, so that f(A) z ≈ ‖z‖ V f(T) e₁.

    The basis V is not kept, but `observer` @ V is, if an observer is given.
    """

    def __init__(self, operator: Operator, start: Any, observer: Operator | None = None) -> None:
        self._operator, self._observer = placed((operator, observer))  # once, not with every call
        self._state = lanczos_start(start)
        self._records: list[Any] = []
        self._rules: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.norms = np.array(self._state.norm, np.float64)

    def _stacked(self, field: int, depth: int) -> np.ndarray:
        while len(self._records) * STEPS_PER_CALL < depth:
            self._state, record = _advance(self._operator, self._observer, self._state)
            self._records.append(record)
        return np.concatenate([np.asarray(record[field]) for record in self._records])[:depth]

    def eigenpairs(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvalues (columns, depth) and eigenvectors (columns, depth, depth) of T after `depth` steps."""
        diagonals, couplings = (self._stacked(field, depth).T.astype(np.float64) for field in (0, 1))
        pairs = [eigh_tridiagonal(d, c[:-1], check_finite=False) for d, c in zip(diagonals, couplings, strict=True)]
        return np.array([values for values, _ in pairs]), np.array([vectors for _, vectors in pairs])

    def quadrature(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """Gauss nodes and weights, each (columns, depth): zᵀ f(A) z ≈ Σ weight · f(node)."""
        if depth not in self._rules:
            nodes, vectors = self.eigenpairs(depth)
            self._rules[depth] = nodes, (self.norms[:, None] * vectors[:, 0]) ** 2
        return self._rules[depth]

    def residuals(self, depth: int, alphas: np.ndarray, shift: float = 1.0) -> np.ndarray:
        """(columns, alphas) relative residuals of (shift · I − αA) x = z, solved on the Krylov space."""
        pivot, residual, before = np.ones(1), np.ones(1), np.zeros(1)
        for diagonal, coupling in zip(*(self._stacked(field, depth)[..., None] for field in (0, 1)), strict=True):
            pivot = np.where(residual == 0, 1, shift - alphas * diagonal - (alphas * before) ** 2 / pivot)
            residual, before = residual * alphas * coupling / pivot, coupling
        return np.abs(residual)

    @cached_property
    def solving_depth(self) -> int:
        """One at which A x = z is solved, in directions that hold as little of z as a single row does too."""
        depth, rtol = STEPS_PER_CALL, min(1e-3, 0.1 / self.norms.max())
        while not self.residuals(depth, -np.ones(1), shift=0).max() <= rtol:
            if (depth := depth + STEPS_PER_CALL * (1 + depth // 100)) > DEPTHS[-1]:
                raise ConvergenceError(f"The precision is too near singular for {DEPTHS[-1]:,} Lanczos steps.")
        return depth

    def inverse_root(self, start: Any) -> jax.Array:
        """A^-½ `start`, for the start that this run had. The recurrence is run again, in place of a stored basis."""
        depth = self.solving_depth
        nodes, vectors = self.eigenpairs(depth)
        mix = np.einsum("cjk,ck->jc", vectors, vectors[:, 0] / np.sqrt(nodes.clip(1e-14)))
        steps = np.stack([self._stacked(0, depth), self._stacked(1, depth), mix], axis=1)
        return _replay(self._operator, start, np.pad(steps, [(0, DEPTHS[-1] - depth), (0, 0), (0, 0)]), depth)

    def observe(self, function: Callable[[np.ndarray], np.ndarray], depth: int) -> Iterator[np.ndarray]:
        """For each column z, `observer` @ f(A) z as (functions, observed rows).

        `function` maps (points,) to (points, functions).
        """
        for column, (nodes, vectors) in enumerate(zip(*self.eigenpairs(depth), strict=True)):
            mix = vectors @ (self.norms[column] * vectors[0, :, None] * function(nodes))
            basis = np.concatenate([np.asarray(seen)[:, column] for *_, seen in self._records])[:depth]
            yield mix.T.astype(basis.dtype) @ basis


def resolvent(eigenvalues: np.ndarray, alphas: np.ndarray) -> np.ndarray:
    """1 / (1 − αλ), with α along a new last axis, for eigenvalues that only rounding takes out of [−1, 1]."""
    return 1 / (1 - eigenvalues.clip(-1, 1)[..., None] * alphas)
