"""A freezer that does not read again what has not changed since it last did.

A state is frozen at every step and is mostly the same each time. So the items of a long list or dict, and
each field of the state, are remembered in slices. A slice holds the items themselves, their frozen forms,
and a `MutationGuard` over every mutable object that freezing read. It is used again if the very same items
stand in a row and the guard holds. An item that no guard can watch ends its slice, and is frozen every time.

The results are those of the plain `Freezer`. A stale one would hide a fault, so tests hold the two equal.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Any

from harness.values import inspection
from harness.values.freezer import COSTLY, FreezePass, Freezer, Items, mark
from harness.values.frozen import DEEPEST, Frozen, are_identical
from harness.values.mutation_guard import MutationGuard
from harness.values.tables import Bulk

_SCALARS = {type(None), bool, int, float, str}
_MANY_ITEMS, _MANY_ENTRIES = 8, 32  # a shorter list or dict is not worth a guard of its own
_SLICE_WEIGHT = 32  # objects that one guard covers, and so are frozen again if one of them changes
_SCALAR_WEIGHT = 1 / 64
_MOST_WATCHED = 3_000_000  # references, or some 70,000 messages; a guard keeps what it watches alive


@dataclass
class _CachedSlice:
    """Consecutive items of a list. Once remembered it does not change, so threads can share it."""

    guard: MutationGuard = field(default_factory=MutationGuard)
    values: list[Any] = field(default_factory=list)
    frozen: list[Frozen] = field(default_factory=list)
    marks: list[Hashable] = field(default_factory=list)
    weight: float = 0
    height: int = 0
    work: int = 0

    def copy(self) -> _CachedSlice:
        lists = self.values.copy(), self.frozen.copy(), self.marks.copy()
        return _CachedSlice(self.guard.copy(), *lists, self.weight, self.height, self.work)

    def size(self) -> int:
        return sum(self.guard.extent()) + len(self.values)


class CachingFreezer(Freezer):
    def __init__(self) -> None:
        super().__init__()
        self.slices: dict[int, _CachedSlice] = {}  # by the identity of the first item
        self._watched = 0

    def remember(self, cached: _CachedSlice) -> None:
        replaced = self.slices.get(id(cached.values[0]))
        self._watched += cached.size() - (replaced.size() if replaced else 0)
        if self._watched > _MOST_WATCHED:
            self.slices, self._watched = {}, cached.size()
        self.slices[id(cached.values[0])] = cached

    def _new_pass(self) -> FreezePass:
        return _CachingPass(self)


class _CachingPass(FreezePass):
    def __init__(self, cache: CachingFreezer) -> None:
        super().__init__(cache)
        self._cache = cache
        self._checked: set[MutationGuard] = set()
        # About the part in hand:
        self._guard: MutationGuard | None = None
        self._is_watched = True

    def _about_to_read(self, value: Any) -> None:
        # Watched before it is read, so that a change in between counts as one.
        if self._guard is not None and self._is_watched:
            self._is_watched = inspection.watch(value, self._guard)

    def _left_unread(self) -> None:
        self._is_watched = False

    def _bulk(self, bulk: Bulk, depth: int) -> Frozen:
        guard, self._guard = self._guard, None  # what it unpacks to is new, and nothing else can change it
        try:
            return super()._bulk(bulk, depth)
        finally:
            self._guard = guard

    def _items(self, values: list[Any], depth: int, *, is_dict: bool, is_retraced: bool) -> Items:
        is_state = is_dict and depth == 1
        if len(values) >= (_MANY_ENTRIES if is_dict else _MANY_ITEMS) and not is_retraced and not is_state:
            return self._in_slices(values, depth)
        freeze = self._by_itself if is_state else self.freeze
        frozen = [freeze(value, depth) for value in values]
        return frozen, list(map(mark, frozen))

    def _by_itself(self, value: Any, depth: int) -> Frozen:
        """The fields of a state change independently, so they share no guard."""
        return self.freeze(value, depth) if type(value) in _SCALARS else self._in_slices([value], depth)[0][0]

    def _in_slices(self, values: list[Any], depth: int) -> Items:
        outer, is_watched, lowest = self._guard, self._is_watched, self._lowest
        frozen: list[Frozen] = []
        marks: list[Hashable] = []
        try:
            while len(frozen) < len(values):
                cached = self._remembered(values, len(frozen), depth) or _CachedSlice()
                self._work += cached.work
                cached, unwatched = self._extended(cached, values, len(frozen), depth)
                if outer is not None:
                    outer.rests_on.append(cached.guard)
                frozen += cached.frozen
                marks += cached.marks
                lowest = max(lowest, depth + cached.height)
                for item in unwatched:
                    frozen.append(item)
                    marks.append(mark(item))
                    is_watched, lowest = False, max(lowest, self._lowest)
        finally:
            self._guard, self._is_watched, self._lowest = outer, is_watched, lowest
        return frozen, marks

    def _remembered(self, values: list[Any], start: int, depth: int) -> _CachedSlice | None:
        cached = self._cache.slices.get(id(values[start]))
        if (
            cached is not None
            and depth + cached.height <= DEEPEST
            and are_identical(values[start : start + len(cached.values)], cached.values)
            and cached.guard.holds(self._checked)
        ):
            return cached
        return None

    def _extended(
        self, known: _CachedSlice, values: list[Any], start: int, depth: int
    ) -> tuple[_CachedSlice, list[Frozen]]:
        """`known` with the items that follow it, and then the one that ended it if none can watch that."""
        cached, unwatched = known, []
        for position in range(start + len(known.values), len(values)):
            value = values[position]
            is_scalar = type(value) in _SCALARS
            if cached.weight >= _SLICE_WEIGHT or (
                cached.values and not is_scalar and self._remembered(values, position, depth)
            ):
                break
            cached = known.copy() if cached is known else cached
            extent, work = [] if is_scalar else cached.guard.extent(), self._work
            self._guard, self._is_watched, self._lowest = cached.guard, True, depth
            frozen = self.freeze(value, depth)
            if not self._is_watched:
                cached.guard.cut_back(extent or cached.guard.extent())
                unwatched.append(frozen)
                break
            cached.values.append(value)
            cached.frozen.append(frozen)
            cached.marks.append(mark(frozen))
            cached.weight += _SCALAR_WEIGHT if is_scalar else 1 + (self._work - work) / COSTLY
            cached.height = max(cached.height, self._lowest - depth)
            cached.work += self._work - work
        if len(cached.values) > len(known.values) and (len(cached.values) > 1 or cached.work > COSTLY):
            self._cache.remember(cached)
        return cached, unwatched
