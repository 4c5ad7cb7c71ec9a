"""Instances whose fields are copied when they are first read, so that an unread field costs nothing.

Such an instance is of the user's own class. A field that is unread is missing from its `__dict__`, so Python
asks the class, where a `_LazyField` makes the copy and puts it there. Whatever takes the `__dict__` as a
whole, such as `vars` or pickle, has all the copies made first. Nobody may edit the originals meanwhile.
"""

from __future__ import annotations

import inspect
import operator
from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

Copy = Callable[[str, Any], Any]  # from a field's name and value
Lazy = dict[str, "_LazyField"]

_SOURCE = "__agno_port_source__"  # the key, in a `__dict__`, of the originals and of how to copy one
_NO_DEFAULT: Any = object()


class _HasDict:
    pass


_OWN_DICT = vars(_HasDict)["__dict__"]
_held_by: Callable[[Any], dict[str, Any]] = _OWN_DICT.__get__


class LazyFields(_HasDict):
    """The base of a class whose instances may have unread fields."""

    if not TYPE_CHECKING:  # or a type checker would let any attribute be deleted

        @property
        def __dict__(self):
            read_all(self)
            return _held_by(self)

        @__dict__.setter
        def __dict__(self, held):
            _OWN_DICT.__set__(self, held)

        def __getstate__(self):
            read_all(self)
            return super().__getstate__()

        def __delattr__(self, name):
            read_all(self)
            super().__delattr__(name)


class _LazyField:
    """Stands in a class for a field's default, if it has one."""

    def __init__(self, name: str, *default: Any) -> None:
        self._name, self._default = name, default

    def __get__(self, instance: Any, owner: type) -> Any:
        name, held = self._name, {} if instance is None else _held_by(instance)
        if source := held.get(_SOURCE):
            originals, copy = source
            return held.setdefault(name, copy(name, originals[name]))  # two threads get the same copy
        if name in held:  # another thread has just read them all
            return held[name]
        if self._default:
            return self._default[0]
        raise AttributeError(f"{owner.__name__!r} object has no attribute {name!r}", name=name, obj=instance)


def make_lazy(cls: type, names: Iterable[str]) -> Lazy:
    """Prepare these fields of `cls`. Returns those that can be left unread, which a slot cannot."""
    if next((base for base in cls.__mro__ if "__dict__" in vars(base)), None) is not LazyFields:
        return {}  # a plain dataclass or a mixin would show its `__dict__` without them
    lazy = {}
    for name in names:
        default = inspect.getattr_static(cls, name, _NO_DEFAULT)
        if not hasattr(type(default), "__get__"):
            default = _LazyField(name) if default is _NO_DEFAULT else _LazyField(name, default)
        if isinstance(default, _LazyField):
            lazy[name] = default
            setattr(cls, name, default)
    return lazy


def with_copies(cls: type, originals: dict[str, Any], lazy: Lazy, copy: Copy) -> Any:
    """An instance with a copy of each field. It keeps `originals`, and `__init__` does not run."""
    if not all(map(operator.is_, lazy.values(), map(vars(cls).get, lazy))):
        lazy = {}  # the app has set a field on the class, which would show in place of an unread one
    instance: Any = object.__new__(cls)
    if lazy:
        _held_by(instance)[_SOURCE] = originals, copy
    if len(lazy) < len(originals):
        for name, value in originals.items():
            if name not in lazy:
                object.__setattr__(instance, name, copy(name, value))
    return instance


def unread_in(instance: Any, lazy: Lazy) -> dict[str, Any]:
    """The originals of the fields that have been neither read nor set."""
    held = _held_by(instance)
    source = held.get(_SOURCE)
    return {name: source[0][name] for name in lazy if name not in held} if source else {}


def read_all(instance: Any) -> None:
    held = _held_by(instance)
    if source := held.get(_SOURCE):
        for name in source[0]:
            getattr(instance, name)
        whole = {name: held[name] for name in source[0] if name in held} | held  # in the fields' order
        del whole[_SOURCE]
        _OWN_DICT.__set__(instance, whole)
