"""Rebuilding a frozen value for replay.

A file can name a class, but only a data class or a subclass of a builtin that the app has already loaded
is rebuilt, and nothing is imported or called by name.
"""

from __future__ import annotations

import collections
import dataclasses
import enum
import functools
import sys
import types
from collections.abc import Callable
from typing import Any

import pydantic

from harness.frameworks.names import ENGINE_PACKAGE, GRAPH_PACKAGES, package_of
from harness.values import equivalent_classes, scalars, tables
from harness.values.frozen import MODULE, UNSET, Frozen, class_of, dicts_in, fields_of, kind_of
from harness.values.inspection import BUILTINS, defaults_of, native_base

_COLLECTIONS: dict[str, Callable[[Any], Any]] = {
    "tuple": tuple,
    "set": set,
    "frozenset": frozenset,
    "dict": dict,
    "ordereddict": collections.OrderedDict,
}
_IS_DATA_CLASS: dict[str, Callable[[type], bool]] = {
    "message": lambda cls: any(base.__module__ == "langchain_core.messages.base" for base in cls.__mro__),
    "model": lambda cls: issubclass(cls, pydantic.BaseModel),
    "dataclass": dataclasses.is_dataclass,
    "enum": lambda cls: issubclass(cls, enum.Enum),
    "namedtuple": lambda cls: issubclass(cls, tuple) and hasattr(cls, "_fields"),
    "subclass": lambda cls: native_base(cls) in BUILTINS,
    "object": lambda cls: cls.__name__ == "Send" and package_of(cls.__module__) in GRAPH_PACKAGES,
}
_FACTORIES = {None: None} | {kind.__name__: kind for kind in BUILTINS}
_FROM_FIELDS: dict[str, Callable[..., Any]] = {
    "deque": lambda items, maxlen=None: collections.deque(items, maxlen),
    "defaultdict": lambda value, factory: collections.defaultdict(_FACTORIES[factory], value),
    "mappingproxy": lambda value: types.MappingProxyType(value),
    "secret": lambda value: pydantic.SecretStr(value),
    "text": lambda **printed: Text(**printed),
}
_REBUILT_KINDS = {*_COLLECTIONS, *_FROM_FIELDS, *_IS_DATA_CLASS, *scalars.BY_KIND, *tables.KINDS}
# Equal parts are one object when frozen, and each gets its own copy, since the app may change one.
# Past this many items they stay shared: a value that doubles at each level would never be finished.
_MOST_COPIED = 1_000_000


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
    return _Thawing(preferred).thaw(value)


class _Thawing:
    def __init__(self, preferred: tuple[type, ...]) -> None:
        self._preferred = preferred
        self._copies = 0
        self._built: dict[int, Any] = {}

    def thaw(self, value: Frozen) -> Any:
        if not isinstance(value, (dict, list)):
            return value
        if id(value) in self._built:
            self._copies += len(value) + 1
            if self._copies > _MOST_COPIED:
                return self._built[id(value)]
        built: Any
        if isinstance(value, list):
            built = list(map(self.thaw, value))
        elif (kind := kind_of(value)) is None:
            built = {key: self.thaw(item) for key, item in value.items()}
        elif kind in _REBUILT_KINDS:
            built = self._tagged(
                kind, value, {name: self.thaw(held) for name, held in fields_of(value).items()}
            )
        else:
            raise CannotRebuild(f"a value of the kind '{kind}' cannot be rebuilt")
        self._built[id(value)] = built
        return built

    def _tagged(self, kind: str, value: Frozen, fields: dict[str, Any]) -> Any:
        try:
            if kind in scalars.BY_KIND:
                return scalars.BY_KIND[kind].read(fields["value"])
            if kind in _COLLECTIONS:
                return _COLLECTIONS[kind](fields["items"])
            if kind in _FROM_FIELDS:
                return _FROM_FIELDS[kind](**fields)
            if kind in tables.KINDS:
                return tables.put_together(kind, fields)
            return _instance(kind, value, fields, self._preferred)
        except (LookupError, TypeError, ValueError, AttributeError, ArithmeticError) as error:
            name = class_of(value) or kind
            raise CannotRebuild(f"the recorded {name} cannot be rebuilt: {error!r}") from error


def loaded_class(name: str, module: str, fits: Callable[[type], bool]) -> Any:
    """The loaded class called `name`, from `module` if there are several; None if there is none."""
    # Most are found here. A walk through all classes makes a fork copy every page that holds one.
    usual = getattr(sys.modules.get(module), "__dict__", {}).get(name)
    if (
        isinstance(usual, type)
        and usual.__name__ == name
        and usual.__module__.startswith(module)
        and fits(usual)
    ):
        return usual
    for _ in range(2):
        found = [cls for cls in _classes_by_name().get(name, ()) if fits(cls)]
        if at_home := [cls for cls in found if cls.__module__.startswith(module)]:
            # A preloaded package that the app has had to import again has each class twice.
            current = (cls for cls in at_home if getattr(sys.modules.get(cls.__module__), name, None) is cls)
            return next(current, at_home[-1])
        _classes_by_name.cache_clear()  # the app may have defined it since
    found = [cls for cls in found if equivalent_classes.is_equivalent(cls, module)] or found
    return found[-1] if found else None


@functools.cache
def _classes_by_name() -> dict[str, list[type]]:
    by_name: dict[str, list[type]] = {}
    seen: set[int] = set()
    pending: list[type] = [object]
    while pending:
        subclasses: list[type] = type.__subclasses__(pending.pop())
        for cls in subclasses:
            if (identity := id(cls)) not in seen:
                seen.add(identity)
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
    if (package_of(cls.__module__), name) == (ENGINE_PACKAGE, "Command"):
        return cls(**fields)  # making one is what tells LangChain's tools to pass it on
    if kind == "enum":
        return cls(fields["value"])
    if kind == "namedtuple":
        return tuple.__new__(cls, fields.values())
    if kind in ("message", "model"):
        private = {name: fields.pop(name) for name in fields.keys() & cls.__private_attributes__.keys()}
        given = fields.keys() - set(frozen.get(UNSET, ()))
        if kind == "message":  # left to pydantic, each default factory costs a parse of its signature
            empty = {name: type(held)() for name, held in defaults_of(cls).items() if held in ([], {})}
            fields = empty | fields
        # Not validated again: validators ran when the value was made, and may not be idempotent.
        model = cls.model_construct(given, **fields)
        if private:
            model.__pydantic_private__ = private
        return model
    if kind == "subclass":
        base: Any = native_base(cls)
        instance = base.__new__(cls, fields["value"])
        if base in (list, dict, set):
            base.__init__(instance, fields["value"])
        fields = fields.get("attributes", {})
    else:
        instance = object.__new__(cls)
    for field, value in fields.items():
        object.__setattr__(instance, field, value)
    return instance
