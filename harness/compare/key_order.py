"""Finding a dict whose keys come in another order. That is no difference, but the app's readers may mind."""

from __future__ import annotations

from collections.abc import Iterator

from harness.compare.pairing import in_order_of
from harness.formats.port import Port
from harness.formats.trace import INTERRUPT, Run, Trace, nested_prefix
from harness.formats.workflow_trace import is_hand_written
from harness.values.differences import Path, spell
from harness.values.frozen import TAG, Frozen, Visited, kind_of


def first_reordered(expected: Trace, actual: Trace, port: Port) -> str | None:
    """Where that is, in words."""
    if by_steps := port.compare == "steps" and not is_hand_written(actual):
        actual = in_order_of(expected, port.in_original_nodes(actual), is_renamed=bool(port.nodes))
    search = _Search(expected)
    values = [
        *_values(expected.runs, actual.runs, "", by_steps),
        ("result", "", expected.result, actual.result),
    ]
    for part, where, left, right in values:
        if (path := search.within(left, right)) is not None:
            return spell((part, *path)) + where
    return None


def _values(
    expected: list[Run], actual: list[Run], prefix: str, by_steps: bool
) -> Iterator[tuple[str, str, Frozen, Frozen]]:
    for ours, theirs in zip(expected, actual, strict=False):
        for step, other in zip(ours.steps, theirs.steps, strict=False) if by_steps else ():
            for task, ported in zip(step.tasks, other.tasks, strict=False):
                yield from _values(task.runs, ported.runs, nested_prefix(prefix + task.node), by_steps)
                yield "writes", f" of node {prefix}{task.node}", task.writes, ported.writes
            yield "state", f" after step {step.number}", step.state, other.state
        yield "output", "", ours.output, theirs.output


class _Search:
    """Goes through each part once, however many states share it."""

    def __init__(self, expected: Trace) -> None:
        self._visited = Visited()
        runs = [run for _, run in expected.all_runs()]
        steps = [step for run in runs for step in run.steps]
        states = [*(step.state for step in steps), *(task.writes for step in steps for task in step.tasks)]
        # An engine decides the order of a state's keys, and of the nodes in an update, wherever those end up.
        self._state_keys = {INTERRUPT}.union(*(state for state in states if isinstance(state, dict)))
        self._nodes = {node for run in runs for node in run.nodes}

    def within(self, left: Frozen, right: Frozen) -> Path | None:
        if type(left) is not type(right) or next(self._visited.unseen([left]), None) is None:
            return None
        if isinstance(left, list):
            start = len(left) - len(self._visited.added(left))
            parts: list[str | int] = [*range(start, min(len(left), len(right)))]
        elif kind_of(left) == "message":  # which libraries put together
            return None
        elif self._is_reordered(left, right):
            return ()
        else:
            parts = [key for key in left if key in right]
        for part in parts:
            if (
                isinstance(left[part], (dict, list))
                and (path := self.within(left[part], right[part])) is not None
            ):
                return (part, *path)
        return None

    def _is_reordered(self, left: dict[str, Frozen], right: dict[str, Frozen]) -> bool:
        if kind_of(left) == kind_of(right) == "dict":
            ours, theirs = ([repr(key) for key, _ in one["items"]] for one in (left, right))
        elif TAG in left or left.keys() <= self._state_keys or left.keys() <= self._nodes:
            return False
        else:
            ours, theirs = list(left), list(right)
        return ours != theirs and sorted(ours) == sorted(theirs)
