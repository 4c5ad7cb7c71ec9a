"""A small, fast engine for LangGraph-style graphs. Importing it loads only the standard library."""

from __future__ import annotations

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib import import_module
from os import PathLike as _PathLike
from typing import TYPE_CHECKING, Any

from agno_port.compat import interop as _interop
from agno_port.compat.import_hooks import import_after as _import_after
from agno_port.compiled import CompiledGraph
from agno_port.control import END, START, Command, Overwrite, Send
from agno_port.policies import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy
from agno_port.results import GraphOutput, Interrupt, PregelTask, StateSnapshot, StateUpdate
from agno_port.runtime.context import (
    RunControl,
    Runtime,
    StreamWriter,
    get_config,
    get_runtime,
    get_store,
    get_stream_writer,
)
from agno_port.runtime.interrupts import interrupt
from agno_port.state.messages import REMOVE_ALL_MESSAGES, add_messages
from agno_port.state.schema import IsLastStep, RemainingSteps
from agno_port.state_graph import StateGraph

if TYPE_CHECKING:
    from agno_port.agents.executor import AgnoToolExecutor
    from agno_port.bridges.agno.workflow import ExportedWorkflow
    from agno_port.functional import entrypoint, task
    from agno_port.messages import AnyMessage, MessageGraph, Messages, push_message
    from agno_port.node_interrupt import NodeInterrupt
    from agno_port.prebuilt.agent_state import (
        AgentState,
        AgentStatePydantic,
        AgentStateWithStructuredResponse,
        AgentStateWithStructuredResponsePydantic,
    )
    from agno_port.prebuilt.injection import InjectedState, InjectedStore, ToolCallRequest, ToolRuntime
    from agno_port.prebuilt.react_agent import create_react_agent
    from agno_port.prebuilt.tool_node import ToolNode, tools_condition
    from agno_port.state.messages_state import MessagesState
    from agno_port.workflow.adapter import LangGraphToAgnoAdapter, convert_langgraph_updates_to_agno
    from agno_port.workflow.agent_state import AgnoAgentState
    from agno_port.workflow.builder import AgnoWorkflow, ConcurrentAgnoWorkflow
    from agno_port.workflow.feed import Chunk
    from agno_port.workflow.manager import AgnoStateManager, MemoryOptimizedStateManager
    from agno_port.workflow.state import AgnoState

__all__ = [
    "END",
    "REMOVE_ALL_MESSAGES",
    "START",
    "AgentState",
    "AgentStatePydantic",
    "AgentStateWithStructuredResponse",
    "AgentStateWithStructuredResponsePydantic",
    "AgnoAgentState",
    "AgnoState",
    "AgnoStateManager",
    "AgnoToolExecutor",
    "AgnoWorkflow",
    "AnyMessage",
    "CachePolicy",
    "Chunk",
    "Command",
    "CompiledGraph",
    "ConcurrentAgnoWorkflow",
    "GraphOutput",
    "InjectedState",
    "InjectedStore",
    "Interrupt",
    "IsLastStep",
    "LangGraphToAgnoAdapter",
    "MemoryOptimizedStateManager",
    "MessageGraph",
    "Messages",
    "MessagesState",
    "NodeInterrupt",
    "Overwrite",
    "PregelTask",
    "RemainingSteps",
    "RetryPolicy",
    "RunControl",
    "Runtime",
    "Send",
    "StateGraph",
    "StateSnapshot",
    "StateUpdate",
    "StreamWriter",
    "TimeoutPolicy",
    "ToolCallRequest",
    "ToolNode",
    "ToolRuntime",
    "TracePolicy",
    "add_messages",
    "convert_langgraph_updates_to_agno",
    "create_react_agent",
    "entrypoint",
    "get_config",
    "get_runtime",
    "get_store",
    "get_stream_writer",
    "interrupt",
    "port",
    "push_message",
    "takeover",
    "task",
    "to_agno",
    "tools_condition",
]

