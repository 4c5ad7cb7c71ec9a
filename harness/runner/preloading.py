"""The model providers' packages that a template imports ahead of its replays.

The list is fixed: importing one of these only defines things. But it reads variables and takes functions from
other packages as it does, and an app may change either before its own `import`, or have a module of the same
name. So a fork starts with these packages taken out of `sys.modules`. When the app imports one, it gets the
loaded copy if an import now would find all that the template's found. If not, Python imports it as usual.
Either way the replay goes on, and none is ever run again.

The packages that these depend on stay in `sys.modules`, since many have native code that cannot load twice.
Only a module of the same name in one of the app's folders displaces them.
"""

from __future__ import annotations

import contextlib
import copy
import importlib
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from importlib.abc import Loader
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

import wrapt

from harness.formats.recording import Origin
from harness.patching.registry import patched

_LIBRARY_OF_MODEL = {"ChatOpenAI": "langchain_openai", "ChatAnthropic": "langchain_anthropic"}
_SDK_OF_LIBRARY = {"langchain_openai": "openai", "langchain_anthropic": "anthropic"}
LIBRARIES = ("openai", "langchain_openai", "anthropic", "langchain_anthropic")  # as they are loaded
# An SDK imports these only as the app makes its first client.
_TRANSPORTS = ("httpcore", "httpcore2")
_CHAT_OF_SDK = {"openai": ["openai.resources.chat.chat"], "anthropic": ["anthropic.resources.messages"]}
_DEFINITIONS = (FunctionType, BuiltinFunctionType, MethodType, type)

_Name = tuple[str, str | None]  # a module and a name in it, or None for the module itself


def libraries_behind(origin: Origin) -> list[str]:
    """The listed libraries that a replay needs. An older recording names only its models."""
    classes = {model.partition(" ")[0] for model in origin.models}
    return in_order([*origin.libraries, *(one for cls, one in _LIBRARY_OF_MODEL.items() if cls in classes)])


def in_order(names: Collection[str]) -> list[str]:
    """Those that are listed, and their SDKs, as templates load them."""
    needed = {*names, *map(_SDK_OF_LIBRARY.get, names)}
    return [library for library in LIBRARIES if library in needed]


def imported() -> list[str]:
    """The listed libraries that the app has imported."""
    return [library for library in LIBRARIES if library in sys.modules]


@dataclass
class _Package:
    """A package that was imported ahead, with what its import found."""

    modules: dict[str, ModuleType] = field(default_factory=dict)
    variables: dict[bytes, bytes | None] = field(default_factory=dict)
    imported_names: dict[_Name, object] = field(default_factory=dict)
    dependencies: set[str] = field(default_factory=set)  # the packages that its import was the first to load

    def is_up_to_date(self) -> bool:
        environ = os.environb.copy()  # not `os.environ.get`: a run notes what is read through that
        return all(environ.get(name) == value for name, value in self.variables.items()) and all(
            _value_of(*name) is value for name, value in self.imported_names.items()
        )


_packages: dict[str, _Package] = {}  # those that the app has not imported yet


def load(library: str) -> None:
    """In a template. It raises whatever the import does."""
    for name in in_order([library]):
        if name in sys.modules:
            continue
        package, before = _Package(), set(sys.modules)
        with _noting_variables(package.variables):
            importlib.import_module(name)
            for later in (*_TRANSPORTS, *_CHAT_OF_SDK.get(name, ())):
                with contextlib.suppress(ImportError):
                    importlib.import_module(later)
        package.dependencies = {new for new in sys.modules.keys() - before if "." not in new} - {name}
        _packages[name] = package
    for name, package in _packages.items():  # all again, as a library loads further parts of its SDK
        package.modules = _modules_of(name)
        package.imported_names = dict(_imported_names(name, package.modules.values()))


def hide() -> None:
    """In a fork, before its app runs."""
    for package in _packages.values():
        for name in package.modules:
            del sys.modules[name]
    if _packages:
        sys.meta_path.insert(0, _Finder())
    if numpy_random := sys.modules.get("numpy.random"):
        numpy_random.seed()  # Python does this for `random` at each fork


def give_way_to(folder: Path) -> None:
    """Unload each dependency whose name a module in this folder of the app's has."""
    dependencies = [name for package in _packages.values() for name in package.dependencies]
    for name in dependencies:
        if _is_shadowed(name, sys.modules.get(name), [str(folder)]):
            _packages.clear()
            for module in _modules_of(name):
                del sys.modules[module]


class _Finder:
    """Answers the first import of a hidden package, unless the app has a module of that name."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name not in _packages or _is_shadowed(name, _packages[name].modules[name], sys.path):
            return None
        spec = copy.copy(_packages[name].modules[name].__spec__)
        assert spec is not None and spec.loader is not None
        spec.loader = _Loader(_packages[name], spec.loader)
        return spec


class _Loader(Loader):
    """Gives the loaded copy of a package if that is up to date, and otherwise runs its code anew."""

    def __init__(self, package: _Package, usual: Loader) -> None:
        self._package, self._usual = package, usual

    def create_module(self, spec: ModuleSpec) -> ModuleType | None:
        if spec.name in _SDK_OF_LIBRARY:
            importlib.import_module(_SDK_OF_LIBRARY[spec.name])
        is_first = _packages.pop(spec.name, None) is not None
        return self._package.modules[spec.name] if is_first and self._package.is_up_to_date() else None

    def exec_module(self, module: ModuleType) -> None:
        assert module.__spec__ is not None
        module.__loader__ = module.__spec__.loader = self._usual
        modules = self._package.modules
        if module is modules[module.__name__]:
            sys.modules.update(modules)
        else:
            self._usual.exec_module(module)
            modules = {module.__name__: module}
        for loaded in modules.values():  # the judge's seams and tracing libraries wait for imports this way
            if type(loaded) is ModuleType:
                wrapt.notify_module_loaded(loaded)


@contextlib.contextmanager
def _noting_variables(variables: dict[bytes, bytes | None]) -> Iterator[None]:
    mapping: Any = type(os.environ)
    lookup, environ = mapping.__getitem__, os.environb.copy()

    def noting_lookup(self: object, key: str | bytes) -> object:
        variables[os.fsencode(key)] = environ.get(os.fsencode(key))
        return lookup(self, key)

    with patched(mapping, "__getitem__", noting_lookup):
        yield


def _imported_names(package: str, modules: Iterable[ModuleType]) -> Iterator[tuple[_Name, object]]:
    """What these hold of other packages. After `from a import b`, replacing `a.b` does not reach them."""
    for value in {id(value): value for module in modules for value in _names(module).values()}.values():
        if issubclass(type(value), ModuleType):
            home, name = _names(value).get("__name__"), None
        elif issubclass(type(value), _DEFINITIONS):
            home, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
        else:
            continue
        if isinstance(home, str) and (top := home.partition(".")[0]) != package:
            for place in ((home, name), (top.lstrip("_"), name)):
                if _value_of(*place) is value:
                    yield place, value


def _is_shadowed(name: str, module: ModuleType | None, folders: list[str]) -> bool:
    spec = PathFinder.find_spec(name, folders)
    return spec is not None and spec.origin not in (None, _names(module).get("__file__"))


def _modules_of(package: str) -> dict[str, ModuleType]:
    return {name: module for name, module in sys.modules.items() if name.partition(".")[0] == package}


def _names(module: object) -> dict[str, Any]:
    """Not through `getattr`, which a lazy module answers by importing."""
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def _value_of(module: str, name: str | None) -> object:
    return sys.modules.get(module) if name is None else _names(sys.modules.get(module)).get(name)
