"""Values as plain trees, which MessagePack holds exactly and which no later mutation can reach.

None, booleans, numbers, text, bytes, lists and dicts with text keys stand for themselves. Anything else is
a dict with a `$` entry: `{"$": CONVERTER, "of": parts}`, which for a subclass also has its name under `as`,
or `{"$": "SHAPE CLASS", field: value, ...}`.
"""

from __future__ import annotations

import functools
import gc
from collections.abc import Iterable
from typing import Any, NamedTuple

from agno_port.checkpoint.codec import class_lookup, classes, converters

Plain = Any

TAG = "$"
# LangGraph takes 255 levels, and a dict whose keys are not text makes three of each. Every level is also a
# call, of which Python allows 1,000.
_DEEPEST = 800
# ormsgpack stops at 255 levels, which a record and a patch add to. So what lies deeper is packed apart.
_PACKED, _PACKED_EVERY = "packed", 150

_AS_THEY_ARE = frozenset({type(None), bool, float, bytes})
_PLAIN = _AS_THEY_ARE | {int, str, list, dict}
_MANY = 16
_ONLY_TEXT = frozenset({str})
_BASES = (dict, list, str, int, float, bytes)


class Unsavable(TypeError):
    """A value has no plain tree. The message completes "the value of key X cannot be saved: ..."."""


class Encoding(NamedTuple):
    """How a class is saved: by a converter, by its shape, or as the built-in type it derives from."""

    converter: converters.Converter | None = None
    shape: str | None = None
    base: Any = None
    is_subclass: bool = False


def to_plain(value: Any) -> Plain:
    within: list[Any] = []
    try:
        return _plain(value, within)
    except RecursionError:
        is_circular = len(set(map(id, within))) < len(within)
        raise Unsavable("it contains itself" if is_circular else "it is nested too deeply") from None


def plain_value(value: Any, key: str, origin: str) -> Plain:
    """`to_plain`, with an error that says which value it was and where it came from."""
    try:
        return to_plain(value)
    except Unsavable as error:
        raise TypeError(f"The value of '{key}' {origin} cannot be saved: {error}") from None


def _plain(value: Any, within: list[Any]) -> Plain:
    """It loops where a comprehension would do, since before Python 3.12 that is one more call a level."""
    cls = type(value)
    if cls is str:
        if value.isascii() or _is_text(value):
            return value
    elif cls in _AS_THEY_ARE or (cls is int and -(2**63) <= value < 2**64):
        return value
    elif (cls is list or cls is dict) and not value:
        return cls()
    depth = len(within) + 1
    if depth > _DEEPEST:
        raise RecursionError
    within.append(value)
    plain: Plain
    if cls is list and len(value) >= _MANY and (rows := _plain_rows(value, depth)):
        plain = rows
    elif cls is list:
        plain = []
        for item in value:
            plain.append(_plain(item, within))
    elif cls is dict and TAG not in value and _are_text(value):
        plain = {}
        for key, item in value.items():
            plain[key] = item if type(item) is str and item.isascii() else _plain(item, within)
    elif (encoding := encoding_of(cls)).base is not None:
        plain = _plain("".join(value) if encoding.base is str else encoding.base(value), within)
    else:
        try:
            tag, fields = _taken_apart(value, encoding)
            plain = {TAG: tag}
            for key, item in fields.items():
                plain[key] = item if type(item) is str and item.isascii() else _plain(item, within)
        except Unsavable as error:
            del within[depth:]
            plain = _fallback(value, encoding, within, error)
    within.pop()
    return plain if depth % _PACKED_EVERY else {TAG: _PACKED, "of": _ormsgpack().packb(plain)}


def _plain_rows(rows: list[Any], depth: int) -> Plain:
    """A copy if they are their own plain tree, made without a Python call for each. Otherwise None."""
    if not _PLAIN.issuperset(map(type, level := rows)):
        return None
    try:
        packed = (packer := _ormsgpack()).packb(rows)
    except (TypeError, ImportError):  # such as for a key that is not text, a huge number or a cycle
        return None
    while level := gc.get_referents(*level):  # ormsgpack packs more types than it gives back
        if not (depth := depth + 1) % _PACKED_EVERY or not _PLAIN.issuperset(map(type, level)):
            return None
    return None if packer.packb(TAG) in packed or not (depth + 1) % _PACKED_EVERY else packer.unpackb(packed)


