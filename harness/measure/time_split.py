"""Dividing a round's wall time between the engine, each node and what lies outside the graph.

The hooks slow these rounds, and the machine may have changed its pace since the plain ones. So they give only
each part's share, which is then taken of the plain rounds' time. No part can be longer than the whole.
"""

from __future__ import annotations

from collections import Counter, defaultdict
from typing import Any

from harness.isolation.overhead import clock
from harness.measure.figures import Latency, NodeTime, TimeSplit
from harness.measure.node_hooks import NodeCall, NodeInterceptor, NodeListener, running_node
from harness.measure.rounds import Rounds
from harness.measure.sampling import Sampling

Visit = tuple[str, int]  # a node's name, and the number of one call
# When, whose count changes (None for that of the graphs), and by how much.
Moment = tuple[float, Visit | None, int]


def time_split(
    rounds: Rounds, hooks: NodeInterceptor, sampling: Sampling, whole: Latency
) -> tuple[TimeSplit, list[NodeTime]]:
    totals: list[float] = []
    parts: list[tuple[float, float, float]] = []
    of_nodes: list[dict[str, float]] = []
    while sampling.wants_more(totals):
        rounds.prepare()
        with hooks.listening(stopwatch := _Stopwatch()):
            started = clock()
            rounds.run()
            totals.append(total := clock() - started)
        rounds.verify()
        engine, nodes = divide(stopwatch.moments)
        code = sum(nodes.values())
        parts.append((engine / total, code / total, max(1 - (engine + code) / total, 0)))
        of_nodes.append({node: seconds / code for node, seconds in nodes.items() if code})
    split = TimeSplit(*_taken_of(whole, list(zip(*parts, strict=True))))
    names = list(dict.fromkeys(node for one in of_nodes for node in one))
    times = _taken_of(split.nodes, [tuple(one.get(node, 0) for one in of_nodes) for node in names])
    found = (NodeTime(rounds.original_node(node), time) for node, time in zip(names, times, strict=True))
    return split, sorted(found, key=lambda one: -one.time.median)


def divide(moments: list[Moment]) -> tuple[float, dict[str, float]]:
    """The engine's seconds and each node's. Nodes that are at work together share that time evenly."""
    counts: Counter[Visit | None] = Counter()
    at_work: Counter[str] = Counter()
    nodes: dict[str, float] = defaultdict(float)
    engine = last = 0.0
    for now, who, change in sorted(moments, key=lambda moment: moment[0]):
        if together := at_work.total():
            for node, visits in at_work.items():
                nodes[node] += (now - last) * visits / together
        elif counts[None]:
            engine += now - last
        if who is not None:
            at_work += Counter({who[0]: (counts[who] + change > 0) - (counts[who] > 0)})
        counts[who] += change
        last = now
    return engine, dict(nodes)


def _taken_of(whole: Latency, shares: list[tuple[float, ...]]) -> list[Latency]:
    """For each part, its share in each round. The medians of shares need not add up to 1 by themselves."""
    typical = list(map(Latency.of, shares))
    total = sum(share.median for share in typical) or 1
    return [whole.times(share.times(1 / total)) for share in typical]


class _Stopwatch(NodeListener):
    """Notes the moments at which each graph and each node starts and stops."""

    def __init__(self) -> None:
        self.moments: list[Moment] = []
        self._visits: dict[NodeCall, Visit] = {}

    def graph(self, graph: Any, caller: NodeCall | None) -> _Span:
        """A node that waits for a graph is not at work."""
        return _Span(self.moments, [(None, 1), *([(self._visits[caller], -1)] if caller else [])])

    def node(self, call: NodeCall, is_async: bool) -> _Span:
        return _Span(self.moments, [(self._visits.setdefault(call, (running_node(), id(call))), 1)])


class _Span:
    __slots__ = ("_changes", "_moments", "_started")

    def __init__(self, moments: list[Moment], changes: list[tuple[Visit | None, int]]) -> None:
        self._moments, self._changes = moments, changes

    def __enter__(self) -> None:
        self._started = clock()

    def __exit__(self, *_: object) -> None:
        ended = clock()
        for who, change in self._changes:
            self._moments += (self._started, who, change), (ended, who, -change)
