"""A bounded history. Only the newest state exists; each older one is a way back from the next."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from agno_port.checkpoint.codec.copies import detached
from agno_port.state.channels import ABSENT
from agno_port.workflow.state import Layout, Values, is_same, starts_with

Undo = Callable[[Any], Any]  # from a value to the one that it replaced

_KEYS = ("timestamp", "node_name", "updates", "version", "previous_state")
_DEEPEST = 8  # below this an old value is kept whole


class _Version:
    """One version of the state: its values or, once it is old, the next version and the way back."""

    __slots__ = ("known",)

    def __init__(self, values: Values) -> None:
        self.known: Values | tuple[_Version, Undo] = values

    def values(self) -> Values:
        known, undos = self.known, []
        while isinstance(known, tuple):
            undos.append(known[1])
            known = known[0].known
        values: Values = known
        for undo in reversed(undos):
            values = undo(values)
        return values


class HistoryEntry(Mapping[str, Any]):
    """One update. Its parts can be read as attributes or as keys."""

    def __init__(
        self,
        timestamp: float,
        node_name: str,
        updates: Values,
        version: int,
        before: _Version,
        layout: Layout,
    ) -> None:
        self.timestamp, self.node_name, self.version = timestamp, node_name, version
        self._updates, self._before, self._layout = updates, before, layout

    @property
    def updates(self) -> Values:
        updates: Values = detached(self._updates)
        return updates

    @property
    def previous_state(self) -> Any:
        return self._layout.state_from(self._before.values())

    def __getitem__(self, key: str) -> Any:
        if key not in _KEYS:
            raise KeyError(key)
        return getattr(self, key)

    def __contains__(self, key: object) -> bool:
        return key in _KEYS

    def __iter__(self) -> Iterator[str]:
        return iter(_KEYS)

    def __len__(self) -> int:
        return len(_KEYS)

    def __repr__(self) -> str:
        return f"HistoryEntry(version={self.version}, node_name={self.node_name!r}, updates={self._updates})"


class History:
    """A state's latest updates, oldest first."""

    def __init__(self, layout: Layout, values: Values, size: int) -> None:
        self.entries: deque[HistoryEntry] = deque(maxlen=size)
        self._layout, self._now = layout, _Version(values)

    def add(self, timestamp: float, node_name: str, updates: Values, version: int, after: Values) -> None:
        before, self._now = self._now, _Version(after)
        if self.entries.maxlen:
            before.known = self._now, _undo_update(before.values(), after, self._layout.bookkeeping)
            self.entries.append(HistoryEntry(timestamp, node_name, updates, version, before, self._layout))

    def jump(self, values: Values, *, is_the_same_state: bool) -> None:
        """To values that no entry leads to, such as those that another process has saved."""
        if is_the_same_state:
            self._now.known = values
        else:
            self._now = _Version(values)


def _undo_update(old: Values, new: Values, bookkeeping: tuple[str, ...]) -> Undo:
    if len(old) != len(new):  # a field without a default has been set
        return _undo(old, new, 0)
    kept, undos = {}, {}
    for key, value in old.items():
        if value is new[key]:
            continue
        if key in bookkeeping:  # small, and changed by every update, so looking into it would not pay
            kept[key] = value
        else:
            undos[key] = _undo(value, new[key], 1)
    return lambda later: later | kept | {key: undo(later[key]) for key, undo in undos.items()}


def _undo(old: Any, new: Any, depth: int) -> Undo:
    """It holds on to no part of `old` that `new` has too."""
    kind = type(old) if type(old) is type(new) and depth < _DEEPEST else None
    if (kind is str and new.startswith(old)) or (kind is list and starts_with(new, old)):
        return operator.itemgetter(slice(len(old)))
    if kind is dict and all(map(operator.eq, old, new)) and len(new) >= len(old):
        undos = {
            key: _undo(old[key], value, depth + 1) if key in old else None
            for key, value in new.items()
            if not is_same(old.get(key, ABSENT), value)
        }
        return lambda later: {
            key: undo(value) if (undo := undos.get(key)) else value
            for key, value in later.items()
            if undos.get(key, True)
        }
    if hasattr(kind, "__dataclass_fields__") and hasattr(old, "__dict__"):
        return _undo_fields(type(old), _undo(vars(old), vars(new), depth + 1))
    return _constant(old)


def _undo_fields(cls: type, undo: Undo) -> Undo:
    def rebuilt(later: Any) -> Any:
        instance: Any = object.__new__(cls)
        vars(instance).update(undo(vars(later)))
        return instance

    return rebuilt


def _constant(old: Any) -> Undo:
    return lambda later: old
