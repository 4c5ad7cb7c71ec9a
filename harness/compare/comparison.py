"""Comparing two traces.

Each trace becomes a flat list of points (`points.py`), and the two lists are aligned so that equal positions
hold the same thing: step by step, or by writes for a restructured port, or by states for an Agno Workflow.
Generated ids are then numbered in order of appearance, and the scenario's rules mask what they cover. The
first pair of points whose digests differ is the mismatch.
"""

from __future__ import annotations

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field

from harness.compare import by_states, by_writes, workflow_forms
from harness.compare.extra_fields import ExtraFields, without_bookkeeping
from harness.compare.normalisation import with_checkpoints_named
from harness.compare.pairing import in_order_of
from harness.compare.points import Point, Points, with_parents_renumbered
from harness.formats.port import Port
from harness.formats.rules import Masks, Rule
from harness.formats.trace import Place, Trace
from harness.formats.workflow_trace import is_hand_written
from harness.values.differences import MISSING, Difference, frozen_differences, not_comparable
from harness.values.frozen import Digests, Frozen
from harness.values.ids import canonical, ids_in
from harness.values.paths import Leaf, leaves


@dataclass(frozen=True)
class CompareOptions:
    """What a comparison allows to differ."""

    rules: Sequence[Rule] = ()
    kept_ids: Collection[str] = ()  # compared as they are written; all others are matched one to one
    port: Port = field(default_factory=Port)
    without_modes: tuple[str, ...] = ()  # of streams; a live run and a replay differ in some


EXACT = CompareOptions()


@dataclass(frozen=True)
class Mismatch:
    """The first point at which two traces differ."""

    place: Place
    part: str
    difference: Difference
    note: str | None = None
    values: tuple[Frozen, Frozen] = (None, None)  # that the difference lies in


class Comparison:
    """Two traces, aligned and masked."""

    def __init__(self, expected: Trace, actual: Trace, options: CompareOptions) -> None:
        self._masks = Masks(options.rules)
        self._left, self._right = (
            self._prepared(side, options) for side in aligned(expected, actual, options)
        )
        self.digests = Digests()

    def first_mismatch(self) -> Mismatch | None:
        # The search is one pass over shared parts; only if it finds something is each point searched again.
        has_opaque = bool(not_comparable(_values(self._left)))
        for left, right in self._pairs():
            if found := self._differences(left, right) or (not_comparable(left.value) if has_opaque else []):
                values = (left.value, right.value) if left.nature == right.nature != "shape" else (None, None)
                return Mismatch(left.place, left.part, found[0], right.note or left.note, values)
        return None

    def leaves(self) -> Iterator[tuple[Point, Leaf]]:
        """Every difference that no rule covers, for as long as the two runs take the same course."""
        for left, right in self._pairs():
            if left.nature == "shape" or (left.part, left.nature) != (right.part, right.nature):
                if self._differences(left, right):
                    yield left._replace(nature="shape"), Leaf((), left.value, right.value)
                    return
            else:
                found = leaves(left.value, right.value, self.digests)
                yield from ((left, leaf) for leaf in found if not self._masks.tolerates(leaf))

    def _pairs(self) -> Iterator[tuple[Point, Point]]:
        return zip(self._left, self._right, strict=False)

    def _differences(self, left: Point, right: Point) -> list[Difference]:
        if left.part != right.part:
            return [Difference("", left.value, MISSING)]
        if self.digests.of(left.value) == self.digests.of(right.value):
            return []
        if left.part == "next" or (left.part, left.nature) == ("stream", "shape"):
            return [Difference("", left.value, right.value)]  # whole lists of names read best
        if left.nature not in ("state", "data") or not self._masks.has_tolerance:
            return frozen_differences(left.value, right.value, self.digests)
        unequal = list(leaves(left.value, right.value, self.digests))
        close = [(leaf.left, leaf.right) for leaf in unequal if self._masks.tolerates(leaf)]
        if close and len(close) == len(unequal):
            return []
        found = frozen_differences(left.value, right.value, self.digests)
        return sorted(found, key=lambda difference: (difference.left, difference.right) in close)

    def _prepared(self, sequence: list[Point], options: CompareOptions) -> list[Point]:
        masks = self._masks
        is_data = [point.nature in ("state", "data") for point in sequence]
        values = [
            masks.arranged(p.value) if data else p.value for p, data in zip(sequence, is_data, strict=True)
        ]
        masking = {"state": masks.masked, "data": masks.masked, "error": masks.masked_error}
        return [
            point._replace(value=masking[point.nature](value) if point.nature in masking else value)
            for point, value in zip(sequence, canonical(values, options.kept_ids), strict=True)
        ]


def ids_of(trace: Trace) -> set[str]:
    return set(ids_in(_values(Points(trace).all())))


def aligned(expected: Trace, actual: Trace, options: CompareOptions) -> tuple[list[Point], list[Point]]:
    if expected.generated and actual.generated:  # an old trace has none
        expected, actual = map(with_checkpoints_named, (expected, actual))
    left, right = (without_bookkeeping(expected, side) for side in _paired(expected, actual, options))
    return left, ExtraFields(actual, options.port).removed(left, right)


def _paired(expected: Trace, actual: Trace, options: CompareOptions) -> tuple[list[Point], list[Point]]:
    port = options.port
    if is_hand_written(actual) and not is_hand_written(expected):
        return by_states.aligned(expected, actual, port)
    if port.compare == "writes":
        return by_writes.aligned(expected, actual, port)
    actual = in_order_of(expected, port.in_original_nodes(actual), is_renamed=bool(port.nodes))
    has_left = any(
        step.is_left for side in (expected, actual) for _, run in side.all_runs() for step in run.steps
    )
    expected, actual = workflow_forms.alike(expected, actual)
    left, right = (
        [
            point
            for point in Points(trace, without_modes=options.without_modes, is_renamed=bool(port.nodes)).all()
            if _is_settled(point, expected) and not (has_left and _is_left(point, expected, actual))
        ]
        for trace in (expected, actual)
    )
    if any(run.sequence_id for trace in (expected, actual) for run in trace.runs):
        left, right = with_parents_renumbered(left), with_parents_renumbered(right)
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


def _is_left(point: Point, expected: Trace, actual: Trace) -> bool:
    """Whether it is the work of a task that had not finished, on either side, when its reader stopped."""
    address = point.place.address
    if point.part == "writes":  # its address has no task
        address = [*address[:-1], point.task]
    elif point.part not in ("emits", "store"):
        address = address[:-2]
    around = zip(*(side.tasks_around(Place(address)) for side in (expected, actual)), strict=False)
    return any(
        (one.is_left or other.is_left) and (task.writes is None or its_like.writes is None)
        for (one, task), (other, its_like) in around
    )


def _values(sequence: list[Point]) -> list[Frozen]:
    return [point.value for point in sequence]
