"""What measuring gives. These classes are part of the stored report format."""

from __future__ import annotations

import statistics
from collections.abc import Sequence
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

    @classmethod
    def of(cls, samples: Sequence[float]) -> Latency:
        lower, median, upper = statistics.quantiles(samples, method="inclusive")
        return cls(median, lower, upper, len(samples))

    def times(self, factor: Latency | float) -> Latency:
        """A factor that has a spread of its own widens this one."""
        by = factor if isinstance(factor, Latency) else Latency(factor, factor, factor, self.rounds)
        lower, upper = self.lower_quartile * by.lower_quartile, self.upper_quartile * by.upper_quartile
        return Latency(self.median * by.median, lower, upper, min(self.rounds, by.rounds))

    def plus(self, seconds: float) -> Latency:
        lower, upper = self.lower_quartile + seconds, self.upper_quartile + seconds
        return Latency(self.median + seconds, lower, upper, self.rounds)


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
    """One run's time in three parts, whose medians add up to that of the run."""

    engine: Latency  # a graph is running, and none of its nodes or routers
    nodes: Latency
    outside: Latency  # no graph is running


@dataclass
class NodeTime:
    """One node's part of a run, over all its visits and with its routers."""

    node: str
    time: Latency


@dataclass
class Saving:
    """What a run costs on one saver, which keeps its bytes in memory."""

    saver: str  # the name of its class
    is_ours: bool
    durability: str
    saved_bytes: int
    turns: int  # the runs and edits on a thread that one run of the target makes
    turn_cpu: Latency | None


@dataclass
class Share:
    """The memory that one node allocated."""

    node: str | None  # that allocated it; None for the engine and whatever else lies outside the nodes
    peak_bytes: int = 0  # the most that it held at any moment of the run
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
    node_times: list[NodeTime] = field(default_factory=list)  # the slowest first
    savings: list[Saving] = field(default_factory=list)  # on the app's saver, and then on ours in its place
    saving_failure: str | None = None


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
    cpu: Latency | None = None  # of all threads, in the same rounds as `latency`
    was_busy: bool = False  # the machine, so that the rounds had to wait for a core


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
