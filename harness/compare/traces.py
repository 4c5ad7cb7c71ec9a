"""Where two traces part."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.compare import by_states, by_writes
from harness.compare.pairing import in_order_of
from harness.compare.points import Point, Points
from harness.compare.surplus import ExtraFields
from harness.formats.port import Port
from harness.formats.rules import Masks, Rule
from harness.formats.trace import Place, Trace
from harness.values.differences import MISSING, Difference, frozen_differences, not_comparable
from harness.values.frozen import Digests, Frozen
from harness.values.ids import canonical, ids_in
from harness.values.paths import Leaf, leaves


@dataclass(frozen=True)
class CompareOptions:
    """On which two traces are compared."""

    rules: Sequence[Rule] = ()
    kept_ids: Collection[str] = ()  # compared as they are written; all others are matched one to one
    port: Port = field(default_factory=Port)
    with_tokens: bool = True  # False against a live run


EXACT = CompareOptions()


@dataclass(frozen=True)
class Mismatch:
    place: Place
    part: str
    difference: Difference
    note: str | None = None
    values: tuple[Frozen, Frozen] = (None, None)  # that the difference lies in


class _Pair(NamedTuple):
    ours: Point
    theirs: Point


class Comparison:
    def __init__(self, expected: Trace, actual: Trace, terms: CompareOptions) -> None:
        self._masks = Masks(terms.rules)
        self._left, self._right = (self._prepared(side, terms) for side in _aligned(expected, actual, terms))
        self.digests = Digests()

    def first_mismatch(self) -> Mismatch | None:
        # The search is one pass over shared parts; only if it finds something is each point searched again.
        has_opaque = bool(not_comparable(_values(self._left)))
        for ours, theirs in self._pairs():
            if found := self._differences(ours, theirs) or (not_comparable(ours.value) if has_opaque else []):
                values = (
                    (ours.value, theirs.value) if ours.nature == theirs.nature != "shape" else (None, None)
                )
                return Mismatch(ours.place, ours.part, found[0], theirs.note or ours.note, values)
        return None

    def leaves(self) -> Iterator[tuple[Point, Leaf]]:
        """Every difference that no rule covers, for as long as the two runs take the same course."""
        for ours, theirs in self._pairs():
            if ours.nature == "shape" or (ours.part, ours.nature) != (theirs.part, theirs.nature):
                if self._differences(ours, theirs):
                    yield ours._replace(nature="shape"), Leaf((), ours.value, theirs.value)
                    return
            else:
                found = leaves(ours.value, theirs.value, self.digests)
                yield from ((ours, leaf) for leaf in found if not self._masks.tolerates(leaf))

    def _pairs(self) -> Iterator[_Pair]:
        return map(_Pair, self._left, self._right)

    def _differences(self, ours: Point, theirs: Point) -> list[Difference]:
        if ours.part != theirs.part:
            return [Difference("", ours.value, MISSING)]
        if self.digests.of(ours.value) == self.digests.of(theirs.value):
            return []
        if ours.part == "next" or (ours.part, ours.nature) == ("stream", "shape"):
            return [Difference("", ours.value, theirs.value)]  # whole lists of names read best
        if ours.nature not in ("state", "data") or not self._masks.has_tolerance:
            return frozen_differences(ours.value, theirs.value, self.digests)
        unequal = list(leaves(ours.value, theirs.value, self.digests))
        close = [(leaf.left, leaf.right) for leaf in unequal if self._masks.tolerates(leaf)]
        if close and len(close) == len(unequal):
            return []
        found = frozen_differences(ours.value, theirs.value, self.digests)
        return sorted(found, key=lambda difference: (difference.left, difference.right) in close)

    def _prepared(self, sequence: list[Point], terms: CompareOptions) -> list[Point]:
        masks = self._masks
        is_data = [point.nature in ("state", "data") for point in sequence]
        values = [
            masks.arranged(p.value) if data else p.value for p, data in zip(sequence, is_data, strict=True)
        ]
        masking = {"state": masks.masked, "data": masks.masked, "error": masks.masked_error}
        return [
            point._replace(value=masking[point.nature](value) if point.nature in masking else value)
            for point, value in zip(sequence, canonical(values, terms.kept_ids), strict=True)
        ]


def ids_of(trace: Trace) -> set[str]:
    return set(ids_in(_values(Points(trace).all())))


def _aligned(expected: Trace, actual: Trace, terms: CompareOptions) -> tuple[list[Point], list[Point]]:
    left, right = _lined_up(expected, actual, terms)
    return left, ExtraFields(actual, terms.port).removed(left, right)


def _lined_up(expected: Trace, actual: Trace, terms: CompareOptions) -> tuple[list[Point], list[Point]]:
    port = terms.port
    if by_states.is_hand_written(actual) and not by_states.is_hand_written(expected):
        return by_states.aligned(expected, actual, port)
    if port.compare == "writes":
        return by_writes.aligned(expected, actual, port)
    actual = in_order_of(expected, port.in_original_nodes(actual), is_renamed=bool(port.nodes))
    left, right = (
        [
            point
            for point in Points(trace, with_tokens=terms.with_tokens, is_renamed=bool(port.nodes)).all()
            if _is_settled(point, expected)
        ]
        for trace in (expected, actual)
    )
    if port.fields:
        right = [
            p._replace(value=port.in_original_fields(p.value)) if p.nature == "state" else p for p in right
        ]
    return left, right


def _is_settled(point: Point, expected: Trace) -> bool:
    """Of a task that was cut short, only the input and the error are compared."""
    address = point.place.address
    if point.part in ("emits", "store"):
        return not expected.is_cut_short(point.place)
    # A task's own points lie one index below it, and those of the graphs that it calls lie deeper.
    return not expected.is_cut_short(Place(address[:-2]))


def _values(sequence: list[Point]) -> list[Frozen]:
    return [point.value for point in sequence]
