"""The probe for our own engine: an observer for the engine's hook, which passes each report to the tracer."""

from __future__ import annotations

import functools
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from harness.formats.trace import AGNO_PORT
from harness.formats.workflow_trace import EXPORTED
from harness.frameworks import saved_threads
from harness.frameworks.graph_runner import is_lent
from harness.frameworks.names import LANGGRAPH_PACKAGE, package_of
from harness.observe import task_calls
from harness.observe.observer import GraphShape, Observer
from harness.observe.run_tracer import TaskView, current_tracer
from harness.patching.registry import on_undo
from harness.patching.wrapping import Wrap, when_imported, wrap_method
from harness.values.freeze import freeze

if TYPE_CHECKING:
    from agno_port import CompiledGraph
    from agno_port.observing import DueStep


def observe(observer: Observer) -> None:
    from agno_port import observing

    observing.count_as_bystander(f"{package_of(__name__)}.")
    wraps = observer.run_wrappers(AGNO_PORT, lambda graph: _shape_of(observer, graph))
    on_undo(observing.wrap_graph_methods(wraps))
    on_undo(observing.wrap_task_calls(lambda start: functools.partial(task_calls.watched, observer, start)))
    previous = observing.set_observer(_Probe(observer))
    on_undo(lambda: observing.set_observer(previous))
    saved_threads.watch_deletions(observer, observing.saver_base(), "prune")
    when_imported(observing.SQLITE_SAVER_MODULE, _watch_opening)


def _watch_opening(module: Any) -> None:
    def open_(original: Any, saver: Any, /, conn: Any, **options: Any) -> None:
        original(saver, conn, **options)
        saved_threads.opened_on(saver, conn)

    wrap_method(module.SqliteSaver, "__init__", open_)


def export_wrappers(observer: Observer) -> dict[str, Wrap]:
    """For the methods of an `ExportTarget`. Agno drives its runs, so they pass through none of a graph's."""
    return observer.run_wrappers(EXPORTED, lambda export: _shape_of(observer, export.graph))


def borrowed_name(thing: object) -> str | None:
    """The full name of a function, or of an object's class, if that is LangGraph's code."""
    named: Any = thing if hasattr(thing, "__qualname__") else type(thing)
    is_borrowed = package_of(named.__module__) == LANGGRAPH_PACKAGE
    return f"{named.__module__}.{named.__qualname__}" if is_borrowed else None


class _Probe:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def tasks_due(self, step: DueStep) -> None:
        if (tracer := current_tracer()) is None:
            return
        run = tracer.run
        if not run.steps:
            step.wrap_stream_writer(self._observer.noting_emits)
            run.is_workflow_stream = step.is_workflow_stream
            run.is_workflow_node = step.is_workflow_node
            run.bookkeeping = list(step.bookkeeping_keys)
            run.defaults = {key: freeze(value) for key, value in step.managed_defaults.items()}
        for key, value in step.filled_in_defaults().items():
            if key not in run.defaults:
                run.defaults[key] = freeze(value)
        tracer.tasks_due(step.number, lambda: [TaskView(**task._asdict()) for task in step.tasks()])

    def about_to_commit(self) -> None:
        if tracer := current_tracer():
            tracer.about_to_commit()

    def committed(self, values: Mapping[str, Any]) -> None:
        if tracer := current_tracer():
            tracer.committed(values)

    def paused(self) -> None:
        if tracer := current_tracer():
            tracer.paused()

    def stage_starts(self, overlap_plan: str) -> Callable[[str, bool], None] | None:
        if (use := self._observer.overlap) is None or (tracer := current_tracer()) is None:
            return None
        if overlap_plan not in use.plans:
            use.plans.append(overlap_plan)
        return tracer.stage_starts(self._observer.early_tasks)

    def stage_discarded(self, entry: str, problem: str) -> None:
        if self._observer.overlap is not None:
            self._observer.overlap.discarded.append([entry, problem])

    def refused(self, feature: str) -> None:
        self._observer.refused.append((self._observer.locate(), feature))


def _shape_of(observer: Observer, graph: CompiledGraph) -> GraphShape:
    """It also notes the LangGraph code that the graph still runs."""
    from agno_port import observing

    storage = [one for one in (graph.checkpointer, graph.store) if not is_lent(one)]
    # A saver in memory may stand for the app's.
    storage = [kind if borrowed_name(kind := saved_threads.class_behind(one)) else one for one in storage]
    parts = (*observing.callables(graph), *observing.reducers(graph), *storage, graph.cache)
    observer.borrowed.update(filter(None, map(borrowed_name, parts)))
    return GraphShape(observing.node_names(graph), [])
