"""A plan as a LangChain `Graph`, for `get_graph().draw_mermaid()` and for the servers that draw a graph.

The edges are those that a dry run meets, as on LangGraph: a node takes every route that it declares on its
first visit, and only its fixed edges after that.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from langchain_core.runnables.graph import Graph

from agno_port.control import END, START
from agno_port.graph.node_view import NodeView
from agno_port.graph.plan import Join, Node, Plan
from agno_port.graph.subgraphs import subgraph_of

_MOST_STEPS = 251  # fixed edges can form a cycle


class Edge(NamedTuple):
    source: str
    target: str
    is_conditional: bool = False
    label: str = ""


def drawable(plan: Plan, pause_before: Any, pause_after: Any, xray: int | bool) -> Graph:
    graph = Graph()
    for name, node in plan.all_nodes.items():
        view = NodeView(node)
        metadata = dict(view.metadata or {}) | ({"defer": True} if node.spec.defer else {})
        if pauses := [
            when for when, names in (("before", pause_before), ("after", pause_after)) if name in names
        ]:
            metadata["__interrupt"] = ",".join(pauses)
        if isinstance(tools := getattr(view.bound, "tools_by_name", None), Mapping) and tools:
            metadata["__tools"] = list(tools)
        graph.add_node(view.bound, name, metadata=metadata or None)
    edges = _edges(plan)
    if plan.is_entrypoint:
        graph.add_node(None, START)
        edges.insert(0, Edge(START, plan.entry.name))
    if any(edge.target == END for edge in edges):
        graph.add_node(None, END)
    drawn = set()
    for source, target, is_conditional, label in edges:
        if (source, target) not in drawn:
            drawn.add((source, target))
            shown = None if label in ("", target) else label
            graph.add_edge(graph.nodes[source], graph.nodes[target], shown, is_conditional)
    if xray:
        for name, node in plan.nodes.items():
            if (inner := subgraph_of(node)) is not None:
                _open_up(graph, name, inner.get_graph(xray=xray if xray is True else xray - 1))
    return graph


def _edges(plan: Plan) -> list[Edge]:
    """In the order of drawing, with those that lead a dead end to END last."""
    met, last_step = _dry_run(plan)
    dead_ends = {edge.target for edge in met} - {edge.source for edge in met} - {END}
    endings = [Edge(name, END) for name in sorted(dead_ends)]
    if not endings and len(last_step) == 1 and all(edge.target != END for edge in met):
        endings = [Edge(last_step[0].name, END, is_conditional=True)]
    return sorted(met) + endings


def _dry_run(plan: Plan) -> tuple[set[Edge], list[Node]]:
    """The edges to the nodes that ran, and the nodes of the last step."""
    met: set[Edge] = set()
    leading_to: dict[str, set[Edge]] = defaultdict(set)
    arrived: dict[Join, set[str]] = defaultdict(set)
    visited: set[str] = set()
    triggered: set[str] = set()
    step = due = [plan.entry]
    for _ in range(_MOST_STEPS):
        if not due:
            break
        step, in_reach = due, set()
        for node in step:
            routes = list(_routes_from(node))
            taken = set() if node.name in visited else {route.target for route in routes} - {END}
            visited.add(node.name)
            fixed = {*node.next} - taken | {join.target for join in node.joins}
            for edge in (*routes, *(Edge(node.name, target) for target in fixed)):
                leading_to[edge.target].add(edge)
                in_reach.add(edge.target)
            triggered |= {*node.next, *taken}
            for join in node.joins:
                arrived[join].add(node.name)
        complete = [join for join, sources in arrived.items() if sources == set(join.sources)]
        ready = triggered | {join.target for join in complete}
        names = ready - plan.deferred or ready
        triggered -= names
        for join in complete:
            if join.target in names:
                del arrived[join]
        for name in names:
            met |= leading_to[name]
            if name not in in_reach:  # it was deferred until these had run
                met |= {Edge(node.name, name, is_conditional=True) for node in step}
        due = [plan.nodes[name] for name in sorted(names)]
    return met | leading_to[END], step


def _routes_from(node: Node) -> Iterator[Edge]:
    declared = node.spec.ends
    for target in declared:
        yield Edge(node.name, target, True, declared[target] if isinstance(declared, dict) else "")
    for branch in node.branches:
        for choice, target in (branch.ends or {}).items():
            yield Edge(node.name, target, True, str(choice))


def _open_up(graph: Graph, name: str, inner: Graph) -> None:
    if len(inner.nodes) > 1 and inner.first_node() and inner.last_node():
        inner.trim_first_node()
        inner.trim_last_node()
        del graph.nodes[name]
        first, last = graph.extend(inner, prefix=name)
        assert first is not None and last is not None
        graph.edges = [
            edge.copy(
                source=last.id if edge.source == name else None,
                target=first.id if edge.target == name else None,
            )
            for edge in graph.edges
        ]
