"""Merging chat messages by id. langchain-core loads with the first message."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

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
