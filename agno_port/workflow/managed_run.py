"""The engine's run, with a manager's state as its values."""

from __future__ import annotations

import asyncio
import time
from typing import Any

from agno_port import dialect, metrics
from agno_port.checkpoint.codec.copies import detached
from agno_port.checkpoint.records import Checkpoint, TaskRecord
from agno_port.compiled import CompiledGraph
from agno_port.control import START
from agno_port.errors import GraphRecursionError
from agno_port.runtime.context import ambient_config
from agno_port.runtime.machine import Machine
from agno_port.runtime.run import Run
from agno_port.runtime.task import Task
from agno_port.state.channels import ABSENT, overwrite_in
from agno_port.state.updates import Write
from agno_port.workflow import outing
from agno_port.workflow.feed import chunk_event
from agno_port.workflow.keeper import Change
from agno_port.workflow.layout import Values
from agno_port.workflow.state import BOOKKEEPING, VERSION
from agno_port.workflow.waiting import waited_out


class ManagedRun(Run):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.outing = outing.current.get()
        self.keeper = self.outing.manager._keeper
        self.defaults = self.keeper.defaults
        self.seen: Values = {}  # the values that the step's nodes were given
        self.seconds: dict[Task, float] = {}
        self.after_step = self._announce
        self._untold: list[Change] = []
        if self.outing.feed is not None:
            self.stream_writer = self._write_chunk

    def new_machine(self, saved: Checkpoint | None) -> Machine:
        machine, keeper = super().new_machine(saved), self.keeper
        machine.stop = machine.step + self.outing.max_steps
        if self.input is None or isinstance(self.input, self.dialect.commands):
            machine.stop -= machine.input is ABSENT
        else:
            machine.stop += 1  # taking the input and applying it count as steps to the machine
        with keeper.lock:
            if saved is not None and not keeper.unsaved:
                keeper.adopt(saved.values)
            machine.values = keeper.values
            if self.outing.opening_update is not None:
                self._untold.append(keeper.update(self.outing.opening_update, START, None))
        if self.thread is not None:
            self.thread.wrote(machine.values.keys() - (saved.values if saved else {}), ())
        return machine

    def next_step(self) -> list[Task] | None:
        with self.keeper.lock:
            self.machine.values = self.seen = self.keeper.values
            self.keeper.on_update = lambda values: setattr(self.machine, "values", values)
        return super().next_step()

    def commit(self, reduced: Values | None = None) -> None:
        if self.failures:
            return super().commit()
        keeper, started = self.keeper, time.perf_counter()
        tasks = sorted(self.machine.tasks, key=Task.write_order)
        self._refuse_rival_writes(tasks)
        with keeper.lock:
            before = values = keeper.values
            changes = []
            for task in tasks:
                for updates in _rounds(task.writes) if task.has_returned else ():
                    seconds = self.seconds.pop(task, None)
                    changes.append(keeper.prepared(values, updates, task.node.name, seconds))
                    values = changes[-1].values
            keeper.on_update, self.machine.values = None, before
            outside, keeper.unsaved = keeper.unsaved, []
            written = {key for updates in (*outside, *(one.updates for one in changes)) for key in updates}
            if self.thread is not None:  # with the version as a write, so that the step is never merged
                unreturned = (*outside, {VERSION: values[VERSION]})
                self.thread.wrote((), [TaskRecord(writes=list(updates.items())) for updates in unreturned])
            super().commit({key: values[key] for key in (*written, *BOOKKEEPING)})
            for change in changes:
                keeper.accept(change)
        self.outing.last_step, self.outing.saved_version = changes, None
        if metrics.active:
            metrics.active.state_update.observe(time.perf_counter() - started)
        return None

    async def save(self, source: str = "loop") -> None:
        """A cancelled run must know what it has saved, to save the updates that have come since."""
        saving = asyncio.create_task(self._save(source))
        try:
            await waited_out(saving)
        finally:
            saving.result()

    async def _save(self, source: str) -> None:
        assert self.thread is not None
        version = self.machine.values[VERSION]
        if source != "loop" and version != self.outing.saved_version:  # updated as the run began
            self.thread.wrote(self.machine.values, ())
        self.outing.saved_version = None
        await super().save(source)
        self.outing.saved_version = version

    def check_ending(self) -> None:
        if self.machine.step <= self.machine.stop or self.is_paused:
            super().check_ending()
        elif due := ", ".join(dict.fromkeys(repr(task.node.name) for task in self.machine.tasks)):
            raise self.dialect.error(GraphRecursionError)(
                f"The workflow has used its {self.outing.max_steps} steps, and {due} is still to run. "
                "If it needs more, raise `max_steps`."
            )

    async def _announce(self) -> None:
        changes, feed = self.outing.last_step, self.outing.feed
        untold, self._untold = self._untold, []
        news = [change for change in changes if change.updates or change.node_name != START]
        await self.outing.manager._listeners.tell([*untold, *news])
        for task in sorted(self.machine.tasks, key=Task.write_order) if feed else ():
            if feed and task.has_returned and task.node is not self.plan.entry:
                await feed.send({task.node.name: detached(self.keeper.values)})

    def _write_chunk(self, data: Any) -> None:
        assert self.outing.feed is not None
        self.outing.feed.post(chunk_event(ambient_config()["metadata"]["langgraph_node"], data))

    def _refuse_rival_writes(self, tasks: list[Task]) -> None:
        writers: dict[str, dict[Task, None]] = {}
        replaced = set()
        for task in tasks if len(tasks) > 1 else ():
            for key, value in task.writes:
                writers.setdefault(key, {})[task] = None
                if key in self.plan.plain_keys or overwrite_in(value) is not ABSENT:
                    replaced.add(key)
        for key in sorted(replaced):
            if len(writers[key]) > 1:
                names = " and ".join(repr(task.node.name) for task in list(writers[key])[:2])
                raise dialect.invalid_update(
                    f"{names} both wrote {key!r} in one step, and one would replace the other. Give the "
                    "field a reducer, as in Annotated[list, operator.add], and return only what is new."
                )


class ManagedGraph(CompiledGraph):
    _run_class = ManagedRun


def _rounds(writes: list[Write]) -> list[Values]:
    """A generator node may write a field several times, which makes several updates."""
    rounds: list[Values] = [{}]
    for key, value in writes:
        if key in rounds[-1]:
            rounds.append({})
        rounds[-1][key] = value
    return rounds
