"""What a verdict says about each node, and about each time that it ran.

A comparison stops at its first finding. So the tasks in the steps before that place have matched, those that
the finding names have diverged, with their callers, and the rest were not reached.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from dataclasses import dataclass

from harness.analysis.accesses import ENTRY
from harness.check.verdict import Status, Verdict
from harness.formats.trace import NESTING, Place, Run, Step, Task, Trace, nested_prefix
from harness.formats.workflow_trace import is_hand_written
from harness.report.model import Node, NodeStatus

_END = sys.maxsize  # as the last index of an address: after everything inside


@dataclass
class TracedTask:
    """One task of a trace, with where it lies and what the verdict says of it."""

    address: list[int]
    name: str
    run: Run
    step: Step
    task: Task
    status: NodeStatus = NodeStatus.NOT_REACHED


def node_rows(verdict: Verdict) -> list[Node]:
    if verdict.reference is None:
        return []
    reference = verdict.reference.trace
    names = (prefix + name for prefix, run in reference.all_runs() for name in run.nodes)
    rows = {name: Node(name, NodeStatus.NEVER_RUN) for name in names}
    seen: dict[str, set[NodeStatus]] = {}
    for traced in judged_tasks(verdict, reference):
        if traced.task.node != ENTRY or traced.status is NodeStatus.DIVERGED:
            row = rows.setdefault(traced.name, Node(traced.name, NodeStatus.NEVER_RUN))
            row.times_run += 1
            row.times_matched += traced.status is NodeStatus.MATCHED
            seen.setdefault(traced.name, set()).add(traced.status)
    worst_first = (NodeStatus.DIVERGED, NodeStatus.NOT_COMPARED, NodeStatus.NOT_REACHED, NodeStatus.MATCHED)
    for name, statuses in seen.items():
        rows[name].status = min(statuses, key=worst_first.index)
    for name in _named(_place(verdict), []) & rows.keys():  # perhaps one that only the candidate ran
        rows[name].status = NodeStatus.DIVERGED
    for call in verdict.reference.calls:
        if call.place.node in rows and not call.runs_live:
            rows[call.place.node].calls += 1
            rows[call.place.node].call_seconds = round(rows[call.place.node].call_seconds + call.seconds, 6)
    return list(rows.values())


def tasks_in(runs: list[Run], caller: tuple[int, ...] = (), prefix: str = "") -> Iterator[TracedTask]:
    """All tasks in order, each before those of the graphs that it calls."""
    for run_index, run in enumerate(runs):
        for step_index, step in enumerate(run.steps):
            for position, task in enumerate(step.tasks):
                address = (*caller, run_index, step_index, position)
                yield TracedTask(list(address), prefix + task.node, run, step, task)
                yield from tasks_in(task.runs, address, nested_prefix(prefix + task.node))


def judged_tasks(verdict: Verdict, reference: Trace) -> list[TracedTask]:
    tasks, place = list(tasks_in(reference.runs)), _place(verdict)
    compared_up_to = [_END] if verdict.finding is None else place.address if place else []
    at_fault = _at_fault(place, tasks)
    is_on_agno = is_hand_written(verdict.candidate) and not is_hand_written(reference)
    unfinished: set[tuple[int, ...]] = set()
    # A restructured port's finding need not come before a node that it left out.
    ran = verdict.candidate and {
        verdict.port.original_node(one.name) for one in tasks_in(verdict.candidate.runs)
    }
    for traced in tasks:
        address, task = tuple(traced.address), traced.task
        # When a task fails, neither its siblings' writes nor the graphs that they call are compared.
        has_outcome = task.writes is not None or task.error is not None or bool(task.interrupts)
        if (
            not (has_outcome or _hands_off(traced))
            or address[:-3] in unfinished
            or traced.step.is_cut_short(task)
        ):
            unfinished.add(address)
        if address in at_fault:
            traced.status = NodeStatus.DIVERGED
        elif not {traced.name, traced.name.rpartition(NESTING)[2]}.isdisjoint(verdict.port.unmatched):
            traced.status = NodeStatus.NOT_COMPARED
        elif is_on_agno and len(address) > 3:
            traced.status = NodeStatus.NOT_COMPARED  # one Agno step does a subgraph's work
        elif verdict.finding and task.node != ENTRY and traced.name not in (ran or ()):
            traced.status = NodeStatus.NOT_REACHED
        elif address not in unfinished and [*address[:-1], _END] < compared_up_to:
            traced.status = NodeStatus.MATCHED
    return tasks


def _hands_off(traced: TracedTask) -> bool:
    """Its command is compared as the parent's writes. Of several tasks, any may have given it."""
    error = traced.run.error
    return isinstance(error, dict) and error.get("raises") == "ParentCommand" and len(traced.step.tasks) == 1


def _place(verdict: Verdict) -> Place | None:
    return verdict.finding.place if verdict.finding and verdict.status is Status.DIVERGED else None


def _named(place: Place | None, tasks: list[TracedTask]) -> set[str]:
    """The node that a finding names, or all of a step's if it names them together."""
    if place is None or place.node is None:
        return set()
    steps: dict[tuple[int, ...], dict[str, None]] = {}
    for traced in tasks:
        if traced.step.number == place.step:
            steps.setdefault(tuple(traced.address[:-1]), {})[traced.name] = None
    return {place.node}.union(*(names for names in steps.values() if ", ".join(names) == place.node))


def _at_fault(place: Place | None, tasks: list[TracedTask]) -> set[tuple[int, ...]]:
    """The addresses of the named nodes' last tasks up to `place`, and of their callers."""
    names = _named(place, tasks)
    named = [traced.address for traced in tasks if traced.name in names]
    if place is None or not named:
        return set()
    if exact := [address for address in named if place.address[: len(address)] == address]:
        found = exact
    else:
        steps = [address[:-1] for address in named]
        step = max((one for one in steps if one <= place.address), default=steps[0])
        found = [address for address in named if address[:-1] == step]
    return {tuple(address[:length]) for address in found for length in range(3, len(address) + 1, 3)}
