"""Written messages in one form, whichever engine or release took them from the node.

From LangGraph 1.2.25 on, and on our engine, a write's messages get their ids, and its texts and
(role, text) pairs become messages, before the write can be observed. Older releases leave that to the
reducer. A graph's input is a write too, and newer releases of langchain-core name its messages as they
are made. The step's state is the same either way, and it still shows every id and what it links to.
"""

from __future__ import annotations

from collections.abc import Collection

from harness.formats.trace import Run, with_nested
from harness.values.frozen import TAG, Frozen, class_of, kind_of
from harness.values.ids import has_generated_id, is_message_dict

_HUMAN, _AI, _SYSTEM = ({TAG: f"message:{kind}Message"} for kind in ("Human", "AI", "System"))
_BY_ROLE: dict[str, dict[str, Frozen]] = {
    "human": _HUMAN,
    "user": _HUMAN,
    "ai": _AI,
    "assistant": _AI,
    "system": _SYSTEM,
    "developer": _SYSTEM | {"additional_kwargs": {"__openai_role__": "developer"}},
}
_OVERWRITE = "__overwrite__"


def message_keys(run: Run) -> set[str]:
    """The keys that hold a list of messages at some point, in this run or in one that it calls."""
    runs = [inner for _, inner in with_nested("", [run])]
    states = [step.state for inner in runs for step in inner.steps]
    states += [inner.thread["latest"]["values"] for inner in runs if inner.thread]
    return {
        key
        for state in states
        if isinstance(state, dict)
        for key, held in state.items()
        if isinstance(held, list) and held and kind_of(held[-1]) == "message"
    }


def as_written(writes: Frozen, keys: Collection[str]) -> Frozen:
    """`writes` by key, without the ids that an engine may have added. `keys` are those that hold messages."""
    if not isinstance(writes, dict):
        return writes
    return {key: _write(value, key in keys) for key, value in writes.items()}


def _write(value: Frozen, holds_messages: bool) -> Frozen:
    if isinstance(value, list):
        return [_item(item, holds_messages) for item in value]
    if kind_of(value) == "writes":
        return value | {"items": [_write(one, holds_messages) for one in value["items"]]}
    if kind_of(value) == "dataclass" and class_of(value) == "Overwrite":
        return value | {"value": _write(value.get("value"), holds_messages)}
    if isinstance(value, dict) and value.keys() == {_OVERWRITE}:
        return {_OVERWRITE: _write(value[_OVERWRITE], holds_messages)}
    return _item(value, holds_messages)


def _item(item: Frozen, holds_messages: bool) -> Frozen:
    if holds_messages:
        match item["items"] if kind_of(item) == "tuple" else item:
            case str(text):
                return _HUMAN | {"content": text}
            case [str(role), content] if role in _BY_ROLE:
                return _BY_ROLE[role] | {"content": content}
    if not isinstance(item, dict) or not (item.get("id") is None or has_generated_id(item)):
        return item
    is_message = holds_messages and kind_of(item) == "message" and class_of(item) != "RemoveMessage"
    if is_message or is_message_dict(item):
        return {name: field for name, field in item.items() if name != "id"}
    return item
