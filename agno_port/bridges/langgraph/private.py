"""Everything that depends on LangGraph's private names. Look here first when a release breaks the bridge."""

from __future__ import annotations

import dataclasses
import functools
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from langchain_core.runnables.config import run_in_executor

from agno_port import control, errors, results
from agno_port.bridges.langgraph import compat
from agno_port.checkpoint import langgraph_ids
from agno_port.compat.interop import Interop, RewindState
from agno_port.graph.actions import Action, TracedAction, as_action
from agno_port.runtime import context
from agno_port.runtime.scope import TaskScope

# Texts that every supported release has and that we spell out. Nothing would fail if one were renamed.
_SPELLINGS = (
    "__error__ __interrupt__ __no_writes__ __resume__ __return__ __pregel_cache __pregel_call "
    "__pregel_checkpointer __pregel_durability __pregel_pull __pregel_push __pregel_read __pregel_resume_map "
    "__pregel_resuming __pregel_runtime __pregel_scratchpad __pregel_send __pregel_stream __pregel_task_id "
    "__pregel_tasks"
)

with compat.expecting_names():
    from langgraph._internal import _constants
    from langgraph._internal._config import DEFAULT_RECURSION_LIMIT as DEFAULT_RECURSION_LIMIT
    from langgraph._internal._runnable import RunnableCallable
    from langgraph._internal._typing import MISSING as MISSING
    from langgraph.func import entrypoint as entrypoint
    from langgraph.graph._branch import BranchSpec
    from langgraph.managed.is_last_step import IsLastStepManager as IsLastStepManager
    from langgraph.managed.is_last_step import RemainingStepsManager as RemainingStepsManager
    from langgraph.pregel._messages import StreamMessagesHandler as StreamMessagesHandler
    from langgraph.pregel._write import ChannelWrite, ChannelWriteEntry
    from langgraph.runtime import Runtime as _TheirRuntime

    _home = "_internal" if compat.has("scratchpad is internal") else "pregel"
    _Scratchpad = import_module(f"langgraph.{_home}._scratchpad").PregelScratchpad
    if _renamed := [text for text in _SPELLINGS.split() if text not in vars(_constants).values()]:
        raise ImportError(f"it has no constant for {', '.join(_renamed)}")

GraphOutput = compat.since("GraphOutput", "types.GraphOutput", results.GraphOutput)
NodeError = compat.since("error handlers", "errors.NodeError", errors.NodeError)
Overwrite = compat.since("Overwrite", "types.Overwrite", control.Overwrite)
GraphCallbackHandler = compat.since("GraphCallbackHandler", "callbacks.GraphCallbackHandler")
GraphInterruptEvent = compat.since("GraphCallbackHandler", "callbacks.GraphInterruptEvent")
GraphResumeEvent = compat.since("GraphCallbackHandler", "callbacks.GraphResumeEvent")
TranscriptChannel = compat.since("TranscriptChannel", "channels.transcript.TranscriptChannel")
BlockMessagesHandler = compat.since("event protocol", "pregel._messages.StreamMessagesHandlerV2")
WANTS_BLOCKS = compat.since("event protocol", "_internal._constants.CONFIG_KEY_STREAM_MESSAGES_V2")
EVENT_PROTOCOL_METHODS = ("_pregel_stream_v3", "_apregel_stream_v3")
AttemptContext = compat.since("timeouts", "pregel._retry._AttemptContext")
AttemptEvent = compat.since("timeouts", "pregel._retry._AttemptEvent")
ATTEMPT_OBSERVER = compat.since("timeouts", "_internal._constants.CONFIG_KEY_TIMED_ATTEMPT_OBSERVER")
STRICT_RESUME = compat.since("strict resumes", "_internal._constants.CONFIG_KEY_STRICT_RESUME")
UnknownInterruptError = compat.since("strict resumes", "errors.UnknownInterruptError")
MESSAGE_DELTA_REDUCER = compat.since("DeltaChannel", "graph.message._messages_delta_reducer")
TOOL_WRITER = compat.since("tools stream", "pregel._tools._tool_call_writer")
mark_transcripts_put = compat.since("TranscriptChannel", "pregel._checkpoint.mark_transcripts_put")
start_replay = compat.since("ReplayState", "_internal._replay.ReplayState", RewindState)
_DeltaSnapshot = compat.since("delta snapshots", "checkpoint.serde.types._DeltaSnapshot")
_ExecutionInfo = compat.since("ExecutionInfo with ids", "runtime.ExecutionInfo", context.ExecutionInfo)
_ServerInfo = compat.since("ServerInfo", "runtime.ServerInfo", context.ServerInfo)
_TranscriptForks = compat.since("transcript forks", "pregel._checkpoint.TranscriptForks")
_TranscriptPointer = compat.since("TranscriptChannel", "pregel._checkpoint._TranscriptRef")

KEYS = Interop.keys
REFUSED_ANSWER_MARK = "_langgraph_invalid_resume"

