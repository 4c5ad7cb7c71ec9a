"""What each kind of object consists of, one level deep. `freeze` goes on from there.

`take_apart` gives a value's tag and fields. It tries dicts, scalars, messages, models, enums and code first,
then collections and tables, and last an object in general. It imports no library to recognise its classes.

`watch` is its counterpart for the freezer's cache, and must cover all that `take_apart` reads of a value:
a change that the guard misses would be taken for no change.
"""

from __future__ import annotations

import collections
import copyreg
import dataclasses
import enum
import functools
import re
import struct
import sys
import types
from collections.abc import Mapping
from typing import Any

from harness.frameworks.names import GRAPH_PACKAGES, TASK_NOTE
from harness.values import equivalent_classes, scalars, tables
from harness.values.frozen import MODULE, TAG, UNSET
from harness.values.mutation_guard import MutationGuard

Parts = dict[str, Any]

# As two characters, which JSON would read back as one.
SURROGATE_PAIR = re.compile("(?<=[\ud800-\udbff])(?=[\udc00-\udfff])")
BUILTINS = (str, bytes, int, float, list, tuple, dict, set, frozenset)

_CODE = (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)
_FRAMEWORKS = (*GRAPH_PACKAGES, "langchain_core")
_HTTP_CLIENTS = ("httpx", "httpx2", "requests", "aiohttp", "multidict")
_POINTER = struct.calcsize("P")
_HEAP_TYPE = 1 << 9  # Py_TPFLAGS_HEAPTYPE
_LANGCHAINS_MESSAGES = "langchain_core.messages"
# Libraries' objects that stand for a process or a file, with the attributes that say which. The others are
# pipes, locks and finalizers.
_HANDLES = {
    ("langchain.agents.middleware.shell_tool", "ShellSession"): (
        "_workspace",
        "_policy",
        "_command",
        "_environment",
    ),
    ("tempfile", "TemporaryDirectory"): ("name",),
    ("tempfile", "_TemporaryFileWrapper"): ("name",),
}


class CannotInspect(Exception):
    pass


class Unordered(list[Any]):
    """Items whose order means nothing."""


def take_apart(value: Any) -> Parts | list[Any] | str:
    """The tag and fields of `value`, or the plain value that it stands for."""
    kind = type(value)
    if kind is dict:
        return _dict(value)
    if scalar := scalars.BY_TYPE.get(kind):
        return {TAG: scalar.kind, "value": scalar.write(value)}
    if _is_a(kind, "langchain_core.messages.base", "BaseMessage"):
        return _message(value)
    if _is_a(kind, "pydantic.main", "BaseModel"):
        unset = sorted(kind.model_fields.keys() - value.model_fields_set)
        return _instance("model", value, _model_fields(value)) | ({UNSET: unset} if unset else {})
    if issubclass(kind, enum.Enum):
        return _instance("enum", value, {"name": value._name_, "value": value._value_})
    if _is_a(kind, "pydantic.types", "SecretStr"):
        return {TAG: "secret", "value": value.get_secret_value()}
    if issubclass(kind, _CODE):
        return _code(value)
    return _collection(value) or tables.take_apart(value) or _object(value)


def watch(value: Any, guard: MutationGuard) -> bool:
    """Have `guard` watch all that `take_apart` reads of `value`. False if it cannot."""
    kind = type(value)
    if kind in (dict, list, set, collections.deque):
        guard.watch(value)
    elif _is_a(kind, "pydantic.main", "BaseModel"):
        holders = ["__dict__", "__pydantic_extra__", "__pydantic_private__"]
        if _is_a(kind, "langchain_core.messages.base", "BaseMessage"):
            for field in list(vars(value).values()):
                if type(field) in (list, dict) and not field:  # left out while it is empty
                    guard.watch(field)
        else:
            holders.append("__pydantic_fields_set__")
        guard.watch_attributes(value, "__class__", *holders)
        for name in holders:
            if (holder := getattr(value, name)) is not None:
                guard.watch(holder)
    elif dataclasses.is_dataclass(kind) and _has_only_a_dict(kind):
        guard.watch_attributes(value, "__class__", "__dict__")
        guard.watch(vars(value))
    elif kind in scalars.BY_TYPE:
        return kind is not bytearray
    else:
        return kind in (tuple, frozenset, Unordered) or issubclass(kind, enum.Enum)
    return True


def native_base(cls: type) -> type:
    """The nearest class that is not written in Python. Any state beyond attributes is that one's."""
    while cls.__base__ is not None and _adds_only_attributes(cls, cls.__base__):
        cls = cls.__base__
    return cls


