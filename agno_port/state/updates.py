"""What a node's return value means: writes to keys, and places to go."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from typing import Any

from agno_port.compat import interop
from agno_port.state.channels import ABSENT
from agno_port.state.schema import ROOT

Write = tuple[str, Any]


def commands_in(result: Any) -> list[Any]:
    kinds = interop.current().commands
    items = result if isinstance(result, (list, tuple)) else (result,)
    return [item for item in items if isinstance(item, kinds)]


def writes_in(result: Any, keys: Collection[str]) -> list[Write]:
    """The writes that `result` makes to `keys`. Other keys are dropped."""
    kinds = interop.current().commands
    is_root = len(keys) == 1 and ROOT in keys
    if result is None:
        return []
    if isinstance(result, kinds):
        return [write for write in command_writes(result) if write[0] in keys]
    if isinstance(result, (list, tuple)) and commands_in(result):
        return [write for item in result for write in writes_in(item, keys)]
    if is_root:
        return [(ROOT, result)]
    if isinstance(result, dict):
        return [write for write in result.items() if write[0] in keys]
    if _annotated_names(type(result)) or isinstance(result, interop.current().sends):
        return _attribute_writes(result, keys)
    raise interop.invalid_update(
        f"Expected dict, got {result!r}: a node returns a dict of updates, a Command, a state object or None"
    )


def command_writes(command: Any) -> list[Write]:
    update = command.update
    if update is None:
        return []
    if isinstance(update, dict):
        return list(update.items())
    if isinstance(update, (list, tuple)) and all(map(_is_pair, update)):
        return list(update)
    if names := _annotated_names(type(update)):
        return _attribute_writes(update, names)
    return [(ROOT, update)]


def _is_pair(item: Any) -> bool:
    return isinstance(item, tuple) and len(item) == 2 and isinstance(item[0], str)


def _annotated_names(kind: type) -> list[str]:
    names = (name for base in reversed(kind.__mro__) for name in getattr(base, "__annotations__", ()))
    return list(dict.fromkeys(names))


def _attribute_writes(instance: Any, keys: Iterable[str]) -> list[Write]:
    declared = getattr(type(instance), "model_fields", {})
    writes = []
    for key in keys:
        value = getattr(instance, key, ABSENT)
        is_unset_none = (
            value is None
            and key in declared
            and declared[key].default is None
            and key not in instance.model_fields_set
        )
        if value is not ABSENT and not is_unset_none:
            writes.append((key, value))
    return writes
