"""What the app's own code in a stage can reach in memory, found without running it.

The search starts at the nodes and their routers. From a function it goes on to what that names, from a
container or a chain to what it holds, and from one of the app's objects, classes or modules to the members
that any code so far has named. Each thing is found on one of three paths, the most certain first.
"""

from __future__ import annotations

import enum
import functools
import gc
import importlib.util
import inspect
import marshal
import os
import sys
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from agno_port.graph.plan import Node, Plan
from agno_port.overlap import bytecode, objects
from agno_port.overlap.objects import CONTAINERS
from agno_port.overlap.values import is_atom, parts_of
from agno_port.state.channels import ABSENT
from agno_port.state.schema import is_model

_LOOKS_UP_NAMES = {"getattr", "vars", "__dict__", "attrgetter", "methodcaller", "globals"}
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "model_post_init")
_CACHED_FUNCTION = type(functools.cache(int))
_LARGEST_SEARCHED = 200  # items of a container; a larger one with only plain data is a table


class Path(enum.IntEnum):
    NODE = 0  # named by a node or a router, or by a function that one names
    TOOL = 1  # the same, from a tool
    HELD = 2  # anything else, which the stage may never use


class Variable(NamedTuple):
    """A name with what is bound to it, or an object with what it holds."""

    name: str
    value: Callable[[], Any]
    is_a_name: bool
    within: Any = None  # the key of the object whose digest has this one's too
    is_a_librarys: bool = False  # found only inside a library's object, which may use it as a cache


class _Found(NamedTuple):
    thing: Any
    name: str
    path: Path
    owner: Any = ABSENT  # of a method
    within: Any = None
    is_a_librarys: bool = False


