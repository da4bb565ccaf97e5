"""Conjugate gradients on many columns at once, with iterative refinement."""

from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp

from gmrf.linalg.operators import Operator, Shifted
from gmrf.linalg.product import column_dots


class Report(NamedTuple):
    """How a solve went. `residual` is the largest true ‖b − Ax‖ / ‖b‖ of any column."""

    residual: jax.Array
    steps: jax.Array


class _Iterate(NamedTuple):
    solution: jax.Array
    residual: jax.Array
    direction: jax.Array
    alignment: jax.Array  # of the last residual with its preconditioned self
    squared_norm: jax.Array
    steps: jax.Array


class _Round(NamedTuple):
    solution: jax.Array
    residual: jax.Array
    norm: jax.Array
    previous_norm: jax.Array
    steps: jax.Array


@partial(jax.jit, static_argnames="iterate_in")
def conjugate_gradients(
    operator: Operator,
    rhs: jax.Array,
    rtol: Any,
    max_steps: Any,
    iterate_in: Any = jnp.float32,
    preconditioner: Operator | None = None,
) -> tuple[jax.Array, Report]:
    """Solve `operator` @ x = `rhs`, (rows, columns), for a positive definite operator.

    Each round runs CG in `iterate_in` on the true residual, which is kept in the dtype of `rhs`. Rounds go
    on until every column meets `rtol`, or until they stop helping. Nothing is raised: read the report.
    """
    # Squares of very large or very small values would leave the range of floats.
    magnitude = _nonzero(jnp.abs(rhs).max(axis=0)) if rhs.dtype == jnp.float32 else 1.0
    rhs = rhs / magnitude
    rhs_norm = jnp.sqrt(column_dots(rhs, rhs))
    target = rtol * rhs_norm
    reach = 100 * jnp.finfo(iterate_in).eps  # what one round can be trusted to gain
    pair = operator.paired() if isinstance(operator, Shifted) and preconditioner is None else None

    def unfinished(state: _Round) -> jax.Array:
        return ((state.norm > target) & (state.norm < state.previous_norm / 2)).any() & (state.steps < max_steps)

    def refine(state: _Round) -> _Round:
        scale = _nonzero(state.norm)
        gain = jnp.maximum(0.9 * target / scale, reach).astype(iterate_in)
        start = (state.residual * (1 / scale)).astype(iterate_in)
        left = max_steps - state.steps
        correction, steps = one_round(pair[1] if pair else operator, start, gain, left, preconditioner)
        solution = state.solution + scale * (pair[0] @ correction if pair else correction)
        residual = rhs - operator @ solution
        return _Round(solution, residual, jnp.sqrt(column_dots(residual, residual)), state.norm, state.steps + steps)

    start = _Round(jnp.zeros_like(rhs), rhs, rhs_norm, jnp.full_like(rhs_norm, jnp.inf), jnp.int32(0))
    end = jax.lax.while_loop(unfinished, refine, start)
    return end.solution * magnitude, Report((end.norm / _nonzero(rhs_norm)).max(), end.steps)


@jax.jit
def one_round(
    operator: Operator, rhs: jax.Array, target: Any, max_steps: Any, preconditioner: Operator | None = None
) -> tuple[jax.Array, jax.Array]:
    """The solution by CG (Hestenes and Stiefel, 1952), and the number of steps. The caller checks the true residual.

    A column stands still once the norm of its running residual has reached `target`. A `preconditioner` is a
    positive definite approximation of the inverse.
    """

    def unfinished(state: _Iterate) -> jax.Array:
        return (state.squared_norm > target**2).any() & (state.steps < max_steps)

    def step(state: _Iterate) -> _Iterate:
        active = state.squared_norm > target**2
        downhill = state.residual if preconditioner is None else preconditioner @ state.residual
        alignment = state.squared_norm if preconditioner is None else column_dots(state.residual, downhill)
        # Turning the direction first lets XLA update every vector in place.
        direction = downhill + jnp.where(active, alignment / state.alignment, 0) * state.direction
        image = operator @ direction
        length = jnp.where(active, alignment / column_dots(direction, image), 0)
        residual, solution = state.residual - length * image, state.solution + length * direction
        return _Iterate(solution, residual, direction, alignment, column_dots(residual, residual), state.steps + 1)

    zeros = jnp.zeros_like(rhs)
    end = jax.lax.while_loop(
        unfinished, step, _Iterate(zeros, rhs, zeros, 1 + zeros[0], column_dots(rhs, rhs), jnp.int32(0))
    )
    return end.solution, end.steps


def _nonzero(scale: jax.Array) -> jax.Array:
    return jnp.where(scale == 0, 1, scale)
