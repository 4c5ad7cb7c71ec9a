"""As for any restructured port, with the changes that each node makes in place of its writes."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Iterator

from harness.compare import by_writes
from harness.compare.by_states.lining import Aligner, Pair, pair
from harness.compare.points import BEFORE, as_fields
from harness.formats.trace import Place, Run, Step, Task, Trace
from harness.formats.workflow_trace import changes, inner_error, stores_of, tasks_of
from harness.values.frozen import Frozen

_Changes = Callable[[Task, Step, Frozen], Frozen]  # of a task, given its step and the state before that


class ByChanges(Aligner):
    def runs(self) -> Iterator[Pair]:
        ours = Trace("", [_with_changes(run, _of_a_node) for run in self._expected.runs])
        theirs = Trace("", [_with_changes(run, _of_a_step) for run in self._actual.runs])
        yield from zip(*by_writes.aligned(ours, theirs, self._port), strict=True)
        for index, (one, other) in enumerate(zip(self._expected.runs, self._actual.runs, strict=False)):
            end = Place([index, len(one.steps), BEFORE])
            if not (one.error or inner_error(tasks_of(one))):
                for task in tasks_of(other):
                    place = Place(end.address, None, self._port.original_node(task.node))
                    yield self._errors(place, None, inner_error([task]))
            if one.steps and (final := one.steps[-1].state) is not None:
                yield pair(end, "final state", final, self._in_our_terms(other.output, final))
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
