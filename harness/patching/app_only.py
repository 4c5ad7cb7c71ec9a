"""Giving the app's code another function than libraries get under the same name.

The choice is made where the name is looked up, not where the function is called. So
`default_factory=datetime.now` is the app's although pydantic calls it, and a library that has
imported a function holds the real one and pays nothing.
"""

from __future__ import annotations

import ctypes
import functools
import gc
import pkgutil
import sys
from collections.abc import Callable
from types import FrameType, ModuleType
from typing import Any

from harness.patching.frames import is_app_through, module_of
from harness.patching.registry import on_undo, patch

# These read the clock or draw for whoever calls them.
_THIN_HELPERS = ("arrow", "pendulum", "pandas")
_library_files: set[str] = set()


def _is_app_lookup(frame: FrameType) -> bool:
    if is_app_through(frame, _THIN_HELPERS):
        return True
    file, package = frame.f_code.co_filename, module_of(frame).partition(".")[0]
    if package not in _THIN_HELPERS and not file.startswith("<"):
        _library_files.add(file)
    return False


class _StandIn:
    """Like the builtin that it replaces, it is no method when a class holds it, and it can be copied."""

    def __init__(self, function: Callable[..., Any], original: Any, reference: str) -> None:
        functools.update_wrapper(self, original, updated=())
        self._function, self._reference = function, reference

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __deepcopy__(self, memo: Any) -> _StandIn:
        return self

    def __reduce__(self) -> Any:
        return pkgutil.resolve_name, (self._reference,)


class _InModule:
    def __init__(self, module: ModuleType, name: str, function: Callable[..., Any]) -> None:
        self.module, self._names, self._name = module, vars(module), name
        self._original = self._names[name]
        self._stand_in = _StandIn(function, self._original, f"{module.__name__}:{name}")
        self.is_used = False
        if type(module) is ModuleType:
            # From Python 3.14, code that has run a few times reads a module's names straight from its dict,
            # past any descriptor, unless the module's class has a lookup hook.
            module.__class__ = type("module", (ModuleType,), {"__getattr__": ModuleType.__getattribute__})
        setattr(type(module), name, self)

    def __get__(self, module: Any, owner: Any = None) -> Any:
        held, frame = self._names[self._name], sys._getframe().f_back
        if frame is None or frame.f_code.co_filename in _library_files:
            return held
        if held is not self._original or not _is_app_lookup(frame):  # an app may put in a clock of its own
            return held
        self.is_used = True
        return self._stand_in

    def __set__(self, module: Any, value: Any) -> None:
        self._names[self._name] = self._original if value is self._stand_in else value

    def plain_copy(self) -> ModuleType:
        copy = ModuleType(self.module.__name__)
        vars(copy).update(self._names)
        return copy

    def withdraw(self) -> None:
        cls = type(self.module)
        delattr(cls, self._name)
        if not any(isinstance(member, _InModule) for member in vars(cls).values()):
            self.module.__class__ = ModuleType


class _InClass:
    def __init__(self, cls: type, name: str, function: Callable[..., Any]) -> None:
        self._cls, self._name, self._function = cls, name, function
        self._original = vars(cls)[name]
        self._bind = self._original.__get__
        self.is_used = False
        _set_in_builtin_class(cls, name, self)

    def __get__(self, instance: Any, owner: type) -> Any:
        method, frame = self._bind(instance, owner), sys._getframe().f_back
        if frame is None or frame.f_code.co_filename in _library_files or not _is_app_lookup(frame):
            return method
        self.is_used = True
        reference = f"{owner.__module__}:{owner.__qualname__}.{self._name}"
        return _StandIn(functools.partial(self._function, owner), method, reference)

    def withdraw(self) -> None:
        _set_in_builtin_class(self._cls, self._name, self._original)


def _set_in_builtin_class(cls: type, name: str, value: Any) -> None:
    """`setattr` refuses, and a subclass in place of `datetime` would fail the app's own type checks."""
    (members,) = gc.get_referents(vars(cls))
    members[name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))


class Lookups:
    def __init__(self) -> None:
        self._offers: list[_InModule | _InClass] = []

    def offer(self, module: ModuleType, name: str, function: Callable[..., Any]) -> None:
        self._add(_InModule(module, name, function))

    def offer_class_method(self, cls: type, name: str, function: Callable[..., Any]) -> None:
        self._add(_InClass(cls, name, function))

    def _add(self, offer: _InModule | _InClass) -> None:
        self._offers.append(offer)
        on_undo(lambda: self._remove(offer))

    def _remove(self, offer: _InModule | _InClass) -> None:
        if offer in self._offers:
            self._offers.remove(offer)
            offer.withdraw()

    def forget_uses(self) -> None:
        for offer in self._offers:
            offer.is_used = False

    def withdraw_unused(self) -> None:
        """Libraries then get these names at full speed. What the app holds already still works."""
        for offer in [offer for offer in self._offers if not offer.is_used]:
            self._remove(offer)

    def spare_libraries(self) -> None:
        """Hand each library that has looked up an offered name a plain copy of that module."""
        copies = {
            id(offer.module): offer.plain_copy() for offer in self._offers if isinstance(offer, _InModule)
        }
        for library in [module for module in list(sys.modules.values()) if type(module) is ModuleType]:
            names = vars(library)
            # In numpy itself, `random` is what the app reaches the real module by.
            if names.get("__file__") in _library_files and names["__name__"] != "numpy":
                for name in [name for name, held in names.items() if id(held) in copies]:
                    patch(library, name, copies[id(names[name])])