def _adds_only_attributes(cls: type, base: type) -> bool:
    """Whether its instances have no room for anything else, which is how pickle decides it too."""
    has_native_new = getattr(vars(cls).get("__new__"), "__self__", None) is cls
    if has_native_new or not cls.__flags__ & _HEAP_TYPE or cls.__itemsize__ != base.__itemsize__:
        return False
    members = vars(cls).values() if "__slots__" in vars(cls) else ()
    pointers = sum(isinstance(member, types.MemberDescriptorType) for member in members)
    pointers += cls.__weakrefoffset__ > 0 and not base.__weakrefoffset__
    is_dict_inside = cls.__dictoffset__ > 0 or (cls.__dictoffset__ < 0 and cls.__itemsize__ > 0)
    pointers += is_dict_inside and not base.__dictoffset__
    return cls.__basicsize__ <= base.__basicsize__ + pointers * _POINTER


def _is_a(kind: type, module: str, name: str) -> bool:
    """`issubclass` that imports nothing: a value cannot come from a library that is not loaded."""
    return module in sys.modules and vars(sys.modules[module]).get(name) in kind.__mro__


def _has_only_a_dict(kind: type) -> bool:
    has_slots = any(vars(base).get("__slots__") for base in kind.__mro__)
    return native_base(kind) is object and not has_slots and bool(kind.__dictoffset__)


def _dict(value: Mapping[Any, Any]) -> Parts:
    entries = dict(value)
    if TAG not in entries and set(map(type, entries)) <= {str}:
        keys = " ".join(entries)
        if keys.isascii() or not SURROGATE_PAIR.search(keys):
            return entries
    return {TAG: "dict", "items": [list(pair) for pair in entries.items()]}


def _collection(value: Any) -> Parts | None:
    kind = type(value)
    if kind is tuple:
        return {TAG: "tuple", "items": list(value)}
    if kind in (set, frozenset):
        return {TAG: kind.__name__, "items": Unordered(value)}
    if kind is collections.deque:
        limit = {} if value.maxlen is None else {"maxlen": value.maxlen}
        return {TAG: "deque", "items": list(value), **limit}
    if kind is collections.defaultdict:
        return {TAG: "defaultdict", "value": dict(value), "factory": _factory(value.default_factory)}
    if kind is types.MappingProxyType:
        return {TAG: "mappingproxy", "value": dict(value)}
    if kind is collections.OrderedDict and not vars(value):
        return {TAG: "ordereddict", "items": [list(pair) for pair in value.items()]}
    return None


def _factory(factory: Any) -> Any:
    return factory.__name__ if factory in BUILTINS else factory


def _object(value: Any) -> Parts | list[Any] | str:
    kind, attributes = type(value), _attributes(value)
    base: Any = native_base(kind)
    if kind is object:
        raise CannotInspect("nothing but its identity tells it from another")
    if names := _HANDLES.get((kind.__module__, kind.__name__)):
        attributes = {name: attributes.get(name) for name in names}
    if base is object:
        fields = equivalent_classes.with_later_fields(kind, attributes)
        return _instance("dataclass" if dataclasses.is_dataclass(kind) else "object", value, fields)
    if base in BUILTINS:
        return _subclass(value, base, attributes)
    if issubclass(kind, BaseException):
        printed = {"args": _in_an_error(value.args), "text": str(value)}
        if issubclass(kind, ImportError):
            printed |= {"name": value.name, "path": value.path}
        if _is_a(kind, "urllib.error", "HTTPError"):  # it is the response too, with its open file
            attributes = {name: attributes.get(name) for name in ("code", "url")}
        attributes = {name: _in_an_error(held) for name, held in attributes.items() if name != "__notes__"}
        attributes |= {"__notes__": notes} if (notes := own_notes(value)) else {}
        own = {f"{name}$" if name in printed else name: held for name, held in attributes.items()}
        return _instance("exception", value, printed | own)
    reduced = _reduced(value, base)
    if isinstance(reduced, str):
        return {TAG: "code", "name": reduced}
    _, arguments, state, items, entries = (*reduced, None, None, None)[:5]
    contents = {"$built_from": arguments, "$state": state, "$items": [*(items or ()), *(entries or ())]}
    return _instance("object", value, attributes) | contents


def own_notes(error: BaseException) -> list[Any]:
    """Those that no engine has added."""
    return [note for note in vars(error).get("__notes__", ()) if not str(note).startswith(TASK_NOTE)]


