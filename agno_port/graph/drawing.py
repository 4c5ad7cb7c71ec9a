"""A plan as a LangChain `Graph`, for `get_graph().draw_mermaid()`."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from langchain_core.runnables.graph import Graph

from agno_port.control import END, START
from agno_port.graph.plan import Node, Plan
from agno_port.graph.subgraphs import subgraph_of

Edge = tuple[str, str, bool, str | None]  # source, target, whether it is conditional, its label


def drawable(plan: Plan, pause_before: Any, pause_after: Any, xray: int | bool) -> Graph:
    graph = Graph()
    graph.add_node(None, START)
    for name, node in plan.nodes.items():
        metadata = dict(node.spec.metadata or {}) | ({"defer": True} if node.spec.defer else {})
        if pauses := [
            when for when, names in (("before", pause_before), ("after", pause_after)) if name in names
        ]:
            metadata["__interrupt"] = ",".join(pauses)
        graph.add_node(None, name, metadata=metadata or None)
    edges = _reachable_edges(plan)
    if any(target == END for _, target, _, _ in edges):
        graph.add_node(None, END)
    drawn = set()
    for source, target, is_conditional, label in sorted(edges, key=_order):
        if (source, target) not in drawn:
            drawn.add((source, target))
            graph.add_edge(
                graph.nodes[source], graph.nodes[target], None if label == target else label, is_conditional
            )
    if xray:
        for name, node in plan.nodes.items():
            if (inner := subgraph_of(node)) is not None:
                _open_up(graph, name, inner.get_graph(xray=xray if xray is True else xray - 1))
    return graph


def _order(edge: Edge) -> Any:
    is_dead_end = edge[1] == END and not edge[2]
    return (is_dead_end, *edge[:3], edge[3] or "")


def _reachable_edges(plan: Plan) -> set[Edge]:
    edges: set[Edge] = set()
    reached = [plan.entry]
    for node in reached:
        # A node that leads nowhere that can be told ends the run.
        leaving = set(_edges_from(node)) or {(node.name, END, False, None)}
        edges |= leaving
        targets = (plan.nodes.get(target) for _, target, _, _ in leaving)
        reached += {target: None for target in targets if target is not None and target not in reached}
    return edges


def _edges_from(node: Node) -> Iterator[Edge]:
    for target in (*node.next, *(join.target for join in node.joins)):
        yield node.name, target, False, None
    declared = node.spec.ends
    for target in declared:
        yield node.name, target, True, declared[target] if isinstance(declared, dict) else None
    for branch in node.branches:
        for choice, target in (branch.ends or {}).items():
            yield node.name, target, True, str(choice)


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
