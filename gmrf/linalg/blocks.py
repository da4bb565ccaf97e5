"""Principal submatrices: copied out where that saves time, and masked in place where it cannot be done."""

from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.linalg.operators import Masked, Operator
from gmrf.linalg.padding import SMALL, bucket
from gmrf.linalg.sparse import CsrMatrix
from gmrf.linalg.strips import StripMatrix


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Block:
    """The same principal submatrix of several matrices, and the way between its rows and theirs."""

    matrices: tuple[Operator, ...]
    mask: Any  # which of the block's own rows are real
    rows: Any = None  # for a compact copy: where each of its rows came from
    slots: Any = None  # and where each original row went; dropped ones point at padding

    def restrict(self, columns: jax.Array) -> jax.Array:
        """The block's rows of (rows, columns) values."""
        if self.rows is not None:
            columns = columns.at[self.rows].get(mode="promise_in_bounds")
        return jnp.where(self.mask, columns, 0)

    def extend(self, columns: jax.Array) -> jax.Array:
        """Values on the block's rows, put back among zeros."""
        columns = jnp.where(self.mask, columns, 0)
        return columns if self.slots is None else columns.at[self.slots].get(mode="promise_in_bounds")


def principal_block(matrices: tuple[Any, ...], mask: Any) -> Block:
    """The rows and columns of symmetric `matrices` where `mask`, (rows, 1) or (rows, columns), is true."""
    is_on_host = isinstance(mask, np.ndarray) and isinstance(matrices[0], CsrMatrix | StripMatrix)
    if not (is_on_host and mask.shape[1] == 1 and len(mask) > SMALL and mask.mean() < 0.85):
        return Block(tuple(Masked(matrix, mask) for matrix in matrices), mask)

    rows = np.flatnonzero(mask).astype(np.int32)
    size = _coarse_bucket(len(rows) + 1, len(mask))
    slots = np.full(len(mask), size - 1, np.int32)
    slots[rows] = np.arange(len(rows))
    copies = [matrix.principal(rows, slots, size) for matrix in matrices]
    return Block(tuple(copies), np.arange(size)[:, None] < len(rows), np.resize(np.r_[rows, 0], size), slots)


def _coarse_bucket(size: int, whole: int) -> int:
    """Few block sizes for one graph, so that another mask of about the same size compiles nothing."""
    step = max(SMALL, whole // 16)
    return bucket(-(-size // step) * step)
