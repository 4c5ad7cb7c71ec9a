"""LangGraph's classes. Where it has been uninstalled, each is a class that nothing is an instance of.

Its savers and stores are a package of their own, which a migrated app may keep.
"""

from __future__ import annotations

from typing import TYPE_CHECKING

from harness.versions import has_langgraph, has_langgraph_storage

__all__ = [
    "AsyncBatchedBaseStore",
    "BaseCache",
    "BaseCheckpointSaver",
    "BaseStore",
    "Command",
    "InMemoryCache",
    "InMemorySaver",
    "InMemoryStore",
    "Item",
    "Pregel",
    "SearchItem",
    "StateGraph",
]


def _absent(count: int) -> list[type]:
    return [type("Absent", (), {}) for _ in range(count)]


if TYPE_CHECKING or has_langgraph():
    from langgraph.cache.base import BaseCache
    from langgraph.cache.memory import InMemoryCache
    from langgraph.graph import StateGraph
    from langgraph.pregel import Pregel
    from langgraph.types import Command
else:
    BaseCache, Command, InMemoryCache, Pregel, StateGraph = _absent(5)

if TYPE_CHECKING or has_langgraph_storage():
    from langgraph.checkpoint.base import BaseCheckpointSaver
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.store.base import BaseStore, Item, SearchItem
    from langgraph.store.base.batch import AsyncBatchedBaseStore
    from langgraph.store.memory import InMemoryStore
else:
    BaseCheckpointSaver, InMemorySaver = _absent(2)
    AsyncBatchedBaseStore, BaseStore, InMemoryStore, Item, SearchItem = _absent(5)
