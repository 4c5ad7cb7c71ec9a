"""Names that apps use in annotations and in `isinstance`."""

from abc import ABC
from typing import TYPE_CHECKING, Any, Literal

from typing_extensions import TypedDict, TypeVar

from agno_port.checkpoint.base import BaseCheckpointSaver
from agno_port.compat.base_classes import VirtualBase
from agno_port.compat.constants import TAG_HIDDEN, TAG_NOSTREAM
from agno_port.compiled import CompiledGraph

__all__ = [
    "TAG_HIDDEN",
    "TAG_NOSTREAM",
    "ActionRequest",
    "All",
    "Checkpointer",
    "CompiledStateGraph",
    "ContextT",
    "Durability",
    "HumanInterrupt",
    "HumanInterruptConfig",
    "HumanResponse",
    "InputT",
    "OutputT",
    "StateT",
    "StreamMode",
]


All = Literal["*"]
Checkpointer = None | bool | BaseCheckpointSaver
Durability = Literal["sync", "async", "exit"]
StreamMode = Literal["values", "updates", "checkpoints", "tasks", "debug", "messages", "custom", "tools"]

StateT = TypeVar("StateT")
ContextT = TypeVar("ContextT", default=None)
InputT = TypeVar("InputT", default=StateT)
OutputT = TypeVar("OutputT", default=StateT)

if TYPE_CHECKING:
    from typing import Generic

    class CompiledStateGraph(CompiledGraph, Generic[StateT, ContextT, InputT, OutputT]): ...

else:

    class CompiledStateGraph(VirtualBase, ABC):
        """Any compiled graph, ours or LangGraph's."""

    CompiledStateGraph.register(CompiledGraph)


class HumanInterruptConfig(TypedDict):
    """Which kinds of answer the person may give."""

    allow_ignore: bool
    allow_respond: bool
    allow_edit: bool
    allow_accept: bool


class ActionRequest(TypedDict):
    action: str
    args: dict[Any, Any]


class HumanInterrupt(TypedDict):
    """A question in the form that Agent Inbox shows."""

    action_request: ActionRequest
    config: HumanInterruptConfig
    description: str | None


class HumanResponse(TypedDict):
    type: Literal["accept", "ignore", "response", "edit"]
    args: str | ActionRequest | None
