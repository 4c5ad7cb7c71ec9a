"""Whose an object is, and a digest of what it holds that shows a later change."""

from __future__ import annotations

import collections
import functools
import hashlib
import inspect
import os
import pickle
import queue
import random
import re
import sys
import sysconfig
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from types import BuiltinFunctionType, FunctionType, MethodType, ModuleType
from typing import Any

from agno_port.overlap import bystanders

CONTAINERS = (dict, list, set, collections.deque, type(os.environ))
MOST_MIB = 64  # reading more, twice in every run, would cost much of what a plan saves

_INSTALLED = tuple({sysconfig.get_path(name) for name in ("purelib", "platlib")})
_SERVICES = {"BaseLanguageModel", "Embeddings", "BaseCallbackHandler"}
_SEEDS = re.compile(rb"(random\.seed|set_seed|seed_everything)\(|random import .*\bseed\b")


class TooLarge(Exception):
    pass


def package_of(module: Any) -> str | None:
    """None for the engine's, LangChain's, an observer's and Python's own."""
    package = str(module).partition(".")[0]
    return (
        None if str(module).startswith(tuple(bystanders)) or package in sys.stdlib_module_names else package
    )


def is_the_apps(module: Any, file: str | None, homes: Collection[str | None]) -> bool:
    """`homes` are the packages of the nodes, which are the app's even if they are installed."""
    if (package := package_of(module)) is None:
        return False
    if file is None:
        variables = getattr(sys.modules.get(module), "__dict__", {})
        file = variables.get("__file__") or next(iter(variables.get("__path__", ())), "")
    return package in homes or not (file.startswith(_INSTALLED) or "site-packages" in file)


def is_a_bystanders(kind: type) -> bool:
    """The engine's or an observer's. LangChain's may hold the app's data, as a chat history does."""
    module = str(kind.__module__)
    return module.startswith(tuple(bystanders)) and not module.startswith("lang")


def base_names(kind: type) -> set[str]:
    return {one.__name__ for one in kind.__mro__}


def is_a_service(kind: type) -> bool:
    """A model, whose calls a plan lists, or a listener, which hears of calls as they are made."""
    return not _SERVICES.isdisjoint(base_names(kind))


def is_used_up(value: Any, homes: Collection[str | None]) -> bool:
    """Whether each use changes what the next one gets, as with an iterator, a queue or a random generator."""
    kind, numpy = type(value), sys.modules.get("numpy.random.mtrand")
    if value is vars(random)["_inst"] or (numpy and value is numpy._rand):
        return _app_sets_a_seed(homes)  # or else one order is as random as another
    if issubclass(kind, random.Random):
        return not issubclass(kind, random.SystemRandom)
    is_a_queue = issubclass(kind, queue.Queue | queue.SimpleQueue) or kind.__module__ == "asyncio.queues"
    is_numpys = str(kind.__module__).startswith("numpy.random") and kind.__name__ in (
        "Generator",
        "RandomState",
    )
    return is_a_queue or is_numpys or hasattr(kind, "__next__")


def _app_sets_a_seed(homes: Collection[str | None]) -> bool:
    files = (
        (name, getattr(module, "__dict__", {}).get("__file__")) for name, module in sys.modules.copy().items()
    )
    return any(file and is_the_apps(name, file, homes) and _sets_a_seed(file) for name, file in files)


@functools.cache
def _sets_a_seed(file: str) -> bool:
    with suppress(OSError):
        return bool(_SEEDS.search(Path(file).read_bytes()))
    return False


def attributes_of(value: Any) -> dict[str, Any]:
    """Read past any `__getattr__` or property. What a `cached_property` has kept is no change."""
    found = {}
    with suppress(AttributeError, TypeError):
        found = dict(object.__getattribute__(value, "__dict__"))
    for kind in type(value).__mro__:
        for name, member in vars(kind).items():
            if type(member) is functools.cached_property:
                found.pop(name, None)
            elif "__slots__" in vars(kind) and inspect.ismemberdescriptor(member):
                with suppress(AttributeError):
                    found[name] = member.__get__(value)
    return found


def digest_of(value: Any, homes: Collection[str | None]) -> bytes | None:
    """None for a library's object that cannot be pickled, such as a client. Nothing is ever unpickled.

    Raises `TooLarge` if it has more than `MOST_MIB`, or is nested too deeply.
    """
    kind = type(value)
    is_a_librarys = not (issubclass(kind, CONTAINERS) or is_the_apps(kind.__module__, None, homes))
    pickler = _Pickler(digest := _Digest(), homes, is_a_librarys)
    try:
        pickler.dump(dict(value) if value is os.environ else value)
    except (TooLarge, RecursionError):
        raise TooLarge from None
    except Exception:  # of the app's own data, only if a running node is changing it
        return None if is_a_librarys else os.urandom(16)
    return digest.hash.digest()


class _Digest:
    def __init__(self) -> None:
        self.hash, self._size = hashlib.sha256(), 0

    def write(self, data: Any) -> None:
        self._size += memoryview(data).nbytes
        if self._size > MOST_MIB << 20:
            raise TooLarge
        self.hash.update(memoryview(data).tobytes("A"))


class _Pickler(pickle.Pickler):
    """Plain data never comes to `reducer_override`, so even a large table is read quickly."""

    def __init__(self, digest: _Digest, homes: Collection[str | None], is_a_librarys: bool) -> None:
        super().__init__(digest, pickle.HIGHEST_PROTOCOL)
        self._homes, self._is_a_librarys = homes, is_a_librarys

    def reducer_override(self, value: Any) -> Any:
        kind = type(value)
        if value is str:  # which stands in for every other class
            return NotImplemented
        if kind in (MethodType, BuiltinFunctionType):  # made anew at each look
            return str, (getattr(value, "__name__", ""),)
        if issubclass(kind, type | FunctionType | ModuleType) or is_a_service(kind) or is_a_bystanders(kind):
            return str, (id(value),)
        if issubclass(kind, CONTAINERS):
            return str, (), list(value.items() if hasattr(kind, "items") else value)
        if is_the_apps(kind.__module__, None, self._homes):
            return str, (id(value),), attributes_of(value)
        if (
            "Runnable" in base_names(kind) or kind.__module__ == "itertools"
        ):  # Python 3.14 pickles none of those
            return str, (id(value),)
        return NotImplemented if self._is_a_librarys else (str, (digest_of(value, self._homes) or id(value),))
