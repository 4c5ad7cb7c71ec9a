"""`port` and `takeover`: a compiled LangGraph graph, read back into a plan of ours."""

from __future__ import annotations

import dataclasses
import functools
from types import SimpleNamespace
from typing import Any, Self

from langchain_core.runnables import Runnable
from langgraph import types as their_types
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel

from agno_port import dialect
from agno_port.bridges.langgraph import compat, private
from agno_port.checkpoint.saver import Saver
from agno_port.compiled import CompiledGraph
from agno_port.control import END, START
from agno_port.errors import UnsupportedFeatureError
from agno_port.graph.actions import Action, as_action
from agno_port.graph.blueprint import Blueprint, BranchSpec, NodeSpec
from agno_port.graph.plan import Join, Plan
from agno_port.spellings import edge_trigger

# Questions about a graph's shape, which the original can answer without running anything.
_DESCRIBED_BY_ORIGINAL = frozenset(
    {
        "builder",
        "channels",
        "context_schema",
        "get_context_jsonschema",
        "input_channels",
        "output_channels",
        "stream_channels",
    }
)

# LangGraph lets an environment variable set its limit.
_HABITS = dataclasses.replace(compat.habits(), recursion_limit=private.DEFAULT_RECURSION_LIMIT)
_THEIR_TYPES = SimpleNamespace(
    GraphOutput=private.GraphOutput,
    Interrupt=their_types.Interrupt,
    NodeError=private.NodeError,
    PregelTask=their_types.PregelTask,
    StateSnapshot=their_types.StateSnapshot,
)


def _from_original(name: str) -> Any:
    return property(lambda self: getattr(self._original, name))


class PortedGraph(CompiledGraph, Runnable[Any, Any]):
    """A Runnable, as the original was, so that it still fits into chains and other graphs."""

    def __init__(self, original: Any) -> None:
        self._original = original
        super().__init__(
            Plan(_blueprint(original)),
            name=original.name,
            config=original.config,
            store=original.store,
            checkpointer=original.checkpointer,
            cache=original.cache,
            interrupt_before=original.interrupt_before_nodes,
            interrupt_after=original.interrupt_after_nodes,
            debug=original.debug,
        )
        self.step_timeout = original.step_timeout
        self.stream_mode = original.stream_mode

    config_schema = _from_original("config_schema")
    get_config_jsonschema = _from_original("get_config_jsonschema")
    _repr_mimebundle_ = _from_original("_repr_mimebundle_")
    get_graph = _from_original("get_graph")
    get_input_schema = _from_original("get_input_schema")
    get_input_jsonschema = _from_original("get_input_jsonschema")
    get_output_schema = _from_original("get_output_schema")
    get_output_jsonschema = _from_original("get_output_jsonschema")
    nodes = _from_original("nodes")
    InputType = _from_original("InputType")
    OutputType = _from_original("OutputType")

    def __getattr__(self, name: str) -> Any:
        if name in _DESCRIBED_BY_ORIGINAL:
            return getattr(self._original, name)
        raise AttributeError(f"A ported graph has no attribute '{name}'")


# Libraries test for this class before they take a graph as an agent.
CompiledStateGraph.register(PortedGraph)


def port(graph: Any) -> CompiledGraph:
    if isinstance(graph, StateGraph):
        graph = graph.compile()
    if isinstance(graph, CompiledGraph):
        return graph
    if type(graph) is CompiledStateGraph:
        return PortedGraph(graph)
    if isinstance(graph, Pregel):
        raise UnsupportedFeatureError(
            f"graphs that no StateGraph built ({type(graph).__name__}, @entrypoint)"
        )
    raise TypeError(f"port() takes a LangGraph StateGraph, compiled or not; got {type(graph).__name__}")


class Takeover:
    """Takes effect when it is made, so that it serves with or without `with`."""

    def __init__(self) -> None:
        self._previous = previous = StateGraph.compile

        @functools.wraps(previous)
        def compile(builder: Any, checkpointer: Any = None, *, strict: bool = False, **options: Any) -> Any:
            is_ours = isinstance(checkpointer, Saver)  # which LangGraph would reject
            graph = port(previous(builder, None if is_ours else checkpointer, **options))
            graph = graph._strictly() if strict else graph
            return graph.copy({"checkpointer": checkpointer}) if is_ours else graph

        StateGraph.compile = compile  # type: ignore[method-assign, assignment]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        StateGraph.compile = self._previous  # type: ignore[method-assign]


@compat.expecting_names()
def _blueprint(graph: Any) -> Blueprint:
    """The builder stays open after `compile()`, so only what reached the compiled graph is taken from it."""
    builder, adopt = graph.builder, dialect.current().adopt
    blueprint = Blueprint(
        builder.state_schema, builder.input_schema, builder.output_schema, builder.context_schema
    )
    blueprint.types = _THEIR_TYPES
    blueprint.habits = _HABITS
    fields = {
        key: adopt(graph.channels[key])
        for key in (*builder.channels, *builder.managed)
        if key in graph.channels
    }
    blueprint.channels = {key: field for key, field in fields.items() if key in builder.channels}
    blueprint.schemas = {
        schema: {key: fields[key] for key in keys if key in fields}
        for schema, keys in builder.schemas.items()
    }
    for name, spec in builder.nodes.items():
        if name in graph.nodes:
            node = graph.nodes[name]
            blueprint.nodes[name] = NodeSpec(
                _node_action(node.bound),
                spec.input_schema,
                node.metadata,
                spec.defer,
                spec.ends or (),
                node.retry_policy or graph.retry_policy,
                node.cache_policy or graph.cache_policy,
                node.timeout if compat.has("timeouts") else None,
                node.error_handler_node if compat.has("error handlers") else None,
                node.trace_policy if compat.has("trace policies") else None,
            )

    triggers = {source: private.compiled_triggers(graph, source) for source in (START, *blueprint.nodes)}
    blueprint.edges = {
        (source, target)
        for source, target in builder.edges
        if source in triggers and (target == END or edge_trigger(target) in triggers[source])
    }
    blueprint.waiting_edges = {
        edge for edge in builder.waiting_edges if Join(*edge).trigger in graph.channels
    }
    for source in triggers:
        for router in private.compiled_routers(graph, source):
            action = private.action_of(router.path)
            routers = blueprint.branches.setdefault(source, {})
            routers[action.name or "condition"] = BranchSpec(action, router.ends, router.input_schema)
    return blueprint


def _node_action(runnable: Any) -> Action:
    is_portable = type(runnable) is CompiledStateGraph
    return as_action(port(runnable)) if is_portable else private.action_of(runnable)
