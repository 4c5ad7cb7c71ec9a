"""A digest of what an object holds, which shows a later change. Nothing is ever unpickled."""

from __future__ import annotations

import contextvars
import hashlib
import os
import pickle
from collections.abc import Callable, Collection
from types import BuiltinFunctionType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any

from agno_port.overlap import objects
from agno_port.overlap.lookup import CONTAINERS, attributes_of, base_names, contents_of, public_parts_of
from agno_port.overlap.values import IMMUTABLE_MODULES, is_atom

MOST_MIB = 64  # reading more, twice in every run, would cost much of what a plan saves
MOST_OBJECTS = 50_000  # other than plain data, each of which is read in Python

_Homes = Collection[str | None]
_Reader = Callable[[Any], Any]


class TooLarge(Exception):
    """It has more than `MOST_MIB` or `MOST_OBJECTS`, or is nested too deeply."""


def digest_of(value: Any, homes: _Homes) -> bytes:
    """A library's object that cannot be pickled, such as a client, is known by its public parts that can."""
    if (digest := _pickled(value, homes)) is not None:
        return digest
    if issubclass(type(value), CONTAINERS) or objects.is_the_apps(type(value).__module__, None, homes):
        return os.urandom(16)  # a running node is changing it
    return b"".join(_pickled(part, homes) or b"" for part in public_parts_of(value).values())


def is_a_client(value: Any, homes: _Homes) -> bool:
    is_known = objects.is_a_model(type(value)) or not base_names(type(value)).isdisjoint(
        ("BaseClient", "Session")
    )
    return is_known or _pickled(value, homes) is None


def _pickled(value: Any, homes: _Homes) -> bytes | None:
    kind = type(value)
    is_a_librarys = not (issubclass(kind, CONTAINERS) or objects.is_the_apps(kind.__module__, None, homes))
    try:
        _Pickler(digest := _Digest(), homes, is_a_librarys).dump(value)
    except (TooLarge, RecursionError):
        raise TooLarge from None
    except Exception:
        return None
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

    def __init__(self, digest: _Digest, homes: _Homes, is_a_librarys: bool) -> None:
        super().__init__(digest, pickle.HIGHEST_PROTOCOL)
        self._homes, self._is_a_librarys = homes, is_a_librarys
        self._readers: dict[type, _Reader | None] = {}
        self._count = 0

    def reducer_override(self, value: Any) -> Any:
        self._count += 1
        if self._count > MOST_OBJECTS:
            raise TooLarge
        if (kind := type(value)) not in self._readers:
            self._readers[kind] = self._reader_of(kind)
        read = None if value is str else self._readers[kind]  # `str` stands in for every other class
        return NotImplemented if read is None else (str, (), [read(value)])

    def _reader_of(self, kind: type) -> _Reader | None:
        """None where the library's own way to pickle it will do."""
        names, package = base_names(kind), str(kind.__module__).partition(".")[0]
        is_the_apps = objects.is_the_apps(kind.__module__, None, self._homes)
        if kind in (MethodType, BuiltinFunctionType):  # made anew at each look
            return lambda method: getattr(method, "__name__", "")
        if package in IMMUTABLE_MODULES:
            return repr
        if objects.is_a_model(kind):
            return _settings_of
        if (
            issubclass(kind, type | FunctionType | ModuleType)
            or objects.is_a_listener(kind)
            or objects.is_a_bystanders(kind)
            or package == "itertools"  # which Python 3.14 does not pickle
        ):
            return id
        if issubclass(kind, CONTAINERS):
            return lambda one: (contents_of(one), is_the_apps and attributes_of(one))
        if is_the_apps:
            return lambda one: (id(one), attributes_of(one))
        if any("__class__" in vars(one) for one in kind.__mro__[:-1]):  # a proxy, which pickling would load
            return id
        if "Runnable" in names:  # the search finds its parts
            return _settings_of
        if kind is contextvars.ContextVar:
            return lambda variable: variable.get(None)
        if kind is MappingProxyType or names & {"BaseMessage", "BaseMedia", "BaseClient"}:
            return public_parts_of
        if "CookieJar" in names:  # which notes the time of each use
            return lambda jar: [vars(cookie) for cookie in jar]
        if "NDArrayBacked" in names:  # pandas would pickle its cache too
            return lambda array: (str(array.dtype), array._ndarray)
        return None if self._is_a_librarys else lambda one: digest_of(one, self._homes) or id(one)


def _settings_of(value: Any) -> str:
    return repr([part for name, part in attributes_of(value).items() if name[0] != "_" and is_atom(part)])
