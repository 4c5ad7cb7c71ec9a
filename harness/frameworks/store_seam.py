"""A store that outlives the process is part of the outside world: what it answers is recorded."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable
from contextvars import Context, copy_context
from typing import Any

import agno_port.store
from harness.capture.tape import Codec, Request, Tape
from harness.capture.unrecorded import unrecorded
from harness.formats.recording import Call
from harness.frameworks import store_writes
from harness.frameworks.langgraph import classes as theirs
from harness.frameworks.langgraph.classes import AsyncBatchedBaseStore
from harness.values.freeze import freeze
from harness.values.frozen import Frozen
from harness.values.thaw import thaw

_ITEM_FIELDS = ("namespace", "key", "value", "created_at", "updated_at")


def record(store: Any, tape: Tape) -> None:
    def batch(ops: Iterable[Any]) -> list[Any]:
        with unrecorded(tape):
            answers = type(store).batch(store, ops := list(ops))
        return _through(tape, store, ops, answers)

    async def abatch(ops: Iterable[Any]) -> list[Any]:
        with unrecorded(tape):
            answers = await type(store).abatch(store, ops := list(ops))
        # The store's own task runs this, in the context that it was connected in.
        context = Context() if isinstance(store, AsyncBatchedBaseStore) else copy_context()
        return context.run(_through, tape, store, ops, answers)

    _redirect(store, batch, abatch)


def replay(store: Any, tape: Tape) -> None:
    def batch(ops: Iterable[Any]) -> list[Any]:
        return _through(tape, store, ops := list(ops), [None] * len(ops))

    async def abatch(ops: Iterable[Any]) -> list[Any]:
        return batch(ops)

    _redirect(store, batch, abatch)


def _redirect(store: Any, batch: Callable[..., Any], abatch: Callable[..., Any]) -> None:
    store.abatch = store_writes.watched(abatch)
    if not isinstance(store, AsyncBatchedBaseStore):  # its `batch` goes through `abatch`
        store.batch = store_writes.watched(batch)


def _through(tape: Tape, store: Any, ops: list[Any], answers: list[Any]) -> list[Any]:
    """One call for each read, since a store groups them by timing. Writes are in the trace."""
    items = _Items(
        sys.modules["langgraph.store.base"] if isinstance(store, theirs.BaseStore) else agno_port.store
    )

    def read(op: Any, answer: Any) -> Any:
        arguments = {name: value for name, value in op._asdict().items() if name != "refresh_ttl"}
        name = f"store.{type(op).__name__.removesuffix('Op').lower()}"
        return tape.call(Request("function", name, {"args": freeze(arguments)}, items), lambda: answer)

    return [
        None if store_writes.is_put(op) else read(op, answer) for op, answer in zip(ops, answers, strict=True)
    ]


class _Items(Codec):
    """Stored as plain data, so that a recording serves a store of either engine."""

    def __init__(self, classes: Any) -> None:
        self._classes = classes  # the module that has the store's `Item` and `SearchItem`

    def store(self, answer: Any) -> Frozen:
        return freeze(_as_data(answer))

    def answer(self, call: Call) -> Any:
        return self._as_items(thaw(call.response))

    def _as_items(self, data: Any) -> Any:
        if isinstance(data, dict):
            return (self._classes.SearchItem if "score" in data else self._classes.Item)(**data)
        return [self._as_items(one) for one in data] if isinstance(data, list) else data


def _as_data(answer: Any) -> Any:
    if hasattr(answer, "created_at"):
        fields = (*_ITEM_FIELDS, "score") if hasattr(answer, "score") else _ITEM_FIELDS
        return {name: getattr(answer, name) for name in fields}
    return [_as_data(one) for one in answer] if isinstance(answer, list) else answer
