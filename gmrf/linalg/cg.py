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
    momentum: jax.Array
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
    operator: Operator, rhs: jax.Array, rtol: Any, max_steps: Any, iterate_in: Any = jnp.float32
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
    pair = operator.paired() if isinstance(operator, Shifted) else None

    def unfinished(state: _Round) -> jax.Array:
        return ((state.norm > target) & (state.norm < state.previous_norm / 2)).any() & (state.steps < max_steps)

    def refine(state: _Round) -> _Round:
        scale = _nonzero(state.norm)
        gain = jnp.maximum(0.9 * target / scale, reach).astype(iterate_in)
        start = (state.residual * (1 / scale)).astype(iterate_in)
        correction, steps = _iterate(pair[1] if pair else operator, start, gain, state.steps, max_steps)
        solution = state.solution + scale * (pair[0] @ correction if pair else correction)
        residual = rhs - operator @ solution
        return _Round(solution, residual, jnp.sqrt(column_dots(residual, residual)), state.norm, steps)

    start = _Round(jnp.zeros_like(rhs), rhs, rhs_norm, jnp.full_like(rhs_norm, jnp.inf), jnp.int32(0))
    end = jax.lax.while_loop(unfinished, refine, start)
    return end.solution * magnitude, Report((end.norm / _nonzero(rhs_norm)).max(), end.steps)


def _iterate(
    operator: Operator, rhs: jax.Array, target: jax.Array, steps: jax.Array, max_steps: Any
) -> tuple[jax.Array, jax.Array]:
    """Plain CG (Hestenes and Stiefel, 1952). A column that has reached `target` stands still."""

    def unfinished(state: _Iterate) -> jax.Array:
        return (state.squared_norm > target**2).any() & (state.steps < max_steps)

    def step(state: _Iterate) -> _Iterate:
        active = state.squared_norm > target**2
        # Turning the direction first lets XLA update every vector in place.
        direction = state.residual + state.momentum * state.direction
        image = operator @ direction
        length = jnp.where(active, state.squared_norm / column_dots(direction, image), 0)
        residual = state.residual - length * image
        squared_norm = column_dots(residual, residual)
        momentum = jnp.where(active, squared_norm / state.squared_norm, 0)
        solution = state.solution + length * direction
        return _Iterate(solution, residual, direction, momentum, squared_norm, state.steps + 1)

    zeros = jnp.zeros_like(rhs)
    end = jax.lax.while_loop(unfinished, step, _Iterate(zeros, rhs, zeros, zeros[0], column_dots(rhs, rhs), steps))
    return end.solution, end.steps


def _nonzero(scale: jax.Array) -> jax.Array:
    return jnp.where(scale == 0, 1, scale)
