"""What a verdict says about each node."""

from __future__ import annotations

import sys
from collections.abc import Iterator

from harness.compare.by_states import is_hand_written
from harness.report.model import Node, NodeStatus
from harness.trace import NESTING, Place, Run, Step, nested_prefix
from harness.verdict import Status, Verdict

_ENTRY = "__start__"
_END = sys.maxsize  # as the last index of an address: after everything inside


def node_rows(verdict: Verdict) -> list[Node]:
    """No rows without a sound baseline: a stale replay does not say which nodes the app runs."""
    reference = verdict.reference or verdict.baseline
    if reference is None or verdict.status in (Status.STALE, Status.UNREADABLE):
        return []
    names = (prefix + name for prefix, run in reference.all_runs() for name in run.nodes)
    rows = {name: Node(name, NodeStatus.NEVER_RUN) for name in names}
    place = verdict.finding.place if verdict.finding and verdict.status is Status.DIVERGED else None
    compared_up_to = [_END] if verdict.finding is None else place.address if place else []

    steps = list(_steps(reference.runs, [], ""))
    blamed = _blamed(place, steps)
    unfinished: list[list[int]] = []
    for address, prefix, step in steps:
        is_settled = not any(address[: len(caller)] == caller for caller in unfinished)
        for position, task in enumerate(step.tasks):
            name = prefix + task.node
            if task.node == _ENTRY and name not in blamed:
                continue
            row = rows.setdefault(name, Node(name, NodeStatus.NEVER_RUN))
            row.times_run += 1
            # When a task fails, neither its siblings' writes nor the graphs that they call are compared.
            has_outcome = is_settled and (task.writes is not None or task.error is not None)
            if not has_outcome:
                unfinished.append([*address, position])
            is_at_fault = place is not None and name in blamed and step.number == place.step
            row.times_matched += has_outcome and not is_at_fault and [*address, _END] < compared_up_to

    for row in rows.values():
        if row.name in blamed:
            row.status = NodeStatus.DIVERGED
        elif row.times_run and not {row.name, row.name.rpartition(NESTING)[2]}.isdisjoint(
            verdict.port.unmatched
        ):
            row.status, row.times_matched = NodeStatus.NOT_COMPARED, 0
        elif row.times_run and NESTING in row.name and is_hand_written(verdict.candidate):
            row.status, row.times_matched = NodeStatus.NOT_COMPARED, 0  # one Agno step does a subgraph's work
        elif row.times_run:
            row.status = NodeStatus.MATCHED if row.times_matched == row.times_run else NodeStatus.NOT_REACHED
    for call in verdict.recording.calls if verdict.recording else ():
        if call.place.node in rows and not call.runs_live:
            rows[call.place.node].calls += 1
            rows[call.place.node].call_seconds = round(rows[call.place.node].call_seconds + call.seconds, 6)
    return list(rows.values())


def _steps(runs: list[Run], caller: list[int], prefix: str) -> Iterator[tuple[list[int], str, Step]]:
    for run_index, run in enumerate(runs):
        for step_index, step in enumerate(run.steps):
            address = [*caller, run_index, step_index]
            yield address, prefix, step
            for position, task in enumerate(step.tasks):
                yield from _steps(task.runs, [*address, position], nested_prefix(prefix + task.node))


def _blamed(place: Place | None, steps: list[tuple[list[int], str, Step]]) -> set[str]:
    """The node that a finding names, or all of a step's if it names them together, and their callers."""
    if place is None or place.node is None:
        return set()
    named = {place.node}
    for _, prefix, step in steps:
        together = dict.fromkeys(prefix + task.node for task in step.tasks)
        if step.number == place.step and ", ".join(together) == place.node:
            named |= together.keys()
    every = {prefix + task.node for _, prefix, step in steps for task in step.tasks}
    return named | {caller for caller in every if any(n.startswith(nested_prefix(caller)) for n in named)}
