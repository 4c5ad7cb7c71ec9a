"""Copying a value as saving and loading it would: data only, and nothing shared with the original."""

from __future__ import annotations

import copy
import dataclasses
import enum
from collections import deque
from typing import Any

from agno_port import dialect
from agno_port.state.channels import ABSENT

_ATOMS = (str, int, float, bytes, complex, type(None), enum.Enum)
# Immutable or self-contained values, known by their module so that none has to be imported.
_VALUE_MODULES = {
    "datetime",
    "decimal",
    "fractions",
    "ipaddress",
    "numpy",
    "pathlib",
    "re",
    "uuid",
    "zoneinfo",
}


def saved_copy(value: Any) -> Any:
    """Raises TypeError for an object that is not data."""
    kind = type(value)
    if isinstance(value, _ATOMS) or value is ABSENT:
        return value
    if isinstance(value, dict):
        return {saved_copy(key): saved_copy(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(saved_copy, value))
    if kind in (tuple, set, frozenset, deque):
        return kind(map(saved_copy, value))
    if isinstance(value, tuple) and hasattr(kind, "_make"):
        return kind._make(map(saved_copy, value))
    if isinstance(value, dialect.current().sends):
        duplicate = copy.copy(value)
        duplicate.arg = saved_copy(value.arg)
        return duplicate
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        duplicate = copy.copy(value)
        for field in dataclasses.fields(value):
            object.__setattr__(duplicate, field.name, saved_copy(getattr(value, field.name)))
        return duplicate
    is_model = hasattr(kind, "__pydantic_validator__") or kind.__name__ == "SecretStr"
    if is_model or kind is bytearray or kind.__module__.partition(".")[0] in _VALUE_MODULES:
        return copy.deepcopy(value)
    raise TypeError(f"A {kind.__name__} cannot be saved: state must be data, such as a dataclass or a model")
