"""Lining up a hand-written Agno Workflow with a graph: by which steps run, and the state that they leave.

Agno's steps change one shared dict, so there are no writes to compare, and no reducers. The state
after a step is the one that the next node finds. A step that the original lacks is a helper, and counts
as part of the step before it.
"""

from __future__ import annotations

import dataclasses
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.compare import by_writes
from harness.compare.mapping import Port
from harness.compare.messages import alike
from harness.compare.points import AFTER, BEFORE, Point, Points, as_fields
from harness.trace import Place, Run, Step, Task, Trace, with_nested
from harness.values.agno_messages import with_messages_as_said
from harness.values.frozen import Digests, Frozen

AGNO = "agno"  # the engine of a hand-written Workflow's runs
EXPORTED = "agno_port in agno"  # and of an export's, whose steps are Agno's and whose scheduler is ours
PAUSED = "a pause"
RAN_OUT = "ran out"

_ENTRY, _INTERRUPT = "__start__", "__interrupt__"
_NOT_PAUSED = "it runs before any pause; Agno ignores human_review on a step that is not at the top level"
_SKIPPED = "Agno went on after the failed step"

_Pair = tuple[Point, Point]


def is_hand_written(trace: Trace | None) -> bool:
    return trace is not None and any(run.engine == AGNO for run in trace.runs)


def changes(before: Frozen, after: Frozen) -> dict[str, Frozen]:
    digests = Digests()
    return {
        key: value
        for key, value in after.items()
        if key not in before or digests.of(before[key]) != digests.of(value)
    }


def helper_steps(expected: Trace, actual: Trace, port: Port) -> list[str]:
    nodes = {node for run in expected.runs for node in run.nodes}
    names = dict.fromkeys(task.node for run in actual.runs for task in _tasks(run))
    return [name for name in names if port.original_node(name) not in nodes]


def aligned(expected: Trace, actual: Trace, port: Port) -> tuple[list[Point], list[Point]]:
    lining = _Lining(expected, actual, port)
    pairs = [*(lining.by_changes() if port.compare == "writes" else lining.by_steps()), *lining.ending()]
    left, right = [], []
    for ours, theirs in pairs:
        values = alike(ours.value, theirs.value) if ours.nature != "shape" else (ours.value, theirs.value)
        left.append(ours._replace(value=values[0]))
        right.append(theirs._replace(value=values[1]))
    return left, right


@dataclass
class _Visit:
    """A step of the port that stands for a node, with the helpers that follow it."""

    node: str
    task: Task
    helpers: list[Task] = field(default_factory=list)

    def error(self, *, unless: Frozen) -> Frozen:
        """A helper's error that ends the run, such as a limit on steps, is the run's and not the node's."""
        others = (task.error for task in self.helpers if task.error and task.error != unless)
        return self.task.error or next(others, None)


