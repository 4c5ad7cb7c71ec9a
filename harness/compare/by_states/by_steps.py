"""By which steps run, and the state that they leave.

The state after a step is the one that the next node finds. A step that the original lacks is a helper,
and counts as part of the step before it.
"""

from __future__ import annotations

import dataclasses
from collections import Counter, deque
from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.compare.by_states.lining import Aligner, Pair, pair
from harness.compare.points import AFTER, BEFORE
from harness.formats.port import Port
from harness.formats.trace import ENTRY, Place, Run, Step, Task, Trace
from harness.formats.workflow_trace import (
    PAUSED,
    are_side_by_side,
    helper_steps,
    inner_error,
    stores_of,
    tasks_of,
    why_it_stopped,
)
from harness.values.frozen import Frozen

_NOT_PAUSED = "it runs before any pause; Agno ignores human_review on a step that is not at the top level"
_SKIPPED = "Agno went on after the failed step"
_RACING = "they are in two branches of one Parallel, so neither waits for the other"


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


class BySteps(Aligner):
    def __init__(self, expected: Trace, actual: Trace, port: Port) -> None:
        super().__init__(expected, actual, port)
        self._helpers = set(helper_steps(expected, actual, port))
        self._early: list[_Visit] = []  # those that finished in a step that then paused
        self._leading_to: dict[str, list[_Visit]] = {}  # each node that is yet to run

    def runs(self) -> Iterator[Pair]:
        for index, (ours, theirs) in enumerate(zip(self._expected.runs, self._actual.runs, strict=False)):
            self._leading_to = {}
            yield from self._run(index, ours, theirs)
        counts = len(self._expected.runs), len(self._actual.runs)
        yield pair(Place([min(counts), BEFORE]), "graphs", *counts, "shape")

    def _run(self, index: int, ours: Run, theirs: Run) -> Iterator[Pair]:
        visits = self._visits(theirs)
        opening, last = visits.popleft(), Place([index, BEFORE])
        yield from self._effects(last, Task(ENTRY, None), opening, None if visits else theirs.error)
        for position, step in enumerate(ours.steps):
            due = Place([index, position, BEFORE], last.step, last.node)
            names = ", ".join(dict.fromkeys(task.node for task in step.tasks))
            last = Place([index, position, AFTER], step.number, names)
            tasks = [task for task in step.tasks if task.node != ENTRY]
            visits.extendleft(reversed(self._early if tasks else []))  # new input drops a paused step
            self._early = []
            if step.state is None and not any(task.error for task in step.tasks):
                yield from self._unfinished(step, due, visits, theirs)
                continue
            nodes = [task.node for task in tasks]
            taken = _taken(visits, nodes)
            needed = [task.node for task in tasks if not step.is_cut_short(task)]
            if Counter(needed) - Counter(visit.node for visit in taken):
                ran = [visit.node for visit in (*taken, *list(visits)[: len(nodes) - len(taken)])]
                yield pair(due, "next", nodes, ran, "shape", why_it_stopped(theirs))
                return
            yield from self._tasks(step, due, taken, None if visits else theirs.error)
            if step.state is not None:
                after = visits[0].task.input if visits else theirs.output
                yield from self._state_after(step, last, taken, after)
        end = Place([index, len(ours.steps), BEFORE], last.step, last.node)
        if ours.error:
            has_failed = any(task.error for task in tasks_of(theirs))
            note = _SKIPPED if has_failed and (visits or not theirs.error) else why_it_stopped(theirs)
            yield self._errors(end, ours.error, None if visits else theirs.error, note)
        yield pair(end, "next", [], [visit.node for visit in visits][:1], "shape")
        yield from self._outcome(end, ours, theirs)
        yield from self._waiting(end, ours, theirs)

    def _visits(self, run: Run) -> deque[_Visit]:
        """The first stands for the input, and has the helpers that come before any node."""
        visits = deque([_Visit(ENTRY, Task(ENTRY, run.input))])
        for task in tasks_of(run):
            if task.node in self._helpers:
                visits[-1].helpers.append(task)
            else:
                visits.append(_Visit(self._port.original_node(task.node), task))
        return visits

    def _unfinished(self, step: Step, due: Place, visits: deque[_Visit], theirs: Run) -> Iterator[Pair]:
        """The graph comes back to this step, and does not run again what has finished in it."""
        taken = _taken(visits, [task.node for task in step.tasks if task.writes is not None])
        if asking := next((task.node for task in step.tasks if task.interrupts), None):
            pauses, note = ([PAUSED], None) if theirs.is_paused and not visits else ([], _NOT_PAUSED)
            yield pair(Place(due.address, step.number, asking), "asks", [PAUSED], pauses, "shape", note)
        yield from self._tasks(step, due, taken, None)
        self._early = [_Visit(one.node, dataclasses.replace(one.task, runs=[], stores=[])) for one in taken]

    def _tasks(self, step: Step, due: Place, taken: list[_Visit], final_error: Frozen) -> Iterator[Pair]:
        left, counts = list(taken), Counter(visit.node for visit in taken)
        earlier = {node: self._leading_to.pop(node, []) for node in counts}
        for position, task in enumerate(step.tasks):
            visit = next((visit for visit in left if visit.node == task.node), None)
            if visit is None:
                continue
            left.remove(visit)
            for target in task.next:
                self._leading_to.setdefault(target, []).append(visit)
            if not step.is_cut_short(task):
                place = Place([*due.address[:-1], position, AFTER], step.number, task.node)
                yield from _races(place, visit, earlier[task.node], is_one_of_many=counts[task.node] > 1)
                yield from self._effects(place, task, visit, final_error)

    def _effects(self, place: Place, task: Task, visit: _Visit, final_error: Frozen) -> Iterator[Pair]:
        steps = [visit.task, *visit.helpers]
        # A graph blames a node for its router's error, and Agno's selector fails after the step.
        yield self._errors(place, task.error, visit.error(unless=final_error) or (task.error and final_error))
        if not (task.error or inner_error([task])):
            yield self._errors(place, None, inner_error(one for one in steps if not one.error), _SKIPPED)
        yield pair(place, "store", stores_of([task]), stores_of(steps), "data")

    def _state_after(self, step: Step, place: Place, taken: list[_Visit], after: Frozen) -> Iterator[Pair]:
        after = self._in_our_terms(after, step.state)
        helpers = dict.fromkeys(task.node for visit in taken for task in visit.helpers if task.writes)
        note = f"with the steps after it: {', '.join(helpers)}" if helpers else None
        for task in step.tasks if len(step.tasks) > 1 else ():
            own = [self._port.in_original_fields(v.task.writes or {}) for v in taken if v.node == task.node]
            fields = set(task.writes or ()).union(*own)
            ours, theirs = (
                {key: state[key] for key in state if key in fields} for state in (step.state, after)
            )
            yield pair(Place(place.address, place.step, task.node), "writes", ours, theirs, note=note)
        part = "graph input" if place.node == ENTRY else "writes" if len(step.tasks) == 1 else "state"
        yield pair(place, part, step.state, after, note=note)

    def _waiting(self, end: Place, ours: Run, theirs: Run) -> Iterator[Pair]:
        """A port may ask at a step of its own, but not before another node than the one that waits."""
        if ours.thread and theirs.thread:
            due, nodes = (
                ours.thread["latest"]["next"],
                map(self._port.original_node, theirs.thread["latest"]["next"]),
            )
            if others := [node for node in nodes if node in ours.nodes and node not in due]:
                yield pair(end, "thread", {"next": due}, {"next": others}, "shape")


def _taken(visits: deque[_Visit], nodes: list[str]) -> list[_Visit]:
    """The visits at the front that are among `nodes`, each as often as it is listed."""
    wanted, taken = Counter(nodes), []
    while visits and wanted[visits[0].node]:
        wanted[visits[0].node] -= 1
        taken.append(visits.popleft())
    return taken


def _races(place: Place, visit: _Visit, earlier: list[_Visit], *, is_one_of_many: bool) -> Iterator[Pair]:
    """A node waits for all that lead to it. One of many Sends waits only for its own sender."""
    rivals = [one for one in earlier if are_side_by_side(one.task, visit.task)]
    if rivals and not (is_one_of_many and len(rivals) < len(earlier)):
        yield pair(place, "order", f"after {rivals[0].node}", f"beside {rivals[0].node}", "shape", _RACING)
