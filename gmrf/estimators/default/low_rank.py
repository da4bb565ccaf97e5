"""The terms on the features as ΦΦᵀ, with few enough columns in Φ to keep it on the device for every label."""

from collections.abc import Iterator
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax.scipy.linalg import solve_triangular
from scipy.linalg import eigh

from gmrf.estimators.default.inputs import Inputs
from gmrf.estimators.default.process import INTERCEPT_VARIANCE, Process
from gmrf.estimators.default.terms import Linear, Matern, matern

MAX_CENTRES = 2000
MAX_WORK = 2e10  # labels × rank², unless that would leave less than the next
USUAL_RANK = 400
MAX_CELLS = 150_000_000  # labels × rank
MAX_OUTLYING = 4096  # nodes that get a variance of their own
RANK_STEP = 64  # ranks are padded to a multiple of this, so that fits share their programs


class _Nystrom(NamedTuple):
    centres: Any
    log_weight: Any
    basis: Any  # (centres, directions)


class LowRank:
    """Φ: the intercept, the linear terms, and the leading Nyström features of the kernel.

    A direction is dropped if its eigenvalue in the labels' covariance is below `negligible`.

    Attributes:
        features: (labels, rank) on the device, with rows of zeros as padding.
        remainder: (labels,) the kernel's variance that they miss.
    """

    def __init__(self, process: Process, inputs: Inputs, labelled: np.ndarray, negligible: float, seed: int) -> None:
        self._inputs, self._labelled, count = inputs, labelled, len(labelled)
        self._linear = [term for term in process.terms if isinstance(term, Linear)]
        self._kernel = next((term for term in process.terms if isinstance(term, Matern)), None)
        self._width = 1 + sum(term.counts.sum() for term in self._linear)
        self._nystrom = self._leading_directions(negligible, seed)
        self._step = int(np.clip(1 << (count // 16).bit_length(), 256, 4096))  # rows in a turn

        shape = -(-count // self._step) * self._step, self._width + self._nystrom.basis.shape[1]
        self.features, explained = jnp.zeros(shape), []
        for start, nodes in self._turns(labelled):
            self.features, squares = _write(self.features, start, count, *self._blocks(nodes), self._nystrom)
            explained.append(squares)
        self.remainder = (np.exp(float(self._nystrom.log_weight)) - np.concatenate(explained)[:count]).clip(0)

    def gram(self, variances: np.ndarray, rows: np.ndarray) -> jax.Array:
        """Φᵀ diag(`variances`)⁻¹ Φ, over some rows."""
        total = jnp.zeros(2 * self.features.shape[1:])
        for start, part in self._turns(rows):
            is_new = start + np.arange(len(part)) < len(rows)
            total = _add_gram(total, self.features, part, is_new / np.sqrt(variances[part]))
        return total

    def unlabelled(self, coefficients: jax.Array) -> np.ndarray:
        """(nodes, outputs) Φ `coefficients` at the nodes with no label, and 0 at the others."""
        own, rest = np.split(np.asarray(coefficients), [self._width])
        by_centre = self._nystrom._replace(basis=jax.device_put(np.asarray(self._nystrom.basis) @ rest))
        values = np.zeros((self._inputs.num_nodes, own.shape[1]))
        others = np.delete(np.arange(len(values)), self._labelled)
        for _, nodes in self._turns(others):
            values[nodes] = _evaluate(*self._blocks(nodes), own, by_centre)
        return values

    def outlying_variances(self, gram: jax.Array) -> tuple[np.ndarray, np.ndarray]:
        """The nodes whose features lie furthest out, and what the labels leave unknown there of Φ and the kernel."""
        nodes = np.arange(self._inputs.num_nodes)
        sizes = np.concatenate(
            [sum((block**2).sum(axis=1) for block in self._blocks(part)) for _, part in self._turns(nodes)]
        )
        outlying = np.argsort(-sizes[: len(nodes)])[:MAX_OUTLYING]
        root = jnp.linalg.cholesky(jnp.eye(len(gram)) + gram)
        variances = [_unknown(*self._blocks(part), root, self._nystrom) for _, part in self._turns(outlying)]
        return outlying, np.concatenate(variances)[: len(outlying)]

    def _turns(self, rows: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
        """Parts of one length, so that they share a program. The last repeats some of its rows."""
        for start in range(0, len(rows), self._step):
            yield start, np.resize(rows[start : start + self._step], self._step)

    def _leading_directions(self, negligible: float, seed: int) -> _Nystrom:
        count = len(self._labelled)
        rank = max(1, int(min(max(np.sqrt(MAX_WORK / count), USUAL_RANK), MAX_CELLS / count)))
        step = RANK_STEP if rank >= RANK_STEP else 1
        centres = self._blocks(np.random.default_rng(seed).permutation(self._labelled)[: min(2 * rank, MAX_CENTRES)])[1]
        if self._kernel is None:
            return _Nystrom(centres[:0], centres.dtype.type(-np.inf), np.empty((0, 0), centres.dtype))
        log_weight = centres.dtype.type(self._kernel.theta[-1])
        values, vectors = eigh(matern(centres, centres, log_weight)[0], driver="evd", check_finite=False)
        floor = max(negligible * len(centres) / count, np.finfo(centres.dtype).eps * values[-1])
        kept = np.flatnonzero(values > floor)[::-1][: rank - rank % step]
        spare_centres, spare_directions = (0, -len(centres) % RANK_STEP), (0, -len(kept) % step)
        basis = np.pad(vectors[:, kept] / np.sqrt(values[kept]), [spare_centres, spare_directions])
        return jax.device_put(_Nystrom(np.pad(centres, [spare_centres, (0, 0)]), log_weight, basis))

    def _blocks(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The linear columns of Φ, and the points between which the kernel measures."""
        columns = self._inputs.at(nodes)
        linear = np.hstack([INTERCEPT_VARIANCE**0.5 * columns["one"], *(term.scaled(columns) for term in self._linear)])
        return linear, linear[:, :0] if self._kernel is None else self._kernel.scaled(columns)


def _kernel_features(points: jax.Array, nystrom: _Nystrom) -> jax.Array:
    return matern(points, nystrom.centres, nystrom.log_weight)[0] @ nystrom.basis


@partial(jax.jit, donate_argnames="features")
def _write(features: Any, start: int, count: int, linear: Any, points: Any, nystrom: _Nystrom) -> Any:
    curved, is_real = _kernel_features(points, nystrom), start + jnp.arange(len(points))[:, None] < count
    rows = jnp.where(is_real, jnp.hstack([linear, curved]), 0).astype(features.dtype)
    return jax.lax.dynamic_update_slice(features, rows, (start, 0)), (curved**2).sum(axis=1)


@partial(jax.jit, donate_argnames="total")
def _add_gram(total: jax.Array, features: jax.Array, rows: jax.Array, weights: jax.Array) -> jax.Array:
    scaled = features[rows] * weights[:, None]
    return total + jax.lax.optimization_barrier(scaled.T) @ scaled  # the CPU is faster on a real transpose


@jax.jit
def _evaluate(linear: jax.Array, points: jax.Array, own: jax.Array, by_centre: _Nystrom) -> jax.Array:
    return linear @ own + _kernel_features(points, by_centre)


@jax.jit
def _unknown(linear: jax.Array, points: jax.Array, root: jax.Array, nystrom: _Nystrom) -> jax.Array:
    curved = _kernel_features(points, nystrom)
    whitened = solve_triangular(root, jnp.hstack([linear, curved]).T.astype(root.dtype), lower=True)
    return (whitened**2).sum(axis=0) + (jnp.exp(nystrom.log_weight) - (curved**2).sum(axis=1)).clip(0)
