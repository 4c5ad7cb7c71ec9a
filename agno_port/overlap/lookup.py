"""Looking into objects and functions without running any code of theirs."""

from __future__ import annotations

import collections
import functools
import gc
import importlib.util
import inspect
import marshal
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from types import FunctionType, MappingProxyType, MemberDescriptorType, MethodType, ModuleType
from typing import Any, TypeVar

from agno_port.overlap.values import is_atom
from agno_port.state.channels import ABSENT

CONTAINERS = (collections.OrderedDict, dict, list, set, collections.deque, type(os.environ))
CACHED_FUNCTION = type(functools.cache(int))

_CALLED = (FunctionType, MethodType, functools.partial)
_Result = TypeVar("_Result")


def _kept_by_class(function: Callable[[type], _Result]) -> Callable[[type], _Result]:
    return functools.lru_cache(2048)(function)


def is_a_class(value: Any) -> bool:
    return issubclass(type(value), type)


def class_of(thing: Any) -> type:
    return thing if is_a_class(thing) else type(thing)


@_kept_by_class
def base_names(kind: type) -> frozenset[str]:
    return frozenset(one.__name__ for one in kind.__mro__)


@_kept_by_class
def _class_names(kind: type) -> frozenset[str]:
    return frozenset(name for one in kind.__mro__ for name in vars(one))


def contents_of(container: Any) -> dict[Any, Any] | list[Any]:
    """A plain copy, read past the methods of a subclass."""
    base: Any = next(one for one in CONTAINERS if issubclass(type(container), one))
    return dict(base.items(container)) if hasattr(base, "items") else list(base.__iter__(container))


def is_plain(items: list[Any]) -> bool:
    with suppress(ValueError):
        return bool(marshal.dumps(items))
    return False


def attributes_of(value: Any) -> dict[str, Any]:
    """Read past any `__getattr__` or property. What a `cached_property` has kept is left out."""
    found = {}
    with suppress(AttributeError, TypeError):
        found = dict(object.__getattribute__(value, "__dict__"))
    for name, member in _slots_and_caches(type(value)):
        if type(member) is functools.cached_property:
            found.pop(name, None)
        else:
            with suppress(AttributeError):
                found[name] = member.__get__(value)
    return found


@_kept_by_class
def _slots_and_caches(kind: type) -> list[tuple[str, Any]]:
    return [
        (name, member)
        for one in kind.__mro__
        for name, member in vars(one).items()
        if type(member) is functools.cached_property
        or ("__slots__" in vars(one) and type(member) is MemberDescriptorType)
    ]


def public_parts_of(value: Any) -> dict[str, Any]:
    """Of a library's object: its public attributes, and those that a public property may stand for."""
    if type(value) is MappingProxyType:
        return {"mapping": gc.get_referents(value)[0]}
    names = _class_names(type(value))
    parts = attributes_of(value).items()
    return {name: part for name, part in parts if not name.startswith("_") or name[1:] in names}


def factories_of(kind: type) -> Iterator[Any]:
    """Of the fields of a dataclass or a pydantic model."""
    for name in ("__dataclass_fields__", "__pydantic_fields__", "model_fields"):
        if type(fields := vars(kind).get(name)) is dict:
            yield from (attribute(field, "default_factory") for field in fields.values())


def parameters_of(function: FunctionType) -> tuple[str, ...]:
    code = function.__code__
    starred = (code.co_flags & (inspect.CO_VARARGS | inspect.CO_VARKEYWORDS)).bit_count()
    return code.co_varnames[: code.co_argcount + code.co_kwonlyargcount + starred]


def given_to(function: FunctionType, owner: Any) -> dict[str, Any]:
    """The values of its parameters, as far as they are known."""
    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    given = dict(zip(reversed(names), reversed(function.__defaults__ or ()), strict=False))
    return given | (function.__kwdefaults__ or {}) | dict.fromkeys(names[: owner is not ABSENT], owner)


def loaded_module(name: str, importer: FunctionType) -> ModuleType | None:
    with suppress(ImportError, ValueError):
        return sys.modules.get(importlib.util.resolve_name(name, importer.__globals__.get("__package__")))
    return None


def content(cell: Any) -> Any:
    with suppress(ValueError):  # not assigned yet
        return cell.cell_contents


def held_by(wrapper: Any) -> Iterator[Any]:
    """A partial's arguments, the results that a cached function has kept, or a descriptor's functions."""
    for one in gc.get_referents(wrapper):
        is_its_own = type(wrapper) is functools.partial or _is_the_cache_of(wrapper, one)
        yield from list(one.values()) if type(one) is dict and is_its_own else [one]


def _is_the_cache_of(wrapper: Any, table: Any) -> bool:
    if type(wrapper) is not CACHED_FUNCTION or type(table) is not dict or table is vars(wrapper):
        return table is getattr(wrapper, "__dict__", None)
    kept = wrapper.cache_info()
    is_of_links = any(type(one).__name__ == "_lru_list_elem" for one in list(table.values())[:1])
    return bool(kept.maxsize is None or not kept.currsize or is_of_links)


def attribute(holder: Any, name: str) -> Any:
    """Looked up statically, so that no property of the app's runs."""
    if type(holder) is ModuleType:
        return vars(holder).get(name)
    found = inspect.getattr_static(holder, name, None)
    if type(found) is classmethod:
        return MethodType(found.__func__, holder if is_a_class(holder) else type(holder))
    if type(found) is MemberDescriptorType and not is_a_class(holder):
        return attributes_of(holder).get(name)
    function: Any = found.fget if type(found) is property else found
    is_method = type(function) is FunctionType and found is inspect.getattr_static(type(holder), name, None)
    return MethodType(function, holder) if is_method and holder is not None else found


def functions_in(thing: Any) -> Iterator[Any]:
    """What a partial, a decorator, a tool, a tool node or a callable object calls."""
    if is_atom(thing) or type(thing) is ModuleType or issubclass(type(thing), (*CONTAINERS, tuple)):
        return
    if type(thing) is functools.partial:
        yield from (thing.func, *thing.args, *thing.keywords.values())
    elif type(thing) is staticmethod:
        yield thing.__func__
    names = _class_names(type(thing)) | attributes_of(thing).keys()
    for name in ("__wrapped__", "func", "afunc", "coroutine", "__call__", "_run", "_arun"):
        if name in names and type(found := attribute(thing, name)) in _CALLED:
            yield found
    for name in ("tools_by_name", "_tools_by_name"):
        if name in names and type(tools := attribute(thing, name)) is dict:
            yield from tools.values()
