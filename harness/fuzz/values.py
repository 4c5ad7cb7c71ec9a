"""Turns what an engine hands out into plain data that is equal across engines."""

from __future__ import annotations

import dataclasses
import re
from collections.abc import Callable, Mapping
from typing import Any

from langchain_core.messages import BaseMessage

from harness.values.ids import UUID

_ID = re.compile(rf"{UUID}|[0-9a-f]{{32}}")
# In LangGraph's savers, the count toward the next snapshot of a delta channel. Ours have no such count.
_DELTA_COUNTERS = "counters_since_delta_snapshot"
_SHORTEST_ID = 32
_SCALARS = frozenset({type(None), bool, int, float, str})
_ADDRESS = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")


class Boom(Exception):
    """The failure that a description asks for."""


def freeze(value: Any) -> Any:
    """A deep copy in which the engines' own classes count by name and fields."""
    if type(value) in _SCALARS:
        return value
    if type(value) in (list, tuple):
        return type(value)([item if type(item) is str else freeze(item) for item in value])
    if isinstance(value, dict | Mapping):
        if "configurable" in value:  # the rest of a config is the engine's plumbing
            return {key: freeze(value["configurable"].get(key)) for key in _ADDRESS}
        if "langgraph_node" in value:  # and so is the rest of a streamed message's metadata
            return {key: value[key] for key in ("langgraph_node", "langgraph_step")}
        return {
            key: _error(item) if key == "error" else freeze(item)
            for key, item in value.items()
            if key != _DELTA_COUNTERS
        }
    if isinstance(value, BaseException):
        return f"<{type(value).__name__}>"  # each engine words its messages in its own way
    if isinstance(value, BaseMessage):
        return {"class": type(value).__name__, "content": value.content, "id": value.id}
    if hasattr(value, "_asdict"):
        return freeze({key: item for key, item in value._asdict().items() if key != "created_at"})
    if dataclasses.is_dataclass(value):
        fields = {field.name: freeze(getattr(value, field.name)) for field in dataclasses.fields(value)}
        return {"class": type(value).__name__, **fields}
    return repr(value)


def _error(error: Any) -> Any:
    """A saved error is its repr."""
    return error.partition("(")[0] if isinstance(error, str) else freeze(error)


def without_ids(value: Any) -> str:
    """A sort key that does not depend on generated ids."""
    return repr(_replace_ids(value, lambda _: ""))


class Ids:
    """Numbers generated ids as they first appear, so that two runs agree only if their links do."""

    def __init__(self) -> None:
        self._numbers: dict[str, str] = {}

    def number(self, value: Any) -> Any:
        return _replace_ids(value, lambda id: self._numbers.setdefault(id[0], f"id{len(self._numbers)}"))


def _replace_ids(value: Any, replace: Callable[[re.Match[str]], str]) -> Any:
    kind = type(value)
    if kind is str:
        return _ID.sub(replace, value) if len(value) >= _SHORTEST_ID else value
    if kind is dict:
        return {
            key if len(key) < _SHORTEST_ID else _ID.sub(replace, key): _replace_ids(value[key], replace)
            for key in sorted(value)
        }
    if kind is list or kind is tuple:
        return kind([_replace_ids(item, replace) for item in value])
    return value
