"""A cache for the results of nodes that have a `cache_policy`."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from agno_port.checkpoint.copying import saved_copy
from agno_port.namesakes import Namesake

__all__ = ["BaseCache", "InMemoryCache"]

_Key = tuple[tuple[str, ...], str]  # a namespace, and a key within it


class BaseCache(Namesake, ABC):
    """Each value that is set comes with its lifetime in seconds, or None."""

    @abstractmethod
    def get(self, keys: Iterable[_Key]) -> dict[_Key, Any]: ...

    @abstractmethod
    def set(self, pairs: Mapping[_Key, tuple[Any, int | None]]) -> None: ...

    @abstractmethod
    def clear(self, namespaces: Iterable[tuple[str, ...]] | None = None) -> None: ...

    async def aget(self, keys: Iterable[_Key]) -> dict[_Key, Any]:
        return self.get(keys)

    async def aset(self, pairs: Mapping[_Key, tuple[Any, int | None]]) -> None:
        self.set(pairs)

    async def aclear(self, namespaces: Iterable[tuple[str, ...]] | None = None) -> None:
        self.clear(namespaces)


class InMemoryCache(BaseCache):
    def __init__(self) -> None:
        self._entries: dict[_Key, tuple[Any, float]] = {}

    def get(self, keys: Iterable[_Key]) -> dict[_Key, Any]:
        now = time.monotonic()
        found = ((key, self._entries.get(key)) for key in keys)
        return {key: saved_copy(entry[0]) for key, entry in found if entry and now < entry[1]}

    def set(self, pairs: Mapping[_Key, tuple[Any, int | None]]) -> None:
        for key, (value, ttl) in pairs.items():
            self._entries[key] = (saved_copy(value), float("inf") if ttl is None else time.monotonic() + ttl)

    def clear(self, namespaces: Iterable[tuple[str, ...]] | None = None) -> None:
        doomed = None if namespaces is None else list(namespaces)
        self._entries = {
            k: v for k, v in self._entries.copy().items() if doomed is not None and k[0] not in doomed
        }
