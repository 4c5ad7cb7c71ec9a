"""Copies that keep a caller's edits out of the state, at far less than the cost of `deepcopy`."""

from __future__ import annotations

import copy
import dataclasses
import functools
import operator
from collections import deque
from collections.abc import Callable
from itertools import chain, islice, repeat
from typing import Any

from agno_port.checkpoint.codec import classes, converters
from agno_port.checkpoint.codec.gc_pause import gc_paused

_ATOMS = frozenset({type(None), bool, int, float, str, bytes})
_MANY = 16  # from so many items on, it pays to copy them a level at a time
_set = object.__setattr__


def detached(value: Any, *, is_for_a_node: bool = False) -> Any:
    """A copy of all that a saver would keep of a value. Other objects, such as clients, are shared.

    A node's copy also shares messages and arrays, which are many or large.
    """
    if (cls := type(value)) in _ATOMS:
        return value
    if cls is dict and _ATOMS.issuperset(map(type, (duplicate := value.copy()).values())):
        return duplicate  # as most updates are
    return Copier(is_for_a_node).of(value)


class Copier:
    """Makes one copy, in which parts that were shared stay shared."""

    __slots__ = ("_copiers", "_is_for_a_node", "_made")

    def __init__(self, is_for_a_node: bool) -> None:
        self._is_for_a_node = is_for_a_node
        # The copies by the id of their original, which is kept under minus that, or its id could be reused.
        self._made: dict[int, Any] = {}
        self._copiers: dict[type, Any] = {}

    def of(self, value: Any) -> Any:
        """Each container is copied in one call before it is walked, since a node may be at work on it."""
        made, address = self._made, id(value)
        if address in made:
            return made[address]
        cls = type(value)
        if cls is not dict and cls is not list:
            if cls not in self._copiers:
                self._copiers[cls] = _copier_for(cls, self._is_for_a_node)
            copier = self._copiers[cls]
            return value if copier is None else copier(self, value)
        made[address] = duplicate = value.copy()
        made[-address] = value
        if len(duplicate) < _MANY:
            for key, item in duplicate.items() if cls is dict else enumerate(duplicate):
                if type(item) not in _ATOMS:
                    duplicate[key] = self.of(item)
            return duplicate
        with gc_paused():
            copies = self._of_each(list(duplicate.values() if cls is dict else duplicate))
        if copies and cls is dict:
            duplicate.update(zip(duplicate, copies, strict=True))
        elif copies:
            duplicate[:] = copies
        return duplicate

    def _of_each(self, values: list[Any]) -> list[Any] | None:
        """A copy of each, or None if none needs one. Many dicts or lists take no Python call each."""
        kinds = set(map(type, values))
        if kinds <= _ATOMS:
            return None
        if len(values) >= _MANY and kinds in ({dict}, {list}):
            cls: Any = kinds.pop()
            copies = list(map(cls.copy, values))
            made = dict(zip(map(id, values), copies, strict=True))
            if len(made) == len(values) and made.keys().isdisjoint(self._made.keys()):
                self._made.update(made)
                self._made[-id(values)] = values
                self._fill_dicts(copies) if cls is dict else self._fill_lists(copies)
                return copies
        return [value if type(value) in _ATOMS else self.of(value) for value in values]

    def _fill_dicts(self, rows: list[dict[Any, Any]]) -> None:
        """Replace their values with copies: column by column, if all have the same keys."""
        try:
            is_table = sum(map(len, rows)) == len(rows) * len(rows[0])
            columns = {key: [row[key] for row in rows] for key in rows[0]} if is_table else None
        except KeyError:
            columns = None
        if columns is None:
            for row in rows:
                for key, item in row.items():
                    if type(item) not in _ATOMS:
                        row[key] = self.of(item)
            return
        for key, column in columns.items():
            if copies := self._of_each(column):
                deque(map(operator.setitem, rows, repeat(key), copies), maxlen=0)

    def _fill_lists(self, lists: list[list[Any]]) -> None:
        if copies := self._of_each(list(chain.from_iterable(lists))):
            left = iter(copies)
            for one in lists:
                one[:] = islice(left, len(one))

    def _remember(self, value: Any, duplicate: Any) -> Any:
        self._made[id(value)], self._made[-id(value)] = duplicate, value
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
