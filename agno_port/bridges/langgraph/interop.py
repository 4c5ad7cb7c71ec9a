"""The engine beside LangGraph: its objects are understood, and its helpers work inside our nodes."""

from __future__ import annotations

import functools
from collections.abc import Collection
from typing import Any

from langchain_core.callbacks import CallbackManager
from langgraph import channels as langgraph_channels
from langgraph import types as langgraph_types
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.graph.message import add_messages as langgraph_add_messages
from langgraph.managed.base import is_managed_value

from agno_port.bridges.langgraph import callbacks, compat, event_protocol, private, server_hooks
from agno_port.bridges.langgraph.partial_move import errors
from agno_port.bridges.langgraph.savers import LangGraphSaver, UnusableSaver
from agno_port.bridges.langgraph.transcripts import Transcript
from agno_port.compat.base_classes import InteropValue
from agno_port.compat.interop import Error, Interop
from agno_port.control import Command, Overwrite, Send
from agno_port.errors import UnsupportedFeatureError
from agno_port.results import Interrupt
from agno_port.runtime.run import Run
from agno_port.runtime.scope import TaskScope
from agno_port.runtime.thread import OWN_SAVER
from agno_port.state import channels
from agno_port.state.messages import add_messages
from agno_port.state.schema import IS_LAST_STEP, REMAINING_STEPS

_MANAGED = {private.IsLastStepManager: IS_LAST_STEP, private.RemainingStepsManager: REMAINING_STEPS}
_langgraph_merge = langgraph_add_messages().func  # type: ignore[call-arg, union-attr]


class LangGraphInterop(Interop):
    # Our objects count as instances of LangGraph's classes, and its exceptions derive from ours.
    sends = (langgraph_types.Send,)
    commands = (langgraph_types.Command,)
    overwrites = (private.Overwrite,)

    invalid_resume_mark = private.REFUSED_ANSWER_MARK

    def error(self, kind: type[Error]) -> type[Error]:
        both: type[Error] = errors.for_both(kind)  # type: ignore[arg-type]
        return both

    def adopt(self, marker: Any) -> Any:
        if marker is langgraph_add_messages:
            return add_messages
        if isinstance(marker, functools.partial) and marker.func is _langgraph_merge:
            return add_messages(**marker.keywords)
        if isinstance(marker, BaseCheckpointSaver):
            return LangGraphSaver(marker)
        if is_managed_value(marker):
            if marker not in _MANAGED:
                raise UnsupportedFeatureError(f"the custom managed value {marker.__name__}")
            return _MANAGED[marker]
        if private.TranscriptChannel and private.TranscriptChannel in (marker, type(marker)):
            return Transcript(marker(list) if isinstance(marker, type) else marker)
        if isinstance(marker, langgraph_channels.BaseChannel):
            return self._channel_like(marker)
        if isinstance(marker, type) and issubclass(marker, langgraph_channels.BaseChannel):
            return _engine_channel_class(marker)
        return marker

    def export(self, value: Any) -> Any:
        if not isinstance(value, InteropValue):
            return value
        if isinstance(value, Send):
            if value.timeout is not None and not compat.has("timeouts"):
                raise self.error(UnsupportedFeatureError)("a Send's timeout with this release of LangGraph")
            options = {} if value.timeout is None else {"timeout": value.timeout}
            return langgraph_types.Send(value.node, value.arg, **options)
        if isinstance(value, Overwrite):
            return private.Overwrite(value.value)
        if isinstance(value, Interrupt):
            has_schema = value.response_schema is not None and compat.has("response_schema")
            schema = {"response_schema": value.response_schema} if has_schema else {}
            return langgraph_types.Interrupt(value.value, value.id, **schema)
        if not isinstance(value, Command):
            return value
        update, goto = value.update, value.goto
        if isinstance(update, dict):
            update = {key: self.export(write) for key, write in update.items()}
        goto = list(map(self.export, goto)) if isinstance(goto, (list, tuple)) else self.export(goto)
        return langgraph_types.Command(graph=value.graph, update=update, resume=value.resume, goto=goto)

    def interrupt_ids(self, namespace: str, answered: int) -> tuple[str, ...]:
        return (private.interrupt_id(namespace, answered),)

    def check_resume(self, run: Run, answered: Collection[str] | None, pending: set[str]) -> None:
        server_hooks.check_resume(run, answered, pending)

    def attempt_observer(self, scope: TaskScope, policy: Any) -> Any:
        return server_hooks.attempt_observer(scope, policy)

    def start_replay(self, checkpoint_id: str) -> Any:
        return private.start_replay(checkpoint_id)

    def visited_in(self, replay: Any) -> set[str]:
        return private.visited_in(replay)

    async def announce(self, run: Run, status: str, interrupts: tuple[Any, ...] | None) -> None:
        await callbacks.announce(run, status, interrupts)

    def message_listeners(self, run: Run, own: Any) -> list[Any]:
        if blocks := event_protocol.block_listener(run):
            return [blocks]
        return [own, callbacks.pushed_message_listener(run, own.emit)]

    def stream_events(self, graph: Any, input: Any, config: Any, options: Any, *, is_async: bool) -> Any:
        return event_protocol.stream_events(graph, input, config, options, is_async=is_async)

    def no_callbacks(self) -> Any:
        # Its `push_message` fails on None, and LangChain's completion models on an empty list.
        return CallbackManager([])

    def push_message(self, handlers: Any, message: Any) -> None:
        callbacks.push_message(handlers, message)

    def tool_writers(self) -> tuple[Any, ...]:
        return (private.TOOL_WRITER,) if private.TOOL_WRITER else ()

    def inject_config(self, configurable: dict[str, Any], scope: TaskScope) -> None:
        private.inject_config(configurable, scope)
        if (saver := configurable.get(OWN_SAVER)) is not None:
            configurable[self.keys.checkpointer] = UnusableSaver(saver, scope.task.node.name)

    def _channel_like(self, channel: Any) -> channels.Channel:
        kind = _engine_channel_class(type(channel))
        if kind is channels.BinaryOperatorAggregate:
            return channels.BinaryOperatorAggregate(channel.typ, self.adopt(channel.operator))
        if kind is channels.DeltaChannel:
            frequency = channel.snapshot_frequency
            delta = channels.DeltaChannel(channel.reducer, channel.typ, snapshot_frequency=frequency)
            delta.holds_messages = channel.reducer is private.MESSAGE_DELTA_REDUCER
            return delta
        options = {name: getattr(channel, name) for name in ("guard", "accumulate") if hasattr(channel, name)}
        return kind(channel.typ, **options)


def _engine_channel_class(langgraph_class: type) -> type[channels.Channel]:
    # A subclass may behave in any way, so only LangGraph's own classes are translated.
    engine_class: type[channels.Channel] | None = getattr(channels, langgraph_class.__name__, None)
    if (
        engine_class is None
        or getattr(langgraph_channels, langgraph_class.__name__, None) is not langgraph_class
    ):
        raise UnsupportedFeatureError(f"the channel type {langgraph_class.__name__}")
    return engine_class
