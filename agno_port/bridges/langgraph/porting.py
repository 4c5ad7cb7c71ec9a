"""`port` and `takeover`: a compiled LangGraph graph, read back into a plan of ours.

A compiled graph still has its builder. `_blueprint` reads the schemas, nodes, edges and routers from that
into the same `Blueprint` that our own `StateGraph` fills, so from there on a ported graph is like any other.
The app's functions are shared. LangGraph's channels become ours, and a subgraph is ported in turn.

The blueprint also says to behave as the installed LangGraph does, and to hand out its classes, such as
`StateSnapshot`. A `PortedGraph` keeps the original, to answer for its drawing and its schemas.

An app may edit a compiled graph's `nodes` or `channels` in place. Once it has read either, each run looks for
such edits: a changed setting makes a new plan, and changed wiring is refused.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, Self

from langchain_core.runnables import Runnable
from langgraph import types as langgraph_types
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel

from agno_port.bridges.langgraph import compat, private
from agno_port.bridges.langgraph.private import entrypoint
from agno_port.checkpoint.saver import Saver
from agno_port.compat import interop
from agno_port.compat.constants import PREVIOUS, edge_trigger
from agno_port.compiled import CompiledGraph
from agno_port.control import END, START
from agno_port.errors import UnsupportedFeatureError
from agno_port.graph import entrypoints
from agno_port.graph.actions import as_action
from agno_port.graph.blueprint import Blueprint, BranchSpec, NodeSpec
from agno_port.graph.plan import Join, Plan
from agno_port.graph.settings import FixedAttribute, refusal
from agno_port.runtime.run import Run

# What a run takes from each of the original's nodes, and what it takes for granted.
_NODE_SETTINGS = ("bound", "metadata", "retry_policy", "cache_policy", "timeout", "trace_policy")
_NODE_STRUCTURE = ("channels", "triggers", "writers", "mapper", "tags", "error_handler_node")
# What a drawing or a schema shows. A copy of the ported graph may differ in these from the original.
_SHOWN_SETTINGS = (
    "name",
    "context_schema",
    "output_channels",
    "interrupt_before_nodes",
    "interrupt_after_nodes",
)

# LangGraph lets an environment variable set its limit.
_FLAGS = dataclasses.replace(compat.flags(), recursion_limit=private.DEFAULT_RECURSION_LIMIT)
_LANGGRAPH_TYPES = SimpleNamespace(
    GraphOutput=private.GraphOutput,
    Interrupt=langgraph_types.Interrupt,
    NodeError=private.NodeError,
    PregelTask=langgraph_types.PregelTask,
    StateSnapshot=langgraph_types.StateSnapshot,
)


def _from_original(name: str) -> Any:
    """An attribute about a graph's shape, which the original has without running anything."""

    def read(graph: PortedGraph) -> Any:
        original = copy.copy(graph._original)
        vars(original).update({setting: getattr(graph, setting) for setting in _SHOWN_SETTINGS})
        return getattr(original, name)

    return FixedAttribute(read)


def _changeable(name: str) -> Any:
    """A part of the original that the app may change in place. From now on each run looks for that."""

    def read(graph: PortedGraph) -> Any:
        if not graph._handed_out:
            graph._handed_out.append(_parts(graph._original))
        return getattr(graph._original, name)

    return FixedAttribute(read)


def _parts(graph: Any) -> tuple[Any, Any]:
    def of_nodes(names: tuple[str, ...]) -> dict[str, Any]:
        values = {key: [getattr(node, name, None) for name in names] for key, node in graph.nodes.items()}
        return {
            key: [copy.copy(v) if type(v) in (list, dict) else v for v in row] for key, row in values.items()
        }

    return (of_nodes(_NODE_SETTINGS), list(map(id, graph.channels.values()))), of_nodes(_NODE_STRUCTURE)


class PortedGraph(CompiledGraph, Runnable[Any, Any]):
    """A LangGraph graph on our engine. It is a Runnable, so it still fits into chains and other graphs."""

    def __init__(self, original: Any) -> None:
        self._original = original
        self._handed_out: list[Any] = []  # shared with its copies: the parts when the app first saw them
        self._planned_from: Any = None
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
        self._shows_models = "_output_mapper" in vars(original) or not compat.has("GraphOutput")
        self.stream_mode, self.stream_eager = original.stream_mode, original.stream_eager
        self.stream_transformers = getattr(original, "stream_transformers", ())
        if original.input_channels != START:
            raise refusal("a graph whose `input_channels` were changed")
        for name in ("retry_policy", "cache_policy", "context_schema", "output_channels", "stream_channels"):
            if getattr(original, name) != getattr(self, name):
                setattr(self, name, getattr(original, name))

    config_schema = _from_original("config_schema")
    get_config_jsonschema = _from_original("get_config_jsonschema")
    _repr_mimebundle_ = _from_original("_repr_mimebundle_")
    get_graph = _from_original("get_graph")
    get_input_schema = _from_original("get_input_schema")
    get_input_jsonschema = _from_original("get_input_jsonschema")
    get_output_schema = _from_original("get_output_schema")
    get_output_jsonschema = _from_original("get_output_jsonschema")
    get_context_jsonschema = _from_original("get_context_jsonschema")
    builder = _from_original("builder")
    channels = _changeable("channels")
    nodes = _changeable("nodes")
    InputType = _from_original("InputType")
    OutputType = _from_original("OutputType")

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"A ported graph has no attribute '{name}'")

    def _new_run(self, *args: Any, **options: Any) -> Run:
        if self._handed_out:
            self._follow_changes()
        return super()._new_run(*args, **options)

    def _follow_changes(self) -> None:
        now, before = _parts(self._original), self._planned_from or self._handed_out[0]
        if now[1] != before[1]:
            raise refusal("adding, removing or rewiring the `nodes` of a compiled graph; change its builder")
        if now[0] != before[0]:
            self._plan = Plan(_blueprint(self._original)).with_settings(self._plan.settings)
            self._planned_from = now


