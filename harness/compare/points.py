"""A trace as a flat sequence of things to compare, in the order they happened.

Whatever decides the shape of the rest, such as which nodes run next, comes before it. So two
sequences stay in step up to their first difference.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Literal, NamedTuple

from harness.compare.normalisation import as_sent, as_written, message_keys
from harness.compare.streams import by_node_and_mode
from harness.formats.trace import AFTER, BEFORE, Address, Place, Run, Task, Trace, nested_prefix, with_nested
from harness.values.differences import show
from harness.values.frozen import Digests, Frozen, fields_of, kind_of
from harness.values.ids import UUID, canonical


class Point(NamedTuple):
    """One value of a trace, such as a task's input or the state after a step."""

    place: Place
    part: str  # such as input, writes, state, next or error
    value: Frozen
    # A state has fields that a port may rename. No rule reaches a shape, nor an error's class.
    nature: Literal["state", "data", "error", "shape"] = "state"
    note: str | None = None  # shown beside a difference, never compared
    task: int = 0  # of writes: its position in the step


class Points:
    """The points of one trace."""

    def __init__(
        self, trace: Trace, *, without_modes: tuple[str, ...] = (), is_renamed: bool = False
    ) -> None:
        self._trace = trace
        self._without_modes = without_modes
        self._is_renamed = is_renamed
        # When parallel tasks all fail, the error that ends the run is whichever came first.
        self.concurrent_errors = [
            errors
            for _, run in with_nested("", trace.runs)
            for step in run.steps
            if step.state is None and len(errors := [task.error for task in step.tasks if task.error]) > 1
        ]

    def all(self) -> list[Point]:
        return [*self._runs(self._trace.runs, Place([]), "", self._trace.error), *self.ending()]

    def ending(self) -> Iterator[Point]:
        trace, outside = self._trace, Place([AFTER])
        yield self.passed_on(outside, "error", trace.error)
        yield Point(outside, "store", _in_key_order(trace.stores), "data")
        result = trace.result
        if has_turns(result):
            yield Point(outside, "result", {"has_own_saver": result["has_own_saver"]}, "shape")
            result = [turn["values"] if is_edit_result(turn) else turn for turn in result["turns"]]
        yield Point(outside, "result", result)

    def passed_on(self, place: Place, part: str, error: Frozen) -> Point:
        """An error that comes from further in."""
        return _error(
            place, part, next((errors[0] for errors in self.concurrent_errors if error in errors), error)
        )

    def effects(self, place: Place, task: Task) -> Iterator[Point]:
        """All that a task does, apart from its writes."""
        is_passed_on = any(run.error for run in task.runs)
        yield (self.passed_on if is_passed_on else _error)(place, "error", task.error)
        yield Point(place, "store", _in_key_order(task.stores), "data")
        digests = Digests()
        by_calls = sorted(task.calls_emit, key=lambda event: digests.of(canonical(event)))
        yield Point(place, "emits", [*task.emits, *by_calls], "data")
        yield Point(place, "asks", task.interrupts, "data")

    def _runs(self, runs: list[Run], caller: Place, prefix: str, callers_error: Frozen) -> Iterator[Point]:
        for index, run in enumerate(runs):
            address = [*caller.address, index]
            start = Place([*address, BEFORE], caller.step, caller.node)
            yield Point(start, "graphs", "runs a graph", "shape")
            yield from self._run(run, address, start, prefix)
        end = Place([*caller.address, len(runs), BEFORE], caller.step, caller.node)
        yield Point(end, "graphs", "runs no further graph", "shape", callers_error and _words(callers_error))

    def _run(self, run: Run, address: Address, last: Place, prefix: str) -> Iterator[Point]:
        """`last` is the step that has just ended: what happens next is down to its nodes' routers."""
        keys = message_keys(run)
        yield Point(last, "graph input", as_written(as_fields(run.input), keys))
        for index, step in enumerate(run.steps):
            here = [*address, index]
            due = [task.node for task in step.tasks]
            yield Point(Place([*here, BEFORE], last.step, last.node), "next", due, "shape")
            yield from self._tasks(run, here, prefix, keys)
            last = Place([*here, AFTER], step.number, ", ".join(dict.fromkeys(prefix + name for name in due)))
            is_committed = step.state is not None
            yield (
                Point(last, "state", step.state) if is_committed else self.passed_on(last, "state", run.error)
            )
        end = Place([*address, len(run.steps), BEFORE], last.step, last.node)
        yield self.passed_on(end, "next", run.error) if run.error else Point(end, "next", [], "shape")
        yield Point(end, "output", as_fields(run.output))
        yield from _thread(end, run.thread, self._is_renamed)
        yield from self._stream(end, run, prefix, keys)

    def _tasks(self, run: Run, address: Address, prefix: str, keys: set[str]) -> Iterator[Point]:
        step = run.steps[index := address[-1]]
        places = [Place([*address, i], step.number, prefix + task.node) for i, task in enumerate(step.tasks)]
        for place, task in zip(places, step.tasks, strict=True):
            yield Point(_within(place, BEFORE), "input", as_fields(as_sent(task, run, index)))
            yield from self._runs(task.runs, place, nested_prefix(prefix + task.node), task.error)
            yield from self.effects(_within(place, AFTER), task)
        # After all errors: a failed step has no writes, and the fault lies with the task that failed.
        for place, task in zip(places, step.tasks, strict=True):
            writes = as_written(task.writes, keys)
            yield Point(
                Place([*address, AFTER], place.step, place.node), "writes", writes, task=place.address[-1]
            )

    def _stream(self, end: Place, run: Run, prefix: str, keys: set[str]) -> Iterator[Point]:
        streamed = by_node_and_mode(run, keys, without_modes=self._without_modes)
        yield Point(
            end, "stream", [f"{mode} of {node}" if node else mode for node, mode in streamed], "shape"
        )
        for (node, mode), events in streamed.items():
            place = Place(end.address, None, prefix + node) if node else end
            yield Point(place, "stream", list(map(as_fields, events)), "state", mode)


