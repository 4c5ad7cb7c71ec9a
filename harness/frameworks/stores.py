"""Long-term stores, which LangGraph and our engine have with the same interface.

No state shows what an app writes to its store, so the probe notes each write in the trace. A store that
outlives the process is also part of the outside world. Each read from it is a call, which a live run records
and a replay answers, and in a replay its writes go nowhere. Every method of a store ends in `batch` or
`abatch`, so those two are redirected.
"""

from __future__ import annotations

import functools
import inspect
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from contextvars import Context, ContextVar, copy_context
from types import FrameType
from typing import Any, NamedTuple

from harness.capture.tape import Codec, Request, Tape
from harness.formats.recording import Call
from harness.frameworks import connections
from harness.frameworks.names import LANGGRAPH_STORES
from harness.frameworks.protocol import Store
from harness.observe.observer import Observer
from harness.patching.registry import on_undo, patch
from harness.patching.wrapping import on_subclasses
from harness.values.freeze import freeze
from harness.values.frozen import TAG, Frozen
from harness.values.thaw import thaw

_WRITING = ("put", "aput", "delete", "adelete")
_READING = ("get", "aget", "search", "asearch", "list_namespaces", "alist_namespaces")
_ITEM_FIELDS = ("namespace", "key", "value", "created_at", "updated_at")

_is_inside: ContextVar[bool] = ContextVar("inside_a_store_call", default=False)
_observers: list[Observer] = []


class StoreClasses(NamedTuple):
    """One framework's classes."""

    base: type
    in_memory: type
    item: type
    search_item: type
    batching: tuple[type, ...] = ()  # bases of the stores that hand every call to an asyncio task of theirs


def observe(classes: StoreClasses, observer: Observer) -> None:
    def watch(cls: type, methods: Iterable[str]) -> None:
        for name in vars(cls).keys() & methods:
            patch(cls, name, _watched(getattr(cls, name)))

    if observer not in _observers:
        _observers.append(observer)
        on_undo(lambda: _observers.remove(observer))
    for cls in (classes.base, *classes.batching):
        watch(cls, (*_WRITING, *_READING))
    on_subclasses(classes.base, lambda cls: watch(cls, ("batch", "abatch")))


def record(classes: StoreClasses, tape: Tape) -> None:
    def redirect(store: Store) -> None:
        def batch(ops: Iterable[Any]) -> list[Any]:
            with tape.unrecorded():
                answers = type(store).batch(store, ops := list(ops))
            return _as_calls(tape, classes, ops, answers)

        async def abatch(ops: Iterable[Any]) -> list[Any]:
            with tape.unrecorded():
                answers = await type(store).abatch(store, ops := list(ops))
            # The store's own task runs this, in the context that it was connected in.
            context = Context() if isinstance(store, classes.batching) else copy_context()
            return context.run(_as_calls, tape, classes, ops, answers)

        _redirect(store, classes, batch, abatch)

    connections.on_lasting_instances(classes.base, classes.in_memory, redirect)
    connections.leave_unrecorded(classes.base, tape)


def replay(classes: StoreClasses, tape: Tape) -> None:
    def batch(ops: Iterable[Any]) -> list[Any]:
        return _as_calls(tape, classes, ops := list(ops), None)

    async def abatch(ops: Iterable[Any]) -> list[Any]:
        return batch(ops)

    def start_batching(store: Store, options: dict[str, Any]) -> None:
        for base in classes.batching:
            if isinstance(store, base):
                vars(base)["__init__"](store)

    connections.on_lasting_instances(
        classes.base, classes.in_memory, lambda store: _redirect(store, classes, batch, abatch)
    )
    connections.skip(classes.base, start_batching)


def share(classes: StoreClasses, tape: Tape, *, is_live: bool) -> None:
    """Make the reads of stores in memory calls too."""
    _redirect_class(classes.in_memory, classes, tape, is_live=is_live)


def record_each_run(classes: StoreClasses, tape: Tape) -> None:
    """For a process with many runs, which share every store."""

    def unbatched(name: str, batched: Callable[..., Any]) -> Callable[..., Any]:
        """The store's own task belongs to no run, so a run has to ask the store itself."""

        @functools.wraps(batched)
        async def read(*args: Any, **kwargs: Any) -> Any:
            return await (getattr(classes.base, name) if tape.locate().task else batched)(*args, **kwargs)

        return read

    on_subclasses(classes.base, lambda cls: _redirect_class(cls, classes, tape, is_live=True))
    connections.leave_unrecorded(classes.base, tape)
    for cls, name in itertools.product(classes.batching, _READING):
        if name.startswith("a"):
            patch(cls, name, unbatched(name, getattr(cls, name)))