class AppCode:
    def __init__(self, nodes: Iterable[Node], farthest: Path = Path.HELD) -> None:
        self._farthest, self._modules = farthest, len(sys.modules)
        self._steady: list[tuple[Callable[[], Any], Any]] = []  # what the search has gone by
        self.may_pause = self.writes_rows = self.has_a_table = False
        self.connections: dict[int, str] = {}  # to SQLite, by their ids, with their names
        self.variables: dict[Any, Variable] = {}  # by a key that is the same under every name
        self.changed: dict[Any, Path] = {}  # the keys of those that it may change
        self.read: set[Any] = set()  # those that it does more with than to change them
        self.set_once: set[Any] = set()  # the names that it tests before it sets them
        self.used_up: set[Any] = set()  # the objects that any use changes
        self.functions: list[FunctionType] = []  # on the nodes' own path
        self.homes: set[str | None] = set()
        self._seen: dict[Any, Any] = {}
        self._words: set[str] = set()
        self._tested: set[str] = set()
        self._waiting: list[list[_Found]] = [[] for _ in Path]
        self._unnamed: list[
            tuple[Any, str, Any]
        ] = []  # members, each with its holder and what it is called on
        for source in _sources(nodes):
            self._add_homes(source)
            self._follow(source, "", Path.NODE)
        while any(self._waiting):
            while waiting := next(filter(None, self._waiting), None):
                self._visit(waiting.pop())
            self._follow_named_members()
        names = (key for key in self.changed if self.variables[key].is_a_name)
        self.set_once = {key for key in names if self.variables[key].name in self._tested}

    def is_current(self) -> bool:
        """Whether a new search would find the same. What a container gains shows in its own digest."""
        return len(sys.modules) == self._modules and all(_is_alike(read(), old) for read, old in self._steady)

    def _add_homes(self, source: Any) -> None:
        if type(function := getattr(source, "__func__", source)) is FunctionType:
            self.homes.add(objects.package_of(function.__globals__.get("__name__")))
        for inner in _functions_in(source):
            self._add_homes(inner)

    def _is_the_apps(self, kind: Any) -> bool:
        return objects.is_the_apps(
            kind.__name__ if type(kind) is ModuleType else kind.__module__, None, self.homes
        )

    def _follow(self, thing: Any, *details: Any, **more: Any) -> None:
        if not is_atom(thing):
            found = _Found(thing, *details, **more)
            self._waiting[found.path] += [found] * (found.path <= self._farthest)

    def _visit(self, found: _Found) -> None:
        thing, name, path = found[:3]
        if (key := (id(thing), id(found.owner), found.is_a_librarys)) in self._seen:
            return
        self._seen[key], kind = found, type(thing)
        if kind in (MethodType, BuiltinFunctionType):
            self._follow(getattr(thing, "__func__", None), name, path, thing.__self__)
            self._follow(thing.__self__, name, Path.HELD)
        elif kind is FunctionType:
            self._function(found)
        elif issubclass(kind, type | ModuleType):
            if self._is_the_apps(thing):
                self._add_members(thing, ABSENT)
        elif not objects.is_a_service(kind):
            for inner in _functions_in(thing):
                is_a_tool = "BaseTool" in objects.base_names(kind)
                self._follow(inner, name, max(path, Path.TOOL) if is_a_tool else path, found.owner)
            self._object(found)

    def _object(self, found: _Found) -> None:
        thing, name, kind = found.thing, found.name, type(found.thing)
        is_a_chain = not objects.base_names(kind).isdisjoint(("Runnable", "PregelNode"))
        if is_own := self._is_the_apps(kind):
            self._add_members(thing, thing)
        if type(plan := _attribute(thing, "_plan")) is Plan:
            self._hold(found, _sources(plan.nodes.values()))
        elif is_a_chain and not is_own:
            self._hold(found._replace(is_a_librarys=True), objects.attributes_of(thing).values())
        elif kind in (functools.partial, _CACHED_FUNCTION, staticmethod, classmethod, property):
            self._hold(found._replace(is_a_librarys=False, within=None), _held_by(thing))
            if kind is _CACHED_FUNCTION and not thing.cache_info().currsize:
                self._steady.append((lambda: thing.cache_info().currsize or thing, thing))
        elif issubclass(kind, tuple | frozenset):
            self._hold(found, thing)
        elif issubclass(kind, CONTAINERS):
            self._note_object(found)
            items = list(thing.values() if hasattr(kind, "values") else thing)
            is_a_table = len(items) > _LARGEST_SEARCHED and _is_plain(items)
            self.has_a_table |= is_a_table and not found.is_a_librarys
            self._hold(found._replace(within=id(thing)), () if is_a_table else items)
        elif is_own:
            if (
                is_model(kind) and not is_a_chain and not self._is_an_owner(thing)
            ):  # a library may read it whole
                self._note_object(found._replace(is_a_librarys=False))
        elif not objects.is_a_bystanders(kind):
            self._note_object(found)
            if "sqlite3" in (one.__module__ for one in kind.__mro__) and found.path < Path.HELD:
                self.connections[id(thing)] = name
            elif objects.is_used_up(thing, self.homes):
                self.used_up.add(id(thing))
            elif objects.base_names(kind) & {"Random", "RandomState"}:
                del self.variables[id(thing)]

    def _is_an_owner(self, thing: Any) -> bool:
        return any(one.owner is thing and one.path is Path.NODE for one in self._seen.values())

    def _hold(self, holder: _Found, things: Iterable[Any]) -> None:
        for thing in things:
            self.read.add(id(thing))
            self._follow(thing, holder.name, Path.HELD, ABSENT, holder.within, holder.is_a_librarys)

    def _note_object(self, found: _Found) -> None:
        thing, known = found.thing, self.variables.get(id(found.thing))
        if known is None or known.is_a_librarys:
            self.variables[id(thing)] = Variable(
                found.name, lambda: thing, False, found.within, found.is_a_librarys
            )

    def _add_members(self, holder: Any, owner: Any) -> None:
        kinds = (holder if issubclass(type(holder), type) else type(holder)).__mro__
        members = [name for kind in kinds if self._is_the_apps(kind) for name in vars(kind)]
        # Python and a library's base class call these without naming them.
        inherited = {name for kind in kinds if not self._is_the_apps(kind) for name in vars(kind)}
        for name in {*members, *objects.attributes_of(holder)}:
            is_special = name in inherited or name.startswith("__")
            if not is_special:
                self._unnamed.append((holder, name, owner))
            elif type(method := _attribute(holder, name)) in (MethodType, FunctionType):
                is_done = owner is not ABSENT and name in _CONSTRUCTORS
                self._follow(None if is_done else method, name, Path.HELD)

    def _follow_named_members(self) -> None:
        members, self._unnamed = self._unnamed, []
        takes_any = not self._words.isdisjoint(_LOOKS_UP_NAMES)
        for holder, name, owner in members:
            if takes_any or name in self._words:
                self._follow(self._member(holder, name)[1], name, Path.HELD, owner)
            else:
                self._unnamed.append((holder, name, owner))

    def _member(self, holder: Any, name: str) -> tuple[Any, Any]:
        """Its key and its value."""
        key = (id(vars(holder) if type(holder) is ModuleType else holder), name)
        return key, self._note_name(key, name, functools.partial(_attribute, holder, name))

    def _note_name(self, key: Any, name: str, read: Callable[[], Any]) -> Any:
        value = read()
        if key not in self.variables:
            self.variables[key] = Variable(name, read, True)
            self._steady.append((read, value))
        return value

    def _function(self, found: _Found) -> None:
        function, path = found.thing, found.path
        if not objects.is_the_apps(
            function.__globals__.get("__name__"), function.__code__.co_filename, self.homes
        ):
            self.may_pause |= function.__name__ == "interrupt" and path < Path.HELD
            self._hold(found._replace(name="environ"), [os.environ] * (function is os.getenv))
            for inner in _functions_in(function):
                self._follow(inner, found.name, path, found.owner)
            if not hasattr(function, "__wrapped__"):  # it may have been made from one of the app's
                self._hold(found._replace(is_a_librarys=True), map(_content, function.__closure__ or ()))
            return
        summary = bytecode.summary_of(function.__code__)
        self._words |= summary.words
        self._tested |= summary.tested
        self.functions += [function] * (path is Path.NODE)
        if path < Path.HELD:
            self.may_pause |= summary.names_interrupt
            self.writes_rows |= summary.writes_rows
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        given = _given_to(function, found.owner)
        for mention in summary.mentions:
            key: Any = None
            value, name = None, mention.name
            if mention.scope == "global" and (name in function.__globals__ or mention.is_assigned):
                key = (id(function.__globals__), name)
                value = self._note_name(key, name, functools.partial(function.__globals__.get, name))
            elif mention.scope == "module":
                value = _loaded_module(name, function)
            elif mention.scope == "own" and name in cells:
                value = self._note_name(
                    key := id(cells[name]), name, functools.partial(_content, cells[name])
                )
            elif mention.scope == "own":
                value = given.get(name)
            self._mention(mention, key, value, path)

    def _mention(self, mention: bytecode.Mention, key: Any, value: Any, path: Path) -> None:
        name = mention.name
        for attribute in mention.attributes:
            if is_atom(value) or issubclass(type(value), CONTAINERS):
                break
            if type(value) is not ModuleType:
                self._follow(value, name, path)
            is_own = self._is_the_apps(value if issubclass(type(value), type | ModuleType) else type(value))
            key, value = self._member(value, attribute) if is_own else (None, _attribute(value, attribute))
            name = attribute if is_own or value is os.environ else name
        else:
            if mention.is_assigned and key is not None:
                self.changed.setdefault(key, path)
        if mention.is_changed and issubclass(type(value), CONTAINERS):
            self._note_object(_Found(value, name, path))
            self.changed.setdefault(id(value), path)
        self.read.update((key, id(value)) if mention.is_read else ())
        self._follow(value, name, path)


