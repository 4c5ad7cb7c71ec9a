"""An error that a call raised: stored in a recording, and raised again in a replay.

The app sees more of an error than its class and text. So its arguments and attributes are stored too, with
the errors among them, its cause and context, and a client's request and response (see `http/in_errors`).
Those related errors lie in one list, and refer to each other by their positions in it.

An error is rebuilt without calling its `__init__`, from a class that the app has loaded. If it then does not
print as it did, or its class is not loaded, it gets a subclass that prints the recorded text.
"""

from __future__ import annotations

import contextlib
import types
from collections.abc import Callable, Iterator
from typing import Any

import pydantic_core

from harness.capture.http import in_errors
from harness.values.equivalent_classes import is_equivalent
from harness.values.failures import printed
from harness.values.freeze import freeze
from harness.values.frozen import TAG, Frozen
from harness.values.inspection import own_notes
from harness.values.thaw import CannotRebuild, can_rebuild, loaded_class, thaw

_MOST_RELATED = 100
_DEEPEST = 4  # lists and dicts around an error or a response
_LINKS = ("__cause__", "__context__")
_SEQUENCES = {"list": list, "tuple": tuple}


def freeze_error(error: BaseException, later: in_errors.Later = lambda complete: complete()) -> Frozen:
    """`later` is given whatever has to wait for the end of the run, such as a body that is yet to be read."""
    freezing = _Freezing(later)
    freezing.position_of(error)
    first, *related = freezing.errors
    return first | {"related": related} if related else first


def thaw_error(frozen: Frozen) -> Exception:
    """An exception that prints as recorded and that the same `except` clauses catch."""
    error = _Thawing([frozen, *frozen.get("related", ())]).error_at(0)
    if not isinstance(error, Exception):
        raise CannotRebuild(f"the recorded {frozen['classes'][0]} is not an exception")
    return error


class _Freezing:
    def __init__(self, later: in_errors.Later) -> None:
        self.errors: list[dict[str, Frozen]] = []
        self._later = later
        self._positions: dict[int, int] = {}

    def position_of(self, error: BaseException) -> int:
        if id(error) not in self._positions:
            self._positions[id(error)] = len(self.errors)
            self.errors.append({})
            self.errors[self._positions[id(error)]] = self._described(error)
        return self._positions[id(error)]

    def _described(self, error: BaseException) -> dict[str, Frozen]:
        kinds = (cls for cls in type(error).__mro__ if issubclass(cls, BaseException))
        parts = {name: self._part(value, 0) for name, value in _attributes(error)}
        parts = {name: part for name, part in parts.items() if part}
        arguments = parts.pop("args", {}).copy()
        stored = {
            "classes": [f"{cls.__module__}:{cls.__name__}" for cls in kinds if cls is not BaseException],
            "str": printed(error),
            "repr": printed(error, repr),
            "args": arguments.pop("value", [printed(error)]),
            "attributes": {name: part["value"] for name, part in parts.items() if "value" in part},
        }
        held = {name: part for name, part in (parts | {"args": arguments}).items() if part.keys() - {"value"}}
        if isinstance(error, pydantic_core.ValidationError):
            stored["invalid"] = {"title": error.title, "problems": self._part(error.errors(), 0)}
        return stored | {"held": held} if held else stored

    def _part(self, value: Any, depth: int) -> dict[str, Frozen]:
        """Empty if it cannot be rebuilt."""
        if isinstance(value, BaseException):
            return {"error": self.position_of(value)} if len(self.errors) < _MOST_RELATED else {}
        if of_a_client := in_errors.store(value, self._later):
            return {"http": of_a_client}
        if can_rebuild(frozen := freeze(value)):
            return {"value": frozen}
        if depth < _DEEPEST and type(value) in (list, tuple):
            return {type(value).__name__: [self._item(item, depth + 1) for item in value]}
        if depth < _DEEPEST and type(value) is dict and all(type(key) is str for key in value):
            return {"dict": [[key, self._item(item, depth + 1)] for key, item in value.items()]}
        return {}

    def _item(self, value: Any, depth: int) -> dict[str, Frozen]:
        """It keeps its place even if only its class can be told. Its text might quote a request's headers."""
        name = type(value).__name__
        return self._part(value, depth) or {"value": {TAG: "text", "type": name, "str": name, "repr": name}}


