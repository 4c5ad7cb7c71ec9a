"""Watching graphs run, in the same way on every engine.

A probe reports three moments of each step: its tasks are due, their writes are about to apply, and
the state is committed. Values are frozen at those moments, while no node is running. The app's own
calls, with their stream modes and callbacks, reach the engine unchanged.
"""

from __future__ import annotations

import functools
from asyncio import CancelledError
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from contextlib import aclosing, closing, contextmanager
from contextvars import ContextVar
from typing import Any, NamedTuple

from langchain_core.runnables.config import var_child_runnable_config

from harness.trace import Place, Run, Step, Task, nested_prefix
from harness.values.failures import describe
from harness.values.freeze import freeze
from harness.values.frozen import TAG, Digests, Frozen
from harness.values.ids import canonical

_END = object()
_INTERRUPT = "__interrupt__"


class TaskView(NamedTuple):
    """A task as its engine holds it now."""

    key: str | int  # its node's name, or its position among the step's Sends
    node: str
    input: Any
    writes: Sequence[tuple[str, Any]]
    error: BaseException | None


Peek = Callable[[], list[TaskView]]


class Watch:
    """One run in progress."""

    def __init__(self, graph: Any, run: Run, address: list[int], prefix: str) -> None:
        self.graph = graph
        self.run = run
        self._address = address
        self._prefix = prefix
        self._peek: Peek = list
        self._positions: dict[str | int, int] = {}

    def tasks_due(self, number: int, peek: Peek) -> None:
        self._peek, self._positions = peek, {}
        self.run.steps.append(Step(number, []))
        self._tasks()

    def about_to_commit(self) -> None:
        for task, view in self._tasks():
            task.writes = _freeze_writes(view.writes)
            task.error = view.error and describe(view.error)

    def committed(self, state: Mapping[str, Any]) -> None:
        self.run.steps[-1].state = freeze(dict(state))

    def failed(self, error: BaseException) -> None:
        self.run.error = describe(error)
        if self.run.steps and self.run.steps[-1].state is None:
            # Only the task whose error ended the run: how far its siblings got is down to timing.
            for task, view in self._tasks():
                if view.error is error:
                    task.error = self.run.error

    def streamed(self, event: Any) -> None:
        """A stream has no output, but where `invoke` would return an interrupt, it yields one."""
        data = event[-1] if type(event) is tuple and event else event
        if type(data) is dict and _INTERRUPT in data:
            pauses = [*(self.run.output or {}).get(_INTERRUPT, ()), *map(freeze, data[_INTERRUPT])]
            # Parallel tasks pause in any order.
            self.run.output = {_INTERRUPT: sorted(pauses, key=lambda pause: Digests().of(canonical(pause)))}

    def left(self) -> None:
        """The reader stops, perhaps on the update of a task whose step is not committed yet."""
        if self.run.steps and self.run.steps[-1].state is None and len(self._positions) == 1:
            for task, view in self._tasks():
                task.writes = _freeze_writes(view.writes)

    def current_task(self) -> tuple[Task, Place] | None:
        """The task that the calling code runs in. Both engines publish its path in the config."""
        path = (var_child_runnable_config.get() or {}).get("metadata", {}).get("langgraph_path", ())
        position = self._positions.get(path[1]) if len(path) > 1 and isinstance(path[1], (str, int)) else None
        if position is None:
            return None
        step = self.run.steps[-1]
        task = step.tasks[position]
        return task, Place(
            [*self._address, len(self.run.steps) - 1, position], step.number, self._prefix + task.node
        )

    def _tasks(self) -> list[tuple[Task, TaskView]]:
        tasks = self.run.steps[-1].tasks
        # Sends after triggered nodes, as their writes apply.
        views = sorted(self._peek(), key=lambda view: (isinstance(view.key, int), view.key))
        for view in views:
            if view.key not in self._positions:
                self._positions[view.key] = len(tasks)
                # What the task of step 0 is given is the run's input, which the trace has already.
                tasks.append(Task(view.node, None if view.node == "__start__" else freeze(view.input)))
        return [(tasks[self._positions[view.key]], view) for view in views]


_watch: ContextVar[Watch | None] = ContextVar("watch", default=None)


