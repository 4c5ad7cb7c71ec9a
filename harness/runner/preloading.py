"""Loading an app's libraries ahead of its replays, on terms that keep each like one that loads its own.

A library that does more at import than define things is not loaded ahead. What the others took from
their surroundings is noted. A replay must find that unchanged where it imports them, and it must
import them all. Otherwise it counts for nothing, and runs again without them.
"""

from __future__ import annotations

import contextlib
import importlib
import os
import sys
import threading
import time
from collections.abc import Callable, Iterator
from importlib.machinery import ModuleSpec
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any
from unittest.mock import patch

from harness.isolation import audit
from harness.isolation.paths import WRITE_FLAGS
from harness.patching.app_code import is_library
from harness.runner.imports import Imports

_REACHING_OUT = (
    *("socket.connect", "socket.sendto", "socket.sendmsg", "socket.getaddrinfo", "socket.getnameinfo"),
    *("socket.gethostbyaddr", "socket.gethostbyname", "socket.gethostname"),
    *("subprocess.Popen", "os.system", "os.posix_spawn", "os.spawn", "os.exec", "os.fork", "os.forkpty"),
    *("sqlite3.connect", "os.chdir"),
)
_CHANGING = (
    "os.mkdir",
    "os.remove",
    "os.rmdir",
    "os.rename",
    "os.link",
    "os.symlink",
    "os.chmod",
    "os.utime",
)
_SYSTEM_FOLDERS = ("/usr/", "/etc/", "/proc/", "/sys/", "/dev/")
_BORROWABLE = (FunctionType, BuiltinFunctionType, MethodType, type)


class Unfit(Exception):
    """These modules have to be imported by the replay itself."""

    def __init__(self, *modules: str) -> None:
        self.modules = list(modules)


class Preloaded:
    def __init__(self) -> None:
        self.imports: Imports = {}
        # Each with the module whose import took it.
        self._variables: dict[tuple[str, str | None], str] = {}
        self._borrowed: dict[tuple[str, str | None], tuple[object, str]] = {}
        self._zones: dict[tuple[object, ...], str] = {}
        self._unused: Imports = {}
        self._audit: audit.Listener = _ignore

    def load(self, imports: Imports) -> None:
        """After `Unfit`, this process is of no further use."""
        if not self.imports:
            audit.listen((*_REACHING_OUT, *_CHANGING, "open"), lambda *heard: self._audit(*heard))
        for name, witness in imports.items():
            if name in self.imports:
                continue
            before = set(sys.modules)
            with self._watching(name):
                importlib.import_module(name)
            for loaded in sys.modules.keys() - before:
                self._note_borrowed(loaded, name)
            self._zones.setdefault(_zone(), name)
            self.imports[name] = witness

    def hand_over(self, give_up: Callable[[list[str]], None]) -> None:
        """In a fork, before its app runs. `give_up` gets the modules that it would have loaded otherwise."""
        self._unused = dict(self.imports)

        def on_import(imported: str) -> None:
            used = [name for name, by in self._unused.copy().items() if f"{imported}.".startswith(f"{by}.")]
            if used and (outdated := self._outdated()):
                give_up(outdated)
            for name in used:
                self._unused.pop(name, None)

        class Watched(ModuleSpec):
            @property
            def _initializing(self) -> bool:
                """What `import` asks of a module that is loaded. If it stops, all count as unused."""
                self.__class__ = ModuleSpec  # type: ignore[assignment]
                on_import(self.name)
                return False

        packages = {witness.partition(".")[0] for witness in self.imports.values()}
        for name, module in sys.modules.copy().items():
            if (
                name.partition(".")[0] in packages
                and type(spec := _names(module).get("__spec__")) is ModuleSpec
            ):
                spec.__class__ = Watched
        if numpy_random := sys.modules.get("numpy.random"):
            numpy_random.seed()  # Python does this for `random` at each fork

    def unused(self) -> list[str]:
        """Importing one may have changed another, as a plugin does, so the run had no right to them."""
        return list(self._unused)

    def _outdated(self) -> list[str]:
        # Not `os.environ.get`: a run notes what is read through that.
        environ = os.environb.copy()
        return [
            *(
                by
                for (name, value), by in self._variables.items()
                if environ.get(os.fsencode(name)) != (None if value is None else os.fsencode(value))
            ),
            *(by for place, (value, by) in self._borrowed.items() if _held_at(*place) is not value),
            *(by for zone, by in self._zones.items() if zone != _zone()),
        ]

    def _note_borrowed(self, loaded: str, by: str) -> None:
        """After `from a import b`, neither a seam nor the app could replace `b` for this module."""
        for value in list(_names(sys.modules[loaded]).values()):
            if issubclass(type(value), ModuleType):
                home, name = _names(value).get("__name__"), None
            elif issubclass(type(value), _BORROWABLE):
                home, name = getattr(value, "__module__", None), getattr(value, "__name__", None)
            else:
                continue
            if isinstance(home, str) and (package := home.partition(".")[0]) != loaded.partition(".")[0]:
                for place in ((home, name), (package.lstrip("_"), name)):
                    if _held_at(*place) is value:
                        self._borrowed.setdefault(place, (value, by))

    @contextlib.contextmanager
    def _watching(self, name: str) -> Iterator[None]:
        from harness.frameworks.langgraph.classes import Pregel

        mapping: Any = type(os.environ)
        lookup, environ, path = mapping.__getitem__, dict(os.environ), list(sys.path)
        is_unfit = False

        def refuse(*_: object, **__: object) -> None:
            nonlocal is_unfit
            is_unfit = True  # the library may swallow the error
            raise Unfit(name)

        def watched_lookup(variables: Any, key: Any) -> Any:
            self._variables.setdefault((os.fsdecode(key), environ.get(os.fsdecode(key))), name)
            return lookup(variables, key)

        def watch(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _REACHING_OUT or (event == "open" and _is_users_file(arguments[0])):
                refuse()
            is_a_change = event in _CHANGING or (event == "open" and arguments[2] & WRITE_FLAGS)
            if is_a_change and not isinstance(arguments[0], int) and "__pycache__" not in str(arguments[0]):
                refuse()

        self._audit = watch
        try:
            with (
                patch.object(mapping, "__getitem__", watched_lookup),
                patch.object(Pregel, "__init__", refuse),  # that graph would miss `takeover()`
                patch.object(threading.Thread, "start", refuse),  # a fork has no other thread
            ):
                yield
        except (Exception, SystemExit) as error:
            raise Unfit(name) from error
        finally:
            self._audit = _ignore
        if is_unfit or environ != dict(os.environ) or path != sys.path:
            raise Unfit(name)


def _ignore(*_: object) -> None:
    pass


def _is_users_file(file: Any) -> bool:
    if isinstance(file, int):
        return False
    path = os.path.abspath(os.fsdecode(file))
    return not (is_library("", path) or path.startswith(_SYSTEM_FOLDERS) or path in sys.path)


def _zone() -> tuple[object, ...]:
    return time.tzname, time.timezone


def _names(module: object) -> dict[str, Any]:
    return object.__getattribute__(module, "__dict__") if issubclass(type(module), ModuleType) else {}


def _held_at(module: str, name: str | None) -> object:
    return sys.modules.get(module) if name is None else _names(sys.modules.get(module)).get(name)
