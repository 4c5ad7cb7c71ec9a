"""Copies that keep a caller's edits out of a managed state, at far less than the cost of `deepcopy`."""

from __future__ import annotations

import copy
import dataclasses
from collections import deque
from typing import Any

_CONTAINERS = (list, dict, set, deque, bytearray)
_MODEL_PARTS = ("__dict__", "__pydantic_extra__", "__pydantic_private__")


def detached(value: Any, made: dict[int, Any] | None = None) -> Any:
    """Containers, dataclasses and pydantic models are copied. Messages and other objects are shared."""
    if not _is_copied(type(value)):
        return value
    made = {} if made is None else made
    if id(value) in made:
        return made[id(value)]
    twin = made[id(value)] = copy.copy(value)
    if isinstance(value, dict):
        for key, item in value.items():  # `|=` and `update` mean something else to a Counter
            if _is_copied(type(item)):
                twin[key] = detached(item, made)
    elif isinstance(value, list | deque):
        if any(map(_is_copied, set(map(type, value)))):
            twin.clear()
            twin += [detached(item, made) for item in value]
    elif dataclasses.is_dataclass(value):
        for field in dataclasses.fields(value):
            if hasattr(value, field.name):
                object.__setattr__(twin, field.name, detached(getattr(value, field.name), made))
    elif _is_model(type(value)):
        for part in _MODEL_PARTS:
            object.__setattr__(twin, part, detached(getattr(value, part), made))
    return twin


def is_same(old: Any, new: Any) -> bool:
    """Whether `new` is `old`, or an unedited copy of it. Unlike `==`, it tells 1 from True."""
    if old is new or type(old) is not type(new):
        return old is new
    if isinstance(old, dict):
        return list(old) == list(new) and all(map(is_same, old.values(), new.values()))
    if isinstance(old, list | deque):
        return len(old) == len(new) and all(map(is_same, old, new))
    if dataclasses.is_dataclass(old):
        names = [field.name for field in dataclasses.fields(old)]
        return all(is_same(getattr(old, name, None), getattr(new, name, None)) for name in names)
    if _is_model(type(old)):
        return all(is_same(getattr(old, part), getattr(new, part)) for part in _MODEL_PARTS)
    return isinstance(old, str | bytes | int | float | set | bytearray) and old == new


def _is_copied(kind: type) -> bool:
    return issubclass(kind, _CONTAINERS) or "__dataclass_fields__" in vars(kind) or _is_model(kind)


def _is_model(kind: type) -> bool:
    """A pydantic model of the app's. LangChain's are messages, which are many, and clients."""
    return "__pydantic_validator__" in vars(kind) and not hasattr(kind, "is_lc_serializable")