def identity_test_in(node: Node, counters: Collection[str]) -> str | None:
    """In the node, a router or a function that one calls."""
    for function in AppCode([node], Path.NODE).functions:
        code, variables = function.__code__, function.__globals__
        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        is_data = functools.partial(_is_data, variables)
        if test := bytecode.identity_test_in(code, parameters, counters, is_data):
            return test
    return None


def _is_alike(new: Any, old: Any) -> bool:
    return (
        new is old or (is_atom(old) and is_atom(new)) or (type(old) is type(new) is MethodType and old == new)
    )


def _is_data(variables: dict[str, Any], name: str) -> bool:
    return parts_of(variables.get(name)) is not None


def _sources(nodes: Iterable[Node]) -> Iterator[Any]:
    return (
        action.source for node in nodes for action in (node.action, *(one.action for one in node.branches))
    )


def _given_to(function: FunctionType, owner: Any) -> dict[str, Any]:
    """The values of its parameters, as far as they are known."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    given = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    return given | (function.__kwdefaults__ or {}) | dict.fromkeys(names[: owner is not ABSENT], owner)


def _loaded_module(name: str, importer: FunctionType) -> ModuleType | None:
    with suppress(ImportError, ValueError):
        return sys.modules.get(importlib.util.resolve_name(name, importer.__globals__.get("__package__")))
    return None


def _is_plain(items: list[Any]) -> bool:
    with suppress(ValueError):
        return bool(marshal.dumps(items))
    return False


def _content(cell: Any) -> Any:
    with suppress(ValueError):  # not assigned yet
        return cell.cell_contents


def _held_by(wrapper: Any) -> Iterator[Any]:
    """A partial's arguments, the results that a cached function has kept, or a descriptor's functions."""
    for one in gc.get_referents(wrapper):
        is_its_own = type(wrapper) is functools.partial or _is_the_cache_of(wrapper, one)
        yield from list(one.values()) if type(one) is dict and is_its_own else [one]


def _is_the_cache_of(wrapper: Any, table: Any) -> bool:
    if type(wrapper) is not _CACHED_FUNCTION or type(table) is not dict or table is vars(wrapper):
        return table is getattr(wrapper, "__dict__", None)
    kept = wrapper.cache_info()
    is_of_links = any(type(one).__name__ == "_lru_list_elem" for one in list(table.values())[:1])
    return bool(kept.maxsize is None or not kept.currsize or is_of_links)


def _attribute(holder: Any, name: str) -> Any:
    """Looked up statically, so that no property of the app's runs."""
    found = inspect.getattr_static(holder, name, None)
    if type(found) is classmethod:
        return MethodType(found.__func__, holder)
    if inspect.ismemberdescriptor(found) and not issubclass(type(holder), type):
        return objects.attributes_of(holder).get(name)
    function: Any = found.fget if type(found) is property else found
    is_method = type(function) is FunctionType and found is inspect.getattr_static(type(holder), name, None)
    return MethodType(function, holder) if is_method and holder is not None else found


def _functions_in(thing: Any) -> Iterator[Any]:
    """What a partial, a decorator, a tool, a tool node or a callable object calls."""
    if is_atom(thing) or type(thing) is ModuleType or issubclass(type(thing), (*CONTAINERS, tuple)):
        return
    if type(thing) is functools.partial:
        yield from (thing.func, *thing.args, *thing.keywords.values())
    elif type(thing) is staticmethod:
        yield thing.__func__
    for name in ("__wrapped__", "func", "afunc", "coroutine", "__call__", "_run", "_arun"):
        if type(found := _attribute(thing, name)) in (FunctionType, MethodType, functools.partial):
            yield found
    for name in ("tools_by_name", "_tools_by_name"):
        if type(tools := _attribute(thing, name)) is dict:
            yield from tools.values()
