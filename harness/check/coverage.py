"""Which nodes and edges the scenarios took, for each graph that they ran."""

from __future__ import annotations

import json
from collections.abc import Iterable
from dataclasses import dataclass, field

from harness.formats.trace import ANY_NODE, END, ENTRY, NESTING, Run, Trace, with_nested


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

    @property
    def node_share(self) -> float:
        return 1 - len(self.nodes_not_run) / self.nodes if self.nodes else 0

    @property
    def edge_share(self) -> float:
        return 1 - len(self.edges_not_taken) / self.edges if self.edges else 0

    def __str__(self) -> str:
        edges = (
            f"{self.edges - len(self.edges_not_taken)} of {self.edges} edges"
            if self.edges
            else "edges unknown"
        )
        return f"{self.nodes - len(self.nodes_not_run)} of {self.nodes} nodes, {edges}"


@dataclass
class RunCoverage:
    """What one run of a graph took, without its values."""

    shape: str  # graphs count as one if they have the same name, nodes and edges
    graph: str
    nodes: dict[str, bool]
    edges: list[tuple[str, str, bool]]


@dataclass
class _Graph:
    name: str
    scenarios: dict[str, None] = field(default_factory=dict)
    nodes: dict[str, bool] = field(default_factory=dict)
    edges: dict[tuple[str, str], bool] = field(default_factory=dict)


class CoverageCounter:
    """Coverage, gathered one scenario at a time."""

    def __init__(self) -> None:
        self._graphs: dict[str, _Graph] = {}

    def add(self, scenario: str, runs: Iterable[RunCoverage]) -> None:
        for run in runs:
            graph = self._graphs.setdefault(run.shape, _Graph(run.graph))
            graph.scenarios[scenario] = None
            for name, has_run in run.nodes.items():
                graph.nodes[name] = graph.nodes.get(name) or has_run
            for source, target, is_taken in run.edges:
                graph.edges[source, target] = graph.edges.get((source, target)) or is_taken

    def coverage(self) -> list[Coverage]:
        return list(map(_coverage, self._graphs.values()))


def coverage_of_runs(trace: Trace, target: str) -> list[RunCoverage]:
    """`target` names the graphs that have no name of their own."""
    return [_of_run(run, target) for run in trace.runs]


def _of_run(outermost: Run, app: str) -> RunCoverage:
    nodes: dict[str, bool] = {}
    edges: dict[tuple[str, str], bool] = {}
    for prefix, run in with_nested("", [outermost]):
        for name in run.nodes:
            nodes.setdefault(prefix + name, False)
        for source, target in run.edges:
            edges.setdefault((prefix + source, target), False)
            graph = prefix + "".join(source.rpartition(NESTING)[:2])
            nodes.setdefault(prefix + source, False)
            if target not in (END, ANY_NODE):
                nodes.setdefault(graph + target, False)
        for step in run.steps:
            for task in step.tasks:
                nodes[prefix + task.node] = nodes.get(prefix + task.node) or not step.is_cut_short(task)
                edges |= {(prefix + task.node, target): True for target in task.next}
    return RunCoverage(
        json.dumps([outermost.graph, outermost.nodes, outermost.edges]),
        app if outermost.graph == "LangGraph" else outermost.graph,  # the name of a graph that has none
        nodes,
        [(*edge, is_taken) for edge, is_taken in edges.items()],
    )


def _coverage(graph: _Graph) -> Coverage:
    nodes, edges = graph.nodes, graph.edges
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
    )


def _spelled(source: str, target: str) -> str:
    return f"{source.replace(ENTRY, 'START')} -> {'END' if target == END else target}"