def _redirect_class(cls: Any, classes: StoreClasses, tape: Tape, *, is_live: bool) -> None:
    """One of these methods may call the other. The inner call is then part of an unrecorded one."""

    def batch(store: Store, ops: Iterable[Any]) -> list[Any]:
        ops = list(ops)
        with tape.unrecorded() if is_live else nullcontext():
            answers = originals["batch"](store, ops) if is_live else None
        calls = _as_calls(tape, classes, ops, answers)
        return calls if answers is None else answers

    async def abatch(store: Store, ops: Iterable[Any]) -> list[Any]:
        ops = list(ops)
        with tape.unrecorded() if is_live else nullcontext():
            answers = await originals["abatch"](store, ops) if is_live else None
        calls = _as_calls(tape, classes, ops, answers)
        return calls if answers is None else answers

    originals = {name: vars(cls)[name] for name in vars(cls).keys() & {"batch", "abatch"}}
    for method in (method for method in (batch, abatch) if method.__name__ in originals):
        patch(cls, method.__name__, method)


def _redirect(
    store: Store, classes: StoreClasses, batch: Callable[..., Any], abatch: Callable[..., Any]
) -> None:
    store.abatch = _watched(abatch)
    if not isinstance(store, classes.batching):  # its `batch` goes through `abatch`
        store.batch = _watched(batch)


def _as_calls(tape: Tape, classes: StoreClasses, ops: list[Any], answers: list[Any] | None) -> list[Any]:
    """One call for each read, since a store groups them by timing. Writes are in the trace.

    Without `answers`, the store has not been asked.
    """

    def read(op: Any, answer: Any) -> Any:
        arguments = {name: value for name, value in op._asdict().items() if name != "refresh_ttl"}
        name = f"store.{type(op).__name__.removesuffix('Op').lower()}"
        request = Request(
            "function", name, {"args": freeze(arguments)}, _Items(classes), can_run=bool(answers)
        )
        return tape.call(request, lambda: answer)

    pairs = zip(ops, answers or [None] * len(ops), strict=True)
    return [None if _is_put(op) else read(op, answer) for op, answer in pairs]


class _Items(Codec):
    """Stored as plain data, so that a recording serves a store of either framework."""

    def __init__(self, classes: StoreClasses) -> None:
        self._classes = classes

    def store(self, answer: Any) -> Frozen:
        return freeze(_as_data(answer))

    def answer(self, call: Call) -> Any:
        return self._as_items(thaw(call.response))

    def _as_items(self, data: Any) -> Any:
        if isinstance(data, dict):
            return (self._classes.search_item if "score" in data else self._classes.item)(**data)
        return [self._as_items(one) for one in data] if isinstance(data, list) else data


def _as_data(answer: Any) -> Any:
    if hasattr(answer, "created_at"):
        fields = (*_ITEM_FIELDS, "score") if hasattr(answer, "score") else _ITEM_FIELDS
        return {name: getattr(answer, name) for name in fields}
    return [_as_data(one) for one in answer] if isinstance(answer, list) else answer


def _is_put(operation: Any) -> bool:
    """By name, since each framework has a class of its own."""
    return any(base.__name__ == "PutOp" for base in type(operation).__mro__)


def _watched(method: Callable[..., Any]) -> Callable[..., Any]:
    signature = inspect.signature(method)

    @contextmanager
    def noting(args: Any, kwargs: Any, caller: FrameType) -> Iterator[inspect.BoundArguments]:
        call = signature.bind(*args, **kwargs)
        # A store may pass a call on to its async twin, or to a task of its own.
        is_passed_on = _is_inside.get() or caller.f_globals.get("__name__", "").startswith(LANGGRAPH_STORES)
        for observer in () if is_passed_on else _observers:
            observer.run_callers_live()  # a tool that uses the store is part of the graph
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
        for put in filter(_is_put, given[name]):
            yield _write({name: value for name, value in put._asdict().items() if value is not None})


def _write(given: dict[str, Any]) -> dict[str, Any]:
    options: dict[str, Any] = {name: given[name] for name in ("index", "ttl") if name in given}
    return {
        "namespace": list(given["namespace"]),
        "key": str(given["key"]),
        "value": given.get("value"),
        **options,
    }
