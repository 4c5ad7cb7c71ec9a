"""What differs whenever a value's plain tree would, and costs a fraction of making that tree.

Any node may change any part of the state in place, so a saver has to look at all of a value to know what is
new in it. Here ormsgpack does the walking. A fingerprint is compared within one process, and never stored.
"""

from __future__ import annotations

import functools
import os
from collections.abc import Callable
from typing import Any

import ormsgpack
from xxhash import xxh3_128_digest

from agno_port.checkpoint.codec import classes
from agno_port.checkpoint.codec.message_lists import Columns, columns_of
from agno_port.checkpoint.codec.plain import encoding_of

# None if there is none, and the value has to be encoded to be compared.
Fingerprint = bytes | Columns | None

# A long list has one for each block of this many items, so that one edit does not cost the whole list.
BLOCK = 32

_EXACT = (
    ormsgpack.OPT_PASSTHROUGH_BIG_INT
    | ormsgpack.OPT_PASSTHROUGH_DATACLASS
    | ormsgpack.OPT_PASSTHROUGH_DATETIME
    | ormsgpack.OPT_PASSTHROUGH_ENUM
    | ormsgpack.OPT_PASSTHROUGH_SUBCLASS
    | ormsgpack.OPT_PASSTHROUGH_TUPLE
    | ormsgpack.OPT_PASSTHROUGH_UUID
)
_STRICT, _LOOSE = b"s", b"l"


def fingerprint(value: Any, old: Fingerprint = None) -> Fingerprint:
    """It costs less if it is the same as `old`."""
    if type(value) is list and (columns := columns_of(value, _EXACT)):
        if (new := of_columns(columns)) == old:
            return old
        return Columns(new.classes, list(map(_frozen, map(frozenset, new.given))), new.packed)
    try:
        return _STRICT + _digest(value, _EXACT)
    except TypeError:
        try:
            return _LOOSE + _digest(value, _EXACT | ormsgpack.OPT_NON_STR_KEYS)
        except TypeError:
            return None


def of_columns(columns: Columns) -> Columns:
    return Columns(columns.classes, columns.given, xxh3_128_digest(columns.packed))


@functools.lru_cache(maxsize=256)
def _frozen(names: frozenset[str]) -> frozenset[str]:
    """Equal sets become one, since each is as large as a short message."""
    return names


def is_unchanged(old: Fingerprint, new: Fingerprint, *, was_written: bool) -> bool:
    """A loose one does not tell an enum or a UUID as a key from its text, so a write is not judged by it."""
    return old is not None and old == new and not (was_written and old[:1] == _LOOSE)


def _digest(value: Any, options: int) -> bytes:
    """Keeping the bytes themselves would hold a chat in memory twice."""
    return xxh3_128_digest(ormsgpack.packb(value, default=_parts, option=options))


def _parts(value: Any) -> Any:
    return _parts_for(type(value))(value)  # type: ignore[arg-type]


@functools.lru_cache(maxsize=256)
def _parts_for(cls: type) -> Callable[[Any], Any]:
    mark = os.urandom(8)  # stands for the class; no list in the state starts with it
    converter, shape, base, _ = encoding_of(cls)
    if shape == "model" and not cls.__pydantic_root_model__:  # type: ignore[attr-defined]
        return lambda model: [
            mark,
            model.__dict__,
            model.__pydantic_extra__,
            model.__pydantic_private__,
            [*model.__pydantic_fields_set__],
        ]
    if shape is not None:
        return lambda value: [mark, classes.fields_of(shape, value)]
    if converter is not None:
        return lambda value: [mark, converter.take_apart(value)]
    if base is not None:
        return lambda value: [mark, "".join(value) if base is str else base(value)]
    raise TypeError(cls)
