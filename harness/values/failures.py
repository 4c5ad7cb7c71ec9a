"""Exceptions as data: in a trace to be compared, and in a recording to be raised again."""

from __future__ import annotations

import dis
from collections.abc import Callable
from typing import Any

from harness.frameworks.names import GRAPH_PACKAGES
from harness.values.equivalent_classes import is_equivalent
from harness.values.freeze import freeze
from harness.values.frozen import Frozen
from harness.values.thaw import CannotRebuild, can_rebuild, loaded_class, thaw


def describe(error: BaseException) -> Frozen:
    """What a trace keeps. Each engine words its own errors, so their text is a note, not the message."""
    text = {"engine_says" if _raised_by_an_engine(error) else "message": printed(error)}
    return {"raises": type(error).__name__, **text}


def printed(value: object, way: Callable[[object], str] = str) -> str:
    """The app's own `__str__` may fail, and the app need never have called it."""
    try:
        return way(value)
    except Exception:
        return f"<{type(value).__name__} that cannot be printed>"


def freeze_error(error: BaseException) -> Frozen:
    attributes = {name: freeze(value) for name, value in vars(error).items() if name != "__notes__"}
    arguments = freeze(list(error.args))
    return {
        "classes": [f"{c.__module__}:{c.__name__}" for c in type(error).__mro__ if issubclass(c, Exception)],
        "str": printed(error),
        "repr": printed(error, repr),
        "args": arguments if can_rebuild(arguments) else [printed(error)],
        "attributes": {name: value for name, value in attributes.items() if can_rebuild(value)},
    }


def thaw_error(frozen: Frozen) -> Exception:
    """An exception that prints as recorded and that the same `except` clauses catch."""
    name = frozen["classes"][0].partition(":")[2]
    for entry in frozen["classes"]:
        module, _, base_name = entry.partition(":")
        base = loaded_class(base_name, module, lambda cls: issubclass(cls, Exception))
        if base is None or not (base.__module__ == module or is_equivalent(base, module)):
            continue
        printing = {"__str__": lambda _: frozen["str"], "__repr__": lambda _: frozen["repr"]}
        try:
            error = _blank(base, frozen)
            if (base_name, *_printed(error)) != (name, frozen["str"], frozen["repr"]):
                error = _blank(type(name, (base,), printing), frozen)
        except TypeError:  # a class that cannot be made blank or subclassed; its base may do
            continue
        return error
    raise CannotRebuild(f"the recorded {name} is not an exception")


def _blank(cls: Any, frozen: Frozen) -> Exception:
    error: Exception = cls.__new__(cls)
    error.args = tuple(thaw(frozen["args"]))
    vars(error).update(thaw(frozen["attributes"]))
    if isinstance(error, OSError) and len(error.args) == 2:
        error.errno, error.strerror = error.args
    return error


def _printed(error: Exception) -> tuple[str, ...]:
    try:
        return printed(error), printed(error, repr)
    except AttributeError:  # it prints an attribute that could not be recorded
        return ()


def _raised_by_an_engine(error: BaseException) -> bool:
    last = error.__traceback__
    while last is not None and last.tb_next is not None:
        last = last.tb_next
    if last is None:
        return False
    package = last.tb_frame.f_globals.get("__name__", "").partition(".")[0]
    # A builtin reducer that fails also ends in an engine frame, but not at a `raise`.
    return (
        package in GRAPH_PACKAGES
        and dis.opname[last.tb_frame.f_code.co_code[last.tb_lasti]] == "RAISE_VARARGS"
    )
