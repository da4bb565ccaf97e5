"""Symmetric operators built from sparse matrices. Each is a pytree that works in its argument's dtype."""

from dataclasses import dataclass
from typing import Any, Protocol

import jax
import jax.numpy as jnp


class Operator(Protocol):
    """Anything that acts on all the columns of a (rows, columns) array at once."""

    def __matmul__(self, columns: Any) -> jax.Array: ...


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Shifted:
    """diag − Σₜ weightₜ · matrixₜ. The diagonal and each weight broadcast against (rows, columns)."""

    matrices: tuple[Operator, ...]
    weights: tuple[Any, ...]
    diagonal: Any = 1.0

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        result = jnp.asarray(self.diagonal, columns.dtype) * columns
        for matrix, weight in zip(self.matrices, self.weights, strict=True):
            result -= jnp.asarray(weight, columns.dtype) * (matrix @ columns)
        return result


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Masked:
    """The principal submatrix where `mask` is true, and zero elsewhere. The mask may differ by column."""

    operator: Operator
    mask: Any  # (rows, 1) or (rows, columns)

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        return jnp.where(self.mask, self.operator @ jnp.where(self.mask, columns, 0), 0)
