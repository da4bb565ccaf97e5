"""Linear maps that are sums of pieces, with one piece on each device. Vectors are whole on every device."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import jax
import numpy as np
from jax.experimental.multihost_utils import process_allgather
from jax.sharding import Mesh, NamedSharding, PartitionSpec

from gmrf.linalg.padding import grown

AXIS = "pieces"


@jax.tree_util.register_dataclass
@dataclass(frozen=True)
class Split:
    """Pytrees of one structure, stacked along a first axis that is sharded over `mesh`."""

    pieces: Any
    mesh: Mesh = field(metadata={"static": True})

    @classmethod
    def from_local(cls, pieces: list[Any], mesh: Mesh) -> "Split":
        """From the pieces for this process's devices. A short array repeats its end, which must be padding."""

        def stack(*leaves: Any) -> jax.Array:
            shape = process_allgather(np.array([np.shape(leaf) for leaf in leaves], np.int32).max(axis=0)).max(axis=0)
            shards = list(map(jax.device_put, (grown(leaf, shape)[None] for leaf in leaves), mesh.local_devices))
            sharding = NamedSharding(mesh, PartitionSpec(AXIS))
            return jax.make_array_from_single_device_arrays((mesh.size, *shape.tolist()), sharding, shards)

        return cls(jax.tree.map(stack, *pieces), mesh)

    def __matmul__(self, columns: Any) -> jax.Array:
        return _product(self, columns)

    def squared_entries(self) -> "Split":
        """For sparse matrices whose entries do not overlap."""
        return replace(self, pieces=self.pieces.squared_entries())


def summed(function: Callable[..., Any], whole: Any, *arguments: Any) -> Any:
    """`function(whole, *arguments)`; or, if `whole` is split, the sum of that over its pieces."""
    if not isinstance(whole, Split):
        return function(whole, *arguments)

    def on_device(pieces: Any, arguments: Any) -> Any:
        return jax.lax.psum(function(jax.tree.map(lambda leaf: leaf[0], pieces), *arguments), AXIS)

    split, same = PartitionSpec(AXIS), PartitionSpec()
    mapped = jax.shard_map(on_device, mesh=whole.mesh, in_specs=(split, same), out_specs=same, check_vma=False)
    return mapped(whole.pieces, arguments)


@jax.jit
def _product(matrix: Split, columns: jax.Array) -> jax.Array:
    return summed(lambda piece, columns: piece @ columns, matrix, columns)
