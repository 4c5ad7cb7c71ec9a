"""Our exceptions, as subclasses of LangGraph's too, so that an app's existing handlers catch them."""

from typing import Any

from langgraph import errors as theirs

from agno_port import errors as ours
from agno_port.bridges.langgraph import compat


def _base(change: str, name: str) -> Any:
    """LangGraph's exception of that name; in a release before `change`, a class that adds nothing."""
    return compat.since(change, f"errors.{name}", type(name, (Exception,), {}))


class GraphRecursionError(ours.GraphRecursionError, theirs.GraphRecursionError):
    pass


class InvalidUpdateError(ours.InvalidUpdateError, theirs.InvalidUpdateError):
    pass


class EmptyInputError(ours.EmptyInputError, theirs.EmptyInputError):
    pass


class NodeCancelledError(ours.NodeCancelledError, _base("NodeCancelledError", "NodeCancelledError")):  # type: ignore[misc]
    pass


class ParentCommand(ours.ParentCommand, theirs.ParentCommand):
    pass


class UnsupportedFeatureError(ours.UnsupportedFeatureError, theirs.GraphBubbleUp):
    pass


class NodeTimeoutError(ours.NodeTimeoutError, _base("timeouts", "NodeTimeoutError")):  # type: ignore[misc]
    pass


class GraphInterrupt(ours.GraphInterrupt, theirs.GraphInterrupt):
    pass


class GraphDrained(ours.GraphDrained, _base("draining", "GraphDrained")):  # type: ignore[misc]
    pass
