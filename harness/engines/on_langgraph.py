"""The probe for LangGraph. It is the only part of the harness that knows LangGraph's private names.

The public `values` stream will not do: it leaves out private keys, skips a step that only changes a
value in place, and asking for it would change the call that the app made.
"""

from __future__ import annotations

from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.pregel import Pregel
from langgraph.pregel._loop import PregelLoop
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore

from harness.engines.observer import Observer, TaskView, current_watch
from harness.trace import LANGGRAPH

_ERROR = "__error__"


def observe(observer: Observer) -> None:
    observer.watch_class(
        Pregel, LANGGRAPH, lambda graph: [name for name in graph.nodes if name != "__start__"]
    )
    tick, after_tick = PregelLoop.tick, PregelLoop.after_tick

    def watched_tick(loop: Any) -> bool:
        has_tasks = tick(loop)
        if has_tasks and (watch := current_watch()):
            keys, tasks = set(watch.graph.stream_channels_list), loop.tasks
            watch.tasks_due(loop.step, lambda: [_view(task, keys) for task in tasks.values()])
        return has_tasks

    def watched_after_tick(loop: Any) -> None:
        watch, step = current_watch(), loop.step
        if watch is None:
            return after_tick(loop)
        watch.about_to_commit()
        try:
            return after_tick(loop)
        finally:
            if loop.step > step:  # a pause after the step is raised once it is committed
                channels = ((key, loop.channels[key]) for key in watch.graph.stream_channels_list)
                watch.committed({key: channel.get() for key, channel in channels if channel.is_available()})

    PregelLoop.tick = watched_tick  # type: ignore[method-assign, assignment]
    PregelLoop.after_tick = watched_after_tick  # type: ignore[method-assign, assignment]


def keep_off_real_storage() -> None:
    """Give each graph an empty saver and store in memory in place of the user's own."""
    stand_ins: dict[int, tuple[Any, Any]] = {}  # the original is held so that its id stays taken
    construct = Pregel.__init__

    def construct_in_memory(graph: Any, **options: Any) -> None:
        for name, base, memory in (
            ("checkpointer", BaseCheckpointSaver, InMemorySaver),
            ("store", BaseStore, InMemoryStore),
        ):
            real = options.get(name)
            if isinstance(real, base) and not isinstance(real, memory):
                options[name] = stand_ins.setdefault(id(real), (real, memory()))[1]
        construct(graph, **options)

    Pregel.__init__ = construct_in_memory  # type: ignore[method-assign, assignment]


def is_graph(thing: Any) -> bool:
    return isinstance(thing, Pregel)


def callables(graph: Any) -> list[Any]:
    """What the graph's nodes and routers run."""
    branches = getattr(getattr(graph, "builder", None), "branches", {})
    routers = [router.path for routers in branches.values() for router in routers.values()]
    return [node.bound for node in graph.nodes.values()] + routers


def _view(task: Any, keys: set[str]) -> TaskView:
    # A triggered node's path is (PULL, name) and a Send's (PUSH, index, False). Any other is named whole.
    key = task.path[1] if len(task.path) <= 3 else f"~{task.path[1:]}"
    writes = list(task.writes)
    error = next((value for channel, value in writes if channel == _ERROR), None)
    return TaskView(key, task.name, task.input, [write for write in writes if write[0] in keys], error)
