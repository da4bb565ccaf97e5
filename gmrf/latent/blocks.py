"""A term once it has met a table: latent values, their prior, and the way from them to the rows."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Protocol

import jax
import jax.numpy as jnp
import numpy as np
from scipy import sparse

from gmrf.latent.gaussian import Factored
from gmrf.latent.precision import Precision
from gmrf.latent.wavelets import zero_sum_basis

MAX_DENSE_DRAW = 10_000


class Prior(Protocol):
    """A block's law at given coefficients. Targets are sparse (count, values) matrices of sums of its values."""

    def covariance(self, left: Any, right: Any) -> np.ndarray: ...

    def change(self, direction: np.ndarray, targets: Any) -> np.ndarray:
        """The derivative of `covariance(targets, targets)` as the coefficients move in a `direction`."""
        ...

    def variances(self, targets: Any) -> np.ndarray: ...

    def draws(self, rng: np.random.Generator, count: int) -> np.ndarray: ...


class Block:
    """Latent values x with precision Σⱼ weightⱼ · matrixⱼ / std², of which the rows get `design` @ x.

    Args:
        design: (rows, values), as `Rows.nodes` and `Rows.levels` give it.
        matrices: symmetric (values, values) matrices, dense or sparse. Their weighted sum must be positive definite.
        weights: from the values of `parameters`, in order, to one weight for each matrix. JAX differentiates it.
        parameters: by name, a number or a NumPyro prior for each parameter other than std.
        constraints: (count, values), for sums of the values that are exactly zero.
    """

    def __init__(
        self,
        design: Any,
        matrices: Sequence[Any] | Precision,
        weights: Callable[..., Any] = lambda: [1.0],
        parameters: Mapping[str, Any] | None = None,
        constraints: Any = None,
    ) -> None:
        self.design, self.weights, self.parameters = (
            sparse.csr_array(design, copy=True),
            weights,
            dict(parameters or {}),
        )
        self.design.eliminate_zeros()
        self.precision = matrices if isinstance(matrices, Precision) else Precision.of(matrices, constraints)
        if self.precision.size != self.design.shape[1]:
            raise ValueError(
                f"The design has {self.design.shape[1]:,} values, and the matrices {self.precision.size:,}."
            )

    def coefficients(self, std: Any, *values: Any) -> jax.Array:
        weights = jnp.asarray(self.weights(*values), float)
        if weights.shape != (self.precision.count,):
            raise ValueError(f"There are {self.precision.count} matrices, but weights of shape {weights.shape}.")
        return weights / std**2

    def prior(self, coefficients: np.ndarray) -> Prior:
        return _SparsePrior(self._with_targets, coefficients)

    @cached_property
    def _with_targets(self) -> Precision:
        return replace(self.precision, targets=self.design)


class Walk(Block):
    """A block whose values lie on a line, and whose one constraint is a plain sum."""

    def unconstrained(self) -> Block:
        """The same law, in a basis that keeps the sum at zero."""
        basis = zero_sum_basis(self.precision.constraints.toarray()[0] != 0)
        return Block(self.design @ basis, self.precision.in_basis(basis), self.weights, self.parameters)


@dataclass
class DenseBlock:
    """One value for each row, with a covariance but no sparse precision. The members are as for `Block`.

    Attributes:
        among_rows: from the coefficients to the whole covariance, in JAX. A product has none.
    """

    design: sparse.csr_array
    parameters: dict[str, Any]
    coefficients: Callable[..., jax.Array]
    prior: Callable[[np.ndarray], Prior]
    among_rows: Any = None


def product(left: Block | DenseBlock, right: Block | DenseBlock) -> Block | DenseBlock:
    """The block whose covariance between two rows is the product of the two's. Their parameters' names must differ."""
    # A walk's constraint would recur for each value of the other factor.
    left, right = (block.unconstrained() if isinstance(block, Walk) else block for block in (left, right))
    parameters, cut, (size, width) = left.parameters | right.parameters, len(left.parameters), right.design.shape

    def both(std: Any, *values: Any) -> tuple[jax.Array, jax.Array]:
        return left.coefficients(std, *values[:cut]), right.coefficients(1.0, *values[cut:])

    if isinstance(left, Block) and isinstance(right, Block):
        ours = left.design.tocoo()
        pairs = right.design[ours.row].tocoo()
        coords = ours.row[pairs.row], ours.col[pairs.row] * np.int64(width) + pairs.col
        design = sparse.coo_array((ours.data[pairs.row] * pairs.data, coords), (size, ours.shape[1] * width))
        precision = left.precision.kronecker(right.precision)
        return Block(design, precision, lambda *values: jnp.outer(*both(1.0, *values)).ravel(), parameters)
    split = len(left.coefficients(1.0, *[0.5] * cut))
    return DenseBlock(
        sparse.eye_array(size, format="csr"),
        parameters,
        lambda *arguments: jnp.concatenate(both(*arguments)),
        lambda c: _ProductPrior(left.prior(c[:split]), right.prior(c[split:]), left.design, right.design, split),
    )


