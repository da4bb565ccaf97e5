"""A `Gaussian` with no factor. Its log-determinant and traces come from fixed probes, and its variances from draws.

A few values, the border, would stall any iteration: slopes, which the labels tie to everything else, and anchors,
which next to nothing holds. They are eliminated exactly: the covariance is R⁻¹ + UUᵀ, for the rest's precision R.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from itertools import repeat
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import jax
import jax.numpy as jnp
import numpy as np
from jax.sharding import Mesh
from scipy import sparse
from scipy.linalg import solve_triangular

from gmrf.latent.gaussian import Gaussian
from gmrf.latent.iterative import STD_ERROR, Iterative, from_draws
from gmrf.latent.precision import Precision
from gmrf.latent.rows import one_hot
from gmrf.linalg.cholesky import unsummed
from gmrf.linalg.lanczos import Lanczos
from gmrf.linalg.operators import Chain, Diagonal, Sum
from gmrf.linalg.padding import bucket
from gmrf.linalg.partition import Partition
from gmrf.linalg.sparse import SparseMatrix, sparse_matrix
from gmrf.linalg.spectrum import Spectrum
from gmrf.linalg.split import Split, sharded

MAX_COLUMNS = 32


class MatrixFree(Gaussian):
    """Args:
    signs: (size, probes) of ±1. Where a prior and a posterior share them, most of their noise cancels.
    mesh: devices among which to share out the rows of the precision and of every vector.
    """

    def __init__(
        self, precision: Precision, coefficients: np.ndarray, signs: np.ndarray, seed: int, mesh: Mesh | None = None
    ) -> None:
        self._device, self._diagonals, slots, size = _prepared(precision, mesh)
        self._coefficients, self._signs, self._seed, is_border = coefficients, signs, seed, border(precision)
        self._inner = np.flatnonzero(~is_border)
        if not ((diagonal := self._diagonals @ coefficients) > 0).all():
            raise np.linalg.LinAlgError("The precision has a diagonal entry that is not positive.")
        units, scale = diagonal[self._inner] ** -0.5, np.zeros((size, 1))
        scale[slots[self._inner], 0] = units
        self._scale = sharded(scale, mesh)
        operator = _weighted(self._device, coefficients, self._scale)
        self._rest = Iterative(operator, size, slots[self._inner], units, mesh=mesh)

        self._run, log_det = None, np.zeros(signs.shape[1])
        if len(self._inner):
            self._run = Lanczos(self._rest.operator, self._probes)
            log_det = Spectrum(*self._run.quadrature(self._run.solving_depth), np.zeros(0)).log_dets()

        # Each column is one border value at 1, and the mean of the rest given that.
        basis = np.zeros((precision.size, is_border.sum()))
        basis[is_border] = np.eye(is_border.sum())
        basis -= self._solve_rest(precision.times(coefficients, basis))
        root = np.linalg.cholesky(basis.T @ precision.times(coefficients, basis))
        self._U = solve_triangular(root, basis.T, lower=True).T
        super().__init__(precision, log_det + 2 * np.log(root.diagonal()).sum() - 2 * np.log(units).sum())

    @property
    def _probes(self) -> Any:
        return self._rest.enter(self._signs[self._inner].astype(float))

    def _solve_rest(self, columns: np.ndarray) -> np.ndarray:
        solved = np.zeros(columns.shape)
        for start in range(0, columns.shape[1] * bool(self._run), MAX_COLUMNS):
            turn = columns[self._inner, start : start + MAX_COLUMNS]
            # Each width is compiled for.
            padded = np.pad(turn, [(0, 0), (0, (1 << (turn.shape[1] - 1).bit_length()) - turn.shape[1])])
            solved[self._inner, start : start + MAX_COLUMNS] = self._rest.spread(padded)[:, : turn.shape[1]]
        return solved

    def _solve(self, columns: np.ndarray) -> np.ndarray:
        rest = self._solve_rest(columns.reshape(len(columns), -1)).reshape(columns.shape)
        return rest + self._U @ (self._U.T @ columns)

    def _draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        draws = self._U @ rng.standard_normal((self._U.shape[1], count))
        draws[self._inner] += self._rest.draws(rng, count) if self._run else 0
        return draws

    def _traces(self) -> np.ndarray:
        traces = self.precision.energies(self._U)
        if self._run:  # probes times R^-½ have covariance R⁻¹
            rows = self._run.inverse_root(self._probes)
            # Each matrix is taken at a size that keeps its scaled entries within the range of float32.
            sizes = np.where(self._coefficients == 0, self._rest.units.max() ** -2, self._coefficients)
            count = self.precision.count - self.precision.num_loose
            traces[:count] += np.asarray(_energies(self._device, sizes, self._scale, rows, count)) / sizes[:count]
        return traces

    def _variances(self, targets: sparse.csr_array) -> np.ndarray:
        rng, known = np.random.default_rng(self._seed), ((targets @ self._U) ** 2).sum(axis=1)
        if self._V.size:  # a constraint fixes each value, given all the others
            return from_draws((targets @ self.draws(rng, MAX_COLUMNS) for _ in repeat(None)), STD_ERROR)[0]
        return self._rest.variances(targets[:, self._inner], rng, known=known)[0] if self._run else known


def border(precision: Precision) -> np.ndarray:
    """(size,) a mask of the values that are eliminated exactly."""
    is_border = np.arange(precision.size) < precision.num_wide
    is_border[precision.entries.row[precision.is_anchor]] = True
    return is_border


class _Plain(NamedTuple):
    """Entries, and the matrix that each is from. `owners` is laid out as the values of `matrix` are."""

    matrix: SparseMatrix
    owners: Any

    @classmethod
    def of(cls, convert: Callable[[sparse.csr_array], SparseMatrix], entries: Any, owners: Any) -> "_Plain":
        laid_out = convert(owners)
        return cls(convert(entries), laid_out.values.astype(np.int32) + laid_out.remainders.astype(np.int32))


class _Device(NamedTuple):
    """A `Precision` without its border's entries."""

    plain: _Plain | Split
    products: dict[int, Chain]


