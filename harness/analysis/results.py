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
    keys: list[str] = field(default_factory=list)  # that carry the wait; none if that node's routing does


@dataclass
class Blocker:
    """Keys that nodes take over from one another, each reading them and writing them again."""

    keys: list[str]
    writers: list[str]
    blocked: list[str]
    is_quoted: bool  # a blocked node's request holds an answer that came through them, so the wait is needed
    seconds: float | None = None  # the critical path if each blocked node had its own; None if quoted
    side_by_side: list[list[str]] = field(default_factory=list)  # in that case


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
    critical_seconds: float  # if each task started as soon as what it needs was there
    critical_path: list[Link] = field(default_factory=list)
    side_by_side: list[list[str]] = field(default_factory=list)  # nodes that now run in different steps
    blockers: list[Blocker] = field(default_factory=list)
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
