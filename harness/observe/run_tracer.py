"""One run in progress, as its engine's probe reports it.

A probe reports three moments of each step: its tasks are due, their writes are about to apply, and
the state is committed. Values are frozen at those moments, while no node is running.
"""

from __future__ import annotations

import threading
import traceback
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextvars import ContextVar
from typing import Any, NamedTuple

from langchain_core.runnables.config import var_child_runnable_config

from harness.capture.order.moments import RunOrder
from harness.formats.trace import (
    ENTRY,
    INTERRUPT,
    NESTING,
    Address,
    Event,
    Place,
    Run,
    Step,
    Task,
    nested_prefix,
)
from harness.frameworks import names
from harness.observe import early_tasks
from harness.observe.early_tasks import EarlyTask
from harness.observe.events import EventReader
from harness.observe.history import Histories
from harness.values.failures import describe
from harness.values.freeze import freeze
from harness.values.frozen import TAG, Digests, Frozen
from harness.values.ids import canonical, with_pauses_sorted


class TaskView(NamedTuple):
    """A task as its engine holds it now."""

    path: tuple[Any, ...]  # as both engines publish it in the config
    node: str
    input: Any
    writes: Sequence[tuple[str, Any]]
    error: Any  # text, if it was read back from a checkpoint
    interrupts: Sequence[Any] = ()  # those that it raised in this run
    next: Callable[[], list[str]] = list  # the edges that it took


ReadTasks = Callable[[], list[TaskView]]


def is_call(path: tuple[Any, ...]) -> bool:
    """Whether it is the path of a `@task` call, which counts as part of the task that made it."""
    return len(path) == 4 and path[-1] is True


def _key(path: tuple[Any, ...]) -> tuple[bool, Any, bool]:
    """Sorts as writes apply: nodes by name, then Sends by position, each followed by its error handler."""
    while is_call(path):
        path = path[1]
    return isinstance(path[1], int), path[1], len(path) > 3


