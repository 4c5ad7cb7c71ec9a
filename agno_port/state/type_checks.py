"""Whether a value fits a type annotation. What cannot be told at run time is taken to fit."""

from __future__ import annotations

import types
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, NotRequired, Required, Union, get_args, get_origin, get_type_hints

_WIDER_NUMBERS: dict[Any, Any] = {float: (int, float), complex: (int, float, complex)}


def conforms(value: Any, hint: Any) -> bool:
    origin, arguments = get_origin(hint), get_args(hint)
    if hint is None:
        return value is None
    if origin in (Annotated, Required, NotRequired):
        return conforms(value, arguments[0])
    if origin in (Union, types.UnionType):
        return any(conforms(value, option) for option in arguments)
    if origin is Literal:
        return any(type(value) is type(option) and value == option for option in arguments)
    if hasattr(hint, "__supertype__"):  # a NewType
        return conforms(value, hint.__supertype__)
    kind = origin or hint
    if hint is Any or not isinstance(kind, type):
        return True
    if hasattr(kind, "__required_keys__"):
        return _fits_typed_dict(value, kind)
    try:
        return isinstance(value, _WIDER_NUMBERS.get(kind, kind)) and _items_fit(value, kind, arguments)
    except TypeError:  # a protocol that does not allow the test
        return True


def _fits_typed_dict(value: Any, kind: Any) -> bool:
    if not isinstance(value, dict):
        return False
    hints = get_type_hints(kind)
    return all(key in hints and conforms(item, hints[key]) for key, item in value.items())


def _items_fit(value: Any, kind: type, arguments: tuple[Any, ...]) -> bool:
    if not arguments or not isinstance(value, Collection) or not issubclass(kind, Collection):
        return True
    if isinstance(value, Mapping) and len(arguments) == 2:
        return all(
            conforms(key, arguments[0]) and conforms(item, arguments[1]) for key, item in value.items()
        )
    if kind is tuple and arguments[-1] is not ...:
        return len(value) == len(arguments) and all(map(conforms, value, arguments))
    return all(conforms(item, arguments[0]) for item in value)