class _Lining:
    def __init__(self, expected: Trace, actual: Trace, port: Port) -> None:
        self._expected, self._actual, self._port = expected, actual, port
        self._ours, self._theirs = Points(expected), Points(actual)
        self._helpers = set(helper_steps(expected, actual, port))
        self._digests = Digests()
        self._defaults = port.in_original_fields(
            {k: v for run in actual.runs for k, v in run.defaults.items()}
        )
        # What reducers start from, such as an empty list of messages.
        self._unwritten = {
            key: value
            for run in expected.runs
            for step in run.steps[:1]
            if step.state and step.tasks[0].node == _ENTRY
            for key, value in step.state.items()
            if not value and key not in (step.tasks[0].writes or {})
        }
        self._early: list[_Visit] = []  # those that finished in a step that then paused

    def by_steps(self) -> Iterator[_Pair]:
        for index, (ours, theirs) in enumerate(zip(self._expected.runs, self._actual.runs, strict=False)):
            yield from self._run(index, ours, theirs)
        counts = len(self._expected.runs), len(self._actual.runs)
        yield _pair(Place([min(counts), BEFORE]), "graphs", *counts, "shape")

    def _run(self, index: int, ours: Run, theirs: Run) -> Iterator[_Pair]:
        opening = _Visit(_ENTRY, Task(_ENTRY, theirs.input))
        visits = deque(self._visits(theirs, opening))
        last, is_paused = Place([index, BEFORE]), _is_paused(theirs)
        yield _pair(last, "error", None, opening.error(unless=None if visits else theirs.error), "error")
        for position, step in enumerate(ours.steps):
            here = [index, position]
            due = Place([*here, BEFORE], last.step, last.node)
            names = ", ".join(dict.fromkeys(task.node for task in step.tasks))
            last = Place([*here, AFTER], step.number, names)
            if step.state is None and not any(task.error for task in step.tasks):
                self._early = _taken(visits, [task.node for task in step.tasks if task.writes is not None])
                if asking := next((task.node for task in step.tasks if task.asks), None):
                    pauses, note = (
                        [PAUSED] * (is_paused and not visits),
                        None if is_paused and not visits else _NOT_PAUSED,
                    )
                    yield _pair(
                        Place(due.address, step.number, asking), "asks", [PAUSED], pauses, "shape", note
                    )
                continue
            nodes = [task.node for task in step.tasks if task.node != _ENTRY]
            visits.extendleft(reversed(self._early))
            taken, self._early = _taken(visits, nodes), []
            needed = [task.node for task in step.tasks if task.node != _ENTRY and not step.is_cut_short(task)]
            if Counter(needed) - Counter(visit.node for visit in taken):
                ran = [visit.node for visit in (*taken, *list(visits)[: len(nodes) - len(taken)])]
                yield _pair(due, "next", nodes, ran, "shape", _why_it_stopped(theirs))
                return
            yield from self._effects(step, here, taken, None if visits else theirs.error)
            if step.state is not None:
                after = visits[0].task.input if visits else theirs.output
                yield from self._state_after(step, last, taken, after)
        end = Place([index, len(ours.steps), BEFORE], last.step, last.node)
        if ours.error:
            has_failed = any(task.error for task in _tasks(theirs))
            note = _SKIPPED if has_failed and (visits or not theirs.error) else _why_it_stopped(theirs)
            yield self._errors(end, ours.error, None if visits else theirs.error, note)
        yield _pair(end, "next", [], [visit.node for visit in visits][:1], "shape")
        yield from self._outcome(end, ours, theirs)

    def _visits(self, run: Run, opening: _Visit) -> list[_Visit]:
        visits = [opening]
        for task in _tasks(run):
            if task.node in self._helpers:
                visits[-1].helpers.append(task)
            else:
                visits.append(_Visit(self._port.original_node(task.node), task))
        return visits[1:]

    def _effects(
        self, step: Step, here: list[int], taken: list[_Visit], final_error: Frozen
    ) -> Iterator[_Pair]:
        left = deque(taken)
        for position, task in enumerate(step.tasks):
            visit = next((visit for visit in left if visit.node == task.node), None)
            if visit is None:
                continue
            left.remove(visit)
            if step.is_cut_short(task):
                continue
            place = Place([*here, position, AFTER], step.number, task.node)
            # A graph blames a node for its router's error, and Agno's selector fails after the step.
            error = visit.error(unless=final_error) or (task.error and final_error)
            yield self._errors(place, task.error, error)
            if not _inner_error(task):  # a nested Workflow skips a failing step too
                yield self._errors(place, None, None if task.error else _inner_error(visit.task), _SKIPPED)
            stores = (_stores([task]), _stores([visit.task, *visit.helpers]))
            yield _pair(place, "store", *stores, "data")

    def _state_after(self, step: Step, place: Place, taken: list[_Visit], after: Frozen) -> Iterator[_Pair]:
        after = self._in_our_terms(after, step.state)
        helpers = dict.fromkeys(task.node for visit in taken for task in visit.helpers if task.writes)
        note = f"with the steps after it: {', '.join(helpers)}" if helpers else None
        for task in step.tasks if len(step.tasks) > 1 else ():
            own = [self._port.in_original_fields(v.task.writes or {}) for v in taken if v.node == task.node]
            fields = set(task.writes or ()).union(*own)
            ours, theirs = (
                {key: state[key] for key in state if key in fields} for state in (step.state, after)
            )
            yield _pair(Place(place.address, place.step, task.node), "writes", ours, theirs, note=note)
        part = "graph input" if place.node == _ENTRY else "writes" if len(step.tasks) == 1 else "state"
        yield _pair(place, part, step.state, after, note=note)

    def _outcome(self, end: Place, ours: Run, theirs: Run) -> Iterator[_Pair]:
        yield self._errors(end, ours.error, theirs.error)
        if not ours.error:
            one, other = ({"is_paused": _is_paused(run)} for run in (ours, theirs))
            yield _pair(end, "thread", one, other, "shape")
            if ours.thread and not self._early:
                saved = ours.thread["latest"]["values"]
                yield _pair(
                    end, "saved state", saved, self._in_our_terms(theirs.thread["latest"]["values"], saved)
                )

    def by_changes(self) -> Iterator[_Pair]:
        """As for any restructured port, with the changes that each node makes in place of its writes."""
        ours = Trace("", [self._with_changes(run, is_ours=True) for run in self._expected.runs])
        theirs = Trace("", [self._with_changes(run, is_ours=False) for run in self._actual.runs])
        yield from zip(*by_writes.aligned(ours, theirs, self._port), strict=True)
        for index, (one, other) in enumerate(zip(self._expected.runs, self._actual.runs, strict=False)):
            end = Place([index, len(one.steps), BEFORE])
            states = [step.state for step in one.steps if step.state is not None]
            if states and one.steps[-1].state is not None:
                yield _pair(end, "final state", states[-1], self._in_our_terms(other.output, states[-1]))
            yield from self._outcome(end, one, other)

    def _with_changes(self, run: Run, *, is_ours: bool) -> Run:
        steps = []
        before = next((as_fields(task.input) for task in _tasks(run)), None) or {}
        for step in run.steps:
            tasks = []
            for task in step.tasks:
                if is_ours:
                    writes = _own_changes(task, step, before)
                else:
                    writes = _growth(task.input, task.writes or {})
                # Whose error ends a run is compared there, since Agno's routers fail outside any step.
                error = None if run.error and step is run.steps[-1] else task.error
                is_lost = run.error and step is run.steps[-1] and (step.state is None or task.error)
                tasks.append(
                    Task(task.node, None, [], None if is_lost else writes, _stores([task]), [], error)
                )
            steps.append(Step(step.number, tasks, {}))
            before = step.state or before
        return dataclasses.replace(
            run, input=None, steps=[*steps, Step(0, [], {})], output=None, error=None, thread=None
        )

    def ending(self) -> Iterator[_Pair]:
        ours, theirs, outside = self._expected, self._actual, Place([AFTER])
        yield self._errors(outside, ours.error, theirs.error)
        yield _pair(outside, "store", ours.stores, theirs.stores, "data")
        result = with_messages_as_said(theirs.result)
        if not (isinstance(result, dict) and result.keys() == {"has_own_db", "states"}):
            yield _pair(outside, "result", ours.result, self._port.in_original_fields(result))
            return
        results = [ours.result]
        if isinstance(ours.result, dict) and ours.result.keys() == {"has_own_saver", "turns"}:
            if ours.result["has_own_saver"]:
                yield _pair(
                    outside, "result", {"has_own_db": True}, {"has_own_db": result["has_own_db"]}, "shape"
                )
            results = ours.result["turns"]
        # What a graph returns is part of its state, which is compared already. An app's own result is not.
        outputs = {self._digests.of(run.output) for run in ours.runs}
        for one, state in zip(results, result["states"], strict=False):
            is_an_edits = isinstance(one, dict) and one.keys() == {"values", "next"}
            if not is_an_edits and self._digests.of(one) not in outputs:
                yield _pair(outside, "result", as_fields(one), self._in_our_terms(state, as_fields(one)))

    def _in_our_terms(self, state: Frozen, ours: Frozen) -> Frozen:
        """A field that nobody has written may be absent on one side, and hold its default on the other."""
        state = self._port.in_original_fields(state)
        if not (isinstance(state, dict) and isinstance(ours, dict)):
            return state

        def holds(values: Frozen, key: str, value: Frozen) -> bool:
            return key in values and self._digests.of(values[key]) == self._digests.of(value)

        return {key: value for key, value in ours.items() if holds(self._unwritten, key, value)} | {
            key: value for key, value in state.items() if key in ours or not holds(self._defaults, key, value)
        }

    def _errors(self, place: Place, ours: Frozen, theirs: Frozen, note: str | None = None) -> _Pair:
        """Of an error that LangGraph words itself, only the class counts."""
        if ours and theirs and "engine_says" in ours:
            theirs = {"raises": theirs["raises"]}
        if ours and theirs and any(ours in rivals and theirs in rivals for rivals in self._ours.rivals):
            theirs = ours
        left, right = (
            self._theirs.passed_on(place, "error", ours),
            self._theirs.passed_on(place, "error", theirs or None),
        )
        return left._replace(note=None), right._replace(note=note or right.note)


