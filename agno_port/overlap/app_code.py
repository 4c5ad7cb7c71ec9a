"""What the app's own code in a node mentions, found in its bytecode without running it.

The search follows the names in a node, its routers and its tools to the app's other functions and methods. It
misses what is reached only through a container, an argument or a library.
"""

from __future__ import annotations

import dis
import functools
import inspect
import os
import re
import sys
import sysconfig
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any, NamedTuple

from agno_port.graph.plan import Node
from agno_port.overlap import bystanders
from agno_port.overlap.values import is_atom, parts_of
from agno_port.state.channels import ABSENT

_CONTAINERS = (dict, list, set, type(os.environ))
_CHANGING_METHODS = frozenset(
    ("add", "append", "clear", "discard", "extend", "insert", "pop", "popitem", "remove", "reverse")
) | {"setdefault", "sort", "update"}
_CHANGING_STEPS = ("STORE_SUBSCR", "STORE_SLICE", "DELETE_SUBSCR")
_WRITING_SQL = re.compile(r"\s*(insert|update|delete|replace)\s", re.IGNORECASE)
_INSTALLED = tuple({sysconfig.get_path(name) for name in ("purelib", "platlib")})


class Variable(NamedTuple):
    """A global, a variable of a closure, an attribute of one of those, or a container that one holds."""

    name: str
    value: Callable[[], Any]


class AppCode:
    def __init__(self, nodes: Iterable[Node]) -> None:
        self.may_pause = self.writes_rows = False
        self.connections: dict[int, str] = {}  # to SQLite, by their ids, with their names
        self.variables: dict[Any, Variable] = {}  # by a key that is the same under every name
        self.changed: set[Any] = set()  # the keys of those that it may change
        self._seen: dict[Any, Any] = {}
        for node in nodes:
            for action in (node.action, *(branch.action for branch in node.branches)):
                self._follow(action.source, _package_of(action.source))

    def _follow(self, thing: Any, home: str | None, owner: Any = ABSENT) -> None:
        """`home` is the package of the node, which is the app's even if it is installed."""
        if (key := (id(thing), id(owner))) in self._seen:
            return
        self._seen[key] = thing, owner
        if type(thing) is MethodType:
            self._follow(thing.__func__, home, thing.__self__)
        elif type(thing) is FunctionType and _is_the_apps(thing, home):
            self._search(thing, home, owner)
        else:
            if type(thing) is FunctionType and thing.__name__ == "interrupt":
                self.may_pause = True
            for inner in _functions_in(thing):
                self._follow(inner, home or _package_of(inner), owner)

    def _search(self, function: FunctionType, home: str | None, owner: Any) -> None:
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        own_name = function.__code__.co_varnames[:1] if owner is not ABSENT else ()
        for steps in _steps_of(function.__code__):
            changing = {_start(step) for step in steps if _changes_a_container(step)}
            for index, step in enumerate(steps):
                name, kind = step.argval, step.opname
                if kind.startswith(("LOAD_", "IMPORT_")) and kind != "LOAD_CONST" and name == "interrupt":
                    self.may_pause = True
                if kind == "LOAD_CONST" and type(name) is str and _WRITING_SQL.match(name):
                    self.writes_rows = True
                if kind.endswith("_GLOBAL") and name in function.__globals__:
                    place = function.__globals__
                    value = self._note((id(place), name), name, functools.partial(place.get, name), step)
                elif kind.endswith("_DEREF") and name in cells:
                    value = self._note(id(cells[name]), name, functools.partial(_held, cells[name]), step)
                elif kind.startswith(("LOAD_FAST", "LOAD_DEREF")) and name in own_name:
                    value = owner
                else:
                    continue
                for following in steps[index + 1 : index + 5] if kind.startswith("LOAD_") else ():
                    if following.opname == "COPY":  # of `x.count += 1`
                        changing.add(_start(step))
                        continue
                    if not following.opname.endswith(("_ATTR", "_METHOD")) or type(value) in _CONTAINERS:
                        break
                    self._follow(value, home)
                    holder, name = value, following.argval
                    key = (id(vars(holder) if type(holder) is ModuleType else holder), name)
                    value = self._note(key, name, functools.partial(_attribute, holder, name), following)
                    if _start(step) in changing and is_atom(value):
                        self.changed.add(key)
                if value is os.getenv:
                    name, value = "environ", os.environ
                if type(value) in _CONTAINERS:
                    self.variables[id(value)] = Variable(name, value.copy)
                    if _start(step) in changing:
                        self.changed.add(id(value))
                self._follow(value, home)

    def _note(self, key: Any, name: str, read: Callable[[], Any], step: dis.Instruction) -> Any:
        """What a container holds counts under the container's own key, so this one is for rebinding."""
        if not step.opname.startswith("LOAD_"):
            self.changed.add(key)
        if not callable(value := read()) and type(value) is not ModuleType:
            self.variables[key] = Variable(name, read)
            if type(value) in _CONTAINERS:
                self.variables[key] = Variable(name, lambda: id(read()))
        if any(one.__module__ == "sqlite3" for one in type(value).__mro__):
            self.connections[id(value)] = name
        return value


