"""Watching graphs run, in the same way on every engine.

The app's own calls, with their stream modes and callbacks, reach the engine unchanged.
"""

from __future__ import annotations

import functools
import sys
import threading
from asyncio import CancelledError
from collections.abc import AsyncIterator, Callable, Hashable, Iterator
from contextlib import aclosing, closing, contextmanager
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

from harness.capture import spawn_paths, tape
from harness.formats.trace import Event, Place, Run, Task
from harness.observe.events import EventReader
from harness.observe.history import Histories, thread_of
from harness.observe.run_tracer import RunTracer, active
from harness.patching import threads
from harness.patching.frames import is_app, outwards
from harness.patching.wrapping import Wrap
from harness.values.freeze import freeze
from harness.values.frozen import Frozen

_END = object()
_EDIT = "update_state"  # in place of an input

# In a thread that a node has started: that node's task.
_starting_task: ContextVar[tuple[Task, Place] | None] = ContextVar("starting_task", default=None)
# While the app waits for the next of `astream_events`: the runs that start for it.
_started: ContextVar[list[Run] | None] = ContextVar("started", default=None)


class Outline(NamedTuple):
    nodes: list[str]
    edges: list[list[str]]


class Observer:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.stores: list[Frozen] = []
        self.refused: list[tuple[Place, str]] = []
        self.borrowed: set[str] = set()
        self.faults: list[Exception] = []  # of the probes' own; the app may swallow them
        self._histories = Histories()
        self._starting = threading.Lock()
        self._strands: dict[str | None, dict[Hashable, int]] = {}  # of each task that has run a graph
        self.original_node: Callable[[str], str] = lambda node: node
        self.run_callers_live: Callable[[], None] = lambda: None

    def reset(self) -> None:
        """Forget the runs so far, so that the next run's checkpoints are numbered as the first one's were."""
        self.runs.clear()
        self._histories = Histories()

    def locate(self) -> Place:
        """Where the calling code is: in which task, and after how many of that task's graph runs."""
        runs, place = self._caller()
        return Place([*place.address, len(runs)], place.step, place.node, place.task)

    def begin(self, run: Run) -> Place:
        """Enter a run under the calling task, and say where that is."""
        self.run_callers_live()
        with self._starting:
            place = self.locate()
            # A lane tells apart what the app forks, and a thread what a library does.
            strands = self._strands.setdefault(place.task, {})
            run.spawn_path = spawn_paths.of(place)
            run.sequence_id = strands.setdefault((threading.get_ident(), *run.spawn_path), len(strands))
            self._caller()[0].append(run)
        return place

    @contextmanager
    def inside(self, task: Task, place: Place) -> Iterator[None]:
        """For an engine that does not publish which task is running."""
        token = _starting_task.set((task, place))
        try:
            yield
        finally:
            _starting_task.reset(token)

    def stored(self, put: Frozen) -> None:
        found = _current_task()
        (found[0].stores if found else self.stores).append(put)

    def noting_emits(self, write: Callable[[Any], None]) -> Callable[[Any], None]:
        """`write`, a run's stream writer, which may pass events on to its caller's."""

        def watched(event: Any) -> None:
            callers = [frame.f_code for frame in outwards(sys._getframe(1))]
            if watched.__code__ not in callers and (found := _current_task()):
                is_in_a_call = any(code.co_filename == tape.__file__ for code in callers)
                (found[0].calls_emit if is_in_a_call else found[0].emits).append(freeze(event))
            write(event)

        return watched

    def run_wrappers(self, engine: str, outline: Callable[[Any], Outline]) -> dict[str, Wrap]:
        """What a probe has to put around each of a graph's methods, by name, to have its runs traced."""
        threads.carry(_starting_task, _current_task)

        def start(graph: Any, /, input: Any, config: Any = None, **options: Any) -> RunTracer | None:
            outer = active.get()
            if outer is not None and outer.graph is graph and not outer.run.steps:
                return None  # `invoke` calling its own `stream`
            nodes, edges = outline(graph)
            run = Run(graph.get_name(), engine, nodes, freeze(input), edges=edges)
            if (started := _started.get()) is not None:
                started.append(run)
            watch = RunTracer(graph, run, self.begin(run), self._histories, self.original_node, self.faults)
            watch.thread = thread_of(graph, config) if outer is None else None
            return watch

        def wrap(wrapper: Callable[..., Any], original: Callable[..., Any]) -> Callable[..., Any]:
            return functools.wraps(original)(wrapper(original, start))

        wrappers = {
            "invoke": _invoke,
            "ainvoke": _ainvoke,
            "stream": _stream,
            "astream": _astream,
            "astream_events": _astream_events,
            "bulk_update_state": _edit,
            "abulk_update_state": _aedit,
        }
        return {name: functools.partial(wrap, wrapper) for name, wrapper in wrappers.items()}

    def _caller(self) -> tuple[list[Run], Place]:
        found = _current_task()
        return (found[0].runs, found[1]) if found else (self.runs, Place([]))


