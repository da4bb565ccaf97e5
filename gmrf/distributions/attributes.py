"""The attribute model as a NumPyro distribution."""

from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from numpyro.distributions import Distribution, constraints
from numpyro.distributions.util import validate_sample

from gmrf.distributions.fields import LOG_TWO_PI, agreement, draw, floats, log_det, neighbours, solved
from gmrf.graph import Graph
from gmrf.graph.operators import normalized_adjacency


class AttributeNormal(Distribution):
    """(nodes, q) tables A with vec(A − loc) ~ 𝒩(0, Γ⁻¹), Γ = H ⊗ I + diag(h) ⊗ N.

    Args:
        H: (..., q, q) positive definite.
        h: (..., q), not negative.
        loc: a number, (q,) column means, or (..., nodes, q).
        method: as for `GraphNormal`.
    """

    arg_constraints = {  # noqa: RUF012
        "H": constraints.positive_definite,
        "h": constraints.independent(constraints.nonnegative, 1),
        "loc": constraints.real_matrix,
    }
    support = constraints.real_matrix
    reparametrized_params = ["loc"]  # noqa: RUF012
    pytree_aux_fields = ("graph", "method")

    def __init__(
        self, graph: Graph, H: Any, h: Any, loc: Any = 0.0, *, method: str = "auto", validate_args: bool | None = None
    ) -> None:
        self.graph, self.method = graph, method
        self.H, self.h, self.loc = floats(H), jnp.atleast_1d(floats(h)), jnp.atleast_2d(floats(loc))
        size, q = normalized_adjacency(graph).num_nodes, self.h.shape[-1]
        if self.H.shape[-2:] != (q, q) or self.loc.shape[-2] not in (1, size) or self.loc.shape[-1] not in (1, q):
            raise ValueError(
                f"H, h and loc must end in (q, q), (q,) and (q,) or ({size:,}, q), but have shapes "
                f"{self.H.shape}, {self.h.shape} and {jnp.shape(loc)}."
            )
        batch_shape = jnp.broadcast_shapes(self.H.shape[:-2], self.h.shape[:-1], self.loc.shape[:-2])
        super().__init__(batch_shape, (size, q), validate_args=validate_args)

    @property
    def mean(self) -> jax.Array:
        return jnp.broadcast_to(self.loc, self.shape())

    def _whitened(self) -> tuple[jax.Array, jax.Array]:
        """R with R H Rᵀ = I, and R diag(h) Rᵀ, whose eigenvalues are the fields' ω."""
        root = jnp.linalg.cholesky(self.H)
        R = solve_triangular(root, jnp.broadcast_to(jnp.eye(self.h.shape[-1]), root.shape), lower=True)
        return R, jnp.matmul(R * self.h[..., None, :], R.mT, precision="highest")

    @jax.jit(static_argnames="sample_shape")
    def sample(self, key: Any, sample_shape: tuple[int, ...] = ()) -> jax.Array:
        if not np.prod(self.shape(sample_shape)):
            return jnp.zeros(self.shape(sample_shape))
        R, smoothness = jax.lax.stop_gradient(self._whitened())
        omega, rotation = jnp.linalg.eigh(smoothness)
        product, connected = partial(jnp.matmul, precision="highest"), self.graph.degrees > 0
        basis, alphas, diagonal = product(R.mT, rotation), omega / (1 + omega), 1 + omega[..., None] * connected
        fields = draw(self.graph, alphas[..., None], key, (*sample_shape, *self.batch_shape, self.h.shape[-1]))
        columns = product(basis, fields / jnp.sqrt(diagonal))
        # Eigenvectors have no derivative where eigenvalues meet, so as in `draw` it comes from dx = −½ Γ⁻¹ dΓ x.
        dH, dh = (value - jax.lax.stop_gradient(value) for value in (self.H, self.h))
        push = product(dH, columns) + dh[..., None] * (connected * columns - neighbours(self.graph, columns))
        return (
            self.loc + (columns - product(basis, solved(self.graph, alphas, product(basis.mT, push) / diagonal)) / 2).mT
        )

    @validate_sample
    @jax.jit
    def log_prob(self, value: Any) -> jax.Array:
        A, connected, (size, q) = floats(value) - self.loc, self.graph.degrees > 0, self.event_shape
        roughness = jnp.sum(A**2 * connected[:, None], axis=-2) - agreement(self.graph, A.mT)[..., 0]
        scatter = jnp.matmul(A.mT, A, precision="highest")
        energy = jnp.sum(self.H * scatter, axis=(-2, -1)) + jnp.sum(self.h * roughness, axis=-1)
        # Eigenvectors have no derivative where eigenvalues meet, but a sum over the eigenvalues has.
        R, smoothness = self._whitened()
        omega = jnp.linalg.eigvalsh(smoothness)
        by_field = np.count_nonzero(connected) * jnp.log1p(omega) - 2 * size * jnp.log(jnp.linalg.diagonal(R))
        by_field += log_det(self.graph, (omega / (1 + omega))[..., None], self.method)
        return (by_field.sum(axis=-1) - size * q * LOG_TWO_PI - energy) / 2
