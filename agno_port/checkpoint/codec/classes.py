"""The app's classes. Each has a shape, which says how an instance is taken into fields and put together.

No validator or `__post_init__` runs again: it has run once, and may not be idempotent. The exception is an
instance whose fields cannot be saved. That one is `dumped` as its class sees fit, and constructed again.
"""

from __future__ import annotations

import contextlib
import dataclasses
import enum
import functools
import sys
from collections.abc import Callable
from typing import Any

from agno_port.checkpoint.codec import class_lookup
from agno_port.compat import interop
from agno_port.control import Send

Fields = dict[str, Any]

_LANGCHAIN = "langchain_core.messages"
_SEND_FIELDS = ("node", "arg", "timeout")
_DUMP_METHODS = ("model_dump", "dict", "_asdict")

SHAPES: dict[str, class_lookup.Fits] = {
    "enum": lambda cls: issubclass(cls, enum.Enum),
    "model": lambda cls: hasattr(cls, "__pydantic_fields_set__") and hasattr(cls, "model_fields"),
    "v1model": lambda cls: hasattr(cls, "__fields_set__") and hasattr(cls, "__config__"),
    "dataclass": lambda cls: dataclasses.is_dataclass(cls) and not issubclass(cls, dict | list | str),
    "namedtuple": lambda cls: issubclass(cls, tuple) and hasattr(cls, "_fields"),
    "send": lambda cls: issubclass(cls, (Send, *interop.current().sends)),
    "exception": lambda cls: issubclass(cls, BaseException),
}
DUMPED = "dumped"
WITH_FIELDS = ("model", "v1model", "dataclass")  # an app may turn one of these into another


@functools.lru_cache(maxsize=256)
def shape_of(cls: type) -> str | None:
    return next((shape for shape, fits in SHAPES.items() if fits(cls)), None)


def can_be_dumped(cls: type) -> bool:
    return dataclasses.is_dataclass(cls) or any(callable(getattr(cls, name, None)) for name in _DUMP_METHODS)


@functools.lru_cache(maxsize=256)
def is_message(cls: type) -> bool:
    """One of LangChain's own classes, and not an app's subclass."""
    return cls.__module__.startswith(_LANGCHAIN) and shape_of(cls) == "model"


def name_of(cls: type) -> str:
    return cls.__name__ if is_message(cls) else class_lookup.name_of(cls)


def fields_of(shape: str, value: Any) -> Fields:
    """Those that start with `$` are bookkeeping."""
    cls: Any = type(value)
    if shape == "model":
        return _model_fields(value, defaults_of(cls))
    if shape == "v1model":
        return _v1_fields(value)
    if shape == "enum":
        return {"value": value.value}
    if shape == "exception":
        return _exception_fields(value)
    if shape == DUMPED:
        return {"of": _dump(value)}
    if shape == "dataclass":
        names = [field.name for field in dataclasses.fields(cls)]
        # What `__post_init__` has added, but not what a `cached_property` has.
        names += (
            name for name in getattr(value, "__dict__", ()) if not (name[:2] == "__" or hasattr(cls, name))
        )
    else:
        names = list(_SEND_FIELDS if shape == "send" else cls._fields)
    return {name: getattr(value, name) for name in names if hasattr(value, name)}


def put_together(shape: str, name: str, fields: Fields) -> Any:
    if shape == "exception":
        return _exception_from(name, fields)
    if shape == DUMPED:
        return _constructed(class_lookup.class_named(name, can_be_dumped), fields["of"])
    if shape in WITH_FIELDS:
        cls = class_lookup.class_named(name, _has_fields)
        return _BUILDERS[shape_of(cls)](cls, fields)
    cls = class_lookup.class_named(name, SHAPES[shape])
    if shape == "enum":
        return cls(fields["value"])
    if shape == "send" and fields.get("timeout") is None:
        fields.pop("timeout", None)
    return cls(**fields)


def without_class(shape: str, fields: Fields) -> Any:
    return fields["of"] if shape == DUMPED else {k: v for k, v in fields.items() if not k.startswith("$")}


def _has_fields(cls: type) -> bool:
    return shape_of(cls) in WITH_FIELDS


def _dump(value: Any) -> Any:
    for name in _DUMP_METHODS:
        if callable(getattr(type(value), name, None)):
            return getattr(value, name)()
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}


def _constructed(cls: Any, dump: Any) -> Any:
    """A class that does not take its own dump back leaves the dump, as on LangGraph."""
    if getattr(cls, "__pydantic_root_model__", False):
        dump = {"root": dump}
    given = dump
    if dataclasses.is_dataclass(cls) and isinstance(dump, dict):
        derived = {field.name for field in dataclasses.fields(cls) if not field.init}
        given = {name: value for name, value in dump.items() if name not in derived}
    with contextlib.suppress(Exception):
        instance = cls(**given)
        for name in dump.keys() - given.keys():
            object.__setattr__(instance, name, dump[name])
        return instance
    if _has_fields(cls) and isinstance(dump, dict):
        return _BUILDERS[shape_of(cls)](cls, dump)
    return dump


def _dataclass(cls: Any, fields: Fields) -> Any:
    instance = _built_in_base(cls).__new__(cls)  # an exception may be a dataclass
    for field in dataclasses.fields(cls):
        if field.name not in fields and field.default_factory is not dataclasses.MISSING:
            fields[field.name] = field.default_factory()
        elif field.name not in fields and field.default is not dataclasses.MISSING:
            fields[field.name] = field.default
    for name, value in fields.items():
        if name[0] != "$" and (hasattr(instance, "__dict__") or hasattr(cls, name)):
            object.__setattr__(instance, name, value)
    return instance


