"""The CPU kernels as JAX operations. The product is a linear primitive, so every transformation can use it."""

import os
import threading
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

from gmrf.linalg.cpu import handshake
from gmrf.linalg.split import AXIS, BY_ROWS

_product = Primitive("sparse_product")
_registering = threading.Lock()


def uses_cpu_kernels() -> bool:
    """False on accelerators, where GMRF_PRODUCT=jax asks for their route, and under an XLA that we do not know."""
    with _registering:
        return jax.default_backend() == "cpu" and os.environ.get("GMRF_PRODUCT") != "jax" and handshake.is_known()


def column_dots(left: jax.Array, right: jax.Array) -> jax.Array:
    """(columns,) inner products of two (rows, columns) arrays, for use inside solvers: no derivative."""
    if not uses_cpu_kernels():
        return (left * right).sum(axis=0)
    if (mesh := jax.typeof(left).sharding.mesh).auto_axes == (AXIS,):  # or XLA would give each device all the rows
        by_device = jax.shard_map(lambda *own: column_dots(*own)[None], mesh=mesh, in_specs=BY_ROWS, out_specs=BY_ROWS)
        return by_device(left, right).sum(axis=0)
    columns = left.shape[1]
    parts, run = min(64, 1 + left.size // 100_000), columns * -(-128 // columns)
    return _call("gmrf_fold", (parts, run), left.ravel(), right.ravel()).reshape(-1, columns).sum(axis=0)


def kernel_product(
    kernel: str, rows: int, matrix: Sequence[jax.Array], transposed: Sequence[jax.Array], dense: jax.Array
) -> Any:
    """`matrix` @ `dense`, by the `kernel` for its arrays. Any of the transpose come along for the backward pass."""
    return _product.bind(dense, *matrix, *transposed, kernel=kernel, rows=rows, count=len(matrix))


@_product.def_abstract_eval
def _result_type(dense: Any, *_: Any, kernel: str, rows: int, count: int) -> Any:
    return dense.update(shape=(rows, dense.shape[1]), weak_type=False)


def _call(target: str, shape: tuple[int, int], *arrays: jax.Array) -> Any:
    from gmrf.linalg.cpu import kernels

    with _registering:
        kernels.register(target)
    result = jax.typeof(arrays[0]).update(shape=shape, weak_type=False)  # under shard_map, it varies as they do
    return jax.ffi.ffi_call(target, result, vmap_method="sequential")(*arrays)


def _call_kernel(dense: jax.Array, *arrays: jax.Array, kernel: str, rows: int, count: int) -> Any:
    return _call(kernel, (rows, dense.shape[1]), dense, *arrays[:count])


def _jvp(primals: Any, tangents: Any, **settings: Any) -> Any:
    if not all(isinstance(tangent, ad.Zero) for tangent in tangents[1:]):
        raise NotImplementedError("The sparse product has no derivative in the entries of the sparse matrix.")
    multiply = partial(_product.bind, **settings)
    return multiply(*primals), multiply(ad.instantiate_zeros(tangents[0]), *primals[1:])


def _transpose(cotangent: Any, dense: Any, *arrays: jax.Array, kernel: str, rows: int, count: int) -> list[Any]:
    matrix, transposed = arrays[:count], arrays[count:]
    if not transposed:
        raise NotImplementedError("This sparse matrix was made without its transpose, so it has no gradient.")
    image = kernel_product(kernel, dense.aval.shape[0], transposed, matrix, ad.instantiate_zeros(cotangent))
    return [image] + [None] * len(arrays)


def _batch(arguments: Any, axes: Any, **settings: Any) -> tuple[jax.Array, int]:
    if any(axis is not None for axis in axes[1:]):
        size = next(a.shape[axis] for a, axis in zip(arguments, axes, strict=True) if axis is not None)
        stacks = [batching.bdim_at_front(a, axis, size) for a, axis in zip(arguments, axes, strict=True)]
        return jax.lax.map(lambda one: _product.bind(*one, **settings), stacks), 0
    dense = jnp.moveaxis(arguments[0], axes[0], 1)  # with one matrix, a batch is just more columns
    result = _product.bind(dense.reshape(len(dense), -1), *arguments[1:], **settings)
    return result.reshape(len(result), *dense.shape[1:]), 1


_product.def_impl(jax.jit(_call_kernel, static_argnames=("kernel", "rows", "count")))
mlir.register_lowering(_product, mlir.lower_fun(_call_kernel, multiple_results=False))
ad.primitive_jvps[_product] = _jvp
ad.primitive_transposes[_product] = _transpose
batching.primitive_batchers[_product] = _batch
