"""Putting a trace's runs and tasks in the order of another's, where their own order says nothing."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import TypeVar

from harness.formats.trace import Place, Run, Trace, nested_prefix
from harness.values.frozen import Digests
from harness.values.ids import canonical

Item = TypeVar("Item")
PairedRun = tuple[Run, Run, int]  # the expected run, the actual one, and where that came among its caller's


def in_order_of(expected: Trace, actual: Trace, *, is_renamed: bool) -> Trace:
    """Graphs that one caller runs concurrently start in any order, and a step lists its nodes by name."""
    return dataclasses.replace(actual, runs=_Pairing(is_renamed).runs(expected.runs, actual.runs, Place([])))


def paired_runs(expected: Trace, actual: Trace, *, is_renamed: bool) -> list[tuple[Place, list[PairedRun]]]:
    """For each caller of several graphs, outermost first: which of its runs stands for which."""
    pairing = _Pairing(is_renamed)
    pairing.runs(expected.runs, actual.runs, Place([]))
    return pairing.callers


@dataclass
class _Pairing:
    is_renamed: bool
    callers: list[tuple[Place, list[PairedRun]]] = field(default_factory=list)

    def runs(self, expected: list[Run], actual: list[Run], caller: Place) -> list[Run]:
        if len(actual) > 1:
            order = _order(expected, actual, _opening)
            actual = [actual[position] for position in order]
            self.callers.append((caller, list(zip(expected, actual, order, strict=False))))
        pairs = enumerate(zip(expected, actual, strict=False))
        paired = [
            self._nested(expected_one, actual_one, caller, index)
            for index, (expected_one, actual_one) in pairs
        ]
        return paired + actual[len(paired) :]

    def _nested(self, expected: Run, actual: Run, caller: Place, run: int) -> Run:
        steps, prefix = list(actual.steps), nested_prefix(caller.node) if caller.node else ""
        for index, (expected_one, actual_one) in enumerate(zip(expected.steps, actual.steps, strict=False)):
            tasks = list(actual_one.tasks)
            if self.is_renamed:
                tasks = [
                    tasks[position] for position in _order(expected_one.tasks, tasks, lambda task: task.node)
                ]
            for position, (one, other) in enumerate(zip(expected_one.tasks, tasks, strict=False)):
                if other.runs:
                    place = Place(
                        [*caller.address, run, index, position], expected_one.number, prefix + one.node
                    )
                    tasks[position] = dataclasses.replace(other, runs=self.runs(one.runs, other.runs, place))
            steps[index] = dataclasses.replace(actual_one, tasks=tasks)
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
