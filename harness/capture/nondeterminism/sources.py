"""Installing the seams for what the app learns without making a call: the clock, draws and timing."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Callable, Collection

from harness.capture.nondeterminism.clock import Clock, adopt_zone, local_zone, real_readings
from harness.capture.nondeterminism.completion import Completions
from harness.capture.nondeterminism.generated import Generated, keep_what_is_shown
from harness.capture.nondeterminism.randomness import Randomness
from harness.capture.nondeterminism.sequences import SequenceTracker
from harness.capture.tape import Tape
from harness.formats.readings import NS, Readings
from harness.formats.recording import Call, Recording
from harness.formats.trace import Place
from harness.patching.app_only import AppOnlyPatches
from harness.values.frozen import Frozen, map_text

_FIRST_WITH_ORDERS = 3


class Nondeterminism:
    """The clock and randomness seams of one run. Creating it installs them.

    A live run has no `recorded`. A renewal is served the recorded readings, and notes any further ones.
    """

    def __init__(
        self,
        tape: Tape,
        locate: Callable[[], Place],
        recorded: Recording | None,
        tracker: SequenceTracker | None = None,
        patches: AppOnlyPatches | None = None,
    ) -> None:
        """A process with many runs brings a `tracker` and `patches` that tell them apart."""
        is_live = not tape.is_replay
        if is_live and recorded and (recorded.readings is None or recorded.readings.seed is not None):
            recorded = None  # format 1 has no seeds that a new recording could hold
        readings = begun_now() if recorded is None else recorded.readings
        self.patches = patches or AppOnlyPatches()
        self._tape = tape
        self.tracker = tracker or SequenceTracker(readings or Readings(), tape, locate, is_live=is_live)
        clock = Clock(self.tracker)
        self._randomness = Randomness(self.tracker, lambda: clock.read("time"))
        self.generated = Generated(self.tracker)
        if readings is None:
            return  # it was recorded without them, so the app gets the real clock and real draws
        if recorded is not None and readings.zone:
            adopt_zone(readings.zone, readings.start.get("time", 0) // NS)
        self.tracker.install([] if recorded is None else recorded.calls)
        clock.install(self.patches)
        self._randomness.install(self.patches)
        Completions(
            self.tracker, has_orders=recorded is None or recorded.version >= _FIRST_WITH_ORDERS
        ).install(self.patches)
        self.generated.install([] if recorded is None else recorded.calls)

    def readings(self, calls: list[Call], stored: Frozen) -> Readings:
        """What a live run stores beside `calls`. `stored` is all else that its files hold, scrubbed."""
        shown = functools.cache(lambda: _texts_in(stored))
        self._randomness.withhold(self._tape.secrets.without_a_variable(), shown)
        readings = dataclasses.replace(self.tracker.readings, sequences=self.tracker.kept(calls))
        keep_what_is_shown(readings, shown)
        return readings

    def bookmark(self) -> Callable[[], None]:
        """A function after which a replay reads and draws again what it does from now on."""
        rewinds = [self.tracker.bookmark(), self._randomness.bookmark()]

        def rewind() -> None:
            for one in rewinds:
                one()

        return rewind


def _texts_in(value: Frozen) -> Collection[str]:
    texts: dict[str, str] = {}
    map_text(value, lambda text: texts.setdefault(text, text))
    return texts


def begun_now() -> Readings:
    start = real_readings()
    return Readings(None, start, local_zone(start["time"] // NS))
