"""Keeping a replay away from the user's own saver and store."""

from __future__ import annotations

from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from agno_port import CompiledGraph

_KINDS: dict[str, tuple[type, type]] = {
    "checkpointer": (BaseCheckpointSaver, InMemorySaver),
    "store": (BaseStore, InMemoryStore),
}


def keep_off() -> None:
    """A graph of either engine that is given one gets an empty one in memory instead."""
    stand_ins: dict[int, tuple[Any, Any]] = {}  # the original is held so that its id stays taken

    def set_attribute(graph: Any, name: str, value: Any) -> None:
        if name in _KINDS:
            base, memory = _KINDS[name]
            if isinstance(value, base) and not isinstance(value, memory):
                value = stand_ins.setdefault(id(value), (value, memory()))[1]
        object.__setattr__(graph, name, value)

    for kind in (Pregel, CompiledGraph):
        kind.__setattr__ = set_attribute  # type: ignore[method-assign]