# The stored format: its version, and the channels that are not keys of the state.
CHECKPOINT_VERSION = 4
SENDS = "__pregel_tasks"
INTERRUPT = "__interrupt__"
RESUME = "__resume__"
RETURN = "__return__"
ERROR = "__error__"
ERROR_SOURCE = "__error_source_node__"
NO_WRITES = "__no_writes__"
DELTA_COUNTERS = "counters_since_delta_snapshot"  # in a checkpoint's metadata
PLACEHOLDER_STEP = -2


def _runtime_class() -> Any:
    """LangGraph's `Runtime`, with any fields that the engine needs and this release lacks."""
    known = {field.name for field in dataclasses.fields(_TheirRuntime)}
    missing = [field.name for field in dataclasses.fields(context.Runtime) if field.name not in known]
    if not missing:
        return _TheirRuntime
    fields = [(name, Any, dataclasses.field(default=None, repr=False, compare=False)) for name in missing]
    return dataclasses.make_dataclass("Runtime", fields, bases=(_TheirRuntime,), frozen=True, kw_only=True)


_Runtime = _runtime_class()


def interrupt_id(namespace: str, answered: int) -> str:
    return langgraph_ids.interrupt_id(namespace, answered if compat.has("an id for each interrupt") else 0)


def snapshot(value: Any) -> Any:
    return value if _DeltaSnapshot is None else _DeltaSnapshot(value)


def most_steps_between_snapshots() -> int:
    steps: int = compat.since("DeltaChannel", "pregel._checkpoint.DELTA_MAX_SUPERSTEPS_SINCE_SNAPSHOT", 5000)
    return steps


def without_snapshot(value: Any) -> Any:
    return value.value if type(value) is _DeltaSnapshot else value


def is_transcript_pointer(value: Any) -> bool:
    return type(value) is _TranscriptPointer


def transcript_forks(parent: Any) -> Any:
    """Stores checkpoints, moving a transcript onto a fork if another run has appended to it.

    None in a release whose savers do that themselves.
    """
    return _TranscriptForks and _TranscriptForks(parent)


def visited_in(replay: Any) -> set[str]:
    visited: set[str] = replay.visited if isinstance(replay, RewindState) else replay._visited_ns
    return visited


def action_of(runnable: Any) -> Action:
    """The user's function inside LangGraph's wrapper; any other Runnable is called as it is."""
    if type(runnable) is not RunnableCallable or runnable.kwargs:
        return as_action(runnable)
    func, afunc = runnable.func, runnable.afunc
    if isinstance(afunc, functools.partial) and afunc.func is run_in_executor:
        afunc = None  # our driver has its own way onto a thread
    kind = TracedAction if runnable.trace else Action
    return kind(func or afunc, func, afunc, tuple(runnable.func_accepts), runnable.name)


def is_entrypoint(graph: Any) -> bool:
    """Whether `@entrypoint` made this `Pregel`, which only its way of writing the result tells."""
    writers = [writer for node in graph.nodes.values() for writer in node.writers]
    mappers = [
        getattr(one, "mapper", None) for writer in writers for one in getattr(writer, "writes", [None])
    ]
    homes = [getattr(mapper, "__module__", None) for mapper in mappers]
    return len(graph.nodes) == 1 and homes == ["langgraph.func"] * 2


def compiled_triggers(graph: Any, source: str) -> set[str]:
    """The trigger channels that `source` wrote to when `graph` was compiled."""
    writers = (writer for writer in graph.nodes[source].writers if isinstance(writer, ChannelWrite))
    return {one.channel for writer in writers for one in writer.writes if isinstance(one, ChannelWriteEntry)}


def compiled_routers(graph: Any, source: str) -> Iterator[BranchSpec]:
    for writer in graph.nodes[source].writers:
        owner = getattr(writer.func, "__self__", None)
        if isinstance(owner, BranchSpec):
            yield owner


def inject_config(configurable: dict[str, Any], scope: TaskScope) -> None:
    """Fill in what `get_runtime()`, `interrupt()`, `ToolNode` and nested LangGraph graphs read."""
    runtime = _fields(configurable[KEYS.runtime])
    runtime["execution_info"] = _ExecutionInfo(**_fields(runtime["execution_info"]))
    if type(server := runtime["server_info"]) is context.ServerInfo:
        runtime["server_info"] = _ServerInfo(**_fields(server))
    configurable[KEYS.runtime] = _Runtime(**runtime)
    configurable[KEYS.scratchpad] = _Scratchpad(**_fields(configurable[KEYS.scratchpad]))
    configurable[KEYS.read] = functools.partial(_read, scope, scope.run.plan.channels)


def _fields(instance: Any) -> dict[str, Any]:
    return {name: getattr(instance, name) for name in instance.__dataclass_fields__}


def _read(scope: TaskScope, channels: Any, keys: str | list[str], fresh: bool = False) -> Any:
    # ToolNode takes the key names from `channels`, the second bound argument.
    machine = scope.run.machine
    wanted = [keys] if isinstance(keys, str) else keys
    values = machine.preview(scope.task, wanted) if fresh else machine.values
    return values.get(keys) if isinstance(keys, str) else {key: values[key] for key in keys if key in values}
