"""How the run of an Agno Workflow is written in a trace. Its probe and the comparison both use this."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

from harness.formats.port import Port
from harness.formats.trace import ENTRY, Run, Task, Trace, with_nested
from harness.values.frozen import Digests, Frozen

AGNO = "agno"  # the engine of a hand-written Workflow's runs
EXPORTED = "agno_port in agno"  # and of an export's, whose steps are Agno's and whose scheduler is ours
PAUSED = "a pause"
RAN_OUT = "ran out"


def is_hand_written(trace: Trace | None) -> bool:
    return trace is not None and any(run.engine == AGNO for run in trace.runs)


def helper_steps(expected: Trace, actual: Trace, port: Port) -> list[str]:
    nodes = {node for run in expected.runs for node in run.nodes}
    names = dict.fromkeys(task.node for run in actual.runs for task in tasks_of(run))
    return [name for name in names if port.original_node(name) not in nodes]


def changes(before: Frozen, after: Frozen) -> dict[str, Frozen]:
    digests = Digests()
    return {
        key: value
        for key, value in after.items()
        if key not in before or digests.of(before[key]) != digests.of(value)
    }


def session_as_thread(state: Frozen, waiting: list[str], *, has_db: bool) -> Frozen:
    """A session as a run's `thread`. `waiting` has the step that it is paused before, or just `PAUSED`."""
    return {"latest": {"next": waiting, "tasks": [], "values": state}, "checkpoints": [], "has_db": has_db}


def is_conversation_result(result: Frozen) -> bool:
    """Whether the judge ran the Workflow, and not an entry function, whose result is the app's own."""
    return isinstance(result, dict) and result.keys() == {"has_own_db", "states"}


def tasks_of(run: Run) -> Iterator[Task]:
    return (task for step in run.steps for task in step.tasks if task.node != ENTRY)


def inner_error(tasks: Iterable[Task]) -> Frozen:
    """A nested Workflow skips a failing step too, and its own step then succeeds."""
    inner = (one for task in tasks for _, run in with_nested("", task.runs) for one in tasks_of(run))
    return next((one.error for one in inner if one.error), None)


def stores_of(tasks: list[Task]) -> list[Frozen]:
    inner = [task for outer in tasks for run in outer.runs for task in tasks_of(run)]
    return [*(stores_of(inner) if inner else ()), *(put for task in tasks for put in task.stores)]


def are_concurrent(one: Task, other: Task) -> bool:
    """Whether they lie in two branches of one Parallel."""
    forks = zip(one.branch, other.branch, strict=False)
    return next((left[0] == right[0] for left, right in forks if left != right), False)


def why_it_stopped(run: Run) -> str | None:
    if loops := [event.nodes[0] for event in run.events if event.mode == RAN_OUT]:
        return f"the Loop {loops[0]!r} ran out of iterations, which Agno does not count as a failure"
    if run.error:
        return f"the workflow raised {run.error['raises']}: {run.error.get('message', '')}"
    return "the workflow paused" if run.is_paused else None
