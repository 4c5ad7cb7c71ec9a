"""Ctrl-C, SIGTERM and a closed terminal all unwind the stack, so that each `finally` ends what it started."""

from __future__ import annotations

import contextlib
import signal
import sys
import threading
from collections.abc import Callable, Iterator

_SIGNALS = [number for number in signal.Signals if number.name in ("SIGINT", "SIGTERM", "SIGHUP")]

_held: list[list[int]] = []  # for each `postponed` block that is open, the signals that came during it


class Stopped(KeyboardInterrupt):
    def __init__(self, number: int) -> None:
        self.exit_code = 128 + number


def on_signals() -> contextlib.AbstractContextManager[None]:
    """Raise `Stopped` at each of them."""
    return handled_by(_stop)


@contextlib.contextmanager
def handled_by(handle: Callable[[int], None]) -> Iterator[None]:
    """Each of them, except one that is ignored, as under `nohup`."""
    heeded = [number for number in _SIGNALS if signal.getsignal(number) not in (signal.SIG_IGN, None)]
    before = {number: signal.signal(number, lambda number, _: handle(number)) for number in heeded}
    try:
        yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


@contextlib.contextmanager
def postponed() -> Iterator[None]:
    """For a short piece of work that must not be left half done."""
    if threading.current_thread() is not threading.main_thread():  # only that one is ever stopped
        yield
        return
    _held.append([])
    try:
        yield
    finally:
        for number in _held.pop():
            _stop(number)


def behind(error: BaseException | None) -> Stopped | None:
    """The stop that led to `error`, if one did."""
    while error is not None and not isinstance(error, Stopped):
        error = error.__context__
    return error


def _stop(number: int) -> None:
    if _held:
        _held[-1].append(number)
    elif not behind(sys.exception()):  # a second Ctrl-C must not cut the cleaning up short
        raise Stopped(number)
