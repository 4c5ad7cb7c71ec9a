"""Our exceptions, as subclasses of LangGraph's too, so that an app's existing handlers catch them."""

from langgraph import errors as theirs

from agno_port import errors as ours
from agno_port.bridges.langgraph import compat


class GraphRecursionError(ours.GraphRecursionError, theirs.GraphRecursionError):
    pass


class InvalidUpdateError(ours.InvalidUpdateError, theirs.InvalidUpdateError):
    pass


class EmptyInputError(ours.EmptyInputError, theirs.EmptyInputError):
    pass


class NodeCancelledError(ours.NodeCancelledError, compat.error_class("NodeCancelledError")):  # type: ignore[misc]
    pass


class ParentCommand(ours.ParentCommand, theirs.ParentCommand):
    pass


class UnsupportedFeatureError(ours.UnsupportedFeatureError, theirs.GraphBubbleUp):
    pass


class NodeTimeoutError(ours.NodeTimeoutError, compat.error_class("NodeTimeoutError")):  # type: ignore[misc]
    pass


class GraphInterrupt(ours.GraphInterrupt, theirs.GraphInterrupt):
    pass


class GraphDrained(ours.GraphDrained, compat.error_class("GraphDrained")):  # type: ignore[misc]
    pass
