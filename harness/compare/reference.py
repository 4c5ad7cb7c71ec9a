"""What a run is compared with."""

from __future__ import annotations

from dataclasses import dataclass

from harness.formats.outcome import Outcome, Pairs
from harness.formats.recording import FIRST_WITH_BODIES, Body, Call, Recording
from harness.formats.trace import Trace


@dataclass(frozen=True)
class Reference:
    """One or two runs of the original app: the recorded live run, a baseline, or both.

    A check has both. A check against the recorded trace has no baseline, and an assertion has nothing else.
    """

    recording: Recording | None = None
    recorded: Trace | None = None
    baseline: Outcome | None = None
    further_baselines: tuple[Outcome, ...] = ()  # which show what else is unsteady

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

    @property
    def has_bodies(self) -> bool:
        """Whether the recording is new enough to tell what code gave its answers."""
        return self.recording is not None and self.recording.version >= FIRST_WITH_BODIES

    @property
    def modes_unlike_live(self) -> tuple[str, ...]:
        """The stream modes in which a replay may lack what a skipped body gave the live run.

        A chain's pieces and a tool's partial output reach their readers past the callbacks that it repeats.
        """
        return ("callbacks", "tools") if self.has_bodies else ("callbacks", "tools", "messages")

    def expected_bodies(self, *, is_same_code: bool = False) -> dict[int, dict[str, str] | None]:
        """By the position of a call: the fingerprint with which a replay may skip its body.

        A candidate is held to the baseline's, which has the local parts too. It runs a body that the baseline
        has run, shown as None, since that body may leave something in memory.
        """
        bodies = dict(enumerate(call.body or Body() for call in self.calls))
        is_explored = self.recording is not None and self.recording.origin.is_explored
        if is_explored:  # no code is behind a varied answer
            bodies = {at: body for at, body in bodies.items() if self.calls[at].body and not body.is_varied}
        if self.baseline is None:
            stored = {position: body.parts() for position, body in bodies.items() if self.has_bodies}
            return {position: parts for position, parts in stored.items() if parts or not is_explored}
        expected: dict[int, dict[str, str] | None] = {}
        for position in () if is_same_code else bodies.keys() & self.baseline.fingerprints.keys():
            parts, unsteady = self.baseline.fingerprints[position], set(bodies[position].unsteady)
            expected[position] = {name: part for name, part in parts.items() if name not in unsteady}
        return expected | dict.fromkeys(rerun.position for rerun in self.baseline.reruns)
