"""What a stage can reach in memory, as `app_code` has found it."""

from __future__ import annotations

import enum
import functools
import sys
from collections.abc import Callable
from types import FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from agno_port.overlap.lookup import attribute, attributes_of, class_of
from agno_port.overlap.values import is_atom


class Way(enum.IntEnum):
    NODE = 0  # named by a node or a router, or by a function that one names
    TOOL = 1  # the same, from a tool
    HELD = 2  # anything else, which the stage may never use


class Variable(NamedTuple):
    """A name with what is bound to it, or an object with what it holds."""

    name: str  # of an attribute, as `Class.attribute`
    value: Callable[[], Any]
    is_a_name: bool
    within: Any = None  # the key of the object whose digest has this one's too
    is_a_librarys: bool = False  # found only inside a library's object, which may use it as a cache
    is_a_listeners: bool = False  # so any stage's calls may change it


class Reach:
    def __init__(self) -> None:
        self._modules = len(sys.modules)
        self.steady: list[tuple[Callable[[], Any], Any]] = []  # what the search has gone by
        self.may_pause = self.writes_rows = self.has_a_table = False
        self.connections: dict[int, str] = {}  # to SQLite, by their ids, with their names
        self.variables: dict[Any, Variable] = {}  # by an object's id, or its holder's id and its name
        self.rows: set[int] = set()  # the ids of the items of tables, which are not searched
        self.changed: dict[Any, Way] = {}  # the keys of those that it may change
        self.setters: dict[Any, set[Any]] = {}  # of names: the functions, or None for one with arguments
        self.read: set[Any] = set()  # those that it does more with than to change them
        self.used_up: set[Any] = set()  # the objects that any use changes
        self.functions: list[FunctionType] = []  # on the nodes' own path
        self.homes: set[str | None] = set()
        self.set_once: set[Any] = set()  # the names that it tests before it sets them

    def is_current(self) -> bool:
        """Whether a new search would find the same. What a container gains shows in its own digest."""
        return len(sys.modules) == self._modules and all(_is_alike(read(), old) for read, old in self.steady)

    def note_object(self, thing: Any, name: str, within: Any = None, is_a_librarys: bool = False) -> None:
        if (known := self.variables.get(id(thing))) is None or known.is_a_librarys:
            self.variables[id(thing)] = Variable(name, lambda: thing, False, within, is_a_librarys)

    def note_names_in(self, holder: Any, label: str | None = None) -> None:
        """Which attributes it has."""
        label = label or name_of(holder, "__dict__")
        self.note_name((id(holder), "__dict__"), label, lambda: frozenset(attributes_of(holder)))

    def note_member(self, holder: Any, name: str, label: str | None = None) -> tuple[Any, Any]:
        """Its key and its value."""
        key = (id(vars(holder) if type(holder) is ModuleType else holder), name)
        return key, self.note_name(
            key, label or name_of(holder, name), functools.partial(attribute, holder, name)
        )

    def note_name(self, key: Any, name: str, read: Callable[[], Any]) -> Any:
        value = read()
        if key not in self.variables:
            self.variables[key] = Variable(name, read, True)
            self.steady.append((read, value))
        return value


def _is_alike(new: Any, old: Any) -> bool:
    if type(old) is type(new) and type(old) in (MethodType, frozenset):  # made anew at each look
        return bool(old == new)
    return new is old or (is_atom(old) and is_atom(new))


def name_of(holder: Any, name: str) -> str:
    return name if type(holder) is ModuleType else f"{class_of(holder).__name__}.{name}"
