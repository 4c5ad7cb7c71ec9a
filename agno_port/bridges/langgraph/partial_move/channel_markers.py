"""LangGraph's `StateGraph` reads our channels, managed values and parameter types as its own."""

from __future__ import annotations

import functools
from typing import Annotated, Any, NotRequired, Optional, Required, get_args, get_origin

from agno_port.bridges.langgraph import compat
from agno_port.errors import NodeError, UnsupportedFeatureError
from agno_port.state import channels
from agno_port.state.messages import add_messages, merge_messages
from agno_port.state.schema import IS_LAST_STEP, REMAINING_STEPS
from agno_port.store.base import BaseStore
from agno_port.store.memory import InMemoryStore

with compat.expecting_names():
    from langgraph import channels as langgraph_channels
    from langgraph._internal import _runnable
    from langgraph.graph import message, state
    from langgraph.managed import is_last_step
    from langgraph.store.base import BaseStore as LangGraphStore

    _read_annotation = state._get_channel
    _PARAMETERS = _runnable.KWARGS_CONFIG_KEYS
    _MARKERS = (
        (IS_LAST_STEP, is_last_step.IsLastStepManager),
        (REMAINING_STEPS, is_last_step.RemainingStepsManager),
        (add_messages, message.add_messages),
    )


def _translated(annotation: Any) -> Any:
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Required, NotRequired):
        translated = (_translated(arguments[0]),)
    elif origin is Annotated:
        translated = (_translated(arguments[0]), *map(_langgraph_marker, arguments[1:]))
    else:
        return annotation
    if all(new is old for new, old in zip(translated, arguments, strict=True)):
        return annotation
    return origin[translated if origin is Annotated else translated[0]]


def _langgraph_marker(marker: Any) -> Any:
    if isinstance(marker, type) and issubclass(marker, channels.Channel):
        return _langgraph_class(marker)
    if isinstance(marker, functools.partial) and marker.func is merge_messages:
        return message.add_messages(**marker.keywords)  # type: ignore[call-arg]
    if not isinstance(marker, channels.Channel):
        return next((new for old, new in _MARKERS if marker is old), marker)
    kind = _langgraph_class(type(marker))
    if isinstance(marker, channels.DeltaChannel):
        return kind(marker.reducer, marker.typ, snapshot_frequency=marker.snapshot_frequency)
    if isinstance(marker, channels.Reducing):
        return kind(marker.typ, _langgraph_marker(marker.reducer))
    if isinstance(marker, channels.Topic):
        return kind(marker.typ, accumulate=not marker.expires)
    return kind(marker.typ, **{name: value for name, value in vars(marker).items() if name == "guard"})


def _langgraph_class(engine_class: type) -> Any:
    langgraph_class = (
        getattr(langgraph_channels, engine_class.__name__, None)
        if engine_class.__module__ == channels.__name__
        else None
    )
    if langgraph_class is None:
        raise UnsupportedFeatureError(f"the channel type {engine_class.__name__} in LangGraph's StateGraph")
    return langgraph_class


def _get_channel(name: str, annotation: Any, **options: Any) -> Any:
    return _read_annotation(name, _translated(annotation), **options)


def _with_our_types(name: str, types: Any, *rest: Any) -> Any:
    """An entry in LangGraph's table of the parameters that it fills in, by name and annotation."""
    if name == "store":
        types = (*types, BaseStore if LangGraphStore in types else Optional[BaseStore])  # noqa: UP045
    return (name, (*types, NodeError) if name == "error" else types, *rest)


state._get_channel = _get_channel
_runnable.KWARGS_CONFIG_KEYS = tuple(_with_our_types(*entry) for entry in _PARAMETERS)
LangGraphStore.register(InMemoryStore)  # a tool checks its arguments
