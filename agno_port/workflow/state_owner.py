"""A manager's state as the engine's run sees it: the `StateOwner` of a workflow's run.

The manager's `StateStore` holds the state, and applies every write. To commit a step, the owner works out
each task's update on top of the store's current values, lets the run end the step with the outcome, and
only then has the store accept the updates. All that happens under the store's lock, so an update from
outside comes wholly before or after the step. Outside updates are saved with the run's next checkpoint.
"""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from itertools import chain
from typing import Any

from agno_port import metrics
from agno_port.checkpoint.records import Checkpoint
from agno_port.compat import interop
from agno_port.control import START
from agno_port.errors import GraphRecursionError
from agno_port.runtime.context import StreamWriter, ambient_config
from agno_port.runtime.state_owner import EndStep
from agno_port.runtime.task import Task
from agno_port.state.channels import ABSENT, overwrite_in
from agno_port.state.updates import Write
from agno_port.workflow.concurrency import wait_until_done
from agno_port.workflow.feed import EventQueue, chunk_event
from agno_port.workflow.listeners import Listeners
from agno_port.workflow.state import Values
from agno_port.workflow.state_store import StateChange, StateStore


class ManagedState:
    """One run's use of a `StateStore`. `StateOwner` says what each method is for."""

    def __init__(self, store: StateStore, listeners: Listeners, max_steps: int) -> None:
        self.store, self._listeners, self.max_steps = store, listeners, max_steps
        self._version = store.layout.version
        self.events: EventQueue | None = None  # of a run that is streamed in the workflow's own form
        self.chunks: EventQueue | None = None  # the same, or that of the workflow that this is a node of
        self.is_node = False  # of another workflow
        self.has_custom_stream = False  # whether chunks go to LangGraph's `custom` mode instead
        self.opening_update: Values | None = None  # one that came in a Command, with a resume value
        self.saved_version: int | None = None  # None while a step is unsaved
        self.seen: Values = {}  # the values that the step's nodes were given
        self.seconds: dict[Task, float] = {}  # how long the step's nodes took
        self.last_step: list[StateChange] = []
        self._unannounced: list[StateChange] = []

    @property
    def defaults(self) -> Mapping[str, Any]:
        return self.store.defaults

    @property
    def bookkeeping(self) -> tuple[str, ...]:
        return self.store.layout.bookkeeping

    @property
    def stream_writer(self) -> StreamWriter | None:
        return None if self.chunks is None else self._write_chunk

    def recursion_limit(self, saved: Checkpoint | None, *, has_new_input: bool) -> int:
        """`max_steps` counts steps of nodes. A machine also counts taking the input and applying it."""
        if has_new_input:
            return self.max_steps
        is_input_applied = saved is None or saved.schedule.input is ABSENT
        return self.max_steps - 1 - is_input_applied

    def start(self, saved: Checkpoint | None) -> Values:
        store = self.store
        with store.lock:
            if saved is not None and not store.unsaved:
                store.adopt(saved.values)
            values = store.values
            if self.opening_update is not None:
                self._unannounced.append(store.update(self.opening_update, START, None))
        return values

    def begin_step(self, take: Callable[[Values], None]) -> None:
        with self.store.lock:
            self.seen, self.store.on_update = self.store.values, take
            take(self.seen)

    def commit(self, tasks: Sequence[Task], end_step: EndStep) -> None:
        store, started = self.store, time.perf_counter()
        if len(tasks) > 1:
            self._refuse_conflicting_writes(tasks)
        with store.lock:
            values, changes = store.values, []
            for task in tasks:
                for updates in as_updates(task.writes) if task.has_returned else ():
                    seconds = self.seconds.pop(task, None)
                    changes.append(store.prepared(values, updates, task.node.name, seconds))
                    values = changes[-1].values
            outside, store.unsaved, store.on_update = store.unsaved, [], None
            written = chain(*outside, *[one.updates for one in changes], store.layout.bookkeeping)
            changed = {key: values[key] for key in written}
            # With the version as a write, a saver never merges the step with another run's.
            end_step(store.values, changed, (*outside, {self._version: values[self._version]}))
            for change in changes:
                store.accept(change)
        self.last_step, self.saved_version = changes, None
        if metrics.active:
            metrics.active.state_update.observe(time.perf_counter() - started)

    def is_saved(self, values: Values) -> bool:
        return bool(values[self._version] == self.saved_version)

    def is_sealed(self, key: str, value: Any) -> bool:
        return self.store.copier.plan_for(key, value) is not None

    async def saving(self, values: Values, save: Coroutine[Any, Any, None]) -> None:
        """A cancelled run must know what it has saved, to save the updates that have come since."""
        self.saved_version = None
        saving = asyncio.create_task(save)
        try:
            await wait_until_done(saving)
        finally:
            saving.result()
            self.saved_version = values[self._version]

    async def after_step(self, tasks: Sequence[Task]) -> None:
        earlier, self._unannounced = self._unannounced, []
        if self._listeners.functions:
            changes = [change for change in self.last_step if change.updates or change.node_name != START]
            await self._listeners.notify([*earlier, *changes])
        if self.events is not None:
            for task in sorted(tasks, key=Task.write_order):
                if task.has_returned and task.node.name != START:
                    await self.events.send({task.node.name: self.store.shown()})

    def out_of_steps(self, due: Sequence[Task]) -> None:
        if names := ", ".join(dict.fromkeys(repr(task.node.name) for task in due)):
            raise interop.current().error(GraphRecursionError)(
                f"The workflow has used its {self.max_steps} steps, and {names} is still to run. "
                "If it needs more, raise `max_steps`."
            )

    def _write_chunk(self, data: Any) -> None:
        assert self.chunks is not None
        self.chunks.post(chunk_event(ambient_config()["metadata"]["langgraph_node"], data))

    def _refuse_conflicting_writes(self, tasks: Sequence[Task]) -> None:
        writers: dict[str, dict[Task, None]] = {}
        replaced = set()
        for task in tasks:
            for key, value in task.writes:
                writers.setdefault(key, {})[task] = None
                if key in self.store.layout.plain_keys or overwrite_in(value) is not ABSENT:
                    replaced.add(key)
        for key in sorted(replaced):
            if len(writers[key]) > 1:
                names = " and ".join(repr(task.node.name) for task in list(writers[key])[:2])
                raise interop.invalid_update(
                    f"{names} both wrote {key!r} in one step, and one would replace the other. Give the "
                    "field a reducer, as in Annotated[list, operator.add], and return only what is new."
                )


def as_updates(writes: list[Write]) -> list[Values]:
    """A generator node may write a field several times, which makes several updates."""
    updates: list[Values] = [{}]
    for key, value in writes:
        if key in updates[-1]:
            updates.append({})
        updates[-1][key] = value
    return updates
