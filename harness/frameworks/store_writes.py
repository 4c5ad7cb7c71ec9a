"""Watching what an app writes to its long-term store, which no state shows."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any

from agno_port.store import BaseStore
from harness.frameworks.langgraph import classes
from harness.observe.observer import Observer
from harness.patching.wrapping import on_subclasses
from harness.values.freeze import freeze
from harness.values.frozen import TAG

BASES = (BaseStore, classes.BaseStore)

_WRITING = ("put", "aput", "delete", "adelete")
_READING = ("get", "aget", "search", "asearch", "list_namespaces", "alist_namespaces")

_is_inside: ContextVar[bool] = ContextVar("inside_a_store_call", default=False)
_observers: list[Observer] = []


def observe(observer: Observer) -> None:
    def watch(cls: Any, names: Iterable[str]) -> None:
        for name in vars(cls).keys() & names:
            setattr(cls, name, watched(getattr(cls, name)))

    _observers.append(observer)
    for cls in (*BASES, classes.AsyncBatchedBaseStore):
        watch(cls, (*_WRITING, *_READING))
    for base in BASES:
        on_subclasses(base, lambda cls: watch(cls, ("batch", "abatch")))


def is_put(operation: Any) -> bool:
    """By name, since each engine has a class of its own."""
    return any(base.__name__ == "PutOp" for base in type(operation).__mro__)


def watched(method: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(method)

    @contextmanager
    def noting(args: Any, kwargs: Any, caller: FrameType) -> Iterator[inspect.BoundArguments]:
        call = signature.bind(*args, **kwargs)
        # A store may pass a call on to its async twin, or to a task of its own.
        is_passed_on = _is_inside.get() or caller.f_globals.get("__name__", "").startswith("langgraph.store")
        for observer in () if is_passed_on else _observers:
            observer.on_graph_start()  # a tool that uses the store is part of the graph, so a replay runs it
            for put in _writes(method.__name__, call):
                observer.stored({TAG: "stored", **freeze(put)})
        token = _is_inside.set(True)
        try:
            yield call
        finally:
            _is_inside.reset(token)

    def call(*args: Any, **kwargs: Any) -> Any:
        with noting(args, kwargs, sys._getframe(1)) as given:
            return method(*given.args, **given.kwargs)

    async def acall(*args: Any, **kwargs: Any) -> Any:
        with noting(args, kwargs, sys._getframe(1)) as given:
            return await method(*given.args, **given.kwargs)

    return functools.wraps(method)(acall if method.__name__.startswith("a") else call)


def _writes(method: str, call: inspect.BoundArguments) -> Iterator[dict[str, Any]]:
    given = call.arguments
    if method in _WRITING:
        defaults = call.signature.parameters
        yield _write({name: value for name, value in given.items() if value is not defaults[name].default})
    elif method.endswith("batch"):
        name = list(given)[-1]
        given[name] = list(given[name])  # it may be a generator
        for put in filter(is_put, given[name]):
            yield _write({name: value for name, value in put._asdict().items() if value is not None})


def _write(given: dict[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {name: given[name] for name in ("index", "ttl") if name in given}
    return {
        "namespace": list(given["namespace"]),
        "key": str(given["key"]),
        "value": given.get("value"),
        **options,
    }
