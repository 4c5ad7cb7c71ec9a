"""A graph as plain, unchecked data. The builder fills one in, and so does a bridge."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from agno_port import results
from agno_port.compat.versions import NEWEST, VersionFlags
from agno_port.graph.actions import Action
from agno_port.state.channels import Channel
from agno_port.state.schema import Fields


@dataclass(slots=True)
class NodeSpec:
    action: Action
    input_schema: Any
    metadata: dict[str, Any] | None = None
    defer: bool = False
    ends: tuple[str, ...] | dict[str, str] = ()  # where its Commands say they may go
    retry_policy: Any = None
    cache_policy: Any = None
    timeout: Any = None
    error_handler: str | None = None  # the name of the node that takes over
    trace_policy: Any = None


@dataclass(slots=True)
class BranchSpec:
    action: Action
    ends: dict[Hashable, str] | None
    input_schema: Any


@dataclass
class Blueprint:
    state_schema: Any
    input_schema: Any
    output_schema: Any
    context_schema: Any
    channels: dict[str, Channel] = field(default_factory=dict)
    schemas: dict[Any, Fields] = field(default_factory=dict)
    nodes: dict[str, NodeSpec] = field(default_factory=dict)
    edges: set[tuple[str, str]] = field(default_factory=set)
    waiting_edges: set[tuple[tuple[str, ...], str]] = field(default_factory=set)
    branches: dict[str, dict[str, BranchSpec]] = field(default_factory=dict)
    entrypoint: str | None = None  # the only node, if it takes the input itself
    flags: VersionFlags = NEWEST
    types: Any = results  # the classes in which results are handed to the app
    make_state: Callable[..., Any] | None = None  # in place of calling the state's class
    checks_routes: bool = False  # as strict mode does
