"""Which graph a namespace belongs to. LangGraph does not store that, only the names of its channels."""

from __future__ import annotations

import gc
from collections.abc import Iterable
from functools import cached_property
from typing import Annotated, Any, NamedTuple, TypedDict

from langgraph.channels import AnyValue
from langgraph.graph import StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.pregel import Pregel

from agno_port.bridges.langgraph import private
from agno_port.bridges.langgraph.porting import PortedGraph, port
from agno_port.bridges.langgraph.thread_import.source_saver import CannotImport
from agno_port.bridges.langgraph.transcripts import Transcript
from agno_port.compat.constants import EDGE, JOIN
from agno_port.control import END, START
from agno_port.graph.plan import Join, Plan
from agno_port.runtime.thread import graph_path
from agno_port.state.channels import DeltaChannel, Reducing

_DELTA_COUNTERS = "counters_since_delta_snapshot"


class GraphPair(NamedTuple):
    """One graph on both engines."""

    original: Any
    ported: Any

    @classmethod
    def of(cls, graph: Any) -> GraphPair:
        original = _on_langgraph(graph)
        return cls(original, port(original))

    @property
    def plan(self) -> Plan:
        plan: Plan = self.ported._plan
        return plan


class StoredShape:
    """What a namespace's checkpoints show of the graph that wrote them."""

    def __init__(self, stored: Iterable[Any]) -> None:
        self.keys: set[str] = set()
        self.nodes: set[str] = set()
        self.joins: set[str] = set()
        self.deferred: set[str] = set()
        self.replayed: set[str] = set()  # the keys that are not stored whole
        for found in stored:
            self._add(found)
        self.replayed &= self.keys

    def lacking_in(self, plan: Plan) -> list[str]:
        reducing = {key for key, channel in plan.channels.items() if isinstance(channel, Reducing)}
        lacking = {
            "node": self.nodes - plan.nodes.keys(),
            "key": self.keys - plan.channels.keys(),
            "join": self.joins - {join.trigger for join in plan.joins},
            "deferred node": (self.deferred & plan.nodes.keys()) - plan.deferred,
            "reducer of": (self.replayed & plan.channels.keys()) - reducing,
        }
        return [f"the {kind} {name!r}" for kind, names in lacking.items() for name in sorted(names)]

    def fits(self, plan: Plan) -> bool:
        """Well enough to be taken for this graph's. Another reducer would replay other values."""
        replaying = (isinstance(plan.channels[key], DeltaChannel | Transcript) for key in self.replayed)
        return not self.lacking_in(plan) and all(replaying)

    def stand_in(self) -> Any:
        """A graph with the same channels. It is never run, so what its nodes do is of no account."""
        fields = dict.fromkeys(sorted(self.keys), Annotated[Any, AnyValue])
        builder: Any = StateGraph(TypedDict("State", fields))  # type: ignore[operator]
        joins = [Join(tuple(name.split(":")[1].split("+")), name.split(":")[2]) for name in self.joins]
        for node in sorted(self.nodes.union(*(join.sources for join in joins))):
            builder.add_node(node, lambda state: None, defer=node in self.deferred)
        for join in joins:
            builder.add_edge(list(join.sources), join.target)
        builder.add_edge(START, END)
        return builder.compile()

    def _add(self, found: Any) -> None:
        stored = found.checkpoint
        values = stored["channel_values"]
        for channel in stored["channel_versions"]:
            if channel.startswith((EDGE, JOIN)):
                self.nodes.add(node := channel.rpartition(":")[2])
                self.joins.update([channel] if channel.startswith(JOIN) else [])
                self.deferred.update([node] if isinstance(values.get(channel), list | tuple) else [])
            elif channel not in (START, private.SENDS):
                self.keys.add(channel)
        self.nodes.update(send.node for send in values.get(private.SENDS) or ())
        for _, channel, value in found.pending_writes or ():
            if channel.startswith(EDGE):
                self.nodes.add(channel.removeprefix(EDGE))
            elif channel == private.SENDS:
                self.nodes.add(value.node)
            elif not channel.startswith((JOIN, "__")) or channel == "__root__":
                self.keys.add(channel)
        self.nodes.discard(END)
        self.replayed.update(found.metadata.get(_DELTA_COUNTERS) or ())
        self.replayed.update(
            key
            for key, value in values.items()
            if private.without_snapshot(value) is not value or private.is_transcript_pointer(value)
        )


class NamespaceGraphs:
    """Finds the graph with which to read each namespace of a thread."""

    def __init__(self, graph: Any) -> None:
        graph = _on_langgraph(graph.compile() if isinstance(graph, StateGraph) else graph)
        if not _is_langgraphs(graph):
            raise TypeError(
                "The import is verified against LangGraph, so it needs the graph as LangGraph builds it; "
                f"got a {type(graph).__module__}.{type(graph).__name__}"
            )
        self.root = GraphPair.of(graph)
        self._declared = dict(self.root.ported.get_subgraphs(recurse=True))

    def allowed_classes(self) -> set[Any]:
        """In its strict mode, and only there, LangGraph rebuilds just those that a graph's schemas name."""
        if getattr(self.root.original, "_serde_allowlist", None) is None:
            return set()
        return {name for graph in self._all_graphs for name in graph._serde_allowlist or ()}

    def of(self, namespace: str, shape: StoredShape, *, is_lenient: bool) -> GraphPair:
        if not namespace:
            if (lacking := shape.lacking_in(self.root.plan)) and not is_lenient:
                raise CannotImport(f"it is not this graph's: the graph lacks {', '.join(lacking)}")
            return self.root
        declared = _on_langgraph(self._declared.get(graph_path(namespace)))
        if _is_langgraphs(declared) and shape.fits((pair := GraphPair.of(declared)).plan):
            return pair
        # A tool called it, or a node that calls several graphs or builds one as it runs.
        if not shape.replayed and not (shape.joins and any("+" in node for node in shape.nodes)):
            return GraphPair.of(shape.stand_in())
        return self._compiled_somewhere(namespace, shape)

    def _compiled_somewhere(self, namespace: str, shape: StoredShape) -> GraphPair:
        likely = (graph for graph in self._all_graphs if shape.nodes <= graph.nodes.keys())
        fitting = [pair for pair in map(GraphPair.of, likely) if shape.fits(pair.plan)]
        reducers = {
            tuple(getattr(pair.plan.channels[key], "reducer", None) for key in shape.replayed)
            for pair in fitting
        }
        if len(reducers) != 1:
            raise CannotImport(
                f"the subgraph at {graph_path(namespace)!r} can be read only with its own graph, and "
                + ("several that differ would fit" if fitting else "none that fits has been compiled")
            )
        return fitting[0]

    @cached_property
    def _all_graphs(self) -> list[Any]:
        """A subagent is often held only by a closure inside a tool."""
        return [one for one in gc.get_objects() if type(one) is CompiledStateGraph]


def _is_langgraphs(graph: Any) -> bool:
    return Pregel in type(graph).__mro__  # ours pass `isinstance` too


def _on_langgraph(graph: Any) -> Any:
    return graph._original if isinstance(graph, PortedGraph) else graph
