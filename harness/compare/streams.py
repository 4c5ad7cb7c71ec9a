"""A run's stream events, in an order that does not depend on timing.

Parallel tasks report in any order. So events are compared in a list for each node and mode.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable

from harness.compare.normalisation import as_written
from harness.formats.trace import NESTING, Event, Run, with_nested
from harness.values.frozen import Digests, Frozen
from harness.values.ids import canonical, ids_in

_FROM_INSIDE_CALLS = ("messages", "callbacks", "tools")
_WITHOUT_A_NODE = ("custom", "tools")  # the order of custom events within each task is in its `emits`
_WRITES = ("updates", "task ends")

NodeAndMode = tuple[str, str]


def by_node_and_mode(
    run: Run, message_keys: set[str], *, without_modes: tuple[str, ...]
) -> dict[NodeAndMode, list[Frozen]]:
    if not run.events:
        return {}
    repeated, unsettled = _repeated_in_a_step(run), _cut_short(run)
    grouped: dict[NodeAndMode, dict[int, list[Frozen]]] = {}
    for position, event in enumerate(run.events):
        if not event.mode.startswith(without_modes) and not _is_under(event, unsettled):
            by_group = grouped.setdefault((NESTING.join(event.nodes), event.mode), {})
            data = as_written(event.data, message_keys) if event.mode in _WRITES else event.data
            by_group.setdefault(-position if event.group is None else event.group, []).append(data)
    order, found = _SteadyOrder(run), {}
    for (node, mode), groups in sorted(grouped.items()):
        ordered = list(groups.values())
        is_racy = mode.startswith((*_FROM_INSIDE_CALLS, *_WITHOUT_A_NODE)) or node.endswith("__interrupt__")
        if is_racy or repeated.intersection(node.split(NESTING)):
            ordered = order.of(ordered)
        found[node, mode] = [data for group in ordered for data in group]
    return found


class _SteadyOrder:
    """Sorts groups of events by content, and those that are equal but for their ids as the run has those."""

    def __init__(self, run: Run) -> None:
        self._run, self._digests = run, Digests()
        self._ranks: dict[str, int] = {}

    def of(self, groups: list[list[Frozen]]) -> list[list[Frozen]]:
        digests = {id(group): self._digests.of(canonical(group)) for group in groups}
        if len(set(digests.values())) == len(groups):
            return sorted(groups, key=lambda group: digests[id(group)])
        if not self._ranks:
            runs = [inner for _, inner in with_nested("", [self._run])]
            steps = [step for inner in runs for step in inner.steps]
            held = [[[task.input, task.writes] for task in step.tasks] + [step.state] for step in steps]
            self._rank(ids_in([held, [inner.output for inner in runs]]))
        ranks = self._ranks
        groups = sorted(
            groups,
            key=lambda group: (digests[id(group)], [ranks.get(one, len(ranks)) for one in ids_in(group)]),
        )
        self._rank(ids_in(groups))  # another mode may report the same messages
        return groups

    def _rank(self, ids: Iterable[str]) -> None:
        for one in ids:
            self._ranks.setdefault(one, len(self._ranks))


def _repeated_in_a_step(run: Run) -> set[str]:
    """Nodes that share their list with another task: Sends, and those that run several graphs."""
    names: set[str] = set()
    for _, inner in with_nested("", [run]):
        for step in inner.steps:
            names.update(
                name for name, count in Counter(task.node for task in step.tasks).items() if count > 1
            )
            names.update(task.node for task in step.tasks if len(task.runs) > 1)
    return names


def _cut_short(run: Run) -> set[str]:
    """The nodes of a step that failed with several at work. How far each got is down to timing."""
    last_steps = (inner.steps[-1] for _, inner in with_nested("", [run]) if inner.steps and inner.error)
    failed = (step for step in last_steps if len(step.tasks) > 1 and any(task.error for task in step.tasks))
    return {task.node for step in failed for task in step.tasks}


def _is_under(event: Event, nodes: set[str]) -> bool:
    return bool(nodes) and (event.mode in _WITHOUT_A_NODE or not nodes.isdisjoint(event.nodes))
