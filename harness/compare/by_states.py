"""Aligning a hand-written Agno Workflow's trace with a graph's.

Agno's steps change one shared dict, so there are no writes to compare, and no reducers. An aligner gives
pairs of points instead, the expected one first, and there are two:

- `BySteps` compares which steps run, and the state that each leaves. That state is the one that the next node
  finds. A step that the original lacks is a helper, and counts as part of the step before it.
- `ByChanges` is for a restructured port. It works as `by_writes` does, with the changes that each node makes
  to the state in place of its writes.

Both then compare how each run ends, and how the target does.
"""

from __future__ import annotations

import dataclasses
from abc import ABC, abstractmethod
from collections import Counter, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from harness.compare import by_writes
from harness.compare.agno_messages import alike
from harness.compare.points import Point, Points, as_fields, has_turns, is_edit_result
from harness.formats.port import Port
from harness.formats.trace import AFTER, BEFORE, ENTRY, Place, Run, Step, Task, Trace
from harness.formats.workflow_trace import (
    PAUSED,
    changes,
    helper_steps,
    inner_error,
    is_conversation_result,
    is_hand_written,
    stores_of,
    tasks_of,
    why_it_stopped,
)
from harness.values.agno_messages import with_messages_as_said
from harness.values.frozen import Digests, Frozen

Pair = tuple[Point, Point]


class Dependency(NamedTuple):
    """An Agno step, with the steps that stand for the nodes which lead to its node in the original."""

    place: Place
    task: Task
    predecessors: list[tuple[str, Task]]  # each with the original's name for it
    is_one_of_many: bool  # its node has several tasks in the step


def aligned(expected: Trace, actual: Trace, port: Port) -> tuple[list[Point], list[Point]]:
    aligner = (ByChanges if port.compare == "writes" else BySteps)(expected, actual, port)
    left, right = [], []
    for one, other in (*aligner.runs(), *aligner.ending()):
        values = alike(one.value, other.value) if one.nature != "shape" else (one.value, other.value)
        left.append(one._replace(value=values[0]))
        right.append(other._replace(value=values[1]))
    return left, right


def dependencies(expected: Trace, actual: Trace, port: Port) -> list[Dependency]:
    """Empty unless `actual` is an Agno Workflow's, and is compared by steps."""
    if port.compare != "steps" or is_hand_written(expected) or not is_hand_written(actual):
        return []
    aligner = BySteps(expected, actual, port)
    deque(aligner.runs(), maxlen=0)
    return aligner.dependencies


def pair(
    place: Place,
    part: str,
    expected: Frozen,
    actual: Frozen,
    nature: Frozen = "state",
    note: str | None = None,
) -> Pair:
    return Point(place, part, expected, nature), Point(place, part, actual, nature, note)


