"""What a graph hands back besides its state."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple, TypeVar

from agno_port.compat.base_classes import InteropType, InteropValue
from agno_port.errors import NodeError as NodeError

Value = TypeVar("Value")

INTERRUPT = "__interrupt__"  # the key under which results and events list pending interrupts


@dataclass(slots=True)
class Interrupt(InteropValue, metaclass=InteropType):
    """What a node has paused for with `interrupt()`. Resume it with `Command(resume={id: value})`."""

    value: Any
    id: str = "placeholder-id"
    response_schema: Any = None

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Interrupt):
            return NotImplemented
        schema = getattr(other, "response_schema", None)  # an older LangGraph's has none
        return (self.value, self.id, self.response_schema) == (other.value, other.id, schema)


class PregelTask(NamedTuple):
    """A task, as a `StateSnapshot` lists it."""

    id: str
    name: str
    path: tuple[Any, ...]
    error: Any = None
    interrupts: tuple[Interrupt, ...] = ()
    state: Any = None  # for a subgraph: its config, or with `subgraphs=True` its snapshot
    result: Any = None


class _SnapshotFields(NamedTuple):
    values: Any
    next: tuple[str, ...]
    config: dict[str, Any]
    metadata: dict[str, Any] | None
    created_at: str | None
    parent_config: dict[str, Any] | None
    tasks: tuple[PregelTask, ...]
    interrupts: tuple[Interrupt, ...]


class StateSnapshot(_SnapshotFields):
    """What `get_state` returns: the state at a checkpoint, and the tasks that come next."""

    __slots__ = ()  # a class apart from its fields, so that the bridge can give it another base


class StateUpdate(NamedTuple):
    """One edit, for `bulk_update_state`."""

    values: Any
    as_node: str | None = None
    task_id: str | None = None


@dataclass(frozen=True)
class GraphOutput(Generic[Value]):
    """What `invoke(version="v2")` returns."""

    value: Value
    interrupts: tuple[Interrupt, ...] = ()
