"""A store's methods, each of which is one operation given to `batch` or `abatch`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from typing import Any, TypedDict

from agno_port.compat.base_classes import VirtualBase
from agno_port.store.items import Item, SearchItem
from agno_port.store.operations import (
    Fields,
    GetOp,
    ListNamespacesOp,
    MatchCondition,
    Namespace,
    Op,
    PutOp,
    SearchOp,
)

_STORES_DEFAULT: Any = object()  # None is taken: it means that the item never expires


class InvalidNamespaceError(ValueError):
    """A namespace is empty, or has a label that a store does not take."""


class IndexConfig(TypedDict, total=False):
    """How a store embeds its values for a search by meaning."""

    dims: int
    embed: Any  # LangChain `Embeddings`, a "provider:model" name, or a function from texts to vectors
    fields: list[str] | None


class TTLConfig(TypedDict, total=False):
    """When a store's items expire."""

    refresh_on_read: bool
    omit_expired: bool
    default_ttl: float | None
    sweep_interval_minutes: int | None


class BaseStore(VirtualBase, ABC):
    """A subclass supplies `batch` and `abatch`, which give one result for each operation."""

    supports_ttl: bool = False
    ttl_config: TTLConfig | None = None

    @abstractmethod
    def batch(self, ops: Iterable[Op]) -> list[Any]: ...

    @abstractmethod
    async def abatch(self, ops: Iterable[Op]) -> list[Any]: ...

    def get(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        found: Item | None = self.batch([_get(self, namespace, key, refresh_ttl)])[0]
        return found

    async def aget(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        found: Item | None = (await self.abatch([_get(self, namespace, key, refresh_ttl)]))[0]
        return found

    def put(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any],
        index: Fields = None,
        *,
        ttl: float | None = _STORES_DEFAULT,
    ) -> None:
        self.batch([_put(self, namespace, key, value, index, ttl)])

    async def aput(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any],
        index: Fields = None,
        *,
        ttl: float | None = _STORES_DEFAULT,
    ) -> None:
        await self.abatch([_put(self, namespace, key, value, index, ttl)])

    def delete(self, namespace: Namespace, key: str) -> None:
        self.batch([PutOp(_checked(namespace), str(key), None)])

    async def adelete(self, namespace: Namespace, key: str) -> None:
        await self.abatch([PutOp(_checked(namespace), str(key), None)])

    def search(
        self,
        namespace_prefix: Namespace,
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        op = SearchOp(_checked(namespace_prefix), filter, limit, offset, query, _refreshes(self, refresh_ttl))
        found: list[SearchItem] = self.batch([op])[0]
        return found

    async def asearch(
        self,
        namespace_prefix: Namespace,
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        op = SearchOp(_checked(namespace_prefix), filter, limit, offset, query, _refreshes(self, refresh_ttl))
        found: list[SearchItem] = (await self.abatch([op]))[0]
        return found

    def list_namespaces(
        self,
        *,
        prefix: Namespace | None = None,
        suffix: Namespace | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Namespace]:
        op = ListNamespacesOp(_conditions(prefix, suffix), max_depth, limit, offset)
        found: list[Namespace] = self.batch([op])[0]
        return found

    async def alist_namespaces(
        self,
        *,
        prefix: Namespace | None = None,
        suffix: Namespace | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Namespace]:
        op = ListNamespacesOp(_conditions(prefix, suffix), max_depth, limit, offset)
        found: list[Namespace] = (await self.abatch([op]))[0]
        return found


def _get(store: BaseStore, namespace: Namespace, key: str, refresh_ttl: bool | None) -> GetOp:
    return GetOp(_checked(namespace), str(key), _refreshes(store, refresh_ttl))


def _put(store: BaseStore, namespace: Namespace, key: str, value: Any, index: Fields, ttl: Any) -> PutOp:
    if not namespace or _checked(namespace)[0] == "langgraph":
        raise InvalidNamespaceError(f"A namespace needs a first label other than 'langgraph': {namespace!r}")
    if ttl is _STORES_DEFAULT:
        ttl = store.ttl_config.get("default_ttl") if store.ttl_config else None
    elif ttl is not None and not store.supports_ttl:
        raise NotImplementedError(f"{type(store).__name__} keeps items for ever; leave out the ttl")
    return PutOp(namespace, str(key), value, index, ttl)


def _refreshes(store: BaseStore, asked: bool | None) -> bool:
    if asked is None:
        return store.ttl_config.get("refresh_on_read", True) if store.ttl_config else True
    return asked


def _conditions(prefix: Namespace | None, suffix: Namespace | None) -> tuple[MatchCondition, ...]:
    both = MatchCondition("prefix", _checked(prefix or ())), MatchCondition("suffix", _checked(suffix or ()))
    return tuple(condition for condition in both if condition.path)


def _checked(namespace: Namespace) -> Namespace:
    for label in namespace:
        if not isinstance(label, str) or not label or "." in label or "\0" in label:
            raise InvalidNamespaceError(
                f"A namespace's label must be text, not empty, with no '.' or NUL: {label!r} in {namespace!r}"
            )
    return namespace
