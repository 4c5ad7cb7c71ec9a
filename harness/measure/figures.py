"""What measuring gives. These classes are part of the stored report format."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from harness.analysis.results import Analysis


class CannotMeasure(Exception):
    """A figure cannot be taken. The message is shown in its place."""


@dataclass
class Latency:
    """Seconds for one replayed run."""

    median: float
    lower_quartile: float
    upper_quartile: float
    rounds: int


@dataclass
class Wait:
    """The recorded calls of one kind. They were made once, so the only spread is from call to call."""

    kind: str
    seconds: float  # its part of `call_seconds`
    calls: int
    shortest: float
    longest: float


@dataclass
class TimeSplit:
    """One run's time in three parts."""

    engine: Latency  # a graph is running, and none of its nodes or routers
    nodes: Latency
    outside: Latency  # no graph is running


@dataclass
class Share:
    """The memory that one node allocated."""

    node: str | None  # that allocated it; None for the engine and whatever else lies outside the nodes
    peak_bytes: int = 0  # held at the run's peak
    retained_bytes: int = 0  # more after each further run


@dataclass
class Profile:
    """Where one side's time and memory go."""

    failure: str | None = None  # why there is nothing else
    time: TimeSplit | None = None
    time_failure: str | None = None
    import_bytes: int | None = None  # by which importing the app grows the process
    graph_bytes: int | None = None
    checkpoint_bytes: int | None = None  # None if the run saves nothing
    shares: list[Share] = field(default_factory=list)
    memory_failure: str | None = None
    flame_graph: str | None = None  # its file, relative to index.html
    flame_page: str | None = None  # on its way to that file; report.json leaves it out
    borrowers: dict[str, list[str]] = field(default_factory=dict)  # the nodes that run LangGraph's code


@dataclass
class Figures:
    """The figures of one side. Each that is missing has its cause beside it."""

    failure: str | None = None  # why there is no figure at all
    timed: Literal["graph run", "whole call"] | None = None
    latency: Latency | None = None
    call_seconds: float | None = None  # how long the live run waited for the calls of one timed run
    calls_overlap: bool = False  # so that `call_seconds` is less than all of them together
    cached_calls: int = 0  # that a warm run does not make. Their wait still counts.
    has_durable_saver: bool = False  # whose database no round waits for
    peak_bytes: int | None = None
    peak_failure: str | None = None
    retained: list[Share] | None = None  # only for the budget; the largest first
    retained_failure: str | None = None
    imported_bytes: int | None = None
    imported_failure: str | None = None
    waits: list[Wait] = field(default_factory=list)
    profile: Profile | None = None  # only for `report`


@dataclass
class Measurement:
    """The figures of a baseline and its candidate."""

    baseline: Figures
    candidate: Figures
    analysis: Analysis | None = None  # only for `report`

    @property
    def is_same_work(self) -> bool:
        """A side that builds its graph or makes a call beforehand would look faster than the other."""
        sides = self.baseline, self.candidate
        return len({(side.timed, side.call_seconds, side.cached_calls) for side in sides}) == 1
