"""Freezing a call's arguments, which may include live handles such as a client or a connection.

The freezer marks what it cannot read as opaque, and a request knows such a thing only by its class. So each
one, however deep it lies in lists and dicts, is judged in another way. If it yields items, as a generator or
a file does, a replay runs the call's body. Any other, such as a lambda or a client, joins its fingerprint.
"""

from __future__ import annotations

import io
from collections import deque
from collections.abc import AsyncIterable, AsyncIterator, Iterable, Iterator, Mapping
from typing import Any

from langchain_core.tools import BaseTool

from harness.values.freeze import freeze, has_opaque
from harness.values.frozen import TAG, Frozen, kind_of

# The engines' own entries, and the thread's id, which apps make up afresh for each run.
_NOT_SETTINGS = ("__", "checkpoint_", "thread_id")
_DATA = (type(None), bool, int, float, str, bytes, list, tuple, dict)
_CONTAINERS = (dict, list, tuple, set, frozenset, deque)
_LONGEST_PATH = 400  # characters; the freezer itself stops at about that depth


def is_config(value: Any) -> bool:
    return isinstance(value, dict) and "configurable" in value and "callbacks" in value


def own_settings(config: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in config["configurable"].items() if not key.startswith(_NOT_SETTINGS)}


def objects_among(arguments: Mapping[str, Any]) -> dict[str, object]:
    """Those that may bring code or settings which the request does not show."""
    found = dict(arguments)
    for name, value in arguments.items():
        if type(value) is dict and value.keys() == {"state", "context"}:  # a `ToolRuntime`
            found[name] = value["context"]
    objects: dict[str, object] = {}
    for name, value in found.items():
        objects |= dict(_unread_parts(name, value, set())) if type(value) in _DATA else {name: value}
    return objects


def freeze_argument(value: Any) -> Frozen:
    return _without_handles(freeze(value))


def unread_among(arguments: Mapping[str, Any]) -> str | None:
    """The class of an argument, or of a part of one, whose items the frozen request does not show."""
    parts = (part for _, part in _unread_parts("", dict(arguments), set()))
    return next((type(source).__name__ for part in parts for source in _sources_in(part)), None)


def _unread_parts(path: str, value: Any, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """The outermost objects in lists and dicts that are opaque, or hold something that is."""
    if id(value) in seen or not has_opaque(freeze(value)):
        return
    seen.add(id(value))
    if isinstance(value, _CONTAINERS) and len(path) < _LONGEST_PATH:
        # By position, since a key may be a secret or an id.
        for index, part in enumerate(value.values() if isinstance(value, dict) else value):
            yield from _unread_parts(f"{path}[{index}]", part, seen)
    else:
        yield path, value


def _sources_in(part: Any) -> Iterator[Any]:
    """It, or its attributes, if they yield items. A file in an attribute is a client's log or connection."""
    if _yields_unread_items(part):
        yield part
    for held in getattr(part, "__dict__", {}).values():
        if not isinstance(held, io.IOBase) and _yields_unread_items(held):
            yield held


def _yields_unread_items(value: Any) -> bool:
    if isinstance(value, Iterator | AsyncIterator):
        return has_opaque(freeze(value))
    return isinstance(value, Iterable | AsyncIterable) and kind_of(freeze(value)) == "opaque"


def freeze_handle(value: Any) -> Frozen:
    """A client's insides change as it works. It is known by its class and its public text attributes."""
    attributes = getattr(value, "__dict__", {})
    return {TAG: f"handle:{type(value).__name__}", **_labels(attributes)}


def _labels(attributes: dict[str, Any]) -> dict[str, str]:
    return {name: held for name, held in attributes.items() if type(held) is str and name[0] not in "_$"}


def _without_handles(value: Frozen) -> Frozen:
    if not has_opaque(value):
        return value
    if isinstance(value, list):
        return [_without_handles(item) for item in value]
    if kind_of(value) == "opaque":
        return {TAG: f"handle:{value['type']}"}
    if kind_of(value) == "object":
        return {TAG: value[TAG].replace("object", "handle", 1), **_labels(value)}
    return {name: _without_handles(field) for name, field in value.items()}


def tools_in(value: Any, depth: int = 3) -> list[BaseTool]:
    """The value if it is a tool, or else those in its lists, tuples and dicts."""
    if type(value) not in (list, tuple, dict):
        return [value] if BaseTool in type(value).__mro__ else []
    items = value.values() if type(value) is dict else value
    return [tool for item in items for tool in tools_in(item, depth - 1)] if depth else []
