"""Turning any value into JSON data that later mutation cannot reach.

Freezing never raises and never consumes its input. What it cannot see all of becomes an `opaque`
node, which no comparison counts as equal.

A state is frozen at every step and is mostly the same each time. So equal parts come out as one
object, and a long list is remembered in stretches, each with a witness that its items are unchanged.
"""

from __future__ import annotations

import math
from collections.abc import Hashable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from harness.values import parts
from harness.values.frozen import DEEPEST, TAG, Digests, Frozen, are_identical, class_of
from harness.values.tables import Bulk
from harness.values.witness import MutationGuard

_QUESTIONS = "__interrupt__"
_LONGEST_INT_BITS = 4096  # well under the 4,300 digits that Python will print
_SCALARS = {type(None), bool, int, float, str}

_LONG_TEXT = 200
_MANY_ITEMS, _MANY_ENTRIES = 8, 32  # a shorter list or dict is not worth a witness of its own
_STRETCH = 32  # objects that one witness covers, and so are frozen again if one of them changes
_SCALAR_WEIGHT = 1 / 64
_MOST_WATCHED = 3_000_000  # references, or some 70,000 messages; a witness keeps what it watches alive
_COSTLY = 64  # about as many lists and dicts; a smaller part is frozen again where it occurs again
# A part inside a cycle is frozen once for each path to it, and a dense web has countless paths.
_MOST_RETRACED = 100_000  # items


@dataclass
class _CachedSlice:
    """Consecutive items of a list. Once remembered it does not change, so threads can share it."""

    witness: MutationGuard = field(default_factory=MutationGuard)
    values: list[Any] = field(default_factory=list)
    frozen: list[Frozen] = field(default_factory=list)
    marks: list[Hashable] = field(default_factory=list)
    weight: float = 0
    height: int = 0
    work: int = 0

    def copy(self) -> _CachedSlice:
        lists = self.values.copy(), self.frozen.copy(), self.marks.copy()
        return _CachedSlice(self.witness.copy(), *lists, self.weight, self.height, self.work)

    def size(self) -> int:
        return sum(self.witness.extent()) + len(self.values)


class Freezer:
    """Freezes values, and shares between its results what they have in common."""

    def __init__(self) -> None:
        self.by_content: dict[Hashable, Frozen] = {}
        self.stretches: dict[int, _CachedSlice] = {}  # by the identity of the first item
        self._watched = 0

    def freeze(self, value: Any) -> Frozen:
        try:
            return _Pass(self).freeze(value, 0)
        except RecursionError:  # the app's own stack was nearly full
            return _opaque(value, "the call stack is too deep")

    def remember(self, stretch: _CachedSlice) -> None:
        replaced = self.stretches.get(id(stretch.values[0]))
        self._watched += stretch.size() - (replaced.size() if replaced else 0)
        if self._watched > _MOST_WATCHED:
            self.stretches, self._watched = {}, stretch.size()
        self.stretches[id(stretch.values[0])] = stretch


_FREEZER = Freezer()


def freeze(value: Any) -> Frozen:
    """The result shares its parts with earlier ones, and they are kept until the process ends."""
    return _FREEZER.freeze(value)


@contextmanager
def forgetting() -> Iterator[None]:
    """What is frozen meanwhile, and the objects behind it, are not kept after the block."""
    global _FREEZER
    kept, _FREEZER = _FREEZER, Freezer()
    try:
        yield
    finally:
        _FREEZER = kept


def _opaque(value: Any, reason: str) -> Frozen:
    return {TAG: "opaque", "type": type(value).__name__, "reason": reason}


def _mark(frozen: Frozen) -> Hashable:
    """Equal for equal parts, given that equal lists and dicts are already one object."""
    kind = type(frozen)
    if kind is str:
        return frozen  # type: ignore[no-any-return]
    return id(frozen) if kind is dict or kind is list else (repr(frozen),)


class _TooManyPaths(Exception):
    """Gives up the outermost object on the way, such as a client, or else the field of the whole."""

    def __init__(self, way: list[Any]) -> None:
        super().__init__("too many paths lead through its cycles or its deepest parts")
        objects = (depth for depth, part in enumerate(way) if depth and type(part) not in (dict, list, tuple))
        self.depth = next(objects, 1)


class _Finished(NamedTuple):
    value: Any  # held, so that its id cannot pass to another object
    frozen: Frozen
    height: int


