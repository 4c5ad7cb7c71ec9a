"""Helpers for graphs of chat messages."""

from __future__ import annotations

from typing import Annotated, Any

from langchain_core.messages import AnyMessage as AnyMessage
from langchain_core.messages import BaseMessage, MessageLikeRepresentation, convert_to_messages

from agno_port.compat import interop
from agno_port.runtime.context import get_config
from agno_port.runtime.streaming.handlers import MessageListener
from agno_port.state.messages import add_messages
from agno_port.state_graph import StateGraph

Messages = list[MessageLikeRepresentation] | MessageLikeRepresentation


class MessageGraph(StateGraph):
    """A graph whose whole state is one list of messages."""

    def __init__(self, *, behaves_as: str | None = None) -> None:
        super().__init__(Annotated[list[AnyMessage], add_messages], behaves_as=behaves_as)


def push_message(message: Any, *, state_key: str | None = "messages") -> BaseMessage:
    """From inside a node, put `message` on the `messages` stream at once, and write it to `state_key`."""
    config = get_config()
    [pushed] = convert_to_messages([message])
    if pushed.id is None:
        raise ValueError("push_message needs a message that has an id")
    callbacks, metadata = config.get("callbacks"), config["metadata"]
    handlers = getattr(callbacks, "handlers", callbacks) or ()
    interop.current().push_message(handlers, pushed)
    for handler in handlers:
        if isinstance(handler, MessageListener) and (graph := handler._graph_of(metadata)) is not None:
            handler.emit((graph, metadata), pushed)
    if state_key:
        config["configurable"][interop.current().keys.send]([(state_key, pushed)])
    return pushed
