"""Polynomials of a matrix with eigenvalues in [−1, 1], by their Chebyshev coefficients."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.linalg.operators import Operator

MAX_DEGREE = 120


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Polynomial:
    """Σₖ coefficientₖ Tₖ(matrix), by Clenshaw's recurrence. All degrees share one compiled program."""

    matrix: Operator
    coefficients: Any  # padded with zeros to MAX_DEGREE + 1
    pairs: Any  # half the degree, rounded up

    @classmethod
    def of(cls, matrix: Operator, coefficients: np.ndarray) -> "Polynomial":
        return cls(matrix, np.pad(coefficients, (0, MAX_DEGREE + 1 - len(coefficients))), len(coefficients) // 2)

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        coefficients = jnp.asarray(self.coefficients, columns.dtype)

        def two_steps(done: Any, state: Any) -> Any:  # in pairs, so that both arrays are updated in place
            order, (odd, even) = 2 * (self.pairs - done), state
            even = 2 * (self.matrix @ odd) - even + coefficients[order] * columns
            return 2 * (self.matrix @ even) - odd + coefficients[order - 1] * columns, even

        odd, even = jax.lax.fori_loop(0, self.pairs, two_steps, (jnp.zeros_like(columns),) * 2)
        return self.matrix @ odd - even + coefficients[0] * columns


@partial(jax.jit, static_argnames="size")
def polynomial_entries(
    matrix: Operator, coefficients: jax.Array, rows: jax.Array, columns: jax.Array, size: int
) -> tuple[jax.Array, jax.Array]:
    """f(A)[rows, columns] and the diagonal at `rows`, for each f in `coefficients` and a symmetric A of `size`."""
    units = (jnp.arange(size)[:, None] == rows).astype(coefficients.dtype)

    def step(state: Any, _: None) -> Any:
        previous, current = state
        return (current, 2 * (matrix @ current) - previous), (current[columns], current[rows].diagonal())

    # T₋₁ is T₁. Two steps to a turn put each array back in its own buffer.
    terms, returns = jax.lax.scan(step, (matrix @ units, units), length=coefficients.shape[1], unroll=2)[1]
    return jnp.tensordot(coefficients, terms, 1).swapaxes(1, 2), coefficients @ returns
