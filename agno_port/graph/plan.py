"""A validated graph, laid out for the machine. Nothing here changes once it is built."""

from __future__ import annotations

from collections.abc import Hashable, Iterable
from typing import Any, NamedTuple

from agno_port.control import END, START
from agno_port.graph.actions import Action
from agno_port.graph.blueprint import Blueprint, NodeSpec
from agno_port.policies import retry_policies, timeout_policy
from agno_port.state.channels import LastValue, Topic, UntrackedValue
from agno_port.state.managed import Managed
from agno_port.state.message_ids import what_it_holds, with_ids
from agno_port.state.schema import ROOT, Fields, is_model
from agno_port.state.updates import Write


class Reader:
    """Builds what a node with one input schema receives."""

    __slots__ = ("is_root", "is_whole_state", "keys", "managed", "model")

    def __init__(self, schema: Any, fields: Fields, all_keys: tuple[str, ...]) -> None:
        self.managed = {key: kind for key, kind in fields.items() if isinstance(kind, Managed)}
        self.keys = tuple(key for key in fields if key not in self.managed)
        self.is_root = self.keys == (ROOT,)
        self.model = schema if is_model(schema) and not self.is_root else None
        self.is_whole_state = self.keys == all_keys and not (self.managed or self.is_root or self.model)

    def read(self, values: dict[str, Any], steps_left: int) -> Any:
        if self.is_root:
            return values.get(ROOT)
        state = {key: values[key] for key in self.keys if key in values}
        for key, managed in self.managed.items():
            state[key] = managed.from_steps_left(steps_left)
        return state if self.model is None else self.model(**state)


class Branch(NamedTuple):
    action: Action
    ends: dict[Hashable, str] | None
    reader: Reader
    sees_unknown_keys: bool  # an unannotated router also sees what its node returned beyond the schema


class Join(NamedTuple):
    sources: tuple[str, ...]
    target: str

    @property
    def trigger(self) -> str:
        return f"join:{'+'.join(self.sources)}:{self.target}"


class Node:
    NOT_SEARCHED: Any = object()
    subgraph: Any = NOT_SEARCHED

    def __init__(self, name: str, spec: NodeSpec, reader: Reader, writable: dict[str, None]) -> None:
        self.name = name
        self.spec = spec
        self.action = spec.action
        self.reader = reader
        self.writable = writable  # an ordered set
        self.next: tuple[str, ...] = ()  # sorted
        self.joins: tuple[Join, ...] = ()  # those it is a source of
        self.branches: tuple[Branch, ...] = ()
        self.triggers: tuple[str, ...] = (START,) if name == START else (f"branch:to:{name}",)
        self.retry = retry_policies(spec.retry_policy)
        self.timeout = timeout_policy(spec.timeout)
        self.error_handler = spec.error_handler
        self.may_run_again = bool(self.retry or self.error_handler)
        if self.timeout:
            require_async(name, self.action)


def require_async(name: str, action: Action | None) -> None:
    if action is None or action.afunc is None:
        raise ValueError(
            f"Timeouts are only supported for async nodes in async runs: '{name}' cannot be cancelled"
        )


def _pass_through(value: Any) -> Any:
    return value


async def _pass_through_async(value: Any) -> Any:
    return value


_TAKE_INPUT = Action(None, _pass_through, _pass_through_async, (), START)


