"""Solves that can be differentiated, and that raise when they miss their tolerance."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.linalg.boundary import is_traced
from gmrf.linalg.cg import conjugate_gradients
from gmrf.linalg.operators import Operator

MAX_STEPS = 20_000
# Without an rtol, aim at the first residual, and accept the second where rounding allows no better.
DEFAULT_TOLERANCES = {"float64": (1e-10, 1e-8), "float32": (1e-6, 2e-4)}
FLOAT32_CONDITION_LIMIT = 5e4


class ConvergenceError(RuntimeError, ArithmeticError):
    """An iterative method missed its tolerance."""


@dataclass(frozen=True)
class Solver:
    """Block CG to a tolerance on the true residual, with implicit derivatives.

    Attributes:
        task: what errors call the solve.
        condition: a bound on the operator's condition number. If it is modest, CG iterates in float32.
        preconditioner: a positive definite approximation of the operator's inverse.
    """

    task: str = "The solve"
    rtol: float | None = None
    max_steps: int = MAX_STEPS
    condition: float = np.inf
    preconditioner: Operator | None = None

    def __post_init__(self) -> None:
        if self.rtol is not None and not 0 < self.rtol < 1:
            raise ValueError(f"rtol must lie between 0 and 1, not {self.rtol}.")

    def __call__(self, operator: Operator, rhs: Any) -> jax.Array:
        """`operator`⁻¹ `rhs`, for a symmetric positive definite pytree and (rows, columns) values."""
        if not is_traced(operator, rhs):
            return self._checked(operator, rhs)
        return jax.lax.custom_linear_solve(
            operator.__matmul__, rhs, lambda _, rhs: self._checked(operator, rhs), symmetric=True
        )

    def _checked(self, operator: Operator, rhs: jax.Array) -> jax.Array:
        aim, accept = (self.rtol, self.rtol) if self.rtol else DEFAULT_TOLERANCES[rhs.dtype.name]
        iterate_in = jnp.dtype("float32") if self.condition < FLOAT32_CONDITION_LIMIT else rhs.dtype
        solution, report = conjugate_gradients(operator, rhs, aim, self.max_steps, iterate_in, self.preconditioner)
        advice = (
            "The system is nearly singular, as when |alpha| is close to 1: move alpha toward 0, or raise rtol "
            f"or max_steps{', or use float64' if rhs.dtype == jnp.float32 else ''}."
        )
        if is_traced(solution):
            import equinox

            # NaN is left to flow on, as elsewhere in JAX: a sampler or an optimiser may recover from it.
            missed = f"{self.task} missed its tolerance of {accept:.0e}. {advice}"
            # The check rides on a constant, as its callback cannot return what varies under shard_map.
            zero = equinox.error_if(jnp.zeros((), rhs.dtype), report.residual > accept, missed)
            return jnp.where(jnp.isnan(report.residual), jnp.nan, solution + zero)
        if not float(report.residual) <= accept:
            raise ConvergenceError(
                f"{self.task} stopped at residual {float(report.residual):.0e} after {int(report.steps)} steps "
                f"(wanted {accept:.0e}). {advice}"
            )
        return solution
