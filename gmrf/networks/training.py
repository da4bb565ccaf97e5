"""The one training loop: Adam with early stopping, compiled whole, with all the data as arguments."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax

MIN_GAIN = 1e-3  # a smaller relative fall in the held-out loss does not renew the patience


class Objective(Protocol):
    """A pytree that holds the data."""

    def loss(self, module: Any, step: jax.Array) -> jax.Array: ...

    def held_out_loss(self, module: Any) -> jax.Array: ...


class Schedule(NamedTuple):
    """Counts are in steps. All of these are traced, so that new values compile nothing."""

    learning_rate: float
    weight_decay: float
    max_steps: int
    patience: int
    check_every: int


class Trained(NamedTuple):
    """The weights with the least held-out loss, and the step that reached them."""

    module: Any
    held_out_loss: Any
    step: Any


@jax.jit
def train(module: Any, objective: Objective, schedule: Schedule) -> Trained:
    """Minimise `objective.loss` plus an L2 penalty on the matrices, until the held-out loss stops falling."""
    optimiser = optax.adam(schedule.learning_rate, b2=0.99)

    def penalised(module: Any, step: jax.Array) -> jax.Array:
        squares = sum((weight**2).sum() for weight in jax.tree.leaves(module) if weight.ndim > 1)
        return objective.loss(module, step) + schedule.weight_decay / 2 * squares

    def update(step: jax.Array, state: Any) -> Any:
        module, moments = state
        change, moments = optimiser.update(jax.grad(penalised)(module, step), moments)
        return optax.apply_updates(module, change), moments

    def check(carry: Any) -> Any:
        state, best, step, deadline = carry
        end = jnp.minimum(step + schedule.check_every, schedule.max_steps)
        state = jax.lax.fori_loop(step, end, update, state)
        now = Trained(state[0], objective.held_out_loss(state[0]), end)
        is_gain = now.held_out_loss < (1 - MIN_GAIN) * best.held_out_loss
        best = optax.tree.where(now.held_out_loss < best.held_out_loss, now, best)
        return state, best, end, jnp.where(is_gain, end + schedule.patience, deadline)

    def goes_on(carry: Any) -> jax.Array:
        return carry[2] < jnp.minimum(carry[3], schedule.max_steps)

    start = (module, optimiser.init(module)), Trained(module, jnp.float32(jnp.inf), 0), 0, schedule.patience
    return jax.lax.while_loop(goes_on, check, start)[1]


def polished_weights(trained: Trained, on_all_labels: Objective, schedule: Schedule) -> list[np.ndarray]:
    """The weights after a quarter as many steps again, smaller ones, which learn from the held-out labels too."""
    if not np.isfinite(trained.held_out_loss):
        raise ValueError(f"Training diverged at a learning rate of {schedule.learning_rate}. Lower it.")
    steps = int(trained.step) // 4 + 1
    schedule = schedule._replace(learning_rate=schedule.learning_rate / 3, max_steps=steps, check_every=steps)
    return [np.array(weight) for weight in jax.tree.leaves(train(trained.module, on_all_labels, schedule).module)]


def with_weights(module: Any, weights: list[np.ndarray]) -> Any:
    """A module of the same architecture, with other weights."""
    return jax.tree.unflatten(jax.tree.structure(module), jax.device_put(list(weights)))
