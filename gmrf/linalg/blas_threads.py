"""NumPy, SciPy and XLA each keep a pool of threads, and the pools fight when short calls alternate."""

import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from threadpoolctl import threadpool_limits

_lock, _limit, _holders = threading.Lock(), ExitStack(), 0


@contextmanager
def one_blas_thread() -> Iterator[None]:
    """The limit belongs to the process, so the first caller sets it and the last to leave lifts it."""
    global _holders
    with _lock:
        if not _holders:
            _limit.enter_context(threadpool_limits(1, "blas"))
        _holders += 1
    try:
        yield
    finally:
        with _lock:
            _holders -= 1
            if not _holders:
                _limit.close()
