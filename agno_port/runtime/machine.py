"""The superstep machine. It says which tasks are due and takes their writes; it does no I/O.

Invariants:
- `values` is replaced by `commit` and never edited, so siblings cannot see each other's writes.
- `values` keeps the schema's key order, whatever order the keys were first written in.
- Tasks are listed in the order their writes apply: triggered nodes by name, then Sends as sent.
- Step 0 applies the input. The run is out of steps once `step` passes `stop`.
"""

from __future__ import annotations

import copy
from collections import deque
from collections.abc import Collection, Sequence
from typing import Any

from agno_port.graph.plan import Join, Node, Plan, Reader
from agno_port.state.channels import ABSENT
from agno_port.state.schema import ROOT, is_model
from agno_port.state.updates import Write


class Task:
    """One call of a node. Running it fills in `writes`, `goto` and `sends`, or `error`."""

    __slots__ = ("error", "goto", "input", "node", "reduced", "send_index", "sends", "writes")

    def __init__(self, node: Node, input: Any, send_index: int | None = None) -> None:
        self.node = node
        self.input = input
        self.send_index = send_index
        self.writes: list[Write] = []
        self.goto: tuple[str, ...] = ()
        self.sends: Sequence[Any] = ()
        self.error: BaseException | None = None
        self.reduced: dict[str, Any] | None = None  # its writes after the reducers, if a router needed them


class Machine:
    __slots__ = ("arrived", "held", "input", "plan", "sends", "step", "stop", "tasks", "triggered", "values")

    def __init__(self, plan: Plan, input: Any, recursion_limit: int) -> None:
        self.plan = plan
        self.input = input
        self.step = 0
        self.stop = recursion_limit
        initial = ((key, channel.initial()) for key, channel in plan.channels.items())
        self.values = {key: value for key, value in initial if value is not ABSENT}
        self.tasks: list[Task] = []
        self.triggered: Sequence[str] = ()
        self.sends: Sequence[Any] = ()
        self.arrived: dict[Join, set[str]] = {}  # the sources each join has heard from
        self.held: set[str] = set()  # deferred nodes that wait for the graph to go quiet

    def due(self) -> list[Task]:
        """The tasks of the current step; none when the run is over."""
        if self.step == 0:
            tasks = [Task(self.plan.entry, self.input)]
        else:
            nodes, values = self.plan.nodes, self.values
            tasks = []
            for name in self.triggered:
                node = nodes[name]
                reader = node.reader
                if reader.is_whole_state:
                    tasks.append(Task(node, values.copy()))
                elif not reader.is_root or ROOT in values:
                    tasks.append(Task(node, reader.read(values, self.stop - self.step)))
            if self.sends:
                sends = enumerate(self.sends)
                tasks += [Task(nodes[send.node], send.arg, i) for i, send in sends if send.node in nodes]
            if self.step > self.stop:
                tasks = []
        self.tasks = tasks
        return tasks

    def commit(self) -> dict[str, Any]:
        """Apply the finished step and move on. Returns the new value of each key it wrote."""
        tasks, plan = self.tasks, self.plan
        first = tasks[0]
        if len(tasks) > 1:
            changes = self._reduce([write for task in tasks for write in task.writes], self.values)
        elif first.reduced is not None:
            changes = first.reduced
        else:
            changes = self._reduce(first.writes, self.values)
        self.values = self._with(changes)

        if len(tasks) == 1 and not (first.goto or first.node.joins or plan.deferred):
            self.triggered, self.sends = first.node.next, first.sends
        else:
            self._schedule(tasks)
        self.step += 1
        return changes

    def router_view(self, task: Task, reader: Reader) -> Any:
        """What a router reads: the step's starting state with its own task's writes applied."""
        is_whole_step = len(self.tasks) == 1 and all(key in reader.keys for key, _ in task.writes)
        if is_whole_step:
            # This is the step's outcome already, so the reducers need to run only once.
            if task.reduced is None:
                task.reduced = self._reduce(task.writes, self.values)
            view = self._with({key: self._unshared(task, key, new) for key, new in task.reduced.items()})
        else:
            view = self.preview(task, reader.keys)
        return reader.read(view, self.stop - self.step)

    def preview(self, task: Task, keys: Collection[str]) -> dict[str, Any]:
        """The state as if only this task's writes to `keys` were committed."""
        writes = [write for write in task.writes if write[0] in keys]
        # A reducer may change its left argument, and it will run again when the step commits.
        reduced = (key for key, _ in writes if key in self.values and key not in self.plan.plain_keys)
        return self._with(self._reduce(writes, {key: _shallow_copy(self.values[key]) for key in reduced}))

    def seed(self, writes: list[Write]) -> None:
        """Apply writes that belong to no step."""
        self.values = self._with(self._reduce(writes, self.values))

    def _with(self, changes: dict[str, Any]) -> dict[str, Any]:
        plan, values = self.plan, self.values | changes
        if len(values) == len(self.values) and not plan.expiring_keys:
            return values
        expired = [key for key in plan.expiring_keys if key not in changes]
        return {k: values[k] for k in plan.keys if values.get(k, ABSENT) is not ABSENT and k not in expired}

    def _reduce(self, writes: list[Write], values: dict[str, Any]) -> dict[str, Any]:
        changes = dict(writes)
        if len(changes) == len(writes) and self.plan.plain_keys.issuperset(changes):
            return changes
        by_key: dict[str, list[Any]] = {key: [] for key in changes}
        for key, value in writes:
            by_key[key].append(value)
        channels = self.plan.channels
        return {key: channels[key].apply(key, values.get(key, ABSENT), new) for key, new in by_key.items()}

    def _unshared(self, task: Task, key: str, value: Any) -> Any:
        """A value that a reducer has just built is the router's own: changing it changes no state."""
        is_shared = value is self.values.get(key) or any(value is written for _, written in task.writes)
        return value if is_shared else _shallow_copy(value)

    def _schedule(self, tasks: list[Task]) -> None:
        deferred = self.plan.deferred
        triggered: set[str] = set()
        sends: list[Any] = []
        for task in tasks:
            triggered.update(task.node.next, task.goto)
            sends += task.sends
            for join in task.node.joins:
                self.arrived.setdefault(join, set()).add(task.node.name)

        full = [join for join, sources in self.arrived.items() if sources.issuperset(join.sources)]
        self.held |= triggered & deferred
        triggered -= deferred
        firing = [join for join in full if join.target not in deferred]
        if not triggered and not firing:
            triggered, self.held, firing = self.held, set(), full
        for join in firing:
            triggered.add(join.target)
            del self.arrived[join]
        self.triggered, self.sends = sorted(triggered), sends


def _shallow_copy(value: Any) -> Any:
    return copy.copy(value) if isinstance(value, (list, dict, set, deque)) or is_model(type(value)) else value
