"""Lists of LangChain's messages that hold only plain data, as most of a chat does.

Such a list is taken apart and made again by columns, with no Python call for each message.
"""

from __future__ import annotations

import functools
from collections import deque
from collections.abc import Callable, Sequence, Set
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple

from ormsgpack import packb, unpackb

from agno_port.checkpoint.codec import classes
from agno_port.checkpoint.codec.packed_lists import body_of, list_of
from agno_port.checkpoint.codec.plain import TAG, Plain
from agno_port.state.messages import langchain_messages

_SLOTS = ("__dict__", "__pydantic_fields_set__", "__pydantic_extra__", "__pydantic_private__")
_get_fields, _get_given, _get_extra, _get_private = map(attrgetter, _SLOTS)


class Columns(NamedTuple):
    """All that is in some messages."""

    classes: list[type]
    given: Sequence[Set[str]]  # the names of the fields that were set
    packed: bytes  # their fields

    def messages(self) -> list[Any]:
        """New ones, which share nothing that can be edited."""
        messages: list[Any] = list(map(object.__new__, self.classes))
        columns: Any = unpackb(self.packed), map(set, self.given), iter(dict, None), repeat(None)
        for put, column in zip(_setters(self.classes[0]), columns, strict=True):
            deque(map(put, messages, column), maxlen=0)
        return messages

    def followed_by(self, later: Columns) -> Columns:
        kinds = self.classes + later.classes
        packed = list_of(len(kinds), body_of(self.packed), body_of(later.packed))
        return Columns(kinds, [*self.given, *later.given], packed)


def columns_of(items: list[Any], options: int) -> Columns | None:
    """Its `given` are the messages' own sets. None unless all are such messages."""
    if not (items and classes.is_message(type(items[0]))):  # type: ignore[arg-type]
        return None
    kinds = list(map(type, items))
    if not all(map(classes.is_message, set(kinds))):
        return None
    if any(map(_get_extra, items)) or any(map(_get_private, items)):
        return None
    try:
        packed = packb(list(map(_get_fields, items)), option=options)
    except TypeError:
        return None
    return Columns(kinds, list(map(_get_given, items)), packed)


def columns_in(trees: list[Plain]) -> Columns | None:
    """From plain trees that have no tag below the top. It uses them up."""
    layouts = []
    for tree in trees:
        if type(tree) is not dict or TAG not in tree:
            return None
        if not (layout := _layout(tree.pop(TAG), tuple(tree.pop("$unset", ())), *tree)):
            return None
        layouts.append(layout)
    kinds, given, blanks = zip(*layouts, strict=True)
    return Columns([*kinds], [*given], packb(list(map(dict.__or__, blanks, trees))))


@functools.lru_cache(maxsize=256)
def _layout(tag: str, unset: tuple[str, ...], *stored: str) -> tuple[type, Set[str], dict[str, Any]] | None:
    """A message's class, the fields that were set, and what it has for the others."""
    shape, _, name = tag.partition(" ")
    found = getattr(langchain_messages(), name, None) if shape == "model" and ":" not in name else None
    if not (isinstance(found, type) and classes.is_message(found)):
        return None
    cls: Any = found
    defaults = classes.defaults_of(cls)
    is_usual = cls.model_config.get("extra") == "allow" and not cls.__private_attributes__
    if not is_usual or {*stored, *defaults} != cls.model_fields.keys():
        return None
    return cls, frozenset(stored).difference(unset), {name: defaults.get(name) for name in cls.model_fields}


@functools.cache
def _setters(cls: type) -> list[Callable[[Any, Any], None]]:
    """Those of pydantic's slots, which all models share."""
    base = next(one for one in cls.__mro__ if _SLOTS[-1] in vars(one))
    return [vars(base)[name].__set__ for name in _SLOTS]