class _Prepared(NamedTuple):
    device: _Device
    diagonals: sparse.csr_array  # (values, matrices)
    slots: np.ndarray  # the row of each value on the device
    size: int


_kept: WeakKeyDictionary[Precision, dict[Mesh | None, _Prepared]] = WeakKeyDictionary()


def _prepared(precision: Precision, mesh: Mesh | None) -> _Prepared:
    """It is kept for as long as the precision lives."""
    known = _kept.setdefault(precision, {})
    if mesh not in known:
        known[mesh] = _prepare(precision, mesh)
    return known[mesh]


def _prepare(precision: Precision, mesh: Mesh | None) -> _Prepared:
    (rows, columns), data, owners = precision.entries.coords, precision.entries.data, precision.owners
    is_inner, shape = ~border(precision), precision.entries.shape
    kept = np.flatnonzero(is_inner[rows] & is_inner[columns])
    kept = kept[np.argsort(rows[kept], kind="stable")]
    starts = np.searchsorted(rows[kept], np.arange(precision.size + 1))
    by_entry = [sparse.csr_array((values[kept], columns[kept], starts), shape) for values in (data, owners)]
    convert: Callable[[sparse.csr_array], Any]
    if mesh is None:
        slots, size = np.arange(precision.size), bucket(precision.size)
        convert = partial(sparse_matrix, shape=(size, size), differentiable=False)
        plain: Any = _Plain.of(convert, *by_entry)
    else:
        factors = [factor for matrix in precision.products.values() for factor in matrix.factors]
        entries = unsummed([by_entry[0], *factors])
        links = sparse.csr_array((np.ones(entries.nnz), entries.coords), shape)
        partition = Partition(links + links.T, mesh)
        slots, size, convert = partition.slots, partition.size, partition.matrix
        plain = partition.assemble(partial(_Plain.of, partition.piece), *by_entry)
    products = {owner: Chain(tuple(map(convert, matrix.factors))) for owner, matrix in precision.products.items()}
    on = rows == columns
    diagonals = sparse.csr_array((data[on], (rows[on], owners[on])), (precision.size, precision.count))
    for owner, matrix in precision.products.items():
        diagonals += sparse.csr_array(matrix.diagonal()[:, None]) @ one_hot(np.array([owner]), precision.count)
    return _Prepared(_Device(plain, products), diagonals, slots, size)


@jax.jit
def _weighted(device: _Device, coefficients: jax.Array, scale: jax.Array) -> Sum:
    """diag(scale) (Σⱼ cⱼ Mⱼ) diag(scale), with all the plain matrices merged into one."""
    plain = device.plain
    merged = (
        plain.mapped(_merged, scale, coefficients) if isinstance(plain, Split) else _merged(plain, scale, coefficients)
    )
    chains = [Chain((Diagonal(coefficients[j] * scale), M, Diagonal(scale))) for j, M in device.products.items()]
    return Sum((merged, *chains))


def _merged(plain: _Plain, scale: jax.Array, coefficients: jax.Array) -> SparseMatrix:
    matrix = plain.matrix
    exact = matrix.values.astype(float) + matrix.remainders
    exact *= coefficients[plain.owners] * scale[matrix.entry_rows(), 0] * scale[matrix.indices, 0]
    values = jax.lax.reduce_precision(exact, 8, 23)  # a cast there and back may be optimised away
    return replace(matrix, values=values.astype(jnp.float32), remainders=(exact - values).astype(jnp.float32))


@jax.jit(static_argnames="count")
def _energies(device: _Device, sizes: jax.Array, scale: jax.Array, rows: jax.Array, count: int) -> jax.Array:
    """For the first `count` matrices, the mean of sizeⱼ · xᵀMⱼx over the columns x of scale · rows."""
    each = sizes * jnp.eye(count, len(sizes))
    return jax.lax.map(lambda one: jnp.sum(rows * (_weighted(device, one, scale) @ rows)), each) / rows.shape[1]
