"""Whether an Agno port depends on the order in which the branches of a `Parallel` happen to run."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness import scenario as scenarios
from harness.compare.by_states import AGNO
from harness.compare.differences import show
from harness.compare.mapping import BRANCH_ORDERS
from harness.compare.points import AFTER
from harness.compare.rules import Rule
from harness.compare.traces import Comparison, Terms
from harness.engines.job import Job, Outcome
from harness.replay.ledger import Problem
from harness.trace import Place, Run, Step, Task, Trace
from harness.values.frozen import Digests

_SHOWN = 80  # characters of each value


def with_races(job: Job, run: Callable[[Job], Outcome]) -> Outcome:
    """The job's outcome. If it ran a Parallel, it runs again in the other orders, and must end the same."""
    outcome = run(job)
    if not any(len(step.tasks) > 1 for _, one in outcome.trace.all_runs() for step in _steps(one)):
        return outcome
    rules = scenarios.parse(Path(job.folder), job.settings).settings.rules
    for order in (order for order in BRANCH_ORDERS if order != job.port.branch_order):
        if outcome.problems:
            break
        other = run(job.model_copy(update={"port": job.port.model_copy(update={"branch_order": order})}))
        for place, what in _differences(outcome, other, rules):
            node = place.node and ", ".join(map(job.port.original_node, place.node.split(", ")))
            place = Place([AFTER, AFTER], None, node)  # after any difference that the first run shows
            summary = f"the branches of a Parallel share session_state, and if they run {order}, {what}"
            outcome.problems.append(Problem("reordered", place, summary))
            break
    return outcome


def _steps(run: Run) -> list[Step]:
    return run.steps if run.engine == AGNO else []


def _differences(first: Outcome, other: Outcome, rules: Sequence[Rule]) -> Iterator[tuple[Place, str]]:
    for problem in other.problems:
        if problem.kind != "unused":
            yield problem.place, problem.summary
    mismatch = Comparison(_settled(first.trace), _settled(other.trace), Terms(rules)).first_mismatch()
    if mismatch is not None:
        found, place = mismatch.difference, mismatch.place
        path = found.path if mismatch.part == "state" else f"{mismatch.part} {found.path}".strip()
        if mismatch.part == "state":
            run, step = place.address[:2]
            ours, theirs = (one.trace.runs[run].steps[step] for one in (first, other))
            place = Place([], None, _affected(ours, theirs, found.path) or place.node)
        yield place, f"{path} is {show(found.right)[:_SHOWN]} and not {show(found.left)[:_SHOWN]}"
    for problem in other.problems:
        yield problem.place, problem.summary


def _settled(trace: Trace) -> Trace:
    """Without what lies inside a Parallel, where the order is bound to show."""

    def settled(step: Step) -> Step:
        tasks = sorted(step.tasks, key=lambda task: (task.node, show(task.error)))
        return Step(step.number, [Task(task.node, None, error=task.error) for task in tasks], step.state)

    runs = [
        Run(run.graph, "", [], None, list(map(settled, run.steps)), run.output, run.error, run.thread)
        for run in trace.runs
    ]
    return Trace("", runs, error=trace.error)


def _affected(one: Step, other: Step, path: str) -> str:
    """The steps that leave another value in the field at `path`."""
    digests = Digests()
    deeds = [
        {
            (task.node, digests.of(value))
            for task in step.tasks
            for key, value in (task.writes or {}).items()
            if path == key or path.startswith((f"{key}.", f"{key}["))
        }
        for step in (one, other)
    ]
    return ", ".join(sorted({node for node, _ in deeds[0] ^ deeds[1]}))
