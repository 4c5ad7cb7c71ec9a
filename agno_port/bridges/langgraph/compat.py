"""What differs between the LangGraph releases that the bridge supports, from 0.6 on.

A difference is found by looking at the installed library where that is possible, else by its version.
Where a release lacks a feature, the engine's own class stands in.
"""

from __future__ import annotations

import dataclasses
import inspect
import re
from importlib import import_module
from importlib.metadata import version
from itertools import count
from types import SimpleNamespace
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config
from langgraph import runtime, types
from langgraph.errors import GraphInterrupt

from agno_port import control, dialect, errors
from agno_port import results as our_results
from agno_port.graph.habits import Habits
from agno_port.runtime import context


def _find(module: str, name: str, otherwise: Any = None) -> Any:
    try:
        return getattr(import_module(f"langgraph.{module}"), name, otherwise)
    except ModuleNotFoundError:
        return otherwise


def error_class(name: str) -> Any:
    """LangGraph's exception of that name; if it has none, a base class that adds nothing."""
    return _find("errors", name) or type(name, (Exception,), {})


def _runtime_class() -> Any:
    """LangGraph's `Runtime`, with any fields that the engine needs and this release lacks."""
    known = {field.name for field in dataclasses.fields(runtime.Runtime)}
    missing = [field.name for field in dataclasses.fields(context.Runtime) if field.name not in known]
    if not missing:
        return runtime.Runtime
    fields = [(name, Any, dataclasses.field(default=None, repr=False, compare=False)) for name in missing]
    return dataclasses.make_dataclass("Runtime", fields, bases=(runtime.Runtime,), frozen=True, kw_only=True)


Runtime = _runtime_class()
ExecutionInfo = _find("runtime", "ExecutionInfo", context.ExecutionInfo)
GraphDrained = _find("errors", "GraphDrained", errors.GraphDrained)
GraphOutput = _find("types", "GraphOutput", our_results.GraphOutput)
NodeError = _find("errors", "NodeError", errors.NodeError)
Overwrite = _find("types", "Overwrite", control.Overwrite)
ReplayState = _find("_internal._replay", "ReplayState", dialect.Replay)
DeltaSnapshot = _find("checkpoint.serde.types", "_DeltaSnapshot")
PregelScratchpad = _find("_internal._scratchpad", "PregelScratchpad") or _find(
    "pregel._scratchpad", "PregelScratchpad"
)
TranscriptChannel = _find("channels.transcript", "TranscriptChannel")
TranscriptPointer = _find("pregel._checkpoint", "_TranscriptRef")
callbacks: Any = _find("callbacks", "GraphCallbackHandler") and import_module("langgraph.callbacks")
TOOL_WRITERS = tuple(filter(None, [_find("pregel._tools", "_tool_call_writer")]))

RUNTIME_HAS_SERVER_INFO = hasattr(runtime, "ServerInfo")
SEND_HAS_TIMEOUT = "timeout" in inspect.signature(types.Send).parameters
INTERRUPT_HAS_SCHEMA = "response_schema" in inspect.signature(types.Interrupt).parameters


def _numbers_questions() -> bool:
    """Whether a task's second question gets an id of its own, found by asking one."""

    def id_after(answers: list[str]) -> Any:
        pad = SimpleNamespace(
            interrupt_counter=count(len(answers)).__next__, resume=answers, get_null_resume=lambda _: None
        )
        token = var_child_runnable_config.set(
            {"configurable": {"checkpoint_ns": "node", "__pregel_scratchpad": pad}}
        )
        try:
            types.interrupt("?")
        except GraphInterrupt as pause:
            return pause.args[0][0].id
        finally:
            var_child_runnable_config.reset(token)

    return bool(id_after([]) != id_after(["yes"]))


NUMBERS_QUESTIONS = _numbers_questions()


_RELEASE = tuple(map(int, re.findall(r"\d+", version("langgraph"))[:3]))

HABITS = Habits(
    names_messages_early=bool(_find("pregel._messages", "ensure_message_ids")),
    questions_in_values=(
        "never" if _RELEASE < (0, 6, 8) else "alone" if _RELEASE < (1, 0, 4) else "with the state"
    ),
    groups_task_results=bool(_find("pregel.debug", "map_task_result_writes")),
    shows_task_metadata=_RELEASE > (1, 2, 0),
    names_integration=_RELEASE >= (1, 2),
    keeps_configurable_private=_RELEASE >= (1, 2),
    forks_on_rerun=_RELEASE >= (1, 2),
    needs_ids_for_parallel_answers=hasattr(_find("pregel._loop", "PregelLoop"), "_pending_interrupts"),
    edits_follow_finished_tasks=(
        "at the head" if _RELEASE < (0, 6, 9) else "always" if _RELEASE < (1, 0, 3) else "never"
    ),
    credits_edits_to_tasks=_RELEASE >= (0, 6, 9),
    hides_answered_questions=_RELEASE >= (1, 3),
    lists_tasks_that_ask_again=_RELEASE >= (1, 3),
)


def timeout_of(node: Any) -> Any:
    return getattr(node, "timeout", None)


def error_handler_of(node: Any) -> str | None:
    return getattr(node, "error_handler_node", None)