def _ormsgpack() -> Any:
    import ormsgpack  # a cache or a state manager without a saver seldom needs it

    return ormsgpack


def _taken_apart(value: Any, encoding: Encoding) -> tuple[str, dict[str, Any]]:
    cls = type(value)
    try:
        if encoding.shape is not None:
            return f"{encoding.shape} {classes.name_of(cls)}", classes.fields_of(encoding.shape, value)
        if encoding.converter is not None:
            subclass = {"as": class_lookup.name_of(cls)} if encoding.is_subclass else {}
            return encoding.converter.name, {"of": encoding.converter.take_apart(value), **subclass}
    except (TypeError, ValueError, AttributeError) as error:
        raise Unsavable(str(error)) from error
    raise Unsavable(
        f"{cls.__name__} is not a type that is saved. Use plain data, a dataclass or a pydantic model, "
        "or call agno_port.checkpoint.register_type"
    )


def _fallback(value: Any, encoding: Encoding, within: list[Any], error: Unsavable) -> Plain:
    """What LangGraph keeps of an object that holds something unsavable, such as a client or a lock."""
    if encoding.shape == "exception":
        return _plain(repr(value), within)
    if encoding.shape not in classes.WITH_FIELDS:
        raise error
    tag, fields = _taken_apart(value, Encoding(shape=classes.DUMPED))
    if encoding.shape == "dataclass" and [*fields["of"]] == [*classes.fields_of(encoding.shape, value)]:
        raise error  # trying the same fields again would double the work at each level
    return {TAG: tag, "of": _plain(fields["of"], within)}


def encoding_of(cls: type) -> Encoding:
    converter = converters.registered(cls)
    return _built_in_encoding(cls) if converter is None else Encoding(converter)


@functools.lru_cache(maxsize=256)
def _built_in_encoding(cls: type) -> Encoding:
    if converter := converters.BY_NAME[cls.__name__] if cls in (int, str, dict) else converters.standard(cls):
        return Encoding(converter)
    if shape := classes.shape_of(cls):
        return Encoding(shape=shape)
    if issubclass(cls, _BASES):
        return Encoding(base=next(base for base in _BASES if issubclass(cls, base)))
    if converter := converters.inherited(cls):
        return Encoding(converter, is_subclass=converter.as_subclass is not None)
    return Encoding(shape=classes.DUMPED if classes.can_be_dumped(cls) else None)


def _are_text(keys: Iterable[Any]) -> bool:
    return _ONLY_TEXT.issuperset(map(type, keys)) and _is_text("".join(keys))


def _is_text(text: str) -> bool:
    if text.isascii():
        return True
    try:
        text.encode()
    except UnicodeEncodeError:  # half of a surrogate pair
        return False
    return True


def from_plain(plain: Plain, *, is_lenient: bool = False) -> Any:
    """`is_lenient` gives the fields of a class that is not loaded as a dict."""
    is_list = type(plain) is list
    if not is_list and type(plain) is not dict:
        return plain
    fields = plain.copy()
    for key, item in enumerate(plain) if is_list else plain.items():
        if type(item) is dict or type(item) is list:
            fields[key] = from_plain(item, is_lenient=is_lenient) if item else item.copy()
    if is_list or (tag := fields.pop(TAG, None)) is None:
        return fields
    if tag == _PACKED:
        return from_plain(_ormsgpack().unpackb(fields["of"]), is_lenient=is_lenient)
    if converter := converters.BY_NAME.get(tag):
        if "as" in fields and converter.as_subclass is not None:
            return converter.as_subclass(fields["as"], fields["of"])
        return converter.put_together(fields["of"])
    shape, _, name = tag.partition(" ")
    if shape not in classes.SHAPES and shape != classes.DUMPED:
        raise class_lookup.NotLoaded(
            f"it holds a '{tag.removeprefix('app:')}', which no register_type call has named"
        )
    try:
        return classes.put_together(shape, name, fields)
    except class_lookup.NotLoaded:
        if not is_lenient:
            raise
        return classes.without_class(shape, fields)
