"""The fingerprint of a call's body: all of the app's code, constants and settings that it can reach.

It is taken just before the call, without running anything of the app's, so that a replay which skips the body
can take it too. The walk starts at the function and its object. From a function it goes on to the variables
that the source names, from an object to its attributes and its class, and from a container to its items. Each
thing on the way gives a *part*: a name that says how it was reached, and a digest. Names hold no module, so a
copy of the app gives the same.

The walk errs towards too much, since a part that differs only makes the body run. Still:

- Of one of the app's modules or classes, only the members that the code names count, unless it looks names up
  itself.
- A library's code counts by its name, and a graph framework's objects not at all.
- Some parts are *local*: they hold on this machine only, or must not be stored. The insides of a library's
  objects are, and the environment, and secrets. They are compared between two replays, but never with the
  recording. The statement that builds a library's object is stored in their place.
- A local value that the app's source spells out, such as a client's header, holds anywhere and is stored. It
  is *optional*, since another version of the library, or another machine, may have no such part.
"""

from __future__ import annotations

import collections
import contextlib
import contextvars
import datetime
import decimal
import enum
import fractions
import functools
import marshal
import os
import re
import sys
import tempfile
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import PurePath
from types import (
    BuiltinFunctionType,
    FunctionType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
)
from typing import Any, NamedTuple

from langchain_core.callbacks import BaseCallbackHandler

from harness.capture.bodies import files, source
from harness.capture.bodies.source import Source, digest
from harness.formats.recording import OPTIONAL
from harness.frameworks.names import GRAPH_PACKAGES, package_of
from harness.patching.frames import is_app_code, is_judge_code
from harness.secrets.detection import names_a_secret
from harness.values.freezer import Freezer
from harness.values.frozen import Digests

_SCALARS = (type(None), bool, int, float, complex, str, bytes)
_PRINTED = (
    datetime.date,
    datetime.time,
    datetime.timedelta,
    datetime.tzinfo,
    bytearray,
    decimal.Decimal,
    fractions.Fraction,
    uuid.UUID,
    range,
)
_SEQUENCES = (list, tuple, collections.deque)
_ARRAY_PACKAGES = ("numpy", "pandas")
_WITHOUT_SETTINGS = (
    "logging",
    "loguru",
    "structlog",
    "threading",
    "_thread",
    "asyncio",
    "concurrent",
    "os",
    "typing",
)
_LOOK_UP_MEMBERS = {
    "getattr",
    "vars",
    "attrgetter",
    "methodcaller",
    "getmembers",
    "__dict__",
    "__getattribute__",
}
_LOOK_UP_GLOBALS = {"globals", "eval", "exec"}
_LOOK_UP_MODULES = {"import_module", "__import__"}
_ENVIRONMENT = {"environ", "getenv"}
_ADDRESS = re.compile(r" at 0x\w+")
_MANY_ITEMS = 50  # plain data beyond this is one part
_LIBRARY_DEPTH = 5  # reaches the host in a client's pool's settings
_LITERALS = "its literals"
_MOST_LOCAL = 3000  # parts; after that, only the app's own things are followed


