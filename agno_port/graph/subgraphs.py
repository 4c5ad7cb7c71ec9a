"""Finding the graph that a node runs, so that its saved state can be reached from the parent's."""

from __future__ import annotations

import contextlib
import inspect
from collections.abc import Iterator
from types import CodeType
from typing import Any

from agno_port.graph.actions import is_runnable
from agno_port.graph.plan import Node


def subgraph_of(node: Node) -> Any:
    """The first saved graph that the node is, or that its function mentions; None if there is none."""
    if node.subgraph is Node.NOT_SEARCHED:
        node.subgraph = _search(node.action.source)
    return node.subgraph


def _search(source: Any) -> Any:
    candidates, seen = [source, *_mentioned_by(source)], set()
    for candidate in candidates:
        if id(candidate) in seen or not is_runnable(candidate):
            continue
        seen.add(id(candidate))
        if hasattr(type(candidate), "get_state"):
            if getattr(candidate, "checkpointer", None) is not False:
                return candidate
        else:
            parts = vars(candidate)
            candidates += [*getattr(candidate, "steps", ()), parts.get("bound")]
            candidates += _mentioned_by(parts.get("func") or parts.get("afunc"))
    return None


def _mentioned_by(function: Any) -> Iterator[Any]:
    """Its closure, the globals it names, and those attributes of them that it names."""
    function = getattr(function, "__func__", function)
    function = getattr(function, "__wrapped__", function)
    if not inspect.isfunction(function):
        return
    names = list(names_in(function.__code__))
    values = []
    for cell in function.__closure__ or ():
        with contextlib.suppress(ValueError):  # not assigned yet
            values.append(cell.cell_contents)
    values += [function.__globals__[name] for name in names if name in function.__globals__]
    for value in values:
        yield getattr(value, "__self__", value) if inspect.ismethod(value) else value
        if not is_runnable(value):
            # Looked up statically, so that no property of the app's runs.
            yield from (inspect.getattr_static(value, name, None) for name in names)


def names_in(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from names_in(constant)
