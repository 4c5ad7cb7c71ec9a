"""A handler for either library's exception catches both.

LangGraph's exceptions gain ours as a base class. Ours are raised as the subclasses of LangGraph's below.
"""

from __future__ import annotations

import functools
from typing import Any

from agno_port import errors as engine_errors
from agno_port.bridges.langgraph import compat


def _langgraph_class(engine_class: type[Exception], change: str | None = None) -> Any:
    """LangGraph's exception of that name, now derived from ours. In a release before `change`, ours."""
    langgraph_class = compat.since(change, f"errors.{engine_class.__name__}", engine_class)
    if langgraph_class is not engine_class:

        def init(error: Any, /, *args: Any, **kwargs: Any) -> None:
            """Passes over our constructor, which takes other arguments, but not over an app's mixin."""
            super(engine_class, error).__init__(*args, **kwargs)

        # The first base must keep the layout.
        body = {"__slots__": (), "__init__": init, "__module__": __name__}
        langgraph_class.__bases__ = (type("_Base", langgraph_class.__bases__, body), engine_class)
    return langgraph_class


class GraphBubbleUp(_langgraph_class(engine_errors.GraphBubbleUp)):  # type: ignore[misc]
    pass


class GraphRecursionError(_langgraph_class(engine_errors.GraphRecursionError)):  # type: ignore[misc]
    pass


class InvalidUpdateError(_langgraph_class(engine_errors.InvalidUpdateError)):  # type: ignore[misc]
    pass


class EmptyInputError(_langgraph_class(engine_errors.EmptyInputError)):  # type: ignore[misc]
    pass


class NodeCancelledError(_langgraph_class(engine_errors.NodeCancelledError, "NodeCancelledError")):  # type: ignore[misc]
    __init__ = engine_errors.NodeCancelledError.__init__


class NodeTimeoutError(_langgraph_class(engine_errors.NodeTimeoutError, "timeouts")):  # type: ignore[misc]
    __init__ = engine_errors.NodeTimeoutError.__init__


class ParentCommand(_langgraph_class(engine_errors.ParentCommand)):  # type: ignore[misc]
    pass


class GraphInterrupt(_langgraph_class(engine_errors.GraphInterrupt)):  # type: ignore[misc]
    pass


class GraphDrained(_langgraph_class(engine_errors.GraphDrained, "draining")):  # type: ignore[misc]
    __init__ = engine_errors.GraphDrained.__init__


class UnsupportedFeatureError(engine_errors.UnsupportedFeatureError, GraphBubbleUp):
    pass


@functools.cache
def for_both(kind: type) -> Any:
    """The class to raise in place of `kind`, which may be an app's subclass of one of ours."""
    engine_class = next((base for base in kind.__mro__ if base.__module__ == engine_errors.__name__), None)
    both = globals().get(engine_class.__name__) if engine_class else None
    if both is None or issubclass(kind, both.__bases__[-1]):
        return kind
    return (
        both if kind is engine_class else type(kind.__name__, (kind, both), {"__module__": kind.__module__})
    )


def _make_for_both(engine_class: Any) -> None:
    @functools.wraps(engine_class.__init__)
    def new(kind: type, /, *args: Any, **kwargs: Any) -> Any:
        return Exception.__new__(for_both(kind), *args)

    engine_class.__new__ = staticmethod(new)


# An app raises these itself, and LangGraph's loop must see what they are.
_make_for_both(engine_errors.GraphInterrupt)
_make_for_both(engine_errors.ParentCommand)
