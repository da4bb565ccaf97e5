"""Symmetric matrices and vectors whose rows are shared out among devices, by JAX's own sharding.

Each device holds `height` rows. For a product it also needs its halo: the rows of others that its own are joined
to. Its piece of a matrix has columns for its own rows, and then for as many from each device.
"""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

AXIS = "pieces"
BY_ROWS, WHOLE = PartitionSpec(AXIS), PartitionSpec()


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Split:
    """Pytrees of one structure, stacked along a first axis that is sharded over `mesh`.

    Attributes:
        borders: (devices, devices, rows) which of each device's rows are in each other's halo.
    """

    pieces: Any
    borders: jax.Array
    mesh: Mesh = field(metadata={"static": True})

    def __matmul__(self, columns: Any) -> jax.Array:
        return _product(self, columns)

    def squared_entries(self) -> "Split":
        return replace(self, pieces=self.pieces.squared_entries())

    def mapped(self, function: Callable[..., Any], rows: jax.Array, *arguments: Any) -> "Split":
        """With `function(piece, its own rows and its halo, *arguments)` for each piece."""

        def on_device(piece: Any, borders: jax.Array, own: jax.Array, *arguments: Any) -> Any:
            return jax.tree.map(lambda leaf: leaf[None], function(piece, _with_halo(own, borders), *arguments))

        return replace(self, pieces=self._on_devices(on_device, [rows], arguments))

    def summed(self, function: Callable[..., jax.Array], *arguments: Any) -> jax.Array:
        """The sum of `function(piece, *arguments)`, which gives values for the piece's own rows and its halo."""

        def on_device(piece: Any, borders: jax.Array, *arguments: Any) -> jax.Array:
            rows = function(piece, *arguments)
            return rows[: -borders.size].at[borders.ravel()].add(_exchanged(rows[-borders.size :]))

        return self._on_devices(on_device, [], arguments)

    def _on_devices(self, function: Callable[..., Any], rows: list[jax.Array], arguments: tuple[Any, ...]) -> Any:
        def on_device(stacked: Any, rows: Any, arguments: Any) -> Any:
            return function(*jax.tree.map(lambda leaf: leaf[0], stacked), *rows, *arguments)

        specs = BY_ROWS, BY_ROWS, WHOLE
        mapped = jax.shard_map(on_device, mesh=self.mesh, in_specs=specs, out_specs=BY_ROWS, check_vma=False)
        return mapped((self.pieces, self.borders), rows, arguments)


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class SplitRows:
    """Picks some rows of sharded columns, and gives them to every device."""

    rows: Any
    mesh: Mesh = field(metadata={"static": True})

    def __matmul__(self, columns: jax.Array) -> jax.Array:
        def on_device(own: jax.Array, rows: jax.Array) -> jax.Array:
            owners, places = jnp.divmod(rows, len(own))
            return jax.lax.psum(jnp.where(owners[:, None] == jax.lax.axis_index(AXIS), own[places], 0), AXIS)

        return jax.shard_map(on_device, mesh=self.mesh, in_specs=(BY_ROWS, WHOLE), out_specs=WHOLE)(columns, self.rows)


def sharded(rows: np.ndarray, mesh: Mesh | None) -> Any:
    """The host's `rows`, of which each device gets only its own. Without a mesh, they stay where they are."""
    if mesh is None:
        return rows
    with jax.core.eval_context():
        return jax.make_array_from_callback(rows.shape, NamedSharding(mesh, BY_ROWS), rows.__getitem__)


def placed(tree: Any) -> Any:
    """`jax.device_put` for what is still on the host. It would refuse an array that other processes share."""
    return jax.tree.map(lambda leaf: leaf if isinstance(leaf, jax.Array) else jax.device_put(leaf), tree)


def fetched(rows: Any) -> np.ndarray:
    """An array on the host, even if other processes hold some of it."""
    return np.asarray(rows if getattr(rows, "is_fully_addressable", True) else process_allgather(rows, tiled=True))


@jax.jit
def _product(matrix: Split, columns: jax.Array) -> jax.Array:
    def multiply(_: Any, columns: jax.Array) -> jax.Array:
        return matrix._on_devices(lambda piece, borders, own: piece @ _with_halo(own, borders), [columns], ())

    # No piece has a transpose, but the whole is its own: this is how to tell JAX so.
    return jax.lax.custom_linear_solve(lambda x: x, columns, multiply, symmetric=True)


def _with_halo(own: jax.Array, borders: jax.Array) -> jax.Array:
    return jnp.concatenate([own, _exchanged(own[borders.ravel()])])


def _exchanged(rows: jax.Array) -> jax.Array:
    return jax.lax.all_to_all(rows, AXIS, 0, 0, tiled=True)