class _Pass:
    """One call of `freeze`. A `depth` counts the lists and dicts around a part in the result."""

    def __init__(self, freezer: Freezer) -> None:
        self._freezer = freezer
        self._shared = freezer.by_content.setdefault
        self._ancestors: dict[int, int] = {}  # their depths
        self._way: list[Any] = []  # the ancestors themselves
        self._finished: dict[int, _Finished] = {}
        self._unfinished: dict[int, Any] = {}  # what these come to depends on the way to them
        self._retraced = 0
        self._checked: set[MutationGuard] = set()
        self._digests = Digests()
        self._work = 0
        # About the part in hand:
        self._witness: MutationGuard | None = None
        self._is_watched = True
        self._lowest = 0  # the greatest depth in it
        self._highest = DEEPEST + 1  # the least depth that it refers back to

    def freeze(self, value: Any, depth: int) -> Frozen:
        kind = type(value)
        if kind is str:
            return value if len(value) < _LONG_TEXT else self._shared(value, value)
        if (
            value is None
            or kind is bool
            or (kind is float and math.isfinite(value))
            or (kind is int and value.bit_length() < _LONGEST_INT_BITS)
        ):
            return value
        identity = id(value)
        if (known := self._known(value, identity, depth)) is not None:
            self._is_watched = False
            return known
        lowest, highest, work = self._lowest, self._highest, self._work
        self._ancestors[identity], self._lowest, self._highest = depth, depth + 1, depth
        self._way.append(value)
        self._work += 1
        try:
            frozen = self._compound(value, depth)
        except Exception as error:  # the value's own code ran, and may raise anything
            if isinstance(error, RecursionError) or (
                isinstance(error, _TooManyPaths) and depth > error.depth
            ):
                raise
            frozen, self._is_watched = self._leaf(_opaque(value, str(error))), False
        finally:
            del self._ancestors[identity], self._way[-1]
        if self._highest < depth:
            self._unfinished[identity] = value
        elif self._work - work > _COSTLY:
            self._finished[identity] = _Finished(value, frozen, self._lowest - depth)
        self._lowest, self._highest = max(lowest, self._lowest), min(highest, self._highest)
        return frozen

    def _known(self, value: Any, identity: int, depth: int) -> Frozen:
        """What stands for a part that is not to be taken apart, or not again."""
        if identity in self._ancestors:
            self._highest = min(self._highest, self._ancestors[identity])
            return self._leaf({TAG: "cycle", "levels_up": depth - self._ancestors[identity]})
        if (finished := self._finished.get(identity)) and depth + finished.height <= DEEPEST:
            self._lowest = max(self._lowest, depth + finished.height)
            return finished.frozen
        if depth < DEEPEST:
            return None
        self._highest = -1
        return self._leaf(_opaque(value, f"it lies more than {DEEPEST} levels deep"))

    def _compound(self, value: Any, depth: int) -> Frozen:
        # Watched before it is read, so that a change in between counts as one.
        if self._witness is not None and self._is_watched:
            self._is_watched = parts.watch(value, self._witness)
        if type(value) is bytes and len(value) >= _LONG_TEXT:
            return self._bulk(Bulk(value, lambda: parts.take_apart(value)), depth)
        if type(value) is Bulk:
            return self._bulk(value, depth)
        held = value if type(value) in (list, parts.Unordered) else parts.take_apart(value)
        if is_retraced := bool(self._unfinished) and id(value) in self._unfinished:
            self._retraced += len(held)
            if self._retraced > _MOST_RETRACED:
                raise _TooManyPaths(self._way)
        return self._holder(held, depth, may_be_known=not is_retraced)

    def _bulk(self, bulk: Bulk, depth: int) -> Frozen:
        key = (Bulk, depth, bulk.content)
        if (known := self._freezer.by_content.get(key)) is None:
            witness, self._witness = self._witness, None
            try:
                known = self._shared(key, (self._holder(bulk.unpack(), depth), self._lowest))
            finally:
                self._witness = witness
        frozen, self._lowest = known
        return frozen

    def _holder(
        self, held: parts.Parts | list[Any] | str, depth: int, *, may_be_known: bool = True
    ) -> Frozen:
        if isinstance(held, str):
            return held
        values = list(held.values() if isinstance(held, dict) else held)
        self._work += len(values) // _MANY_ITEMS
        is_state = depth == 0 and isinstance(held, dict)
        is_long = len(values) >= (_MANY_ENTRIES if isinstance(held, dict) else _MANY_ITEMS)
        if is_long and may_be_known and not is_state:
            frozen, marks = self._in_stretches(values, depth + 1)
        else:
            freeze = self._by_itself if is_state else self.freeze
            frozen = [freeze(value, depth + 1) for value in values]
            marks = list(map(_mark, frozen))
        if type(held) is parts.Unordered:
            frozen.sort(key=lambda item: self._digests.measure(item).mark)
            return self._list(frozen)
        if isinstance(held, list):
            return self._shared((list, *marks), frozen)
        fields = dict(zip(held, frozen, strict=True))
        if _are_questions(fields.get(_QUESTIONS)):  # parallel tasks pause in any order
            asked = sorted(fields[_QUESTIONS], key=lambda one: self._digests.measure(one.get("value")).mark)
            return self._leaf(fields | {_QUESTIONS: self._list(asked)})
        return self._shared((dict, *held, *marks), fields)

    def _by_itself(self, value: Any, depth: int) -> Frozen:
        """The fields of a state change independently, so they share no witness."""
        return (
            self.freeze(value, depth) if type(value) in _SCALARS else self._in_stretches([value], depth)[0][0]
        )

    def _list(self, frozen: list[Frozen]) -> Frozen:
        return self._shared((list, *map(_mark, frozen)), frozen)

    def _leaf(self, fields: dict[str, Frozen]) -> Frozen:
        return self._shared((dict, *fields, *map(_mark, fields.values())), fields)

    def _in_stretches(self, values: list[Any], depth: int) -> tuple[list[Frozen], list[Hashable]]:
        outer, is_watched, lowest = self._witness, self._is_watched, self._lowest
        frozen: list[Frozen] = []
        marks: list[Hashable] = []
        try:
            while len(frozen) < len(values):
                stretch = self._remembered(values, len(frozen), depth) or _CachedSlice()
                self._work += stretch.work
                stretch, unwatched = self._extended(stretch, values, len(frozen), depth)
                if outer is not None:
                    outer.rests_on.append(stretch.witness)
                frozen += stretch.frozen
                marks += stretch.marks
                lowest = max(lowest, depth + stretch.height)
                for item in unwatched:
                    frozen.append(item)
                    marks.append(_mark(item))
                    is_watched, lowest = False, max(lowest, self._lowest)
        finally:
            self._witness, self._is_watched, self._lowest = outer, is_watched, lowest
        return frozen, marks

    def _remembered(self, values: list[Any], start: int, depth: int) -> _CachedSlice | None:
        stretch = self._freezer.stretches.get(id(values[start]))
        if (
            stretch is not None
            and depth + stretch.height <= DEEPEST
            and are_identical(values[start : start + len(stretch.values)], stretch.values)
            and stretch.witness.holds(self._checked)
        ):
            return stretch
        return None

    def _extended(
        self, known: _CachedSlice, values: list[Any], start: int, depth: int
    ) -> tuple[_CachedSlice, list[Frozen]]:
        """`known` with the items that follow it, and then the one that ended it if none can watch that."""
        stretch, unwatched = known, []
        for position in range(start + len(known.values), len(values)):
            value = values[position]
            is_scalar = type(value) in _SCALARS
            if stretch.weight >= _STRETCH or (
                stretch.values and not is_scalar and self._remembered(values, position, depth)
            ):
                break
            stretch = known.copy() if stretch is known else stretch
            extent, work = [] if is_scalar else stretch.witness.extent(), self._work
            self._witness, self._is_watched, self._lowest = stretch.witness, True, depth
            frozen = self.freeze(value, depth)
            if not self._is_watched:
                stretch.witness.cut_back(extent or stretch.witness.extent())
                unwatched.append(frozen)
                break
            stretch.values.append(value)
            stretch.frozen.append(frozen)
            stretch.marks.append(_mark(frozen))
            stretch.weight += _SCALAR_WEIGHT if is_scalar else 1 + (self._work - work) / _COSTLY
            stretch.height = max(stretch.height, self._lowest - depth)
            stretch.work += self._work - work
        if len(stretch.values) > len(known.values) and (len(stretch.values) > 1 or stretch.work > _COSTLY):
            self._freezer.remember(stretch)
        return stretch, unwatched


def _are_questions(frozen: Frozen) -> bool:
    return isinstance(frozen, list) and all(
        isinstance(item, dict) and TAG in item and class_of(item) == "Interrupt" for item in frozen
    )
