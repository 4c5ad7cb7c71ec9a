"""The methods that put a graph together."""

from __future__ import annotations

import copy
import dataclasses
from collections.abc import Hashable, Sequence
from typing import Any, Literal, Self, Union, get_args, get_origin

from agno_port.compat import interop
from agno_port.compat.versions import flags_of
from agno_port.control import END, START, Command
from agno_port.graph.actions import as_action, hints_of, is_runnable
from agno_port.graph.blueprint import Blueprint, BranchSpec, NodeSpec
from agno_port.policies import timeout_policy
from agno_port.state.channels import LastValue
from agno_port.state.schema import Managed, fields_of

_DEFAULT_HANDLER = "__default_error_handler__"


class GraphBuilder(Blueprint):
    __eq__ = object.__eq__
    __hash__ = object.__hash__

    def __init__(
        self,
        state_schema: Any,
        context_schema: Any = None,
        *,
        input_schema: Any = None,
        output_schema: Any = None,
        behaves_as: str | None = None,
        **older_names: Any,
    ) -> None:
        """`behaves_as` is a version of LangGraph, whose behaviour the graph has in place of the newest's."""
        super().__init__(
            state_schema,
            input_schema or older_names.get("input") or state_schema,
            output_schema or older_names.get("output") or state_schema,
            context_schema or older_names.get("config_schema"),
            flags=flags_of(behaves_as),
        )
        self._node_defaults: dict[str, Any] = {}
        self._add_schema(state_schema)
        for schema in (self.input_schema, self.output_schema):
            if schema is state_schema:
                continue
            self._add_schema(schema)
            managed = [key for key, kind in self.schemas[schema].items() if isinstance(kind, Managed)]
            if managed and schema != state_schema:
                raise ValueError(f"Managed keys cannot be input or output: {', '.join(managed)}")

    def add_node(
        self,
        node: Any,
        action: Any = None,
        *,
        defer: bool = False,
        metadata: dict[str, Any] | None = None,
        input_schema: Any = None,
        retry_policy: Any = None,
        cache_policy: Any = None,
        error_handler: Any = None,
        destinations: dict[str, str] | tuple[str, ...] | None = None,
        timeout: Any = None,
        trace_policy: Any = None,
        **older_names: Any,
    ) -> Self:
        """Add `action` under the name `node`, or `node` itself under its own name."""
        if not isinstance(node, str):
            node, action = _name_of(node), node
        if action is None:
            raise RuntimeError(f"Node `{node}` needs a function to run")
        if node in self.nodes:
            raise ValueError(f"Node `{node}` already present; choose another name")
        if node in (START, END):
            raise ValueError(f"Node `{node}` is reserved; choose another name")
        if "|" in node or ":" in node:
            raise ValueError(f"Node `{node}` has a reserved character in its name: '|' or ':'")
        hinted_schema, returns = hints_of(action, self.schemas)
        schema = input_schema or older_names.get("input") or hinted_schema or self.state_schema
        handler = None if error_handler is None else f"__error_handler__{node}"
        if handler is not None:
            self.nodes[handler] = NodeSpec(as_action(error_handler), schema)
        self.nodes[node] = NodeSpec(
            as_action(action),
            schema,
            metadata,
            defer,
            _command_targets(returns) if destinations is None else destinations,
            retry_policy or older_names.get("retry"),
            cache_policy,
            timeout if timeout is None else timeout_policy(timeout),
            handler,
            trace_policy,
        )
        if schema not in self.schemas:
            self._add_schema(schema)
        return self

    def set_node_defaults(
        self,
        *,
        retry_policy: Any = None,
        cache_policy: Any = None,
        error_handler: Any = None,
        timeout: Any = None,
    ) -> Self:
        """Policies for every node that has none of its own."""
        given = {
            "retry_policy": retry_policy,
            "cache_policy": cache_policy,
            "error_handler": error_handler,
            "timeout": timeout,
        }
        self._node_defaults |= {name: value for name, value in given.items() if value is not None}
        return self

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Run `end_key` after `start_key`; given several starts, after all of them."""
        starts = (start_key,) if isinstance(start_key, str) else tuple(start_key)
        if END in starts:
            raise ValueError("END cannot be a start node")
        if end_key == START:
            raise ValueError("START cannot be an end node")
        if isinstance(start_key, str):
            self.edges.add((start_key, end_key))
            return self
        for name in (*starts, end_key):
            if name not in self.nodes and name != END:
                raise ValueError(f"Add the node `{name}` before a join that names it")
        self.waiting_edges.add((starts, end_key))
        return self

    def add_conditional_edges(
        self, source: str, path: Any, path_map: dict[Hashable, str] | list[str] | None = None
    ) -> Self:
        """After `source`, go where `path(state)` says, translated through `path_map`."""
        action = as_action(path)
        name = action.name or "condition"
        routers = self.branches.setdefault(source, {})
        if name in routers:
            raise ValueError(f"Branch with name `{name}` already exists for node `{source}`")
        schema, returns = hints_of(getattr(path, "func", None) if is_runnable(path) else path)
        ends: dict[Hashable, str] | None = None
        if isinstance(path_map, dict):
            ends = dict(path_map)
        elif isinstance(path_map, list):
            ends = {target: target for target in path_map}
        elif get_origin(returns) is Literal:
            ends = {target: target for target in get_args(returns)}
        routers[name] = BranchSpec(action, ends, schema)
        if schema is not None:
            self._add_schema(schema)
        return self

    def add_sequence(self, nodes: Sequence[Any]) -> Self:
        """Add callables or (name, callable) pairs, each with an edge to the next."""
        if not nodes:
            raise ValueError("A sequence needs at least one node")
        previous = None
        for entry in nodes:
            name, action = entry if isinstance(entry, tuple) else (_own_name(entry), entry)
            self.add_node(name, action)
            if previous is not None:
                self.add_edge(previous, name)
            previous = name
        return self

    def set_entry_point(self, key: str) -> Self:
        return self.add_edge(START, key)

    def set_conditional_entry_point(
        self, path: Any, path_map: dict[Hashable, str] | list[str] | None = None
    ) -> Self:
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        return self.add_edge(key, END)

    def _with_defaults(self) -> Blueprint:
        """The graph with the node defaults filled in. The builder itself stays as it is."""
        if not self._node_defaults:
            return self
        defaults = dict(self._node_defaults)
        nodes = dict(self.nodes)
        handlers = {spec.error_handler for spec in nodes.values()} | {_DEFAULT_HANDLER}
        if "error_handler" in defaults:
            nodes[_DEFAULT_HANDLER] = NodeSpec(as_action(defaults["error_handler"]), self.state_schema)
            defaults["error_handler"] = _DEFAULT_HANDLER
        for name, spec in nodes.items():
            unfit = ("error_handler", "cache_policy") if name in handlers else ()
            missing = {k: v for k, v in defaults.items() if getattr(spec, k) is None and k not in unfit}
            nodes[name] = dataclasses.replace(spec, **missing) if missing else spec
        graph = copy.copy(self)
        graph.nodes = nodes
        return graph

    def _add_schema(self, schema: Any) -> None:
        if schema in self.schemas:
            return
        self.schemas[schema] = fields_of(schema)
        for key, channel in self.schemas[schema].items():
            if isinstance(channel, Managed):
                continue
            known = self.channels.setdefault(key, channel)
            # A plain annotation merely names a key that another schema defines.
            if type(channel) is not LastValue and not known.same_rule(channel):
                raise ValueError(f"Key '{key}' already exists with a different type of channel or reducer")


def _own_name(action: Any) -> str:
    return getattr(action, "__name__", type(action).__name__)


def _name_of(action: Any) -> str:
    return action.get_name() if is_runnable(action) else _own_name(action)


def _command_targets(returns: Any) -> tuple[str, ...]:
    """The names in a `Command[Literal[...]]` return annotation."""
    if returns is None or isinstance(returns, type):
        return ()
    kinds = (Command, *interop.current().commands)
    for option in get_args(returns) if get_origin(returns) is Union else (returns,):
        if get_origin(option) in kinds and get_origin(get_args(option)[0]) is Literal:
            return get_args(get_args(option)[0])
    return ()
