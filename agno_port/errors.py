"""Exceptions. A name that LangGraph also has is raised in the same situations."""

from __future__ import annotations

__all__ = [
    "EmptyInputError",
    "GraphBubbleUp",
    "GraphInterrupt",
    "GraphRecursionError",
    "InvalidUpdateError",
    "NodeCancelledError",
    "ParentCommand",
    "UnsupportedFeatureError",
]


class GraphRecursionError(RecursionError):
    """The run used up its `recursion_limit`."""


class InvalidUpdateError(Exception):
    """A node's return value cannot be applied to the state."""


class EmptyInputError(Exception):
    """A fresh run was given nothing to start from."""


class NodeCancelledError(Exception):
    """A node raised `CancelledError` although nobody cancelled the run."""

    def __init__(self, node: str, message: str | None = None) -> None:
        Exception.__init__(self, message or f"Node {node!r} cancelled itself")
        self.node = node


class GraphBubbleUp(Exception):
    """Control flow that travels up as an exception. It is not a failure."""


class GraphInterrupt(GraphBubbleUp):
    """A node asked to pause the run."""


class ParentCommand(GraphBubbleUp):
    """Carries a `Command(graph=Command.PARENT)`, its only argument, to the calling graph."""


class UnsupportedFeatureError(NotImplementedError, GraphBubbleUp):
    """The graph or the call uses something this engine does not run.

    It is no failure of the app's, so it travels past whatever handles those, such as a `ToolNode`.
    """

    def __init__(self, feature: str) -> None:
        super().__init__(feature)
        self.feature = feature

    def __str__(self) -> str:
        return f"agno_port does not support {self.feature}"
