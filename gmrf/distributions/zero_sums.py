"""Values that sum to zero in each component of a graph, and the rotation that frees a sampler of that rule."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import constraints
from numpyro.distributions.transforms import Transform, biject_to

from gmrf.latent.intrinsic import Components


class ZeroSums(constraints.Constraint):
    event_dim = 1

    def __init__(self, components: Components) -> None:
        self.components = components

    def __call__(self, x: Any) -> jax.Array:
        return jnp.all(jnp.abs(self.components.totals(x)) <= 1e-3 * self.components.totals(jnp.abs(x)), axis=-1)

    def feasible_like(self, prototype: Any) -> jax.Array:
        return jnp.zeros_like(prototype)

    def eq(self, other: object, static: bool = False) -> bool:
        return isinstance(other, ZeroSums) and other.components is self.components

    def tree_flatten(self) -> Any:
        return (), ((), {"components": self.components})


class ZeroSumsTransform(Transform):
    """From one number for each free node. It keeps lengths, so it adds no stiffness and no Jacobian."""

    domain = constraints.real_vector

    def __init__(self, components: Components) -> None:
        self.components = components

    @property
    def codomain(self) -> ZeroSums:
        return ZeroSums(self.components)

    def __call__(self, x: Any) -> jax.Array:
        is_free = self.components.is_free
        return self.components.reflect(jnp.asarray(x)[..., np.cumsum(is_free) - 1] * is_free)

    def _inverse(self, y: Any) -> jax.Array:
        return self.components.reflect(y)[..., self.components.is_free]

    def log_abs_det_jacobian(self, x: Any, y: Any, intermediates: Any = None) -> jax.Array:
        return jnp.zeros_like(x, shape=x.shape[:-1])

    def forward_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], len(self.components.is_free))

    def inverse_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return (*shape[:-1], int(self.components.is_free.sum()))

    def eq(self, other: object, static: bool = False) -> bool:
        return isinstance(other, ZeroSumsTransform) and other.components is self.components

    def tree_flatten(self) -> Any:
        return (), ((), {"components": self.components})


biject_to.register(ZeroSums, lambda constraint: ZeroSumsTransform(constraint.components))
