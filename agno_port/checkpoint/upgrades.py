"""Bringing old threads forward when their schema changes: the state, and the writes of finished tasks.

An upgrade takes a whole state, so for a task's writes it is run on the state before and after them. Then:

- a plain key is written if the task wrote it, or the two outcomes differ in it;
- a write to a key with a reducer stays as it is, if the upgrade leaves that key alone;
- otherwise the upgrade is run on the write in the place of the key's value, which gives the new write.

The old schema's reducers are not known. A key that still exists is taken to have had the one that it has now.
"""

from __future__ import annotations

import contextlib
import operator
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

from agno_port.checkpoint.codec.copies import detached
from agno_port.checkpoint.codec.plain import plain_value
from agno_port.checkpoint.records import TaskRecord
from agno_port.control import Overwrite
from agno_port.errors import UnreadableThreadError
from agno_port.state.channels import ABSENT, Channel, Reducing, Topic, overwrite_in
from agno_port.state.updates import Write

Values = dict[str, Any]
Upgrade = TypeVar("Upgrade", bound=Callable[[Values], Values])

_by_schema: weakref.WeakKeyDictionary[type, dict[int, Callable[[Values], Values]]] = (
    weakref.WeakKeyDictionary()
)


def upgrade(schema: type, *, from_version: int) -> Callable[[Upgrade], Upgrade]:
    """Register a function from the values of `from_version` to those of the next.

    A schema starts at version 1, and is at one more than its highest `from_version`.

    It must have no side effects. In a paused thread, it also runs on the state before and after each finished
    task's writes, in order to upgrade those. A key that still exists is taken to have had its present
    reducer. A write to a key that is gone is upgraded as if it were that key's whole value.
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


def bring_writes_forward(
    records: Sequence[TaskRecord], values: Values, version: int, schema: Any, channels: Mapping[str, Channel]
) -> None:
    """Replace the writes of `records`, whose tasks all started from `values`."""
    if not records:
        return
    step = _Step(values, version, schema, channels)
    try:
        upgraded = [[write for part in _updates(one.writes) for write in step.take(part)] for one in records]
    except UnreadableThreadError as error:
        raise UnreadableThreadError(f"{error}, on the writes of a task that has finished") from error
    # An upgrade may derive one plain key from the writes of several tasks, and the last has seen them all.
    taken: set[str] = set()
    for record, writes in reversed(list(zip(records, upgraded, strict=True))):
        record.writes = [*reversed([write for write in reversed(writes) if step.is_due(write[0], taken)])]


class _Step:
    """The state in both versions, as the tasks' writes are applied to it one after another."""

    def __init__(self, values: Values, version: int, schema: Any, channels: Mapping[str, Channel]) -> None:
        self._version, self._schema, self._channels = version, schema, channels
        self._old = values
        self._new, again = self._upgraded(values), self._upgraded(values)
        self._random = {key for key in self._new if not _is_same(key, self._new, again)}  # such as a new id

    def take(self, update: Values) -> list[Write]:
        old = self._old | {key: self._applied(key, self._old, write) for key, write in update.items()}
        new = self._upgraded(old)
        has_lost_keys = not update.keys() <= self._channels.keys()
        writes: Values = {}
        unclear = []
        for key in (key for key in new if key in self._channels):
            is_touched = key in update or not (key in self._random or _is_same(key, self._new, new))
            if not self._combines(key):
                writes |= {key: new[key]} if is_touched else {}
            elif key in update and _is_same(key, old, new) and self._was_left_alone(key):
                writes[key] = update[key]
            elif is_touched or (has_lost_keys and key not in self._random):
                unclear.append(key)
        if unclear:
            writes |= self._added_to(unclear, update)
        self._old, self._new = old, new
        return list(writes.items())

    def is_due(self, key: str, taken: set[str]) -> bool:
        if self._combines(key):
            return True
        is_first = key not in taken
        taken.add(key)
        return is_first

    def _was_left_alone(self, key: str) -> bool:
        return _is_same(key, self._old, self._new) or key not in self._old

    def _added_to(self, keys: list[str], update: Values) -> Values:
        """What `update` alone puts into these keys, in a state where all that adds up is still empty."""
        emptied = [
            key for key in self._old if key in update or self._combines(key) or self._is_lost_list(key)
        ]
        empty = self._old | {key: _empty(self._old[key]) for key in emptied}
        without = self._upgraded(empty)
        alone = self._upgraded(empty | {key: self._as_value(key, write) for key, write in update.items()})
        overwritten = {key for key, write in update.items() if overwrite_in(write) is not ABSENT}
        added = {}
        for key in (key for key in keys if key in alone):
            write, always = alone[key], without.get(key)
            if key in overwritten or (key not in self._old and overwritten - self._channels.keys()):
                added[key] = Overwrite(write)
            elif not _is_same(key, without, alone):
                added[key] = self._less(key, write, always)
        return added

    def _as_value(self, key: str, write: Any) -> Any:
        """A reducer may take other forms than it gives, such as one message in place of a list."""
        is_alike = type(write) is type(self._old.get(key)) and overwrite_in(write) is ABSENT
        return write if is_alike else self._applied(key, {}, write)

    def _less(self, key: str, write: Any, always: Any) -> Any:
        """What the upgrade adds to any value is in the state already."""
        if type(write) is type(always) is list and len(write) > len(always):
            return _without(key, write, always)
        is_sum = getattr(self._channels[key], "reducer", None) is operator.add
        return write - always if is_sum and {type(write), type(always)} <= {int, float} else write

    def _is_lost_list(self, key: str) -> bool:
        return key not in self._channels and type(self._old[key]) is list

    def _combines(self, key: str) -> bool:
        return isinstance(self._channels.get(key), Reducing | Topic)

    def _applied(self, key: str, values: Values, write: Any) -> Any:
        if self._combines(key):
            channel = self._channels[key]
            with contextlib.suppress(Exception):  # the reducer may know only the new form
                return channel.apply(key, detached(values.get(key, channel.initial())), [detached(write)])
        return write if overwrite_in(write) is ABSENT else overwrite_in(write)

    def _upgraded(self, values: Values) -> Values:
        return brought_forward(self._schema, detached(values), self._version)


def _updates(writes: Sequence[Write]) -> Iterator[Values]:
    """A task that returns several Commands may write a key more than once."""
    update: Values = {}
    for key, write in writes:
        if key in update:
            yield update
            update = {}
        update[key] = write
    yield update


def _is_same(key: str, one: Values, other: Values) -> bool:
    return (key in one) == (key in other) and _form(key, one.get(key)) == _form(key, other.get(key))


def _form(key: str, value: Any) -> str:
    return repr(plain_value(value, key, "from an upgrade"))


def _without(key: str, items: list[Any], always: Any) -> list[Any]:
    rest, forms = [], [_form(key, item) for item in always]
    for item in items:
        if (form := _form(key, item)) in forms:
            forms.remove(form)
        else:
            rest.append(item)
    return rest


def _empty(value: Any) -> Any:
    return type(value)() if type(value) in (list, tuple, set, dict, str, int, float) else value
