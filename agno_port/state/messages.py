"""Chat messages in a state. langchain-core loads with the first message.

`add_messages` merges lists of messages by id. `with_ids` gives a write's messages their ids before the
reducer would, so that streams, savers and the state all agree on them. `MessageIndex` lets a run add to
a long conversation without reading all of it.
"""

from __future__ import annotations

import enum
import functools
import os
from collections.abc import Callable
from typing import Any

from agno_port.state.channels import ABSENT, Channel, DeltaChannel, Reducing, overwrite_in, with_overwritten

REMOVE_ALL_MESSAGES = "__remove_all__"


@functools.cache
def langchain_messages() -> Any:
    from langchain_core import messages

    return messages


def add_messages(left: Any = None, right: Any = None, **options: Any) -> Any:
    """Append `right` to `left`. A known id replaces its message, and `RemoveMessage` deletes it.

    Called with options alone, as in `add_messages(format="langchain-openai")`, it returns a reducer.
    """
    if left is None and right is None:
        return functools.partial(merge_messages, **options)
    if left is None or right is None:
        raise ValueError("add_messages needs non-null arguments on both sides; write [] to add nothing")
    return merge_messages(left, right, **options)


def merge_messages(left: Any, right: Any, *, format: str | None = None) -> list[Any]:
    langchain = langchain_messages()
    merged, incoming = _full_messages(left), _full_messages(right)
    removal = langchain.RemoveMessage
    for index in reversed(range(len(incoming))):
        if incoming[index].id == REMOVE_ALL_MESSAGES and isinstance(incoming[index], removal):
            return incoming[index + 1 :]

    position = {message.id: index for index, message in enumerate(merged)}
    removed = set()
    for message in incoming:
        if isinstance(message, removal):
            if message.id not in position:
                raise ValueError(f"Cannot remove message {message.id!r}: no message has that id")
            removed.add(message.id)
        elif message.id in position:
            merged[position[message.id]] = message
            removed.discard(message.id)
        else:
            position[message.id] = len(merged)
            merged.append(message)
    if removed:
        merged = [message for message in merged if message.id not in removed]

    if format == "langchain-openai":
        return list(langchain.convert_to_messages(langchain.convert_to_openai_messages(merged)))
    if format:
        raise ValueError(f"Unknown message format {format!r}; the only one is 'langchain-openai'")
    return merged


def merges_messages(reducer: Callable[..., Any]) -> bool:
    return reducer is add_messages or getattr(reducer, "func", None) is merge_messages


def new_id() -> str:
    """A random UUID, without the cost of `uuid.uuid4`."""
    digits = os.urandom(16).hex()
    variant = "89ab"[int(digits[16], 16) & 3]
    return f"{digits[:8]}-{digits[8:12]}-4{digits[13:16]}-{variant}{digits[17:20]}-{digits[20:]}"


def _full_messages(items: Any) -> list[Any]:
    langchain = langchain_messages()
    messages = list(items) if isinstance(items, list) else [items]
    if not all(map(_is_full_message, set(map(type, messages)))):
        messages = [langchain.message_chunk_to_message(m) for m in langchain.convert_to_messages(messages)]
    for message in messages:
        if message.id is None:
            message.id = new_id()
    return messages


def _is_ordinary_message(kind: type) -> bool:
    """One that `add_messages` takes as it is."""
    return _is_full_message(kind) and not issubclass(kind, langchain_messages().RemoveMessage)


is_ordinary_message: Callable[[type], bool] = functools.lru_cache(maxsize=64)(_is_ordinary_message)


@functools.lru_cache(maxsize=64)
def _is_full_message(kind: type) -> bool:
    langchain = langchain_messages()
    return issubclass(kind, langchain.BaseMessage) and not issubclass(kind, langchain.BaseMessageChunk)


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


class MessageIndex:
    """What one run knows of one key's messages. It is trusted only while the list is as it was left."""

    __slots__ = ("_known", "_objects", "_positions", "has_only_added")

    def __init__(self) -> None:
        self._known: list[Any] = []
        self._positions: dict[str, int] = {}
        self._objects: set[int] = set()
        self.has_only_added = False  # in the latest merge

    def merged(self, old: list[Any], writes: list[Any]) -> list[Any] | None:
        """What `add_messages` would give; None for anything but new and replaced messages."""
        incoming, self.has_only_added = [], False
        for write in writes:
            incoming += write if type(write) is list else [write]
        for message in incoming:
            if not is_ordinary_message(type(message)) or message.id is None:
                return None
        if not self._describes(old) and not self._read(old):
            return None
        known, positions, objects = self._known, self._positions, self._objects
        for message in incoming:
            position = positions.get(message.id)
            if position is None and id(message) not in objects:
                positions[message.id] = len(known)
                known.append(message)
            elif position is not None and known[position].id == message.id:
                objects.discard(id(known[position]))
                known[position] = message
            else:  # an id was changed in place
                self._read([])
                return None
            objects.add(id(message))
        self.has_only_added = len(known) == len(old) + len(incoming)
        return known.copy()

    def _describes(self, messages: list[Any]) -> bool:
        try:
            return messages == self._known  # identical items are not compared
        except Exception:  # as for an array in a message that a node has swapped
            return False

    def _read(self, messages: list[Any]) -> bool:
        if not all(map(is_ordinary_message, set(map(type, messages)))):
            return False
        positions = {message.id: position for position, message in enumerate(messages)}
        if None in positions:
            return False
        self._known, self._positions, self._objects = messages.copy(), positions, set(map(id, messages))
        return True
