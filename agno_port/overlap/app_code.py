"""What the app's own code in a stage can reach in memory, found without running it.

The search starts at the nodes and their routers. From a function it goes on to what that names, and from a
container or a chain to what it holds. Of `app.part.run()` it takes only `part` and `run`. An object that is
passed on whole gives all its attributes, and the methods that any code so far has named. Each thing is found
on one of three paths, the most certain first.
"""

from __future__ import annotations

import builtins
import contextvars
import enum
import functools
import os
import sys
from collections.abc import Iterable, Iterator
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from agno_port.graph.plan import Node, Plan
from agno_port.overlap import bytecode, lookup, objects
from agno_port.overlap.lookup import (
    CACHED_FUNCTION,
    CONTAINERS,
    attribute,
    attributes_of,
    base_names,
    class_of,
    is_a_class,
)
from agno_port.overlap.reach import Reach, Way, name_of
from agno_port.overlap.values import is_atom
from agno_port.state.channels import ABSENT

_LOOKS_UP_NAMES = {"getattr", "vars", "__dict__", "attrgetter", "methodcaller", "globals"}
_CONSTRUCTORS = ("__init__", "__new__", "__post_init__", "model_post_init")
_HOOKS = ("__getattr__", "__getattribute__", "__setattr__")
_PLAIN_BASES = ("builtins", "abc", "typing")
_WRAPPERS = (functools.partial, CACHED_FUNCTION, staticmethod, classmethod, property)
_LARGEST_SEARCHED = 200  # items of a container; a larger one is a table


class _Found(NamedTuple):
    thing: Any
    name: str
    path: Way
    owner: Any = ABSENT  # of a method
    within: Any = None
    is_a_librarys: bool = False


def reach_of(nodes: Iterable[Node], farthest: Way = Way.HELD) -> Reach:
    return _Search(farthest).run(nodes)


