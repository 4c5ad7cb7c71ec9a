"""What the analysis gives. These classes are part of the stored report format."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal


@dataclass
class Access:
    """How one node used the state, over all the times that it ran."""

    node: str
    reads: list[str] | None = None  # None if it takes the whole state
    writes: list[str] = field(default_factory=list)
    mutates: list[str] = field(default_factory=list)  # keys of its input that it changed in place
    has_effect: bool = True


@dataclass
class Link:
    """A task on the critical path."""

    node: str
    step: int
    seconds: float  # its recorded wait
    after: str | None = None  # the node that it waits for


@dataclass
class CallTimes:
    """When a recorded call is under way, in seconds of recorded wait since the scenario began."""

    name: str
    node: str  # empty outside any graph
    start: float
    end: float
    overlapped_start: float  # with the overlap plan
    overlapped_end: float
    kind: str = "model"


@dataclass
class Schedule:
    """Seconds of recorded wait. Neither the engine's time nor the nodes' own is in them."""

    seconds: float  # step by step, as the graph runs now
    critical_seconds: float  # with the overlap plan that this run suggests
    critical_path: list[Link] = field(default_factory=list)
    side_by_side: list[list[str]] = field(default_factory=list)  # each group's stages, by their entries
    calls: list[CallTimes] = field(default_factory=list)  # in the order in which they start now
    obstacles: list[str] = field(default_factory=list)  # a sentence on each stage that has to wait


@dataclass
class Analysis:
    failure: str | None = None
    accesses: list[Access] = field(default_factory=list)
    schedule: Schedule | None = None


RiskKind = Literal["refused", "limit", "hidden", "leak", "mutation", "untested", "borrowed", "idle"]


@dataclass
class Risk:
    kind: RiskKind
    subject: str  # a node or an edge, where the evidence names one
    evidence: str
    scenarios: list[str] = field(default_factory=list)
