"""A cache for the results of nodes that have a `cache_policy`."""

from __future__ import annotations

import time
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any

from agno_port.checkpoint.codec.plain import from_plain, plain_value
from agno_port.compat.base_classes import VirtualBase

__all__ = ["BaseCache", "InMemoryCache"]

_Key = tuple[tuple[str, ...], str]  # a namespace, and a key within it


class BaseCache(VirtualBase, ABC):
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
    """It keeps the values that a saver would, and shares no part of them with a run."""

    def __init__(self) -> None:
        self._entries: dict[_Key, tuple[Any, float]] = {}

    def get(self, keys: Iterable[_Key]) -> dict[_Key, Any]:
        now, found = time.monotonic(), {}
        for key in keys:
            if (entry := self._entries.get(key)) and now < entry[1]:
                found[key] = from_plain(entry[0])
            elif entry:
                self._entries.pop(key, None)
        return found

    def set(self, pairs: Mapping[_Key, tuple[Any, int | None]]) -> None:
        for key, (value, ttl) in pairs.items():
            kept = plain_value(value, "/".join(key[0][-1:]), "for the cache")
            self._entries[key] = (kept, float("inf") if ttl is None else time.monotonic() + ttl)

    def clear(self, namespaces: Iterable[tuple[str, ...]] | None = None) -> None:
        doomed = None if namespaces is None else list(namespaces)
        self._entries = {
            k: v for k, v in self._entries.copy().items() if doomed is not None and k[0] not in doomed
        }
