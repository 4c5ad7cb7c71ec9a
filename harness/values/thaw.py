"""Rebuilding a frozen value for replay.

A file can name a class, but only a data class that the app has already loaded is rebuilt, and
nothing is imported or called by name.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
from collections.abc import Callable
from typing import Any

import pydantic

from harness.values import scalars, tables
from harness.values.frozen import MODULE, UNSET, Frozen, class_of, dicts_in, fields_of, kind_of

_COLLECTIONS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "deque": collections.deque,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "ordereddict": collections.OrderedDict,
}
_IS_DATA_CLASS: dict[str, Callable[[type], bool]] = {
    "message": lambda cls: issubclass(cls, pydantic.BaseModel),
    "model": lambda cls: issubclass(cls, pydantic.BaseModel),
    "dataclass": dataclasses.is_dataclass,
    "enum": lambda cls: issubclass(cls, enum.Enum),
    "namedtuple": lambda cls: issubclass(cls, tuple) and hasattr(cls, "_fields"),
    "object": lambda cls: (
        cls.__name__ == "Send" and cls.__module__ in ("langgraph.types", "agno_port.control")
    ),
}
_REBUILT_KINDS = {*_COLLECTIONS, *_IS_DATA_CLASS, *scalars.BY_KIND, *tables.KINDS, "secret", "text"}


class CannotRebuild(Exception):
    pass


class Text:
    """Stands in for a result that cannot be rebuilt. It can be printed, which is all a model sees."""

    def __init__(self, type: str, str: str, repr: str) -> None:
        self._type, self._str, self._repr = type, str, repr

    def __str__(self) -> str:
        return self._str

    def __repr__(self) -> str:
        return self._repr

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"only the text of this {vars(self).get('_type')} was recorded, not its {name}")


def can_rebuild(value: Frozen) -> bool:
    tagged = ((kind_of(node), node) for node in dicts_in(value) if kind_of(node))
    return all(kind in _REBUILT_KINDS and (kind != "object" or class_of(n) == "Send") for kind, n in tagged)


def thaw(value: Frozen, preferred: tuple[type, ...] = ()) -> Any:
    """`preferred` are the classes the caller asked for; they win over others of the same name."""
    if isinstance(value, list):
        return [thaw(item, preferred) for item in value]
    if not isinstance(value, dict):
        return value
    kind = kind_of(value)
    if kind is None:
        return {key: thaw(item, preferred) for key, item in value.items()}
    if kind not in _REBUILT_KINDS:
        raise CannotRebuild(f"a value of the kind '{kind}' cannot be rebuilt")
    fields = {name: thaw(field, preferred) for name, field in fields_of(value).items()}
    try:
        if kind in scalars.BY_KIND:
            return scalars.BY_KIND[kind].read(fields["value"])
        if kind in _COLLECTIONS:
            return _COLLECTIONS[kind](fields["items"])
        if kind in tables.KINDS:
            return tables.put_together(kind, fields)
        if kind == "secret":
            return pydantic.SecretStr(fields["value"])
        if kind == "text":
            return Text(**fields)
        return _instance(kind, value, fields, preferred)
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise CannotRebuild(f"the recorded {class_of(value) or kind} cannot be rebuilt: {error!r}") from error


def loaded_class(name: str, module: str, fits: Callable[[type], bool]) -> Any:
    """The loaded class called `name`, from `module` if there are several; None if there is none."""
    for _ in range(2):
        found = [cls for cls in _classes_by_name().get(name, ()) if fits(cls)]
        if at_home := [cls for cls in found if cls.__module__.startswith(module)]:
            return at_home[-1]
        _classes_by_name.cache_clear()  # the app may have defined it since
    return found[-1] if found else None


@functools.cache
def _classes_by_name() -> dict[str, list[type]]:
    by_name: dict[str, list[type]] = {}
    seen: set[int] = set()
    pending: list[type] = [object]
    while pending:
        subclasses: list[type] = type.__subclasses__(pending.pop())
        for cls in subclasses:
            if id(cls) not in seen:
                seen.add(id(cls))
                by_name.setdefault(cls.__name__, []).append(cls)
                pending.append(cls)
    return by_name


def _instance(kind: str, frozen: Frozen, fields: dict[str, Any], preferred: tuple[type, ...]) -> Any:
    name, module = class_of(frozen), frozen.get(MODULE, "langchain_core.messages")
    fits = _IS_DATA_CLASS[kind]
    cls: Any = next((c for c in preferred if c.__name__ == name and fits(c)), None)
    cls = cls or loaded_class(name, module, fits)
    if cls is None:
        raise CannotRebuild(f"the class {module}.{name} is not loaded; import it before the call")
    if kind == "enum":
        return cls(fields["value"])
    if kind == "namedtuple":
        return tuple.__new__(cls, fields.values())
    if kind in ("message", "model"):
        private = fields.pop("$private", None)
        # Not validated again: validators ran when the value was made, and may not be idempotent.
        model = cls.model_construct(fields.keys() - set(frozen.get(UNSET, ())), **fields)
        if private:
            model.__pydantic_private__ = private
        return model
    instance = object.__new__(cls)
    for field, value in fields.items():
        object.__setattr__(instance, field, value)
    return instance
