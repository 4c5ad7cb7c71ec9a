"""What the app hears without making a call: the clock and chance."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection

from harness.capture.nondeterminism import time_zone
from harness.capture.nondeterminism.clock import Clock, real_readings
from harness.capture.nondeterminism.randomness import Chance
from harness.capture.nondeterminism.scopes import Strands
from harness.capture.tape import Tape
from harness.formats.readings import NS, Readings
from harness.formats.recording import Call, Recording
from harness.formats.trace import Place
from harness.patching.app_only import Lookups
from harness.values.frozen import Frozen, map_text


class Nondeterminism:
    """Creating one installs it. With no `recorded`, the run is a live one."""

    def __init__(self, tape: Tape, locate: Callable[[], Place], recorded: Recording | None) -> None:
        readings = _begun_now() if recorded is None else recorded.readings
        self.lookups = Lookups()
        self._secrets = tape.secrets
        self.strands = Strands(readings or Readings(), tape, locate, is_live=recorded is None)
        clock = Clock(self.strands)
        self._chance = Chance(self.strands, lambda: clock.read("time"))
        if readings is None:
            return  # it was recorded without them, so the app gets the real clock and real chance
        if recorded is not None and readings.zone:
            time_zone.adopt(readings.zone, readings.start.get("time", 0) // NS)
        self.strands.install([] if recorded is None else recorded.calls)
        clock.install(self.lookups)
        self._chance.install(self.lookups)

    def readings(self, calls: list[Call], stored: Frozen) -> Readings:
        """Of a live run whose recording holds `calls`. `stored` is all else that its files hold, scrubbed."""
        shown = functools.cache(lambda: _texts_in(stored))
        self._chance.withhold(self._secrets.without_a_variable(), shown)
        return dataclasses.replace(self.strands.readings, sequences=self.strands.kept(calls))

    def bookmark(self) -> Callable[[], None]:
        """A function after which a replay reads and draws again what it does from now on."""
        rewinds = [self.strands.bookmark(), self._chance.bookmark()]

        def rewind() -> None:
            for one in rewinds:
                one()

        return rewind


def _texts_in(value: Frozen) -> Collection[str]:
    texts: dict[str, str] = {}
    map_text(value, lambda text: texts.setdefault(text, text))
    return texts


def _begun_now() -> Readings:
    start = real_readings()
    return Readings(None, start, time_zone.local(start["time"] // NS))
