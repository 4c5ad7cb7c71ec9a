"""Telling a run's readers what happens in it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, Protocol

from agno_port.checkpoint.records import ENGINE_LABELS, Checkpoint
from agno_port.compat import interop
from agno_port.compat.constants import KEY_PREFIX, TAG_HIDDEN
from agno_port.control import START
from agno_port.graph.plan import Plan
from agno_port.results import INTERRUPT
from agno_port.runtime.config import Config, RunOptions
from agno_port.runtime.interrupts import INTERRUPT_IDS
from agno_port.runtime.machine import Machine
from agno_port.runtime.snapshots import describe_tasks
from agno_port.runtime.streaming import events
from agno_port.runtime.streaming.events import EventSink, OutputKeys
from agno_port.runtime.task import Task
from agno_port.runtime.thread import OWN_SAVER, Thread
from agno_port.state.schema import default_keys

_ENGINE_KEYS = (KEY_PREFIX, OWN_SAVER, INTERRUPT_IDS)  # in `configurable`


class ReportedRun(Protocol):
    """What a reporter reads of its run."""

    plan: Plan
    config: Config
    options: RunOptions
    machine: Machine
    thread: Thread | None
    loaded: Checkpoint | None
    shown: OutputKeys

    @property
    def place(self) -> tuple[str, ...]: ...

    def task_id(self, task: Task) -> str: ...


class Reporter:
    """Makes the events of each stream mode. A run has one only while someone reads its stream."""

    def __init__(self, run: ReportedRun, sink: EventSink) -> None:
        self._run = run
        self._sink = sink
        self._modes = sink.modes
        self._namespace = run.place
        self._is_hidden = TAG_HIDDEN in run.config.get("tags", ())
        self._wants_tasks = "tasks" in sink.modes or "debug" in sink.modes

    def emit(self, mode: str, data: Any) -> None:
        if mode in self._modes:
            self._sink((self._namespace, mode, data))

    def values(self) -> None:
        if "values" in self._modes:
            self.emit("values", self._run.shown.of(self._run.machine.values))

    @property
    def shows_checkpoints(self) -> bool:
        return not self._modes.isdisjoint(("checkpoints", "debug"))

    def checkpoint(self) -> None:
        run = self._run
        thread = run.thread
        if thread is None or thread.head is None or not self.shows_checkpoints:
            return
        head, machine = thread.head, run.machine
        parents = head.metadata.get("parents")
        config = thread.config_of(head.id, parents)
        own = {k: v for k, v in run.config["configurable"].items() if not k.startswith(_ENGINE_KEYS)}
        config["configurable"] = own | config["configurable"]
        # While saving is put off, so is moving on from the parent of the checkpoint that was loaded.
        shown = run.loaded if thread.defers_saving else head
        parent_config = thread.config_of(shown.parent_id if shown else None, parents)
        if parent_config and shown is not run.loaded:
            parent_config["configurable"] = own | parent_config["configurable"]
        described = describe_tasks(thread, machine, run.shown, is_live=False)
        payload = {
            "config": config,
            "parent_config": parent_config,
            "values": OutputKeys(default_keys(run.plan.stream_keys)).of(machine.values),
            "metadata": head.metadata,
            "next": [task.node.name for task in machine.tasks],
            "tasks": [events.task_in_checkpoint(task) for task in described],
        }
        self._with_debug("checkpoints", "checkpoint", machine.step - 1, payload)

    def started(self, task: Task) -> None:
        run = self._run
        if self._wants_tasks and self._shows(task):
            metadata = {**run.config["metadata"], **(task.node.spec.metadata or {})}
            metadata = {key: value for key, value in metadata.items() if key not in ENGINE_LABELS}
            if tags := [tag for tag in run.config.get("tags", ()) if not tag.startswith("seq:step")]:
                metadata["tags"] = tags
            if not run.plan.flags.shows_task_metadata:
                metadata = {}
            self._with_debug(
                "tasks", "task", run.machine.step, events.task_started(task, run.task_id(task), metadata)
            )

    def replayed(self, task: Task) -> None:
        """A task whose result came from a checkpoint or a cache."""
        if "updates" in self._modes and self._shows(task):
            self.emit(
                "updates", {task.node.name: self._run.shown.update(task), "__metadata__": {"cached": True}}
            )

    def ended(self, task: Task, interrupts: Sequence[Any] = ()) -> None:
        run = self._run
        if not self._shows(task) or (interrupts and task.caller is not None):
            return
        if interrupts:
            self.emit("updates", {INTERRUPT: tuple(interrupts)})
            style = run.plan.flags.interrupts_in_values
            if "values" in self._modes and style == "with the state":
                self.emit("values", run.shown.paused(run.machine.values, tuple(interrupts)))
            elif style == "alone" and run.options.modes and "updates" not in self._modes:
                # A subgraph that is invoked has no modes of its own, and counts as reading updates.
                self.emit("values", {INTERRUPT: tuple(interrupts)})
        elif "updates" in self._modes and (task.has_output or task.resume_values):
            self.emit("updates", {task.node.name: run.shown.update(task)})
        if self._wants_tasks:
            payload = events.task_ended(task, run.task_id(task), interrupts, run.plan)
            self._with_debug("tasks", "task_result", run.machine.step, payload)

    def _shows(self, task: Task) -> bool:
        return not self._is_hidden and task.node.name != START

    def _with_debug(self, mode: str, kind: str, step: int, payload: Any) -> None:
        self.emit(mode, payload)
        if "debug" in self._modes:
            self.emit("debug", events.for_debugging(kind, step, payload))


class CountingReporter(Reporter):
    """Also tells a server of each task that succeeds, whether or not anyone reads this run's stream."""

    def ended(self, task: Task, interrupts: Sequence[Any] = ()) -> None:
        count = self._run.config["configurable"][interop.current().keys.node_finished]
        if count and task.error is None and self._shows(task):
            count(task.node.name)
        super().ended(task, interrupts)
