"""LangGraph's classes. Where it has been uninstalled, each is a class that nothing is an instance of.

Its savers and stores are a package of their own, which a migrated app may keep.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any
from weakref import WeakSet

from harness.versions import has_langgraph, has_langgraph_storage

__all__ = [
    "AsyncBatchedBaseStore",
    "BaseCheckpointSaver",
    "BaseStore",
    "InMemorySaver",
    "InMemoryStore",
    "Pregel",
    "as_lent",
    "is_lent",
]

if TYPE_CHECKING or has_langgraph():
    from langgraph.pregel import Pregel
else:
    Pregel = type("Pregel", (), {})

if TYPE_CHECKING or has_langgraph_storage():
    from langgraph.checkpoint.base import BaseCheckpointSaver
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.store.base import BaseStore
    from langgraph.store.base.batch import AsyncBatchedBaseStore
    from langgraph.store.memory import InMemoryStore
else:
    AsyncBatchedBaseStore, BaseCheckpointSaver, BaseStore, InMemorySaver, InMemoryStore = (
        type("Absent", (), {}) for _ in range(5)
    )

_LENT: WeakSet[Any] = WeakSet()


def as_lent(storage: Any) -> Any:
    """Mark a saver or store that the judge brings, so that the app is not said to depend on it."""
    _LENT.add(storage)
    return storage


def is_lent(thing: Any) -> bool:
    return any(thing is one for one in _LENT)
