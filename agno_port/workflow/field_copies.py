"""Copying the large fields of a managed state, which every reader gets a copy of.

Most of a copy's cost is finding the containers in a value. Nobody edits a state's own values, so that is
done once for each. A `CopyPlan` lists its dicts and lists in groups, and a copy takes a few calls a group.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable, Mapping, Sequence
from itertools import chain, compress, repeat
from operator import is_, itemgetter, setitem
from typing import Any, NamedTuple

from agno_port.checkpoint.codec.copies import detached
from agno_port.checkpoint.codec.gc_pause import gc_paused

_ATOMS = frozenset({type(None), bool, int, float, str, bytes})
_MANY = 16  # from so many items on, a plan pays


class _Group(NamedTuple):
    """Dicts, or lists, that are held by the members of one earlier group."""

    members: list[Any]
    holder: int = 0  # the number of that group
    positions: Sequence[int] | None = None  # of each member's holder in it; None if they go in pairs
    keys: Iterable[Any] = ()  # under which each is held


class _NotPlain(Exception):
    """The value holds an object that has to be copied, or holds one container twice."""


class CopyPlan:
    """Where the dicts and lists of a value are. It holds for as long as nobody edits the value."""

    def __init__(self, groups: list[_Group]) -> None:
        self._groups = groups

    @classmethod
    def of(cls, value: Any) -> CopyPlan | None:
        groups, seen, count = [_Group([value])], set[int](), 0
        try:
            for number, group in enumerate(groups):  # it grows
                seen.update(map(id, group.members))
                if len(seen) != (count := count + len(group.members)):
                    raise _NotPlain
                groups += _groups_in(group.members, number)
        except _NotPlain:
            return None
        return cls(groups)

    def copy(self) -> Any:
        return self._copies()[0][0]

    def with_copy(self) -> tuple[Any, CopyPlan]:
        """A copy, and the plan of that."""
        made = self._copies()
        groups = [_Group(copies, *group[1:]) for copies, group in zip(made, self._groups, strict=True)]
        return made[0][0], CopyPlan(groups)

    def _copies(self) -> list[list[Any]]:
        made: list[list[Any]] = []
        with gc_paused():
            for members, holder, positions, keys in self._groups:
                made.append(copies := list(map(type(members[0]).copy, members)))
                holders = made[holder] if positions is None else map(made[holder].__getitem__, positions)
                deque(map(setitem, holders, keys, copies), maxlen=0)
        return made


def _groups_in(holders: list[Any], number: int) -> list[_Group]:
    """The containers that `holders` hold directly."""
    if (columns := _columns_of(holders)) is not None:
        return [
            _Group(members, number, positions, repeat(key))
            for key, column in columns.items()
            for members, positions in _containers_among(column)
        ]
    are_dicts = type(holders[0]) is dict
    items = list(chain.from_iterable(map(dict.values, holders) if are_dicts else holders))
    if not (found := _containers_among(items)):
        return []
    owners = list(chain.from_iterable(map(repeat, range(len(holders)), map(len, holders))))
    keys = list(chain.from_iterable(holders if are_dicts else map(range, map(len, holders))))
    return [_Group(members, number, _picked(owners, at), _picked(keys, at)) for members, at in found]


def _columns_of(rows: list[Any]) -> dict[Any, list[Any]] | None:
    """None unless they are many dicts with the same keys."""
    if type(rows[0]) is not dict or len(rows) < _MANY or sum(map(len, rows)) != len(rows) * len(rows[0]):
        return None
    try:
        return {key: list(map(itemgetter(key), rows)) for key in rows[0]}
    except KeyError:
        return None


def _containers_among(items: list[Any]) -> list[tuple[list[Any], list[int] | None]]:
    """The dicts and the lists, each with their positions, or with None if they are all the items."""
    kinds = set(map(type, items))
    found: list[tuple[list[Any], list[int] | None]] = []
    for kind in kinds - _ATOMS:
        at = None
        if len(kinds) > 1:
            at = list(compress(range(len(items)), map(is_, map(type, items), repeat(kind))))
        members = _picked(items, at)
        if kind is dict or kind is list:
            found.append((members, at))
        elif kind is tuple or detached(members[0]) is not members[0]:
            raise _NotPlain
    return found


def _picked(items: list[Any], positions: list[int] | None) -> list[Any]:
    return items if positions is None else list(map(items.__getitem__, positions))


def _is_large(value: Any) -> bool:
    """Whether it has many items, or directly holds something that has. Looking further would not pay."""
    if type(value) is not list and type(value) is not dict:
        return False
    if len(value) >= _MANY:
        return True
    for item in list(value.values() if type(value) is dict else value):
        if (type(item) is list or type(item) is dict) and len(item) >= _MANY:
            return True
    return False


class FieldCopier:
    """Copies one state's values as `detached` does. It keeps the plan of each field's last large value."""

    def __init__(self) -> None:
        self._plans: dict[str, tuple[Any, CopyPlan | None]] = {}

    def out(self, key: str, value: Any, *, is_for_a_node: bool = False) -> Any:
        """A copy of a value that nobody will edit."""
        if type(value) in _ATOMS:
            return value
        plan = self.plan_for(key, value)
        return plan.copy() if plan else detached(value, is_for_a_node=is_for_a_node)

    def for_a_node(self, key: str, value: Any) -> Any:
        return value if type(value) in _ATOMS else self.out(key, value, is_for_a_node=True)

    def plan_for(self, key: str, value: Any) -> CopyPlan | None:
        """None for a small value, and for one that holds more than plain data."""
        known, plan = self._plans.get(key, (None, None))
        if known is not value:
            self._plans[key] = _, plan = value, CopyPlan.of(value) if _is_large(value) else None
        return plan

    def all_out(self, values: Mapping[str, Any]) -> dict[str, Any]:
        return {key: self.out(key, value) for key, value in values.items()}

    def all_in(self, updates: Mapping[str, Any], *, is_for_a_node: bool = False) -> dict[str, Any]:
        """A copy of a caller's values, which nobody may edit."""
        copies = dict(updates)
        for key, value in copies.items():
            if type(value) in _ATOMS:
                continue
            if plan := _is_large(value) and CopyPlan.of(value):
                copies[key], _ = self._plans[key] = plan.with_copy()
            else:
                copies[key] = detached(value, is_for_a_node=is_for_a_node)
        return copies
