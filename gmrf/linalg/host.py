"""NumPy code as a step of a JAX program."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from gmrf.linalg.boundary import is_traced


def on_host(compute: Callable[..., Any], results: Sequence[tuple[tuple[int, ...], Any]], *arrays: Any) -> Any:
    """`compute` on NumPy arrays, with floats in float64, for `results` of these shapes and dtypes. No derivative.

    A callback runs outside any `enable_x64` context and would round float64, so such numbers travel as their bits.
    """
    if not is_traced(arrays):
        return compute(*map(_widened, arrays))
    given = [jnp.asarray(array) for array in arrays]
    dtypes, wanted = [array.dtype for array in given], [np.dtype(dtype) for _, dtype in results]

    def callback(*bits: Any) -> list[np.ndarray]:
        return list(map(_as_bits, compute(*map(_from_bits, bits, dtypes)), wanted))

    shapes = [
        jax.ShapeDtypeStruct((*shape, 2), np.uint32) if dtype == np.float64 else jax.ShapeDtypeStruct(shape, dtype)
        for (shape, _), dtype in zip(results, wanted, strict=True)
    ]
    bits = [jax.lax.bitcast_convert_type(array, np.uint32) if array.dtype == np.float64 else array for array in given]
    return list(
        map(jax.lax.bitcast_convert_type, jax.pure_callback(callback, shapes, *bits, vmap_method="sequential"), wanted)
    )


def _widened(array: Any) -> np.ndarray:
    return np.asarray(array, np.float64 if array.dtype.kind == "f" else None)


def _from_bits(bits: Any, dtype: np.dtype) -> np.ndarray:
    return np.ascontiguousarray(bits).view(dtype)[..., 0] if dtype == np.float64 else _widened(bits)


def _as_bits(array: Any, dtype: np.dtype) -> np.ndarray:
    array = np.asarray(array, dtype, order="C")
    return array[..., None].view(np.uint32) if dtype == np.float64 else array