class Aligner(ABC):
    def __init__(self, expected: Trace, actual: Trace, port: Port) -> None:
        self._expected, self._actual, self._port = expected, actual, port
        self._concurrent_errors, self._actual_points = Points(expected).concurrent_errors, Points(actual)
        self._digests = Digests()
        self._defaults = port.in_original_fields(
            {k: v for run in actual.runs for k, v in run.defaults.items()}
        )
        # What reducers start from, such as an empty list of messages.
        self._unwritten = {
            key: value
            for run in expected.runs
            for step in run.steps[:1]
            if step.state and step.tasks[0].node == ENTRY
            for key, value in step.state.items()
            if not value and key not in (step.tasks[0].writes or {})
        }

    @abstractmethod
    def runs(self) -> Iterator[Pair]: ...

    def ending(self) -> Iterator[Pair]:
        expected, actual, outside = self._expected, self._actual, Place([AFTER])
        yield self._errors(outside, expected.error, actual.error)
        yield pair(outside, "store", expected.stores, actual.stores, "data")
        result = with_messages_as_said(actual.result)
        if not is_conversation_result(result):
            yield pair(outside, "result", expected.result, self._port.in_original_fields(result))
            return
        if has_turns(expected.result) and expected.result["has_own_saver"]:
            yield pair(outside, "result", {"has_own_db": True}, {"has_own_db": result["has_own_db"]}, "shape")
        # What a graph returns is part of its state, which is compared already. An app's own result is not.
        outputs = {self._digests.of(run.output) for run in expected.runs}
        results = expected.result["turns"] if has_turns(expected.result) else [expected.result]
        for one, state in zip(results, result["states"], strict=False):
            if not is_edit_result(one) and self._digests.of(one) not in outputs:
                yield pair(outside, "result", as_fields(one), self._in_original_fields(state, as_fields(one)))

    def _outcome(self, end: Place, expected: Run, actual: Run) -> Iterator[Pair]:
        yield self._errors(end, expected.error, actual.error)
        if expected.error:
            return
        yield pair(end, "thread", {"is_paused": expected.is_paused}, {"is_paused": actual.is_paused}, "shape")
        if expected.thread:
            has_db = bool(actual.thread and actual.thread.get("has_db", True))
            yield pair(end, "thread", {"has_db": True}, {"has_db": has_db}, "shape")
            if has_db:
                saved, kept = (run.thread["latest"]["values"] for run in (expected, actual))
                yield pair(end, "saved state", saved, self._in_original_fields(kept, saved))

    def _in_original_fields(self, state: Frozen, expected: Frozen) -> Frozen:
        """A field that nobody has written may be absent on one side, and hold its default on the other."""
        state = self._port.in_original_fields(state)
        if not (isinstance(state, dict) and isinstance(expected, dict)):
            return state

        def holds(values: Frozen, key: str, value: Frozen) -> bool:
            return key in values and self._digests.of(values[key]) == self._digests.of(value)

        return {key: value for key, value in expected.items() if holds(self._unwritten, key, value)} | {
            key: value
            for key, value in state.items()
            if key in expected or not (key in self._port.added or holds(self._defaults, key, value))
        }

    def _errors(self, place: Place, expected: Frozen, actual: Frozen, note: str | None = None) -> Pair:
        """Of an error that LangGraph words itself, only the class counts."""
        if expected and actual and "engine_says" in expected:
            actual = {"raises": actual["raises"]}
        if (
            expected
            and actual
            and any(expected in errors and actual in errors for errors in self._concurrent_errors)
        ):
            actual = expected
        left, right = (
            self._actual_points.passed_on(place, "error", error) for error in (expected, actual or None)
        )
        return left._replace(note=None), right._replace(note=note or right.note)


_NOT_PAUSED = "it runs before any pause; Agno ignores human_review on a step that is not at the top level"
_SKIPPED = "Agno went on after the failed step"


@dataclass
class _NodeRun:
    """A step of the port that stands for a node, with the helpers that follow it."""

    node: str
    task: Task
    helpers: list[Task] = field(default_factory=list)

    def error(self, *, unless: Frozen) -> Frozen:
        """A helper's error that ends the run, such as a limit on steps, is the run's and not the node's."""
        others = (task.error for task in self.helpers if task.error and task.error != unless)
        return self.task.error or next(others, None)


