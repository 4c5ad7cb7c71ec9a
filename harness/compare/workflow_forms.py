"""Comparing an `AgnoWorkflow` with a graph, where it passes on the same data in another form.

A workflow streams the state after each node, and its nodes' custom events. That carries what a graph's
`updates`, `values` and `custom` modes do, in another form. Those events are left out here, since the writes,
states, custom events and interrupts that they are made from are all compared. Any other event still counts.

Likewise a workflow that is a node is handed only the fields that it shares, and hands back only what it has
changed, where a subgraph takes and gives whole states. Those are left out, since the states that come of them
are compared, on both sides of the node.
"""

from __future__ import annotations

from dataclasses import replace

from harness.formats.trace import ENTRY, Event, Run, Task, Trace


def alike(expected: Trace, actual: Trace) -> tuple[Trace, Trace]:
    if not any(run.is_workflow_stream or run.is_workflow_node for _, run in actual.all_runs()):
        return expected, actual
    left, right = _runs(expected.runs, actual.runs)
    return replace(expected, runs=left), replace(actual, runs=right)


def _runs(expected: list[Run], actual: list[Run]) -> tuple[list[Run], list[Run]]:
    left, right = ([_copy(run) for run in side] for side in (expected, actual))
    for original, ported in zip(left, right, strict=False):
        if ported.is_workflow_stream and original.is_streamed:
            original.events = [event for event in original.events if not _is_carried(event)]
            original.output = ported.output = None
        for steps in zip(original.steps, ported.steps, strict=False):
            for one, other in zip(*(step.tasks for step in steps), strict=False):
                one.runs, other.runs = _runs(one.runs, other.runs)
                if [run.is_workflow_node for run in (*one.runs, *other.runs)] == [False, True]:
                    _without_handover(one)
                    _without_handover(other)
    return left, right


def _without_handover(task: Task) -> None:
    [inner] = task.runs
    inner.input, task.writes = None, None if task.writes is None else {}
    for entry in (one for step in inner.steps[:1] for one in step.tasks if one.node == ENTRY):
        entry.input, entry.writes = None, {}


def _copy(run: Run) -> Run:
    return replace(run, steps=[replace(step, tasks=list(map(replace, step.tasks))) for step in run.steps])


def _is_carried(event: Event) -> bool:
    """A workflow streams nothing from inside a subgraph."""
    own = [node for node in event.nodes if node != "__interrupt__"]
    return len(own) <= {"updates": 1, "values": 0, "custom": 0}.get(event.mode, -1)