def _in_an_error(held: Any) -> Any:
    """A client's request or response holds connections, timings and credentials. Its outline is enough."""
    if type(held) is tuple:
        return tuple(map(_in_an_error, held))
    if _package_of(type(held)) not in _HTTP_CLIENTS or isinstance(held, BaseException):
        return held
    found = {name: getattr(held, name) for name in ("method", "status_code") if hasattr(held, name)}
    return {"class": type(held).__name__, **found, **({"url": str(held.url)} if "method" in found else {})}


def _reduced(value: Any, base: Any) -> Any:
    """The pickle protocol describes an object completely, or raises if it holds state out of reach."""
    if base in copyreg.dispatch_table:
        return copyreg.dispatch_table[base](value)
    kind = type(value)
    is_overridden = any(
        getattr(kind, name) is not getattr(base, name) for name in ("__reduce_ex__", "__reduce__")
    )
    # An app's own version may hide state, or use up an iterator.
    if is_overridden and _package_of(kind) not in sys.stdlib_module_names:
        return base.__reduce__(value)
    return value.__reduce_ex__(2)


def _subclass(value: Any, base: Any, attributes: Parts) -> Parts | list[Any] | str:
    # Read through the base class, whatever the subclass overrides.
    if base is dict:
        plain: Any = dict(dict.items(value))
    elif base in (str, bytes, int, float):
        plain = base.__getnewargs__(value)[0]
    else:
        plain = base(base.__iter__(value))
    if base is tuple and hasattr(value, "_fields") and not attributes:
        return _instance("namedtuple", value, dict(zip(value._fields, plain, strict=True)))
    # Each framework wraps plain values in its own way, such as a graph's output or a message's text.
    if base in (str, list, dict) and not attributes and _package_of(type(value)) in _FRAMEWORKS:
        return _dict(plain) if base is dict else plain
    return _instance("subclass", value, {"value": plain} | ({"attributes": attributes} if attributes else {}))


def _code(value: Any) -> Parts:
    name = getattr(value, "__qualname__", value.__name__)
    if getattr(value, "__closure__", None) or name.endswith("<lambda>"):
        raise CannotInspect("its name does not say what it does")
    owner = getattr(value, "__self__", None)
    details = {
        # A port's own code may move, but math.sqrt is not cmath.sqrt.
        "package": _package_of(value) if _package_of(value) in sys.stdlib_module_names else None,
        "self": None if isinstance(owner, types.ModuleType) else owner,
    }
    if isinstance(value, types.FunctionType) and "<locals>" in name:
        details |= {"defaults": value.__defaults__, "keyword_defaults": value.__kwdefaults__}
    return {TAG: "code", "name": name} | {key: held for key, held in details.items() if held is not None}


def _package_of(value: Any) -> str:
    return str(getattr(value, "__module__", "")).partition(".")[0]


def _message(message: Any) -> Parts:
    defaults = defaults_of(message.__class__)
    fields = {
        name: value
        for name, value in _model_fields(message).items()
        if name not in defaults or type(value) is not type(defaults[name]) or value != defaults[name]
    }
    return _instance("message", message, fields)


@functools.cache
def defaults_of(cls: Any) -> dict[str, Any]:
    """Those that go without saying: LangChain's own. A port's subclass may have others."""

    def declared(model: Any) -> dict[str, Any]:
        return {
            name: field.default_factory() if field.default_factory in (list, dict) else field.default
            for name, field in model.model_fields.items()
        }

    standard = declared(
        next(base for base in cls.__mro__ if base.__module__.startswith(_LANGCHAINS_MESSAGES))
    )
    return {name: held for name, held in declared(cls).items() if held == standard.get(name, NotImplemented)}


def _model_fields(model: Any) -> Parts:
    fields = dict(vars(model))
    for others in (model.__pydantic_extra__, model.__pydantic_private__):
        if others:
            if fields.keys() & others.keys():
                raise CannotInspect("two of its fields have the same name")
            fields |= others
    return fields


def _instance(kind: str, value: Any, fields: Mapping[str, Any]) -> Parts:
    cls = type(value)
    if any(type(name) is not str or name.startswith(TAG) for name in fields):
        return {**_instance("object", value, {}), "$fields": dict(fields)}
    # Nearly every message class is LangChain's, and saying so each time would bury the text.
    module = {} if cls.__module__.startswith(_LANGCHAINS_MESSAGES) else {MODULE: cls.__module__}
    return {TAG: f"{kind}:{cls.__name__}", **module, **fields}


def _attributes(value: Any) -> Parts:
    """Every attribute, in `__dict__` or a slot, whatever the class's own `__getstate__` would hide."""
    if dataclasses.is_dataclass(type(value)):
        getattr(value, "__dict__", None)  # an `AgnoState` fills it only when asked
    state: Any = object.__getstate__(value)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    return {**(in_dict or {}), **(in_slots or {})}