class BySteps(Aligner):
    def __init__(self, expected: Trace, actual: Trace, port: Port) -> None:
        super().__init__(expected, actual, port)
        self._helpers = set(helper_steps(expected, actual, port))
        self.dependencies: list[Dependency] = []  # filled in as the runs are aligned
        self._early: list[_NodeRun] = []  # those that finished in a step that then paused
        self._leading_to: dict[str, list[_NodeRun]] = {}  # each node that is yet to run

    def runs(self) -> Iterator[Pair]:
        for index, (expected, actual) in enumerate(zip(self._expected.runs, self._actual.runs, strict=False)):
            self._leading_to = {}
            yield from self._run(index, expected, actual)
        counts = len(self._expected.runs), len(self._actual.runs)
        yield pair(Place([min(counts), BEFORE]), "graphs", *counts, "shape")

    def _run(self, index: int, expected: Run, actual: Run) -> Iterator[Pair]:
        node_runs = self._node_runs(actual)
        opening, last = node_runs.popleft(), Place([index, BEFORE])
        yield from self._effects(last, Task(ENTRY, None), opening, None if node_runs else actual.error)
        for position, step in enumerate(expected.steps):
            due = Place([index, position, BEFORE], last.step, last.node)
            names = ", ".join(dict.fromkeys(task.node for task in step.tasks))
            last = Place([index, position, AFTER], step.number, names)
            tasks = [task for task in step.tasks if task.node != ENTRY]
            node_runs.extendleft(reversed(self._early if tasks else []))  # new input drops a paused step
            self._early = []
            if step.state is None and not any(task.error for task in step.tasks):
                yield from self._unfinished(step, due, node_runs, actual)
                continue
            nodes = [task.node for task in tasks]
            taken = _taken(node_runs, nodes)
            needed = [task.node for task in tasks if not step.is_cut_short(task)]
            if Counter(needed) - Counter(node_run.node for node_run in taken):
                ran = [node_run.node for node_run in (*taken, *list(node_runs)[: len(nodes) - len(taken)])]
                yield pair(due, "next", nodes, ran, "shape", why_it_stopped(actual))
                return
            yield from self._tasks(step, due, taken, None if node_runs else actual.error)
            if step.state is not None:
                after = node_runs[0].task.input if node_runs else actual.output
                yield from self._state_after(step, last, taken, after)
        end = Place([index, len(expected.steps), BEFORE], last.step, last.node)
        if expected.error:
            has_failed = any(task.error for task in tasks_of(actual))
            note = _SKIPPED if has_failed and (node_runs or not actual.error) else why_it_stopped(actual)
            yield self._errors(end, expected.error, None if node_runs else actual.error, note)
        yield pair(end, "next", [], [node_run.node for node_run in node_runs][:1], "shape")
        yield from self._outcome(end, expected, actual)
        yield from self._waiting(end, expected, actual)

    def _node_runs(self, run: Run) -> deque[_NodeRun]:
        """The first stands for the input, and has the helpers that come before any node."""
        node_runs = deque([_NodeRun(ENTRY, Task(ENTRY, run.input))])
        for task in tasks_of(run):
            if task.node in self._helpers:
                node_runs[-1].helpers.append(task)
            else:
                node_runs.append(_NodeRun(self._port.original_node(task.node), task))
        return node_runs

    def _unfinished(self, step: Step, due: Place, node_runs: deque[_NodeRun], actual: Run) -> Iterator[Pair]:
        """The graph comes back to this step, and does not run again what has finished in it."""
        taken = _taken(node_runs, [task.node for task in step.tasks if task.writes is not None])
        if interrupted := next((task.node for task in step.tasks if task.interrupts), None):
            pauses, note = ([PAUSED], None) if actual.is_paused and not node_runs else ([], _NOT_PAUSED)
            yield pair(Place(due.address, step.number, interrupted), "asks", [PAUSED], pauses, "shape", note)
        yield from self._tasks(step, due, taken, None)
        self._early = [_NodeRun(one.node, dataclasses.replace(one.task, runs=[], stores=[])) for one in taken]

    def _tasks(self, step: Step, due: Place, taken: list[_NodeRun], final_error: Frozen) -> Iterator[Pair]:
        left, counts = list(taken), Counter(node_run.node for node_run in taken)
        earlier = {node: self._leading_to.pop(node, []) for node in counts}
        for position, task in enumerate(step.tasks):
            node_run = next((node_run for node_run in left if node_run.node == task.node), None)
            if node_run is None:
                continue
            left.remove(node_run)
            for target in task.next:
                self._leading_to.setdefault(target, []).append(node_run)
            if not step.is_cut_short(task):
                place = Place([*due.address[:-1], position, AFTER], step.number, task.node)
                predecessors = [(one.node, one.task) for one in earlier[task.node]]
                self.dependencies.append(
                    Dependency(place, node_run.task, predecessors, counts[task.node] > 1)
                )
                yield from self._effects(place, task, node_run, final_error)

    def _effects(self, place: Place, task: Task, node_run: _NodeRun, final_error: Frozen) -> Iterator[Pair]:
        steps = [node_run.task, *node_run.helpers]
        # A graph blames a node for its router's error, and Agno's selector fails after the step.
        yield self._errors(
            place, task.error, node_run.error(unless=final_error) or (task.error and final_error)
        )
        if not (task.error or inner_error([task])):
            yield self._errors(place, None, inner_error(one for one in steps if not one.error), _SKIPPED)
        yield pair(place, "store", stores_of([task]), stores_of(steps), "data")

    def _state_after(self, step: Step, place: Place, taken: list[_NodeRun], after: Frozen) -> Iterator[Pair]:
        after = self._in_original_fields(after, step.state)
        helpers = dict.fromkeys(task.node for node_run in taken for task in node_run.helpers if task.writes)
        note = f"with the steps after it: {', '.join(helpers)}" if helpers else None
        for task in step.tasks if len(step.tasks) > 1 else ():
            own = [self._port.in_original_fields(v.task.writes or {}) for v in taken if v.node == task.node]
            fields = set(task.writes or ()).union(*own)
            expected, actual = (
                {key: state[key] for key in state if key in fields} for state in (step.state, after)
            )
            yield pair(Place(place.address, place.step, task.node), "writes", expected, actual, note=note)
        part = "graph input" if place.node == ENTRY else "writes" if len(step.tasks) == 1 else "state"
        yield pair(place, part, step.state, after, note=note)

    def _waiting(self, end: Place, expected: Run, actual: Run) -> Iterator[Pair]:
        """A port may ask at a step of its own, but not before another node than the one that waits."""
        if expected.thread and actual.thread:
            due, nodes = (
                expected.thread["latest"]["next"],
                map(self._port.original_node, actual.thread["latest"]["next"]),
            )
            if others := [node for node in nodes if node in expected.nodes and node not in due]:
                yield pair(end, "thread", {"next": due}, {"next": others}, "shape")


