"""The probe for LangGraph, which works through LangGraph's private names.

The public `values` stream will not do: it leaves out private keys, skips a step that only changes a
value in place, and asking for it would change the call that the app made.
"""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

from harness.formats.trace import ENTRY, INTERRUPT, LANGGRAPH
from harness.frameworks.langgraph import edges, origins, raced_saves
from harness.frameworks.langgraph.classes import Pregel
from harness.observe import task_calls
from harness.observe.observer import GraphShape, Observer
from harness.observe.run_tracer import TaskView, current_tracer, is_call
from harness.patching.registry import patch
from harness.patching.wrapping import Wrap
from harness.versions import has_langgraph

if has_langgraph():
    from langgraph.errors import GraphBubbleUp, GraphInterrupt
    from langgraph.pregel import _runner
    from langgraph.pregel._loop import PregelLoop

_ERROR = "__error__"
_PREVIOUS = "__previous__"
_RUNTIME = "__pregel_runtime"
_NOT_OUTPUT = (INTERRUPT, _ERROR, "__resume__")


def wrap_runs(wraps: Mapping[str, Wrap]) -> None:
    for name, wrap in wraps.items():
        patch(Pregel, name, wrap(getattr(Pregel, name)))


def wrap_task_calls(wrap: Wrap) -> None:
    for name in ("_call", "_acall"):
        patch(_runner, name, wrap(getattr(_runner, name)))


def observe(observer: Observer) -> None:
    def shape_of(graph: Any) -> GraphShape:
        nodes = [name for name in graph.nodes if name != ENTRY]
        return GraphShape(nodes, list(edges.declared(graph)), origins.of(graph))

    wrap_runs(observer.run_wrappers(LANGGRAPH, shape_of))
    tick, after_tick, leave = PregelLoop.tick, PregelLoop.after_tick, PregelLoop._suppress_interrupt

    def watched_tick(loop: Any) -> bool:
        if (tracer := current_tracer()) and not tracer.run.steps:
            runtime = loop.config["configurable"][_RUNTIME]
            writer = observer.noting_emits(runtime.stream_writer)
            loop.config["configurable"][_RUNTIME] = runtime.override(stream_writer=writer)
        has_tasks = tick(loop)
        if has_tasks and tracer:
            keys, tasks = set(_keys_of(tracer.graph)), loop.tasks
            tracer.tasks_due(
                loop.step,
                lambda: [
                    _view(loop, task, tracer.graph, keys)
                    for task in list(tasks.values())
                    if not is_call(task.path)
                ],
            )
        return has_tasks

    def watched_after_tick(loop: Any) -> None:
        tracer, step = current_tracer(), loop.step
        if tracer is None:
            return after_tick(loop)
        tracer.about_to_commit()
        try:
            return after_tick(loop)
        finally:
            if loop.step > step:  # a pause after the step is raised once it is committed
                channels = ((key, loop.channels[key]) for key in _keys_of(tracer.graph))
                tracer.committed({key: channel.get() for key, channel in channels if channel.is_available()})

    def watched_leaving(loop: Any, kind: Any, error: Any, traceback: Any) -> Any:
        if isinstance(error, GraphInterrupt) and (tracer := current_tracer()):
            tracer.paused()
        return leave(loop, kind, error, traceback)

    patch(PregelLoop, "_suppress_interrupt", watched_leaving)
    patch(PregelLoop, "tick", watched_tick)
    patch(PregelLoop, "after_tick", watched_after_tick)
    wrap_task_calls(lambda start: functools.partial(task_calls.watched, observer, start))
    edges.watch()
    origins.watch()
    if not observer.is_live:
        raced_saves.save_before_each_step()


def _keys_of(graph: Any) -> list[str]:
    """An entrypoint streams its result, but not what it saves for its next run."""
    return [*graph.stream_channels_list, *(graph.channels.keys() & {_PREVIOUS})]


def _view(loop: Any, task: Any, graph: Any, keys: set[str]) -> TaskView:
    writes = list(task.writes)
    error = next((value for channel, value in writes if channel == _ERROR), None)
    # Saved interrupts stay pending after they are resumed, so only an unfinished task's count.
    pending = loop.checkpoint_pending_writes
    own = [(channel, value) for owner, channel, value in pending if owner == task.id]
    is_waiting = all(channel in _NOT_OUTPUT for channel, _ in own)
    interrupts = [one for channel, value in own if channel == INTERRUPT and is_waiting for one in value]
    written = [write for write in writes if write[0] in keys]
    error = None if isinstance(error, GraphBubbleUp) else error  # a pause or a handoff is no failure
    return TaskView(
        task.path, task.name, task.input, written, error, interrupts, lambda: edges.taken(graph, task)
    )
