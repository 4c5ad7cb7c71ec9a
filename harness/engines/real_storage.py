"""Keeping a replay away from the user's own savers and stores."""

from __future__ import annotations

import inspect
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore


def keep_off() -> None:
    """From now on each new saver or store keeps its class, but reads and writes an empty one in memory.

    The object itself is redirected, since the app uses it directly too: to seed it, or to delete a thread.
    """
    saver_methods = [name for name, _ in inspect.getmembers(BaseCheckpointSaver, inspect.isfunction)]
    _redirect(
        BaseCheckpointSaver, InMemorySaver, [n for n in saver_methods if not n.startswith(("_", "with_"))]
    )
    _redirect(BaseStore, InMemoryStore, ["batch", "abatch"])  # every other method goes through these


def _redirect(base: Any, in_memory: type, methods: list[str]) -> None:
    def create(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        instance: Any = object.__new__(cls)
        if not issubclass(cls, in_memory):
            stand_in = in_memory()
            for name in methods:
                setattr(instance, name, getattr(stand_in, name))
        return instance

    base.__new__ = staticmethod(create)
