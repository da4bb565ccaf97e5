"""Which device gets each row of a symmetric sparse matrix, and which rows the devices must exchange."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding
from scipy.sparse import csr_array

from gmrf.linalg.padding import bucket, grown
from gmrf.linalg.sparse import SparseMatrix, sparse_matrix
from gmrf.linalg.split import BY_ROWS, Split


class Partition:
    """About equally many entries for each device, in runs of rows that are padded to one height.

    Args:
        pattern: square and symmetric, but a process has entries only in its `own` consecutive rows. If it has
            them all, they are put in breadth-first order where that leaves fewer between devices.

    Attributes:
        slots: the place of each row among the `size` rows on the devices.
    """

    def __init__(self, pattern: csr_array, mesh: Mesh, own: range | None = None) -> None:
        rows, count = pattern.shape[0], len(mesh.local_devices)
        order, own = np.arange(rows), range(rows) if own is None else own
        if jax.process_count() == 1:
            from gmrf.linalg.rearrange import breadth_first

            orders = order, breadth_first(pattern.indptr, pattern.indices)[0]
            order = min(orders, key=lambda order: _crossings(pattern, _runs(pattern, order, count)))
        self.mesh, self._runs = mesh, _runs(pattern, order[own.start : own.stop], count)
        heights = process_allgather(np.array(list(map(len, self._runs)))).ravel()
        self.height = bucket(max(heights.max(), -(-bucket(rows) // mesh.size)))  # no fewer rows than one device has
        self.size, self.slots = mesh.size * self.height, np.empty(rows, np.int32)
        self.slots[order] = np.concatenate([self.height * k + np.arange(height) for k, height in enumerate(heights)])

        self._numbers = [k for k, device in enumerate(mesh.devices) if device in mesh.local_devices]
        self._halos, borders = zip(*(self._frontier(pattern, *own) for own in self._own()), strict=True)
        longest = max(np.bincount(rows // self.height, minlength=1).max() for rows in borders)
        self._border = max(1, int(process_allgather(longest).max()))
        self._borders = self._stacked(*map(self._by_device, borders))

    def matrix(self, matrix: csr_array) -> Split:
        """A symmetric matrix with no entry outside the pattern, on the devices."""
        return self.assemble(self.piece, matrix)

    def piece(self, block: csr_array) -> SparseMatrix:
        return sparse_matrix(block, (self.height, block.shape[1]), differentiable=False)

    def assemble(self, build: Callable[..., Any], *matrices: csr_array) -> Split:
        """`build` on each device's rows of some `matrices`, whose columns are then its own rows and its halo."""
        with jax.default_device(jax.local_devices(backend="cpu")[0]):  # or all would pass through one card
            pieces = [
                build(*(self._block(matrix, number, run, halo) for matrix in matrices))
                for (number, run), halo in zip(self._own(), self._halos, strict=True)
            ]
        return Split(jax.tree.map(self._stacked, *pieces), self._borders, self.mesh)

    def most_entries(self, matrix: csr_array) -> int:
        """Those of the device that gets the most."""
        return int(process_allgather(max(np.diff(matrix.indptr)[run].sum() for run in self._runs)).max())

    def _own(self) -> list[tuple[int, np.ndarray]]:
        return list(zip(self._numbers, self._runs, strict=True))

    def _frontier(self, pattern: csr_array, number: int, run: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The slots of a device's halo; and its own rows in others' halos, as that device × height + the row.

        By symmetry, the second are what those devices find for the first, so nobody has to ask for them.
        """
        entries = pattern[run].tocoo()
        slots = self.slots[entries.col]
        is_foreign = slots // self.height != number
        return np.unique(slots[is_foreign]), np.unique((slots - slots % self.height + entries.row)[is_foreign])

    def _places(self, slots: np.ndarray) -> np.ndarray:
        """Where each of some ascending slots goes in an exchange, which has equal room for every device."""
        devices = slots // self.height
        return devices * self._border + np.arange(len(slots)) - np.searchsorted(devices, devices)

    def _by_device(self, border: np.ndarray) -> np.ndarray:
        rows = np.zeros((self.mesh.size, self._border), np.int32)
        rows.flat[self._places(border)] = border % self.height
        return rows

    def _block(self, matrix: csr_array, number: int, run: np.ndarray, halo: np.ndarray) -> csr_array:
        columns = np.arange(self.size, dtype=np.int32) - number * self.height
        columns[halo] = self.height + self._places(halo)
        block, width = matrix[run], self.height + self.mesh.size * self._border
        return csr_array((block.data, columns[self.slots[block.indices]], block.indptr), (len(run), width))

    def _stacked(self, *leaves: Any) -> jax.Array:
        """From one array for each of this process's devices. A short one repeats its end, which must be padding."""
        shape = process_allgather(np.array([np.shape(leaf) for leaf in leaves], np.int32).max(axis=0)).max(axis=0)
        with jax.core.eval_context():  # it outlives any trace that the caller is in
            shards = list(map(jax.device_put, (grown(leaf, shape)[None] for leaf in leaves), self.mesh.local_devices))
            sharding = NamedSharding(self.mesh, BY_ROWS)
            return jax.make_array_from_single_device_arrays((self.mesh.size, *shape.tolist()), sharding, shards)


def _runs(pattern: csr_array, order: np.ndarray, count: int) -> list[np.ndarray]:
    """`order`, cut in runs of about equally many entries."""
    ends = np.cumsum(np.diff(pattern.indptr)[order])
    cuts = np.searchsorted(ends, np.arange(1, count) * pattern.nnz / count, side="right")
    return [order[start:stop] for start, stop in pairwise([0, *cuts, len(order)])]


def _crossings(pattern: csr_array, runs: list[np.ndarray]) -> int:
    owners = np.empty(pattern.shape[0], np.int16)
    for number, run in enumerate(runs):
        owners[run] = number
    return int(np.count_nonzero(np.repeat(owners, np.diff(pattern.indptr)) != owners[pattern.indices]))
