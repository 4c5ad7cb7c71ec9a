"""Telling a copy of a managed state's value from one that has been edited."""

from __future__ import annotations

import dataclasses
from collections import deque
from typing import Any

from agno_port.checkpoint.codec.classes import shape_of
from agno_port.checkpoint.codec.plain import Unsavable, to_plain

_MODEL_PARTS = ("__dict__", "__pydantic_extra__", "__pydantic_private__")


def is_same(old: Any, new: Any) -> bool:
    """Whether `new` is `old`, or an unedited copy of it. Unlike `==`, it tells 1 from True."""
    if old is new or type(old) is not type(new):
        return old is new
    if isinstance(old, str | bytes | int | float | set | bytearray):
        return bool(old == new)
    if isinstance(old, dict):
        return list(old) == list(new) and all(map(is_same, old.values(), new.values()))
    if isinstance(old, list | tuple | deque):
        return len(old) == len(new) and all(map(is_same, old, new))
    if dataclasses.is_dataclass(old):
        names = [field.name for field in dataclasses.fields(old)]
        return all(is_same(getattr(old, name, None), getattr(new, name, None)) for name in names)
    cls: type = type(old)
    if shape_of(cls) in ("model", "v1model"):
        return all(is_same(getattr(old, part, None), getattr(new, part, None)) for part in _MODEL_PARTS)
    try:
        return is_same(to_plain(old), to_plain(new))
    except Unsavable:
        return False
