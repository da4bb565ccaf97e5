"""Hamiltonian Monte Carlo (Neal, 2011) for the fields behind classes, in the coordinates of their white noise.

There the prior is a standard normal however smooth the fields are, and a step takes one filter each way.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.synthetic.fields import Diffusion

SHARPENING, SETTLING, ACCEPTANCE = 25, 15, 0.8
LENGTH, MAX_STEPS = 2.0, 300


class _Point(NamedTuple):
    noise: jax.Array  # (rows, fields, chains)
    energy: jax.Array  # (chains,) minus the log density
    force: jax.Array
    beliefs: jax.Array  # (classes, rows, chains) p(class | the fields, and what is seen at that node)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class ClassPosterior:
    """A node has class k with probability softmax(mixing @ fields + offsets)ₖ. The classes are summed out.

    Attributes:
        evidence: (classes, rows, 1) the log-likelihood of each class, from a node's features or its label.
    """

    diffusion: Diffusion
    mixing: Any  # (classes, fields)
    offsets: Any  # (classes, 1, 1)
    evidence: Any

    @jax.jit
    def at(self, noise: jax.Array) -> _Point:
        logits = jnp.einsum("kf,rfc->krc", self.mixing, self.diffusion.correlate(noise)) + self.offsets
        (before, log_before), (after, log_after) = _softmax(logits), _softmax(logits + self.evidence)
        pull = self.diffusion.transposed(jnp.einsum("kf,krc->rfc", self.mixing, after - before))
        return _Point(noise, _total(noise**2) / 2 + _total(log_before - log_after), pull - noise, after)

    def chains(self, num_chains: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
        """(rows, classes, chains) beliefs without end. The chains start from the prior, and so know no answers."""
        shape = self.evidence.shape[1], self.mixing.shape[1], num_chains
        noise, step = jax.device_put(rng.standard_normal(shape, np.float32)), 0.2

        def move(posterior: ClassPosterior, start: _Point, length: float) -> tuple[_Point, jax.Array]:
            # Now and then a short step frees a chain from a stiff place.
            sizes = (step * rng.uniform(0.3, 1.3, num_chains)).astype(np.float32)
            count = min(int(np.ceil(length / step)), MAX_STEPS)
            momentum = rng.standard_normal(shape, np.float32)
            return _trajectory(posterior, start, momentum, sizes, count, rng.random(num_chains))

        # Blunt logits let the fields find their rough shape in few steps.
        bluntest = 1 / np.linalg.norm(self.mixing, 2)
        for blunting in np.r_[np.geomspace(bluntest, 1, SHARPENING), np.ones(SETTLING)].astype(np.float32):
            blunt = replace(self, mixing=blunting * self.mixing, offsets=blunting * self.offsets)
            point, chances = move(blunt, blunt.at(noise), LENGTH / 2)
            noise, step = point.noise, min(step * np.exp(float(chances.mean()) - ACCEPTANCE), 0.7)
        while True:
            point, chances = move(self, point, LENGTH)
            yield np.asarray(point.beliefs).swapaxes(0, 1)


@jax.jit
def _trajectory(
    posterior: ClassPosterior, start: _Point, momentum: jax.Array, sizes: jax.Array, count: Any, uniforms: jax.Array
) -> tuple[_Point, jax.Array]:
    """Each chain's next point, and the chance that it had of moving."""

    def leapfrog(_: Any, state: Any) -> Any:
        noise, velocity = state
        noise += sizes * velocity
        return noise, velocity + sizes * posterior.at(noise).force

    noise, velocity = jax.lax.fori_loop(1, count, leapfrog, (start.noise, momentum + sizes / 2 * start.force))
    end = posterior.at(noise + sizes * velocity)
    velocity += sizes / 2 * end.force
    gain = start.energy - end.energy + _total(momentum**2 - velocity**2) / 2
    chances = jnp.nan_to_num(jnp.exp(jnp.minimum(gain, 0)))
    return jax.tree.map(lambda new, old: jnp.where(uniforms < chances, new, old), end, start), chances


def _softmax(logits: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The probabilities, and the log of the sum that divides them."""
    top = logits.max(axis=0, keepdims=True)
    powers = jnp.exp(logits - top)
    total = powers.sum(axis=0, keepdims=True)
    return powers / total, top + jnp.log(total)


def _total(values: jax.Array) -> jax.Array:
    return values.sum(axis=(0, 1), dtype=jnp.float64)
