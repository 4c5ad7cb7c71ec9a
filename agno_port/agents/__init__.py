"""The agent kit: a tool executor and registry, handoffs, a router and a pool. Names load on first use."""

from __future__ import annotations

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from agno_port.agents.executor import AgnoToolExecutor, to_tool_messages
    from agno_port.agents.handoff import Handoff, HandoffError, HandoffLoopError, HandoffState
    from agno_port.agents.handoff_queue import HandoffQueue
    from agno_port.agents.pool import AgentPool
    from agno_port.agents.registry import ToolRegistry
    from agno_port.agents.router import AdaptiveRouter
    from agno_port.agents.team import Team

_HOMES = {
    "AdaptiveRouter": "router",
    "AgentPool": "pool",
    "AgnoToolExecutor": "executor",
    "Handoff": "handoff",
    "HandoffError": "handoff",
    "HandoffLoopError": "handoff",
    "HandoffQueue": "handoff_queue",
    "HandoffState": "handoff",
    "Team": "team",
    "ToolRegistry": "registry",
    "to_tool_messages": "executor",
}

__all__ = [
    "AdaptiveRouter",
    "AgentPool",
    "AgnoToolExecutor",
    "Handoff",
    "HandoffError",
    "HandoffLoopError",
    "HandoffQueue",
    "HandoffState",
    "Team",
    "ToolRegistry",
    "to_tool_messages",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module '{__name__}' has no attribute '{name}'")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
