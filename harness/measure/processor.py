"""How much of the processor a round used, and whether it had to wait for it."""

from __future__ import annotations

import os
from collections.abc import Callable
from time import process_time, thread_time

from harness.isolation import overhead

_LONG_WAIT = 0.1  # of the timed rounds


def cpu_seconds(run: Callable[[], None]) -> float:
    """Those of all threads, less what isolation has taken."""
    began = process_time() - overhead.seconds()
    run()
    return process_time() - overhead.seconds() - began


class CoreWaits:
    """The time for which this thread was ready to run and got no core, from each `start` to its `stop`.

    It may have waited for this process's other threads, so all their work is taken off. Only Linux counts
    the waits. Elsewhere the machine's load decides.
    """

    def __init__(self) -> None:
        self._seconds, self._began = 0.0, list[float]()
        try:
            self._counters: int | None = os.open("/proc/thread-self/schedstat", os.O_RDONLY)
        except OSError:
            self._counters = None

    def start(self) -> None:
        self._began.append(self._so_far())

    def stop(self) -> None:
        if self._began:
            self._seconds += self._so_far() - self._began.pop()

    def close(self) -> None:
        if self._counters is not None:
            os.close(self._counters)

    def were_long(self, timed_seconds: float) -> bool:
        if self._counters is None:
            return hasattr(os, "getloadavg") and os.getloadavg()[0] > (os.cpu_count() or 1)
        return self._seconds > _LONG_WAIT * timed_seconds

    def _so_far(self) -> float:
        waited = 0 if self._counters is None else int(os.pread(self._counters, 128, 0).split()[1]) / 1e9
        return waited - (process_time() - thread_time())
