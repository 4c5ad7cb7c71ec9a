"""A trace as a flat sequence of things to compare, in the order they happened.

Whatever decides the shape of the rest, such as which nodes run next, comes before it. So two
sequences stay in step up to their first difference.
"""

from __future__ import annotations

import re
import sys
from collections.abc import Iterator
from typing import NamedTuple

from harness.trace import Place, Run, Step, Trace, nested_prefix
from harness.values.frozen import Frozen, fields_of, kind_of
from harness.values.ids import UUID, without_own_generated_id

_BEFORE, _AFTER = -1, sys.maxsize


class Point(NamedTuple):
    place: Place
    part: str  # input, writes, state, next, error, output, result or graphs
    value: Frozen
    note: str | None = None  # shown beside a difference, never compared


def points(trace: Trace) -> list[Point]:
    outside = Place([_AFTER])
    return [
        *_runs(trace.runs, Place([]), "", trace.error),
        _error(outside, "error", trace.error),
        Point(outside, "store", _in_key_order(trace.stores)),
        Point(outside, "result", trace.result),
    ]


def _runs(runs: list[Run], caller: Place, prefix: str, callers_error: Frozen) -> Iterator[Point]:
    for index, run in enumerate(runs):
        address = [*caller.address, index]
        start = Place([*address, _BEFORE], caller.step, caller.node)
        yield Point(start, "graphs", "runs a graph")
        yield Point(start, "graph input", _as_fields(run.input))
        yield from _run(run, address, start, prefix)
    end = Place([*caller.address, len(runs), _BEFORE], caller.step, caller.node)
    yield Point(end, "graphs", "runs no further graph", callers_error and _words(callers_error))


def _run(run: Run, address: list[int], last: Place, prefix: str) -> Iterator[Point]:
    """`last` is the step that has just ended: what happens next is down to its nodes and their routers."""
    for index, step in enumerate(run.steps):
        here = [*address, index]
        yield Point(Place([*here, _BEFORE], last.step, last.node), "next", [task.node for task in step.tasks])
        yield from _tasks(step, here, prefix)
        names = dict.fromkeys(prefix + task.node for task in step.tasks)
        last = Place([*here, _AFTER], step.number, ", ".join(names))
        yield _error(last, "state", run.error) if step.state is None else Point(last, "state", step.state)
    end = Place([*address, len(run.steps), _BEFORE], last.step, last.node)
    yield _error(end, "next", run.error) if run.error else Point(end, "next", [])
    yield Point(end, "output", _as_fields(run.output))
    yield Point(end, "thread", run.thread)


def _tasks(step: Step, address: list[int], prefix: str) -> Iterator[Point]:
    places = [Place([*address, i], step.number, prefix + task.node) for i, task in enumerate(step.tasks)]
    for place, task in zip(places, step.tasks, strict=True):
        yield Point(_within(place, _BEFORE), "input", _as_fields(task.input))
        yield from _runs(task.runs, place, nested_prefix(prefix + task.node), task.error)
        yield _error(_within(place, _AFTER), "error", task.error)
        yield Point(_within(place, _AFTER), "store", _in_key_order(task.stores))
        yield Point(_within(place, _AFTER), "asks", task.asks)
    # After all errors: a failed step has no writes, and the fault lies with the task that failed.
    for place, task in zip(places, step.tasks, strict=True):
        yield Point(Place([*address, _AFTER], place.step, place.node), "writes", _as_written(task.writes))


def _as_written(writes: Frozen) -> Frozen:
    """LangGraph adds ids to written message dicts early, but only for a reducer that it recognises.

    What an id links to still shows in the step's state.
    """
    if not isinstance(writes, dict):
        return writes
    return {key: without_own_generated_id(value) for key, value in writes.items()}


def _in_key_order(puts: list[Frozen]) -> list[Frozen]:
    """Tools write side by side, so only the order of writes to one key counts."""

    def position(put: Frozen) -> tuple[str, str, str]:
        key, is_random = re.subn(UUID, "", put["key"])
        return str(put["namespace"]), key, str(put["value"]) if is_random else ""

    return sorted(puts, key=position)


def _within(place: Place, position: int) -> Place:
    return Place([*place.address, position], place.step, place.node)


def _error(place: Place, part: str, error: Frozen) -> Point:
    if not isinstance(error, dict):
        return Point(place, part, error)
    return Point(
        place, part, {k: v for k, v in error.items() if k != "engine_says"}, error.get("engine_says")
    )


def _words(error: Frozen) -> str:
    return ": ".join(map(str, error.values())) if isinstance(error, dict) else str(error)


def _as_fields(state: Frozen) -> Frozen:
    """A port may hold the same state in a dataclass where the original has a dict."""
    return fields_of(state) if kind_of(state) in ("model", "dataclass") else state
