"""Freezing a call's arguments, which may include live handles such as a client or a connection."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from harness.values.freeze import freeze
from harness.values.frozen import TAG, Frozen, dicts_in, kind_of

# The engines' own entries, and the thread's id, which apps make up afresh for each run.
_NOT_SETTINGS = ("__", "checkpoint_", "thread_id")
_DATA = (type(None), bool, int, float, str, bytes, list, tuple, dict)
# These carry data that cannot be read without using it up, or that a recording knows only by the class.
_UNREAD = {
    f"handle:{name}"
    for name in (
        *("generator", "async_generator", "dict_keys", "dict_values", "dict_items"),
        *("reader", "DictReader", "TextIOWrapper", "BufferedReader", "BufferedRandom"),
    )
}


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
    return {name: value for name, value in found.items() if type(value) not in _DATA}


def freeze_argument(value: Any) -> Frozen:
    return _without_handles(freeze(value))


def unread_among(content: Frozen) -> str | None:
    """The class of an argument whose items the frozen request does not show."""
    tags = (node.get(TAG) for node in dicts_in(content))
    return next((tag.partition(":")[2] for tag in tags if tag in _UNREAD), None)


def freeze_handle(value: Any) -> Frozen:
    """A client's insides change as it works. It is known by its class and its public text attributes."""
    attributes = getattr(value, "__dict__", {})
    return {TAG: f"handle:{type(value).__name__}", **_labels(attributes)}


def _labels(attributes: dict[str, Any]) -> dict[str, str]:
    return {name: held for name, held in attributes.items() if type(held) is str and name[0] not in "_$"}


def _without_handles(value: Frozen) -> Frozen:
    if not any(kind_of(node) == "opaque" for node in dicts_in(value)):
        return value
    if isinstance(value, list):
        return [_without_handles(item) for item in value]
    if kind_of(value) == "opaque":
        return {TAG: f"handle:{value['type']}"}
    if kind_of(value) == "object":
        return {TAG: value[TAG].replace("object", "handle", 1), **_labels(value)}
    return {name: _without_handles(field) for name, field in value.items()}
