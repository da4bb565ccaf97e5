"""A multilevel preconditioner for I − αS, whose solves take hundreds of steps on a map as α nears 1.

Nodes are merged in small groups, again and again. With the groups as the orthonormal columns of P,
Pᵀ(I − αS)P = I − αPᵀSP, so one hierarchy serves every α.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import jax
import numpy as np
from scipy.sparse import csr_array

from gmrf.linalg.operators import Operator, Shifted
from gmrf.linalg.sparse import CsrMatrix, sparse_matrix

GROUP_SIZE = 6
COARSEST = 256  # rows, for a dense solve
# A step function has more energy than the smooth one that it stands for, so each level's is divided by this.
STIFFENING = 1.6
MAX_KEPT_ENTRIES = 0.5  # where merging leaves a larger share, as in a small world, coarse levels save nothing
# Jacobi steps are divided by these. Their errors multiply to under 1 all over (0, 2], where the eigenvalues lie.
FINE_STEPS, COARSE_STEPS = (1.25,), (1.7, 0.65)


class Level(NamedTuple):
    """The groups of the level above. Their I − S is diag(`energy`) − `matrix`."""

    groups: Any  # (rows above,) the row here of each
    shares: Any  # (rows above, 1) its entry in P
    matrix: Operator
    energy: Any  # (rows, 1)


class Hierarchy(NamedTuple):
    """Ever coarser levels, and the eigenvalues and eigenvectors of the last one's I − S."""

    levels: tuple[Level, ...]
    energies: Any
    modes: Any


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Multilevel:
    """One symmetric V-cycle for `precision` = I − αS. It is positive definite for 0 ≤ α < 1."""

    precision: Shifted
    hierarchy: Hierarchy

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        return self._cycle(self.precision, FINE_STEPS, self.hierarchy.levels, columns)

    def _cycle(self, operator: Shifted, steps: tuple[float, ...], levels: tuple[Level, ...], rhs: jax.Array) -> Any:
        (alpha,) = self.precision.weights
        if not levels:
            modes, spectrum = self.hierarchy.modes, 1 - alpha + alpha * self.hierarchy.energies[:, None]
            return (modes @ (modes.T @ rhs / spectrum)).astype(rhs.dtype)

        def smoothed(solution: jax.Array, steps: tuple[float, ...]) -> jax.Array:
            for step in steps:
                solution += (rhs - operator @ solution) / (step * operator.diagonal)
            return solution

        groups, shares, matrix, energy = levels[0]
        coarse = Shifted((matrix,), (alpha,), (1 - alpha + alpha * energy).astype(rhs.dtype))
        solution = smoothed(rhs / (steps[0] * operator.diagonal), steps[1:])
        left = jax.ops.segment_sum(shares * (rhs - operator @ solution), groups, len(energy), mode="promise_in_bounds")
        correction = self._cycle(coarse, COARSE_STEPS, levels[1:], left)
        return smoothed(solution + shares * correction.at[groups].get(mode="promise_in_bounds"), steps)


def coarsened(matrix: CsrMatrix, roots: np.ndarray) -> Hierarchy | None:
    """The hierarchy of S, or None if merging nodes does not thin its edges out.

    Args:
        roots: (rows,) √degree. Rows where it is 0 are left out, which gives the hierarchy of a principal submatrix.
    """
    from gmrf.linalg.aggregation import contract, grow_groups, scaled_entries

    indptr, indices, values, _ = map(np.asarray, matrix.arrays)
    weights, ties = scaled_entries((indptr, indices, values), roots)
    graph, mass, rows = (indptr, indices, weights), roots**2, len(roots)
    leak = (mass - ties).clip(0)  # the weight of edges to rows that are left out
    levels: list[Level] = []
    while not levels or rows > COARSEST:
        groups, count = grow_groups(graph, ties + leak, GROUP_SIZE)
        indptr, indices, weights = contract(graph, groups, count)
        if not levels and len(weights) > MAX_KEPT_ENTRIES * len(graph[2]):
            return None
        graph, finer = (indptr, indices, weights / STIFFENING), mass
        mass, leak = (np.bincount(groups + 1, part, count + 1)[1:] for part in (mass, leak / STIFFENING))
        ties = scaled_entries(graph, np.ones(count))[1]
        S = csr_array((scaled_entries(graph, mass**-0.5)[0], indices, indptr), (count, count))
        shares = np.sqrt(finer / np.append(mass, np.inf)[groups]).astype(np.float32)
        groups, shares = (np.pad(part, (0, rows - len(part))) for part in (groups.clip(0), shares))
        # A power of two, so that other labels on the same graph seldom need a new program.
        rows = max(COARSEST, 1 << (count - 1).bit_length())
        # Rounded up, so that float32 leaves the diagonal dominant.
        energy = np.pad((1 + 2e-7) * (ties + leak) / mass, (0, rows - count), constant_values=1).astype(np.float32)
        levels.append(Level(groups, shares[:, None], sparse_matrix(S, (rows, rows), False), energy[:, None]))
    energies, modes = np.linalg.eigh(np.diag(energy) - np.pad(S.toarray(), (0, rows - count)))
    with jax.core.eval_context():  # it outlives any trace that the caller is in
        return jax.device_put(Hierarchy(tuple(levels), energies.clip(0).astype(np.float32), modes.astype(np.float32)))