def _current_task() -> tuple[Task, Place] | None:
    watch = active.get()
    return (watch and watch.current_task()) or _starting_task.get()


Start = Callable[..., RunTracer | None]


@contextmanager
def _inside(watch: RunTracer | None) -> Iterator[None]:
    if watch is None:
        yield
        return
    token = active.set(watch)
    try:
        yield
    except Exception as error:
        watch.failed(error)
        raise
    finally:
        active.reset(token)


@contextmanager
def _handing_over(watch: RunTracer | None, event: Any) -> Iterator[None]:
    if watch is not None:
        watch.streamed(event)
    try:
        yield
    except (GeneratorExit, CancelledError):  # asyncio closes an abandoned stream with either
        if watch is not None:
            watch.left()
        raise


def _returned(watch: RunTracer | None, output: Any) -> Any:
    if watch is not None:
        watch.run.output = freeze(output)
    return output


def _read_thread(watch: RunTracer | None) -> None:
    if watch is not None and watch.thread:
        watch.run.thread = watch.histories.read(watch.graph, watch.thread)


async def _aread_thread(watch: RunTracer | None) -> None:
    if watch is not None and watch.thread:
        watch.run.thread = await watch.histories.aread(watch.graph, watch.thread)


def _invoke(original: Callable[..., Any], start: Start) -> Callable[..., Any]:
    def invoke(graph: Any, /, input: Any, *args: Any, **kwargs: Any) -> Any:
        with _inside(watch := start(graph, input, *args, **kwargs)):
            output = _returned(watch, original(graph, input, *args, **kwargs))
        _read_thread(watch)
        return output

    return invoke


def _ainvoke(original: Callable[..., Any], start: Start) -> Callable[..., Any]:
    async def ainvoke(graph: Any, /, input: Any, *args: Any, **kwargs: Any) -> Any:
        with _inside(watch := start(graph, input, *args, **kwargs)):
            output = _returned(watch, await original(graph, input, *args, **kwargs))
        await _aread_thread(watch)
        return output

    return ainvoke


def _edit(original: Callable[..., Any], start: Start) -> Callable[..., Any]:
    """An edit of a saved thread is traced as a run of no steps."""

    def edit(graph: Any, config: Any, *args: Any, **kwargs: Any) -> Any:
        edited = original(graph, config, *args, **kwargs)
        if thread_of(graph, config):
            _read_thread(start(graph, _EDIT, config))
        return edited

    return edit


def _aedit(original: Callable[..., Any], start: Start) -> Callable[..., Any]:
    async def aedit(graph: Any, config: Any, *args: Any, **kwargs: Any) -> Any:
        edited = await original(graph, config, *args, **kwargs)
        if thread_of(graph, config):
            await _aread_thread(start(graph, _EDIT, config))
        return edited

    return aedit


def _reading(watch: RunTracer | None, options: dict[str, Any], reader: FrameType) -> RunTracer | None:
    """How an engine or a chain reads a graph inside a node is its own business."""
    is_nested = active.get() is not None
    if watch is not None and _started.get() is None and (not is_nested or is_app(reader)):
        watch.reader = EventReader(options, "values" if is_nested else watch.graph.stream_mode)
    return watch


def _stream(original: Callable[..., Any], start: Start) -> Callable[..., Any]:
    def stream(graph: Any, /, input: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        watch = _reading(start(graph, input, *args, **kwargs), kwargs, sys._getframe(1))
        with closing(original(graph, input, *args, **kwargs)) as events:
            while True:
                with _inside(watch):  # not across the yield: the reader's code is outside the run
                    event = next(events, _END)
                if event is _END:
                    return _read_thread(watch)
                with _handing_over(watch, event):
                    yield event

    return stream


def _astream(original: Callable[..., Any], start: Start) -> Callable[..., Any]:
    async def astream(graph: Any, /, input: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        watch = _reading(start(graph, input, *args, **kwargs), kwargs, sys._getframe(1))
        async with aclosing(original(graph, input, *args, **kwargs)) as events:
            while True:
                with _inside(watch):
                    event = await anext(events, _END)
                if event is _END:
                    await _aread_thread(watch)
                    return
                with _handing_over(watch, event):
                    yield event

    return astream


def _astream_events(original: Callable[..., Any], _: Start) -> Callable[..., Any]:
    async def read(events: Any) -> AsyncIterator[Any]:
        reader, started, seen = EventReader({}, None), list[Run](), list[Event]()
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
                    yield event
        finally:
            if started:
                started[0].events = seen

    def astream_events(graph: Any, /, *args: Any, **kwargs: Any) -> Any:
        events = original(graph, *args, **kwargs)
        return read(events) if kwargs.get("version", "v2") in ("v1", "v2") else events

    return astream_events
