"""Numba compilation that is kept on disk wherever that is possible."""

from collections.abc import Callable, Iterable
from inspect import getsource
from types import ModuleType
from typing import Any
from zlib import crc32

import numba


def compiled(function: Callable[..., Any]) -> Any:
    """Compile `function` on first call. It releases the GIL, so threads may share the work."""
    return _cached(numba.njit, function, nogil=True)


def compiled_for_c(signature: str, function: Callable[..., Any], inlined: Iterable[ModuleType]) -> Any:
    """Compile `function` now, so that native code can call it at the result's `address`.

    Numba watches only the function's own file, so the cache is named after the `inlined` modules' source too.
    """
    function.__qualname__ = f"{function.__name__}_{crc32(''.join(map(getsource, inlined)).encode()):x}"
    return _cached(lambda function, **options: numba.cfunc(signature, **options)(function), function)


def _cached(compiler: Callable[..., Any], function: Callable[..., Any], **options: bool) -> Any:
    try:
        return compiler(function, cache=True, error_model="numpy", **options)
    except RuntimeError:  # neither the package's folder nor the user's cache is writable
        return compiler(function, error_model="numpy", **options)
