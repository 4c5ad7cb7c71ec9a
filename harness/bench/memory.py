"""The peak of one run, from memray, and the size of the process."""

from __future__ import annotations

import gc
import mmap
import statistics
import sys
from pathlib import Path

from harness.bench.figures import CannotMeasure
from harness.bench.rounds import Rounds

_TRACKED_ROUNDS = 3


class NoTracker(Exception):
    """memray cannot work here. That takes nothing from the other figures."""


def peak_bytes(rounds: Rounds, scratch: Path) -> int:
    """The most that a run holds at once, beyond what was there when it began."""
    try:
        import memray
    except ImportError as error:
        raise NoTracker(f"memray is not available on this {sys.platform} machine: {error}") from error

    peaks = []
    for index in range(_TRACKED_ROUNDS):
        capture = scratch / f"memray-{index}.bin"
        rounds.prepare()
        gc.collect()
        try:
            # Otherwise small objects are seen only when Python happens to need a new arena.
            with memray.Tracker(
                capture, trace_python_allocators=True, file_format=memray.FileFormat.AGGREGATED_ALLOCATIONS
            ):
                rounds.run()
            peaks.append(memray.FileReader(capture).metadata.peak_memory)
        except (OSError, RuntimeError) as error:
            raise NoTracker(f"memray failed: {error}") from error
        rounds.verify()
    return statistics.median_low(peaks)


def resident_bytes() -> int:
    # Not `getrusage`: on Linux a child starts with its parent's high-water mark.
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    except OSError as error:
        raise CannotMeasure(
            f"the size of a process is read from /proc, which {sys.platform} lacks"
        ) from error
