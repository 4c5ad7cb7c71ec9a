"""The probe for LangGraph, which works through LangGraph's private names.

The public `values` stream will not do: it leaves out private keys, skips a step that only changes a
value in place, and asking for it would change the call that the app made.
"""

from __future__ import annotations

from typing import Any

from harness.formats.trace import ENTRY, INTERRUPT, LANGGRAPH
from harness.frameworks import names
from harness.frameworks.langgraph import edges
from harness.frameworks.langgraph.classes import Pregel
from harness.observe.observer import Observer, Outline
from harness.observe.run_tracer import TaskView, current_tracer, is_call
from harness.versions import has_langgraph

if has_langgraph():
    from langgraph.errors import GraphBubbleUp, GraphInterrupt
    from langgraph.pregel._loop import PregelLoop

_ERROR = "__error__"
_RUNTIME = "__pregel_runtime"
_NOT_OUTPUT = (INTERRUPT, _ERROR, "__resume__")

names.register_frames(
    names.Frames(
        ("langgraph.pregel",), ("langgraph.channels",), (("langgraph.graph.state", "_coerce_state"),)
    )
)


def observe(observer: Observer) -> None:
    if not has_langgraph():
        return

    def outline(graph: Any) -> Outline:
        return Outline([name for name in graph.nodes if name != ENTRY], list(edges.declared(graph)))

    observer.watch_class(Pregel, LANGGRAPH, outline)
    tick, after_tick, leave = PregelLoop.tick, PregelLoop.after_tick, PregelLoop._suppress_interrupt

    def watched_tick(loop: Any) -> bool:
        if (watch := current_tracer()) and not watch.run.steps:
            runtime = loop.config["configurable"][_RUNTIME]
            writer = observer.noting_emits(runtime.stream_writer)
            loop.config["configurable"][_RUNTIME] = runtime.override(stream_writer=writer)
        has_tasks = tick(loop)
        if has_tasks and watch:
            keys, tasks = set(watch.graph.stream_channels_list), loop.tasks
            watch.tasks_due(
                loop.step,
                lambda: [
                    _view(loop, task, watch.graph, keys)
                    for task in list(tasks.values())
                    if not is_call(task.path)
                ],
            )
        return has_tasks

    def watched_after_tick(loop: Any) -> None:
        watch, step = current_tracer(), loop.step
        if watch is None:
            return after_tick(loop)
        watch.about_to_commit()
        try:
            return after_tick(loop)
        finally:
            if loop.step > step:  # a pause after the step is raised once it is committed
                channels = ((key, loop.channels[key]) for key in watch.graph.stream_channels_list)
                watch.committed({key: channel.get() for key, channel in channels if channel.is_available()})

    def watched_leaving(loop: Any, kind: Any, error: Any, traceback: Any) -> Any:
        if isinstance(error, GraphInterrupt) and (watch := current_tracer()):
            watch.paused()
        return leave(loop, kind, error, traceback)

    PregelLoop._suppress_interrupt = watched_leaving  # type: ignore[method-assign, assignment]
    PregelLoop.tick = watched_tick  # type: ignore[method-assign, assignment]
    PregelLoop.after_tick = watched_after_tick  # type: ignore[method-assign, assignment]


def is_graph(thing: Any) -> bool:
    return isinstance(thing, Pregel)


def context_schema(graph: Any) -> Any:
    return graph.context_schema


def callables(graph: Any) -> list[Any]:
    """What the graph's nodes and routers run."""
    branches = getattr(getattr(graph, "builder", None), "branches", {})
    routers = [router.path for routers in branches.values() for router in routers.values()]
    return [node.bound for node in graph.nodes.values()] + routers


def _view(loop: Any, task: Any, graph: Any, keys: set[str]) -> TaskView:
    writes = list(task.writes)
    error = next((value for channel, value in writes if channel == _ERROR), None)
    # Saved questions stay pending after they are answered, so only an unfinished task's count.
    pending = loop.checkpoint_pending_writes
    own = [(channel, value) for owner, channel, value in pending if owner == task.id]
    is_asking = all(channel in _NOT_OUTPUT for channel, _ in own)
    asks = [question for channel, value in own if channel == INTERRUPT and is_asking for question in value]
    written = [write for write in writes if write[0] in keys]
    error = None if isinstance(error, GraphBubbleUp) else error  # a pause or a handoff is no failure
    return TaskView(task.path, task.name, task.input, written, error, asks, lambda: edges.taken(graph, task))
