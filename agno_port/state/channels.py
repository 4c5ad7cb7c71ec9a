"""How each kind of state key takes a step's writes.

A channel holds no value. It is a rule, shared by every run, from the old value and the step's
writes to the new value.
"""

from __future__ import annotations

import copy
from collections import abc
from collections.abc import Callable, Sequence
from types import GenericAlias
from typing import Annotated, Any, NotRequired, Required, get_args, get_origin

from agno_port.compat import interop

ABSENT: Any = type("Absent", (), {"__repr__": lambda self: "<absent>"})()

_OVERWRITE = "__overwrite__"
_CONCRETE: dict[Any, type] = {
    abc.Sequence: list,
    abc.MutableSequence: list,
    abc.Set: set,
    abc.MutableSet: set,
    abc.Mapping: dict,
    abc.MutableMapping: dict,
}


class Channel:
    expires = False  # whether a step that does not write the key clears it
    annotation: Any = None  # `typ` with what its `Annotated` adds, such as a description

    def __init__(self, typ: Any = Any) -> None:
        self.typ = typ

    @property
    def ValueType(self) -> Any:
        """With `UpdateType`, what servers make a state's schema from."""
        return self.annotation or self.typ

    @property
    def UpdateType(self) -> Any:
        return self.ValueType

    def initial(self) -> Any:
        return ABSENT

    def apply(self, key: str, value: Any, writes: Sequence[Any]) -> Any:
        """The value after `writes`, of which there is at least one. Either may be `ABSENT`."""
        return writes[-1]

    def same_rule(self, other: Channel) -> bool:
        """Whether two schemas that declare one key with these channels agree."""
        return type(self) is type(other) and vars(self) | {"typ": None} == vars(other) | {"typ": None}


class LastValue(Channel):
    """A plain key: one write a step."""

    guard = True

    def apply(self, key: str, value: Any, writes: Sequence[Any]) -> Any:
        if len(writes) > 1 and self.guard:
            raise interop.invalid_update(
                f"At key '{key}': {len(writes)} writes in one step, but it can receive only one value per "
                "step. Give the key a reducer, as in Annotated[list, operator.add]."
            )
        return writes[-1]


class _OptionallyGuarded(LastValue):
    def __init__(self, typ: Any = Any, guard: bool = True) -> None:
        super().__init__(typ)
        self.guard = guard


class UntrackedValue(_OptionallyGuarded):
    """A plain key that is never saved."""


class EphemeralValue(_OptionallyGuarded):
    """A plain key that is visible for one step."""

    expires = True


class AnyValue(Channel):
    """The last of any number of writes, visible for one step."""

    expires = True


class Topic(Channel):
    """A list of the step's writes, or with `accumulate` of all writes. Lists are flattened."""

    def __init__(self, typ: Any = Any, accumulate: bool = False) -> None:
        super().__init__(typ)
        self.expires = not accumulate

    @property
    def ValueType(self) -> Any:
        return GenericAlias(Sequence, self.typ)

    @property
    def UpdateType(self) -> Any:
        return self.typ | GenericAlias(list, self.typ)

    def apply(self, key: str, value: Any, writes: Sequence[Any]) -> Any:
        items: list[Any] = []
        for write in writes:
            items += write if isinstance(write, list) else [write]
        if self.expires or value is ABSENT:
            return items or ABSENT
        return value + items if items else value


class Reducing(Channel):
    """A key whose writes pass through a function, unless one of them is an `Overwrite`."""

    def __init__(self, typ: Any, reducer: Callable[[Any, Any], Any]) -> None:
        super().__init__(typ)
        self.reducer = reducer
        while get_origin(typ) in (Annotated, Required, NotRequired):
            typ = get_args(typ)[0]
        bare = get_origin(typ) or typ
        self._make_empty = _CONCRETE.get(bare, bare)

    def initial(self) -> Any:
        try:
            return self._make_empty()
        except Exception:  # any type that cannot be called bare, such as a union, starts absent
            return ABSENT

    def same_rule(self, other: Channel) -> bool:
        if type(self) is not type(other) or not isinstance(other, Reducing):
            return False
        # A lambda in an annotation is built anew for each schema, so it can only be taken on trust.
        names = {getattr(channel.reducer, "__name__", None) for channel in (self, other)}
        return self.reducer is other.reducer or "<lambda>" in names


class BinaryOperatorAggregate(Reducing):
    """`Annotated[T, reducer]`: calls `reducer(value, write)` for each write."""

    def apply(self, key: str, value: Any, writes: Sequence[Any]) -> Any:
        if value is ABSENT:
            value, writes = writes[0], writes[1:]
        overwritten = False
        for write in writes:
            replacement = overwrite_in(write)
            if replacement is not ABSENT:
                if overwritten:
                    raise _two_overwrites(key)
                value, overwritten = replacement, True
            elif not overwritten:
                value = self.reducer(value, write)
        return value


class DeltaChannel(Reducing):
    """Calls `reducer(value, writes)` once with all of the step's writes."""

    holds_messages = False

    def __init__(
        self, reducer: Callable[[Any, Any], Any], typ: Any = None, *, snapshot_frequency: int = 100
    ) -> None:
        super().__init__(list if typ is None else typ, reducer)
        self.snapshot_frequency = snapshot_frequency

    def apply(self, key: str, value: Any, writes: Sequence[Any]) -> Any:
        replacements = [found for found in map(overwrite_in, writes) if found is not ABSENT]
        if len(replacements) > 1:
            raise _two_overwrites(key)
        if replacements:
            return self.initial() if replacements[0] is None else copy.copy(replacements[0])
        return self.reducer(value, list(writes))


def overwrite_in(write: Any) -> Any:
    """The value inside any spelling of `Overwrite`, or `ABSENT` for an ordinary write."""
    if type(write) in (list, str, int):
        return ABSENT
    if isinstance(write, dict):
        if len(write) == 1 and _OVERWRITE in write:
            return write[_OVERWRITE]
        return write.get("value", ABSENT) if write.get("type") == _OVERWRITE else ABSENT
    return write.value if isinstance(write, interop.current().overwrites) else ABSENT


def with_overwritten(write: Any, value: Any) -> Any:
    """`write`, an `Overwrite` in any spelling, around another value."""
    if isinstance(write, dict):
        return {**write, _OVERWRITE if _OVERWRITE in write else "value": value}
    return type(write)(value)


def _two_overwrites(key: str) -> Exception:
    return interop.invalid_update(
        f"At key '{key}': two Overwrite values in one step, but it can receive only one."
    )