def as_fields(state: Frozen) -> Frozen:
    """A port may hold the same state in a dataclass where the original has a dict."""
    return fields_of(state) if kind_of(state) in ("model", "dataclass") else state


def _thread(place: Place, thread: Frozen, is_renamed: bool) -> Iterator[Point]:
    """Where it stands, and then the app's own values in it. Renaming nodes can reorder its tasks."""
    held: list[Point] = []

    def bare(snapshot: Frozen) -> Frozen:
        held.append(Point(place, "saved state", snapshot["values"]))
        tasks = []
        for task in sorted(snapshot["tasks"], key=lambda task: task["node"] if is_renamed else ""):
            held.append(Point(place, "saved interrupts", task["asks"], "data"))
            inner = {"subgraph": bare(task["subgraph"])} if "subgraph" in task else {}
            tasks.append(task | {"asks": len(task["asks"])} | inner)
        due = sorted(snapshot["next"]) if is_renamed else snapshot["next"]
        return snapshot | {"values": None, "tasks": tasks, "next": due}

    shape = thread and {
        "latest": bare(thread["latest"]),
        "checkpoints": list(map(bare, thread["checkpoints"])),
    }
    yield Point(place, "thread", shape, "shape")
    yield from held


def with_parents_renumbered(points: list[Point]) -> list[Point]:
    """Checkpoints are numbered as runs end, which concurrent runs do in any order."""
    numbers: dict[int | None, int | None] = {None: None}

    def renumbered(thread: Frozen) -> Frozen:
        saved = thread["checkpoints"]
        saved = [one | {"parent": numbers.setdefault(one["parent"], len(numbers))} for one in saved]
        return thread | {"checkpoints": saved}

    return [p._replace(value=renumbered(p.value)) if p.part == "thread" and p.value else p for p in points]


def has_turns(result: Frozen) -> bool:
    """Whether the judge ran the graph turn by turn on a thread, and made this result of it."""
    return isinstance(result, dict) and result.keys() == {"has_own_saver", "turns"}


def is_edit_result(result: Frozen) -> bool:
    """Whether it is the result of a turn that edits the state. Its `next` is compared with the thread."""
    return isinstance(result, dict) and result.keys() == {"values", "next"}


def _in_key_order(puts: list[Frozen]) -> list[Frozen]:
    """Tools write side by side, so only the order of writes to one key counts."""

    def position(put: Frozen) -> tuple[str, str, str]:
        key, is_random = re.subn(UUID, "", put["key"])
        return show(put["namespace"]), key, show(put["value"]) if is_random else ""

    return sorted(puts, key=position)


def _within(place: Place, position: int) -> Place:
    return Place([*place.address, position], place.step, place.node)


def _error(place: Place, part: str, error: Frozen) -> Point:
    if not isinstance(error, dict):
        return Point(place, part, error, "error")
    compared = {key: value for key, value in error.items() if key != "engine_says"}
    return Point(place, part, compared, "error", error.get("engine_says"))


def _words(error: Frozen) -> str:
    return ": ".join(map(str, error.values())) if isinstance(error, dict) else str(error)
