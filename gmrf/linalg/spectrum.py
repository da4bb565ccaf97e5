"""Traces of matrix functions by stochastic Lanczos quadrature (Ubaru, Chen and Saad, 2017)."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.linalg.blocks import Block
from gmrf.linalg.lanczos import Lanczos
from gmrf.linalg.operators import Masked
from gmrf.linalg.split import fetched


@dataclass(frozen=True)
class Spectrum:
    """One quadrature rule a probe for the eigenvalues of A: tr f(A) ≈ Σ weight · f(node).

    Attributes:
        nodes, weights: (probes, points).
        moments: the exact tr A and tr A², or neither, which serve as control variates.
    """

    nodes: np.ndarray
    weights: np.ndarray
    moments: np.ndarray

    @classmethod
    def from_eigenvalues(cls, eigenvalues: np.ndarray) -> "Spectrum":
        moments = np.array([eigenvalues.sum(), eigenvalues @ eigenvalues])
        return cls(eigenvalues[None], np.ones((1, len(eigenvalues))), moments)

    def __sub__(self, other: "Spectrum") -> "Spectrum":
        """The rules for tr f(A) − tr f(B). Where the two share their probes, most of the noise cancels."""
        weights = np.hstack([self.weights, -other.weights])
        return Spectrum(np.hstack([self.nodes, other.nodes]), weights, self.moments - other.moments)

    def traces(self, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        """(probes, functions) estimates of tr f(A). `function` maps (points, 1) to (points, functions).

        The quadratic that best fits f over the spectrum is traced exactly, and only the rest by probes.
        """
        values = function(self.nodes.reshape(-1, 1))
        powers = self.nodes.reshape(-1, 1) ** np.arange(1 + len(self.moments))
        weighted = np.maximum(self.weights, 0).reshape(-1, 1) * powers
        quadratic = np.linalg.lstsq(weighted.T @ powers, weighted.T @ values, rcond=1e-9)[0][1:]
        rest = (values - powers[:, 1:] @ quadratic).reshape(*self.nodes.shape, -1)
        return np.einsum("pk,pkf->pf", self.weights, rest) + self.moments @ quadratic

    def log_dets(self) -> np.ndarray:
        """(probes,) estimates of log det A."""
        return self.traces(lambda nodes: np.log(nodes.clip(1e-14)))[:, 0]

    def pooled(self, size: int) -> tuple[np.ndarray, np.ndarray]:
        """The nodes and weights of one rule for `size` eigenvalues, tilted so that it gives the exact moments."""
        nodes, weights = self.nodes.ravel(), self.weights.ravel() / len(self.weights)
        powers = nodes[:, None] ** np.arange(1 + len(self.moments))
        tilt = np.linalg.lstsq(powers.T * weights @ powers, np.r_[size, self.moments] - weights @ powers, rcond=1e-9)[0]
        return nodes, weights * (1 + powers @ tilt).clip(0)


def standard_error(estimates: np.ndarray) -> Any:
    """Of the mean over the first axis. A single row is exact."""
    return estimates.std(axis=0) / np.sqrt(max(len(estimates) - 1, 1))


def random_signs(rng: np.random.Generator, rows: int, columns: int) -> np.ndarray:
    """Rademacher probes, in int8 so that they travel to the device cheaply."""
    bits = np.unpackbits(np.frombuffer(rng.bytes(-(-rows * columns // 8)), np.uint8), count=rows * columns)
    return (2 * bits.view(np.int8) - 1).reshape(rows, columns)


class SpectrumProbe:
    """Lanczos runs on a block of one matrix with a zero diagonal and eigenvalues in [−1, 1], such as S."""

    def __init__(self, block: Block, dtype: Any = jnp.float32) -> None:
        self._block, self._dtype = block, jnp.dtype(dtype)
        self._runs: list[Lanczos] = []
        self._moments = np.array([0, np.sum(fetched(_squared_row_norms(block)), dtype=np.float64)])
        self._num_rows = np.count_nonzero(fetched(block.mask))

    def add(self, signs: Any) -> None:
        """More probes, given on all the rows of the matrix that the block was cut from."""
        self._runs.append(Lanczos(self._block.matrices[0], _probes(self._block, signs, self._dtype)))

    def spectrum(self, depth: int) -> Spectrum:
        nodes, weights = map(np.vstack, zip(*(run.quadrature(depth) for run in self._runs), strict=True))
        # Rounding must not change the total weight, nor carry a node past the end of the spectrum.
        weights *= self._num_rows / np.maximum(weights.sum(axis=1, keepdims=True), 1e-9)
        return Spectrum(nodes.clip(-1, 1), weights, self._moments)


_probes = jax.jit(lambda block, signs, dtype: block.restrict(signs).astype(dtype), static_argnums=2)


@jax.jit
def _squared_row_norms(block: Block) -> jax.Array:
    matrix: Any = block.matrices[0]
    whole: Any = matrix.operator if isinstance(matrix, Masked) else matrix
    return block.mask * (whole.squared_entries() @ block.mask.astype(jnp.float32))
