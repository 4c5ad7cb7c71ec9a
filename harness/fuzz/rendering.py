"""A case as text: a line for each node and each call."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

from harness.fuzz.description import Case, Graph


def render(case: Case) -> str:
    calls = [
        f"call {index}: {call.kind} {_fields(call, 'kind')}".rstrip() for index, call in enumerate(case.calls)
    ]
    return "\n".join([f"case {_fields(case, 'graph', 'calls')}".rstrip(), *_lines(case.graph, ""), *calls])


def _lines(graph: Graph, indent: str) -> Iterator[str]:
    yield f"{indent}graph {_fields(graph, 'nodes')}"
    for name, node in graph.nodes.items():
        yield f"{indent}  {name}: {_fields(node, 'subgraph')}".rstrip()
        if node.subgraph:
            yield from _lines(node.subgraph, indent + "    ")


def _fields(part: Any, *hidden: str) -> str:
    fields = part.model_dump(exclude_defaults=True, exclude=set(hidden))
    return " ".join(f"{key}={value}" for key, value in fields.items()).replace("'", "")
