"""A model's field, or a value in a config, as a detail.

Data counts in full, and so does an object that only holds data. Of anything else, such as a live client, only
the class does. None of the app's code runs, and nothing that belongs to this machine is kept.
"""

from __future__ import annotations

import dataclasses
import datetime
import decimal
import enum
import functools
import os
import sys
import tempfile
import uuid
from pathlib import PurePath
from typing import Any

from langchain_core.runnables import Runnable
from pydantic import BaseModel, SecretStr

from harness.capture.bodies.fingerprint import is_app_class
from harness.capture.details.credentials import credential, may_be_secret
from harness.capture.details.headers import sent_headers
from harness.patching.frames import is_app_code
from harness.per_run import PerRun
from harness.values.freeze import freeze
from harness.values.frozen import TAG, Frozen

_SCALARS = (type(None), bool, int, float)
_PRINTED = (datetime.date, datetime.time, datetime.timedelta, decimal.Decimal, uuid.UUID)
_DEEPEST = 6
_MANY_ITEMS = 50  # a longer container is read again only when its length changes

_long = PerRun(dict[int, tuple[Any, int, Frozen]])


def setting(name: str, value: Any, depth: int = 0) -> Frozen:
    kind = type(value)
    if kind in _SCALARS:
        return freeze(value)
    if issubclass(kind, enum.Enum):
        return setting(name, value.value, depth + 1)
    if issubclass(kind, SecretStr):
        return credential(value.get_secret_value())
    if issubclass(kind, (str, PurePath, *_PRINTED)):
        return _text(name, str(value))
    if depth < _DEEPEST and issubclass(kind, (dict, list, tuple, set, frozenset)):
        if len(value) <= _MANY_ITEMS:
            return _items(name, value, depth + 1)
        if (known := _long.get()).get(id(value), (None, 0))[1] != len(value):
            known[id(value)] = value, len(value), _items(name, value, depth + 1)
        return known[id(value)][2]
    holds_data = issubclass(kind, BaseModel) or dataclasses.is_dataclass(kind)
    if depth < _DEEPEST and holds_data and Runnable not in kind.__mro__:
        return {field: setting(field, held, depth + 1) for field, held in fields_of(value).items()}
    return f"<{value.__name__ if issubclass(kind, type) else kind.__name__}>"


def fields_of(thing: Any) -> dict[str, Any]:
    """Its public ones. A library's count only if they are not at their defaults, as a new one would be."""
    held = getattr(thing, "__dict__", {}) | (getattr(thing, "__pydantic_extra__", None) or {})
    kind: type = type(thing)
    defaults = _library_defaults(kind)
    return {
        name: value
        for name, value in held.items()
        if not name.startswith("_") and not (name in defaults and _is_default(value, defaults[name]))
    }


@functools.cache
def declared_by_the_app(cls: type) -> set[str]:
    own = (one for one in cls.__mro__ if is_app_class(one))
    return {name for one in own for name in getattr(one, "__annotations__", ())}


@functools.cache
def _library_defaults(cls: type) -> dict[str, Any]:
    fields: dict[str, Any] = getattr(cls, "__pydantic_fields__", None) or getattr(
        cls, "__dataclass_fields__", {}
    )
    return {name: field.default for name, field in fields.items() if name not in declared_by_the_app(cls)}


def _is_default(value: Any, default: Any) -> bool:
    if type(value) in (*_SCALARS, str):
        return type(value) is type(default) and bool(value == default)
    return value is default or (type(value) in (dict, list, tuple) and not value)


def _items(name: str, value: Any, depth: int) -> Frozen:
    if not isinstance(value, dict):
        items = [setting(name, item, depth) for item in list(value)]
        return sorted(items, key=repr) if isinstance(value, (set, frozenset)) else items
    if name.endswith("headers") and all(type(part) is str for item in value.items() for part in item):
        return sent_headers(value.items())
    keyed = (
        (key if type(key) is str and key != TAG else repr(setting("", key)), held)
        for key, held in list(value.items())
    )
    return {key: setting(key, held, depth) for key, held in keyed}


def _text(name: str, text: str) -> Frozen:
    if (portable := portable_path(text)) != text:
        return portable
    return credential(text) if may_be_secret(name, text) else text


def portable_path(text: str) -> str:
    """With a short name for the app's folder or one of this machine's, if it is a path in one."""
    for folder, short in _folders() if os.path.isabs(text) else ():
        if len(folder) > 1 and (text + os.sep).startswith(folder + os.sep):
            return short + text[len(folder) :]
    return text


def _folders() -> list[tuple[str, str]]:
    homes = sorted((one for one in map(os.path.abspath, sys.path) if is_app_code("", one)), key=len)
    others = {sys.prefix: "$PREFIX", tempfile.tempdir or "/tmp": "$TMPDIR", os.path.expanduser("~"): "~"}
    return [*((home, ".") for home in reversed(homes)), *others.items()]
