"""The plain freezer, which turns any value into JSON data that later mutation cannot reach.

Freezing never raises and never consumes its input. What it cannot see all of becomes an `opaque` node, which
no comparison counts as equal. `inspection` takes each object apart one level deep, and this module recurses.

Equal parts come out as one object. A part that refers back to an ancestor becomes a `cycle` node. A costly
part that occurs again is not frozen again, unless it lies in a cycle, where the way to it shapes it.

Every call reads the whole value. `freeze_cache` saves that work, and must give the same results.
"""

from __future__ import annotations

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

from harness.values import inspection
from harness.values.frozen import DEEPEST, TAG, Digests, Frozen, GrowingLists, class_of
from harness.values.tables import Bulk

_INTERRUPTS = "__interrupt__"
_LONGEST_INT_BITS = 4096  # well under the 4,300 digits that Python will print
_LONG_TEXT = 200
_ITEMS_IN_ONE_UNIT = 8  # of work, where a list or a dict itself is one unit
COSTLY = 64  # units of work; a smaller part is frozen again where it occurs again
# A part inside a cycle is frozen once for each path to it, and a dense web has countless paths.
_MOST_RETRACED = 100_000  # items

Items = tuple[list[Frozen], list[Hashable]]  # frozen, and the `mark` of each


class Freezer:
    """Freezes values, and shares between its results what they have in common."""

    def __init__(self) -> None:
        self.by_content: dict[Hashable, Frozen] = {}
        self._searched: dict[int, tuple[Frozen, bool]] = {}
        self._lists: GrowingLists[bool] = GrowingLists()

    def has_opaque(self, frozen: Frozen) -> bool:
        """Whether some part of a result could not be read. Each part is searched once."""
        if not isinstance(frozen, dict | list):
            return False
        if id(frozen) not in self._searched:
            if isinstance(frozen, list):
                found = any(self._lists.map(self.has_opaque, frozen))
            else:
                found = frozen.get(TAG) == "opaque" or any(map(self.has_opaque, frozen.values()))
            self._searched[id(frozen)] = frozen, found
        return self._searched[id(frozen)][1]

    def freeze(self, value: Any) -> Frozen:
        try:
            return self._new_pass().freeze(value, 0)
        except RecursionError:  # the app's own stack was nearly full
            return _opaque(value, "the call stack is too deep")

    def _new_pass(self) -> FreezePass:
        return FreezePass(self)


def _opaque(value: Any, reason: str) -> Frozen:
    return {TAG: "opaque", "type": type(value).__name__, "reason": reason}


def mark(frozen: Frozen) -> Hashable:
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


class FreezePass:
    """One call of `freeze`. A `depth` counts the lists and dicts around a part in the result."""

    def __init__(self, freezer: Freezer) -> None:
        self._freezer = freezer
        self._shared = freezer.by_content.setdefault
        self._ancestors: dict[int, int] = {}  # their depths
        self._way: list[Any] = []  # the ancestors themselves
        self._finished: dict[int, _Finished] = {}
        self._unfinished: dict[int, Any] = {}  # what these come to depends on the way to them
        self._retraced = 0
        self._digests = Digests()
        self._work = 0
        # About the part in hand:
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
            self._left_unread()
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
            frozen = self._leaf(_opaque(value, str(error)))
            self._left_unread()
        finally:
            del self._ancestors[identity], self._way[-1]
        if self._highest < depth:
            self._unfinished[identity] = value
        elif self._work - work > COSTLY:
            self._finished[identity] = _Finished(value, frozen, self._lowest - depth)
        self._lowest, self._highest = max(lowest, self._lowest), min(highest, self._highest)
        return frozen

    def _about_to_read(self, value: Any) -> None:
        """For a cache: `value` is taken apart next."""

    def _left_unread(self) -> None:
        """For a cache: a part got its frozen form without being read in full."""

    def _items(self, values: list[Any], depth: int, *, is_dict: bool, is_retraced: bool) -> Items:
        """The items of a list, or the values of a dict. `depth` is their own."""
        frozen = [self.freeze(value, depth) for value in values]
        return frozen, list(map(mark, frozen))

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
        self._about_to_read(value)
        if type(value) is bytes and len(value) >= _LONG_TEXT:
            return self._bulk(Bulk(value, lambda: inspection.take_apart(value)), depth)
        if type(value) is Bulk:
            return self._bulk(value, depth)
        held = value if type(value) in (list, inspection.Unordered) else inspection.take_apart(value)
        if is_retraced := bool(self._unfinished) and id(value) in self._unfinished:
            self._retraced += len(held)
            if self._retraced > _MOST_RETRACED:
                raise _TooManyPaths(self._way)
        return self._holder(held, depth, is_retraced=is_retraced)

    def _bulk(self, bulk: Bulk, depth: int) -> Frozen:
        key = (Bulk, depth, bulk.content)
        if (known := self._freezer.by_content.get(key)) is None:
            known = self._shared(key, (self._holder(bulk.unpack(), depth), self._lowest))
        frozen, self._lowest = known
        return frozen

    def _holder(
        self, held: inspection.Parts | list[Any] | str, depth: int, *, is_retraced: bool = False
    ) -> Frozen:
        if isinstance(held, str):
            return held
        values = list(held.values() if isinstance(held, dict) else held)
        self._work += len(values) // _ITEMS_IN_ONE_UNIT
        frozen, marks = self._items(
            values, depth + 1, is_dict=isinstance(held, dict), is_retraced=is_retraced
        )
        if type(held) is inspection.Unordered:
            frozen.sort(key=lambda item: self._digests.measure(item).mark)
            return self._list(frozen)
        if isinstance(held, list):
            return self._shared((list, *marks), frozen)
        fields = dict(zip(held, frozen, strict=True))
        if _are_interrupts(fields.get(_INTERRUPTS)):  # parallel tasks pause in any order
            interrupts = sorted(
                fields[_INTERRUPTS], key=lambda one: self._digests.measure(one.get("value")).mark
            )
            return self._leaf(fields | {_INTERRUPTS: self._list(interrupts)})
        return self._shared((dict, *held, *marks), fields)

    def _list(self, frozen: list[Frozen]) -> Frozen:
        return self._shared((list, *map(mark, frozen)), frozen)

    def _leaf(self, fields: dict[str, Frozen]) -> Frozen:
        return self._shared((dict, *fields, *map(mark, fields.values())), fields)


def _are_interrupts(frozen: Frozen) -> bool:
    return isinstance(frozen, list) and all(
        isinstance(item, dict) and TAG in item and class_of(item) == "Interrupt" for item in frozen
    )