class _Search:
    def __init__(self, farthest: Way) -> None:
        self.reach, self._farthest = Reach(), farthest
        self._seen: dict[Any, Any] = {}
        self._words: set[str] = set()
        self._changed_words: set[str] = set()
        self._tested: set[str] = set()
        self._waiting: list[list[_Found]] = [[] for _ in Way]
        self._unnamed: list[tuple[Any, str, Any]] = []  # members: holder, name, and what it is called on
        self._passed_on: list[tuple[Any, Any]] = []  # attributes of whole objects: key and value

    def run(self, nodes: Iterable[Node]) -> Reach:
        for source in _sources(nodes):
            self._add_homes(source)
            self._follow(source, "", Way.NODE)
        while any(self._waiting):
            while waiting := next(filter(None, self._waiting), None):
                self._visit(waiting.pop())
            self._follow_named_members()
        for key, value in self._passed_on:
            if key[1] in self._changed_words:
                for one in {key, id(value)} & self.reach.variables.keys():
                    self.reach.changed.setdefault(one, Way.HELD)
        self.reach.set_once = {
            key for key in self.reach.changed if type(key) is tuple and key[1] in self._tested
        }
        return self.reach

    def _add_homes(self, source: Any) -> None:
        if type(function := getattr(source, "__func__", source)) is FunctionType:
            self.reach.homes.add(objects.package_of(function.__globals__.get("__name__")))
        for inner in lookup.functions_in(source):
            self._add_homes(inner)

    def _is_the_apps(self, thing: Any) -> bool:
        if type(thing) is FunctionType:
            module, file = thing.__globals__.get("__name__"), thing.__code__.co_filename
            return objects.is_the_apps(module, file, self.reach.homes)
        module = thing.__name__ if type(thing) is ModuleType else class_of(thing).__module__
        return objects.is_the_apps(module, None, self.reach.homes)

    def _follow(self, thing: Any, *details: Any, **more: Any) -> None:
        if issubclass(type(thing), enum.Enum):
            thing = type(thing)  # for its methods
        if not is_atom(thing):
            found = _Found(thing, *details, **more)
            self._waiting[found.path] += [found] * (found.path <= self._farthest)

    def _hold(self, holder: _Found, things: Iterable[Any]) -> None:
        for thing in things:
            self.reach.read.add(id(thing))
            self._follow(thing, holder.name, Way.HELD, ABSENT, holder.within, holder.is_a_librarys)

    def _visit(self, found: _Found) -> None:
        thing, name, path = found[:3]
        if (key := (id(thing), id(found.owner), found.is_a_librarys)) in self._seen:
            return
        self._seen[key], kind = found, type(thing)
        if kind in (MethodType, BuiltinFunctionType):
            self._follow(function := getattr(thing, "__func__", None), name, path, thing.__self__)
            if not self._shows_its_uses(function):
                self._follow(thing.__self__, name, Way.HELD)
        elif kind is FunctionType and self._is_the_apps(thing):
            self._function(found)
        elif kind is FunctionType:
            self._librarys_function(found)
        elif issubclass(kind, type | ModuleType):
            if self._is_the_apps(thing):
                self._add_members(thing, ABSENT)
        elif objects.is_a_model(kind):
            self.reach.note_object(thing, name, found.within)
        elif not objects.is_a_listener(kind):
            for inner in lookup.functions_in(thing):
                is_a_tool = "BaseTool" in base_names(kind)
                self._follow(inner, name, max(path, Way.TOOL) if is_a_tool else path, found.owner)
            self._object(found)

    def _shows_its_uses(self, method: Any) -> bool:
        """Of its `self`, by name. `super()` and `*args` pass it on unseen."""
        if type(method) is not FunctionType or not self._is_the_apps(method):
            return False
        return bool(method.__code__.co_argcount) and "__class__" not in method.__code__.co_freevars

    # Objects

    def _object(self, found: _Found) -> None:
        thing, kind = found.thing, type(found.thing)
        if is_own := self._is_the_apps(thing):
            self._add_attributes(found)
            self._add_members(kind, thing)
        if type(plan := attributes_of(thing).get("_plan")) is Plan:
            self._hold(found, _sources(plan.nodes.values()))
        elif kind in _WRAPPERS:
            self._note_object(found)
            self._hold(found._replace(is_a_librarys=False, within=None), lookup.held_by(thing))
            if kind is CACHED_FUNCTION and not thing.cache_info().currsize:
                self.reach.steady.append((lambda: thing.cache_info().currsize or thing, thing))
        elif issubclass(kind, tuple | frozenset):
            self._hold(found, thing)
        elif issubclass(kind, CONTAINERS):
            self._container(found)
        elif not is_own and not base_names(kind).isdisjoint(("Runnable", "PregelNode")):
            self._chain(found)
        elif not is_own and not objects.is_a_bystanders(kind):
            self._librarys_object(found)

    def _container(self, found: _Found) -> None:
        self._note_object(found)
        contents = lookup.contents_of(found.thing)
        items = list(contents.values()) if isinstance(contents, dict) else contents
        if len(items) > _LARGEST_SEARCHED:
            self.reach.has_a_table |= not found.is_a_librarys
            self.reach.rows.update(map(id, items))
            items = [] if lookup.is_plain(items) else list(_ways_to_code(items))
        self._hold(found._replace(within=id(found.thing)), items)

    def _chain(self, found: _Found) -> None:
        """The fields of a prompt or a retriever are the app's data. The rest is the library's own."""
        self._note_object(found)
        has_fields = "BaseModel" in base_names(type(found.thing))
        for name, part in attributes_of(found.thing).items():
            is_data = name in ("checkpointer", "store") or (has_fields and not name.startswith("_"))
            self._hold(found._replace(within=None, is_a_librarys=found.is_a_librarys or not is_data), [part])

    def _librarys_object(self, found: _Found) -> None:
        thing, kind = found.thing, type(found.thing)
        if "sqlite3" in (one.__module__ for one in kind.__mro__) and found.path < Way.HELD:
            self.reach.connections[id(thing)] = found.name
        elif objects.is_used_up(thing, self.reach.homes):
            self.reach.used_up.add(id(thing))
        elif base_names(kind) & {"Random", "RandomState"}:
            return
        self._note_object(found)
        if not found.is_a_librarys:  # it may be a view of the app's data, or hold the app's functions
            self._hold(found._replace(is_a_librarys=True), lookup.public_parts_of(thing).values())

    def _note_object(self, found: _Found) -> None:
        self.reach.note_object(found.thing, found.name, found.within, found.is_a_librarys)

    # Members of the app's objects, classes and modules

    def _add_attributes(self, found: _Found) -> None:
        thing, label = found.thing, found.within and found.name  # in a container, it goes by that one's name
        self.reach.note_names_in(thing, label)
        for name in attributes_of(thing).keys() - {"__pydantic_fields_set__"}:
            key, value = self.reach.note_member(thing, name, label)
            self.reach.read.update((key, id(value)))
            self._passed_on.append((key, value))
            self._follow(value, self.reach.variables[key].name, Way.HELD, ABSENT, found.within)

    def _add_members(self, holder: Any, owner: Any) -> None:
        if type(holder) is ModuleType:
            self._unnamed += [
                (holder, name, ABSENT) for name in list(vars(holder)) if not name.startswith("__")
            ]
            return
        own = list(filter(self._is_the_apps, holder.__mro__))
        bases = [kind for kind in holder.__mro__ if kind not in own and kind.__module__ not in _PLAIN_BASES]
        # Python and a library's base class call some without naming them; to make an object, it may call any.
        inherited, is_made = {name for kind in bases for name in vars(kind)}, bases and owner is ABSENT
        for kind in own:
            for name, member in list(vars(kind).items()):
                if (owner is not ABSENT and name in _CONSTRUCTORS) or name.startswith("__annotate"):
                    continue
                is_called = is_made or name in inherited or name.startswith("__")
                if is_called and type(member) in (FunctionType, *_WRAPPERS):
                    self._follow_member(kind, name, owner)
                elif not name.startswith("__") and name not in ("model_fields", "_abc_impl"):
                    self._unnamed.append((kind, name, owner))
            for made in (type(kind), *lookup.factories_of(kind)) if owner is ABSENT else ():
                self._follow(made, kind.__name__, Way.HELD)

    def _follow_named_members(self) -> None:
        members, self._unnamed = self._unnamed, []
        takes_any = not self._words.isdisjoint(_LOOKS_UP_NAMES)
        for member in members:
            if takes_any or member[1] in self._words:
                self._follow_member(*member)
            else:
                self._unnamed.append(member)

    def _follow_member(self, holder: Any, name: str, owner: Any) -> None:
        key, value = self.reach.note_member(holder, name)
        self._passed_on.append((key, value))
        if name == "__new__":
            owner = holder
        if type(value) is functools.cached_property and owner is not ABSENT:
            self._follow(self.reach.note_member(owner, name)[1], name_of(owner, name), Way.HELD)
        for one in (value.fget, value.fset) if type(value) is property else [value]:
            self._follow(one, self.reach.variables[key].name, Way.HELD, owner)

    # Functions

    def _librarys_function(self, found: _Found) -> None:
        function = found.thing
        self.reach.may_pause |= function.__name__ == "interrupt" and found.path < Way.HELD
        self._hold(found._replace(name="environ"), [os.environ] * (function is os.getenv))
        for inner in lookup.functions_in(function):
            self._follow(inner, found.name, found.path, found.owner)
        # It may have been made from one of the app's.
        self._hold(found._replace(is_a_librarys=True), map(lookup.content, function.__closure__ or ()))

    def _function(self, found: _Found) -> None:
        function, path = found.thing, found.path
        summary, variables = bytecode.summary_of(function.__code__), function.__globals__
        self._words |= summary.words
        self._tested |= summary.tested
        if function.__name__ not in _CONSTRUCTORS:
            self._changed_words |= summary.changed_words
        self.reach.functions += [function] * (path is Way.NODE)
        if path < Way.HELD:
            self.reach.may_pause |= summary.names_interrupt
            self.reach.writes_rows |= summary.writes_rows
        if "globals" in summary.words:
            self._follow(sys.modules.get(variables["__name__"]), "", Way.HELD)
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        given = lookup.given_to(function, found.owner)
        takes_arguments = len(lookup.parameters_of(function)) > (found.owner is not ABSENT)
        for mention in summary.mentions:
            key: Any = None
            value, name = None, mention.name
            if mention.scope == "global" and (name in variables or name not in vars(builtins)):
                key = id(variables), name
                value = self.reach.note_name(key, name, functools.partial(variables.get, name))
            elif mention.scope == "module":
                value = lookup.loaded_module(name, function)
            elif mention.scope == "own" and name in cells:
                key = id(cells[name]), name
                value = self.reach.note_name(key, name, functools.partial(lookup.content, cells[name]))
            elif mention.scope == "own":
                value = given.get(name)
            if assigned := self._mention(mention, key, value, path):
                self.reach.changed.setdefault(assigned, path)
                self.reach.setters.setdefault(assigned, set()).add(None if takes_arguments else function)

    def _mention(self, mention: bytecode.Mention, key: Any, value: Any, path: Way) -> Any:
        """The key of the name that it assigns, if any."""
        name = mention.name
        self.reach.read.update([key] * mention.is_read)
        for word in mention.attributes:
            if is_atom(value) or (issubclass(type(value), CONTAINERS) and not self._is_the_apps(value)):
                break
            holder = value
            if type(holder) is ModuleType or self._is_the_apps(holder):
                key, value = self._step_into(holder, word, mention.is_assigned, path)
                name = self.reach.variables[key].name if key else word
            else:
                self._use(mention, holder, name, path)
                key, value = None, attribute(holder, word)
            if objects.is_a_listener(type(holder)) and word in attributes_of(holder) and mention.is_read:
                key, name = self.reach.note_member(holder, word)[0], name_of(holder, word)
                self.reach.note_object(value, name)
                for one in (key, id(value)):
                    self.reach.variables[one] = self.reach.variables[one]._replace(is_a_listeners=True)
            self.reach.read.update([key] * mention.is_read)
        else:
            if mention.is_assigned and key is not None:
                return key
        self._use(mention, value, name, path)
        return None

    def _step_into(self, holder: Any, name: str, is_assigned: bool, path: Way) -> tuple[Any, Any]:
        """The key and the value of an attribute of a module, or of something of the app's."""
        value = attribute(holder, name)
        if type(holder) is ModuleType:
            is_a_setting = is_assigned or is_atom(value)
            return (
                self.reach.note_member(holder, name)
                if is_a_setting or self._is_the_apps(holder)
                else (None, value)
            )
        own = list(filter(self._is_the_apps, class_of(holder).__mro__))
        home = next((kind for kind in own if name in vars(kind)), None)
        member = home and self.reach.note_member(home, name)[1]
        if name in attributes_of(holder) and not is_a_class(holder):
            is_plain = True
        elif type(member) is property:
            is_plain = not is_assigned
        else:  # a descriptor, or a base class's method, is given the object whole
            is_plain = home is not None and (
                type(value) is MethodType or not hasattr(type(member), "__get__")
            )
            if is_assigned and not is_a_class(holder):
                self.reach.note_names_in(holder)
        if not is_plain or any(hook in vars(kind) for kind in own for hook in _HOOKS):
            self._follow(holder, name, Way.HELD)
        return self.reach.note_member(holder, name)

    def _use(self, mention: bytecode.Mention, value: Any, name: str, path: Way) -> None:
        kind = type(value)
        is_data = issubclass(kind, CONTAINERS) or not (
            is_atom(value)
            or issubclass(kind, type | ModuleType | FunctionType | MethodType | BuiltinFunctionType)
            or kind is contextvars.ContextVar  # each task sets its own
            or self._is_the_apps(value)
            or objects.is_a_listener(kind)
        )
        if mention.is_changed and is_data:
            self.reach.note_object(value, name)
            self.reach.changed.setdefault(id(value), path)
        self.reach.read.update([id(value)] * mention.is_read)
        self._follow(value, name, path)


def _ways_to_code(rows: list[Any]) -> Iterator[Any]:
    """Of a table: its functions, chains and containers, and one object of each other class."""
    samples = dict(zip(map(type, rows), rows, strict=True))
    kinds = {
        kind for kind in samples if issubclass(kind, (*CONTAINERS, tuple)) or "Runnable" in base_names(kind)
    }
    for row in rows:
        is_flat = type(row) is dict and all(map(is_atom, list(row.values())))
        if callable(row) or (type(row) in kinds and not is_flat):
            yield row
    yield from samples.values()


def _sources(nodes: Iterable[Node]) -> Iterator[Any]:
    return (
        action.source for node in nodes for action in (node.action, *(one.action for one in node.branches))
    )
