"""What a node or router returns to steer the run."""

from __future__ import annotations

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Generic, Literal, TypeVar

from agno_port.compat.base_classes import InteropType, InteropValue
from agno_port.policies import timeout_policy

START = "__start__"
END = "__end__"

NodeName = TypeVar("NodeName")


class Send(InteropValue, metaclass=InteropType):
    """Run `node` in the next step, with `arg` as its whole input."""

    __slots__ = ("arg", "node", "timeout")
    # LangGraph takes a bare Send from a node only because its class has annotations.
    node: str
    arg: Any
    timeout: Any

    def __init__(self, /, node: str, arg: Any, *, timeout: Any = None) -> None:
        self.node = node
        self.arg = arg
        self.timeout = timeout if timeout is None else timeout_policy(timeout)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Send):
            return NotImplemented
        return (self.node, self.arg, self.timeout) == (other.node, other.arg, getattr(other, "timeout", None))

    def __hash__(self) -> int:
        return hash((self.node, self.arg))

    def __repr__(self) -> str:
        return f"Send(node={self.node!r}, arg={self.arg!r})"


@dataclass(frozen=True, kw_only=True)
class Command(InteropValue, Generic[NodeName], metaclass=InteropType):
    """Update the state and choose further nodes in one return value."""

    graph: str | None = None
    update: Any = None
    resume: Any = None
    goto: Send | Sequence[Send | NodeName] | NodeName = ()

    PARENT: ClassVar[Literal["__parent__"]] = "__parent__"

    def __post_init__(self) -> None:
        # A LangChain tool turns any result into text unless it inherits this marker. Importing the
        # marker up front would load langchain-core, so it is mixed in once something else has.
        tools = sys.modules.get("langchain_core.messages.tool")
        if tools is not None and not issubclass(Command, tools.ToolOutputMixin):
            Command.__bases__ = (*Command.__bases__, tools.ToolOutputMixin)


@dataclass(slots=True)
class Overwrite(InteropValue):
    """Replace a reducer key's value instead of reducing into it."""

    value: Any
    type: Literal["__overwrite__"] = "__overwrite__"
