"""Our exceptions, as subclasses of LangGraph's too, so that an app's existing handlers catch them."""

from langgraph import errors as theirs

from agno_port import errors as ours


class GraphRecursionError(ours.GraphRecursionError, theirs.GraphRecursionError):
    pass


class InvalidUpdateError(ours.InvalidUpdateError, theirs.InvalidUpdateError):
    pass


class EmptyInputError(ours.EmptyInputError, theirs.EmptyInputError):
    pass


class NodeCancelledError(ours.NodeCancelledError, theirs.NodeCancelledError):
    pass


class ParentCommand(ours.ParentCommand, theirs.ParentCommand):
    pass


class UnsupportedFeatureError(ours.UnsupportedFeatureError, theirs.GraphBubbleUp):
    pass


class NodeTimeoutError(ours.NodeTimeoutError, theirs.NodeTimeoutError):
    pass


class GraphInterrupt(ours.GraphInterrupt, theirs.GraphInterrupt):
    pass


class GraphDrained(ours.GraphDrained, theirs.GraphDrained):
    pass
