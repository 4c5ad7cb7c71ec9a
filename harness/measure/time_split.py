"""Dividing a round's wall time between the engine, the nodes and what lies outside the graph."""

from __future__ import annotations

import statistics
from collections import Counter
from typing import Any

from harness.isolation.overhead import clock
from harness.measure.figures import Latency, TimeSplit
from harness.measure.interleaver import Interleaver
from harness.measure.node_hooks import NodeCall, NodeInterceptor, NodeListener
from harness.measure.rounds import Rounds
from harness.measure.sampling import Sampling

# When, whose count changes (a call's by its id, or None for that of the graphs), and by how much.
Moment = tuple[float, int | None, int]


def time_split(rounds: Rounds, hooks: NodeInterceptor, interleaver: Interleaver, seconds: float) -> TimeSplit:
    samples: list[tuple[float, float, float]] = []
    sampling = Sampling(interleaver, seconds)
    while sampling.wants_more(list(map(sum, samples))):
        rounds.prepare()
        with hooks.listening(stopwatch := _Stopwatch()):
            started = clock()
            rounds.run()
            whole = clock() - started
        rounds.verify()
        engine, nodes = divide(stopwatch.moments)
        samples.append((engine, nodes, max(whole - engine - nodes, 0)))
    return TimeSplit(*map(_spread, zip(*samples, strict=True)))


def divide(moments: list[Moment]) -> tuple[float, float]:
    """The engine's seconds and the nodes'. Time in which any node is at work is the nodes', once."""
    counts: Counter[int | None] = Counter()
    engine = nodes = last = 0.0
    at_work = 0
    for now, who, change in sorted(moments, key=lambda moment: moment[0]):
        if at_work:
            nodes += now - last
        elif counts[None]:
            engine += now - last
        if who is not None:
            at_work += (counts[who] + change > 0) - (counts[who] > 0)
        counts[who] += change
        last = now
    return engine, nodes


def _spread(seconds: tuple[float, ...]) -> Latency:
    lower, median, upper = statistics.quantiles(seconds, method="inclusive")
    return Latency(median, lower, upper, len(seconds))


class _Stopwatch(NodeListener):
    """Notes the moments at which each graph and each node starts and stops."""

    def __init__(self) -> None:
        self.moments: list[Moment] = []

    def graph(self, graph: Any, caller: NodeCall | None) -> _Span:
        """A node that waits for a graph is not at work."""
        return _Span(self.moments, [(None, 1), *([(id(caller), -1)] if caller else [])])

    def node(self, call: NodeCall, is_async: bool) -> _Span:
        return _Span(self.moments, [(id(call), 1)])


class _Span:
    __slots__ = ("_changes", "_moments", "_started")

    def __init__(self, moments: list[Moment], changes: list[tuple[int | None, int]]) -> None:
        self._moments, self._changes = moments, changes

    def __enter__(self) -> None:
        self._started = clock()

    def __exit__(self, *_: object) -> None:
        ended = clock()
        for who, change in self._changes:
            self._moments += (self._started, who, change), (ended, who, -change)