def _taken(node_runs: deque[_NodeRun], nodes: list[str]) -> list[_NodeRun]:
    """The visits at the front that are among `nodes`, each as often as it is listed."""
    wanted, taken = Counter(nodes), []
    while node_runs and wanted[node_runs[0].node]:
        wanted[node_runs[0].node] -= 1
        taken.append(node_runs.popleft())
    return taken


_Changes = Callable[[Task, Step, Frozen], Frozen]  # of a task, given its step and the state before that


class ByChanges(Aligner):
    def runs(self) -> Iterator[Pair]:
        expected = Trace("", [_with_changes(run, _of_a_node) for run in self._expected.runs])
        actual = Trace("", [_with_changes(run, _of_a_step) for run in self._actual.runs])
        yield from zip(*by_writes.aligned(expected, actual, self._port), strict=True)
        for index, (one, other) in enumerate(zip(self._expected.runs, self._actual.runs, strict=False)):
            end = Place([index, len(one.steps), BEFORE])
            if not (one.error or inner_error(tasks_of(one))):
                for task in tasks_of(other):
                    place = Place(end.address, None, self._port.original_node(task.node))
                    yield self._errors(place, None, inner_error([task]))
            if one.steps and (final := one.steps[-1].state) is not None:
                yield pair(end, "final state", final, self._in_original_fields(other.output, final))
            yield from self._outcome(end, one, other)


def _with_changes(run: Run, changes_of: _Changes) -> Run:
    steps = []
    before = next((as_fields(task.input) for task in tasks_of(run)), None) or {}
    for step in run.steps:
        # Whose error ends a run is compared there, since Agno's routers fail outside any step.
        is_fatal = run.error and step is run.steps[-1]
        tasks = []
        for task in step.tasks:
            is_lost = is_fatal and (step.state is None or task.error)
            writes = None if is_lost else changes_of(task, step, before)
            error = None if is_fatal else task.error
            tasks.append(Task(task.node, None, writes=writes, stores=stores_of([task]), error=error))
        steps.append(Step(step.number, tasks, {}))
        before = step.state or before
    return dataclasses.replace(
        run, input=None, steps=[*steps, Step(0, [], {})], output=None, error=None, thread=None
    )


def _of_a_step(task: Task, step: Step, before: Frozen) -> Frozen:
    return _growth(task.input, task.writes or {})


def _of_a_node(task: Task, step: Step, before: Frozen) -> Frozen:
    """Where several nodes write one field in a step, the state does not show each one's share."""
    changed = _growth(before, changes(before, step.state or before))
    if len(step.tasks) == 1:
        return changed
    writers = Counter(key for one in step.tasks for key in one.writes or ())
    own = {key: value for key, value in (task.writes or {}).items() if key in changed}
    return {key: value if writers[key] > 1 else changed[key] for key, value in own.items()}


def _growth(before: Frozen, changed: dict[str, Frozen]) -> dict[str, Frozen]:
    """Of a list that has only grown, the new items."""

    def new_part(old: Frozen, new: Frozen) -> Frozen:
        has_grown = isinstance(old, list) and isinstance(new, list) and new[: len(old)] == old
        return new[len(old) :] if has_grown else new

    return {key: new_part(before.get(key), value) for key, value in changed.items()}
