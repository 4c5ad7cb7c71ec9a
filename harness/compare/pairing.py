"""Putting a trace's runs and tasks in the order of another's, where their own order says nothing."""

from __future__ import annotations

import dataclasses
from collections import Counter
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import TypeVar

from harness.formats.trace import Run, Trace
from harness.values.frozen import Digests
from harness.values.ids import canonical

Item = TypeVar("Item")


def in_order_of(expected: Trace, actual: Trace, *, is_renamed: bool) -> Trace:
    """Graphs that one caller runs concurrently start in any order, and a step lists its nodes by name."""
    return dataclasses.replace(actual, runs=_Pairing(is_renamed).runs(expected.runs, actual.runs))


def has_moved_runs(expected: Trace, actual: Trace, *, is_renamed: bool) -> bool:
    """Whether any caller starts its graphs in another order."""
    pairing = _Pairing(is_renamed)
    pairing.runs(expected.runs, actual.runs)
    return pairing.has_moved


@dataclass
class _Pairing:
    is_renamed: bool
    has_moved: bool = False

    def runs(self, expected: list[Run], actual: list[Run]) -> list[Run]:
        if len(actual) > 1:
            # Equal ones go by the thread or asyncio task that ran each, if both sides start them alike.
            is_alike = Counter(map(_opening_and_starter, expected)) == Counter(
                map(_opening_and_starter, actual)
            )
            order = _order(expected, actual, _opening_and_starter if is_alike else opening)
            actual = [actual[position] for position in order]
            self.has_moved |= order != sorted(order)
        paired = [self._nested(one, other) for one, other in zip(expected, actual, strict=False)]
        return paired + actual[len(paired) :]

    def _nested(self, expected: Run, actual: Run) -> Run:
        steps = list(actual.steps)
        for index, (expected_one, actual_one) in enumerate(zip(expected.steps, actual.steps, strict=False)):
            tasks = list(actual_one.tasks)
            if self.is_renamed:
                tasks = [
                    tasks[position] for position in _order(expected_one.tasks, tasks, lambda task: task.node)
                ]
            for position, (one, other) in enumerate(zip(expected_one.tasks, tasks, strict=False)):
                if other.runs:
                    tasks[position] = dataclasses.replace(other, runs=self.runs(one.runs, other.runs))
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


def _opening_and_starter(run: Run) -> Hashable:
    return opening(run), *run.spawn_path


def opening(run: Run) -> str:
    """What tells a run from the others of its caller."""
    first_nodes = [task.node for step in run.steps[:2] for task in step.tasks]
    return Digests().of([canonical(run.input), first_nodes])
