"""The result of checking one scenario."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from harness.formats.port import Port
from harness.formats.recording import Recording
from harness.formats.rules import Rule
from harness.formats.scenario import Budgets
from harness.formats.trace import Place, Trace
from harness.runner.job import Job


class Status(StrEnum):
    """Worst first: over many scenarios, the first that occurs decides the exit code."""

    UNREADABLE = "unreadable"
    DIVERGED = "diverged"
    REFUSED = "refused"
    STALE = "stale"
    OVER_BUDGET = "over budget"  # at parity otherwise
    PARITY = "parity"

    @property
    def exit_code(self) -> int:
        return {"unreadable": 2, "diverged": 1, "refused": 1, "stale": 3, "over budget": 4, "parity": 0}[
            self.value
        ]


@dataclass(frozen=True)
class Finding:
    """Why there is no parity."""

    summary: str
    place: Place | None = None
    path: str | None = None  # as in `writes.messages[0].content`
    expected: str | None = None  # written out, and cut down to the part around the difference
    actual: str | None = None
    details: tuple[str, ...] = ()  # all that differs there, if that is more than the first difference says
    is_compared: bool = True  # False for a value that is neither known to be the same nor to differ


@dataclass(frozen=True)
class Noise:
    """What differs between the live run and its replay on LangGraph."""

    rules: list[Rule]  # proposed
    covers_all: bool


@dataclass(frozen=True)
class RuleUse:
    rule: Rule
    hid_noise: bool  # between the live run and the baseline
    hid_from_candidate: bool
    reaches_a_request: bool

    @property
    def effect(self) -> str:
        if self.hid_noise:
            return "hid the app's noise"
        if self.hid_from_candidate:
            return "hid a difference that only the candidate shows"
        return "applies only to recorded requests" if self.reaches_a_request else "unused"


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
    target: str = ""
    candidate_target: str | None = None  # if it is not the scenario's own
    is_against_recorded: bool = False
    reference: Trace | None = None  # what the candidate was held to: a sound baseline, or the recorded trace
    port: Port = field(default_factory=Port)
    sequences: dict[str, list[int]] = field(default_factory=dict)  # the baseline's
    noise: Noise | None = None
    rules: list[RuleUse] = field(default_factory=list)
    changed_versions: list[str] = field(default_factory=list)
    budgets: Budgets = field(default_factory=Budgets)
    budgets_missed: list[str] = field(default_factory=list)

    @property
    def sides(self) -> tuple[str, str]:
        """What the finding's expected and actual values come from."""
        if self.is_against_recorded:
            return "recorded", "candidate"
        return ("recorded", "replayed") if self.status is Status.STALE else ("baseline", "candidate")


def worst(statuses: Iterable[Status]) -> Status:
    return min(statuses, key=list(Status).index)
