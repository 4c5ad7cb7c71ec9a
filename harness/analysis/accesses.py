"""What each task was seen to do with its input, and what that comes to for each node."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field

from harness.analysis.results import Access
from harness.formats.trace import Run, Step, Task, Trace, nested_prefix
from harness.values.frozen import Digests

ENTRY = "__start__"

Address = tuple[int, ...]


@dataclass
class TaskAccess:
    """How one task used its input."""

    address: list[int]
    reads: list[str] | None = None  # with its routers'; None if it takes the whole state
    mutates: list[str] = field(default_factory=list)
    is_sent: bool = False  # its input is a Send's
    chooses: bool = False  # a router or a Command decides what follows it
    files_read: list[str] = field(default_factory=list)  # by its own code, and not by a call's
    files_written: list[str] = field(default_factory=list)
    lists_a_folder: bool = False


def by_node(trace: Trace, by_task: dict[Address, TaskAccess], callers: set[Address]) -> list[Access]:
    """Each node's accesses over all its tasks. `callers` are the tasks that made a recorded call."""
    found: dict[str, Access] = {}
    digests = Digests()
    for address, name, task, step, before in _tasks(trace.runs, (), ""):
        seen = by_task.get(address) or TaskAccess(list(address))
        access = found.setdefault(name, Access(name, reads=[], has_effect=False))
        if access.reads is not None:
            access.reads = None if seen.reads is None else sorted({*access.reads, *seen.reads})
        access.writes = sorted({*access.writes, *(task.writes or ())})
        access.mutates = sorted({*access.mutates, *seen.mutates})
        acts = address in callers or seen.chooses or seen.mutates or _acts(task)
        access.has_effect = access.has_effect or bool(acts) or _changes(task, step, before, digests)
    # A node may also ask for a key that no state has, as `ToolNode` does.
    keys = {key for _, run in trace.all_runs() for step in run.steps for key in step.state or ()}
    for access in found.values():
        access.reads = access.reads and [key for key in access.reads if key in keys]
    return list(found.values())


def _acts(task: Task) -> bool:
    return bool(
        task.writes is None or task.runs or task.stores or task.interrupts or task.emits or task.calls_emit
    )


def _changes(task: Task, step: Step, before: Step | None, digests: Digests) -> bool:
    if before is None or before.state is None or step.state is None:
        return bool(task.writes)
    return any(
        key not in before.state or digests.of(before.state[key]) != digests.of(step.state.get(key))
        for key in task.writes
    )


def _tasks(
    runs: list[Run], caller: Address, prefix: str
) -> Iterator[tuple[Address, str, Task, Step, Step | None]]:
    """Every task, with its address, its name, its step and the step before."""
    for run_index, run in enumerate(runs):
        for index, step in enumerate(run.steps):
            for position, task in enumerate(step.tasks):
                address = (*caller, run_index, index, position)
                if task.node != ENTRY:
                    yield address, prefix + task.node, task, step, run.steps[index - 1] if index else None
                yield from _tasks(task.runs, address, nested_prefix(prefix + task.node))
