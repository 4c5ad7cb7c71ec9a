"""The clock seam: a live run notes each reading that app code takes, and a replay serves it back.

Readings are stored by sequence and by clock, as the steps from one to the next. A replay that reads more
often than the live run did gets a clock that runs on in real time from its last reading. Of a loop that polls
the clock thousands of times, only the first turns and the last are kept.

What a library reads of the date and time, as for a store item's times, is served back too, from a clock for
each module. Its `monotonic` and `perf_counter` are real: they time its own work.

A replay also takes over the time zone of the live run.
"""

from __future__ import annotations

import datetime
import functools
import os
import re
import sys
import time
from collections.abc import Callable
from itertools import islice
from types import FrameType
from typing import Any

from harness.capture.nondeterminism.sequences import ClockCursor, SequenceTracker, library_of
from harness.formats.readings import NS, Zone
from harness.patching.app_only import AppOnlyPatches, ForLibrary
from harness.patching.frames import outwards

_REAL = {"time": time.time_ns, "monotonic": time.monotonic_ns, "perf_counter": time.perf_counter_ns}

# One line that reads this often in one sequence is polling: of its further turns, only the last is kept.
_POLLING_FROM = 2000
_READINGS_IN_A_TURN = 16
_FRAMES_OF_A_SITE = 8  # ours, then enough of the app's to see past a helper such as `def now()`


def real_readings() -> dict[str, int]:
    return {name: read() for name, read in _REAL.items()}


