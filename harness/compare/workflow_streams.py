"""Comparing a run that is read from an `AgnoWorkflow`'s stream with one that is read from a graph's.

A workflow streams the state after each node, and its nodes' custom events. That carries what a graph's
`updates`, `values` and `custom` modes do, in another form. Those events are left out here, since the writes,
states, custom events and interrupts that they are made from are all compared. Any other event still counts.
"""

from __future__ import annotations

from dataclasses import replace

from harness.formats.trace import Event, Run, Trace


def alike(expected: Trace, actual: Trace) -> tuple[Trace, Trace]:
    if not any(run.is_workflow_stream for _, run in actual.all_runs()):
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
    return left, right


def _copy(run: Run) -> Run:
    return replace(run, steps=[replace(step, tasks=list(map(replace, step.tasks))) for step in run.steps])


def _is_carried(event: Event) -> bool:
    """A workflow streams nothing from inside a subgraph."""
    own = [node for node in event.nodes if node != "__interrupt__"]
    return len(own) <= {"updates": 1, "values": 0, "custom": 0}.get(event.mode, -1)
