"""Everything that depends on LangGraph's private names. Look here first when a release breaks the bridge."""

from __future__ import annotations

import dataclasses
import functools
import itertools
from collections.abc import Iterator
from typing import Any, NoReturn

from langchain_core.runnables.config import run_in_executor
from langgraph._internal._config import DEFAULT_RECURSION_LIMIT
from langgraph._internal._runnable import RunnableCallable
from langgraph._internal._scratchpad import PregelScratchpad
from langgraph.graph._branch import BranchSpec
from langgraph.runtime import ExecutionInfo, RunControl, Runtime

from agno_port.bridges.langgraph.errors import UnsupportedFeatureError
from agno_port.graph.actions import Action, as_action
from agno_port.runtime.run import CHILD_COUNTER
from agno_port.runtime.scope import Scope

RUNTIME_KEY = "__pregel_runtime"
TASK_KEY = "__pregel_task_id"
STATE_KEY = "__pregel_read_state"


def default_recursion_limit() -> int:
    return int(DEFAULT_RECURSION_LIMIT)


def action_of(runnable: Any) -> Action:
    """The user's function inside LangGraph's wrapper; any other Runnable is called as it is."""
    if type(runnable) is not RunnableCallable or runnable.kwargs or "error" in runnable.func_accepts:
        return as_action(runnable)
    func, afunc = runnable.func, runnable.afunc
    if isinstance(afunc, functools.partial) and afunc.func is run_in_executor:
        afunc = None  # our driver has its own way onto a thread
    return Action(func or afunc, func, afunc, tuple(runnable.func_accepts), runnable.name)


def compiled_triggers(graph: Any, source: str) -> set[str]:
    """The trigger channels that `source` wrote to when `graph` was compiled."""
    entries = (entry for writer in graph.nodes[source].writers for entry in getattr(writer, "writes", ()))
    return {entry.channel for entry in entries if hasattr(entry, "channel")}


def edge_trigger(target: str) -> str:
    return f"branch:to:{target}"


def join_trigger(sources: tuple[str, ...], target: str) -> str:
    return f"join:{'+'.join(sources)}:{target}"


def compiled_routers(graph: Any, source: str) -> Iterator[BranchSpec]:
    for writer in graph.nodes[source].writers:
        owner = getattr(getattr(writer, "func", None), "__self__", None)
        if isinstance(owner, BranchSpec):
            yield owner


def furnish(configurable: dict[str, Any], scope: Scope) -> None:
    """Fill in what `get_runtime()`, `interrupt()`, `ToolNode` and nested LangGraph graphs read."""
    machine = scope.run.machine
    ours = configurable[RUNTIME_KEY]
    configurable[RUNTIME_KEY] = Runtime(
        context=ours.context,
        store=ours.store,
        stream_writer=ours.stream_writer,
        execution_info=ExecutionInfo(**dataclasses.asdict(ours.execution_info)),
        control=RunControl(),
    )
    configurable["__pregel_scratchpad"] = PregelScratchpad(
        step=machine.step,
        stop=machine.stop,
        call_counter=itertools.count().__next__,
        interrupt_counter=itertools.count().__next__,
        subgraph_counter=configurable[CHILD_COUNTER].__next__,
        resume=[],
        get_null_resume=lambda consume: None,
    )
    configurable["__pregel_read"] = functools.partial(_read, scope, machine.plan.channels)
    configurable["__pregel_send"] = functools.partial(_write, scope)
    configurable["__pregel_call"] = _refuse_task


def _read(scope: Scope, channels: Any, keys: str | list[str], fresh: bool = False) -> Any:
    # ToolNode takes the key names from `channels`, the second bound argument.
    machine = scope.run.machine
    wanted = [keys] if isinstance(keys, str) else keys
    values = machine.preview(scope.task, wanted) if fresh else machine.values
    return values.get(keys) if isinstance(keys, str) else {key: values[key] for key in keys if key in values}


def _write(scope: Scope, writes: list[tuple[str, Any]]) -> None:
    scope.task.writes += [write for write in writes if write[0] in scope.run.plan.channels]


def _refuse_task(*args: Any, **kwargs: Any) -> NoReturn:
    raise UnsupportedFeatureError("@task")