def current_watch() -> Watch | None:
    return _watch.get()


class Observer:
    def __init__(self) -> None:
        self.runs: list[Run] = []
        self.refused: list[tuple[Place, str]] = []
        self.borrowed: set[str] = set()
        self.on_graph_start: Callable[[], None] = lambda: None

    def locate(self) -> Place:
        """Where the calling code is: in which task, and after how many of that task's graph runs."""
        runs, place = self._caller()
        return Place([*place.address, len(runs)], place.step, place.node)

    def watch_class(self, cls: Any, engine: str, nodes_of: Callable[[Any], list[str]]) -> None:
        """Record each run of a graph of class `cls`."""

        def start(graph: Any, input: Any) -> Watch | None:
            outer = _watch.get()
            if outer is not None and outer.graph is graph and not outer.run.steps:
                return None  # `invoke` calling its own `stream`
            self.on_graph_start()
            runs, caller = self._caller()
            run = Run(graph.get_name(), engine, nodes_of(graph), freeze(input))
            prefix = "" if caller.node is None else nested_prefix(caller.node)
            watch = Watch(graph, run, [*caller.address, len(runs)], prefix)
            runs.append(run)
            return watch

        for name, wrap in {
            "invoke": _invoke,
            "ainvoke": _ainvoke,
            "stream": _stream,
            "astream": _astream,
        }.items():
            original = getattr(cls, name)
            setattr(cls, name, functools.wraps(original)(wrap(original, start)))

    def _caller(self) -> tuple[list[Run], Place]:
        watch = _watch.get()
        found = watch and watch.current_task()
        return (found[0].runs, found[1]) if found else (self.runs, Place([]))


Start = Callable[[Any, Any], Watch | None]


@contextmanager
def _inside(watch: Watch | None) -> Iterator[None]:
    if watch is None:
        yield
        return
    token = _watch.set(watch)
    try:
        yield
    except Exception as error:
        watch.failed(error)
        raise
    finally:
        _watch.reset(token)


@contextmanager
def _handing_over(watch: Watch | None, event: Any) -> Iterator[None]:
    if watch is not None:
        watch.streamed(event)
    try:
        yield
    except (GeneratorExit, CancelledError):  # asyncio closes an abandoned stream with either
        if watch is not None:
            watch.left()
        raise


def _returned(watch: Watch | None, output: Any) -> Any:
    if watch is not None:
        watch.run.output = freeze(output)
    return output


def _invoke(original: Callable[..., Any], start: Start) -> Callable[..., Any]:
    def invoke(graph: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
        with _inside(watch := start(graph, input)):
            return _returned(watch, original(graph, input, *args, **kwargs))

    return invoke


def _ainvoke(original: Callable[..., Any], start: Start) -> Callable[..., Any]:
    async def ainvoke(graph: Any, input: Any, *args: Any, **kwargs: Any) -> Any:
        with _inside(watch := start(graph, input)):
            return _returned(watch, await original(graph, input, *args, **kwargs))

    return ainvoke


def _stream(original: Callable[..., Any], start: Start) -> Callable[..., Any]:
    def stream(graph: Any, input: Any, *args: Any, **kwargs: Any) -> Iterator[Any]:
        watch = start(graph, input)
        with closing(original(graph, input, *args, **kwargs)) as events:
            while True:
                with _inside(watch):  # not across the yield: the reader's code is outside the run
                    event = next(events, _END)
                if event is _END:
                    return
                with _handing_over(watch, event):
                    yield event

    return stream


def _astream(original: Callable[..., Any], start: Start) -> Callable[..., Any]:
    async def astream(graph: Any, input: Any, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        watch = start(graph, input)
        async with aclosing(original(graph, input, *args, **kwargs)) as events:
            while True:
                with _inside(watch):
                    event = await anext(events, _END)
                if event is _END:
                    return
                with _handing_over(watch, event):
                    yield event

    return astream


def _freeze_writes(writes: Sequence[tuple[str, Any]]) -> Frozen:
    by_key: dict[str, list[Frozen]] = {}
    for key, value in writes:
        by_key.setdefault(key, []).append(freeze(value))
    return {
        key: values[0] if len(values) == 1 else {TAG: "writes", "items": values}
        for key, values in by_key.items()
    }
