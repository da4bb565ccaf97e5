"""The CPU kernels as JAX operations. The product is a linear primitive, so every transformation can use it."""

import os
import threading
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive
from jax.interpreters import ad, batching, mlir

ARRAYS_PER_MATRIX = 4  # indptr, indices, values, remainders

_product = Primitive("csr_product")
_registering = threading.Lock()


def uses_cpu_kernels() -> bool:
    """False on accelerators, and where GMRF_PRODUCT=jax asks for their route on the CPU."""
    return jax.default_backend() == "cpu" and os.environ.get("GMRF_PRODUCT") != "jax"


def column_dots(left: jax.Array, right: jax.Array) -> jax.Array:
    """(columns,) inner products of two (rows, columns) arrays, for use inside solvers: no derivative."""
    if not uses_cpu_kernels():
        return (left * right).sum(axis=0)
    columns = left.shape[1]
    parts, run = min(64, 1 + left.size // 100_000), columns * -(-128 // columns)
    return _call("gmrf_fold", (parts, run), left.ravel(), right.ravel()).reshape(-1, columns).sum(axis=0)


def csr_product(matrix: tuple[jax.Array, ...], transposed: tuple[jax.Array, ...], dense: jax.Array) -> Any:
    """`matrix` @ `dense`. The arrays of the transpose come along for the backward pass."""
    return _product.bind(dense, *matrix, *transposed)


@_product.def_abstract_eval
def _result_type(dense: Any, indptr: Any, *_: Any) -> Any:
    return dense.update(shape=(indptr.shape[0] - 1, dense.shape[1]), weak_type=False)


def _call(target: str, shape: tuple[int, int], *arrays: jax.Array) -> Any:
    from gmrf.linalg import cpu_kernels

    with _registering:
        cpu_kernels.register()
    result = jax.ShapeDtypeStruct(shape, arrays[0].dtype)
    return jax.ffi.ffi_call(target, result, vmap_method="sequential")(*arrays)


def _call_kernel(dense: jax.Array, *arrays: jax.Array) -> Any:
    return _call("gmrf_product", (len(arrays[0]) - 1, dense.shape[1]), dense, *arrays[:ARRAYS_PER_MATRIX])


def _jvp(primals: Any, tangents: Any) -> Any:
    if not all(isinstance(tangent, ad.Zero) for tangent in tangents[1:]):
        raise NotImplementedError("The sparse product has no derivative in the entries of the sparse matrix.")
    return _product.bind(*primals), _product.bind(ad.instantiate_zeros(tangents[0]), *primals[1:])


def _transpose(cotangent: Any, _: Any, *arrays: jax.Array) -> list[Any]:
    matrix, transposed = arrays[:ARRAYS_PER_MATRIX], arrays[ARRAYS_PER_MATRIX:]
    return [csr_product(transposed, matrix, ad.instantiate_zeros(cotangent))] + [None] * len(arrays)


def _batch(arguments: Any, axes: Any) -> tuple[jax.Array, int]:
    if any(axis is not None for axis in axes[1:]):
        size = next(a.shape[axis] for a, axis in zip(arguments, axes, strict=True) if axis is not None)
        stacks = [batching.bdim_at_front(a, axis, size) for a, axis in zip(arguments, axes, strict=True)]
        return jax.lax.map(lambda one: _product.bind(*one), stacks), 0
    dense = jnp.moveaxis(arguments[0], axes[0], 1)  # with one matrix, a batch is just more columns
    result = _product.bind(dense.reshape(len(dense), -1), *arguments[1:])
    return result.reshape(len(result), *dense.shape[1:]), 1


_product.def_impl(jax.jit(_call_kernel))
mlir.register_lowering(_product, mlir.lower_fun(_call_kernel, multiple_results=False))
ad.primitive_jvps[_product] = _jvp
ad.primitive_transposes[_product] = _transpose
batching.primitive_batchers[_product] = _batch
