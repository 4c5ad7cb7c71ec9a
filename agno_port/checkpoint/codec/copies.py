"""Copies that keep a caller's edits out of the state, at far less than the cost of `deepcopy`."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections import deque
from collections.abc import Callable
from typing import Any

from agno_port.checkpoint.codec import classes, converters

_ATOMS = frozenset({type(None), bool, int, float, str, bytes})
_set = object.__setattr__


def detached(value: Any, *, is_for_a_node: bool = False) -> Any:
    """A copy of all that a saver would keep of a value. Other objects, such as clients, are shared.

    A node's copy also shares messages and arrays, which are many or large.
    """
    return value if type(value) in _ATOMS else Copier(is_for_a_node).of(value)


class Copier:
    """Makes one copy, in which parts that were shared stay shared."""

    __slots__ = ("_copiers", "_is_for_a_node", "_made")

    def __init__(self, is_for_a_node: bool) -> None:
        self._is_for_a_node = is_for_a_node
        self._made: dict[int, tuple[Any, Any]] = {}  # with the original, so that its id is not used again
        self._copiers: dict[type, Any] = {}

    def of(self, value: Any) -> Any:
        """Each container is copied in one call before it is walked, since a node may be at work on it."""
        if made := self._made.get(id(value)):
            return made[1]
        cls = type(value)
        if cls is not dict and cls is not list:
            if cls not in self._copiers:
                self._copiers[cls] = _copier_for(cls, self._is_for_a_node)
            copier = self._copiers[cls]
            return value if copier is None else copier(self, value)
        duplicate = value.copy()
        self._made[id(value)] = value, duplicate
        for key, item in duplicate.items() if cls is dict else enumerate(duplicate):
            if type(item) not in _ATOMS:
                duplicate[key] = self.of(item)
        return duplicate

    def _remember(self, value: Any, duplicate: Any) -> Any:
        self._made[id(value)] = value, duplicate
        return duplicate

    def container(self, value: Any) -> Any:
        duplicate = self._remember(value, copy.copy(value))
        for key, item in list(duplicate.items() if isinstance(duplicate, dict) else enumerate(duplicate)):
            if (copied := self.of(item)) is not item:
                duplicate[key] = copied
        return duplicate

    def flat(self, value: Any) -> Any:
        return self._remember(value, value.copy())

    def of_tuple(self, value: Any) -> Any:
        return tuple.__new__(type(value), map(self.of, value))

    def model(self, value: Any) -> Any:
        """Spelled out, since a chat has many."""
        duplicate = self._remember(value, object.__new__(type(value)))
        held, extra = duplicate.__dict__, value.__pydantic_extra__
        held.update(value.__dict__)
        for name, item in held.items():
            if (cls := type(item)) not in _ATOMS:
                held[name] = (
                    {} if cls is dict and not item else [] if cls is list and not item else self.of(item)
                )
        _set(duplicate, "__pydantic_fields_set__", value.__pydantic_fields_set__.copy())
        if not value.__pydantic_root_model__:
            private = value.__pydantic_private__
            _set(duplicate, "__pydantic_extra__", self.of(extra) if extra else extra if extra is None else {})
            _set(duplicate, "__pydantic_private__", private if private is None else self.of(private))
        return duplicate

    def attributes(self, value: Any) -> Any:
        duplicate = self._remember(value, copy.copy(value))
        if hasattr(duplicate, "__dict__"):
            _set(duplicate, "__dict__", self.of(vars(value)))
        is_dataclass = dataclasses.is_dataclass(value)
        slots = [one.name for one in dataclasses.fields(value)] if is_dataclass else ["arg"]  # of a Send
        for name in slots:
            if hasattr(value, name) and name not in getattr(value, "__dict__", ()):
                _set(duplicate, name, self.of(getattr(value, name)))
        return duplicate

    def registered(self, value: Any) -> Any:
        converter = converters.registered(type(value))
        assert converter is not None
        return self._remember(value, converter.put_together(self.of(converter.take_apart(value))))


def _copier_for(cls: type, is_for_a_node: bool) -> Callable[[Copier, Any], Any] | None:
    if not is_for_a_node and converters.registered(cls):
        return Copier.registered
    return _built_in_copier(cls, is_for_a_node)


@functools.lru_cache(maxsize=256)
def _built_in_copier(cls: type, is_for_a_node: bool) -> Callable[[Copier, Any], Any] | None:
    shape = classes.shape_of(cls)
    if hasattr(cls, "ainvoke") or (is_for_a_node and hasattr(cls, "is_lc_serializable")):
        return None
    if issubclass(cls, dict | list | deque):
        return Copier.container
    if issubclass(cls, set | bytearray):
        return Copier.flat
    if shape == "model":
        return Copier.model
    if shape in ("v1model", "dataclass", "send"):
        return Copier.attributes
    if cls is tuple or shape == "namedtuple":
        return Copier.of_tuple
    is_array = any(base.__name__ in ("ndarray", "NDFrame") for base in cls.__mro__)
    return Copier.flat if is_array and not is_for_a_node else None
