"""LangChain callback handlers behind the `messages` and `tools` stream modes, and idle timeouts."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk
from langchain_core.tracers._streaming import _StreamingCallbackHandler

from agno_port.compat.constants import TAG_HIDDEN, TAG_NOSTREAM
from agno_port.runtime.context import tool_output_writer
from agno_port.runtime.run import Run
from agno_port.state.messages import new_id
from agno_port.state.updates import commands_in


class _StreamListener(BaseCallbackHandler, _StreamingCallbackHandler):  # type: ignore[type-arg]
    """Its second base class is what makes a chat model stream when it is invoked."""

    run_inline = True
    is_graph_stream = True

    def __init__(self, run: Run) -> None:
        self._run = run
        self.subgraphs = run.options.subgraphs
        self._own = run.place

    def tap_output_iter(self, run_id: Any, output: Any) -> Any:
        return output

    def tap_output_aiter(self, run_id: Any, output: Any) -> Any:
        return output

    def _graph_of(self, metadata: dict[str, Any] | None) -> tuple[str, ...] | None:
        """The namespace of the graph in which something runs; None if the reader did not ask for it."""
        if not metadata:
            return None
        parts, path = (
            metadata.get("langgraph_checkpoint_ns", "").split("|")[:-1],
            metadata.get("langgraph_path", ()),
        )
        while len(path) == 4 and path[-1] is True:  # a `@task` call is a level, but no graph
            parts, path = parts[:-1], path[1]
        namespace = tuple(parts)
        return namespace if self._run.options.subgraphs or namespace in ((), self._own) else None


class MessageListener(_StreamListener):
    """Model tokens as they arrive, and messages that nodes return and nobody has seen yet."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._open: dict[Any, tuple[tuple[str, ...], dict[str, Any]]] = {}
        self._seen: set[str | None] = set()

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: Any, **details: Any) -> None:
        tags, metadata = details.get("tags") or (), details.get("metadata") or {}
        if TAG_NOSTREAM not in tags and (namespace := self._graph_of(metadata)) is not None:
            if own_tags := [tag for tag in tags if not tag.startswith("seq:step")]:
                metadata["tags"] = own_tags
            if not self._run.plan.flags.tokens_name_their_task:
                node = metadata.get("langgraph_checkpoint_ns", "").rpartition(":")[0] + ":"
                metadata = {**metadata, "langgraph_checkpoint_ns": node, "checkpoint_ns": node}
            self._open[run_id] = (namespace, metadata)

    def on_llm_new_token(self, token: Any, *, run_id: Any, **details: Any) -> None:
        if isinstance(chunk := details.get("chunk"), ChatGenerationChunk) and run_id in self._open:
            self.emit(self._open[run_id], chunk.message)

    def on_llm_end(self, response: Any, *, run_id: Any, **details: Any) -> None:
        first = next(iter(response.generations[0]), None) if response.generations else None
        self._emit_unseen(run_id, [first.message] if isinstance(first, ChatGeneration) else [])

    def on_chain_start(self, serialized: Any, inputs: Any, *, run_id: Any, **details: Any) -> None:
        metadata = details.get("metadata") or {}
        is_node = details.get("name") == metadata.get("langgraph_node") and TAG_HIDDEN not in (
            details.get("tags") or ()
        )
        if is_node and (namespace := self._graph_of(metadata)) is not None:
            self._open[run_id] = (namespace, metadata)
            self._seen.update(
                message.id for value in _values_of(inputs) for message in _messages_in(value) if message.id
            )

    def on_chain_end(self, outputs: Any, *, run_id: Any, **details: Any) -> None:
        if run_id in self._open:
            commands = commands_in(outputs)
            parts = outputs if commands and isinstance(outputs, (list, tuple)) else [outputs]
            updates = [
                part.update if any(part is command for command in commands) else part for part in parts
            ]
            values = (value for update in updates for value in (update, *_values_of(update)))
            self._emit_unseen(run_id, [message for value in values for message in _messages_in(value)])

    def on_llm_error(self, error: BaseException, *, run_id: Any, **details: Any) -> None:
        self._open.pop(run_id, None)

    on_chain_error = on_llm_error

    def _emit_unseen(self, run_id: Any, messages: list[BaseMessage]) -> None:
        if source := self._open.pop(run_id, None):
            for message in messages:
                if message.id not in self._seen:
                    self.emit(source, message)

    def emit(self, source: tuple[tuple[str, ...], dict[str, Any]], message: BaseMessage) -> None:
        if message.id is None:
            message.id = new_id()
        self._seen.add(message.id)
        self._run.sink.keep((source[0], "messages", (message, source[1])))


class ToolListener(_StreamListener):
    """Each tool call's start, partial output and end."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self._open: dict[Any, tuple[Callable[..., None], list[Any]]] = {}

    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: Any, **details: Any) -> None:
        namespace = self._graph_of(details.get("metadata"))
        if namespace is None or TAG_NOSTREAM in (details.get("tags") or ()):
            return
        call_id = details.get("tool_call_id") or str(run_id)

        def emit(event: str, **fields: Any) -> None:
            self._run.sink.keep((namespace, "tools", {"event": event, "tool_call_id": call_id, **fields}))

        variables = (tool_output_writer, *self._run.interop.tool_writers())
        tokens = [
            variable.set(lambda delta: emit("tool-output-delta", delta=delta)) for variable in variables
        ]
        self._open[run_id] = (emit, tokens)
        given = {} if details.get("inputs") is None else {"input": details["inputs"]}
        emit("tool-started", tool_name=(serialized or {}).get("name") or details.get("name") or "", **given)

    def on_tool_end(self, output: Any, *, run_id: Any, **details: Any) -> None:
        self._close(run_id)("tool-finished", output=output)

    def on_tool_error(self, error: BaseException, *, run_id: Any, **details: Any) -> None:
        emit = self._close(run_id)
        if not isinstance(error, self._run.interop.interrupts + self._run.interop.drains):
            emit("tool-error", message=str(error))

    def _close(self, run_id: Any) -> Callable[..., None]:
        emit, tokens = self._open.pop(run_id, (lambda *args, **kwargs: None, []))
        for token in tokens:
            with contextlib.suppress(ValueError):  # set in another context, which has ended
                token.var.reset(token)
        return emit


class ActivityListener(BaseCallbackHandler):
    """Any callback from inside a node is a sign of life."""

    run_inline = True

    def __init__(self, touch: Callable[[], None]) -> None:
        for name in dir(BaseCallbackHandler):
            if name.startswith("on_"):
                setattr(self, name, lambda *args, **kwargs: touch())


def _values_of(state: Any) -> Iterator[Any]:
    if isinstance(state, dict):
        yield from state.values()
    elif dataclasses.is_dataclass(state):
        yield from (getattr(state, field.name, None) for field in dataclasses.fields(state))
    elif hasattr(type(state), "model_fields") and not isinstance(state, BaseMessage):
        yield from vars(state).values()


def _messages_in(value: Any) -> list[BaseMessage]:
    items = value if isinstance(value, Sequence) and not isinstance(value, (str, bytes)) else [value]
    return [item for item in items if isinstance(item, BaseMessage)]
