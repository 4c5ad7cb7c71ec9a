"""What the judge needs to know of an export. Private: nothing here is for apps."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agno_port.bridges.agno import driving
from agno_port.bridges.agno.values import result_in
from agno_port.bridges.agno.workflow import ExportedWorkflow
from agno_port.compiled import CompiledGraph

__all__ = ["answer", "graph_of", "result_in", "start_arguments", "watching"]


def graph_of(workflow: Any) -> CompiledGraph | None:
    """None unless it is an export. With a db, a run may use a copy whose saver is the session's."""
    return workflow.source.graph if isinstance(workflow, ExportedWorkflow) else None


@contextmanager
def watching(watcher: driving.Watcher) -> Iterator[None]:
    """`watcher(run)` is entered before each root `Run` of an export begins, and left once it has ended.

    It sees the run's error. Subgraphs go through the ordinary drivers.
    """
    driving.watchers.append(watcher)
    try:
        yield
    finally:
        driving.watchers.remove(watcher)


def start_arguments(input: Any, config: Any = None, context: Any = None) -> dict[str, Any]:
    """Those with which `run` or `arun` does what `invoke` would. The input may be None or a Command."""
    extras = {"config": config, "resume": input is None} | ({} if context is None else {"context": context})
    thread_id = ((config or {}).get("configurable") or {}).get("thread_id")
    session_id = None if thread_id is None else str(thread_id)
    return {"input": input, "additional_data": extras, "session_id": session_id}


def answer(paused: Any, *answers: Any) -> Any:
    """Resolve a paused run, with an answer for each field of its requirement, for `continue_run`."""
    requirement = paused.step_requirements[-1]
    if requirement.requires_confirmation:
        requirement.confirm()
    names = [field.name for field in requirement.user_input_schema or ()]
    if names or answers:
        requirement.set_user_input(validate=False, **dict(zip(names, answers, strict=True)))
    return paused
