"""(I − αA)⁻¹B for a whole grid of α from one Lanczos pass, since Krylov spaces do not change under a shift."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import jax
import numpy as np

from gmrf.linalg.lanczos import DEPTHS, STEPS_PER_CALL, Lanczos, resolvent
from gmrf.linalg.operators import Operator
from gmrf.linalg.padding import bucket
from gmrf.linalg.solver import ConvergenceError


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class _Rows:
    rows: Any

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        return columns.at[self.rows].get(mode="promise_in_bounds")


def shifted_solutions(
    operator: Operator, rhs: np.ndarray, alphas: np.ndarray, rows: np.ndarray, rtol: float = 1e-4
) -> np.ndarray:
    """Some `rows` of the solutions, as (alphas, rows, columns). A has eigenvalues in [−1, 1].

    The work is that of the hardest α alone. The memory is depth × rows × columns.
    """
    scales = np.abs(rhs).max(axis=0).clip(1e-300)
    run = Lanczos(operator, (rhs / scales).astype(np.float32), _Rows(np.resize(rows, bucket(len(rows)))))
    for depth in range(STEPS_PER_CALL, DEPTHS[-1] + 1, STEPS_PER_CALL):
        if run.residuals(depth, alphas).max() <= rtol:
            solved = np.array(list(run.observe(partial(resolvent, alphas=alphas), depth)))
            return (solved[..., : len(rows)] * scales[:, None, None]).transpose(1, 2, 0)
    raise ConvergenceError(f"The grid of alpha had not converged after {DEPTHS[-1]} steps. Keep it further from ±1.")
