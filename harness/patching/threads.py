"""Telling a thread who started it. Python gives a new thread, or a pool's job, an empty context.

Only the harness's own variables are carried over. Carrying the app's would change what it does.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any, Protocol

from harness.patching.registry import on_undo, patch, patched


class CarriedVariable(Protocol):
    """A `ContextVar`, or anything that is read and set like one."""

    def get(self) -> Any: ...

    def set(self, value: Any, /) -> Any: ...


class PerThread(threading.local):
    """A tuple to carry, which still shows when a job runs in a context that was copied before it started.

    `asyncio.to_thread` and LangChain's pool run their jobs like that.
    """

    _items: tuple[Any, ...] = ()

    def get(self) -> tuple[Any, ...]:
        return self._items

    def set(self, items: tuple[Any, ...]) -> None:
        self._items = items


_PLAIN_START, _PLAIN_SUBMIT = threading.Thread.start, ThreadPoolExecutor.submit
_carried: dict[CarriedVariable, Callable[[], Any]] = {}


def carry(variable: CarriedVariable, value: Callable[[], Any] | None = None) -> None:
    """In each thread and pool job from now on, `variable` holds what `value` gave its starter."""
    if not _carried:
        _install()
    earlier = _carried.get(variable)
    _carried[variable] = value or variable.get
    on_undo(lambda: _carried.update({variable: earlier}) if earlier else _carried.pop(variable, None))


@contextmanager
def paused() -> Iterator[None]:
    """Meanwhile, threads and pool jobs start at full speed and are told nothing."""
    with (
        patched(threading.Thread, "start", _PLAIN_START),
        patched(ThreadPoolExecutor, "submit", _PLAIN_SUBMIT),
    ):
        yield


def _with_carried(function: Callable[..., Any]) -> Callable[..., Any]:
    values = {variable: value() for variable, value in _carried.items()}

    def run(*args: Any, **kwargs: Any) -> Any:
        for variable, value in values.items():
            variable.set(value)
        return function(*args, **kwargs)

    return run


def _install() -> None:
    start, submit = threading.Thread.start, ThreadPoolExecutor.submit

    def start_carrying(thread: Any) -> None:
        thread.run = _with_carried(thread.run)
        start(thread)

    def submit_carrying(pool: Any, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        return submit(pool, _with_carried(function), *args, **kwargs)

    patch(threading.Thread, "start", start_carrying)
    patch(ThreadPoolExecutor, "submit", submit_carrying)