# These load on first use: they need other packages, or most apps never name them.
_LAZY = {
    "AgnoToolExecutor": "agno_port.agents.executor",
    "AgnoAgentState": "agno_port.workflow.agent_state",
    "ConcurrentAgnoWorkflow": "agno_port.workflow.builder",
    "MemoryOptimizedStateManager": "agno_port.workflow.manager",
    "AgnoState": "agno_port.workflow.state",
    "AgnoStateManager": "agno_port.workflow.manager",
    "AgnoWorkflow": "agno_port.workflow.builder",
    "Chunk": "agno_port.workflow.feed",
    "LangGraphToAgnoAdapter": "agno_port.workflow.adapter",
    "convert_langgraph_updates_to_agno": "agno_port.workflow.adapter",
    "InjectedState": "agno_port.prebuilt.injection",
    "InjectedStore": "agno_port.prebuilt.injection",
    "MessagesState": "agno_port.state.messages_state",
    "ToolNode": "agno_port.prebuilt.tool_node",
    "ToolCallRequest": "agno_port.prebuilt.injection",
    "ToolRuntime": "agno_port.prebuilt.injection",
    "tools_condition": "agno_port.prebuilt.tool_node",
    "create_react_agent": "agno_port.prebuilt.react_agent",
    "AgentState": "agno_port.prebuilt.agent_state",
    "AgentStatePydantic": "agno_port.prebuilt.agent_state",
    "AgentStateWithStructuredResponse": "agno_port.prebuilt.agent_state",
    "AgentStateWithStructuredResponsePydantic": "agno_port.prebuilt.agent_state",
    "AnyMessage": "agno_port.messages",
    "MessageGraph": "agno_port.messages",
    "Messages": "agno_port.messages",
    "push_message": "agno_port.messages",
    "NodeInterrupt": "agno_port.node_interrupt",
    "entrypoint": "agno_port.functional",
    "task": "agno_port.functional",
}


def port(graph: Any, *, strict: bool = False, overlap: str | _PathLike[str] | None = None) -> CompiledGraph:
    """The same graph, run by this engine. Takes a `StateGraph`, compiled or not, or an entrypoint.

    One of ours needs no porting, so the call can stay in an app that has left LangGraph.
    `overlap` is the file of a plan from `agno-port overlap`, whose stages then run side by side.
    """
    if isinstance(graph, StateGraph):
        graph = graph.compile()
    elif not isinstance(graph, CompiledGraph):
        from agno_port.bridges.langgraph import porting

        graph = porting.port(graph)
    if overlap is not None:
        graph = graph._overlapping(overlap)
    ported: CompiledGraph = graph._strictly() if strict else graph
    return ported


def takeover(*, overlap: str | _PathLike[str] | None = None) -> AbstractContextManager[Any]:
    """From now on, LangGraph's `StateGraph.compile()` and `@entrypoint` give graphs that this engine runs.

    Used as a context manager, it ends with the block. Graphs compiled meanwhile stay ported.
    Where LangGraph is not installed there is nothing to take over.
    `overlap` is a plan as for `port`. It applies to each graph that has at least half of the plan's nodes.
    """
    from importlib.util import find_spec

    # Its savers and stores share the package, which can also be left behind empty.
    if not (find_spec("langgraph") and find_spec("langgraph.types")):
        return nullcontext()
    from agno_port.bridges.langgraph import porting

    return porting.Takeover(overlap)


def to_agno(
    graph: Any,
    *,
    config: Any = None,
    context: Any = None,
    from_text: Callable[[str], Any] | None = None,
    **options: Any,
) -> ExportedWorkflow:
    """The graph as an `agno.workflow.Workflow`, which takes the `options`. This engine still schedules it.

    Keys of the graph's input that a run is given in `session_state` are moved into the input, except those
    that Agno sets itself. `run.content` is a chat's reply, or for any other graph the output as JSON data.

    If the Workflow has a `db`, its session takes the place of an in-memory checkpointer. Any other
    checkpointer is used as it is. Without a `db`, `continue_run` works only in the process that paused.

    An answer to an earlier interrupt than the open one leaves the run paused. Agno retries no node; only the
    graph's own retry policies apply.
    """
    from agno_port.bridges.agno import workflow

    return workflow.export(graph, config, context, from_text, options)


def __getattr__(name: str) -> Any:
    if name not in _LAZY:
        raise AttributeError(f"module 'agno_port' has no attribute '{name}'")
    return getattr(import_module(_LAZY[name]), name)


def _langgraph_interop() -> Any:
    from importlib.util import find_spec

    if not find_spec("langgraph.types"):  # its savers can be installed without it
        return _interop.Interop()
    return import_module("agno_port.bridges.langgraph.interop").LangGraphInterop()


_interop.switch_when_imported(("langgraph.types", "langgraph.checkpoint.base"), _langgraph_interop)
_import_after("langchain_core.runnables.base", "agno_port.compat.runnable_registration")
_import_after("langgraph.types", "agno_port.bridges.langgraph.partial_move.objects")
_import_after("langgraph.errors", "agno_port.bridges.langgraph.partial_move.errors")
_import_after("langgraph.pregel", "agno_port.bridges.langgraph.partial_move.pregel")
_import_after("langgraph.graph", "agno_port.bridges.langgraph.partial_move.graphs")
_import_after("langgraph.func", "agno_port.bridges.langgraph.partial_move.entrypoints")
_import_after("langgraph.prebuilt.tool_node", "agno_port.bridges.langgraph.partial_move.tools")
