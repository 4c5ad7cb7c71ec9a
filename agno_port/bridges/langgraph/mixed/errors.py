"""A handler for either library's exception catches both.

LangGraph's exceptions gain ours as a base class. Ours are raised as the subclasses of LangGraph's below.
"""

from __future__ import annotations

import functools
from typing import Any

from agno_port import errors as ours
from agno_port.bridges.langgraph import compat


def _theirs(own: type[Exception], change: str | None = None) -> Any:
    """LangGraph's exception of that name, now derived from `own`. In a release before `change`, `own`."""
    theirs = compat.since(change, f"errors.{own.__name__}", own)
    if theirs is not own:

        def init(error: Any, /, *args: Any, **kwargs: Any) -> None:
            """Passes over our constructor, which takes other arguments, but not over an app's mixin."""
            super(own, error).__init__(*args, **kwargs)

        # The first base must keep the layout.
        body = {"__slots__": (), "__init__": init, "__module__": __name__}
        theirs.__bases__ = (type("_Base", theirs.__bases__, body), own)
    return theirs


class GraphBubbleUp(_theirs(ours.GraphBubbleUp)):  # type: ignore[misc]
    pass


class GraphRecursionError(_theirs(ours.GraphRecursionError)):  # type: ignore[misc]
    pass


class InvalidUpdateError(_theirs(ours.InvalidUpdateError)):  # type: ignore[misc]
    pass


class EmptyInputError(_theirs(ours.EmptyInputError)):  # type: ignore[misc]
    pass


class NodeCancelledError(_theirs(ours.NodeCancelledError, "NodeCancelledError")):  # type: ignore[misc]
    __init__ = ours.NodeCancelledError.__init__


class NodeTimeoutError(_theirs(ours.NodeTimeoutError, "timeouts")):  # type: ignore[misc]
    __init__ = ours.NodeTimeoutError.__init__


class ParentCommand(_theirs(ours.ParentCommand)):  # type: ignore[misc]
    pass


class GraphInterrupt(_theirs(ours.GraphInterrupt)):  # type: ignore[misc]
    pass


class GraphDrained(_theirs(ours.GraphDrained, "draining")):  # type: ignore[misc]
    __init__ = ours.GraphDrained.__init__


class UnsupportedFeatureError(ours.UnsupportedFeatureError, GraphBubbleUp):
    pass


@functools.cache
def for_both(kind: type) -> Any:
    """The class to raise in place of `kind`, which may be an app's subclass of one of ours."""
    own = next((base for base in kind.__mro__ if base.__module__ == ours.__name__), None)
    both = globals().get(own.__name__) if own else None
    if both is None or issubclass(kind, both.__bases__[-1]):
        return kind
    return both if kind is own else type(kind.__name__, (kind, both), {"__module__": kind.__module__})


def _make_for_both(own: Any) -> None:
    @functools.wraps(own.__init__)
    def new(kind: type, /, *args: Any, **kwargs: Any) -> Any:
        return Exception.__new__(for_both(kind), *args)

    own.__new__ = staticmethod(new)


# An app raises these itself, and LangGraph's loop must see what they are.
_make_for_both(ours.GraphInterrupt)
_make_for_both(ours.ParentCommand)
