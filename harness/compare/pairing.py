"""Putting a trace's runs and tasks in the order of another's, where their own order says nothing."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeVar

from harness.formats.trace import Place, Run, Trace, nested_prefix
from harness.values.frozen import Digests
from harness.values.ids import canonical

Item = TypeVar("Item")


def in_order_of(expected: Trace, actual: Trace, *, is_renamed: bool) -> Trace:
    """Graphs that one caller runs side by side start in any order, and a step lists its nodes by name."""
    return dataclasses.replace(actual, runs=_Pairing(is_renamed).runs(expected.runs, actual.runs, Place([])))


def first_swap(expected: Trace, actual: Trace, *, is_renamed: bool) -> Place | None:
    """The first caller that runs two graphs one after the other in both traces, but in opposite orders."""
    pairing = _Pairing(is_renamed)
    pairing.runs(expected.runs, actual.runs, Place([]))
    return pairing.swap


@dataclass
class _Pairing:
    is_renamed: bool
    swap: Place | None = None

    def runs(self, expected: list[Run], actual: list[Run], caller: Place) -> list[Run]:
        if len(actual) > 1:
            order = _order(expected, actual, _opening)
            actual, latest = [actual[position] for position in order], dict[tuple[int, int], int]()
            for ours, theirs, position in zip(expected, actual, order, strict=False):
                if latest.get((ours.sequence_id, theirs.sequence_id), 0) > position:
                    self.swap = self.swap or caller
                latest[ours.sequence_id, theirs.sequence_id] = position
        pairs = enumerate(zip(expected, actual, strict=False))
        paired = [self._nested(ours, theirs, caller, index) for index, (ours, theirs) in pairs]
        return paired + actual[len(paired) :]

    def _nested(self, expected: Run, actual: Run, caller: Place, run: int) -> Run:
        steps, prefix = list(actual.steps), nested_prefix(caller.node) if caller.node else ""
        for index, (ours, theirs) in enumerate(zip(expected.steps, actual.steps, strict=False)):
            tasks = list(theirs.tasks)
            if self.is_renamed:
                tasks = [tasks[position] for position in _order(ours.tasks, tasks, lambda task: task.node)]
            for position, (one, other) in enumerate(zip(ours.tasks, tasks, strict=False)):
                if other.runs:
                    place = Place([*caller.address, run, index, position], ours.number, prefix + one.node)
                    tasks[position] = dataclasses.replace(other, runs=self.runs(one.runs, other.runs, place))
            steps[index] = dataclasses.replace(theirs, tasks=tasks)
        return dataclasses.replace(actual, steps=steps)


def _order(expected: list[Item], actual: list[Item], key: Callable[[Item], Hashable]) -> list[int]:
    """The positions in `actual`, each opposite its like. The others fill the gaps, in their own order."""
    waiting: dict[Hashable, list[int]] = {}
    for position, item in reversed(list(enumerate(actual))):
        waiting.setdefault(key(item), []).append(position)
    chosen = [alike.pop() if (alike := waiting.get(key(item))) else None for item in expected]
    rest = iter(sorted(position for positions in waiting.values() for position in positions))
    order = [next(rest, None) if position is None else position for position in chosen]
    return [position for position in (*order, *rest) if position is not None]


def _opening(run: Run) -> str:
    first_nodes = [task.node for step in run.steps[:2] for task in step.tasks]
    return Digests().of([canonical(run.input), first_nodes])
