"""Exceptions as values. One that cannot be rebuilt comes back as its `repr`, as all do on LangGraph."""

from __future__ import annotations

from typing import Any

from agno_port.checkpoint.codec import class_lookup


def fields_of(error: BaseException) -> dict[str, Any]:
    """Raises TypeError if they would not give the same exception again."""
    _, args, *state = built_in_base(type(error)).__reduce__(error)  # an OSError's `args` lack its file name
    fields = {**(state[0] if state else {}), "$args": list(args), "$repr": repr(error)}
    duplicate = _rebuilt(type(error), fields)
    if (repr(duplicate), str(duplicate)) != (repr(error), str(error)):
        raise TypeError("its arguments do not describe it")
    return fields


def put_together(name: str, fields: dict[str, Any]) -> Any:
    try:
        return _rebuilt(class_lookup.class_named(name, lambda cls: issubclass(cls, BaseException)), fields)
    except (class_lookup.NotLoaded, TypeError):
        return fields["$repr"]


def _rebuilt(cls: type, fields: dict[str, Any]) -> Any:
    """Its own constructor is not called, since that often takes other arguments than it passes on."""
    base = built_in_base(cls)
    error = base.__new__(cls, *fields["$args"])
    base.__init__(error, *fields["$args"])
    for name, value in fields.items():
        if not name.startswith("$"):
            object.__setattr__(error, name, value)
    return error


def built_in_base(cls: type) -> Any:
    return next(base for base in cls.__mro__ if base.__module__ == "builtins")
