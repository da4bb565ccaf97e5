"""Residuals that are known on the labelled nodes L, as every loss on the device sees them."""

from collections.abc import Callable
from typing import Any

import equinox as eqx
import jax
import jax.numpy as jnp

from gmrf.latent.conditional import propagated, schur_form
from gmrf.linalg.blocks import Block, principal_block
from gmrf.linalg.operators import Operator, Shifted

Solve = Callable[[Operator, Any], Any]


class Labelled(eqx.Module):
    """Γ = I − Σₜ αₜ Sₜ, split by a (size, 1) `mask` of L. Residuals are (size, columns) rows, read only on L."""

    matrices: tuple[Operator, ...]
    mask: Any
    hidden: Block

    def __init__(self, matrices: tuple[Operator, ...], mask: Any) -> None:
        self.matrices, self.mask, self.hidden = matrices, mask, principal_block(matrices, ~mask)

    def quadratic(self, rows: jax.Array, alphas: Any, solve: Solve) -> jax.Array:
        """(columns,) r_Lᵀ(Γ_LL − Γ_LU Γ_UU⁻¹ Γ_UL) r_L."""
        return schur_form(Shifted(self.matrices, tuple(alphas)), self.hidden, jnp.where(self.mask, rows, 0), solve)

    def propagate(self, rows: jax.Array, alphas: Any, solve: Solve) -> jax.Array:
        """E[r | r_L]."""
        return propagated(Shifted(self.matrices, tuple(alphas)), self.hidden, jnp.where(self.mask, rows, 0), solve)
