"""The processor time that redirecting takes, so that a measurement can leave it out.

It would add the same to both sides, and so hide the difference between them. The file operations and
statements themselves are the app's work, and count.
"""

from __future__ import annotations

import functools
import threading
from collections.abc import Callable
from time import perf_counter, thread_time
from typing import ParamSpec, TypeVar

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")


class _Counting(threading.local):
    is_counting = False


_state = _Counting()
_seconds = 0.0


def clock() -> float:
    """`perf_counter`, less what redirecting has taken so far."""
    return perf_counter() - _seconds


def counted(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    @functools.wraps(function)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        global _seconds
        if _state.is_counting:
            return function(*args, **kwargs)
        _state.is_counting, started = True, thread_time()
        try:
            return function(*args, **kwargs)
        finally:
            spent = thread_time() - started
            _state.is_counting, _seconds = False, _seconds + spent

    return run
