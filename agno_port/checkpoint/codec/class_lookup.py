"""From a stored name to the class that has it now. Only classes that are loaded already are found."""

from __future__ import annotations

import contextlib
import importlib
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from types import FunctionType
from typing import Any, get_args

from agno_port import control, results
from agno_port.state.messages import langchain_messages

Fits = Callable[[type], bool]

# So that a thread still opens once LangGraph is uninstalled.
_OUR_EQUIVALENTS: dict[str, type] = {
    f"langgraph.types:{cls.__name__}": cls
    for cls in (control.Command, control.Overwrite, control.Send, results.Interrupt)
}
# Retrievers put these into the state of apps that never import them.
_DOCUMENTS = "langchain_core.documents.base"

# A class that is defined inside a function cannot be found by name, and may share its name.
_last_saved: weakref.WeakValueDictionary[str, type] = weakref.WeakValueDictionary()
_moved: dict[str, str] = {}
# Our own classes keep the stored name of their first module, so that any release reads any other's threads.
_MOVED_MODULES = {
    "agno_port.agents.react_state": "agno_port.prebuilt.agent_state",
    "agno_port.agents.tool_errors": "agno_port.prebuilt.tool_results",
    "agno_port.bridges.langgraph.mixed.errors": "agno_port.bridges.langgraph.partial_move.errors",
}
_STORED_AS = {current: stored for stored, current in _MOVED_MODULES.items()}


class NotLoaded(LookupError):
    """A record names a class or a converter that this process does not have."""


class _Reading:
    def __init__(self, graph_parts: Callable[[], Iterable[Any]]) -> None:
        self.graph_parts = graph_parts
        self.found: dict[str, type] = {}


_reading: ContextVar[_Reading | None] = ContextVar("reading", default=None)


@contextlib.contextmanager
def reading_for(graph_parts: Callable[[], Iterable[Any]]) -> Iterator[None]:
    """Among classes of one name, prefer those that these annotations and functions refer to."""
    token = _reading.set(_Reading(graph_parts))
    try:
        yield
    finally:
        _reading.reset(token)


def name_of(cls: type) -> str:
    name = _name(cls)
    _last_saved[name] = cls
    return name


def class_named(name: str, fits: Fits) -> Any:
    reading = _reading.get()
    if reading is not None and name in reading.found and fits(reading.found[name]):
        return reading.found[name]
    for found in _candidates(name, fits, reading):
        if isinstance(found, type) and fits(found):
            if reading is not None:
                reading.found[name] = found
            return found
    raise NotLoaded(f"it holds a {name.replace(':', '.')}, and that class is not loaded; import it first")


def _candidates(name: str, fits: Fits, reading: _Reading | None) -> Iterator[Any]:
    """The module comes first: a notebook cell or a script that runs again defines its classes anew."""
    module, _, qualified = name.partition(":")
    if not qualified:
        yield getattr(langchain_messages(), name, None)
        return
    if module == _DOCUMENTS:
        importlib.import_module(_DOCUMENTS)
    for known_as in (name, _moved[name]) if name in _moved else (name,):
        yield _in_its_module(known_as)
        if reading is not None:
            yield from (cls for cls in _referred_to(reading.graph_parts()) if _name(cls) == known_as)
        yield _last_saved.get(known_as)
    yield _OUR_EQUIVALENTS.get(name)
    # It may have moved, or have been saved from `__main__`.
    same_named = [cls for cls in _all_classes() if cls.__qualname__ == qualified and fits(cls)]
    same_named = [cls for cls in same_named if cls.__module__ == module] or same_named
    if len(set(map(_name, same_named))) == 1:
        _moved[name] = name_of(same_named[-1])
        yield same_named[-1]


def _name(cls: type) -> str:
    return f"{_STORED_AS.get(cls.__module__, cls.__module__)}:{cls.__qualname__}"


def _in_its_module(name: str) -> Any:
    module, _, qualified = name.partition(":")
    generic, is_parametrized, _ = qualified.partition("[")
    found: Any = sys.modules.get(_MOVED_MODULES.get(module, module))
    for part in generic.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    if is_parametrized and isinstance(found, type):
        # Pydantic leaves the first `Box[int]` in the module, even once `Box` has been defined again.
        subclasses: list[type] = type.__subclasses__(found)
        return next((cls for cls in reversed(subclasses) if cls.__qualname__ == qualified), found)
    return found


def _referred_to(parts: Iterable[Any]) -> Iterator[type]:
    seen: dict[int, Any] = {}
    pending = list(parts)
    while pending:
        part = pending.pop()
        if id(part) in seen:
            continue
        seen[id(part)] = part
        if isinstance(part, type):
            yield part
            with contextlib.suppress(NameError):  # from Python 3.14 on, annotations are evaluated here
                pending += getattr(part, "__annotations__", {}).values()
        elif isinstance(part, FunctionType):
            named = map(part.__globals__.get, part.__code__.co_names)
            pending += (one for one in named if isinstance(one, type))
            for cell in part.__closure__ or ():
                with contextlib.suppress(ValueError):  # an empty one
                    pending.append(cell.cell_contents)
        else:
            pending += get_args(part)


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