class Plan:
    def __init__(self, graph: Blueprint, *, is_strict: bool = False) -> None:
        _validate(graph)
        self.is_strict = is_strict
        self.checks_routes = is_strict or graph.checks_routes
        self.types = graph.types
        self.habits = graph.habits
        self.channels = dict(graph.channels)
        self.keys = tuple(self.channels)
        self.input_schema, self.output_schema = graph.input_schema, graph.output_schema
        self.state_schema, self.context_schema = graph.state_schema, graph.context_schema
        self.default_recursion_limit = graph.default_recursion_limit
        readers = {schema: Reader(schema, fields, self.keys) for schema, fields in graph.schemas.items()}
        if graph.make_state is not None:
            readers[graph.state_schema].model = graph.make_state
        self.output_keys = readers[graph.output_schema].keys
        self._output_model = readers[graph.output_schema].model

        channels = self.channels.items()
        self.plain_keys = frozenset(key for key, channel in channels if type(channel) is LastValue)
        self.expiring_keys = tuple(key for key, channel in channels if channel.expires)
        self.topics = frozenset(key for key, channel in channels if isinstance(channel, Topic))
        self.untracked_keys = frozenset(
            key for key, channel in channels if isinstance(channel, UntrackedValue)
        )
        holdings = ((key, what_it_holds(channel)) for key, channel in channels)
        self.message_keys = {
            key: holds for key, holds in holdings if holds and self.habits.names_messages_early
        }

        # The input is applied by a task like any other, in step 0.
        input_keys = dict.fromkeys(readers[graph.input_schema].keys)
        entry = NodeSpec(_TAKE_INPUT, graph.state_schema)
        self.entry = Node(START, entry, readers[graph.state_schema], input_keys)
        writable = dict.fromkeys(self.keys)
        self.nodes = {
            name: Node(name, spec, readers[spec.input_schema], writable) for name, spec in graph.nodes.items()
        }
        # A route is looked up by its formatted text, which for an enum member is not its value.
        self.routes = {f"{name}": name for name in self.nodes}
        self.deferred = frozenset(name for name, spec in graph.nodes.items() if spec.defer)
        self.joins = tuple(Join(*edge) for edge in sorted(graph.waiting_edges) if edge[1] != END)
        self.is_flat = not self.joins and not self.deferred  # so a trigger never outlives its step
        self._connect(graph, readers)

    def writes_with_ids(self, writes: list[Write]) -> list[Write]:
        keys = self.message_keys
        return [(key, with_ids(value, keys[key]) if key in keys else value) for key, value in writes]

    def as_output(self, values: Any) -> Any:
        return self._output_model(**values) if self._output_model and isinstance(values, dict) else values

    def own_interrupt(self, asked: Any) -> Any:
        """`asked` as an instance of the class that this graph's app knows."""
        if isinstance(asked, self.types.Interrupt):
            return asked
        schema = getattr(asked, "response_schema", None)
        return self.types.Interrupt(
            asked.value, asked.id, **({} if schema is None else {"response_schema": schema})
        )

    def _connect(self, graph: Blueprint, readers: dict[Any, Reader]) -> None:
        nodes = {START: self.entry, **self.nodes}
        for source, target in sorted(graph.edges):
            if target != END:
                nodes[source].next += (target,)
        for join in self.joins:
            for source in set(join.sources):
                nodes[source].joins += (join,)
            nodes[join.target].triggers = tuple(sorted((*nodes[join.target].triggers, join.trigger)))
        for source, routers in graph.branches.items():
            for router in routers.values():
                unannotated = router.input_schema is None
                reader = nodes[source].reader if unannotated else readers[router.input_schema]
                nodes[source].branches += (Branch(router.action, router.ends, reader, unannotated),)


def _validate(graph: Blueprint) -> None:
    edges = [*graph.edges, *((start, end) for starts, end in graph.waiting_edges for start in starts)]
    sources = {start for start, _ in edges} | {source for source, found in graph.branches.items() if found}
    _require_nodes(graph, sources - {START}, "An edge starts at")
    if START not in sources:
        raise ValueError("Graph must have an entrypoint: nothing follows START")
    _require_nodes(graph, (end for _, end in edges), "An edge ends at")
    for source, routers in graph.branches.items():
        for name, router in routers.items():
            _require_nodes(graph, (router.ends or {}).values(), f"The router `{name}` of `{source}` leads to")
    for name, spec in graph.nodes.items():
        _require_nodes(graph, spec.ends, f"`{name}` declares a Command to")


def _require_nodes(graph: Blueprint, names: Iterable[str], where: str) -> None:
    for name in names:
        if name not in graph.nodes and name != END:
            raise ValueError(f"{where} unknown node `{name}`")
