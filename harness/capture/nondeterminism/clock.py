"""The clock seam: a live run notes each reading that app code takes, and a replay serves them back."""

from __future__ import annotations

import datetime
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import islice
from types import FrameType
from typing import Any

from harness.capture.nondeterminism.scopes import Strands
from harness.formats.readings import NS
from harness.patching.app_only import Lookups
from harness.patching.frames import outwards

_REAL = {"time": time.time_ns, "monotonic": time.monotonic_ns, "perf_counter": time.perf_counter_ns}

# One line that reads this often in one strand is polling: of its further turns, only the last is kept.
_POLLING_FROM = 2000
_READINGS_IN_A_TURN = 16
_FRAMES_OF_A_SITE = 8  # ours, then enough of the app's to see past a helper such as `def now()`


@dataclass
class _Hand:
    """One strand's position on one clock."""

    value: int
    index: int = 0
    served_at: int | None = None
    # For each line that reads: how often it has, and the index and value before it last did.
    sites: dict[Any, tuple[int, int, int]] = field(default_factory=dict)


def real_readings() -> dict[str, int]:
    return {name: read() for name, read in _REAL.items()}


class Clock:
    def __init__(self, strands: Strands) -> None:
        self._strands = strands
        self._latest = {name: (start, time.monotonic_ns()) for name, start in strands.readings.start.items()}

    def install(self, lookups: Lookups) -> None:
        for name in _REAL:
            lookups.offer(time, f"{name}_ns", lambda name=name: self.read(name))
            lookups.offer(time, name, lambda name=name: self.read(name) / NS)
        for name in ("localtime", "gmtime", "ctime"):
            lookups.offer(time, name, self._by_default_now(getattr(time, name)))
        lookups.offer(time, "asctime", lambda *given: time.asctime(*given or [self._local()]))
        lookups.offer(time, "strftime", lambda text, *given: time.strftime(text, *given or [self._local()]))
        lookups.offer_class_method(datetime.datetime, "now", self._now)
        lookups.offer_class_method(datetime.datetime, "utcnow", self._utcnow)
        lookups.offer_class_method(datetime.date, "today", self._today)

    def read(self, clock: str) -> int:
        strands = self._strands
        cursor, start = strands.current(), strands.readings.start.get(clock, 0)
        with strands.lock:
            hand = cursor.clocks.get(clock) or cursor.clocks.setdefault(clock, _Hand(start))
            strand = strands.entry(cursor) if strands.is_live else strands.readings.sequences.get(cursor.key)
            steps = [] if strand is None else strand.clocks.setdefault(clock, [])
            now = time.monotonic_ns()
            if hand.index < len(steps):
                hand.value += steps[hand.index]
                hand.index += 1
            elif strands.is_live:
                self._note(hand, steps, _REAL[clock]())
            elif hand.served_at is None:  # it took no reading in the live run
                latest, served_at = self._latest.get(clock, (start, now))
                hand.value = latest + now - served_at
            else:
                hand.value += now - hand.served_at
            hand.served_at = now
            self._latest[clock] = (hand.value, now)
            value: int = hand.value
        return value

    def _note(self, hand: _Hand, steps: list[int], value: int) -> None:
        site = (self._strands.locate().address[-1], *_site(sys._getframe(2)))
        count, index, before = hand.sites.get(site, (0, 0, 0))
        if count >= _POLLING_FROM and 0 < len(steps) - index <= _READINGS_IN_A_TURN:
            del steps[index:]
            hand.value = before
        hand.sites[site] = (count + 1, len(steps), hand.value)
        steps.append(value - hand.value)
        hand.value, hand.index = value, len(steps)

    def _by_default_now(self, convert: Callable[[Any], Any]) -> Callable[..., Any]:
        return lambda seconds=None, /: convert(self.read("time") // NS if seconds is None else seconds)

    def _local(self) -> time.struct_time:
        return time.localtime(self.read("time") // NS)

    def _now(self, cls: Any, tz: datetime.tzinfo | None = None) -> Any:
        seconds, rest = divmod(self.read("time"), NS)
        return _as(cls, datetime.datetime.fromtimestamp(seconds, tz).replace(microsecond=rest // 1000))

    def _utcnow(self, cls: Any) -> Any:
        return _as(cls, self._now(datetime.datetime, datetime.UTC).replace(tzinfo=None))

    def _today(self, cls: Any) -> Any:
        if issubclass(cls, datetime.datetime):
            return self._now(cls)
        return cls.fromtimestamp(self.read("time") // NS)


def _as(cls: Any, moment: datetime.datetime) -> Any:
    if cls is datetime.datetime:
        return moment
    fold = {"fold": 1} if moment.fold else {}
    return cls(*moment.timetuple()[:6], moment.microsecond, moment.tzinfo, **fold)


def _site(innermost: FrameType) -> list[tuple[int, int]]:
    """By line: Python may move a call to another instruction once it has run a few times."""
    return [(id(frame.f_code), frame.f_lineno) for frame in islice(outwards(innermost), _FRAMES_OF_A_SITE)]
