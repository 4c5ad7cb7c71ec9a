"""Which nodes and edges the scenarios took, for each graph that they ran."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from harness.trace import ANY_NODE, END, NESTING, Run, with_nested
from harness.verdict import Verdict

_ENTRY = "__start__"


@dataclass
class Coverage:
    """This class is part of the stored report format."""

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


def coverage_of(verdicts: Iterable[Verdict]) -> list[Coverage]:
    """Graphs count as one if they have the same name, nodes and edges."""
    graphs: dict[object, list[tuple[Verdict, Run]]] = {}
    for verdict in verdicts:
        for run in verdict.reference.runs if verdict.reference else ():
            graphs.setdefault((run.graph, *run.nodes, *map(tuple, run.edges)), []).append((verdict, run))
    return [_coverage(runs) for runs in graphs.values()]


def _coverage(runs: list[tuple[Verdict, Run]]) -> Coverage:
    nodes: dict[str, bool] = {}
    edges: dict[tuple[str, str], bool] = {}
    for prefix, run in with_nested("", [run for _, run in runs]):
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

    open_routers = [source for source, target in edges if target == ANY_NODE]
    has_chosen = {source for (source, _), is_taken in edges.items() if is_taken}
    edges = {edge: taken for edge, taken in edges.items() if edge[1] != ANY_NODE or edge[0] not in has_chosen}
    nodes = {name: has_run for name, has_run in nodes.items() if name.rpartition(NESTING)[2] != _ENTRY}
    verdict, first = runs[0]
    return Coverage(
        verdict.target if first.graph == "LangGraph" else first.graph,  # the name of a graph that has none
        list(dict.fromkeys(verdict.folder.as_posix() for verdict, _ in runs)),
        len(nodes),
        len(edges),
        [name for name, has_run in nodes.items() if not has_run],
        [_spelled(*edge) for edge, is_taken in edges.items() if not is_taken],
        open_routers,
    )


def _spelled(source: str, target: str) -> str:
    return f"{source.replace(_ENTRY, 'START')} -> {'END' if target == END else target}"
