"""What a run is compared with."""

from __future__ import annotations

from dataclasses import dataclass

from harness.formats.outcome import Outcome, Pairs
from harness.formats.recording import Call, Recording
from harness.formats.trace import Trace


@dataclass(frozen=True)
class Reference:
    """One or two runs of the original app: the recorded live run, a baseline, or both.

    A check has both. A check against the recorded trace has no baseline, and an assertion has nothing else.
    """

    recording: Recording | None = None
    recorded: Trace | None = None
    baseline: Outcome | None = None

    @property
    def trace(self) -> Trace:
        """The baseline's if there is one, since it ran under the same conditions as a candidate."""
        trace = self.baseline.trace if self.baseline else self.recorded
        assert trace is not None
        return trace

    @property
    def calls(self) -> list[Call]:
        return self.recording.calls if self.recording else []

    @property
    def secret_pairs(self) -> Pairs | None:
        """Which of a candidate's secrets stand for which recorded ones. With None it has to pair its own."""
        if self.baseline:
            return self.baseline.rekeyed
        return Pairs() if self.recording and self.recording.version == 1 else None  # that format has hashes
