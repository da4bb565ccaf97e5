"""Numba compilation that is kept on disk wherever that is possible."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from inspect import getsource
from types import ModuleType
from typing import Any
from zlib import crc32

import numba
from numba.core.caching import FunctionCache
from numba.core.ccallback import CFunc
from numba.core.sigutils import normalize_signature


def compiled(function: Callable[..., Any]) -> Any:
    """Compile `function` on first call. It releases the GIL, so threads may share the work."""
    return _cached(numba.njit(function, nogil=True, error_model="numpy"), function)


def compiled_with(*inlined: ModuleType) -> Callable[..., Any]:
    """`compiled`, for functions that call into the `inlined` modules."""
    return lambda function: compiled(_named_after(function, inlined))


def compiled_for_c(signature: str, function: Callable[..., Any], inlined: Iterable[ModuleType]) -> Any:
    """Compile `function` now, so that native code can call it at the result's `address`."""
    function = _named_after(function, inlined)
    callback = _cached(CFunc(function, normalize_signature(signature), {}, {"error_model": "numpy"}), function)
    callback.compile()
    return callback


def _named_after(function: Callable[..., Any], inlined: Iterable[ModuleType]) -> Callable[..., Any]:
    """Numba watches only the function's own file, so the cache is named after the `inlined` modules' source too."""
    function.__qualname__ = f"{function.__name__}_{crc32(''.join(map(getsource, inlined)).encode()):x}"
    return function


class _MendingCache(FunctionCache):
    """Numba's own would raise on a damaged entry, in every run until someone deleted it."""

    def load_overload(self, *arguments: Any) -> Any:
        try:
            return super().load_overload(*arguments)
        except Exception:  # a damaged pickle can raise anything
            self.flush()
            return None


def _cached(compiler: Any, function: Callable[..., Any]) -> Any:
    with suppress(RuntimeError):  # neither the package's folder nor the user's cache is writable
        compiler._cache = _MendingCache(function)
    return compiler
