"""Turning any value into JSON data that later mutation cannot reach.

Freezing never raises and never consumes its input. What it cannot see all of becomes an `opaque`
node, which no comparison counts as equal.
"""

from __future__ import annotations

import collections
import copyreg
import dataclasses
import enum
import json
import math
import sys
import types
from collections.abc import Iterable, Mapping
from typing import Any

from harness.values import scalars, tables
from harness.values.frozen import MODULE, TAG, UNSET, Frozen

_QUESTIONS = "__interrupt__"
_LONGEST_INT_BITS = 4096  # well under the 4,300 digits that Python will print


def freeze(value: Any) -> Frozen:
    try:
        return _Freezer().freeze(value)
    except RecursionError:
        return _opaque(value, "it is nested too deeply")


def _opaque(value: Any, reason: str) -> Frozen:
    return {TAG: "opaque", "type": type(value).__name__, "reason": reason}


def _is_a(value: Any, module: str, name: str) -> bool:
    """`isinstance` that imports nothing: a value cannot come from a library that is not loaded."""
    kind = vars(sys.modules[module]).get(name) if module in sys.modules else None
    return kind is not None and issubclass(type(value), kind)


def _json(frozen: Frozen) -> str:
    return json.dumps(frozen, sort_keys=True)


class _Freezer:
    def __init__(self) -> None:
        self._ancestors: dict[int, int] = {}

    def freeze(self, value: Any) -> Frozen:
        kind = type(value)
        if value is None or kind is str or kind is bool:
            return value
        if (kind is float and math.isfinite(value)) or (
            kind is int and value.bit_length() < _LONGEST_INT_BITS
        ):
            return value
        if scalar := scalars.BY_TYPE.get(kind):
            return {TAG: scalar.kind, "value": scalar.write(value)}
        if id(value) in self._ancestors:
            return {TAG: "cycle", "levels_up": len(self._ancestors) - self._ancestors[id(value)]}
        self._ancestors[id(value)] = len(self._ancestors)
        try:
            return self._compound(value)
        except RecursionError:
            raise
        except Exception as error:  # the value's own code ran, and may raise anything
            return _opaque(value, str(error))
        finally:
            del self._ancestors[id(value)]

    def _compound(self, value: Any) -> Frozen:
        kind = type(value)
        if kind is list:
            return self._items(value)
        if kind is dict:
            return self._dict(value)
        if kind in (tuple, collections.deque):
            return {TAG: kind.__name__, "items": self._items(value)}
        if kind in (set, frozenset):
            return {TAG: kind.__name__, "items": sorted(self._items(value), key=_json)}
        if kind is collections.OrderedDict:
            return {TAG: "ordereddict", "items": [self._items(pair) for pair in value.items()]}
        if isinstance(value, enum.Enum):
            return self._instance("enum", value, {"value": value.value})
        if table := tables.take_apart(value):
            return {TAG: table[0], **self._fields(table[1])}
        if _is_a(value, "langchain_core.messages.base", "BaseMessage"):
            return self._message(value)
        if _is_a(value, "pydantic.main", "BaseModel"):
            return self._model(value)
        if _is_a(value, "pydantic.types", "SecretStr"):
            return {TAG: "secret", "value": value.get_secret_value()}
        if isinstance(value, (type, types.FunctionType, types.BuiltinFunctionType, types.ModuleType)):
            return self._code(value)
        return self._object(value)

    def _object(self, value: Any) -> Frozen:
        attributes = _attributes(value)
        if isinstance(value, BaseException):
            return self._instance("exception", value, {"args": value.args, "text": str(value), **attributes})
        if isinstance(value, tuple) and hasattr(value, "_fields"):
            return self._instance("namedtuple", value, dict(zip(value._fields, value, strict=True)))
        if dataclasses.is_dataclass(value) and not isinstance(value, (dict, list)):
            return self._instance("dataclass", value, attributes)
        if not attributes and not isinstance(value, collections.OrderedDict):
            # A subclass that adds nothing equals the plain value.
            if isinstance(value, str):
                return "".join(value)
            if isinstance(value, (dict, types.MappingProxyType)):
                return self._dict(value)
            if isinstance(value, list):
                return self._items(value)
        # The pickle protocol describes an object completely, or raises if it holds state out of reach.
        reduced = value.__reduce_ex__(2)
        if isinstance(reduced, str):
            return {TAG: "code", "name": reduced}
        build, arguments, state, items, entries = (*reduced, None, None, None)[:5]
        is_plain = build is copyreg.__newobj__ and not reduced[1][1:]  # type: ignore[attr-defined]
        if is_plain and items is None and entries is None and (attributes or not state):
            return self._instance("object", value, attributes)
        contents = {"$built_from": arguments, "$state": state, "$items": [*(items or ()), *(entries or ())]}
        return self._instance("object", value, attributes | contents)

    def _code(self, value: Any) -> Frozen:
        name = getattr(value, "__qualname__", value.__name__)
        if getattr(value, "__closure__", None) or name.endswith("<lambda>"):
            return _opaque(value, "its name does not say what it does")
        owner = getattr(value, "__self__", None)
        bound = {} if owner is None or isinstance(owner, types.ModuleType) else {"self": self.freeze(owner)}
        return {TAG: "code", "name": name, **bound}

    def _message(self, message: Any) -> Frozen:
        declared = type(message).model_fields
        fields = {
            name: value
            for name, value in message
            if name == "content" or name not in declared or not _is_default(value, declared[name])
        }
        return self._instance("message", message, fields)

    def _model(self, model: Any) -> Frozen:
        private = {"$private": model.__pydantic_private__} if model.__pydantic_private__ else {}
        frozen = self._instance("model", model, vars(model) | (model.__pydantic_extra__ or {}) | private)
        if unset := sorted(type(model).model_fields.keys() - model.model_fields_set):
            frozen[UNSET] = unset
        return frozen

    def _instance(self, kind: str, value: Any, fields: Mapping[str, Any]) -> Frozen:
        cls = type(value)
        if TAG in fields or MODULE in fields or UNSET in fields:
            return _opaque(value, "a field's name is reserved")
        # Nearly every message class is LangChain's, and saying so each time would bury the text.
        module = {} if cls.__module__.startswith("langchain_core.messages") else {MODULE: cls.__module__}
        return {TAG: f"{kind}:{cls.__name__}", **module, **self._fields(fields)}

    def _dict(self, value: Mapping[Any, Any]) -> Frozen:
        if TAG not in value and all(type(key) is str for key in value):
            fields = self._fields(value)
            if type(value.get(_QUESTIONS)) is list:  # parallel tasks pause in any order
                fields[_QUESTIONS].sort(
                    key=lambda asked: _json(asked.get("value")) if isinstance(asked, dict) else ""
                )
            return fields
        return {TAG: "dict", "items": [self._items(pair) for pair in list(value.items())]}

    def _fields(self, fields: Mapping[str, Any]) -> dict[str, Frozen]:
        return {name: self.freeze(field) for name, field in list(fields.items())}

    def _items(self, items: Iterable[Any]) -> list[Frozen]:
        return [self.freeze(item) for item in list(items)]


def _attributes(value: Any) -> dict[str, Any]:
    """Every attribute, in `__dict__` or a slot, whatever the class's own `__getstate__` would hide."""
    state: Any = object.__getstate__(value)
    in_dict, in_slots = state if isinstance(state, tuple) else (state, None)
    return {**(in_dict or {}), **(in_slots or {})}


def _is_default(value: Any, field: Any) -> bool:
    default = field.default if field.default_factory not in (list, dict) else field.default_factory()
    return type(value) is type(default) and bool(value == default)
