"""The intrinsic CAR, scaled as the BYM2 model needs (Riebler, Sørbye, Simpson and Rue, 2016)."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample

from gmrf.distributions.car import as_graph
from gmrf.distributions.fields import LOG_TWO_PI, agreement, floats
from gmrf.distributions.zero_sums import ZeroSums
from gmrf.latent.intrinsic import Scaling, scaling


class IntrinsicCAR(Distribution):
    """(nodes,) values that sum to zero in each component, with precision proportional to D − W.

    Each component is scaled so that the geometric mean of its variances is `scale`², and an island is an
    independent 𝒩(0, `scale`²) (Freni-Sterrantino, Ventrucci and Rue, 2018). The sums are exactly zero, and
    `log_prob` is the normalised density on that subspace.

    Args:
        graph: a `Graph`, or a matrix as for `CAR`.
    """

    arg_constraints = {"scale": constraints.positive}  # noqa: RUF012
    reparametrized_params = ["scale"]  # noqa: RUF012
    pytree_aux_fields = ("graph",)

    def __init__(self, graph: Any, scale: Any = 1.0, *, validate_args: bool | None = None) -> None:
        self.graph, self.scale = as_graph(graph), floats(scale)
        super().__init__(self.scale.shape, self._scaling.variances.shape, validate_args=validate_args)

    @property
    def _scaling(self) -> Scaling:
        """Kept with the graph and not here, so that a pickle or a pytree holds no factor."""
        return scaling(self.graph)

    @constraints.dependent_property(is_discrete=False, event_dim=1)
    def support(self) -> ZeroSums:
        return ZeroSums(self._scaling.components)

    @property
    def mean(self) -> jax.Array:
        return jnp.zeros(self.shape())

    @property
    def scaling_factors(self) -> np.ndarray:
        """(nodes,) BYM2's scaling factor of each node's component: the precision is this × (D − W) / scale²."""
        return self._scaling.variances

    @jax.jit(static_argnames="sample_shape")
    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        components, shape = self._scaling.components, self.shape(sample_shape)
        if not np.prod(shape):
            return jnp.zeros(shape)
        # A callback runs on another thread, where an `enable_x64` context would not let float64 through.
        noise = jax.random.normal(key, (*shape[:-1], components.is_free.sum()), jnp.float32)
        result = jax.ShapeDtypeStruct(shape, noise.dtype)
        draws = floats(jax.pure_callback(self._scaling.anchored_draws, result, noise, vmap_method="expand_dims"))
        draws -= components.totals(draws) / components.sizes
        return self.scale[..., None] * draws * floats(self.scaling_factors**-0.5)

    @validate_sample
    @jax.jit
    def log_prob(self, value: Any) -> jax.Array:
        components = self._scaling.components
        fields = floats(value) * floats(np.sqrt(self.scaling_factors * (self.graph.degrees + (components.sizes == 1))))
        energy = jnp.sum(fields**2, axis=-1) - agreement(self.graph, fields)[..., 0]
        normaliser = self._scaling.log_det - int(components.is_free.sum()) * (LOG_TWO_PI + 2 * jnp.log(self.scale))
        return (normaliser - energy / self.scale**2) / 2
