"""Which nodes and edges the scenarios took, for each graph that they ran."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import IntEnum

from harness.formats.scenario import Scenario
from harness.formats.trace import ANY_NODE, END, ENTRY, NESTING, Run, Trace, with_nested

_ARROW = " -> "


@dataclass
class Coverage:
    """One graph's coverage over all scenarios. This class is part of the stored report format."""

    graph: str
    scenarios: list[str] = field(default_factory=list)
    nodes: int = 0
    edges: int = 0
    nodes_not_run: list[str] = field(default_factory=list)
    edges_not_taken: list[str] = field(default_factory=list)
    open_routers: list[str] = field(default_factory=list)  # nodes whose routers list no targets
    excluded: list[str] = field(default_factory=list)  # the patterns that left something out of these counts
    nodes_only_explored: list[str] = field(default_factory=list)  # counted, but in no recorded scenario
    edges_only_explored: list[str] = field(default_factory=list)

    @property
    def is_excluded(self) -> bool:
        return bool(self.excluded) and not self.nodes

    @property
    def node_share(self) -> float:
        return 1 - len(self.nodes_not_run) / self.nodes if self.nodes else 0

    @property
    def edge_share(self) -> float:
        return 1 - len(self.edges_not_taken) / self.edges if self.edges else 0

    def __str__(self) -> str:
        if self.is_excluded:
            return "not counted"
        edges = (
            f"{self.edges - len(self.edges_not_taken)} of {self.edges} edges"
            if self.edges
            else "edges unknown"
        )
        nodes = f"{self.nodes - len(self.nodes_not_run)} of {self.nodes} nodes"
        explored = (self.nodes_only_explored, self.edges_only_explored)
        return ", ".join(
            f"{count} ({len(names)} only explored)" if names else count
            for count, names in zip((nodes, edges), explored, strict=True)
        )


@dataclass
class RunCoverage:
    """What one run of a graph took, without its values."""

    shape: str  # its name, nodes and edges
    origin: str  # graphs count as one if they have the same shape and origin; an old trace has none
    graph: str
    nodes: dict[str, bool]
    edges: list[tuple[str, str, bool]]
    exclude: list[str]
    is_explored: bool = False


class _Reached(IntEnum):
    NEVER = 0
    EXPLORED = 1
    RECORDED = 2


@dataclass
class _Graph:
    name: str
    scenarios: dict[str, None] = field(default_factory=dict)
    nodes: dict[str, int] = field(default_factory=dict)  # how each was `_Reached`
    edges: dict[tuple[str, str], int] = field(default_factory=dict)
    exclude: dict[str, None] = field(default_factory=dict)  # of all its scenarios

    def add(self, scenarios: Iterable[str], nodes: dict[str, int], edges: dict[tuple[str, str], int]) -> None:
        self.scenarios |= dict.fromkeys(scenarios)
        self.nodes |= {name: max(self.nodes.get(name, 0), how) for name, how in nodes.items()}
        self.edges |= {edge: max(self.edges.get(edge, 0), how) for edge, how in edges.items()}


class CoverageCounter:
    """Coverage, gathered one scenario at a time."""

    def __init__(self) -> None:
        self._graphs: dict[tuple[str, str], _Graph] = {}

    def add(self, scenario: str, runs: Iterable[RunCoverage]) -> None:
        for run in runs:
            graph = self._graphs.setdefault((run.shape, run.origin), _Graph(run.graph))
            how = _Reached.EXPLORED if run.is_explored else _Reached.RECORDED
            nodes = {name: how * has_run for name, has_run in run.nodes.items()}
            graph.add(
                [scenario], nodes, {(source, target): how * taken for source, target, taken in run.edges}
            )
            graph.exclude |= dict.fromkeys(run.exclude)

    def coverage(self) -> list[Coverage]:
        merged: dict[tuple[str, str], _Graph] = {}
        for (shape, origin), graph in self._graphs.items():
            # An old trace is taken to be of the graph that newer ones know, if they know only one.
            known = [other for alike, other in self._graphs if alike == shape and other]
            key = shape, known[0] if len(known) == 1 else origin
            merged.setdefault(key, _Graph(graph.name)).add(graph.scenarios, graph.nodes, graph.edges)
            merged[key].exclude |= graph.exclude
        return list(map(_coverage, merged.values()))