class Clock:
    """Stands behind the functions of `time` and `datetime` that app code reads."""

    def __init__(self, tracker: SequenceTracker) -> None:
        self._tracker = tracker
        self._latest = {name: (start, time.monotonic_ns()) for name, start in tracker.readings.start.items()}

    def install(self, patches: AppOnlyPatches) -> None:
        for name in ("monotonic", "perf_counter"):
            patches.patch_function(time, f"{name}_ns", lambda name=name: self.read(name))
            patches.patch_function(time, name, lambda name=name: self.read(name) / NS)
        of_the_day: dict[str, Callable[..., Any]] = {
            "time_ns": lambda *, clock="time": self.read(clock),
            "time": lambda *, clock="time": self.read(clock) / NS,
            **{name: self._by_default_now(getattr(time, name)) for name in ("localtime", "gmtime", "ctime")},
            "asctime": lambda *given, clock="time": time.asctime(*given or [self._local(clock)]),
            "strftime": lambda text, *given, clock="time": time.strftime(
                text, *given or [self._local(clock)]
            ),
        }
        for name, function in of_the_day.items():
            patches.patch_function(time, name, function, self._for_library(function))
        patches.patch_class_method(datetime.datetime, "now", self._now, self._for_library(self._now))
        patches.patch_class_method(datetime.datetime, "utcnow", self._utcnow, self._for_library(self._utcnow))
        patches.patch_class_method(datetime.date, "today", self._today, self._for_library(self._today))

    def _for_library(self, method: Callable[..., Any]) -> ForLibrary | None:
        is_live, sequences = self._tracker.is_live, self._tracker.readings.sequences.values()
        recorded = {clock for sequence in sequences for clock in sequence.clocks} - _REAL.keys()

        def replacement(frame: FrameType) -> Callable[..., Any] | None:
            if (library := library_of(frame)) and (is_live or f"time {library}" in recorded):
                return functools.partial(method, clock=f"time {library}")
            return None

        return replacement if is_live or recorded else None

    def read(self, clock: str) -> int:
        tracker, real = self._tracker, clock.partition(" ")[0]
        cursor, start = tracker.current(), tracker.readings.start.get(real, 0)
        with tracker.lock:
            position = cursor.clocks.get(clock) or cursor.clocks.setdefault(clock, ClockCursor(start))
            sequence = (
                tracker.entry(cursor) if tracker.is_live else tracker.readings.sequences.get(cursor.key)
            )
            steps = [] if sequence is None else sequence.clocks.setdefault(clock, [])
            now = time.monotonic_ns()
            if position.index < len(steps):
                position.value += steps[position.index]
                position.index += 1
            elif tracker.readings.tick:
                position.value += tracker.readings.tick
            elif tracker.has_real_clock(cursor) or (tracker.is_live and clock != real):
                self._note(position, steps, _REAL[real]())
                return position.value
            else:
                own = position.served_at and (position.value, position.served_at)
                latest, served_at = own or self._latest.get(real, (start, now))
                if tracker.is_live:
                    self._note(position, steps, latest + now - served_at)
                position.value = latest + now - served_at
            position.served_at = now
            self._latest[real] = (position.value, now)
            value: int = position.value
        return value

    def _note(self, position: ClockCursor, steps: list[int], value: int) -> None:
        site = (self._tracker.locate().address[-1], *_site(sys._getframe(2)))
        count, index, before = position.sites.get(site, (0, 0, 0))
        if count >= _POLLING_FROM and 0 < len(steps) - index <= _READINGS_IN_A_TURN:
            del steps[index:]
            position.value = before
        position.sites[site] = (count + 1, len(steps), position.value)
        steps.append(value - position.value)
        position.value, position.index = value, len(steps)

    def _by_default_now(self, convert: Callable[[Any], Any]) -> Callable[..., Any]:
        return lambda seconds=None, /, *, clock="time": convert(
            self.read(clock) // NS if seconds is None else seconds
        )

    def _local(self, clock: str) -> time.struct_time:
        return time.localtime(self.read(clock) // NS)

    def _now(self, cls: Any, tz: datetime.tzinfo | None = None, *, clock: str = "time") -> Any:
        seconds, rest = divmod(self.read(clock), NS)
        return _as(cls, datetime.datetime.fromtimestamp(seconds, tz).replace(microsecond=rest // 1000))

    def _utcnow(self, cls: Any, *, clock: str = "time") -> Any:
        return _as(cls, self._now(datetime.datetime, datetime.UTC, clock=clock).replace(tzinfo=None))

    def _today(self, cls: Any, *, clock: str = "time") -> Any:
        if issubclass(cls, datetime.datetime):
            return self._now(cls, clock=clock)
        return cls.fromtimestamp(self.read(clock) // NS)


def _as(cls: Any, moment: datetime.datetime) -> Any:
    if cls is datetime.datetime:
        return moment
    fold = {"fold": 1} if moment.fold else {}
    return cls(*moment.timetuple()[:6], moment.microsecond, moment.tzinfo, **fold)


def _site(innermost: FrameType) -> list[tuple[int, int]]:
    """By line: Python may move a call to another instruction once it has run a few times."""
    return [(id(frame.f_code), frame.f_lineno) for frame in islice(outwards(innermost), _FRAMES_OF_A_SITE)]


_ZONE_NAME = re.compile(r"[A-Za-z<][\w<>+,.:/-]*", re.ASCII)  # a zone or a POSIX rule, but not a file's path


def local_zone(seconds: int) -> Zone:
    if sys.platform != "win32":
        time.tzset()  # the scenario's `[env]` may have set TZ since this process began
    setting = os.environ.get("TZ", "").removeprefix(":") or os.path.realpath("/etc/localtime")
    name = setting.rpartition("zoneinfo/")[2]
    moment = time.localtime(seconds)
    return Zone(moment.tm_zone, moment.tm_gmtoff, name if _is_a_zone_name(name) else None)


def adopt_zone(zone: Zone, seconds: int) -> None:
    """Make it the local zone.

    `putenv` leaves `os.environ` as it is, so an app that reads TZ finds what it would have.
    """
    if sys.platform == "win32":
        return
    if zone.name and _is_a_zone_name(zone.name):
        os.putenv("TZ", zone.name)
        time.tzset()
    moment = time.localtime(seconds)
    if (moment.tm_zone, moment.tm_gmtoff) != (zone.abbreviation, zone.offset):  # this machine lacks the zone
        minutes, rest = divmod(abs(zone.offset), 60)
        letters = re.sub(r"[^A-Za-z0-9+-]", "", zone.abbreviation).ljust(3, "Z")
        os.putenv("TZ", f"<{letters}>{'-' if zone.offset > 0 else '+'}{minutes // 60}:{minutes % 60}:{rest}")
        time.tzset()


def _is_a_zone_name(name: str) -> bool:
    return bool(_ZONE_NAME.fullmatch(name)) and ".." not in name
