"""A model that calls tools until it has an answer. Nodes and routers have LangGraph's names."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Literal, get_type_hints

from langchain_core.messages import AIMessage, ToolMessage

from agno_port.compat.versions import flags_of
from agno_port.compiled import CompiledGraph
from agno_port.control import END, START, Send
from agno_port.prebuilt.agent_model import AgentModel, unanswered
from agno_port.prebuilt.agent_state import (
    AgentState,
    AgentStateWithStructuredResponse,
    state_value,
    with_is_last_step,
    with_model_input,
)
from agno_port.prebuilt.tool_node import ToolNode
from agno_port.state_graph import StateGraph

_AGENT, _TOOLS, _STRUCTURE = "agent", "tools", "generate_structured_response"
_BEFORE, _AFTER = "pre_model_hook", "post_model_hook"


def create_react_agent(
    model: Any,
    tools: Sequence[Any] | ToolNode,
    *,
    prompt: Any = None,
    response_format: Any = None,
    pre_model_hook: Any = None,
    post_model_hook: Any = None,
    state_schema: Any = None,
    context_schema: Any = None,
    checkpointer: Any = None,
    store: Any = None,
    interrupt_before: list[str] | None = None,
    interrupt_after: list[str] | None = None,
    debug: bool = False,
    version: Literal["v1", "v2"] = "v2",
    name: str | None = None,
    config_schema: Any = None,
    behaves_as: str | None = None,
) -> CompiledGraph:
    """A graph in which a model calls tools until it has an answer.

    `model` is a chat model, a "provider:model" name, or a function from state and runtime to a model.
    A dict among `tools` is one that the provider runs. Under `version="v2"` each tool call is a task of
    its own; under "v1" one task makes them all. `config_schema` is the older name of `context_schema`.
    `behaves_as` is a version of LangGraph, for the graph and for the `ToolNode` made from a list of tools.
    """
    if version not in ("v1", "v2"):
        raise ValueError(f"version must be 'v1' or 'v2', not {version!r}")
    schema = _checked_schema(state_schema, is_structured=response_format is not None)
    if state_schema is None and flags_of(behaves_as).agents_see_is_last_step:
        schema = with_is_last_step(schema)
    tool_node, provider_tools = _split(tools, behaves_as)
    own_tools = list(tool_node.tools_by_name.values())
    agent_model = AgentModel(model, prompt, own_tools, provider_tools)
    has_before, has_after = pre_model_hook is not None, post_model_hook is not None
    first, last = _BEFORE if has_before else _AGENT, END if response_format is None else _STRUCTURE

    graph = StateGraph(schema, context_schema or config_schema, behaves_as=behaves_as)
    model_input = with_model_input(schema) if has_before else schema
    graph.add_node(_AGENT, agent_model.reply_node(name, has_before), input_schema=model_input)
    if own_tools:
        graph.add_node(_TOOLS, tool_node)
    graph.add_edge(START, first)
    if has_before:
        graph.add_node(_BEFORE, pre_model_hook).add_edge(_BEFORE, _AGENT)
    if has_after:
        graph.add_node(_AFTER, post_model_hook).add_edge(_AGENT, _AFTER)
    if response_format is not None:
        graph.add_node(_STRUCTURE, agent_model.structure_node(response_format))
    if own_tools:
        direct = {tool.name for tool in own_tools if tool.return_direct}
        _Routes(first, last, direct, has_after, version).add_to(graph)
    elif response_format is not None:
        graph.add_edge(_AFTER if has_after else _AGENT, _STRUCTURE)
    return graph.compile(
        checkpointer,
        store=store,
        interrupt_before=interrupt_before,
        interrupt_after=interrupt_after,
        debug=debug,
        name=name,
    )


class _Routes:
    """The loop through the tools. It starts again at `first`, and leaves for `last`."""

    def __init__(self, first: str, last: str, direct_tools: set[str], has_hook: bool, version: str) -> None:
        self._first, self._last, self._direct_tools = first, last, direct_tools
        self._has_hook, self._version = has_hook, version

    def add_to(self, graph: StateGraph) -> None:
        if self._has_hook:
            graph.add_conditional_edges(
                _AFTER, self.post_model_hook_router, [self._first, _TOOLS, self._last]
            )
        graph.add_conditional_edges(
            _AGENT, self.should_continue, [_AFTER] if self._has_hook else [_TOOLS, self._last]
        )
        if self._direct_tools:
            graph.add_conditional_edges(_TOOLS, self.route_tool_responses, [self._first, END])
        else:
            graph.add_edge(_TOOLS, self._first)

    def should_continue(self, state: Any) -> str | list[Send]:
        if self._has_hook:
            return _AFTER
        reply = state_value(state, "messages")[-1]
        if not (isinstance(reply, AIMessage) and reply.tool_calls):
            return self._last
        return _TOOLS if self._version == "v1" else _sends(reply.tool_calls, state)

    def post_model_hook_router(self, state: Any) -> str | list[Send]:
        messages = state_value(state, "messages")
        replies = [message for message in messages if isinstance(message, AIMessage)]
        if calls := unanswered(replies[-1:], messages):
            return _sends(calls, state)
        return self._first if isinstance(messages[-1], ToolMessage) else self._last

    def route_tool_responses(self, state: Any) -> str:
        called = set()
        for message in reversed(state_value(state, "messages")):
            if not isinstance(message, ToolMessage):
                # A sibling task's answer is not in this task's state, but its call is.
                called |= {call["name"] for call in getattr(message, "tool_calls", ())}
                break
            called.add(message.name)
        return END if called & self._direct_tools else self._first


def _sends(calls: list[Any], state: Any) -> list[Send]:
    return [
        Send(_TOOLS, {"__type": "tool_call_with_context", "tool_call": call, "state": state})
        for call in calls
    ]


def _split(tools: Any, behaves_as: str | None) -> tuple[Any, list[dict[str, Any]]]:
    if hasattr(tools, "tools_by_name"):  # LangGraph's ToolNode serves too
        return tools, []
    given = list(tools)
    node = ToolNode([t for t in given if not isinstance(t, dict)], behaves_as=behaves_as)
    return node, [t for t in given if isinstance(t, dict)]


def _checked_schema(schema: Any, *, is_structured: bool) -> Any:
    default = AgentStateWithStructuredResponse if is_structured else AgentState
    if schema is None:
        return default
    if missing := sorted(default.__annotations__.keys() - get_type_hints(schema).keys()):
        raise ValueError(f"state_schema lacks keys that the agent needs: {', '.join(missing)}")
    return schema
