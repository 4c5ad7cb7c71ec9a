"""The peak of one run, from memray, and the size of the process."""

from __future__ import annotations

import gc
import mmap
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from harness.measure.rounds import Rounds

_TRACKED_ROUNDS = 3


class NoTracker(Exception):
    """memray cannot work here. That takes nothing from the other figures."""


def peak_bytes(rounds: Rounds, scratch: Path) -> int:
    """The most that a run holds at once, beyond what was there when it began."""
    peaks: list[int] = []
    for index in range(_TRACKED_ROUNDS):
        rounds.prepare()
        with tracked(scratch / f"memray-{index}.bin") as read:
            rounds.run()
        peaks.append(read().metadata.peak_memory)
        rounds.verify()
    return statistics.median_low(peaks)


@contextmanager
def tracked(capture: Path, *, in_order: bool = False) -> Iterator[Callable[[], Any]]:
    """Gives a function that opens the capture once it is over. Unless `in_order`, that has only sums."""
    try:
        import memray
    except ImportError as error:
        raise NoTracker(f"memray is not available on this {sys.platform} machine: {error}") from error

    gc.collect()
    try:
        # Otherwise small objects are seen only when Python happens to need a new arena.
        form = memray.FileFormat.ALL_ALLOCATIONS if in_order else memray.FileFormat.AGGREGATED_ALLOCATIONS
        tracker = memray.Tracker(capture, trace_python_allocators=True, file_format=form)
        with _other_threads_held():
            tracker.__enter__()
        try:
            yield lambda: memray.FileReader(capture)
        finally:
            with _other_threads_held():
                tracker.__exit__(None, None, None)
    except (OSError, RuntimeError) as error:
        raise NoTracker(f"memray failed: {error}") from error


@contextmanager
def _other_threads_held() -> Iterator[None]:
    """memray goes through all threads as it starts and stops, and crashes if one of them ends meanwhile.

    One can, because the replay's audit hook runs in between, and Python may switch threads there.
    """
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1)
    time.sleep(interval)  # for a thread that is already waiting by the old interval
    try:
        yield
    finally:
        sys.setswitchinterval(interval)


def resident_bytes() -> int | None:
    # Not `getrusage`: on Linux a child starts with its parent's high-water mark.
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    except OSError:
        return None