class Fingerprint(NamedTuple):
    parts: dict[str, str]
    local: set[str]
    texts: dict[str, bytes]  # of the parts that are data, to tell later whether they hold a secret
    handlers: dict[str, object]  # the callback handlers on the way, by the names of their parts
    literals: set[bytes]  # the texts in its code

    def with_files(self, names: Iterable[str]) -> Fingerprint:
        """With a part for each of these files of the app's that is here."""
        for name in names:
            if (content := files.content_of(name)) is not None:
                part = files.PREFIX + name
                self.parts[part], self.texts[part] = digest(content), content
                if not files.may_be_stored(name, content):
                    self.local.add(part)
        return self

    def first_unlike(self, later: Fingerprint) -> tuple[str, bool] | None:
        """A part that has changed since, the app's own if there is one, and whether it is."""
        changed = [name for name, part in later.parts.items() if self.parts.get(name) != part]
        if not changed:
            return None
        name = min(changed, key=later.local.__contains__)
        return without_scopes(name), name not in later.local

    def new_texts(self, expected: Mapping[str, str], unsteady: Iterable[str]) -> list[bytes]:
        """Its literals and data that the other lacks. Only a replay's fingerprint can tell."""
        if _LITERALS not in expected:
            return []
        known = {*expected.values(), *expected[_LITERALS].split()}
        noise = set(map(without_scopes, unsteady))
        data = (text for name, text in self.texts.items() if without_scopes(name) not in noise)
        return [text for text in (*self.literals, *data) if digest(text) not in known]

    def storable(self, secrets: Collection[str], environment: Collection[str]) -> dict[str, str]:
        """The parts that hold on any machine. None has a secret, or a value from the environment alone."""

        def holds(name: str, values: Iterable[str]) -> bool:
            text = self.texts.get(name, b"") + name.encode(errors="replace")
            return any(value.encode(errors="replace") in text for value in values if value)

        private = [*secrets, *_folders_of_this_machine()]
        return {
            name: OPTIONAL * (name in self.local) + part
            for name, part in self.parts.items()
            if (self._is_spelt_out(name) if name in self.local else not holds(name, environment))
            and not holds(name, private)
        }

    def _is_spelt_out(self, name: str) -> bool:
        is_literal = self.texts.get(name) in _texts_of_the_apps_literals()
        return is_literal and not any(map(names_a_secret, re.findall(r"[\w-]+", name)))


@functools.cache
def _texts_of_the_apps_literals() -> set[bytes]:
    """Asked for after the run, when all of the app that it needs is loaded."""
    files = [_file_of(name) for name in list(sys.modules) if is_app_code(name, _file_of(name))]
    values = [value for file in files for value in source.literals_in(file)]
    values += [value.encode(errors="replace") for value in values if isinstance(value, str)]
    return set(map(_Walk().text_of, values))


def fingerprint(roots: Mapping[str, object]) -> Fingerprint:
    walk = _Walk()
    for name, root in roots.items():
        walk.follow(name, root, 0)
    walk.run()
    if walk.parts:
        walk.parts[_LITERALS] = " ".join(sorted(map(digest, walk.literals)))
        walk.local.add(_LITERALS)
    return Fingerprint(walk.parts, walk.local, walk.texts, walk.handlers, walk.literals)


def without_scopes(name: str) -> str:
    """A part's name as it is whatever the code on the way."""
    return re.sub(r"#\w{4}'*", "", name)


def is_app_class(cls: type) -> bool:
    return cls not in _SCALARS and is_app_code(str(cls.__module__), _file_of(cls.__module__))


def is_app_function(member: Any) -> bool:
    """Whether it is, or wraps, a function of the app's. A seam's wrapper of an inherited method is not."""
    function = next(iter(_held_by(member) or ()), ("", member))[1]
    for _ in range(_LIBRARY_DEPTH):
        if isinstance(function, FunctionType) and _is_apps(function):
            return True
        function = _attributes_of(function).get("__wrapped__")
    return False


