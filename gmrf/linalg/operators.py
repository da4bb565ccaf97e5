"""Operators built from matrices. Each is a pytree; all but `Outer` work in their argument's dtype."""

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
    """diag − Σₜ weightₜ · matrixₜ. The diagonal and each weight broadcast against (rows, columns).

    The diagonal dominates: the operator is positive definite, and stays so if the weights change sign.
    """

    matrices: tuple[Operator, ...]
    weights: tuple[Any, ...]
    diagonal: Any = 1.0

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        result = jnp.asarray(self.diagonal, columns.dtype) * columns
        for matrix, weight in zip(self.matrices, self.weights, strict=True):
            result -= jnp.asarray(weight, columns.dtype) * (matrix @ columns)
        return result

    def paired(self) -> "tuple[Operator, Operator] | None":
        """d + C and d² − C², if this is d − C for one matrix and a diagonal that is the same in every row.

        CG needs about half the steps on d² − C², so it does the same products and half the vector updates.
        """
        if len(self.matrices) > 1 or any(
            jnp.ndim(part) == 2 and len(part) > 1 for part in (self.diagonal, *self.weights)
        ):
            return None
        (matrix,), (weight,) = self.matrices, self.weights
        return Shifted((matrix,), (-weight,), self.diagonal), Shifted(
            (Chain((matrix, matrix)),), (weight**2,), self.diagonal**2
        )


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Diagonal:
    entries: Any  # (rows, 1)

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        return self.entries.astype(columns.dtype) * columns


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Chain:
    """The product of some matrices."""

    factors: tuple[Operator, ...]

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        for factor in reversed(self.factors):
            columns = factor @ columns
        return columns


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Sum:
    """The sum of some square matrices, or zero if there are none."""

    terms: tuple[Operator, ...]

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        return sum((term @ columns for term in self.terms), jnp.zeros_like(columns))


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Outer:
    """XXᵀ, for a tall dense X."""

    matrix: Any

    def project(self, columns: jax.Array) -> jax.Array:
        """Xᵀ `columns`, in a form that tempts no compiler to transpose X."""
        return (columns.T @ self.matrix).T

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        return self.matrix @ self.project(columns)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Masked:
    """The principal submatrix where `mask` is true, and zero elsewhere. The mask may differ by column."""

    operator: Operator
    mask: Any  # (rows, 1) or (rows, columns)

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        return jnp.where(self.mask, self.operator @ jnp.where(self.mask, columns, 0), 0)


@jax.jit
def product(operator: Operator, columns: Any) -> jax.Array:
    """`operator` @ `columns` as one program, for a caller on the host."""
    return operator @ columns
