"""Bringing the state of old threads forward when its schema changes."""

from __future__ import annotations

import weakref
from collections.abc import Callable
from typing import Any, TypeVar

from agno_port.errors import UnreadableThreadError

Values = dict[str, Any]
Upgrade = TypeVar("Upgrade", bound=Callable[[Values], Values])

_by_schema: weakref.WeakKeyDictionary[type, dict[int, Callable[[Values], Values]]] = (
    weakref.WeakKeyDictionary()
)


def upgrade(schema: type, *, from_version: int) -> Callable[[Upgrade], Upgrade]:
    """Register a function from the values of `from_version` to those of the next.

    A schema starts at version 1, and is at one more than its highest `from_version`.
    """
    if not isinstance(schema, type) or type(from_version) is not int or from_version < 1:
        raise ValueError("upgrade takes a state class, and a from_version of at least 1")

    def register(function: Upgrade) -> Upgrade:
        _by_schema.setdefault(schema, {})[from_version] = function
        return function

    return register


def version_of(schema: Any) -> int:
    return max(_upgrades_of(schema), default=0) + 1


def brought_forward(schema: Any, values: Values, version: int, to_version: int | None = None) -> Values:
    for step in range(version, to_version or version_of(schema)):
        opening = f"A thread cannot be brought forward from version {step} of {schema.__name__}"
        if step not in _upgrades_of(schema):
            raise UnreadableThreadError(f"{opening}: no upgrade is registered for it")
        try:
            values = _upgrades_of(schema)[step](values)
        except Exception as error:
            raise UnreadableThreadError(f"{opening}: its upgrade raised {error!r}") from error
        if not isinstance(values, dict):
            raise UnreadableThreadError(f"{opening}: its upgrade must return the new values as a dict")
    return values


def _upgrades_of(schema: Any) -> dict[int, Callable[[Values], Values]]:
    return _by_schema.get(schema, {}) if isinstance(schema, type) else {}