class _Walk:
    """Breadth first. A depth counts the library objects on the way, and any above 0 makes a part local."""

    def __init__(self) -> None:
        self.parts: dict[str, str] = {}
        self.local: set[str] = set()
        self.texts: dict[str, bytes] = {}
        self.literals: set[bytes] = set()
        self.handlers: dict[str, object] = {}
        self._waiting: collections.deque[tuple[str, object, int]] = collections.deque()
        self._seen: dict[int, tuple[object, str, int]] = {}  # by id: the object, its part and its depth
        self._scopes: collections.Counter[str] = collections.Counter()
        self._mentioned: set[str] = set()  # the attributes and variables that the code so far names
        self._unnamed: list[tuple[str, str, object]] = []  # members that it has not named yet

    @functools.cached_property
    def _homes(self) -> list[str]:
        return sorted(source.app_folders(), key=len, reverse=True)

    def follow(self, name: str, value: object, depth: int) -> None:
        self._waiting.append((name, value, depth))

    def run(self) -> None:
        while self._waiting:
            while self._waiting:
                self._visit(*self._waiting.popleft())
            members, self._unnamed = self._unnamed, []
            for name, member, value in members:
                if member in self._mentioned or self._mentioned & _LOOK_UP_MEMBERS:
                    self.follow(name, value, 0)
                else:
                    self._unnamed.append((name, member, value))

    def _add(self, name: str, part: str, depth: int) -> str:
        self.parts[name] = part
        (self.local.add if depth else self.local.discard)(name)
        return part

    def _add_data(self, name: str, data: bytes, depth: int) -> str:
        self.texts[name] = data
        return self._add(name, digest(data), depth or names_a_secret(re.split(r"\W+", name.rstrip("']"))[-1]))

    def _visit(self, name: str, value: Any, depth: int) -> None:
        kind = type(value)
        if issubclass(kind, (*_SCALARS, *_PRINTED, PurePath, re.Pattern)) and not is_app_class(kind):
            self._add_data(name, self.text_of(value), depth)
        elif (seen := self._seen.get(id(value))) and (depth or not seen[2]):
            self._add(name, seen[1], depth)
        else:
            self._seen[id(value)] = value, "", depth
            self._seen[id(value)] = value, self._describe(name, value, depth), depth

    def text_of(self, value: Any) -> bytes:
        """A path in the app's folder is the same wherever that folder is."""
        text = value if isinstance(value, str) else str(value) if isinstance(value, PurePath) else ""
        for home in self._homes if text else ():
            text = text.replace(home, ".") if len(home) > 1 else text
        if type(value) is int:
            text = hex(value)  # which has no limit on its digits
        elif isinstance(value, re.Pattern):
            text = repr((value.pattern, value.flags))
        kind = "Path" if isinstance(value, PurePath) else type(value).__name__
        return f"{kind} {text or _ADDRESS.sub('', repr(value))}".encode(errors="backslashreplace")

    def _describe(self, name: str, value: Any, depth: int) -> str:
        kind = type(value)
        if _is_a_librarys_function(value):
            return self._add(name, _named(value), depth)
        if kind is FunctionType:
            return self._function(name, value, depth)
        if issubclass(kind, type):
            return self._class(name, value) if is_app_class(value) else self._add(name, _named(value), depth)
        if issubclass(kind, ModuleType):
            return self._module(name, value, {()}, depth)
        if (held := _held_by(value)) is not None:
            for suffix, one in held:
                self.follow(name + suffix, one, depth)
            return self._add(name, digest(str([suffix for suffix, _ in held])), depth)
        if issubclass(kind, (dict, MappingProxyType, set, frozenset, *_SEQUENCES)):
            return self._container(name, value, depth)
        if package_of(kind.__module__) in _ARRAY_PACKAGES and hasattr(kind, "shape"):
            return self._add(name, Digests().of(Freezer().freeze(value))[:12], depth)
        return self._instance(name, value, depth)

    def _container(self, name: str, value: Any, depth: int) -> str:
        kind = type(value)
        if is_app_class(kind):
            self.follow(f"{name}:class", kind, 0)
        base: Any = next(
            one for one in (dict, MappingProxyType, set, frozenset, *_SEQUENCES) if issubclass(kind, one)
        )
        is_mapping = base in (dict, MappingProxyType)
        items = list(base.items(value) if is_mapping else enumerate(base.__iter__(value)))
        if base in (set, frozenset):
            items = list(enumerate(sorted((item for _, item in items), key=self._key)))
        if len(items) > _MANY_ITEMS:
            with contextlib.suppress(ValueError):  # it takes only plain data, and version 2 ignores identity
                return self._add_data(name, marshal.dumps(items, 2), depth)
        keys = [self._key(key) for key, _ in items]
        for key, (_, item) in zip(keys, items, strict=True) if self._has_room(depth) else ():
            self.follow(f"{name}[{key}]", item, depth)
        return self._add_data(name, f"{base.__name__} {keys}".encode(errors="backslashreplace"), depth)

    def _key(self, key: Any) -> str:
        if type(key) in _SCALARS or (type(key) is tuple and all(type(one) in _SCALARS for one in key)):
            return repr(key)
        return str(_attributes_of(key).get("_name_") or getattr(key, "__name__", None) or type(key).__name__)

    def _instance(self, name: str, value: Any, depth: int) -> str:
        kind, attributes = type(value), _attributes_of(value)
        package = package_of(kind.__module__)
        if BaseCallbackHandler in kind.__mro__:
            self.handlers[name] = value
        if is_apps := is_app_class(kind):
            self.follow(f"{name}:class", kind, 0)
            for base in (one for one in (int, float, str, bytes) if issubclass(kind, one)):
                self._add_data(f"{name}:value", base.__repr__(value).encode(errors="backslashreplace"), depth)
        elif package in (*GRAPH_PACKAGES, *_WITHOUT_SETTINGS) or is_judge_code(_file_of(kind.__module__)):
            return self._add(name, "", 1)
        # A pydantic model knows which fields it was given, and those are the app's settings.
        given = attributes.pop("__pydantic_fields_set__", None) or ()
        for more in ("__pydantic_private__", "__pydantic_extra__"):
            attributes |= attributes.pop(more, None) or {}
        is_all_apps = is_apps and all(
            is_app_class(one) or one.__module__ in sys.stdlib_module_names for one in kind.__mro__
        )
        own = {field for one in kind.__mro__ if is_apps and is_app_class(one) for field in _fields_of(one)}
        for field, held in attributes.items():
            if is_all_apps or field in given or field in own or field == "__wrapped__":
                self.follow(f"{name}.{field}", held, depth)
                continue
            if is_apps:  # it may have set this itself
                self._unnamed.append((f"{name}.{field}", field, held))
            if depth < _LIBRARY_DEPTH and self._has_room(1) and not (is_apps and field.startswith("_")):
                self.follow(f"{name}.{field}", held, depth + 1)
        return self._add(name, digest(kind.__name__), 0 if is_apps else 1)

    def _has_room(self, depth: int) -> bool:
        return not depth or len(self.local) + len(self._waiting) < _MOST_LOCAL

    def _class(self, name: str, cls: type) -> str:
        module = sys.modules.get(cls.__module__)
        variables = vars(module) if module else {}
        fields = source.of_class(cls.__name__, _file_of(cls.__module__), variables.get("__package__") or "")
        scope = self._scope(cls.__name__, fields)
        self._variables(scope, fields, variables, {})
        # A library calls methods of a subclass by names of its own.
        is_extension = any(
            not is_app_class(one) and one.__module__ not in ("builtins", "abc", "typing")
            for one in cls.__mro__
        )
        for base in cls.__bases__:
            self.follow(f"{scope}:{base.__name__}", base, 0)
        for member, value in list(vars(cls).items()):
            is_method = type(value) in (
                FunctionType,
                staticmethod,
                classmethod,
                property,
                functools.cached_property,
            )
            is_special = member.startswith("__") and member.endswith("__")
            if is_method and not is_app_function(value):
                continue  # a library has generated it, as `dataclass` does
            if is_method and not (is_special or is_extension):
                self._unnamed.append((f"{scope}.{member}", member, value))
            elif is_method or member in fields.names or not (member.startswith("_") or is_extension):
                self.follow(f"{scope}.{member}", value, 0)
        return self._add(name, fields.digest, 0)

    def _function(self, name: str, function: FunctionType, depth: int) -> str:
        code, variables = function.__code__, function.__globals__
        cells = dict(zip(code.co_freevars, map(_content, function.__closure__ or ()), strict=False))
        if not _is_apps(function):
            wrapped = vars(function).get("__wrapped__")
            if wrapped and (is_judge_code(code.co_filename) or code.co_filename.startswith("<")):
                self._visit(name, wrapped, depth)
                return self.parts[name]
            self.follow(f"{name}.__wrapped__", wrapped, depth)
            for cell, value in cells.items() if depth < _LIBRARY_DEPTH else ():
                self.follow(f"{name}:{cell}", value, depth + 1)
            return self._add(name, _named(function), depth)
        own = source.of_function(code, code.co_filename, variables.get("__package__") or "")
        scope = self._scope(code.co_name, own)
        self._variables(scope, own, variables, cells)
        self.follow(f"{scope}:defaults", [function.__defaults__, function.__kwdefaults__], 0)
        for attribute, value in vars(function).items():
            self._unnamed.append((f"{scope}.{attribute}", attribute, value))
        return self._add(name, own.digest, 0)

    def _scope(self, name: str, code: Source) -> str:
        """What the names of a function's or a class's own parts begin with. Closures share their code."""
        self.literals.update(map(self.text_of, code.texts))
        scope = f"{name}#{code.digest[:4]}"
        self._scopes[scope] += 1
        return scope + "'" * (self._scopes[scope] - 1)

    def _variables(self, scope: str, code: Source, variables: dict[str, Any], cells: dict[str, Any]) -> None:
        mentioned = {*code.attributes, *code.names}
        self._mentioned |= mentioned
        module, file = variables.get("__name__", ""), variables.get("__file__") or ""
        names = dict(code.names)
        if names.keys() & _LOOK_UP_GLOBALS:
            names |= {name: {()} for name in list(variables)}
        for name, chains in names.items():
            if name in cells:
                self._variable(f"{scope}:{name}", cells[name], chains)
            elif name in variables and name not in code.imports and not name.startswith("__"):
                self._global(f"{scope}:{name}", variables, name, chains)
        for name, (home, member) in code.imports.items():
            self._import(f"{scope}:{name}", home, member, code.names.get(name, set()))
        for other in source.modules_beside(module, file) if file and mentioned & _LOOK_UP_MODULES else ():
            self._import(f"import {other}", other, None, {()})
        environ = os.environ.copy() if mentioned & _ENVIRONMENT else {}
        for name in sorted(code.texts) if environ else ():
            self._add(f"${name}", digest(str(environ.get(name))), 1)
            if name in environ:
                self._add_data(f"${name}=", self.text_of(environ[name]), 1)

    def _global(
        self, name: str, variables: dict[str, Any], variable: str, chains: set[tuple[str, ...]]
    ) -> None:
        value = variables[variable]
        if _is_a_librarys_object(value) and id(value) not in self._seen and f"{name}=" not in self.parts:
            file, package = variables.get("__file__") or "", variables.get("__package__") or ""
            if assigned := source.of_assignments(variable, file, package):
                self._add(f"{name}=", assigned.digest, 0)
                if not self._scopes[f"{file}:{variable}"]:  # it may name itself
                    self._scopes[f"{file}:{variable}"] += 1
                    self._variables(f"{name}=", assigned, variables, {})
        self._variable(name, value, chains)

    def _variable(self, name: str, value: object, chains: set[tuple[str, ...]]) -> None:
        if isinstance(value, ModuleType) and type(value) is ModuleType:
            self._module(name, value, chains, 0)
        else:
            self.follow(name, value, 0)

    def _module(self, name: str, module: Any, chains: set[tuple[str, ...]], depth: int) -> str:
        variables = _attributes_of(module)
        dotted = str(variables.get("__name__"))
        file = variables.get("__file__") or next(iter(variables.get("__path__") or ()), "<")
        if not is_app_code(dotted, file):
            return self._add(name, _library(dotted, None), depth)
        is_whole = () in chains or any(chain[0] not in variables for chain in chains)
        for member in [one for one in variables if not one.startswith("__")] if is_whole else ():
            self.follow(f"{name}.{member}", variables[member], 0)
        for member in () if is_whole else sorted({chain[0] for chain in chains}):
            self._global(
                f"{name}.{member}", variables, member, {chain[1:] for chain in chains if chain[0] == member}
            )
        return self._add(name, "module", 0)

    def _import(self, name: str, home: str, member: str | None, chains: set[tuple[str, ...]]) -> None:
        """One in the body. Whether it is loaded depends on what has run, so its source counts either way."""
        inner = f"{home}.{member}"
        found = inner if member and source.file_of(inner) else home
        if not source.file_of(found):
            self._add(name, _library(home, member), 0)
            return
        self._add(f"{name}:source", source.of_module(found), 0)
        if (module := sys.modules.get(found)) is None or not chains:
            return
        if member is None or found == inner:
            self._module(name, module, chains, 0)
        elif member in vars(module):
            self._global(name, vars(module), member, chains)


