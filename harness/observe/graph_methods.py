"""The wrappers around a graph's public methods, which are the same on LangGraph and on our engine.

Each call that starts a run gets a `RunTracer`, which is the active one while the framework's code runs, so
that the probe finds it. The wrapper adds what only the caller sees: the output, the streamed events, and
afterwards the saved thread. The app's own arguments, with their stream modes and callbacks, pass unchanged.
"""

from __future__ import annotations

import asyncio
import functools
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import aclosing, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from harness.capture.order import moments
from harness.formats.trace import Event, Run
from harness.observe.events import EventReader
from harness.observe.history import thread_of
from harness.observe.run_tracer import RunTracer, active
from harness.patching import method_hooks
from harness.patching.frames import callers, is_app, is_judge_code
from harness.patching.method_hooks import Arguments, Method, MethodScope
from harness.patching.wrapping import Wrap

_END = object()
_EDIT = "update_state"  # in place of an input

# While the app waits for the next of `astream_events`: the runs that start for it.
_started: ContextVar[list[Run] | None] = ContextVar("started", default=None)


class Edit(NamedTuple):
    """An edit that is under way. A probe adds the edges that it takes."""

    graph: Any  # a subgraph, once the edit has been passed on to it
    config: Any  # as the app gave it
    edges: list[list[str]]


editing: ContextVar[Edit | None] = ContextVar("editing", default=None)

NewTracer = Callable[[Any, Any, Any], RunTracer | None]  # from a graph, its input and its config


def wrappers(new_tracer: NewTracer) -> dict[str, Wrap]:
    """By the method's name. Its kind is not looked up, since another library may have wrapped it already."""

    def start(graph: Any, /, input: Any, config: Any = None, **options: Any) -> RunTracer | None:
        outer = active.get()
        if outer is not None and outer.graph is graph and not outer.run.steps:
            return None  # `invoke` calling its own `stream`
        if (tracer := new_tracer(graph, input, config)) is None:
            return None
        if (started := _started.get()) is not None:
            started.append(tracer.run)
        tracer.thread = thread_of(graph, config) if outer is None else None
        return tracer

    def begin_invoke(graph: Any, given: Arguments) -> MethodScope | None:
        tracer = start(graph, *given.args, **given.kwargs)
        return _Invoke(tracer) if tracer else None

    def begin_stream(graph: Any, given: Arguments, *, is_sync: bool = False) -> MethodScope | None:
        if (tracer := start(graph, *given.args, **given.kwargs)) is None:
            return None
        # How a framework or a chain reads a graph inside a node is its own business.
        is_nested = active.get() is not None
        outside = (frame for frame in callers() if not is_judge_code(frame.f_code.co_filename))
        if _started.get() is None and (not is_nested or is_app(next(outside))):
            tracer.reader = EventReader(given.kwargs, "values" if is_nested else graph.stream_mode)
        return _Stream(tracer, is_sync=is_sync)

    def begin_edit(graph: Any, given: Arguments) -> MethodScope | None:
        config = given.args[0] if given.args else given.kwargs.get("config")
        edit = outer._replace(graph=graph) if (outer := editing.get()) else Edit(graph, config, [])
        return _Edit(edit, lambda: start(graph, _EDIT, config) if thread_of(graph, config) else None)

    return {
        "invoke": functools.partial(method_hooks.as_function, begin_invoke),
        "ainvoke": functools.partial(method_hooks.as_coroutine, begin_invoke),
        "stream": functools.partial(method_hooks.as_generator, functools.partial(begin_stream, is_sync=True)),
        "astream": functools.partial(method_hooks.as_async_generator, begin_stream),
        "bulk_update_state": functools.partial(method_hooks.as_function, begin_edit),
        "abulk_update_state": functools.partial(method_hooks.as_coroutine, begin_edit),
        "astream_events": _reading_callback_events,
    }


class _Traced(MethodScope):
    def __init__(self, tracer: RunTracer, *, is_sync: bool = False) -> None:
        self._tracer, self._is_sync = tracer, is_sync

    @contextmanager
    def inside(self) -> Iterator[None]:
        self._tracer.order.entered()
        token = active.set(self._tracer)
        try:
            yield
        except Exception as error:
            self._tracer.failed(error)
            raise
        except asyncio.CancelledError:
            self.abandoned()
            raise
        finally:
            active.reset(token)

    def abandoned(self) -> None:
        self._tracer.abandoned()

    def end(self, error: BaseException | None) -> None:
        self._tracer.order.end(is_whole=error is None)
        if isinstance(error, GeneratorExit | asyncio.CancelledError):
            self._tracer.left(is_awaited=self._is_sync)

    def after(self) -> None:
        self._tracer.read_thread()

    async def after_async(self) -> None:
        await self._tracer.aread_thread()


class _Invoke(_Traced):
    def on_result(self, item: Any) -> None:
        self._tracer.returned(item)


class _Stream(_Traced):
    def on_result(self, item: Any) -> None:
        self._tracer.streamed(item)


class _Edit(MethodScope):
    """An edit of a saved thread is traced afterwards, as a run of no steps."""

    def __init__(self, edit: Edit, start: Callable[[], RunTracer | None]) -> None:
        self._edit, self._new_tracer = edit, start

    @contextmanager
    def inside(self) -> Iterator[None]:
        token = editing.set(self._edit)
        try:
            yield
        finally:
            editing.reset(token)

    def _start(self) -> RunTracer | None:
        if tracer := self._new_tracer():
            tracer.run.edit_edges = self._edit.edges
        return tracer

    def after(self) -> None:
        if tracer := self._start():
            tracer.read_thread()

    async def after_async(self) -> None:
        if tracer := self._start():
            await tracer.aread_thread()


def _reading_callback_events(original: Method) -> Method:
    """`astream_events` starts its run through `astream`. That run gets the events that the app reads here."""

    async def read(events: Any) -> AsyncIterator[Any]:
        reader, started, seen = EventReader({}, None), list[Run](), list[Event]()
        reading = moments.Reading()
        try:
            async with aclosing(events):
                while True:
                    token = _started.set(started)
                    try:
                        event: Any = await anext(events, _END)
                    finally:
                        _started.reset(token)
                    if event is _END:
                        return
                    seen += reader.read_callback(event)
                    reading.next(is_racing=True)
                    yield event
        finally:
            reading.end()
            if started:
                started[0].events = seen

    @functools.wraps(original)
    def astream_events(graph: Any, /, *args: Any, **kwargs: Any) -> Any:
        events = original(graph, *args, **kwargs)
        return read(events) if gives_plain_events(kwargs) else events

    return astream_events


def gives_plain_events(options: Mapping[str, Any]) -> bool:
    """Whether `astream_events` gives an async generator. A later version gives an object of its own."""
    return options.get("version", "v2") in ("v1", "v2")
