"""Our own stores, treated as LangGraph's are, so that one recording serves both."""

from __future__ import annotations

import functools
from collections.abc import Callable, Iterable
from typing import Any

from agno_port.store import BaseStore, InMemoryStore, Item, PutOp, SearchItem
from agno_port.store.items import fields_of
from harness.engines.stores import watched
from harness.engines.subclasses import on_subclasses
from harness.replay.recording import Call
from harness.replay.tape import Codec, Request, Tape
from harness.replay.unrecorded import unrecorded
from harness.values.freeze import freeze
from harness.values.frozen import Frozen
from harness.values.thaw import thaw

_METHODS = ("put", "delete", "get", "search", "list_namespaces")


def observe() -> None:
    """Report their writes to whoever `stores.observe` reports to."""

    def watch_batches(cls: Any) -> None:
        for name in vars(cls).keys() & {"batch", "abatch"}:
            setattr(cls, name, _watched_batch(getattr(cls, name)))

    for name in (*_METHODS, *(f"a{name}" for name in _METHODS)):
        setattr(BaseStore, name, watched(getattr(BaseStore, name)))
    on_subclasses(BaseStore, watch_batches)


def _watched_batch(method: Callable[..., Any]) -> Callable[..., Any]:
    @watched
    def put(namespace: Any, key: Any, value: Any = None, index: Any = None, ttl: Any = None) -> None:
        """Being called is what reports the write."""

    def reported(ops: Iterable[Any]) -> list[Any]:
        for op in (listed := list(ops)):
            if isinstance(op, PutOp):  # `watched` itself reports LangGraph's
                put(*op)
        return listed

    inner = watched(method)

    def batch(store: Any, ops: Iterable[Any]) -> Any:
        return inner(store, reported(ops))

    async def abatch(store: Any, ops: Iterable[Any]) -> Any:
        return await inner(store, reported(ops))

    return functools.wraps(method)(abatch if method.__name__.startswith("a") else batch)


def redirect(tape: Tape, *, is_live: bool) -> None:
    """An app's own kind of store may outlive the process: reads are recorded, and a replay avoids it."""

    def batch(store: Any, ops: list[Any]) -> list[Any]:
        with unrecorded(tape):
            answers = type(store).batch(store, ops) if is_live else [None] * len(ops)
        return [_through(tape, *pair) for pair in zip(ops, answers, strict=True)]

    async def abatch(store: Any, ops: list[Any]) -> list[Any]:
        with unrecorded(tape):
            answers = await type(store).abatch(store, ops) if is_live else [None] * len(ops)
        return [_through(tape, *pair) for pair in zip(ops, answers, strict=True)]

    def create(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        store: Any = object.__new__(cls)
        if not issubclass(cls, InMemoryStore):
            store.batch, store.abatch = (functools.partial(_watched_batch(f), store) for f in (batch, abatch))
        return store

    BaseStore.__new__ = staticmethod(create)  # type: ignore[assignment, method-assign]


def _through(tape: Tape, op: Any, answer: Any) -> Any:
    if type(op).__name__ == "PutOp":  # it is in the trace
        return None
    arguments = {name: value for name, value in op._asdict().items() if name != "refresh_ttl"}
    name = f"store.{type(op).__name__.removesuffix('Op').lower()}"
    return tape.call(Request("function", name, {"args": freeze(arguments)}, _Items()), lambda: answer)


class _Items(Codec):
    def store(self, answer: Any) -> Frozen:
        return freeze(_as_data(answer))

    def answer(self, call: Call) -> Any:
        return _as_items(thaw(call.response))


def _as_data(answer: Any) -> Any:
    if isinstance(answer, Item):
        return fields_of(answer) | ({"score": answer.score} if isinstance(answer, SearchItem) else {})
    return list(map(_as_data, answer)) if isinstance(answer, list) else answer


def _as_items(data: Any) -> Any:
    if isinstance(data, dict):
        return (SearchItem if "score" in data else Item)(**data)
    return list(map(_as_items, data)) if isinstance(data, list) else data