def coverage_of_runs(trace: Trace, scenario: Scenario) -> list[RunCoverage]:
    return [_of_run(run, scenario) for run in trace.runs]


def _of_run(outermost: Run, scenario: Scenario) -> RunCoverage:
    nodes: dict[str, bool] = {}
    edges: dict[tuple[str, str], bool] = {}
    for prefix, run in with_nested("", [outermost]):
        for name in run.nodes:
            nodes.setdefault(prefix + name, False)
        for source, target in run.edges:
            edges.setdefault((prefix + source, target), False)
            graph = prefix + _prefix(source)
            nodes.setdefault(prefix + source, False)
            if target not in (END, ANY_NODE):
                nodes.setdefault(graph + target, False)
        edges |= {(prefix + source, target): True for source, target in run.edit_edges}
        for step in run.steps:
            for task in step.tasks:
                nodes[prefix + task.node] = nodes.get(prefix + task.node) or not step.is_cut_short(task)
                edges |= {(prefix + task.node, target): True for target in task.next}
    app, root = scenario.settings.target, scenario.root.resolve()
    return RunCoverage(
        json.dumps([outermost.graph, outermost.nodes, outermost.edges]),
        "\n".join(str(root / place) for place in outermost.origin),
        app if outermost.graph == "LangGraph" else outermost.graph,  # the name of a graph that has none
        nodes,
        [(*edge, is_taken) for edge, is_taken in edges.items()],
        scenario.settings.coverage_exclude,
        scenario.settings.explored is not None,
    )


def _coverage(graph: _Graph) -> Coverage:
    excluded = _Exclusions(graph)
    nodes = {name: has_run for name, has_run in graph.nodes.items() if not excluded.has_node(name)}
    edges = {edge: is_taken for edge, is_taken in graph.edges.items() if not excluded.has_edge(*edge)}
    open_routers = [source for source, target in edges if target == ANY_NODE]
    has_chosen = {source for (source, _), is_taken in edges.items() if is_taken}
    edges = {edge: taken for edge, taken in edges.items() if edge[1] != ANY_NODE or edge[0] not in has_chosen}
    nodes = {name: has_run for name, has_run in nodes.items() if name.rpartition(NESTING)[2] != ENTRY}
    return Coverage(
        graph.name,
        list(graph.scenarios),
        len(nodes),
        len(edges),
        [name for name, has_run in nodes.items() if not has_run],
        [_spelled(*edge) for edge, is_taken in edges.items() if not is_taken],
        open_routers,
        [pattern for pattern in graph.exclude if pattern in excluded.used],
        [name for name, how in nodes.items() if how == _Reached.EXPLORED],
        [_spelled(*edge) for edge, how in edges.items() if how == _Reached.EXPLORED],
    )


class _Exclusions:
    """Patterns of nodes and edges as coverage prints them, with or without "GRAPH: " before them."""

    def __init__(self, graph: _Graph) -> None:
        self.used: set[str] = set()
        self._graph = graph

    def has_node(self, name: str) -> bool:
        """A node takes the graphs inside it along."""
        outer = name.rpartition(NESTING)[0]
        return self._matches(name, is_edge=False) or bool(outer and self.has_node(outer))

    def has_edge(self, source: str, target: str) -> bool:
        ends = [source] + [_prefix(source) + target] * (target not in (END, ANY_NODE))
        return any(map(self.has_node, ends)) or self._matches(_spelled(source, target), is_edge=True)

    def _matches(self, name: str, *, is_edge: bool) -> bool:
        """Not by fnmatch, since the name of a middleware's node may have brackets."""
        found = {
            pattern
            for pattern in self._graph.exclude
            if (_ARROW in pattern) == is_edge
            and re.fullmatch(
                ".*".join(map(re.escape, pattern.split("*"))),
                f"{self._graph.name}: {name}" if ": " in pattern else name,
            )
        }
        self.used |= found
        return bool(found)


def _prefix(node: str) -> str:
    return "".join(node.rpartition(NESTING)[:2])


def _spelled(source: str, target: str) -> str:
    return f"{source.replace(ENTRY, 'START')}{_ARROW}{'END' if target == END else target}"
