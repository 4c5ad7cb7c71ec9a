"""Giving a write's messages their ids early, so that streams, savers and the state all agree on them."""

from __future__ import annotations

import enum
from collections.abc import Callable
from typing import Any

from agno_port.state.channels import ABSENT, Channel, DeltaChannel, Reducing, overwrite_in, with_overwritten
from agno_port.state.messages import is_ordinary_message, langchain_messages, merges_messages, new_id

MakeId = Callable[[int], str]  # from a message's position in its write

_ROLES = ("user", "human", "assistant", "ai", "tool", "system", "developer", "function")
_STORED_TYPES = ("human", "ai", "tool", "system", "function", "remove")


class Holds(enum.Enum):
    MERGED_MESSAGES = enum.auto()  # `add_messages`: dicts stay dicts until the reducer
    MESSAGE_DELTAS = enum.auto()
    ANY_DELTAS = enum.auto()  # so `{"type": "user"}` is not taken for a message, nor is a string


def what_it_holds(channel: Channel | None) -> Holds | None:
    if isinstance(channel, DeltaChannel):
        return Holds.MESSAGE_DELTAS if channel.holds_messages else Holds.ANY_DELTAS
    is_merging = isinstance(channel, Reducing) and merges_messages(channel.reducer)
    return Holds.MERGED_MESSAGES if is_merging else None


def with_ids(write: Any, holds: Holds, make_id: MakeId | None = None) -> Any:
    """The caller's list and dicts are left as they were; their message objects are not."""
    if type(write) is list and holds is not Holds.ANY_DELTAS:
        for item in write:
            if not (is_ordinary_message(type(item)) and item.id):
                break
        else:
            return write
    inner = overwrite_in(write)
    if inner is ABSENT:
        return _each_with_id(write, holds, make_id, is_overwrite=False)
    stamped = _each_with_id(inner, holds, make_id, is_overwrite=True)
    if holds is Holds.MESSAGE_DELTAS and isinstance(stamped, langchain_messages().BaseMessage):
        stamped = [stamped]
    return write if stamped is inner else with_overwritten(write, stamped)


def _each_with_id(write: Any, holds: Holds, make_id: MakeId | None, *, is_overwrite: bool) -> Any:
    is_pair = isinstance(write, tuple) and len(write) == 2 and write[0] in _ROLES
    is_many = isinstance(write, list) or (is_overwrite and isinstance(write, tuple) and not is_pair)
    items = write if is_many else [write]
    stamped = []
    for position, item in enumerate(items):
        if holds is not Holds.ANY_DELTAS:
            item = _as_message(item, keeps_dicts=holds is Holds.MERGED_MESSAGES, must_be=is_many)
        elif is_many and not is_overwrite and _is_message_dict(item, _STORED_TYPES):
            item = langchain_messages().convert_to_messages([item])[0]
        if not (is_overwrite and holds is Holds.ANY_DELTAS and isinstance(item, dict)):
            item = _with_id(item, holds, position, make_id)
        stamped.append(item)
    if not is_many:
        return stamped[0]
    return write if all(new is old for new, old in zip(stamped, write, strict=True)) else type(write)(stamped)


def _as_message(item: Any, *, keeps_dicts: bool, must_be: bool) -> Any:
    langchain = langchain_messages()
    if isinstance(item, langchain.BaseMessage) or (keeps_dicts and isinstance(item, dict)):
        return item
    try:
        return langchain.convert_to_messages([item])[0]
    except (ValueError, KeyError, NotImplementedError):
        if must_be and _is_message_dict(item, _ROLES):
            raise  # now, since a delta that was saved would fail every later read
        return item  # the reducer reports it


def _is_message_dict(item: Any, types: tuple[str, ...]) -> bool:
    return isinstance(item, dict) and (item.get("role") in _ROLES or item.get("type") in (*types, "remove"))


def _with_id(item: Any, holds: Holds, position: int, make_id: MakeId | None) -> Any:
    is_dict = _is_message_dict(item, _STORED_TYPES if holds is Holds.ANY_DELTAS else _ROLES)
    if not is_dict and not isinstance(item, langchain_messages().BaseMessage):
        return item
    known = item.get("id") if is_dict else item.id
    if known or (known is not None and holds is Holds.MERGED_MESSAGES and make_id is None):
        return item
    id = new_id() if make_id is None else make_id(position)
    if is_dict:
        return {**item, "id": id}
    item.id = id
    return item
