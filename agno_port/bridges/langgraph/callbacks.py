"""Listeners that are written against LangGraph's classes: `GraphCallbackHandler` and `push_message`."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from langchain_core.callbacks.manager import ahandle_event, handle_event
from langgraph.graph import message as langgraph_messages

from agno_port.bridges.langgraph import private
from agno_port.runtime.run import Run


async def announce(run: Run, status: str, interrupts: tuple[Any, ...] | None) -> None:
    """Tell of a pause, or with no `interrupts` of a resume."""
    kind = private.GraphCallbackHandler
    handlers = [h for h in run.span.handlers if kind and isinstance(h, kind)]
    if not handlers:
        return
    head = run.thread and run.thread.head
    where = (run.span.run_id, status, head.id if head else "", run.place)
    if interrupts is None:
        method, event = "on_resume", private.GraphResumeEvent(*where)
    else:
        method, event = "on_interrupt", private.GraphInterruptEvent(*where, interrupts)
    if run.is_async:
        await ahandle_event(handlers, method, None, event)
    else:
        handle_event(handlers, method, None, event)


def pushed_message_listener(run: Run, emit: Callable[[Any, Any], None]) -> Any:
    """`push_message` hands its message to handlers of one class. This one hears nothing else."""
    handler = _PushedMessages(lambda event: emit((event[0], event[2][1]), event[2][0]), run.options.subgraphs)
    handler.parent_ns = run.place
    return handler


def push_message(handlers: Any, message: Any) -> None:
    kinds = (type(one) for one in handlers if isinstance(one, private.StreamMessagesHandler))
    if next(kinds, _PushedMessages) is not _PushedMessages:
        langgraph_messages.push_message(message, state_key=None)


class _PushedMessages(private.StreamMessagesHandler):
    is_graph_stream = True
    ignore_chain = ignore_chat_model = ignore_llm = True
