"""The probe for our own engine, which knows nothing of being watched."""

from __future__ import annotations

import inspect
from typing import Any

from agno_port import dialect, observing
from agno_port.compiled import CompiledGraph
from agno_port.errors import UnsupportedFeatureError
from agno_port.runtime.machine import Machine
from agno_port.runtime.run import Run
from agno_port.runtime.task import Task
from agno_port.workflow.managed_run import ManagedRun
from agno_port.workflow.state import BOOKKEEPING, AgnoState
from harness.formats import trace
from harness.formats.trace import AGNO_PORT
from harness.formats.workflow_trace import EXPORTED
from harness.frameworks import names
from harness.frameworks.agno_port.exports import ExportTarget
from harness.frameworks.langgraph.classes import is_lent
from harness.observe.observer import Observer, Outline
from harness.observe.run_tracer import TaskView, current_tracer
from harness.values.freeze import freeze

_BUILDER = (inspect.getmodule(observing.BUILDING_STATE).__name__, observing.BUILDING_STATE.co_name)
names.register_frames(names.Frames((observing.RUNTIME_PACKAGE,), (observing.REDUCING_MODULE,), (_BUILDER,)))


def observe(observer: Observer) -> None:
    def outline(graph: CompiledGraph) -> Outline:
        observer.borrowed.update(_borrowed(graph))
        return Outline(list(graph._plan.nodes), [])

    observer.watch_class(CompiledGraph, AGNO_PORT, outline)
    observer.watch_class(ExportTarget, EXPORTED, lambda export: outline(export.graph))
    next_step, pause, commit = Run.next_step, Run.pause, Machine.commit
    refuse = UnsupportedFeatureError.__init__

    def watched_next_step(run: Run) -> list[Task] | None:
        unfinished = next_step(run)
        if unfinished is not None and (watch := current_tracer()):
            tasks = run.machine.tasks
            if not watch.run.steps:
                run.stream_writer = observer.noting_emits(run.stream_writer)
                _note_state_class(watch.run, run)
            _note_defaults(watch.run, run)
            watch.tasks_due(run.machine.step, lambda: [_view(task) for task in tasks])
        return unfinished

    def watched_commit(machine: Machine, reduced: Any = None) -> dict[str, Any]:
        watch = current_tracer()
        if watch is None:
            return commit(machine, reduced)
        watch.about_to_commit()
        changes = commit(machine, reduced)
        watch.committed(machine.values)
        return changes

    def watched_pause(run: Run, interruption: Exception) -> None:
        if watch := current_tracer():
            watch.paused()
        pause(run, interruption)

    def watched_refusal(error: UnsupportedFeatureError, feature: str) -> None:
        refuse(error, feature)
        observer.refused.append((observer.locate(), feature))  # the app may swallow the exception

    Run.pause = watched_pause  # type: ignore[method-assign, assignment]
    Run.next_step = watched_next_step  # type: ignore[method-assign, assignment]
    Machine.commit = watched_commit  # type: ignore[method-assign, assignment]
    UnsupportedFeatureError.__init__ = watched_refusal  # type: ignore[method-assign, assignment]


def is_graph(thing: Any) -> bool:
    return isinstance(thing, CompiledGraph)


def context_schema(graph: Any) -> Any:
    return graph._plan.context_schema


def callables(graph: Any) -> list[Any]:
    """What the graph's nodes and routers run."""
    nodes = (graph._plan.entry, *graph._plan.nodes.values())
    return [step.action.source for node in nodes for step in (node, *node.branches)]


def _note_state_class(traced: trace.Run, run: Run) -> None:
    if isinstance(run.plan.state_schema, type) and issubclass(run.plan.state_schema, AgnoState):
        traced.bookkeeping = list(BOOKKEEPING)
    if isinstance(run, ManagedRun):
        traced.defaults = {key: freeze(value) for key, value in run.keeper.defaults.items()}


def _note_defaults(traced: trace.Run, run: Run) -> None:
    """What a node's dataclass or model has filled in for keys that the state lacks."""
    for task in run.machine.tasks:
        if task.node.reader.model and task.send_index is None and task.node is not run.plan.entry:
            for key in task.node.reader.keys:
                if key not in run.machine.values and key not in traced.defaults and hasattr(task.input, key):
                    traced.defaults[key] = freeze(getattr(task.input, key))


def _view(task: Task) -> TaskView:
    is_signal = isinstance(task.error, dialect.current().bubble_ups)  # a pause or a handoff is no failure
    asks = task.error.args[0] if isinstance(task.error, dialect.current().interrupts) else ()
    error = None if is_signal else task.error
    return TaskView(task.path, task.node.name, task.input, task.writes, error, asks)


def _borrowed(graph: CompiledGraph) -> set[str]:
    """The LangGraph code that the graph still runs."""
    reducers = [getattr(channel, "reducer", None) for channel in graph._plan.channels.values()]
    storage = [one for one in (graph.checkpointer, graph.store) if not is_lent(one)]
    things = (*callables(graph), *reducers, *storage, graph.cache)
    named: Any = (thing if hasattr(thing, "__qualname__") else type(thing) for thing in things)
    return {
        f"{thing.__module__}.{thing.__qualname__}"
        for thing in named
        if str(thing.__module__).partition(".")[0] == "langgraph"
    }
