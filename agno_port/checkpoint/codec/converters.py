"""The types that are saved through a pair of functions: the standard ones, and those that an app registers.

They are known by name, so that none is imported before a value needs it. A record names a converter only.
"""

from __future__ import annotations

import contextlib
import functools
import importlib
from collections.abc import Callable
from typing import Any, NamedTuple

from agno_port.checkpoint.codec import arrays, class_lookup


class Converter(NamedTuple):
    """How the values of one type are saved, and the name that records know it by."""

    name: str
    take_apart: Callable[[Any], Any]  # into other values that can be saved
    put_together: Callable[[Any], Any]
    as_subclass: Callable[[str, Any], Any] | None = None  # given the subclass's name too


BY_NAME: dict[str, Converter] = {}
_BY_CLASS_NAME: dict[tuple[str, str], Converter] = {}  # by top-level package and class
_REGISTERED: dict[type, Converter] = {}


def register_type(
    cls: type, name: str, *, encode: Callable[[Any], Any], decode: Callable[[Any], Any]
) -> None:
    """Let savers keep instances of `cls`, as what `encode` makes of them.

    `name` is stored with each, so it must stay the same for as long as the threads are kept.
    """
    _REGISTERED[cls] = BY_NAME[f"app:{name}"] = Converter(f"app:{name}", encode, decode)


def registered(cls: type) -> Converter | None:
    return _REGISTERED.get(cls)


def standard(cls: type) -> Converter | None:
    package = "" if cls.__module__.startswith("pydantic.v1") else cls.__module__.partition(".")[0]
    return _BY_CLASS_NAME.get((package, cls.__name__))


def inherited(cls: type) -> Converter | None:
    if callable(getattr(cls, "get_secret_value", None)):
        return BY_NAME["SecretStr"]  # whatever its class, so that `threads show` hides it
    return next(filter(None, map(standard, cls.__mro__)), None)


@functools.cache
def _class(path: str) -> Any:
    module, _, name = path.rpartition(".")
    return getattr(importlib.import_module(module), name)


def _add(
    path: str, take_apart: Callable[[Any], Any], put_together: Callable[[Any, Any], Any] | None = None
) -> None:
    """By default a value is rebuilt by calling its class with its parts."""
    build = put_together or (lambda cls, parts: cls(parts))
    name = path.rpartition(".")[2]

    def as_subclass(subclass: str, parts: Any) -> Any:
        """The base class serves where the subclass is not loaded, or takes other arguments."""
        base = _class(path)
        value = build(base, parts)
        with contextlib.suppress(Exception):
            own = build(class_lookup.class_named(subclass, lambda cls: issubclass(cls, base)), parts)
            return own if value == own else value
        return value

    converter = Converter(name, take_apart, lambda parts: build(_class(path), parts), as_subclass)
    BY_NAME[name] = _BY_CLASS_NAME[path.partition(".")[0], name] = converter


def _secret(subclass: str, value: Any) -> Any:
    with contextlib.suppress(Exception):
        return class_lookup.class_named(subclass, lambda cls: hasattr(cls, "get_secret_value"))(value)
    return BY_NAME["SecretStr"].put_together(value)


def _from_arguments(cls: Any, parts: Any) -> Any:
    return cls(*parts)


def _moment(value: Any) -> Any:
    zone = getattr(value.tzinfo, "key", None)
    return [value.isoformat(), zone, value.fold] if zone or value.fold else value.isoformat()


def _from_moment(cls: Any, parts: Any) -> Any:
    text, zone, fold = [parts, None, 0] if isinstance(parts, str) else parts
    value = cls.fromisoformat(text)
    return value.replace(tzinfo=_class("zoneinfo.ZoneInfo")(zone) if zone else value.tzinfo, fold=fold)


def _mapping(value: Any) -> dict[Any, Any]:
    return dict(value.items())


_FACTORIES = {cls.__name__: cls for cls in (bool, dict, float, int, list, set, str, tuple)}


def _with_default(value: Any) -> Any:
    """Any other factory is code, which is not saved."""
    factory = value.default_factory
    return [factory.__name__ if factory in _FACTORIES.values() else None, dict(value)]


def _fixed_zone(value: Any) -> Any:
    offset, name = value.utcoffset(None), value.tzname(None)
    return offset if name == type(value)(offset).tzname(None) else [offset, name]


for _name in ("tuple", "set", "frozenset"):
    _add(f"builtins.{_name}", list)
for _name in ("decimal.Decimal", "fractions.Fraction", "uuid.UUID", "zoneinfo.ZoneInfo"):
    _add(_name, str)
for _name in ("PurePosixPath", "PureWindowsPath"):
    _add(f"pathlib.{_name}", str)
for _name in ("Address", "Network", "Interface"):
    _add(f"ipaddress.IPv4{_name}", str)
    _add(f"ipaddress.IPv6{_name}", str)
for _name in ("AnyUrl", "AnyHttpUrl", "HttpUrl"):
    _add(f"pydantic.{_name}", str)
for _name in ("SecretStr", "SecretBytes"):
    _add(f"pydantic.{_name}", lambda value: value.get_secret_value())
BY_NAME["SecretStr"] = BY_NAME["SecretStr"]._replace(as_subclass=_secret)
_add("pathlib.Path", str)
_BY_CLASS_NAME["pathlib", "PosixPath"] = _BY_CLASS_NAME["pathlib", "WindowsPath"] = BY_NAME["Path"]
_add("builtins.bytearray", bytes)
_add("builtins.memoryview", bytes, lambda _, data: data)
_add("builtins.complex", lambda value: [value.real, value.imag], _from_arguments)
_add("builtins.range", lambda value: [value.start, value.stop, value.step], _from_arguments)
_add("collections.deque", lambda value: [list(value), value.maxlen], _from_arguments)
_add("collections.OrderedDict", _mapping)
_add("collections.Counter", _mapping)
_add(
    "collections.defaultdict",
    _with_default,
    lambda cls, parts: cls(parts[0] and _FACTORIES[parts[0]], parts[1]),
)
_add("datetime.datetime", _moment, _from_moment)
_add("datetime.time", _moment, _from_moment)
_add("datetime.date", lambda value: value.isoformat(), lambda cls, text: cls.fromisoformat(text))
_add("datetime.timedelta", lambda value: [value.days, value.seconds, value.microseconds], _from_arguments)
_add("datetime.timezone", _fixed_zone, lambda cls, parts: cls(*parts) if type(parts) is list else cls(parts))
_add("re.Pattern", lambda value: [value.pattern, value.flags], lambda _, parts: _class("re.compile")(*parts))
for _package, _converters in (("numpy", arrays.NUMPY), ("pandas", arrays.PANDAS)):
    for _class_name, (_name, _take_apart, _put_together) in _converters.items():
        BY_NAME[_name] = _BY_CLASS_NAME[_package, _class_name] = Converter(_name, _take_apart, _put_together)
# These also derive from built-in types, which would otherwise stand for them.
_BY_CLASS_NAME["numpy", "float64"] = _BY_CLASS_NAME["numpy", "str_"] = BY_NAME["numpy"]

# What MessagePack itself cannot hold.
BY_NAME["int"] = Converter("int", hex, lambda text: int(text, 16))
BY_NAME["str"] = Converter(
    "str", lambda text: text.encode(errors="surrogatepass"), lambda data: data.decode(errors="surrogatepass")
)
BY_NAME["dict"] = Converter("dict", lambda value: [list(pair) for pair in value.items()], dict)
