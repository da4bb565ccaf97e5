"""A Gaussian whose precision is known only by its product on the device."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import repeat
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from scipy import sparse

from gmrf.latent.noise import BLOCK, random_key, standard_normal
from gmrf.linalg.lanczos import Lanczos
from gmrf.linalg.operators import Operator, product
from gmrf.linalg.solver import Solver
from gmrf.linalg.split import sharded

MIN_DRAWS = 16
STD_ERROR = 0.03  # by default, of each standard deviation that comes from draws, as a share of it


@dataclass(frozen=True, eq=False)
class Iterative:
    """The values are `units` times some rows of a vector whose precision, `operator`, has a diagonal of about 1.

    Attributes:
        size, places: how many rows the operator has, and the row of each value. It is zero at the others.
        diagonal: the operator's, at those rows.
        batch: how many draws to make at once.
        condition: a bound on the operator's condition number.
        noise: if there is a cheap way, gives (values, count) noise whose covariance is the precision.
        mesh: the devices that share the operator's rows, if there are several.
    """

    operator: Operator
    size: int
    places: np.ndarray
    units: np.ndarray
    diagonal: Any = 1.0
    batch: int = 32
    condition: float = np.inf
    noise: Callable[[np.random.Generator, int], np.ndarray] | None = None
    mesh: Mesh | None = None

    def enter(self, values: np.ndarray) -> Any:
        """(values, columns) as rows for `operator`, in the same units."""
        rows = np.zeros((self.size, values.shape[1]), values.dtype)
        rows[self.places] = values
        return sharded(rows, self.mesh)

    def spread(self, columns: np.ndarray, rtol: float | None = None) -> np.ndarray:
        """The covariance times (values, count) `columns`."""
        units, solver = self.units[:, None], Solver("Conditioning", rtol, condition=self.condition)
        return units * np.asarray(solver(self.operator, self.enter(units * columns)))[self.places]

    def draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        """(values, count)."""
        width = min(count, self.batch) if self.noise else self.batch
        return np.hstack([self._drawn(rng, width, 1e-8)[0] for _ in range(0, count, width)])[:, :count]

    def variances(
        self, targets: sparse.csr_array, rng: np.random.Generator, rtol: float = STD_ERROR, known: Any = 0.0
    ) -> tuple[np.ndarray, np.ndarray]:
        """`from_draws` for `targets` @ x, plus a variance that is `known`.

        Of each target, one value's variance given all the others is known too: it is 1/Qᵢᵢ. Only the rest is
        simulated (Sidén, Lindgren, Bolin and Villani, 2018).
        """
        given_others = self.units**2 / self.diagonal
        gains = targets**2 @ sparse.diags_array(given_others)
        pivots, rows = _largest_in_rows(gains), np.arange(targets.shape[0])
        pull = (targets[rows, pivots] * given_others[pivots])[:, None]
        pairs = (self._drawn(rng, self.batch, 1e-5) for _ in repeat(None))
        return from_draws((targets @ x - pull * Qx[pivots] for x, Qx in pairs), rtol, known + gains[rows, pivots])

    def _drawn(self, rng: np.random.Generator, count: int, rtol: float) -> tuple[np.ndarray, np.ndarray]:
        """Draws, and the precision times them."""
        if self.noise:
            noise = self.noise(rng, count)
            return self.spread(noise, rtol), noise
        variates = _variates(random_key(rng), self.enter(np.ones((len(self.places), 1))), count)
        rows, units = Lanczos(self.operator, variates).inverse_root(variates), self.units[:, None]
        return np.asarray(rows)[self.places] * units, np.asarray(product(self.operator, rows))[self.places] / units


def _largest_in_rows(matrix: sparse.csr_array) -> np.ndarray:
    """The column of each row's first largest entry, or 0 if it has none. SciPy's `argmax` loops in Python."""
    entries, columns = matrix.sorted_indices().tocoo(), np.zeros(matrix.shape[0], int)
    is_largest = entries.data == matrix.max(axis=1).toarray().ravel()[entries.row] if entries.nnz else []
    rows, firsts = np.unique(entries.row[is_largest], return_index=True)
    columns[rows] = entries.col[is_largest][firsts]
    return columns


def from_draws(batches: Iterator[np.ndarray], rtol: float, known: Any = 0.0) -> tuple[np.ndarray, np.ndarray]:
    """A `known` variance plus that of (targets, count) draws; and the standard error of its root.

    Batches are taken until no error is over `rtol` of its root.
    """
    squares, count = 0.0, 0
    while True:
        draws = next(batches)
        squares, count = squares + np.einsum("td,td->t", draws, draws), count + draws.shape[1]
        variances = known + squares / count
        roots = np.sqrt(variances)
        errors = squares / count / np.sqrt(2 * count) / np.where(roots > 0, roots, 1)
        if count >= MIN_DRAWS and not (errors > rtol * roots).any():
            return variances, errors


def most_draws(rtol: float) -> int:
    """What `from_draws` needs if nothing is known."""
    return max(MIN_DRAWS, int(0.5 / rtol**2))


@jax.jit(static_argnames="count")
def _variates(key: jax.Array, mask: jax.Array, count: int) -> jax.Array:
    return mask * standard_normal(key, jnp.arange(len(mask) // BLOCK), count)
