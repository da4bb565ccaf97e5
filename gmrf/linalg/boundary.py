"""The one wrapper between users and JAX, which settles precision without touching the global x64 flag."""

import os
from collections.abc import Callable
from functools import wraps
from typing import Any, ParamSpec, TypeVar

import jax
import numpy as np

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_first_process: dict[str, int] = {}


def is_traced(*values: Any) -> bool:
    """Whether `jit`, `grad` or `vmap` is looking at any of the values."""
    return any(isinstance(leaf, jax.core.Tracer) for leaf in jax.tree.leaves(values, is_leaf=_is_data))


def _is_data(value: Any) -> bool:
    """Walking a long list of labels would be slow, and dict keys of mixed types cannot be sorted."""
    if isinstance(value, dict):
        return not is_traced(*value.values())
    return isinstance(value, list) and len(value) > 1000


def afresh(kept: Any) -> Any:
    """A pytree that outlives a call, with new views of its NumPy arrays.

    Once a `jit` has closed over an array in float32, JAX hands on that copy for the same object, even in float64.
    """
    return jax.tree.map(lambda leaf: leaf.view() if type(leaf) is np.ndarray else leaf, kept)


def boundary(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """Run `function` at once and in float64, even inside a caller's `jit`, unless an argument is traced.

    Traced calls keep the caller's precision: entering x64 under `grad` would break the backward pass.
    """

    @wraps(function)
    def wrapper(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        if _first_process.setdefault("id", os.getpid()) != os.getpid():
            raise RuntimeError(
                "This process was forked after JAX had started, and JAX would hang in it. Start workers with "
                'multiprocessing.get_context("spawn"), or with joblib.'
            )
        if is_traced(args, kwargs):
            return function(*args, **kwargs)
        # By default, a GPU would round the factors of a dense float32 product to 10 bits.
        with jax.enable_x64(), jax.default_matmul_precision("highest"), jax.core.eval_context():
            return function(*args, **kwargs)

    return wrapper