def _v1_fields(model: Any) -> Fields:
    fields = dict(model.__dict__)
    if unset := [name for name in fields if name not in model.__fields_set__]:
        fields["$unset"] = unset
    if private := {
        name: getattr(model, name) for name in model.__private_attributes__ if hasattr(model, name)
    }:
        fields["$private"] = private
    return fields


def _v1_model(cls: Any, fields: Fields) -> Any:
    unset, private = fields.pop("$unset", ()), fields.pop("$private", {})
    fields |= fields.pop("$extra", {})
    v1 = sys.modules["pydantic.v1"]
    for name, field in cls.__fields__.items():  # a URL derives from `str`, and was saved as one
        if name in fields and isinstance(field.type_, type) and issubclass(field.type_, v1.AnyUrl):
            with contextlib.suppress(ValueError):
                fields[name] = v1.parse_obj_as(field.outer_type_, fields[name])
    model = cls.construct(fields.keys() - unset, **fields)
    for name in private.keys() & cls.__private_attributes__.keys():
        object.__setattr__(model, name, private[name])
    return model


def _model_fields(model: Any, defaults: dict[str, Any]) -> dict[str, Any]:
    cls: Any = type(model)
    given, held = model.__pydantic_fields_set__, model.__dict__
    fields = {
        name: held[name]
        for name in _field_names(cls)
        if name in held and (name in given or name not in defaults or held[name] != defaults[name])
    }
    if unset := [name for name in fields if name not in given]:
        fields["$unset"] = unset
    if extra := getattr(model, "__pydantic_extra__", None):
        fields["$extra"] = extra
    if private := getattr(model, "__pydantic_private__", None):
        # A class or a function that is the declared default comes back by itself.
        code = [
            name
            for name, one in cls.__private_attributes__.items()
            if callable(one.default) and private.get(name) is one.default
        ]
        fields["$private"] = {name: value for name, value in private.items() if name not in code}
    return fields


def _model(cls: Any, fields: dict[str, Any]) -> Any:
    unset, extra, private = fields.pop("$unset", ()), fields.pop("$extra", {}), fields.pop("$private", {})
    given = {*fields, *extra}.difference(unset)
    defaults = defaults_of(cls)
    held = {}
    for name in _field_names(cls):
        if name in fields:
            held[name] = fields.pop(name)
        elif name in defaults:
            default = defaults[name]
            held[name] = default.copy() if type(default) in (dict, list) else default
        elif not cls.model_fields[name].is_required():
            held[name] = cls.model_fields[name].get_default(call_default_factory=True)
    model = object.__new__(cls)
    put = object.__setattr__
    put(model, "__dict__", held | fields)  # a field that the class has lost stays readable, for an upgrade
    put(model, "__pydantic_fields_set__", given)
    if not cls.__pydantic_root_model__:
        put(model, "__pydantic_extra__", extra if cls.model_config.get("extra") == "allow" else None)
        put(model, "__pydantic_private__", None)
    if declared := cls.__private_attributes__:
        gained = (
            name for name in declared if name not in private and declared[name].default is not _undefined()
        )
        put(model, "__pydantic_private__", {name: declared[name].get_default() for name in gained} | private)
    return model


def _undefined() -> Any:
    return sys.modules["pydantic_core"].PydanticUndefined


@functools.lru_cache(maxsize=256)
def _field_names(cls: Any) -> tuple[str, ...]:
    return tuple(cls.model_fields)


@functools.lru_cache(maxsize=256)
def defaults_of(cls: Any) -> dict[str, Any]:
    """Only a message leaves its defaults out. The app's own may change between releases."""
    fields = cls.model_fields if is_message(cls) else {}
    optional = {name: field for name, field in fields.items() if not field.is_required()}
    return {name: field.get_default(call_default_factory=True) for name, field in optional.items()}


_BUILDERS: dict[str | None, Callable[[Any, Fields], Any]] = {
    "model": _model,
    "v1model": _v1_model,
    "dataclass": _dataclass,
}


def _exception_fields(error: BaseException) -> dict[str, Any]:
    """Raises TypeError if they would not give the same exception again."""
    _, args, *state = _built_in_base(type(error)).__reduce__(error)  # an OSError's `args` lack its file name
    fields = {**(state[0] if state else {}), "$args": list(args), "$repr": repr(error)}
    duplicate = _rebuilt_exception(type(error), fields)
    if (repr(duplicate), str(duplicate)) != (repr(error), str(error)):
        raise TypeError("its arguments do not describe it")
    return fields


def _exception_from(name: str, fields: dict[str, Any]) -> Any:
    """One that cannot be rebuilt comes back as its `repr`, as all exceptions do on LangGraph."""
    try:
        return _rebuilt_exception(
            class_lookup.class_named(name, lambda cls: issubclass(cls, BaseException)), fields
        )
    except (class_lookup.NotLoaded, TypeError):
        return fields["$repr"]


def _rebuilt_exception(cls: type, fields: dict[str, Any]) -> Any:
    """Its own constructor is not called, since that often takes other arguments than it passes on."""
    base = _built_in_base(cls)
    error = base.__new__(cls, *fields["$args"])
    base.__init__(error, *fields["$args"])
    for name, value in fields.items():
        if not name.startswith("$"):
            object.__setattr__(error, name, value)
    return error


def _built_in_base(cls: type) -> Any:
    return next(base for base in cls.__mro__ if base.__module__ == "builtins")
