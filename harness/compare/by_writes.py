"""Aligning a restructured graph with its original: by what each node does, in whatever step it does it."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator

from harness.compare.normalisation import as_written, message_keys
from harness.compare.points import Point, Points, as_fields
from harness.formats.port import Port
from harness.formats.trace import AFTER, BEFORE, ENTRY, NESTING, Address, Place, Run, Trace, nested_prefix
from harness.values.frozen import Frozen, kind_of

Keyed = dict[Hashable, Point]


def aligned(expected: Trace, actual: Trace, port: Port) -> tuple[list[Point], list[Point]]:
    """What one side lacks stands as nothing, opposite what the other has."""
    expected_side = _Side(expected, port, lambda node: node, lambda state: state)
    actual_side = _Side(actual, port, port.original_node, port.in_original_fields)
    keys = [*(expected_side.effects | actual_side.effects), *(expected_side.outcomes | actual_side.outcomes)]
    # A run that only one side streams has no output to compare. Its final state is.
    pairs = enumerate(zip(expected.runs, actual.runs, strict=False))
    unmatched = {(index, "output") for index, (one, other) in pairs if one.is_streamed != other.is_streamed}
    keys = [key for key in keys if key not in unmatched]
    left, right = expected_side.effects | expected_side.outcomes, actual_side.effects | actual_side.outcomes
    return (
        [left.get(key) or _nothing(right[key]) for key in keys],
        [right.get(key) or _nothing(left[key]) for key in keys],
    )


def _nothing(other: Point) -> Point:
    return other._replace(value=type(other.value)() if other.part != "error" else None, note=None)


class _Side:
    def __init__(
        self, trace: Trace, port: Port, name_of: Callable[[str], str], renamed: Callable[[Frozen], Frozen]
    ) -> None:
        self._port, self._name_of, self._renamed = port, name_of, renamed
        self._points = Points(trace)
        self._counts: Counter[Hashable] = Counter()
        self.effects: Keyed = {("graphs",): Point(Place([AFTER]), "graphs", len(trace.runs), "shape")}
        self.outcomes: Keyed = {}
        for index, run in enumerate(trace.runs):
            given = as_written(as_fields(run.input), message_keys(run))
            self.effects[index, "input"] = self._state(Place([index, BEFORE]), "graph input", given)
            self._add_effects(run, [index], "")
            self.outcomes |= {(index, point.part): point for point in self._outcomes(run, index)}
        for position, point in enumerate(self._points.ending()):
            is_state = point.nature == "state"
            self.outcomes["end", position] = point._replace(value=renamed(point.value)) if is_state else point

    def _add_effects(self, run: Run, address: Address, prefix: str) -> None:
        keys = message_keys(run)
        for step_index, step in enumerate(run.steps):
            for position, task in enumerate(step.tasks):
                if task.node == ENTRY or step.is_cut_short(task):
                    continue
                here, path = [*address, step_index, position], prefix + task.node
                for index, inner in enumerate(task.runs):
                    self._add_effects(inner, [*here, index], nested_prefix(path))
                node = self._name_of(path)
                if not {path, node, path.rpartition(NESTING)[2]}.isdisjoint(self._port.unmatched):
                    continue
                place = Place([*here, AFTER], step.number, node)
                for point in self._points.effects(place, task):
                    for one in [[item] for item in point.value] if point.nature == "data" else [point.value]:
                        self._add(point._replace(value=one), point.part)
                for field, value in self._renamed(as_written(task.writes, keys) or {}).items():
                    for one in value["items"] if kind_of(value) == "writes" else [value]:
                        self._add(Point(place, "writes", {field: one}), field)

    def _add(self, point: Point, what: str) -> None:
        if point.value is not None:
            key = (point.place.address[0], self._port.group_of(point.place.node or ""), point.part, what)
            self._counts[key] += 1
            self.effects[*key, self._counts[key]] = point

    def _outcomes(self, run: Run, index: int) -> Iterator[Point]:
        end = Place([index, len(run.steps), BEFORE])
        yield self._points.passed_on(end, "error", run.error)
        states = (step.state for step in reversed(run.steps) if step.state is not None)
        yield self._state(end, "final state", next(states, None))
        yield self._state(end, "output", run.output)
        latest = run.thread and run.thread["latest"]
        yield Point(end, "thread", latest and {"is_paused": bool(latest["next"])}, "shape")
        yield self._state(end, "saved state", latest and latest["values"])

    def _state(self, place: Place, part: str, state: Frozen) -> Point:
        return Point(place, part, self._renamed(as_fields(state)))
