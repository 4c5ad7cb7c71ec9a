"""Exceptions. A name that LangGraph also has is raised in the same situations."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

__all__ = [
    "ConflictError",
    "EmptyInputError",
    "GraphBubbleUp",
    "GraphDrained",
    "GraphInterrupt",
    "GraphRecursionError",
    "InvalidUpdateError",
    "NodeCancelledError",
    "NodeError",
    "NodeTimeoutError",
    "ParentCommand",
    "StorageError",
    "UnreadableThreadError",
    "UnsupportedFeatureError",
]

refusal_hook: Callable[[str], None] | None = None  # set by `observing.set_observer`


class GraphRecursionError(RecursionError):
    """The run used up its `recursion_limit`."""


class InvalidUpdateError(Exception):
    """A node's return value cannot be applied to the state."""


class EmptyInputError(Exception):
    """A fresh run was given nothing to start from."""


class ConflictError(Exception):
    """Another run has changed the thread, or holds it. This run's current step was not saved."""


class StorageError(Exception):
    """A saver's database failed. The step that was being saved is either there whole, or not at all."""


class UnreadableThreadError(StorageError):
    """A thread is damaged, or needs a key, a class or an upgrade that this process lacks."""


class NodeCancelledError(Exception):
    """A node raised `CancelledError` although nobody cancelled the run."""

    def __init__(self, node: str, message: str | None = None) -> None:
        Exception.__init__(self, message or f"Node {node!r} cancelled itself")
        self.node = node


class NodeTimeoutError(Exception):
    """A node passed its `timeout`. Not a `TimeoutError`, so that a retry policy covers it by default."""

    def __init__(
        self,
        node: str,
        elapsed: float,
        *,
        kind: Literal["idle", "run"],
        idle_timeout: Any = None,
        run_timeout: Any = None,
    ) -> None:
        self.node, self.elapsed, self.kind = node, elapsed, kind
        self.idle_timeout, self.run_timeout = idle_timeout, run_timeout
        self.timeout = idle_timeout if kind == "idle" else run_timeout
        Exception.__init__(self, f"Node '{node}' exceeded its {kind} timeout of {self.timeout:.3f}s")


@dataclass(frozen=True, slots=True)
class NodeError:
    """What an error handler is given as `error`."""

    node: str
    error: BaseException


class GraphBubbleUp(Exception):
    """Control flow that travels up as an exception. It is not a failure."""


class GraphInterrupt(GraphBubbleUp):
    """Pauses the run. Its only argument holds its interrupts, if any."""

    def __init__(self, interrupts: Sequence[Any] = ()) -> None:
        super().__init__(interrupts)


class GraphDrained(GraphBubbleUp):
    """The run stopped between steps because its `RunControl` asked it to. Input None continues it."""

    def __init__(self, reason: str = "shutdown") -> None:
        Exception.__init__(self, f"Graph drained: {reason}")
        self.reason = reason


class ParentCommand(GraphBubbleUp):
    """Carries a `Command(graph=Command.PARENT)`, its only argument, to the calling graph."""

    def __init__(self, command: Any) -> None:
        super().__init__(command)


class UnsupportedFeatureError(NotImplementedError, GraphBubbleUp):
    """The graph or the call uses something this engine does not run.

    It is no failure of the app's, so it travels past whatever handles those, such as a `ToolNode`.
    """

    def __init__(self, feature: str) -> None:
        super().__init__(feature)
        self.feature = feature
        if refusal_hook is not None:
            refusal_hook(feature)

    def __str__(self) -> str:
        return f"agno_port does not support {self.feature}"
