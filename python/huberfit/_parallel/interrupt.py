"""Ctrl-C for single BLAS and LAPACK calls, which do not poll for signals."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

_MIN_THREADED_FLOPS = 2e9


def call_interruptibly[Result](flops: float, function: Callable[..., Result], *args: Any) -> Result:
    """Return function(*args). A long call runs on another thread, which Ctrl-C abandons."""
    if flops < _MIN_THREADED_FLOPS:
        return function(*args)
    pool = ThreadPoolExecutor(1)
    future = pool.submit(function, *args)
    pool.shutdown(wait=False)
    return future.result()