def port(graph: Any) -> CompiledGraph:
    if isinstance(graph, StateGraph):
        graph = graph.compile()
    if isinstance(graph, CompiledGraph):
        return graph
    if _is_portable(graph):
        return PortedGraph(graph)
    if isinstance(graph, Pregel):
        raise UnsupportedFeatureError(
            f"graphs that neither a StateGraph nor @entrypoint built ({type(graph).__name__})"
        )
    raise TypeError(
        f"port() takes a LangGraph StateGraph, compiled or not, or an entrypoint; got {type(graph).__name__}"
    )


def _is_portable(graph: Any) -> bool:
    return type(graph) is CompiledStateGraph or (type(graph) is Pregel and private.is_entrypoint(graph))


class Takeover:
    """Makes LangGraph's `compile` and `@entrypoint` port their results. `with` is optional."""

    def __init__(self, overlap: Any = None) -> None:
        shared = None
        if overlap is not None:
            from agno_port.overlap.stages import load

            shared = load(overlap)
        self._overlap = shared
        self._previous = previous, previous_decorate = StateGraph.compile, entrypoint.__call__

        @functools.wraps(previous)
        def compile(
            builder: Any,
            checkpointer: Any = None,
            *,
            strict: bool = False,
            overlap: Any = None,
            **options: Any,
        ) -> Any:
            graph = _ported_with(checkpointer, lambda theirs: previous(builder, theirs, **options))
            if overlap is not None:
                graph = graph._overlapping(overlap)
            elif shared:
                graph = graph._changed({"_plan": shared.offered_to(graph._plan)})
            return graph._strictly() if strict else graph

        @functools.wraps(previous_decorate)
        def decorate(settings: Any, function: Any) -> Any:
            def build(theirs: Any) -> Any:
                (own := copy.copy(settings)).checkpointer = theirs
                return previous_decorate(own, function)

            return _ported_with(settings.checkpointer, build)

        StateGraph.compile, entrypoint.__call__ = compile, decorate  # type: ignore[method-assign, assignment]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        StateGraph.compile, entrypoint.__call__ = self._previous  # type: ignore[method-assign]
        if self._overlap and exception[0] is None and (problem := self._overlap.why_unused()):
            raise ValueError(problem)


def _ported_with(checkpointer: Any, build: Callable[[Any], Any]) -> CompiledGraph:
    """LangGraph would reject one of our savers, so that joins the graph afterwards."""
    if isinstance(checkpointer, Saver):
        return port(build(None)).copy({"checkpointer": checkpointer})
    return port(build(checkpointer))


@compat.expecting_names()
def _blueprint(graph: Any) -> Blueprint:
    blueprint = _of_state_graph(graph) if type(graph) is CompiledStateGraph else _of_entrypoint(graph)
    blueprint.types = _LANGGRAPH_TYPES
    if allowed := getattr(graph, "_serde_allowlist", None):
        blueprint.types = SimpleNamespace(**vars(_LANGGRAPH_TYPES), stored_classes=allowed)
    blueprint.flags = _FLAGS
    return blueprint


def _of_entrypoint(graph: Any) -> Blueprint:
    [(name, node)] = graph.nodes.items()
    input, output, saved = (graph.channels[key].typ for key in (START, END, PREVIOUS))
    return entrypoints.blueprint_of(name, _spec_of(node, input), output, saved, graph.context_schema)


def _of_state_graph(graph: Any) -> Blueprint:
    """The builder stays open after `compile()`, so only what reached the compiled graph is taken from it."""
    builder, adopt = graph.builder, interop.current().adopt
    blueprint = Blueprint(
        builder.state_schema, builder.input_schema, builder.output_schema, builder.context_schema
    )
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
            blueprint.nodes[name] = _spec_of(
                graph.nodes[name], spec.input_schema, spec.defer, spec.ends or ()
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


def _spec_of(node: Any, input_schema: Any, defer: bool = False, ends: Any = ()) -> NodeSpec:
    return NodeSpec(
        as_action(port(node.bound)) if _is_portable(node.bound) else private.action_of(node.bound),
        input_schema,
        node.metadata,
        defer,
        ends,
        node.retry_policy,
        node.cache_policy,
        node.timeout if compat.has("timeouts") else None,
        node.error_handler_node if compat.has("error handlers") else None,
        node.trace_policy if compat.has("trace policies") else None,
    )