def _held_by(value: Any) -> list[tuple[str, object]] | None:
    """The contents of Python's own wrappers; None for anything else."""
    kind = type(value)
    if kind is MethodType:
        return [(".__func__", value.__func__), (".__self__", value.__self__)]
    if kind is BuiltinFunctionType:  # a method, such as a dict's `get`
        return [(f".{value.__name__}", value.__self__)]
    if issubclass(kind, functools.partial):
        return [(".func", value.func), (".args", value.args), (".keywords", value.keywords)]
    if kind in (staticmethod, classmethod):
        return [(".__func__", value.__func__)]
    if kind is property:
        return [(".fget", value.fget), (".fset", value.fset)]
    if kind is functools.cached_property:
        return [(".func", value.func)]
    if kind is contextvars.ContextVar:
        with contextlib.suppress(LookupError):
            return [(".get()", value.get())]
        return []
    if issubclass(kind, enum.Enum):
        return [(f".{value._name_}", value._value_), (":class", kind)]
    return None


def _attributes_of(value: object) -> dict[str, Any]:
    """Read past any `__getattr__` or property, which could do work."""
    found: dict[str, Any] = {}
    with contextlib.suppress(AttributeError, TypeError):
        found |= object.__getattribute__(value, "__dict__")
    for cls in type(value).__mro__:
        for name, slot in vars(cls).items() if "__slots__" in vars(cls) else ():
            with contextlib.suppress(AttributeError):
                if type(slot) is MemberDescriptorType:
                    found[name] = slot.__get__(value)
    return found