def tells_copies_apart(node: Node, counters: Collection[str]) -> str | None:
    """A test in a node or a router that no copy or stand-in passes, and that none is told of."""
    for action in (node.action, *(branch.action for branch in node.branches)):
        source = getattr(action.source, "func", None) or action.source
        function = inspect.unwrap(getattr(source, "__func__", source))
        if type(function) is not FunctionType:
            continue
        state = function.__code__.co_varnames[type(source) is MethodType :][:1]
        for steps in _steps_of(function.__code__):
            for index, step in enumerate(steps):
                if step.opname == "LOAD_GLOBAL" and step.argval == "type":
                    if _is_type_of_a_stand_in(steps, index, state, counters):
                        return "type()"
                elif step.opname == "IS_OP" and _may_be_a_copy(steps[index - 1], function):
                    return "`is`"
    return None


def _is_type_of_a_stand_in(
    steps: list[dis.Instruction], index: int, state: tuple[str, ...], counters: Collection[str]
) -> bool:
    ends = (at for at in range(index, len(steps)) if steps[at].opname == "CALL")
    end = next((at for at in ends if _start(steps[at]) == _start(steps[index])), index)
    named = [step.argval for step in steps[index + 1 : end] if step.opname.startswith("LOAD_")]
    if tuple(named) == state or any(name in counters for name in named if type(name) is str):
        return True
    has_counter = any(type(step.argval) is str and step.argval in counters for step in steps)
    return has_counter and steps[end + 1].argval != "__name__"  # which is how errors are described


def _may_be_a_copy(operand: dis.Instruction, function: FunctionType) -> bool:
    if operand.opname == "LOAD_GLOBAL":
        return parts_of(function.__globals__.get(operand.argval)) is not None
    return operand.opname.startswith(("LOAD_FAST", "BINARY_"))


def _steps_of(code: CodeType) -> Iterator[list[dis.Instruction]]:
    yield [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _steps_of(constant)


def _start(step: dis.Instruction) -> Any:
    """In the source. `x[key] = 1` and `x.append(1)` start where `x` does."""
    return step.positions and (step.positions.lineno, step.positions.col_offset)


def _changes_a_container(step: dis.Instruction) -> bool:
    is_method = step.opname in ("LOAD_ATTR", "LOAD_METHOD")
    return step.opname in _CHANGING_STEPS or (is_method and step.argval in _CHANGING_METHODS)


def _held(cell: Any) -> Any:
    with suppress(ValueError):  # not assigned yet
        return cell.cell_contents


def _attribute(holder: Any, name: str) -> Any:
    """Looked up statically, so that no property of the app's runs."""
    found = inspect.getattr_static(holder, name, None)
    if type(found) is classmethod:
        return MethodType(found.__func__, holder)
    is_method = type(found) is FunctionType and found is inspect.getattr_static(type(holder), name, None)
    return MethodType(found, holder) if is_method and holder is not None else found


def _functions_in(thing: Any) -> Iterator[Any]:
    """What a partial, a decorator, a tool, a tool node or a callable object calls."""
    if is_atom(thing) or type(thing) in (ModuleType, *_CONTAINERS):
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


def _package_of(thing: Any) -> str | None:
    function = thing.__func__ if type(thing) is MethodType else thing
    module = function.__globals__.get("__name__", "") if type(function) is FunctionType else ""
    return None if module.startswith(tuple(bystanders)) else module.partition(".")[0] or None


def _is_the_apps(function: FunctionType, home: str | None) -> bool:
    package, file = _package_of(function), function.__code__.co_filename
    if package is None or package in sys.stdlib_module_names:
        return False
    return package == home or not (file.startswith(_INSTALLED) or "site-packages" in file)
