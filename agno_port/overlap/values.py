"""Copying, comparing and rebuilding the values of a state.

Only plain containers, dataclasses and pydantic models are looked into. Any other object might be changed in
place unnoticed, so an early task is never given one.
"""

from __future__ import annotations

import copy
import enum
import re
from collections.abc import Callable, Collection
from typing import Any

from agno_port.compat import interop
from agno_port.state.channels import ABSENT
from agno_port.state.schema import is_model

_BASIC = frozenset({str, int, bool, bytes, type(None), type(ABSENT)})
IMMUTABLE_MODULES = frozenset({"datetime", "decimal", "fractions", "pathlib", "uuid", "zoneinfo"})
_PYDANTIC_PARTS = ("__pydantic_extra__", "__pydantic_private__", "__pydantic_fields_set__")
_RANDOM_ID = re.compile(r"(lc_|lc_run--)?[0-9a-f]{8}-[0-9a-f]{4}-4[0-9a-f]{3}-[0-9a-f]{4}-[0-9a-f]{12}")


class CannotVouch(Exception):
    """An early result may not be what the plain run would get. The message says why."""


class StandIn:
    """Something that an early task is given in place of a value that is not settled yet."""

    __slots__ = ()


def is_atom(value: Any) -> bool:
    kind = type(value)
    if kind in _BASIC or kind in (float, complex) or issubclass(kind, enum.Enum):
        return True
    if kind is frozenset:
        return all(map(is_atom, value))
    if issubclass(kind, str | int | float | bytes):  # such as what a message's `text` gives
        return not issubclass(kind, StandIn) and not getattr(value, "__dict__", None)
    return str(kind.__module__).partition(".")[0] in IMMUTABLE_MODULES


def parts_of(value: Any) -> dict[Any, Any] | None:
    """What it holds, by key, position or attribute. None if it cannot be looked into."""
    kind = type(value)
    if kind is dict:
        return dict(value) if all(is_atom(key) or type(key) is tuple for key in list(value)) else None
    if kind in (list, tuple):
        return dict(enumerate(value))
    if kind is set:
        return {member: member for member in value} if all(map(is_atom, value)) else None
    if is_model(kind):
        own = _PYDANTIC_PARTS if hasattr(kind, "__pydantic_fields_set__") else ()
        names = [*getattr(kind, "__dataclass_fields__", ()), *getattr(value, "__dict__", ()), *own]
        return {name: getattr(value, name) for name in names if hasattr(value, name)}
    return {"node": value.node, "arg": value.arg} if isinstance(value, interop.current().sends) else None


def _with_parts(value: Any, parts: dict[Any, Any]) -> Any:
    kind = type(value)
    if kind in (dict, list, tuple, set):
        return parts if kind is dict else kind(parts.values())
    duplicate = copy.copy(value)
    for name, part in parts.items():
        object.__setattr__(duplicate, name, part)
    return duplicate


def copied(value: Any) -> Any:
    """A copy that shares nothing that can change."""
    try:
        return _copied(value)
    except RuntimeError:  # it holds itself, or a running node is changing it
        raise CannotVouch("it cannot be copied") from None


def _copied(value: Any) -> Any:
    if is_atom(value):
        return value
    if (parts := parts_of(value)) is None:
        raise CannotVouch(f"it holds a {type(value).__name__}, in which a change cannot be seen")
    return _with_parts(value, {name: _copied(part) for name, part in parts.items()})


def is_message(value: Any) -> bool:
    return any(kind.__name__ == "BaseMessage" for kind in type(value).__mro__)


class Counterparts:
    """What the values that an early task was given stand for in the real state."""

    def __init__(self, old_ids: Collection[str] | None = None) -> None:
        """Messages that both sides made get ids of their own. With no `old_ids`, ids must be equal."""
        self._old_ids = old_ids
        self._ids: dict[str, str] = {}
        self._objects: dict[int, Any] = {}  # by the id of the early one, which its reader keeps alive

    def match(self, early: Any, real: Any) -> bool:
        """Whether they are equal, down to types and the order of keys."""
        if type(early) is not type(real):
            return False
        if is_atom(early):
            return early is real or (early == real and (type(early) in _BASIC or repr(early) == repr(real)))
        own, other = parts_of(early), parts_of(real)
        if own is None or other is None:
            return False
        if (own != other) if type(early) is set else (list(map(repr, own)) != list(map(repr, other))):
            return False
        if is_message(early) and not self._match_ids(own.pop("id"), other["id"]):
            return False
        self._objects[id(early)] = real
        return all(self.match(part, other[name]) for name, part in own.items())

    def _match_ids(self, early: Any, real: Any) -> bool:
        if early in self._ids or real in self._ids.values():
            return bool(self._ids.get(early) == real)
        if early == real:
            return True
        if self._old_ids is None or early in self._old_ids:
            return False
        self._ids[early] = real
        return all(type(one) is str and _RANDOM_ID.fullmatch(one) for one in (early, real))

    def in_real_terms(self, result: Any) -> Any:
        """An early task's result, with the real state's own objects and ids."""
        try:
            return rebuilt(result, self._real)
        except RecursionError:
            raise CannotVouch("its result holds itself") from None

    def _real(self, value: Any) -> Any:
        if id(value) in self._objects:
            return self._objects[id(value)]
        if issubclass(type(value), StandIn):
            raise CannotVouch("it returned a value that was not settled yet")
        if not self._ids:
            return ABSENT
        if type(value) is str and any(early in value for early in self._ids):
            raise CannotVouch("it wrote down the id of a message that did not exist yet")
        if not is_atom(value) and parts_of(value) is None:
            raise CannotVouch(f"it returned a {type(value).__name__}, which may hold the id of a message")
        if is_message(value) and value.id in self._ids:
            return rebuilt(_with_parts(value, {"id": self._ids[value.id]}), self._real)
        return ABSENT


def rebuilt(value: Any, replacement: Callable[[Any], Any]) -> Any:
    """`value`, or a copy with each part replaced for which `replacement` gives other than `ABSENT`."""
    if (new := replacement(value)) is not ABSENT:
        return new
    if is_atom(value) or issubclass(type(value), StandIn) or (parts := parts_of(value)) is None:
        return value
    news = {rebuilt(name, replacement): rebuilt(part, replacement) for name, part in parts.items()}
    is_same = all(news.get(name, ABSENT) is part for name, part in parts.items())
    return value if is_same else _with_parts(value, news)
