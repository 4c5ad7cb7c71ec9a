"""A validated graph, laid out for the machine. Nothing here changes once it is built.

A `Plan` is made from a `Blueprint`, and works out once what every step would otherwise look up: the keys that
each node reads and may write, where its edges and routers lead, and the joins that wait for it. A run's input
is applied by a node like any other, `Plan.entry`, so the machine has no separate first step. In an
`@entrypoint`, that node is the app's function.
"""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import filterfalse
from types import MappingProxyType
from typing import Any, NamedTuple

from agno_port.compat.constants import edge_trigger, join_trigger
from agno_port.control import END, START
from agno_port.graph.actions import Action
from agno_port.graph.blueprint import Blueprint, NodeSpec
from agno_port.policies import retry_policies, timeout_policy
from agno_port.state.channels import BinaryOperatorAggregate, Channel, LastValue, Topic, UntrackedValue
from agno_port.state.messages import Holds, add_messages, what_it_holds, with_ids
from agno_port.state.schema import ROOT, Fields, Managed, is_model
from agno_port.state.updates import Write

_NO_KEYS: frozenset[str] = frozenset()


class Reader:
    """Builds what a node with one input schema receives."""

    __slots__ = ("is_root", "is_whole_state", "keys", "managed", "model")

    def __init__(self, schema: Any, fields: Fields, all_keys: tuple[str, ...]) -> None:
        self.managed = {key: kind for key, kind in fields.items() if isinstance(kind, Managed)}
        self.keys = tuple(filterfalse(self.managed.__contains__, fields))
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
    """A router, and where its choices lead."""

    action: Action
    ends: dict[Hashable, str] | None
    reader: Reader
    sees_unknown_keys: bool  # an unannotated router also sees what its node returned beyond the schema


class Join(NamedTuple):
    """An edge from several nodes, which fires once all of them have run."""

    sources: tuple[str, ...]
    target: str

    @property
    def trigger(self) -> str:
        return join_trigger(self.sources, self.target)


class Node:
    """A node with its edges, routers and policies."""

    __slots__ = (
        *("action", "branches", "joins", "may_run_again", "name", "next", "reader", "retry", "spec"),
        *("subgraph", "takes_as_it_is", "takes_input", "timeout", "waits_for", "writable"),
    )
    NOT_SEARCHED: Any = object()

    def __init__(self, name: str, spec: NodeSpec, reader: Reader, writable: Writable) -> None:
        self.name = name
        self.takes_input = name == START
        self.spec = spec
        self.action = spec.action
        self.reader = reader
        self.writable, self.takes_as_it_is = writable
        self.next: tuple[str, ...] = ()  # sorted
        self.joins: tuple[Join, ...] = ()  # those it is a source of
        self.waits_for: tuple[Join, ...] = ()
        self.branches: tuple[Branch, ...] = ()
        self.subgraph = Node.NOT_SEARCHED
        self.retry = retry_policies(spec.retry_policy) if spec.retry_policy else ()
        self.may_run_again = bool(self.retry or spec.error_handler)
        self.timeout = spec.timeout if spec.timeout is None else timeout_policy(spec.timeout)
        if self.timeout:
            require_async(name, self.action)

    def with_defaults(self, retry_policy: Any, cache_policy: Any) -> Node:
        node = copy.copy(self)
        node.retry = self.retry or retry_policies(retry_policy)
        node.may_run_again = bool(node.retry or self.error_handler)
        node.spec = dataclasses.replace(self.spec, cache_policy=self.spec.cache_policy or cache_policy)
        return node

    @property
    def error_handler(self) -> str | None:
        return self.spec.error_handler

    @property
    def triggers(self) -> tuple[str, ...]:
        own = START if self.takes_input else edge_trigger(self.name)
        return tuple(sorted((own, *(join.trigger for join in self.waits_for)))) if self.waits_for else (own,)


# The keys as an ordered set, and whether a dict holds none but those.
Writable = tuple[dict[str, None], Callable[[dict[str, Any]], bool]]


def writable(keys: Iterable[str], known: frozenset[str] = _NO_KEYS) -> Writable:
    """`known` is used if it holds the same keys, since even a small set is as large as a node."""
    ordered = dict.fromkeys(keys)
    as_set = known if known == ordered.keys() else frozenset(ordered)
    return ordered, _never if ROOT in ordered else as_set.issuperset


