"""Values as plain trees, which MessagePack holds exactly and which no later mutation can reach.

None, booleans, numbers, text, bytes, lists and dicts with text keys stand for themselves. Anything else is
a dict with a `$` entry: `{"$": KIND, "of": parts}`, or `{"$": "SHAPE CLASS", field: value, ...}`.
"""

from __future__ import annotations

import functools
from typing import Any

from agno_port.checkpoint.codec import classes, kinds

Plain = Any

TAG = "$"
DEEPEST = 100  # a patch takes up to twice its value's levels, and ormsgpack stops at 255

_AS_THEY_ARE = frozenset({type(None), bool, float, bytes})
_BASES = (dict, list, str, int, float, bytes)


class Unsavable(TypeError):
    """Its message completes "the value of key X cannot be saved: ..."."""


def to_plain(value: Any) -> Plain:
    return _plain(value, [])


def plain_value(value: Any, key: str, origin: str) -> Plain:
    """`to_plain`, with an error that says which value it was and where it came from."""
    try:
        return to_plain(value)
    except Unsavable as error:
        raise TypeError(f"The value of '{key}' {origin} cannot be saved: {error}") from None


def _plain(value: Any, within: list[Any]) -> Plain:
    cls = type(value)
    if cls is str:
        if value.isascii() or _is_text(value):
            return value
    elif cls in _AS_THEY_ARE or (cls is int and -(2**63) <= value < 2**64):
        return value
    elif (cls is list or cls is dict) and not value and len(within) < DEEPEST:
        return cls()
    if len(within) == DEEPEST:
        is_circular = len(set(map(id, within))) < DEEPEST
        raise Unsavable("it contains itself" if is_circular else f"it is nested over {DEEPEST} levels deep")
    within.append(value)
    if cls is list:
        plain: Plain = [_plain(item, within) for item in value]
    elif cls is dict and TAG not in value and all(type(key) is str and _is_text(key) for key in value):
        plain = {key: _plain(item, within) for key, item in value.items()}
    else:
        plain = _tagged(value, cls, within)
    within.pop()
    return plain


def _tagged(value: Any, cls: type, within: list[Any]) -> Plain:
    way = kinds.registered(cls) or _way_to_save(cls)
    if isinstance(way, str):
        name, fields = classes.take_apart(way, value)
        return {TAG: f"{way} {name}", **{field: _plain(held, within) for field, held in fields.items()}}
    if isinstance(way, kinds.Kind):
        try:
            parts = way.take_apart(value)
        except TypeError as error:
            raise Unsavable(str(error)) from error
        return {TAG: way.name, "of": _plain(parts, within)}
    if way is None:
        raise Unsavable(
            f"{cls.__name__} is not a type that is saved. Use plain data, a dataclass or a pydantic model, "
            "or call agno_port.checkpoint.register_type"
        )
    return _plain("".join(value) if way is str else way(value), within)


@functools.lru_cache(maxsize=256)
def _way_to_save(cls: type) -> Any:
    """A kind, a shape of class, or the built-in type that a subclass is saved as."""
    if cls in (int, str, dict):
        return kinds.BY_NAME[cls.__name__]
    return (
        kinds.standard(cls)
        or classes.shape_of(cls)
        or next((base for base in _BASES if issubclass(cls, base)), None)
    )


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
    if type(plain) is list:
        return [from_plain(item, is_lenient=is_lenient) for item in plain]
    if type(plain) is not dict:
        return plain
    fields = {
        key: from_plain(item, is_lenient=is_lenient) if type(item) in (list, dict) else item
        for key, item in plain.items()
    }
    tag = fields.pop(TAG, None)
    if tag is None:
        return fields
    if kind := kinds.BY_NAME.get(tag):
        return kind.put_together(fields["of"])
    shape, _, name = tag.partition(" ")
    if shape not in classes.SHAPES:
        raise classes.NotLoaded(
            f"it holds a '{tag.removeprefix('app:')}', which no register_type call has named"
        )
    try:
        return classes.put_together(shape, name, fields)
    except classes.NotLoaded:
        if not is_lenient:
            raise
        return {key: value for key, value in fields.items() if not key.startswith(TAG)}
