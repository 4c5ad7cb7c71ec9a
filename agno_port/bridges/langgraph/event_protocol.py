"""`stream_events(version="v3")`, through which servers stream to their newer clients.

LangGraph makes those events by passing a graph's ordinary `stream` through its transformers. Here they are
given our graph's stream, so the run is still ours.
"""

from __future__ import annotations

from typing import Any

from langgraph.pregel import Pregel

from agno_port.bridges.langgraph import compat, private
from agno_port.graph.settings import refusal
from agno_port.runtime.run import Run


def stream_events(graph: Any, input: Any, config: Any, options: dict[str, Any], *, is_async: bool) -> Any:
    if not compat.has("event protocol"):
        raise refusal("stream_events(version='v3') with this release of LangGraph")
    method: Any = Pregel.astream_events if is_async else Pregel.stream_events
    return method(_Streamed(graph), input, config, version="v3", **options)


class _Streamed:
    """All of a graph that LangGraph's methods for this protocol use."""

    def __init__(self, graph: Any) -> None:
        self.config, self.stream_transformers = graph.config, graph.stream_transformers
        self.stream, self.astream = graph.stream, graph.astream

    def __getattr__(self, name: str) -> Any:
        if name not in private.EVENT_PROTOCOL_METHODS:
            raise AttributeError(name)
        return getattr(Pregel, name).__get__(self)


def block_listener(run: Run) -> Any:
    """If `run` streams for this protocol, the handler that reports messages as blocks of content."""
    kind = private.BlockMessagesHandler
    if kind is None:
        return None
    if not run.streams_v2:
        _drop_handlers(run, kind)  # a model would stream blocks, and the run's own reader get no tokens
    elif run.config["configurable"].get(private.WANTS_BLOCKS):
        handler = kind(run.sink.keep, run.options.subgraphs, parent_ns=run.place)
        handler.is_graph_stream = True
        return handler
    return None


def _drop_handlers(run: Run, kind: type) -> None:
    for handler in getattr(run.config.get("callbacks"), "inheritable_handlers", ()):
        if isinstance(handler, kind):
            run.config["callbacks"] = run.config["callbacks"].copy()
            run.config["callbacks"].remove_handler(handler)
