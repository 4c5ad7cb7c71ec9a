"""Whether an Agno port depends on the order in which the branches of a `Parallel` happen to run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

from harness.compare.points import AFTER
from harness.compare.traces import CompareOptions, Comparison
from harness.formats import scenario as scenarios
from harness.formats.ledger import Problem
from harness.formats.outcome import Outcome
from harness.formats.port import BRANCH_ORDERS, Port
from harness.formats.rules import Rule
from harness.formats.trace import Place, Run, Step, Task, Trace
from harness.formats.workflow_trace import AGNO, is_a_conversations, standing, stores_of
from harness.runner.job import Job
from harness.values.agno_messages import with_messages_as_said
from harness.values.differences import show
from harness.values.frozen import Digests, Frozen

_SHOWN = 80  # characters of each value


def with_races(job: Job, run: Callable[[Job], Outcome]) -> Outcome:
    """The job's outcome. If it ran a Parallel, it runs again in the other ways, and must end the same."""
    outcome = run(job)
    if not any(len(step.tasks) > 1 for _, one in outcome.trace.all_runs() for step in _steps(one)):
        return outcome
    rules = scenarios.parse(Path(job.folder), job.settings).settings.rules
    ways: dict[str, dict[str, Any]] = {
        f"run {order}": {"port": job.port.model_copy(update={"branch_order": order})}
        for order in BRANCH_ORDERS
        if order != job.port.branch_order
    }
    if outcome.made:
        ways["wait for their calls at the same time"] = {"overlaps_branches": True}
    for way, changed in ways.items():
        if outcome.problems:
            break
        for place, what in _differences(outcome, run(job.model_copy(update=changed)), rules, job.port):
            node = place.node and ", ".join(map(job.port.original_node, place.node.split(", ")))
            place = Place([AFTER, AFTER], None, node)  # after any difference that the first run shows
            summary = f"the branches of a Parallel share session_state, and if they {way}, {what}"
            outcome.problems.append(Problem("reordered", place, summary))
            break
    return outcome


def _steps(run: Run) -> list[Step]:
    return run.steps if run.engine == AGNO else []


def _differences(
    first: Outcome, other: Outcome, rules: Sequence[Rule], port: Port
) -> Iterator[tuple[Place, str]]:
    for problem in other.problems:
        if problem.kind != "unused":
            yield problem.place, problem.summary
    traces = (_settled(one.trace, port) for one in (first, other))
    mismatch = Comparison(next(traces), next(traces), CompareOptions(rules)).first_mismatch()
    if mismatch is not None:
        found, place = mismatch.difference, mismatch.place
        path = found.path if mismatch.part == "state" else f"{mismatch.part} {found.path}".strip()
        if mismatch.part == "state":
            run, step = place.address[:2]
            ours, theirs = (one.trace.runs[run].steps[step] for one in (first, other))
            place = Place([], None, _affected(ours, theirs, found.path, port) or place.node)
        yield place, f"{path} is {show(found.right)[:_SHOWN]} and not {show(found.left)[:_SHOWN]}"
    for problem in other.problems:
        yield problem.place, problem.summary


def _settled(trace: Trace, port: Port) -> Trace:
    """In the original's fields, and without what lies inside a Parallel, where the order is bound to show."""

    def counted(state: Frozen) -> Frozen:
        if isinstance(state, list):
            return list(map(counted, state))
        state = port.in_original_fields(state)
        return (
            {key: state[key] for key in state if key not in port.added} if isinstance(state, dict) else state
        )

    def settled(step: Step) -> Step:
        tasks = [Task(task.node, None, stores=stores_of([task]), error=task.error) for task in step.tasks]
        tasks.sort(key=lambda task: (task.node, show([task.error, task.stores])))
        return Step(step.number, tasks, counted(step.state))

    runs = [
        Run(
            run.graph,
            "",
            [],
            None,
            list(map(settled, run.steps)),
            counted(run.output),
            run.error,
            _paused(run),
        )
        for run in trace.runs
    ]
    result = with_messages_as_said(trace.result)
    return Trace("", runs, counted(result["states"] if is_a_conversations(result) else result), trace.error)


def _paused(run: Run) -> Frozen:
    return run.thread and standing(None, run.thread["latest"]["next"], has_db=True)


def _affected(one: Step, other: Step, path: str, port: Port) -> str:
    """The steps that leave another value in the field at `path`."""
    digests = Digests()
    deeds = [
        {
            (task.node, digests.of(value))
            for task in step.tasks
            for key, value in port.in_original_fields(task.writes or {}).items()
            if path == key or path.startswith((f"{key}.", f"{key}["))
        }
        for step in (one, other)
    ]
    return ", ".join(sorted({node for node, _ in deeds[0] ^ deeds[1]}))