def _never(result: dict[str, Any]) -> bool:
    return False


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
    """What `compile` makes of a blueprint. All the runs of a graph share it."""

    # For the nodes and `@task` calls that have none of their own.
    retry_policy: Any = ()
    cache_policy: Any = None
    overlap: Any = None  # an `OverlapPlan`
    settings: Mapping[str, Any] = MappingProxyType({})  # those that `with_settings` has changed
    _as_built: dict[str, Node] | None = None

    def __init__(self, graph: Blueprint) -> None:
        self.is_strict = False
        self.checks_routes = graph.checks_routes
        self.types = graph.types
        self.flags = graph.flags
        self.channels = dict(graph.channels)
        self.keys = tuple(self.channels)
        self.input_schema, self.output_schema = graph.input_schema, graph.output_schema
        self.state_schema, self.context_schema = graph.state_schema, graph.context_schema
        self._sort_keys()
        self.output: Any = None  # how the runtime shows `output_keys`
        self.deferred = frozenset([name for name, spec in graph.nodes.items() if spec.defer]) or _NO_KEYS
        self.joins = tuple(Join(*edge) for edge in sorted(graph.waiting_edges) if edge[1] != END)
        self.is_flat = not self.joins and not self.deferred  # so a trigger never outlives its step
        if graph.entrypoint is None:
            self._lay_out_graph(graph)
        else:
            self._lay_out_entrypoint(graph.entrypoint, graph.nodes[graph.entrypoint])

    def _lay_out_graph(self, graph: Blueprint) -> None:
        _validate(graph)
        readers = {schema: Reader(schema, fields, self.keys) for schema, fields in graph.schemas.items()}
        if graph.make_state is not None:
            readers[graph.state_schema].model = graph.make_state
        self.output_keys: Any = readers[graph.output_schema].keys  # a bare key, to show its bare value
        self.stream_keys: Any = self.keys  # what streams and snapshots show
        self._output_model = readers[graph.output_schema].model

        # The input is applied by a task like any other, in step 0.
        all_keys, input_keys = writable(self.keys, self.plain_keys), readers[graph.input_schema].keys
        entry, taken = NodeSpec(_TAKE_INPUT, graph.state_schema), input_keys == self.keys
        self.entry = Node(
            START, entry, readers[graph.state_schema], all_keys if taken else writable(input_keys)
        )
        self.nodes = {
            name: Node(name, spec, readers[spec.input_schema], all_keys) for name, spec in graph.nodes.items()
        }
        self._connect(graph, readers)

    def _lay_out_entrypoint(self, name: str, spec: NodeSpec) -> None:
        self.output_keys = self.stream_keys = END
        self._output_model = None
        self.entry = Node(name, spec, Reader(None, {}, self.keys), (dict.fromkeys(self.keys), _never))
        self.entry.takes_input = True
        self.nodes = {name: self.entry}

    @property
    def is_entrypoint(self) -> bool:
        return self.entry.name != START

    @property
    def all_nodes(self) -> dict[str, Node]:
        """With `entry` first."""
        return {self.entry.name: self.entry, **self.nodes}

    def with_settings(self, settings: Mapping[str, Any]) -> Plan:
        """A copy in which these attributes have other values."""
        plan = copy.copy(self)
        plan.settings, plan.output = {**self.settings, **settings}, None
        for name, value in settings.items():
            setattr(plan, name, self.checked_keys(value) if name.endswith("_keys") else value)
        if settings.keys() & {"retry_policy", "cache_policy"}:
            built = plan._as_built = self._as_built or self.all_nodes
            uncached = {START, *(node.error_handler for node in built.values())}
            plan.nodes = {
                name: node.with_defaults(plan.retry_policy, None if name in uncached else plan.cache_policy)
                for name, node in built.items()
            }
            plan.entry = plan.nodes[self.entry.name]
            plan.nodes.pop(START, None)
        return plan

    def checked_keys(self, keys: Any) -> Any:
        for key in [keys] if isinstance(keys, str) else keys or ():
            if key not in self.channels:
                raise ValueError(f"Output key '{key}' is not a key of the state")
        return keys if isinstance(keys, str) else self.keys if keys is None else tuple(keys)

    @functools.cached_property
    def routes(self) -> dict[str, str]:
        """A route is looked up by its formatted text, which for an enum member is not its value."""
        return {f"{name}": name for name in self.nodes}

    def _sort_keys(self) -> None:
        special = {key: channel for key, channel in self.channels.items() if type(channel) is not LastValue}
        self.plain_keys = frozenset(self.channels.keys() - special)
        self.reducing_keys = self.expiring_keys = tuple[str, ...]()
        self.topics = self.untracked_keys = self.chat_keys = _NO_KEYS
        self.message_keys = {}
        for key, channel in special.items():
            self.reducing_keys += (key,)
            if channel.expires:
                self.expiring_keys += (key,)
            if isinstance(channel, Topic):
                self.topics |= {key}
            elif isinstance(channel, UntrackedValue):
                self.untracked_keys |= {key}
            elif type(channel) is BinaryOperatorAggregate and channel.reducer is add_messages:
                self.chat_keys |= {key}
            if holds := self._named_early(channel):
                self.message_keys[key] = holds

    def _named_early(self, channel: Channel) -> Holds | None:
        holds, flags = what_it_holds(channel), self.flags
        if holds is Holds.MERGED_MESSAGES:
            return holds if flags.names_merged_messages_early else None
        if holds is None or not flags.names_delta_messages_early:
            return None
        return holds if flags.converts_delta_messages else Holds.ANY_DELTAS

    def writes_with_ids(self, writes: list[Write]) -> list[Write]:
        named = []
        for key, value in writes:
            holds = self.message_keys.get(key)
            named.append((key, value if holds is None else with_ids(value, holds)))
        return named

    def as_output(self, values: Any) -> Any:
        return self._output_model(**values) if self._output_model and isinstance(values, dict) else values

    def own_interrupt(self, interrupt: Any) -> Any:
        """`interrupt` as an instance of the class that this graph's app knows."""
        if type(interrupt) in (self.types.Interrupt, dict):  # a server reads its threads as JSON data
            return interrupt
        schema = getattr(interrupt, "response_schema", None)
        return self.types.Interrupt(
            interrupt.value, interrupt.id, **({} if schema is None else {"response_schema": schema})
        )

    def _connect(self, graph: Blueprint, readers: dict[Any, Reader]) -> None:
        nodes = self.all_nodes
        fans: dict[str, list[str]] = {}
        for source, target in graph.edges:
            if target != END and (node := nodes[source]).next:
                fans.setdefault(source, [*node.next]).append(target)
            elif target != END:
                node.next = (target,)
        for source, targets in fans.items():
            nodes[source].next = tuple(sorted(targets))
        for join in self.joins:
            for source in set(join.sources):
                nodes[source].joins += (join,)
            nodes[join.target].waits_for += (join,)
        for source, routers in graph.branches.items():
            for router in routers.values():
                unannotated = router.input_schema is None
                reader = nodes[source].reader if unannotated else readers[router.input_schema]
                nodes[source].branches += (Branch(router.action, router.ends, reader, unannotated),)


def _validate(graph: Blueprint) -> None:
    edges = [*graph.edges, *((start, end) for starts, end in graph.waiting_edges for start in starts)]
    starts, ends = zip(*edges, strict=True) if edges else ((), ())
    sources = {*starts, *filter(graph.branches.get, graph.branches)}
    _require_nodes(graph, sources - {START}, "An edge starts at")
    if START not in sources:
        raise ValueError("Graph must have an entrypoint: nothing follows START")
    _require_nodes(graph, ends, "An edge ends at")
    for source, routers in graph.branches.items():
        for name, router in routers.items():
            _require_nodes(graph, (router.ends or {}).values(), f"The router `{name}` of `{source}` leads to")
    for name, spec in graph.nodes.items():
        if spec.ends:
            _require_nodes(graph, spec.ends, f"`{name}` declares a Command to")


def _require_nodes(graph: Blueprint, names: Iterable[str], where: str) -> None:
    for name in filterfalse(graph.nodes.__contains__, names):
        if name != END:
            raise ValueError(f"{where} unknown node `{name}`")
