"""The one training loop: Adam with early stopping, compiled whole, with all the data as arguments."""

from typing import Any, NamedTuple, Protocol

import jax
import jax.numpy as jnp
import numpy as np
import optax

MIN_GAIN = 1e-3  # a smaller relative fall in the held-out loss does not renew the patience
HELD_OUT_SHARE = 0.2
MIN_LABELS_TO_HOLD_OUT = 10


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


def check_counts(**settings: Any) -> None:
    for name, value in settings.items():
        if not isinstance(value, int | np.integer) or value < 1:
            raise ValueError(f"{name} must be a positive whole number, not {value!r}.")


def hold_out(labels: np.ndarray, is_classes: bool, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Masks of the labels to train on and to stop by, where NaN is unknown. A few labels serve for both.

    Each class gives up the same share, and a rare one gives up nothing.
    """
    known = ~np.isnan(labels)
    held_out = np.zeros_like(known)
    if known.sum() >= MIN_LABELS_TO_HOLD_OUT:
        shuffled = np.random.default_rng(seed).permutation(np.flatnonzero(known))
        groups = labels[shuffled] if is_classes else np.zeros(len(shuffled))
        for group in np.unique(groups):
            members = shuffled[groups == group]
            held_out[members[: int(HELD_OUT_SHARE * len(members))]] = True
    return known & ~held_out, held_out if held_out.any() else known


def errors(outputs: jax.Array, targets: jax.Array) -> jax.Array:
    """The loss of each row: cross-entropy for integer targets, and else the squared error."""
    if jnp.issubdtype(targets.dtype, jnp.integer):
        is_target = targets[:, None] == jnp.arange(outputs.shape[1])
        return jax.nn.logsumexp(outputs, axis=1) - jnp.where(is_target, outputs, 0).sum(axis=1)
    return (outputs[:, 0] - targets) ** 2
