"""The result of checking one scenario."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from harness.engines.job import Job
from harness.replay.recording import Recording
from harness.trace import Place, Trace


class Status(StrEnum):
    """Worst first: over many scenarios, the first that occurs decides the exit code."""

    UNREADABLE = "unreadable"
    DIVERGED = "diverged"
    REFUSED = "refused"
    STALE = "stale"
    PARITY = "parity"

    @property
    def exit_code(self) -> int:
        return {"unreadable": 2, "diverged": 1, "refused": 1, "stale": 3, "parity": 0}[self.value]


@dataclass(frozen=True)
class Finding:
    """Why there is no parity."""

    summary: str
    place: Place | None = None
    path: str | None = None  # as in `writes.messages[0].content`
    expected: str | None = None  # written out, and cut down to the part around the difference
    actual: str | None = None


@dataclass
class Verdict:
    folder: Path
    status: Status
    finding: Finding | None = None
    recording: Recording | None = None
    baseline: Trace | None = None
    candidate: Trace | None = None
    baseline_job: Job | None = None
    candidate_job: Job | None = None
    borrowed: list[str] = field(default_factory=list)  # LangGraph code that the candidate ran

    @property
    def sides(self) -> tuple[str, str]:
        """What the finding's expected and actual values come from."""
        return ("recorded", "replayed") if self.status is Status.STALE else ("baseline", "candidate")


def overall(verdicts: Iterable[Verdict]) -> Status:
    return min((verdict.status for verdict in verdicts), key=list(Status).index)