def matern(points: np.ndarray, parameters: dict[str, Any]) -> DenseBlock:
    """Matérn-3/2 among (rows, columns) `points`, with a length for each column."""
    everywhere = points, np.ones(len(points))
    return DenseBlock(
        sparse.eye_array(len(points), format="csr"),
        parameters,
        lambda *values: jnp.array(values, float),
        lambda coefficients: _MaternPrior(points, coefficients),
        lambda coefficients: _matern(coefficients, everywhere, everywhere),
    )


class _SparsePrior(Factored):
    def covariance(self, left: Any, right: Any) -> np.ndarray:
        return left @ self.spread(right.T.toarray())

    def change(self, direction: np.ndarray, targets: Any) -> np.ndarray:
        spread = self.spread(targets.T.toarray())
        return -spread.T @ self.precision.times(direction, spread)


class _RowPrior:
    """What follows from a covariance among rows. Each target holds one row's value, or none."""

    size: int

    def covariance(self, left: Any, right: Any) -> np.ndarray:
        raise NotImplementedError

    def draws(self, rng: np.random.Generator, count: int) -> np.ndarray:
        if self.size > MAX_DENSE_DRAW:
            raise ValueError(f"A Kernel can be drawn at {MAX_DENSE_DRAW:,} rows at most, not {self.size:,}.")
        K = self.covariance(*[sparse.eye_array(self.size, format="csr")] * 2)
        K[np.diag_indices_from(K)] += 1e-10 * K.diagonal().max()  # rows may coincide
        return np.linalg.cholesky(K) @ rng.standard_normal((count, self.size)).T


class _MaternPrior(_RowPrior):
    def __init__(self, points: np.ndarray, coefficients: np.ndarray) -> None:
        self.size, self._points, self._coefficients = len(points), points, coefficients

    def covariance(self, left: Any, right: Any) -> np.ndarray:
        return np.array(_matern(self._coefficients, self._at(left), self._at(right)))

    def change(self, direction: np.ndarray, targets: Any) -> np.ndarray:
        return np.asarray(_matern_change(self._coefficients, direction, self._at(targets)))

    def variances(self, targets: Any) -> np.ndarray:
        return (self._coefficients[0] * targets.sum(axis=1)) ** 2

    def _at(self, targets: Any) -> tuple[np.ndarray, np.ndarray]:
        return targets @ self._points, targets.sum(axis=1)


@jax.jit
def _matern(coefficients: jax.Array, left: Any, right: Any) -> jax.Array:
    squares = 3 * jnp.sum(((left[0][:, None] - right[0]) / coefficients[1:]) ** 2, axis=2)
    distances = jnp.sqrt(jnp.maximum(squares, 1e-30))  # the root has no slope at 0
    return coefficients[0] ** 2 * jnp.outer(left[1], right[1]) * (1 + distances) * jnp.exp(-distances)


@jax.jit
def _matern_change(coefficients: jax.Array, direction: jax.Array, targets: Any) -> jax.Array:
    return jax.jvp(lambda c: _matern(c, targets, targets), (coefficients,), (direction,))[1]


class _ProductPrior(_RowPrior):
    def __init__(self, left: Prior, right: Prior, left_design: Any, right_design: Any, split: int) -> None:
        self.size, self._parts, self._split = left_design.shape[0], [(left, left_design), (right, right_design)], split

    def covariance(self, left: Any, right: Any) -> np.ndarray:
        return np.multiply(*(prior.covariance(left @ design, right @ design) for prior, design in self._parts))

    def change(self, direction: np.ndarray, targets: Any) -> np.ndarray:
        (first, A), (second, B) = ((prior, targets @ design) for prior, design in self._parts)
        one, other = np.split(direction, [self._split])
        return first.change(one, A) * second.covariance(B, B) + first.covariance(A, A) * second.change(other, B)

    def variances(self, targets: Any) -> np.ndarray:
        return np.multiply(*(prior.variances(targets @ design) for prior, design in self._parts))