def _attributes(error: BaseException) -> Iterator[tuple[str, Any]]:
    yield "args", list(error.args)
    yield from ((name, value) for name, value in vars(error).items() if name != "__notes__")
    members = (item for cls in type(error).__mro__ for item in vars(cls).items())
    slots = [name for name, member in members if isinstance(member, types.MemberDescriptorType)]
    for name in (*slots, *_LINKS):
        value = None
        with contextlib.suppress(AttributeError):
            value = object.__getattribute__(error, name)
        if value is not None and value is not False and name not in ("obj", "__weakref__"):
            yield name, value  # an AttributeError's `obj` can be the whole app
    if notes := own_notes(error):
        yield "__notes__", notes


class _Thawing:
    def __init__(self, errors: list[Frozen]) -> None:
        self._errors = errors
        self._built: dict[int, BaseException | None] = {}

    def error_at(self, position: int) -> BaseException | None:
        if position not in self._built:
            self._built[position] = None  # a link back to an error that is being built is left out
            self._built[position] = self._error(self._errors[position])
        return self._built[position]

    def _error(self, frozen: Frozen) -> BaseException | None:
        home, _, name = frozen["classes"][0].partition(":")
        values = {"args": thaw(frozen["args"]), **thaw(frozen["attributes"])}
        values |= {attribute: self._part(part) for attribute, part in frozen.get("held", {}).items()}
        if invalid := frozen.get("invalid"):
            values["invalid"] = invalid["title"], self._part(invalid["problems"])
        texts = frozen["str"], frozen["repr"]
        for entry in frozen["classes"]:
            module, _, base_name = entry.partition(":")
            base = loaded_class(base_name, module, lambda cls: issubclass(cls, BaseException))
            if base is None or not (base.__module__ == module or is_equivalent(base, module)):
                continue
            with contextlib.suppress(TypeError):  # it cannot be made blank or subclassed; its base may do
                error = _made(base, values)
                if (base_name, printed(error), printed(error, repr)) == (name, *texts):
                    return error
                members = _printing(*texts) | {"__module__": home}
                members["__qualname__"] = base.__qualname__ if base_name == name else name
                return _made(type(name, (base,), members), values)
        return None

    def _part(self, part: Frozen) -> Any:
        ((kind, held),) = part.items()
        if kind in _SEQUENCES:
            return _SEQUENCES[kind](map(self._part, held))
        if kind == "dict":
            return {key: self._part(item) for key, item in held}
        ways: dict[str, Callable[[Any], Any]] = {"error": self.error_at, "http": in_errors.rebuild}
        return ways.get(kind, thaw)(held)


def _printing(text: str, representation: str) -> dict[str, Any]:
    return {"__str__": lambda _: text, "__repr__": lambda _: representation}


def _made(cls: Any, values: dict[str, Any]) -> BaseException:
    values, error = dict(values), _blank(cls, values)
    if issubclass(cls, pydantic_core.ValidationError):
        del values["invalid"]
    if issubclass(cls, OSError) and len(values["args"]) == 2 and type(values["args"][0]) is int:
        values = dict(zip(("errno", "strerror"), values["args"], strict=True)) | values  # older recordings
    values["__suppress_context__"] = values.pop("__suppress_context__", False)  # last: a cause sets it
    for name, value in values.items():
        if isinstance(getattr(cls, name, None), types.MemberDescriptorType | types.GetSetDescriptorType):
            with contextlib.suppress(AttributeError):  # a group's, which only `__new__` sets
                getattr(cls, name).__set__(error, value)
        else:
            vars(error)[name] = value
    in_errors.finish(error)
    return error


def _blank(cls: Any, values: dict[str, Any]) -> BaseException:
    if issubclass(cls, BaseExceptionGroup) and "exceptions" in values:
        members = list(filter(None, values["exceptions"]))
        return BaseExceptionGroup.__new__(cls, values["message"], members)  # type: ignore[no-any-return]
    if issubclass(cls, pydantic_core.ValidationError) and "invalid" in values:
        title, problems = values["invalid"]
        return cls.from_exception_data(title, list(map(_problem, problems)))  # type: ignore[no-any-return]
    return cls.__new__(cls)  # type: ignore[no-any-return]


def _problem(found: dict[str, Any]) -> dict[str, Any]:
    """One of pydantic's, as `errors()` gave it. Only those that it words itself have a link."""
    if "url" in found:
        return found
    return found | {"type": pydantic_core.PydanticCustomError(found["type"], found["msg"], found.get("ctx"))}
