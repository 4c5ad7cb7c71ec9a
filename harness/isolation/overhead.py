"""The processor time that isolation takes, so that a measurement can leave it out.

It would add the same to both sides, and so hide the difference between them. A wrapper runs under
`counting`, and steps out of it with `not_counting` for the real operation and for any code of the app's.
Both only move the thread's depth, and time counts while that is above zero. So a real operation that
isolation makes for itself, through a wrapper within a wrapper, stays counted.

Going in and out takes time that no clock inside can see. `calibrate` measures that, as a profiler does, and
it is added for each counted stretch. Taking off too much would flatter the faster side, so every doubt goes
the other way: the cost is the lowest of many tries, and garbage collection is always the app's.

Timed rounds avoid most of this work (see `known_places.py` and `connections.py`), and what they still do on
those short ways is not counted. Where work runs side by side, nothing is: a thread's counted time may pass
while another thread keeps the run waiting anyway.
"""

from __future__ import annotations

import functools
import gc
import threading
from collections.abc import Callable
from time import perf_counter, thread_time
from typing import ParamSpec, TypeVar

from harness.patching.registry import on_undo

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

_STRETCHES_PER_TRY = 50
_CERTAIN_SHARE = 0.9  # of what a try finds, which includes its own loop


class _Stretch(threading.local):
    """The counted time that a thread is in, if its depth is above zero."""

    depth = 0
    started = 0.0
    collection_started = 0.0


_stretch = _Stretch()
_cpu_clock: Callable[[], float] = float  # which stands at 0 in a process that measures nothing
_seconds = 0.0
_unseen_per_stretch = 0.0


def _go_in(_self: object, _kind: object = None, _error: object = None, _traceback: object = None) -> None:
    _stretch.depth = depth = _stretch.depth + 1
    if depth == 1:
        _stretch.started = _cpu_clock()


def _go_out(_self: object, _kind: object = None, _error: object = None, _traceback: object = None) -> None:
    global _seconds
    _stretch.depth = depth = _stretch.depth - 1
    if depth == 0:
        spent = _cpu_clock() - _stretch.started  # first, since another thread may add to the sum meanwhile
        _seconds += spent + _unseen_per_stretch


class _Counting:
    __enter__, __exit__ = _go_in, _go_out


class _NotCounting:
    __enter__, __exit__ = _go_out, _go_in


# They add no frame to the stack, where the audit hook looks for the caller.
counting = _Counting()
not_counting = _NotCounting()  # only directly within `counting`


def counted(function: Callable[Arguments, Result]) -> Callable[Arguments, Result]:
    """`function`, run under `counting`."""

    @functools.wraps(function)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        with counting:
            return function(*args, **kwargs)

    return run


def clock() -> float:
    """`perf_counter`, less what isolation has taken so far."""
    return perf_counter() - _seconds


def seconds() -> float:
    """What isolation has taken so far."""
    return _seconds


def start(cpu_clock: Callable[[], float] = thread_time) -> None:
    """Count from now on."""
    on_undo(functools.partial(_use, _cpu_clock, _unseen_per_stretch))
    _use(cpu_clock, 0.0)
    _use(cpu_clock, _try_empty_stretches())
    gc.callbacks.append(_leave_out_collection)
    on_undo(functools.partial(gc.callbacks.remove, _leave_out_collection))


def stop() -> None:
    """Count no more."""
    _use(float, 0.0)


def calibrate() -> None:
    """Try again, between rounds. A cost found while the machine was slow would be too high later."""
    _use(_cpu_clock, min(_unseen_per_stretch, _try_empty_stretches()))


def _use(cpu_clock: Callable[[], float], unseen_per_stretch: float) -> None:
    global _cpu_clock, _unseen_per_stretch
    _cpu_clock, _unseen_per_stretch = cpu_clock, unseen_per_stretch


def _try_empty_stretches() -> float:
    """The time that one takes and that its own readings of the clock miss."""
    counted_before, began = _seconds, _cpu_clock()
    for _ in range(_STRETCHES_PER_TRY):
        with counting:
            pass
    unseen = (_cpu_clock() - began - (_seconds - counted_before)) / _STRETCHES_PER_TRY + _unseen_per_stretch
    return max(unseen * _CERTAIN_SHARE, 0.0)


def _leave_out_collection(phase: str, _: object) -> None:
    """A wrapper may set it off, but the garbage is the app's."""
    if _stretch.depth <= 0:
        return
    if phase == "start":
        _stretch.collection_started = _cpu_clock()
    else:
        _stretch.started += _cpu_clock() - _stretch.collection_started
