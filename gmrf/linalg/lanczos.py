"""The Lanczos recurrence on many columns at once, which can be resumed until its user is satisfied.

There is no reorthogonalisation: functions of a matrix converge without it (Druskin, Greenbaum and
Knizhnerman, 1998), and the memory stays at three vectors a column.
"""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from scipy.linalg import eigh_tridiagonal

from gmrf.linalg.operators import Operator
from gmrf.linalg.product import column_dots

STEPS_PER_CALL = 8
# Where to stop and look: each a third deeper than the last.
DEPTHS = (4, 8, 16, 24, 32, 40, 56, 72, 96, 128, 168, 224, 296, 392, 520, 696, 928, 1240, 1656)


class LanczosState(NamedTuple):
    """The last two basis vectors, each (rows, columns), and the entry of T that joins them."""

    previous: jax.Array
    vector: jax.Array
    coupling: jax.Array


@jax.jit
def lanczos_start(start: jax.Array) -> tuple[LanczosState, jax.Array]:
    """The first state, and the (columns,) norms of `start`."""
    norms = jnp.sqrt(column_dots(start, start))
    return LanczosState(jnp.zeros_like(start), start * _inverse(norms), jnp.zeros_like(norms)), norms


def lanczos_step(operator: Operator, state: LanczosState) -> tuple[LanczosState, jax.Array]:
    """The next state, and T's diagonal entry. A column whose Krylov space is exhausted goes on as zeros."""
    image = operator @ state.vector - state.coupling * state.previous
    diagonal = column_dots(image, state.vector)
    image -= diagonal * state.vector
    coupling = jnp.sqrt(column_dots(image, image))
    rounding = 20 * jnp.finfo(image.dtype).eps * (jnp.abs(diagonal) + state.coupling)
    coupling = jnp.where(coupling > rounding, coupling, 0)
    return LanczosState(state.vector, image * _inverse(coupling), coupling), diagonal


def _inverse(norms: jax.Array) -> jax.Array:
    return jnp.where(norms > 0, 1 / norms, 0)


@partial(jax.jit, donate_argnames="state")
def _advance(operator: Operator, observer: Operator | None, state: LanczosState) -> Any:
    def step(state: LanczosState, _: None) -> Any:
        following, diagonal = lanczos_step(operator, state)
        return following, (
            diagonal,
            following.coupling,
            None if observer is None else observer @ state.vector,
        )

    # Two steps to a turn put each vector back in its own buffer, which spares XLA a copy.
    return jax.lax.scan(step, state, length=STEPS_PER_CALL, unroll=2)


class Lanczos:
    """For each column z of `start`, A ≈ V T Vᵀ on its Krylov space, so that f(A) z ≈ ‖z‖ V f(T) e₁.

    The basis V is not kept, but `observer` @ V is, if an observer is given.
    """

    def __init__(self, operator: Operator, start: Any, observer: Operator | None = None) -> None:
        self._operator, self._observer = operator, observer
        self._state, norms = lanczos_start(start)
        self._records: list[Any] = []
        self._rules: dict[int, tuple[np.ndarray, np.ndarray]] = {}
        self.norms = np.asarray(norms, np.float64)

    def _stacked(self, field: int, depth: int) -> np.ndarray:
        while len(self._records) * STEPS_PER_CALL < depth:
            self._state, record = _advance(self._operator, self._observer, self._state)
            self._records.append(record)
        return np.concatenate([np.asarray(record[field]) for record in self._records])[:depth]

    def eigenpairs(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """Eigenvalues (columns, depth) and eigenvectors (columns, depth, depth) of T after `depth` steps."""
        diagonals, couplings = (self._stacked(field, depth).T.astype(np.float64) for field in (0, 1))
        pairs = [
            eigh_tridiagonal(d, c[:-1], check_finite=False) for d, c in zip(diagonals, couplings, strict=True)
        ]
        return np.array([values for values, _ in pairs]), np.array([vectors for _, vectors in pairs])

    def quadrature(self, depth: int) -> tuple[np.ndarray, np.ndarray]:
        """Gauss nodes and weights, each (columns, depth): zᵀ f(A) z ≈ Σ weight · f(node)."""
        if depth not in self._rules:
            nodes, vectors = self.eigenpairs(depth)
            self._rules[depth] = nodes, (self.norms[:, None] * vectors[:, 0]) ** 2
        return self._rules[depth]

    def residuals(self, depth: int, alphas: np.ndarray) -> np.ndarray:
        """(columns, alphas) relative residuals of (I − αA) x = z, solved on the Krylov space."""
        pivot, residual, before = np.ones(1), np.ones(1), np.zeros(1)
        for diagonal, coupling in zip(
            *(self._stacked(field, depth)[..., None] for field in (0, 1)), strict=True
        ):
            pivot = 1 - alphas * diagonal - (alphas * before) ** 2 / pivot
            residual, before = residual * alphas * coupling / pivot, coupling
        return np.abs(residual)

    def observations(self, depth: int) -> np.ndarray:
        """`observer` @ V, as (depth, observed rows, columns)."""
        return self._stacked(2, depth)
