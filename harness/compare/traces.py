"""The first place where two traces part."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from dataclasses import dataclass

from harness.compare.differences import MISSING, Difference, frozen_differences, not_comparable
from harness.compare.points import Point, points
from harness.trace import Place, Run, Trace
from harness.values.frozen import Digests, Frozen
from harness.values.ids import canonical, ids_in


@dataclass(frozen=True)
class Mismatch:
    place: Place
    part: str
    difference: Difference
    note: str | None = None


def first_mismatch(expected: Trace, actual: Trace, kept_ids: Collection[str] = ()) -> Mismatch | None:
    """`kept_ids` are compared as they are written; all other ids are matched one to one."""
    left = _settled(points(expected), expected)
    right = _settled(
        points(dataclasses.replace(actual, runs=_in_order_of(expected.runs, actual.runs))), expected
    )
    left_values, right_values = (canonical(_values(side), kept_ids) for side in (left, right))
    # The search is one pass over shared parts; only if it finds something is each point searched again.
    has_opaque = bool(not_comparable(left_values))
    digests = Digests()
    for ours, theirs, our_value, their_value in zip(left, right, left_values, right_values, strict=False):
        if ours.part != theirs.part:
            return Mismatch(ours.place, ours.part, Difference("", our_value, MISSING), theirs.note)
        if ours.part == "next" and digests.of(our_value) != digests.of(their_value):
            found = [Difference("", our_value, their_value)]  # whole lists of names read best
        else:
            found = frozen_differences(our_value, their_value, digests)
        if found := found or (not_comparable(our_value) if has_opaque else []):
            return Mismatch(ours.place, ours.part, found[0], theirs.note or ours.note)
    return None


def ids_of(trace: Trace) -> set[str]:
    return set(ids_in(_values(points(trace))))


def _settled(sequence: list[Point], expected: Trace) -> list[Point]:
    """Without the graphs called by a task that was cut short. Its input and error are still compared."""

    def is_unsettled(point: Point) -> bool:
        address = point.place.address
        # A task's own points lie one index below it, and those of the graphs that it calls lie deeper.
        return expected.is_cut_short(Place(address[:-2]))

    return [point for point in sequence if not is_unsettled(point)]


def _values(sequence: list[Point]) -> list[Frozen]:
    return [point.value for point in sequence]


def _in_order_of(expected: list[Run], actual: list[Run]) -> list[Run]:
    """Graphs that one caller runs side by side start in any order, so they are paired by how they start."""
    if len(actual) > 1:
        unpaired = [(_opening(run), run) for run in actual]
        paired: list[Run | None] = []
        for run in expected:
            wanted = _opening(run)
            index = next((i for i, (digest, _) in enumerate(unpaired) if digest == wanted), None)
            paired.append(None if index is None else unpaired.pop(index)[1])
        rest = iter(run for _, run in unpaired)
        actual = [*filter(None, [run or next(rest, None) for run in paired]), *rest]
    return [*map(_with_nested_in_order, expected, actual), *actual[len(expected) :]]


def _opening(run: Run) -> str:
    first_nodes = [task.node for step in run.steps[:2] for task in step.tasks]
    return Digests().of([canonical(run.input), first_nodes])


def _with_nested_in_order(expected: Run, actual: Run) -> Run:
    steps = list(actual.steps)
    for index, (ours, theirs) in enumerate(zip(expected.steps, actual.steps, strict=False)):
        pairs = zip(ours.tasks, theirs.tasks, strict=False)
        tasks = [dataclasses.replace(b, runs=_in_order_of(a.runs, b.runs)) for a, b in pairs]
        steps[index] = dataclasses.replace(theirs, tasks=tasks + theirs.tasks[len(tasks) :])
    return dataclasses.replace(actual, steps=steps)
