"""Finding two things that the original is sure to do one after the other, and a candidate is not.

Each run has a graph of moments (see `capture/order/moments.py`), in which its calls and graph runs have their
spans. From it, each of them gets the set of those that end before it begins, as the bits of a number. What is
in that set for every run of the original, by sure links alone, has to be in the candidate's. So a port fails
if it merely stops waiting, even when the two things happen to come in the right order.

Two races of an app's own move a call without any link showing it, and are allowed for:

- Equal calls get each other's answers. It is enough that as many of them come first.
- Siblings share work, from a list or through a cache, so another one of them makes the call.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from harness.formats.trace import Place, Span


class Deed(NamedTuple):
    """A call or a graph's run, as one run of the app did it."""

    span: Span
    place: Place

    @property
    def doer(self) -> Hashable:
        return self.place.task, *self.span.spawn_path


@dataclass(frozen=True)
class Timeline:
    """One run of the app. A deed has the same number in each."""

    moments: Sequence[Sequence[int]]
    deeds: Mapping[int, Deed]

    def earlier(self, *, is_sure: bool) -> dict[int, int]:
        """For each deed, those that end before it begins."""
        ended = [0] * (len(self.moments) + 1)
        deeds = {number: deed for number, deed in self.deeds.items() if 0 < deed.span.begin < len(ended)}
        for number, deed in deeds.items():
            if 0 < deed.span.end < len(ended):
                ended[deed.span.end] |= 1 << number
        for moment, links in enumerate(self.moments, 1):
            for link in links:
                if (link > 0 or not is_sure) and abs(link) < moment:
                    ended[moment] |= ended[abs(link)]
        return {number: ended[deed.span.begin] & ~(1 << number) for number, deed in deeds.items()}


class Overtaking(NamedTuple):
    """`second` does not wait for `first`."""

    first: int
    second: int
    is_swapped: bool  # it is even sure to come before it


def overtakings(
    originals: Sequence[Timeline],
    candidate: Timeline,
    likeness: Callable[[int], Hashable],
    *,
    is_same_app: bool,
    is_restructured: bool,
) -> Iterator[Overtaking]:
    """`likeness` is equal for equal deeds. A restructured port is held only to the order within a task."""
    relations = [original.earlier(is_sure=True) for original in originals]
    actual, deeds = candidate.earlier(is_sure=False), originals[0].deeds
    shared = sorted(set(actual).intersection(*relations))
    everything = _as_bits(shared)
    expected = {
        number: functools.reduce(operator.and_, (one[number] for one in relations), everything)
        for number in shared
    }
    if is_restructured:
        tasks = _grouped(shared, lambda number: _outermost_task(deeds[number].place))
        expected = {number: expected[number] & tasks[number] for number in shared}
    if not any(expected[number] & ~actual[number] for number in shared):
        return

    alike = _grouped(shared, likeness)
    moved = {
        number
        for number in shared
        if _is_done_by_a_sibling(number, originals, relations, candidate.deeds[number], is_same_app)
    }

    @functools.cache
    def has_as_many(firsts: int, seconds: int) -> bool:
        wanted, found = (
            sorted((side[second] & firsts).bit_count() for second in _numbers(seconds))
            for side in (expected, actual)
        )
        return all(map(operator.le, wanted, found))

    def is_shared_work(first: int, second: int) -> bool:
        if not moved & {first, second}:
            return False
        if is_same_app or all(deeds[n].place.node == candidate.deeds[n].place.node for n in (first, second)):
            return True
        # Another node may fill a cache first. It may not take over what had to wait.
        return second not in moved and candidate.deeds[first].span.end < candidate.deeds[second].span.begin

    for second in sorted(shared, key=lambda number: deeds[number].span.begin):
        for first in reversed(list(_numbers(expected[second] & ~actual[second]))):
            if not (is_shared_work(first, second) or has_as_many(alike[first], alike[second])):
                yield Overtaking(first, second, bool(actual[first] >> second & 1))


def _is_done_by_a_sibling(
    number: int, originals: Sequence[Timeline], relations: list[dict[int, int]], now: Deed, is_same_app: bool
) -> bool:
    """Whether the candidate's doer is one that runs beside the original's."""
    for original, earlier in zip(originals, relations, strict=True):
        was = original.deeds[number]
        if was.doer == now.doer:
            continue
        if was.place.task != now.place.task:
            there, here = was.place.address, now.place.address
            levels = (level for level, (a, b) in enumerate(zip(there, here, strict=False)) if a != b)
            if next(levels, 0) % 3 == 2:  # two tasks of one step
                return True
        elif was.span.spawn_path and now.span.spawn_path:
            others = (other for other in earlier if original.deeds[other].doer == now.doer)
            are_ordered = [bool(earlier[number] >> one & 1 or earlier[one] >> number & 1) for one in others]
            # A worker may have got nothing to do. In a port, it is as likely to be a new one.
            if not any(are_ordered) and (are_ordered or is_same_app):
                return True
    return False


def _outermost_task(place: Place) -> Hashable:
    return tuple(place.address[:3]) if place.task else None


def _grouped(numbers: list[int], key: Callable[[int], Hashable]) -> dict[int, int]:
    """For each number, all that have its key."""
    keys, groups = {number: key(number) for number in numbers}, dict[Hashable, int]()
    for number, one in keys.items():
        groups[one] = groups.get(one, 0) | 1 << number
    return {number: groups[one] for number, one in keys.items()}


def _as_bits(numbers: list[int]) -> int:
    return sum(1 << number for number in numbers)


def _numbers(bits: int) -> Iterator[int]:
    while bits:
        yield (lowest := bits & -bits).bit_length() - 1
        bits ^= lowest
