"""Watching what an app writes to its long-term store, which no state shows."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from langgraph.store.base import BaseStore
from langgraph.store.base.batch import AsyncBatchedBaseStore

from harness.engines.observer import Observer
from harness.values.freeze import freeze
from harness.values.frozen import TAG

_WRITING = ("put", "aput", "delete", "adelete")
_READING = ("get", "aget", "search", "asearch", "list_namespaces", "alist_namespaces")

_is_inside: ContextVar[bool] = ContextVar("inside_a_store_call", default=False)


def observe(observer: Observer) -> None:
    for cls in (BaseStore, AsyncBatchedBaseStore):
        for name in vars(cls).keys() & {*_WRITING, *_READING}:
            setattr(cls, name, _watched(observer, getattr(cls, name)))


def _watched(observer: Observer, method: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(method)

    @contextmanager
    def noting(args: Any, kwargs: Any) -> Iterator[None]:
        observer.on_graph_start()  # a tool that uses the store is part of the graph, so a replay runs it
        if method.__name__ in _WRITING and not _is_inside.get():
            given = signature.bind(*args, **kwargs).arguments
            put = {
                "namespace": list(given["namespace"]),
                "key": str(given["key"]),
                "value": given.get("value"),
            }
            for option in ("index", "ttl"):
                if option in given and given[option] is not signature.parameters[option].default:
                    put[option] = given[option]
            observer.stored({TAG: "stored", **freeze(put)})
        token = _is_inside.set(True)  # a sync method may call its async twin
        try:
            yield
        finally:
            _is_inside.reset(token)

    def call(*args: Any, **kwargs: Any) -> Any:
        with noting(args, kwargs):
            return method(*args, **kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        with noting(args, kwargs):
            return await method(*args, **kwargs)

    return functools.wraps(method)(acall if method.__name__.startswith("a") else call)
