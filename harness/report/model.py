"""The result model. report.json is exactly this, so a field may be added only with a default."""

from __future__ import annotations

import dataclasses
import json
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import Path

from harness.analysis.results import Access, Risk
from harness.check.coverage import Coverage
from harness.check.verdict import Status
from harness.formats import storage
from harness.formats.workflow_trace import AGNO, EXPORTED
from harness.measure.figures import Measurement
from harness.report.words import Piece

VERSION = 1


@dataclass
class Shape:
    """One graph with its subgraphs. An edge is a source's full name and a target's own name."""

    name: str
    nodes: list[str]
    edges: list[tuple[str, str]]  # as declared
    taken: list[tuple[str, str]]


@dataclass
class Timeline:
    """What only the HTML page needs of a scenario."""

    graphs: list[Shape]
    rows: str | None  # JSON for the page's script, packed as a trace is; None if the page had no room


class NodeStatus(StrEnum):
    MATCHED = "matched"  # every time that it ran
    DIVERGED = "diverged"
    NOT_REACHED = "not reached"  # the comparison stopped before the last time that it ran
    NOT_COMPARED = "not compared"  # the scenario lists it as unmatched
    NEVER_RUN = "never run"


@dataclass
class Node:
    """What one verdict says about one node."""

    name: str
    status: NodeStatus
    times_run: int = 0  # in the baseline
    times_matched: int = 0
    calls: int = 0
    call_seconds: float = 0.0  # as recorded


@dataclass
class Change:
    """One place at which two values differ, with both of them whole."""

    path: str
    pieces: list[Piece]


@dataclass
class Divergence:
    """The first reason why there is no parity."""

    summary: str
    step: int | None = None
    node: str | None = None
    path: str | None = None
    expected: str | None = None
    actual: str | None = None
    expected_from: str = "baseline"
    actual_from: str = "candidate"
    details: list[str] = field(default_factory=list)
    changes: list[Change] = field(default_factory=list)  # only from `report`; the first is that at `path`
    changes_left_out: int = 0
    crash: str | None = None  # an error that only this run ended in, with its file and line


@dataclass
class Origin:
    """When and with what a scenario was recorded."""

    recorded_at: str
    versions: dict[str, str]
    models: list[str]
    note: str | None = None


@dataclass
class RuleResult:
    """What one noise rule did in one verdict."""

    rule: str
    effect: str
    hid_from_candidate: bool = False  # a difference that is not the app's own noise


@dataclass
class ScenarioResult:
    """The verdict on one candidate in one scenario, with its measurements."""

    path: str
    status: Status
    divergence: Divergence | None = None
    baseline_engines: list[str] = field(default_factory=list)  # as seen in the traces
    candidate_engines: list[str] = field(default_factory=list)
    ends_in: str | None = None  # the error that the baseline raises
    nodes: list[Node] = field(default_factory=list)
    borrowed: list[str] = field(default_factory=list)
    origin: Origin | None = None
    measurement: Measurement | None = None
    against: str = "baseline"  # or "recorded"
    compared_by: str = "steps"  # or "writes"; for a hand-written Agno Workflow, "states" or "changes"
    rules: list[RuleResult] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)  # on a verdict of parity
    proposed_rules: list[str] = field(default_factory=list)
    changed_versions: list[str] = field(default_factory=list)
    budgets_missed: list[str] = field(default_factory=list)
    candidate: str | None = None  # if it is one that the scenario lists
    added_fields: list[str] = field(default_factory=list)  # that only the port has, and were not compared
    risks: list[Risk] = field(default_factory=list)  # those that this scenario shows by itself
    timeline: Timeline | None = None  # only from `report`
    explored: list[str] | None = None  # what `explore` changed in a recording to make it; None if recorded
    app: str | None = None  # its name, from its target or its folder
    tokens: int | None = None  # that the recorded answers count
    answers_without_tokens: int = 0
    has_overlap_plan: bool = False  # to which the candidate ran

    @property
    def is_scripted(self) -> bool:
        return self.origin is not None and (self.origin.note or "").lower().startswith("scripted")

    @property
    def accesses(self) -> list[Access]:
        return self.measurement.analysis.accesses if self.measurement and self.measurement.analysis else []

    @property
    def is_on_agno(self) -> bool:
        return not {AGNO, EXPORTED}.isdisjoint(self.candidate_engines)

    @property
    def title(self) -> str:
        return self.path if self.candidate is None else f"{self.path} as {self.candidate}"


@dataclass
class Report:
    """The result of one `check` or `report`."""

    status: Status
    exit_code: int
    created_at: str
    machine: str
    versions: dict[str, str]
    candidate: str | None  # None for each scenario's own target on agno_port
    scenarios: list[ScenarioResult]
    coverage: list[Coverage] = field(default_factory=list)
    risks: list[Risk] = field(default_factory=list)  # of all the scenarios together, gravest first


def dumps(report: Report) -> str:
    """Every field is written out in place, unlike in a trace, because other tools read this file."""
    fields = dataclasses.asdict(report, dict_factory=_without_flame_pages)
    document = {"format": "agno-port report", "version": VERSION, **fields}
    return json.dumps(document, ensure_ascii=False, indent=1, allow_nan=False) + "\n"


def _without_flame_pages(fields: list[tuple[str, object]]) -> dict[str, object]:
    return {name: value for name, value in fields if name != "flame_page"}


def load(path: Path) -> Report:
    return storage.load(path, "report", VERSION, Report)
