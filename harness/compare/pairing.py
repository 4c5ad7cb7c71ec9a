"""Putting a trace's runs and tasks in the order of another's, where their own order says nothing."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from typing import TypeVar

from harness.trace import Run, Trace
from harness.values.frozen import Digests
from harness.values.ids import canonical

Item = TypeVar("Item")


def in_order_of(expected: Trace, actual: Trace, *, is_renamed: bool) -> Trace:
    """Graphs that one caller runs side by side start in any order, and a step lists its nodes by name."""
    return dataclasses.replace(actual, runs=_runs(expected.runs, actual.runs, is_renamed))


def _runs(expected: list[Run], actual: list[Run], is_renamed: bool) -> list[Run]:
    if len(actual) > 1:
        actual = _paired(expected, actual, _opening)
    paired = [_nested(ours, theirs, is_renamed) for ours, theirs in zip(expected, actual, strict=False)]
    return paired + actual[len(paired) :]


def _nested(expected: Run, actual: Run, is_renamed: bool) -> Run:
    steps = list(actual.steps)
    for index, (ours, theirs) in enumerate(zip(expected.steps, actual.steps, strict=False)):
        listed = _paired(ours.tasks, theirs.tasks, lambda task: task.node) if is_renamed else theirs.tasks
        pairs = zip(ours.tasks, listed, strict=False)
        tasks = [dataclasses.replace(b, runs=_runs(a.runs, b.runs, is_renamed)) for a, b in pairs]
        steps[index] = dataclasses.replace(theirs, tasks=tasks + listed[len(tasks) :])
    return dataclasses.replace(actual, steps=steps)


def _paired(expected: list[Item], actual: list[Item], key: Callable[[Item], Hashable]) -> list[Item]:
    """Each of `actual` opposite its like. The others fill the gaps, in their own order."""
    waiting: dict[Hashable, list[int]] = {}
    for position, item in reversed(list(enumerate(actual))):
        waiting.setdefault(key(item), []).append(position)
    chosen = [alike.pop() if (alike := waiting.get(key(item))) else None for item in expected]
    rest = iter(sorted(position for positions in waiting.values() for position in positions))
    order = [next(rest, None) if position is None else position for position in chosen]
    return [actual[position] for position in (*order, *rest) if position is not None]


def _opening(run: Run) -> str:
    first_nodes = [task.node for step in run.steps[:2] for task in step.tasks]
    return Digests().of([canonical(run.input), first_nodes])
