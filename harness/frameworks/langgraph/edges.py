"""The edges that a LangGraph graph declares, and those that a task takes."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from harness.formats.trace import ANY_NODE, END, nested_prefix

_EDGE_CHANNEL = "branch:to:"
_SEND_CHANNEL = "__pregel_tasks"


def declared(graph: Any, prefix: str = "") -> Iterator[list[str]]:
    """With those of its subgraphs, so that one that never runs still counts."""
    builder = getattr(graph, "builder", None)
    if builder is None:
        return
    pairs = [
        *sorted(builder.edges),
        *((one, to) for many, to in sorted(builder.waiting_edges) for one in many),
    ]
    for name in ("__start__", *builder.nodes):
        pairs += [(name, target) for target in _choices(builder, name)]
    yield from ([prefix + source, target] for source, target in dict.fromkeys(pairs) if source in graph.nodes)
    for name, node in graph.nodes.items():
        for subgraph in node.subgraphs:
            yield from declared(subgraph, nested_prefix(prefix + name))


def taken(graph: Any, task: Any) -> list[str]:
    """The end leaves no write, so it shows as a choice that led nowhere else."""
    builder = getattr(graph, "builder", None)
    if builder is None:
        return []
    fixed = {target for source, target in builder.edges if source == task.name}
    fixed |= {target for sources, target in builder.waiting_edges if task.name in sources}
    chosen = [value.node for channel, value in task.writes if channel == _SEND_CHANNEL]
    chosen += [
        channel.removeprefix(_EDGE_CHANNEL) for channel, _ in task.writes if channel.startswith(_EDGE_CHANNEL)
    ]
    for source, target in builder.edges:
        if source == task.name and target in chosen:
            chosen.remove(target)
    return sorted(fixed.union(chosen or ([END] if _choices(builder, task.name) else [])))


def routers(graph: Any) -> list[Any]:
    """The functions of its conditional edges, each as a Runnable."""
    branches = getattr(getattr(graph, "builder", None), "branches", {})
    return [branch.path for of_node in branches.values() for branch in of_node.values()]


def _choices(builder: Any, name: str) -> list[str]:
    """Where a node's routers and Commands say that they may lead."""
    targets = list(getattr(builder.nodes.get(name), "ends", None) or ())
    for branch in builder.branches.get(name, {}).values():
        targets += branch.ends.values() if branch.ends else [ANY_NODE]
    return targets
