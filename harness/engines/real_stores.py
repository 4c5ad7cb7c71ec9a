"""A store that outlives the process is part of the outside world: what it answers is recorded."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from contextvars import Context, copy_context
from typing import Any

from langgraph.store.base import Item, PutOp, SearchItem
from langgraph.store.base.batch import AsyncBatchedBaseStore

from harness.engines import stores
from harness.replay.recording import Call
from harness.replay.tape import Codec, Request, Tape
from harness.replay.unrecorded import unrecorded
from harness.values.freeze import freeze
from harness.values.frozen import Frozen
from harness.values.thaw import thaw

_ITEM_FIELDS = ("namespace", "key", "value", "created_at", "updated_at")


def record(store: Any, tape: Tape) -> None:
    def batch(ops: Iterable[Any]) -> list[Any]:
        with unrecorded(tape):
            answers = type(store).batch(store, ops := list(ops))
        return _through(tape, ops, answers)

    async def abatch(ops: Iterable[Any]) -> list[Any]:
        with unrecorded(tape):
            answers = await type(store).abatch(store, ops := list(ops))
        # The store's own task runs this, in the context that it was connected in.
        context = Context() if isinstance(store, AsyncBatchedBaseStore) else copy_context()
        return context.run(_through, tape, ops, answers)

    _redirect(store, batch, abatch)


def replay(store: Any, tape: Tape) -> None:
    def batch(ops: Iterable[Any]) -> list[Any]:
        return _through(tape, ops := list(ops), [None] * len(ops))

    async def abatch(ops: Iterable[Any]) -> list[Any]:
        return batch(ops)

    _redirect(store, batch, abatch)


def _redirect(store: Any, batch: Callable[..., Any], abatch: Callable[..., Any]) -> None:
    store.abatch = stores.watched(abatch)
    if not isinstance(store, AsyncBatchedBaseStore):  # its `batch` goes through `abatch`
        store.batch = stores.watched(batch)


def _through(tape: Tape, ops: list[Any], answers: list[Any]) -> list[Any]:
    """One call for each read, since a store groups them by timing. Writes are in the trace."""

    def read(op: Any, answer: Any) -> Any:
        arguments = {name: value for name, value in op._asdict().items() if name != "refresh_ttl"}
        name = f"store.{type(op).__name__.removesuffix('Op').lower()}"
        return tape.call(Request("function", name, {"args": freeze(arguments)}, _Items()), lambda: answer)

    return [
        None if isinstance(op, PutOp) else read(op, answer) for op, answer in zip(ops, answers, strict=True)
    ]


class _Items(Codec):
    def store(self, answer: Any) -> Frozen:
        return freeze(_as_data(answer))

    def answer(self, call: Call) -> Any:
        return _as_items(thaw(call.response))


def _as_data(answer: Any) -> Any:
    if isinstance(answer, Item):
        fields = (*_ITEM_FIELDS, "score") if isinstance(answer, SearchItem) else _ITEM_FIELDS
        return {name: getattr(answer, name) for name in fields}
    return [_as_data(one) for one in answer] if isinstance(answer, list) else answer


def _as_items(data: Any) -> Any:
    if isinstance(data, dict):
        return (SearchItem if "score" in data else Item)(**data)
    return [_as_items(one) for one in data] if isinstance(data, list) else data