class RunTracer:
    """Fills in one `Run` of a trace."""

    notes_task_calls = True

    def __init__(
        self,
        graph: Any,
        run: Run,
        caller: Place,
        histories: Histories,
        original_node: Callable[[str], str],
        faults: list[Exception],
        reader_stopped: Callable[[str], None],
    ) -> None:
        """The last index of the caller's address is that of this run."""
        self.graph = graph
        self._histories = histories
        self.run = run
        self.order = RunOrder(run.span)
        self.thread: dict[str, Any] | None = None  # where a root run is saved
        self.reader: EventReader | None = None  # if the app itself reads its stream
        self._address = caller.address
        self._prefix = "" if caller.node is None else nested_prefix(caller.node)
        self._label = f"{caller.task + '/' if caller.task else ''}{caller.address[-1]}/"
        self._original_node = original_node  # a port's tasks find their calls by the original's names
        self._faults = faults
        self._reader_stopped = reader_stopped
        self._visits: Counter[str] = Counter()
        self._labels: list[str] = []  # of the current step's tasks
        self._read_tasks: ReadTasks = list
        self._lock = threading.RLock()  # a background thread may ask for its task while a step begins
        self._positions: dict[Any, int] = {}
        self._early: dict[str, EarlyTask] = {}  # by label, until they fall due

    def tasks_due(self, number: int, read_tasks: ReadTasks) -> None:
        with self._lock:
            self._read_tasks, self._positions, self._labels = read_tasks, {}, []
            self.order.next_step()
            self.run.steps.append(Step(number, []))
            self._tasks()

    def stage_starts(self, all_early: list[EarlyTask]) -> Callable[[str, bool], None]:
        """A function for each task of a stage that starts early to call, in that task's own context."""
        visits, add_flow = self._visits.copy(), self.order.early_stage()

        def begin(node: str, is_rehearsal: bool) -> None:
            name = self._name_of(node)
            label = f"{self._label}{name}#{'rehearsal' if is_rehearsal else visits[name]}"
            visits[name] += not is_rehearsal
            with self._lock:
                if not is_rehearsal:
                    add_flow(label)
                if label in self._labels:  # the run has caught up, and is waiting for it
                    return
                address = early_tasks.provisional_address(self._address)
                early = EarlyTask(Task(node, None), Place(address, None, self._prefix + node, label))
                if not is_rehearsal:
                    self._early[label] = early
                    all_early.append(early)
            early_tasks.running.set((self, early.task, early.place))

        return begin

    def about_to_commit(self) -> None:
        for task, view in self._tasks():
            task.writes = _freeze_writes(view.writes)
            task.error = describe(view.error) if isinstance(view.error, BaseException) else None
            task.next = [] if task.error else view.next()

    def committed(self, state: Mapping[str, Any]) -> None:
        step = self.run.steps[-1]
        step.state = freeze(dict(state))
        # Error handlers of parallel tasks joined it in any order.
        handlers = sorted(key for key in self._positions if key[2])
        step.tasks[len(step.tasks) - len(handlers) :] = [step.tasks[self._positions[key]] for key in handlers]

    def paused(self) -> None:
        """The run ends in the middle of a step, whose tasks have all finished or been interrupted."""
        if self.run.steps and self.run.steps[-1].state is None:
            for position, (task, view) in enumerate(self._tasks()):
                address = [*self._address, len(self.run.steps) - 1, position]
                asked = self._histories.in_task_order(view.interrupts, address)
                task.interrupts = [freeze(interrupt.value) for interrupt in asked]
                task.writes = None if view.interrupts else _freeze_writes(view.writes)
            self.run.output = with_pauses_sorted(self.run.output, self._pause_order)  # those streamed so far

    def failed(self, error: Exception) -> None:
        if any(frame.f_code.co_filename == __file__ for frame, _ in traceback.walk_tb(error.__traceback__)):
            self._faults.append(error)
            return
        self.run.error = describe(error)
        if self.run.steps and self.run.steps[-1].state is None:
            for task, view in self._tasks():
                if view.error is error:
                    task.error = self.run.error
                elif isinstance(view.error, Exception):  # a sibling that failed too; a cancelled one has not
                    task.error = describe(view.error)

    def returned(self, output: Any) -> None:
        self.run.output = with_pauses_sorted(freeze(output), self._pause_order)

    def streamed(self, event: Any) -> None:
        tasks = [task for step in self.run.steps[-1:] for task in step.tasks]
        self.order.reading.next(
            is_racing=len(tasks) > 1 or any(task.runs or task.calls_emit for task in tasks)
        )
        if self.reader is not None:
            self.run.events += map(self._with_pauses_sorted, self.reader.read(event))
        # A stream has no output, but where `invoke` would return an interrupt, it yields one.
        data = event[-1] if type(event) is tuple and event else event
        if type(data) is dict and INTERRUPT in data:
            pauses = [*(self.run.output or {}).get(INTERRUPT, ()), *map(freeze, data[INTERRUPT])]
            self.run.output = with_pauses_sorted({INTERRUPT: pauses}, self._pause_order)

    def _with_pauses_sorted(self, event: Event) -> Event:
        """A subgraph's interrupts are streamed together."""
        if event.mode == "updates" and event.nodes[-1] == INTERRUPT:
            event.data = with_pauses_sorted({INTERRUPT: event.data}, self._pause_order)[INTERRUPT]
        elif event.nodes[-1:] == [INTERRUPT]:
            event.data = with_pauses_sorted(event.data, self._pause_order)
        return event

    def _pause_order(self, pause: Frozen) -> tuple[str, Address]:
        """Parallel tasks pause in any order. Equal questions go by their tasks, which numbers their ids."""
        return Digests().measure(canonical(pause.get("value"))).mark, self._histories.asked_at(
            pause.get("id")
        )

    def abandoned(self) -> None:
        """The reader stops, or the run is cancelled."""
        self._reader_stopped(self._label)

    def left(self, *, is_awaited: bool) -> None:
        """An abandoned run is over. `is_awaited` if closing it has waited for the tasks that had begun."""
        if self.run.steps and (step := self.run.steps[-1]).state is None:
            step.is_left = not is_awaited or len(step.tasks) > 1
            for task, view in self._tasks():
                task.writes = _freeze_writes(view.writes) if view.writes or not step.is_left else None

    def read_thread(self) -> None:
        """The run has ended, so note what it left in its thread."""
        if self.thread:
            self.run.thread = self._histories.read(self.graph, self.thread)

    async def aread_thread(self) -> None:
        if self.thread:
            self.run.thread = await self._histories.aread(self.graph, self.thread)

    def current_task(self) -> tuple[Task, Place] | None:
        """The task that the calling code runs in. Both engines publish its path in the config."""
        if (early := early_tasks.running.get()) and early[0] is self:
            return early[1:]
        metadata = (var_child_runnable_config.get() or {}).get("metadata", {})
        path = metadata.get(names.TASK_PATH, ())
        if len(path) < 2:
            return None
        with self._lock:
            if self.run.steps and _key(path) not in self._positions:
                self._tasks()  # an error handler has joined the step
            if (position := self._positions.get(_key(path))) is None:
                return None
            step = self.run.steps[-1]
            task = step.tasks[position]
            address = [*self._address, len(self.run.steps) - 1, position]
            call = metadata[names.TASK_NODE] if is_call(path) else None
            return task, Place(address, step.number, self._prefix + task.node, self._labels[position], call)

    def _tasks(self) -> list[tuple[Task, TaskView]]:
        with self._lock:
            tasks = self.run.steps[-1].tasks
            views = sorted(self._read_tasks(), key=lambda view: _key(view.path))
            for view in views:
                if _key(view.path) not in self._positions:
                    name = self._name_of(view.node)
                    self._labels.append(f"{self._label}{name}#{self._visits[name]}")
                    self._visits[name] += 1
                    self.order.add_task(self._labels[-1])
                    # What the task of step 0 is given is the run's input, which the trace has already.
                    tasks.append(self._task_for(view.node, len(tasks)))
                    tasks[-1].input = None if view.node == ENTRY else freeze(view.input)
                    self._positions[_key(view.path)] = len(tasks) - 1
            return [(tasks[self._positions[_key(view.path)]], view) for view in views]

    def _task_for(self, node: str, position: int) -> Task:
        """The one with the newest label, which may have begun early."""
        if (early := self._early.pop(self._labels[-1], None)) is None:
            return Task(node, None)
        early.final = Place([*self._address, len(self.run.steps) - 1, position], self.run.steps[-1].number)
        return early.task

    def _name_of(self, node: str) -> str:
        return self._original_node(self._prefix + node).rpartition(NESTING)[2]


active: ContextVar[RunTracer | None] = ContextVar("active_tracer", default=None)


def current_tracer() -> RunTracer | None:
    return active.get()


def _freeze_writes(writes: Sequence[tuple[str, Any]]) -> Frozen:
    by_key: dict[str, list[Frozen]] = {}
    for key, value in writes:
        by_key.setdefault(key, []).append(freeze(value))
    return {
        key: values[0] if len(values) == 1 else {TAG: "writes", "items": values}
        for key, values in by_key.items()
    }
