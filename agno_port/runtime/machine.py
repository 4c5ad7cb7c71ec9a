"""The superstep machine. It says which tasks are due and takes their writes; it does no I/O.

Invariants:
- `values` is replaced, never edited, so siblings cannot see each other's writes.
- `values` keeps the schema's key order, whatever order the keys were first written in.
- Tasks are listed Sends first. Their writes apply triggered nodes first, by name, then Sends as sent.
- A plain trigger lasts one step. A join or a deferred node waits until its node has run.
- The input is applied by a task like any other. The run is out of steps once `step` passes `stop`.
"""

from __future__ import annotations

import copy
from collections import defaultdict, deque
from collections.abc import Collection, Sequence
from typing import Any

from agno_port.checkpoint.records import Checkpoint, Schedule
from agno_port.control import START
from agno_port.graph.plan import Plan, Reader
from agno_port.runtime.task import Task
from agno_port.state.channels import ABSENT
from agno_port.state.messages import MessageIndex
from agno_port.state.schema import ROOT, is_model
from agno_port.state.updates import Write

_NOTHING: frozenset[Any] = frozenset()
_UNSTARTED = Schedule()


class Machine:
    __slots__ = (
        "arrived",
        "held",
        "indexes",
        "input",
        "plan",
        "released",
        "sends",
        "step",
        "stop",
        "tasks",
        "triggered",
        "values",
    )

    def __init__(self, plan: Plan, saved: Checkpoint | None, recursion_limit: int) -> None:
        self.plan = plan
        self.step: int = -1 if saved is None else saved.metadata["step"] + 1
        self.stop = self.step + recursion_limit + 1
        self.tasks: list[Task] = []
        self.indexes: dict[str, MessageIndex] | None = None
        self.values: dict[str, Any] = {}
        stored = {} if saved is None else saved.values
        for key in plan.keys if stored else plan.reducing_keys:
            if (value := stored[key] if key in stored else plan.channels[key].initial()) is not ABSENT:
                self.values[key] = value

        schedule = _UNSTARTED if saved is None else saved.schedule
        self.input = schedule.input
        # The graph may have changed since the thread was saved.
        self.triggered: Sequence[str] = tuple(filter(plan.nodes.__contains__, schedule.triggered))
        self.sends = schedule.sends
        self.arrived = schedule.arrived  # never written to without a join
        if plan.joins or self.arrived:
            self.arrived = {join: self.arrived[join] for join in plan.joins if join in self.arrived}
        self.held = schedule.held and schedule.held & plan.deferred
        self.released = schedule.released

    def schedule(self) -> Schedule:
        return Schedule(self.input, self.triggered, self.sends, dict(self.arrived), self.held, self.released)

    def prepare(self) -> list[Task]:
        """The tasks of the current step; none when the run is over."""
        plan, values = self.plan, self.values
        nodes = plan.nodes
        tasks = []
        if self.sends:
            for index, send in enumerate(self.sends):
                if send.node in nodes:
                    tasks.append(Task(nodes[send.node], send.arg, index))
        for name in self.triggered if plan.is_flat and self.input is ABSENT else self._ready():
            if name is START:
                tasks.append(Task(plan.entry, self.input))
                continue
            node = nodes[name]
            reader = node.reader
            if reader.is_whole_state:
                tasks.append(Task(node, values.copy()))
            elif not reader.is_root or ROOT in values:
                tasks.append(Task(node, reader.read(values, self.stop - self.step)))
        self.tasks = tasks
        return tasks

    def list_as_declared(self) -> None:
        """Snapshots, and a run that continues an edit, list triggered nodes in the order they were added."""
        position = {name: index for index, name in enumerate(self.plan.nodes)}
        self.tasks.sort(key=lambda task: position.get(task.node.name, -1) if task.send_index is None else -2)

    def take_values(self, values: dict[str, Any]) -> None:
        """Go on from a state that other runs have written to as well."""
        merged = self.values | values
        self.values = {key: merged[key] for key in self.plan.keys if key in merged}

    def replace_values(self, values: dict[str, Any]) -> None:
        """Take a newer snapshot of a state that has another owner."""
        self.values = values

    def skip_step(self) -> None:
        """Count a checkpoint that no task leads to, such as that of the input or of a fork."""
        self.step += 1

    def expire(self) -> None:
        self.values = self._with({})

    def commit(self, reduced: dict[str, Any] | None = None) -> dict[str, Any]:
        """Apply the finished step and move on. Returns the new value of each key it wrote."""
        tasks = self.tasks
        task = tasks[0]
        plan = self.plan
        if len(tasks) > 1 or not plan.is_flat:
            changes = self.apply(tasks, reduced=reduced)
        else:  # fast path "flat commit": what `apply` comes to for one task, with no join or deferred node
            if not (changes := reduced or task.reduced or {}):
                for key, value in task.writes:
                    changes[key] = value
                if plan.reducing_keys or len(changes) < len(task.writes):
                    changes = self._reduce(task.writes, self.values)
            values = {**self.values, **changes}
            is_in_order = len(values) == len(self.values) and not plan.expiring_keys
            self.values = values if is_in_order else self._with(changes)
            following = task.node.next
            if task.goto:
                following += task.goto
                following = following if len(following) == 1 else tuple(sorted(set(following)))
            self.input, self.triggered, self.sends = ABSENT, following, task.sends
        self.step += 1
        return changes

    def apply(
        self, tasks: list[Task], *, consume: bool = True, reduced: dict[str, Any] | None = None
    ) -> dict[str, Any]:
        """End a step with these tasks. Without `consume` they stand for an edit, and no join is used up."""
        tasks = sorted(tasks, key=Task.write_order) if consume else tasks
        changes = reduced or (tasks[0].reduced if len(tasks) == 1 else None)
        if not changes:
            changes = self._reduce([write for task in tasks for write in task.writes], self.values)
        self.values = self._with(changes)
        if consume:
            self._consume({task.node.name for task in tasks if task.send_index is None})
        self.input, self.triggered, self.sends = ABSENT, (), [send for task in tasks for send in task.sends]

        fired: set[str] = set()
        has_news = False
        for task in tasks:
            if task.has_returned:
                fired.update(task.node.next, task.goto)
                for join in task.node.joins:
                    before = self.arrived.get(join, _NOTHING)
                    self.arrived[join] = arrived = before | {task.node.name}
                    is_filled = arrived != before and arrived.issuperset(join.sources)
                    has_news |= is_filled and join.target not in self.plan.deferred
        self._trigger(fired)
        if not self.triggered and not has_news and self.plan.deferred:
            self.released = self.held.union(self._full_joins())
        return changes

    def accept(self, input: Any) -> None:
        """Start again from START on the current state, abandoning whatever was about to run."""
        if abandoned := self.prepare():
            self.expire()
            self._consume({task.node.name for task in abandoned if task.send_index is None})
            self.triggered, self.sends = (), ()
        self.input = input

    def inject(self, writes: Sequence[Write], goto: Collection[str], sends: Sequence[Any]) -> dict[str, Any]:
        """Apply a caller's `Command`, which belongs to no step and so ends nothing."""
        changes = self._reduce([write for write in writes if write[0] in self.plan.channels], self.values)
        self.values = self._with(self.values | changes)
        self._trigger({*self.triggered, *(name for name in goto if name in self.plan.nodes)})
        self.sends = sends or self.sends
        return changes

    def router_view(self, task: Task, reader: Reader) -> Any:
        """What a router reads: the step's starting state with its own task's writes applied."""
        tasks = self.tasks
        is_alone = len(tasks) == 1 and tasks[0] is task and not task.node.may_run_again
        if not is_alone or not (reader.is_whole_state or set(reader.keys).issuperset(dict(task.writes))):
            return reader.read(self.preview(task, reader.keys), self.stop - self.step)
        # This is the step's outcome already, so the reducers need to run only once.
        if task.reduced is None:
            task.reduced = self._reduce(task.writes, self.values)
        view = self._with(self._lingering() | task.reduced if self.plan.expiring_keys else task.reduced)
        for key, new in task.reduced.items():
            if key not in self.plan.plain_keys and key in view:
                view[key] = self._unshared(task, key, new)
        return view if reader.is_whole_state else reader.read(view, self.stop - self.step)

    def preview(self, task: Task, keys: Collection[str]) -> dict[str, Any]:
        """The state as if only this task's writes to `keys` were committed."""
        writes = [write for write in task.writes if write[0] in keys]
        # A reducer may change its left argument, and it will run again when the step commits.
        reduced = (key for key, _ in writes if key in self.values and key not in self.plan.plain_keys)
        changes = self._reduce(writes, {key: _shallow_copy(self.values[key]) for key in reduced})
        return self._with(self._lingering() | changes if self.plan.expiring_keys else changes)

    def _lingering(self) -> dict[str, Any]:
        """The values that end with this step, and that its routers see all the same."""
        keys = () if self.plan.flags.expires_before_routers else self.plan.expiring_keys
        return {key: self.values[key] for key in keys if key in self.values}

    def _ready(self) -> list[str]:
        if not (self.triggered or self.held or self.arrived):
            return [] if self.input is ABSENT else [START]
        deferred = self.plan.deferred
        names = {*self.triggered, *(self.held & self.released)}
        names.update(j.target for j in self._full_joins() if j.target not in deferred or j in self.released)
        return sorted(names if self.input is ABSENT else {START, *names})

    def _full_joins(self) -> list[Any]:
        return [join for join, arrived in self.arrived.items() if arrived.issuperset(join.sources)]

    def _trigger(self, names: set[str]) -> None:
        deferred = names & self.plan.deferred
        self.triggered = sorted(names - deferred)
        self.held, self.released = self.held | deferred, self.released - deferred

    def _consume(self, ran: set[str]) -> None:
        for join in self._full_joins():
            if join.target in ran and (join.target not in self.plan.deferred or join in self.released):
                del self.arrived[join]
                self.released -= {join}
        self.held, self.released = self.held - (ran & self.released), self.released - ran

    def _with(self, changes: dict[str, Any]) -> dict[str, Any]:
        plan, values = self.plan, self.values | changes
        if len(values) == len(self.values) and not plan.expiring_keys:
            return values
        return _in_order(plan, values, changes)

    def _reduce(self, writes: list[Write], values: dict[str, Any]) -> dict[str, Any]:
        changes = dict(writes)
        if len(changes) == len(writes) and self.plan.plain_keys.issuperset(changes):
            return changes
        for key in changes:
            changes[key] = []
        for key, value in writes:
            changes[key].append(value)
        for key, new in changes.items():
            old, merged = values.get(key, ABSENT), None
            # Only the state itself is indexed: previews run side by side.
            if key in self.plan.chat_keys and values is self.values and type(old) is list:
                merged = self._merged_by_index(key, old, new)
            changes[key] = merged or self.plan.channels[key].apply(key, old, new)
        return changes

    def _merged_by_index(self, key: str, old: list[Any], writes: list[Any]) -> list[Any] | None:
        if self.indexes is None:
            self.indexes = defaultdict(MessageIndex)
        return self.indexes[key].merged(old, writes)

    def _unshared(self, task: Task, key: str, value: Any) -> Any:
        """A value that a reducer has just built is the router's own: changing it changes no state."""
        for _, written in task.writes:
            if value is written:
                return value
        return value if value is self.values.get(key) else _shallow_copy(value)


def _in_order(plan: Plan, values: dict[str, Any], changes: dict[str, Any]) -> dict[str, Any]:
    """In the schema's order, and without what has expired."""
    for key in plan.expiring_keys:
        if key not in changes:
            values.pop(key, None)
    return {key: values[key] for key in plan.keys if values.get(key, ABSENT) is not ABSENT}


def _shallow_copy(value: Any) -> Any:
    if type(value) is list:
        return value.copy()
    return copy.copy(value) if isinstance(value, (list, dict, set, deque)) or is_model(type(value)) else value