def _pair(
    place: Place, part: str, ours: Frozen, theirs: Frozen, nature: Frozen = "state", note: str | None = None
) -> _Pair:
    return Point(place, part, ours, nature), Point(place, part, theirs, nature, note)


def _tasks(run: Run) -> Iterator[Task]:
    return (task for step in run.steps for task in step.tasks if task.node != _ENTRY)


def _taken(visits: deque[_Visit], nodes: list[str]) -> list[_Visit]:
    """The visits at the front that are among `nodes`, each as often as it is listed."""
    wanted, taken = Counter(nodes), []
    while visits and wanted[visits[0].node]:
        wanted[visits[0].node] -= 1
        taken.append(visits.popleft())
    return taken


def _inner_error(task: Task) -> Frozen:
    inner = (one for _, run in with_nested("", task.runs) for one in _tasks(run))
    return next((one.error for one in inner if one.error), None)


def _stores(tasks: list[Task]) -> list[Frozen]:
    inner = [task for outer in tasks for run in outer.runs for task in _tasks(run)]
    return [*(_stores(inner) if inner else ()), *(put for task in tasks for put in task.stores)]


def _is_paused(run: Run) -> bool:
    if run.thread:
        return bool(run.thread["latest"]["next"])
    return isinstance(run.output, dict) and _INTERRUPT in run.output


def _why_it_stopped(run: Run) -> str | None:
    if loops := [event.nodes[0] for event in run.events if event.mode == RAN_OUT]:
        return f"the Loop {loops[0]!r} ran out of iterations, which Agno does not count as a failure"
    if run.error:
        return f"the workflow raised {run.error['raises']}: {run.error.get('message', '')}"
    return "the workflow paused" if _is_paused(run) else None


def _own_changes(task: Task, step: Step, before: Frozen) -> Frozen:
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
