"""The app's data classes. They are saved by field, and rebuilt only from a class that is loaded already."""

from __future__ import annotations

import copy
import dataclasses
import enum
import functools
import sys
import weakref
from collections.abc import Callable, Iterator
from typing import Any

from agno_port import control, dialect, results
from agno_port.state.messages import langchain_messages

_LANGCHAIN = "langchain_core.messages"
# So that a thread still opens once LangGraph is uninstalled.
_OUR_TWINS: dict[str, type] = {
    f"langgraph.types:{cls.__name__}": cls
    for cls in (control.Command, control.Overwrite, control.Send, results.Interrupt)
}
_SEND_FIELDS = ("node", "arg", "timeout")

SHAPES: dict[str, Callable[[type], bool]] = {
    "enum": lambda cls: issubclass(cls, enum.Enum),
    "model": lambda cls: hasattr(cls, "__pydantic_fields_set__") and hasattr(cls, "model_fields"),
    "dataclass": dataclasses.is_dataclass,
    "namedtuple": lambda cls: issubclass(cls, tuple) and hasattr(cls, "_fields"),
    "send": lambda cls: issubclass(cls, dialect.current().sends),
}

# A class that is defined inside a function cannot be found by name, and may have namesakes.
_last_saved: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()


class NotLoaded(LookupError):
    pass


def shape_of(cls: type) -> str | None:
    return next((shape for shape, fits in SHAPES.items() if fits(cls)), None)


def take_apart(shape: str, value: Any) -> tuple[str, dict[str, Any]]:
    """The name of its class, and its fields. Those that start with `$` are pydantic's bookkeeping."""
    cls: Any = type(value)
    if cls.__module__.startswith(_LANGCHAIN) and shape == "model":
        return cls.__name__, _model_fields(value, _defaults(cls))
    name = f"{cls.__module__}:{cls.__qualname__}"
    _last_saved[name] = cls
    if shape == "model":
        return name, _model_fields(value, {})
    if shape == "enum":
        return name, {"value": value.value}
    names = {"namedtuple": getattr(cls, "_fields", ()), "send": _SEND_FIELDS}.get(shape)
    names = [field.name for field in dataclasses.fields(cls)] if names is None else names
    return name, {field: getattr(value, field) for field in names if hasattr(value, field)}


def put_together(shape: str, name: str, fields: dict[str, Any]) -> Any:
    """No validator or `__post_init__` runs again: it has run once, and may not be idempotent."""
    cls = _loaded(name, SHAPES[shape])
    if shape == "enum":
        return cls(fields["value"])
    if shape == "namedtuple":
        return cls(**fields)
    if shape == "model":
        return _model(cls, fields)
    if shape == "send":
        return cls(
            **{field: value for field, value in fields.items() if field != "timeout" or value is not None}
        )
    instance = object.__new__(cls)
    for field in dataclasses.fields(cls):
        if field.name not in fields and field.default_factory is not dataclasses.MISSING:
            fields[field.name] = field.default_factory()
        elif field.name not in fields and field.default is not dataclasses.MISSING:
            fields[field.name] = field.default
    for field_name, value in fields.items():
        if hasattr(instance, "__dict__") or hasattr(cls, field_name):
            object.__setattr__(instance, field_name, value)
    return instance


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
        fields["$private"] = private
    return fields


def _model(cls: Any, fields: dict[str, Any]) -> Any:
    unset, extra, private = fields.pop("$unset", ()), fields.pop("$extra", {}), fields.pop("$private", {})
    given = {*fields, *extra}.difference(unset)
    defaults = _defaults(cls) if cls.__module__.startswith(_LANGCHAIN) else {}
    held = {}
    for name in _field_names(cls):
        if name in fields:
            held[name] = fields.pop(name)
        elif name in defaults:
            held[name] = copy.copy(defaults[name])
        elif not cls.model_fields[name].is_required():
            held[name] = cls.model_fields[name].get_default(call_default_factory=True)
    model = object.__new__(cls)
    new_privates = {
        name: one.get_default()
        for name, one in cls.__private_attributes__.items()
        if name not in private and one.default is not _undefined()
    }
    for slot, value in {
        "__dict__": held | fields,  # a field that the class has lost stays readable, for an upgrade
        "__pydantic_fields_set__": given,
        "__pydantic_extra__": extra if cls.model_config.get("extra") == "allow" else None,
        "__pydantic_private__": new_privates | private if cls.__private_attributes__ else None,
    }.items():
        if not (cls.__pydantic_root_model__ and value is None):
            object.__setattr__(model, slot, value)
    return model


def _undefined() -> Any:
    return sys.modules["pydantic_core"].PydanticUndefined


@functools.lru_cache(maxsize=256)
def _field_names(cls: Any) -> tuple[str, ...]:
    return tuple(cls.model_fields)


@functools.cache
def _defaults(cls: Any) -> dict[str, Any]:
    """Only a message leaves its defaults out. The app's own may change between releases."""
    optional = {name: field for name, field in cls.model_fields.items() if not field.is_required()}
    return {name: field.get_default(call_default_factory=True) for name, field in optional.items()}


def _loaded(name: str, fits: Callable[[type], bool]) -> Any:
    module, _, qualified = name.rpartition(":")
    found: Any = _last_saved.get(name) if module else getattr(langchain_messages(), name, None)
    if found is None:
        found = sys.modules.get(module)
        for part in qualified.split("."):
            found = getattr(found, "__dict__", {}).get(part)
    found = found or _OUR_TWINS.get(name)
    if found is None:  # it may have moved, or have been saved from `__main__`
        namesakes = [cls for cls in _all_classes() if cls.__qualname__ == qualified and fits(cls)]
        namesakes = [cls for cls in namesakes if cls.__module__ == module][-1:] or namesakes
        if len(namesakes) == 1:
            found = _last_saved[name] = namesakes[0]
    if not (isinstance(found, type) and fits(found)):
        raise NotLoaded(f"it holds a {name.replace(':', '.')}, and that class is not loaded; import it first")
    return found


def _all_classes() -> Iterator[type]:
    seen: dict[int, type] = {}
    pending: list[type] = [object]
    while pending:
        subclasses: list[type] = type.__subclasses__(pending.pop())
        for cls in subclasses:
            if id(cls) not in seen:
                seen[id(cls)] = cls
                pending.append(cls)
                yield cls
