"""LangGraph's `ToolNode` fills in the arguments that our markers ask for."""

from __future__ import annotations

from typing import Any

from langgraph.prebuilt import tool_node

from agno_port.bridges.langgraph import compat
from agno_port.bridges.langgraph.partial_move import objects
from agno_port.prebuilt import injection

with compat.expecting_names():
    injection.InjectedState.__bases__ = (tool_node.InjectedState,)
    injection.InjectedStore.__bases__ = (tool_node.InjectedStore,)
    _is_their_marker: Any = tool_node._is_injection

# langgraph-prebuilt has its own releases, and the early ones have no such class.
_TheirRuntime: Any = getattr(tool_node, "ToolRuntime", None)


def _is_injection(annotation: Any, marker: Any) -> bool:
    is_ours = marker is _TheirRuntime and _is_their_marker(annotation, injection.ToolRuntime)
    return bool(is_ours or _is_their_marker(annotation, marker))


if _TheirRuntime is not None:
    # The other way round, since the tool checks that what it is given is of the class that it names.
    _TheirRuntime.__bases__ = (injection.ToolRuntime, *_TheirRuntime.__bases__)
    tool_node._is_injection = _is_injection  # type: ignore[assignment]

if _TheirRequest := getattr(tool_node, "ToolCallRequest", None):
    objects.pair(injection.ToolCallRequest, _TheirRequest)
