"""Sparse Cholesky factors, for NumPy and under `jit`, `grad` and `vmap`. The work is always the host's, in float64."""

from dataclasses import dataclass, field
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from scipy.sparse import coo_array, csr_array

from gmrf.linalg.boundary import is_traced
from gmrf.linalg.host import on_host
from gmrf.linalg.pattern import HostPattern

COMPLEX_STEP = 1e-40


class CholeskyPattern(HostPattern):
    """The analysis of a symmetric matrix's stored entries, done once for every matrix with that pattern.

    Attributes:
        rows, columns, values: (entries,) as `matrix.tocoo()` has them, both triangles. Repeated entries add up.
    """

    def __init__(self, matrix: Any) -> None:
        entries = coo_array(matrix)
        if entries.ndim != 2 or entries.shape[0] != entries.shape[1] or not entries.shape[0]:
            raise ValueError(f"A Cholesky factor needs a square matrix, not one of shape {entries.shape}.")
        if abs((summed := entries.tocsr().astype(float)) - summed.T).max() > 1e-6 * abs(summed).max():
            raise ValueError("A Cholesky factor needs a symmetric matrix, with both of its triangles stored.")
        self.values = entries.data.astype(float)
        super().__init__(entries)

    def factor(self, values: Any = None) -> "Cholesky":
        """That of the matrix with these (entries,) values, made symmetric; by default, of the one that was analysed.

        A matrix that is not positive definite raises `LinAlgError` or, if the values are traced, gives NaN.
        """
        values = self.values if values is None else values
        if np.shape(values) != self.rows.shape:
            raise ValueError(f"The pattern has {len(self.rows):,} entries, but values has shape {np.shape(values)}.")
        values = jnp.asarray(values, jnp.result_type(values, 1.0)) if is_traced(values) else np.array(values, float)

        def compute(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
            panels = self.factorise(values)
            return panels.view(np.uint32), 2 * np.log(panels[self.diagonal]).sum()

        results = ((2 * self.num_entries,), np.uint32), ((), values.dtype)
        words, log_det = on_host(compute, results, jax.lax.stop_gradient(values) if is_traced(values) else values)
        if not is_traced(log_det) and not np.isfinite(log_det):
            raise np.linalg.LinAlgError("The matrix is not positive definite.")
        return Cholesky(self, values, words, log_det)


@jax.tree_util.register_dataclass
@dataclass(frozen=True, eq=False)
class Cholesky:
    """A = L Lᵀ, up to an order of the rows. Results are NumPy's unless something is traced."""

    pattern: CholeskyPattern = field(metadata={"static": True})
    values: Any
    _words: Any  # the bits of L, which stays float64 whatever JAX's precision is
    _log_det: Any

    @property
    def log_det(self) -> Any:
        """log det A. Its gradient is `inverse`."""
        return _log_det(self) if is_traced(self) else float(self._log_det)

    def solve(self, rhs: Any) -> Any:
        """A⁻¹ `rhs`, for (size,) or (size, columns)."""
        if not is_traced(self, rhs):
            return self._substitute(b"NT", rhs)
        rhs = jnp.asarray(rhs, jnp.result_type(rhs, self.values))
        return jax.lax.custom_linear_solve(self.multiply, rhs, lambda _, b: self._substitute(b"NT", b), symmetric=True)

    def correlate(self, noise: Any) -> Any:
        """Turn (size,) or (size, columns) standard normal noise into draws with covariance A⁻¹.

        The derivative in A is dx = −½ A⁻¹ dA x. It is right for any mean over draws, but is not that of one draw.
        """
        if np.shape(noise)[:1] == (self.pattern.size,):  # by rank, so that a seed's draw outlives any regrouping
            noise = noise[self.pattern.ranks] if is_traced(noise) else np.asarray(noise)[self.pattern.ranks]
        if not is_traced(self, noise):
            return self._substitute(b"T", noise)
        forward, backward = (lambda _, columns, form=form: self._substitute(form, columns) for form in (b"T", b"N"))
        noise = jnp.asarray(noise, jnp.result_type(noise, self.values))
        return _moved(self, jax.lax.custom_linear_solve(lambda x: x, noise, forward, backward))

    def inverse(self) -> Any:
        """(entries,) A⁻¹ at the pattern's rows and columns. It costs about two factors."""
        return _inverse(self) if is_traced(self) else self._selected()

    def variances(self, sums: Any = None) -> Any:
        """(size,) the diagonal of A⁻¹; or that of B A⁻¹ Bᵀ for sparse `sums` B, in NumPy, if the pattern has BᵀB."""
        if sums is None:
            return self.inverse()[self.pattern.diagonal_entries]
        return self.pattern.quadratic_forms(self.pattern.invert(np.asarray(self._words).view(float)), csr_array(sums))

    def multiply(self, columns: Any) -> jax.Array:
        """A `columns`, in JAX."""
        return _product(self.pattern, self.values, columns)

    def _substitute(self, forms: bytes, columns: Any) -> Any:
        pattern, columns = self.pattern, columns if is_traced(columns) else np.asarray(columns, float)
        if columns.shape[:1] != (pattern.size,):
            raise ValueError(f"The matrix has {pattern.size:,} rows, and cannot meet shape {columns.shape}.")

        def compute(words: np.ndarray, columns: np.ndarray) -> list[np.ndarray]:
            solved = pattern.substitute(words.view(float), columns.reshape(pattern.size, -1), forms)
            return [solved.reshape(columns.shape)]

        return on_host(compute, [(columns.shape, columns.dtype)], self._words, columns)[0]

    def _selected(self) -> Any:
        def compute(words: np.ndarray) -> list[np.ndarray]:
            return [pattern.invert(words.view(float))[pattern.places]]

        pattern = self.pattern
        return on_host(compute, [(self.values.shape, self.values.dtype)], self._words)[0]


def cholesky(matrix: Any) -> Cholesky:
    """For a pattern that is used only once."""
    return CholeskyPattern(matrix).factor()


def unsummed(matrices: list[Any]) -> coo_array:
    """The sum of some matrices, with the entries of each kept apart and in turn."""
    parts = list(map(coo_array, matrices))
    coords = np.hstack([part.coords for part in parts])
    return coo_array((np.concatenate([part.data for part in parts]), tuple(coords)), parts[0].shape)


@jax.custom_jvp
def _moved(factor: Cholesky, draws: jax.Array) -> jax.Array:
    return draws


_moved.defjvps(
    lambda change, _, factor, draws: -factor.solve(_product(factor.pattern, change.values, draws)) / 2,
    lambda change, *_: change,
)


@jax.custom_jvp
def _inverse(factor: Cholesky) -> jax.Array:
    return jnp.asarray(factor._selected())


def _inverse_change(change: Cholesky, _: Any, factor: Cholesky) -> jax.Array:
    """−A⁻¹ dA A⁻¹ on the pattern, exactly, as the imaginary part of the inverse of A + iε dA. The map is symmetric."""
    pattern, values = factor.pattern, _last_derivative(factor.values)

    def compute(values: np.ndarray, change: np.ndarray) -> list[np.ndarray]:
        step = COMPLEX_STEP * np.abs(values).max() / (np.abs(change).max() or 1)
        return [pattern.invert(pattern.factorise(values + 1j * step * change))[pattern.places].imag / step]

    def apply(_: Any, change: jax.Array) -> jax.Array:
        return on_host(compute, [(change.shape, change.dtype)], values, change)[0]

    return jax.lax.custom_linear_solve(lambda x: x, change.values, apply, symmetric=True)


_inverse.defjvps(_inverse_change)


@jax.custom_jvp
def _log_det(factor: Cholesky) -> jax.Array:
    return factor._log_det


_log_det.defjvps(lambda change, _, factor: jnp.sum(_inverse(factor) * change.values))


@jax.custom_jvp
def _last_derivative(values: jax.Array) -> jax.Array:
    return values


@_last_derivative.defjvp
def _refuse(*_: Any) -> Any:
    raise NotImplementedError("The selected inverse has one derivative, and the log-determinant two.")


def _product(pattern: CholeskyPattern, values: Any, columns: Any) -> jax.Array:
    halves, columns = jnp.reshape(values, (-1,) + (1,) * (columns.ndim - 1)) / 2, jnp.asarray(columns)
    add = partial(jax.ops.segment_sum, num_segments=pattern.size)
    return add(halves * columns[pattern.columns], pattern.rows) + add(halves * columns[pattern.rows], pattern.columns)