def _fields_of(cls: type) -> Iterable[str]:
    module = sys.modules.get(cls.__module__)
    return source.of_class(
        cls.__name__, _file_of(cls.__module__), getattr(module, "__package__", None) or ""
    ).names


def _is_apps(function: FunctionType) -> bool:
    """Generated code is if the app ran `exec`. That of a captured function or a dataclass's method is not."""
    code, variables = function.__code__, function.__globals__
    file = code.co_filename
    if file.startswith("<"):
        if "__wrapped__" in vars(function) or code.co_name.startswith("__"):
            return False
        file = variables.get("__file__") or file
    return is_app_code(variables.get("__name__", ""), file)


def _is_a_librarys_function(value: Any) -> bool:
    """One that the library defines and names, decorated or not, and did not make for the app."""
    if type(value) is BuiltinFunctionType:
        return isinstance(value.__self__, ModuleType | type | None)
    inner = _attributes_of(value).get("__wrapped__", value)
    is_function = type(inner) is FunctionType and "<" not in inner.__qualname__
    return is_function and not is_app_function(inner) and not is_app_function(value)


def _is_a_librarys_object(value: object) -> bool:
    kind = type(value)
    is_plain = (
        kind.__module__ == "builtins"
        or _is_a_librarys_function(value)
        or issubclass(kind, (type, ModuleType, PurePath, *_PRINTED))
    )
    return not (
        is_plain or is_app_class(kind) or package_of(kind.__module__) in (*GRAPH_PACKAGES, *_WITHOUT_SETTINGS)
    )


def _content(cell: Any) -> object:
    try:
        return cell.cell_contents
    except ValueError:  # not assigned yet
        return None


def _file_of(module: object) -> str:
    found = sys.modules.get(str(module))
    return (vars(found) if type(found) is ModuleType else _attributes_of(found)).get("__file__") or "<"


def _named(thing: Any) -> str:
    module = str(thing.__module__)  # which a decorator may have taken from the app
    return _library("" if is_app_code(module, _file_of(module)) else module, thing.__name__)


def _library(module: str, name: str | None) -> str:
    """Libraries move things between their modules, and both engines have the same names."""
    package = package_of(module).lstrip("_")
    return digest(
        f"{GRAPH_PACKAGES[0] if package in GRAPH_PACKAGES else package} {name or module.rpartition('.')[2]}"
    )


def _folders_of_this_machine() -> Iterator[str]:
    folders = (os.path.expanduser("~"), tempfile.gettempdir(), sys.prefix, sys.base_prefix)
    return (folder for folder in folders if len(folder) > 1)
