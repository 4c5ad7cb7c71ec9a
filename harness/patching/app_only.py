"""Replacing a function such as `time.time` for the app's code only, or for chosen libraries too.

The choice is made where the name is looked up, not where the function is called. So
`default_factory=datetime.now` is the app's although pydantic calls it, and a library that has
imported a function holds the real one and pays nothing.

For a module's function, the module is given a class of its own, with a descriptor under the function's
name. The descriptor looks at the frame that reads the attribute. For a class method of a builtin such as
`datetime`, the descriptor goes into the class itself. Each patch registers its own undoing with the registry.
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

# These read the clock for whoever calls them, so a lookup of theirs counts as their caller's.
_TIME_LIBRARIES = ("arrow", "pendulum", "pandas")
_library_files: set[str] = set()  # a cache: the files whose lookups are never the app's

# From the frame of a library that looks a name up, what it gets in place of the real function, if anything.
ForLibrary = Callable[[FrameType], Callable[..., Any] | None]


def _is_app_lookup(frame: FrameType) -> bool:
    if is_app_through(frame, _TIME_LIBRARIES):
        return True
    file, package = frame.f_code.co_filename, module_of(frame).partition(".")[0]
    if package not in _TIME_LIBRARIES and not file.startswith("<"):
        _library_files.add(file)
    return False


class _Replacement:
    """What the app gets. Like the builtin, it is no method when a class holds it, and it can be copied."""

    def __init__(self, function: Callable[..., Any], original: Any, reference: str) -> None:
        functools.update_wrapper(self, original, updated=())
        self._function, self._reference = function, reference

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self._function(*args, **kwargs)

    def __deepcopy__(self, memo: Any) -> _Replacement:
        return self

    def __reduce__(self) -> Any:
        return pkgutil.resolve_name, (self._reference,)


class _ModuleFunction:
    """The descriptor for a function of a module. The real function stays in the module's dict."""

    def __init__(
        self, module: ModuleType, name: str, function: Callable[..., Any], for_library: ForLibrary | None
    ) -> None:
        self._for_library = for_library
        self.by_file: dict[str, _Replacement | None] = {}  # what each library gets
        self.module, self._names, self._name = module, vars(module), name
        self._original = self._names[name]
        self._replacement = _Replacement(function, self._original, f"{module.__name__}:{name}")
        self.is_used = False
        if type(module) is ModuleType:
            # From Python 3.14, code that has run a few times reads a module's names straight from its dict,
            # past any descriptor, unless the module's class has a lookup hook.
            module.__class__ = type("module", (ModuleType,), {"__getattr__": ModuleType.__getattribute__})
        setattr(type(module), name, self)

    def __get__(self, module: Any, owner: Any = None) -> Any:
        held, frame = self._names[self._name], sys._getframe().f_back
        if frame is None or held is not self._original:  # an app may put in a clock of its own
            return held
        replacement: _Replacement | None = self._replacement
        if (file := frame.f_code.co_filename) in _library_files or not _is_app_lookup(frame):
            replacement = self.by_file[file] if file in self.by_file else self._of_library(frame)
        if replacement is None:
            return held
        self.is_used = True
        return replacement

    def _of_library(self, frame: FrameType) -> _Replacement | None:
        function = self._for_library(frame) if self._for_library else None
        found = function and _Replacement(function, self._original, f"{self.module.__name__}:{self._name}")
        if not frame.f_code.co_filename.startswith("<"):  # generated code of any module has such a name
            self.by_file[frame.f_code.co_filename] = found
        return found

    def __set__(self, module: Any, value: Any) -> None:
        is_ours = any(value is one for one in (self._replacement, *filter(None, self.by_file.values())))
        self._names[self._name] = self._original if is_ours else value

    def plain_copy(self) -> ModuleType:
        copy = ModuleType(self.module.__name__)
        vars(copy).update(self._names)
        return copy

    def undo(self) -> None:
        cls = type(self.module)
        delattr(cls, self._name)
        if not any(isinstance(member, _ModuleFunction) for member in vars(cls).values()):
            self.module.__class__ = ModuleType


class _ClassMethod:
    """The descriptor for a class method of a builtin class."""

    def __init__(
        self, cls: type, name: str, function: Callable[..., Any], for_library: ForLibrary | None
    ) -> None:
        self._cls, self._name, self._function, self._for_library = cls, name, function, for_library
        self._original = vars(cls)[name]
        self._bind = self._original.__get__
        self.is_used = False
        _set_in_builtin_class(cls, name, self)

    def __get__(self, instance: Any, owner: type) -> Any:
        method, frame = self._bind(instance, owner), sys._getframe().f_back
        if frame is None:
            return method
        function: Callable[..., Any] | None = self._function
        if frame.f_code.co_filename in _library_files or not _is_app_lookup(frame):
            function = self._for_library(frame) if self._for_library else None
        if function is None:
            return method
        self.is_used = True
        reference = f"{owner.__module__}:{owner.__qualname__}.{self._name}"
        return _Replacement(functools.partial(function, owner), method, reference)

    def undo(self) -> None:
        _set_in_builtin_class(self._cls, self._name, self._original)


def _set_in_builtin_class(cls: type, name: str, value: Any) -> None:
    """`setattr` refuses, and a subclass in place of `datetime` would fail the app's own type checks."""
    (members,) = gc.get_referents(vars(cls))
    members[name] = value
    ctypes.pythonapi.PyType_Modified(ctypes.py_object(cls))


class AppOnlyPatches:
    """A set of such patches, which knows those that the app has used."""

    def __init__(self) -> None:
        self._patches: list[_ModuleFunction | _ClassMethod] = []

    def patch_function(
        self,
        module: ModuleType,
        name: str,
        function: Callable[..., Any],
        for_library: ForLibrary | None = None,
    ) -> None:
        self._add(_ModuleFunction(module, name, function, for_library))

    def patch_class_method(
        self, cls: type, name: str, function: Callable[..., Any], for_library: ForLibrary | None = None
    ) -> None:
        self._add(_ClassMethod(cls, name, function, for_library))

    def _add(self, one: _ModuleFunction | _ClassMethod) -> None:
        self._patches.append(one)
        on_undo(lambda: self._remove(one))

    def _remove(self, one: _ModuleFunction | _ClassMethod) -> None:
        if one in self._patches:
            self._patches.remove(one)
            one.undo()

    def forget_uses(self) -> None:
        for one in self._patches:
            one.is_used = False

    def undo_unused(self) -> None:
        """Undo the patches that the app has not used, so that libraries get those names at full speed."""
        for one in [one for one in self._patches if not one.is_used]:
            self._remove(one)

    def give_libraries_plain_modules(self) -> None:
        """Hand each library that has looked up a patched name, and got the real function, a plain module."""
        functions = [one for one in self._patches if isinstance(one, _ModuleFunction)]
        copies = {id(one.module): one.plain_copy() for one in functions}
        files = _library_files - {file for one in functions for file, found in one.by_file.items() if found}
        for library in [module for module in list(sys.modules.values()) if type(module) is ModuleType]:
            names = vars(library)
            # In numpy itself, `random` is what the app reaches the real module by.
            if names.get("__file__") in files and names["__name__"] != "numpy":
                for name in [name for name, held in names.items() if id(held) in copies]:
                    patch(library, name, copies[id(names[name])])
