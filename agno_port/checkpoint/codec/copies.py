"""Copies that keep a caller's edits out of the state, at far less than the cost of `deepcopy`."""

from __future__ import annotations

import copy
import dataclasses
import functools
from collections import deque
from collections.abc import Callable
from typing import Any

from agno_port.checkpoint.codec import classes, kinds

_ATOMS = frozenset({type(None), bool, int, float, str, bytes})
_set = object.__setattr__


def detached(value: Any, *, is_for_a_node: bool = False) -> Any:
    """All that a saver would keep is copied, and other objects, such as clients, are shared.

    A node's copy also shares messages and arrays, which are many or large.
    """
    return value if type(value) in _ATOMS else Copier(is_for_a_node).of(value)


class Copier:
    __slots__ = ("_is_for_a_node", "_made", "_ways")

    def __init__(self, is_for_a_node: bool) -> None:
        self._is_for_a_node = is_for_a_node
        self._made: dict[int, tuple[Any, Any]] = {}  # with the original, so that its id is not used again
        self._ways: dict[type, Any] = {}

    def of(self, value: Any) -> Any:
        """Each container is copied in one call before it is walked, since a node may be at work on it."""
        if made := self._made.get(id(value)):
            return made[1]
        cls = type(value)
        if cls is not dict and cls is not list:
            if cls not in self._ways:
                self._ways[cls] = _way_to_copy(cls, self._is_for_a_node)
            way = self._ways[cls]
            return value if way is None else way(self, value)
        twin = value.copy()
        self._made[id(value)] = value, twin
        for key, item in twin.items() if cls is dict else enumerate(twin):
            if type(item) not in _ATOMS:
                twin[key] = self.of(item)
        return twin

    def _note(self, value: Any, twin: Any) -> Any:
        self._made[id(value)] = value, twin
        return twin

    def container(self, value: Any) -> Any:
        twin = self._note(value, copy.copy(value))
        for key, item in list(twin.items() if isinstance(twin, dict) else enumerate(twin)):
            if (copied := self.of(item)) is not item:
                twin[key] = copied
        return twin

    def flat(self, value: Any) -> Any:
        return self._note(value, value.copy())

    def of_tuple(self, value: Any) -> Any:
        return tuple.__new__(type(value), map(self.of, value))

    def model(self, value: Any) -> Any:
        """Spelled out, since a chat has many."""
        twin = self._note(value, object.__new__(type(value)))
        held, extra = twin.__dict__, value.__pydantic_extra__
        held.update(value.__dict__)
        for name, item in held.items():
            if (cls := type(item)) not in _ATOMS:
                held[name] = (
                    {} if cls is dict and not item else [] if cls is list and not item else self.of(item)
                )
        _set(twin, "__pydantic_fields_set__", value.__pydantic_fields_set__.copy())
        if not value.__pydantic_root_model__:
            private = value.__pydantic_private__
            _set(twin, "__pydantic_extra__", self.of(extra) if extra else extra if extra is None else {})
            _set(twin, "__pydantic_private__", private if private is None else self.of(private))
        return twin

    def attributes(self, value: Any) -> Any:
        twin = self._note(value, copy.copy(value))
        if hasattr(twin, "__dict__"):
            _set(twin, "__dict__", self.of(vars(value)))
        is_dataclass = dataclasses.is_dataclass(value)
        slots = [one.name for one in dataclasses.fields(value)] if is_dataclass else ["arg"]  # of a Send
        for name in slots:
            if hasattr(value, name) and name not in getattr(value, "__dict__", ()):
                _set(twin, name, self.of(getattr(value, name)))
        return twin

    def registered(self, value: Any) -> Any:
        kind = kinds.registered(type(value))
        assert kind is not None
        return self._note(value, kind.put_together(self.of(kind.take_apart(value))))


def _way_to_copy(cls: type, is_for_a_node: bool) -> Callable[[Copier, Any], Any] | None:
    if not is_for_a_node and kinds.registered(cls):
        return Copier.registered
    return _built_in_way(cls, is_for_a_node)


@functools.lru_cache(maxsize=256)
def _built_in_way(cls: type, is_for_a_node: bool) -> Callable[[Copier, Any], Any] | None:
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
