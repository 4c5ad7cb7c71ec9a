"""One run of a graph. It takes every decision; a driver only executes the tasks it is given.

A driver calls `lifecycle.begin`, which loads the thread and decides how to start. It then repeats:

1. `next_step` gives the tasks that are due, or None at the end.
2. `execution.perform` runs each. Its writes stay in its `Task`, and its error goes to `fail`.
3. `commit` raises the worst failure, or has the machine apply the writes.
4. `save` appends a checkpoint, if the run has a thread.

An interrupt travels as an exception, which `lifecycle.stop` hands to `pause`. Other modules read a run's
attributes, but only its own methods set them.

Four fast paths repeat a general path for the commonest case. They are written in place, since a call
would cost much of what they save. Search for `fast path` to find them, and change both paths together:

- "bare start" (`starting.start`): new input and no thread;
- "inline task" (each driver): a step's only task runs on the driver's own thread or asyncio task;
- "direct call" (`execution.perform`): a node with no policy, listener or injected argument;
- "flat commit" (`Machine.commit`): one task, in a graph with no join or deferred node.
"""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Coroutine, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from agno_port.checkpoint.records import Checkpoint, TaskRecord
from agno_port.compat import interop
from agno_port.compat.constants import TAG_HIDDEN
from agno_port.errors import GraphDrained, GraphInterrupt, GraphRecursionError
from agno_port.graph.plan import Plan
from agno_port.results import INTERRUPT
from agno_port.runtime.config import Config, RunOptions, copy_settings_to_metadata
from agno_port.runtime.context import (
    SERVER_KEYS,
    RunControl,
    StreamWriter,
    ambient_config,
    config_variable,
    discard,
    server_info_in,
)
from agno_port.runtime.machine import Machine
from agno_port.runtime.snapshots import machine_at
from agno_port.runtime.streaming.events import EAGER_MODES, NO_SINK, EventSink, output_of
from agno_port.runtime.streaming.reporter import CountingReporter, Reporter
from agno_port.runtime.task import Task
from agno_port.runtime.thread import Thread, passing_down, saver_for, without_task_ids
from agno_port.state.channels import ABSENT
from agno_port.state.messages import new_id
from agno_port.state.schema import is_model

if TYPE_CHECKING:
    from asyncio import AbstractEventLoop

Key = TypeVar("Key")

_making_control = threading.Lock()


class StepHook(Protocol):
    """What a run reports its steps to. `observing` says when."""

    def tasks_due(self, run: Run) -> None: ...

    def about_to_commit(self) -> None: ...

    def committed(self, values: Mapping[str, Any]) -> None: ...

    def paused(self) -> None: ...

    def stage_starts(self, overlap_plan: str) -> Callable[[str, bool], None] | None: ...

    def stage_discarded(self, entry: str, problem: str) -> None: ...


step_hook: StepHook | None = None  # set by `observing.set_observer`


class Run:
    """The state of one call of a graph, from its input to its output."""

    machine: Machine  # set once the thread is loaded
    loaded: Checkpoint | None = None  # the checkpoint it started from
    span: Any  # LangChain's run manager, when someone listens
    loop: AbstractEventLoop  # of an async run
    thread: Thread | None
    reporter: Reporter | None
    sink = NO_SINK
    cache: Any
    store: Any = None
    context: Any = None
    server_info: Any = None
    parent_scratchpad: Any = None
    stream_writer: StreamWriter = staticmethod(discard)
    namespace = ""
    interrupts: Sequence[Any] = ()
    is_nested = False
    is_traced = True  # LangChain's listeners hear of it
    streams_v2 = False  # whether its reader asked for `version="v2"`
    is_eager: bool  # whether the driver must stay awake while even a lone task runs
    is_paused = False
    status = "pending"  # or which static interrupt paused it
    is_resuming: bool  # in the first step of a continued run
    reuses_records: bool  # whether tasks that finished before count
    resume_value: Any = ABSENT  # one that no interrupt has taken yet
    _output: dict[str, Any] | None = None
    _is_drained = False
    _shared: dict[Any, Any] | None = None

    def __init__(self, plan: Plan, input: Any, config: Config, options: RunOptions) -> None:
        self.interop = interop.current()
        self.config_variable = config_variable()
        self.plan, self.input, self.config, self.options = plan, input, config, options
        self.is_async, self.owner = options.is_async, options.state_owner
        self.limit: int = config.get("recursion_limit", plan.flags.recursion_limit)
        if self.limit < 1:
            raise ValueError("recursion_limit must be at least 1")
        if (copied := plan.flags.settings_in_metadata) != "none":
            copy_settings_to_metadata(config, with_secrets=copied == "all")

        self.shown = output_of(plan, options.output_keys)
        self.failures: list[BaseException] = []  # of the current step, in order of time
        self._is_first_step = True
        # Each step reads these, and an instance's attribute is read sooner than its class's.
        self.thread = self.reporter = self.span = self.cache = None
        self.is_eager = self.is_resuming = self.reuses_records = False
        self.control = options.control  # without one, the first task that could ask for it makes it
        # Most of a run's attributes keep their class's defaults, which a waiting run does not pay for.
        if config["configurable"] or not options.is_bare:
            self._take_settings(config["configurable"])

    def _take_settings(self, configurable: dict[str, Any]) -> None:
        keys, options = self.interop.keys, self.options
        self.is_nested = keys.task_id in configurable
        self.parent_scratchpad = configurable.get(keys.scratchpad)
        self.namespace = self._namespace()
        self.cache = configurable.get(keys.cache, options.cache)
        if options.durability is not None:
            configurable[keys.durability] = options.durability
        if (checkpointer := saver_for(options.checkpointer, configurable)) is not None:
            self.thread = Thread(checkpointer, self.plan, self.config, self.namespace, is_async=self.is_async)
            self.thread.defers_saving = configurable.get(keys.durability) == "exit"
            configurable.update(passing_down(self.thread.checkpointer))

        parent_stream = configurable.get(keys.stream)
        if options.modes or options.printed_modes or options.subgraphs or parent_stream is not None:
            self.sink = EventSink(options.modes, options.printed_modes, parent_stream)
            self.reporter = Reporter(self, self.sink) if self.sink.modes else None
        self.is_eager = bool(options.subgraphs or options.step_timeout or EAGER_MODES & options.modes)
        self.is_eager |= options.stream_eager
        if options.subgraphs:
            configurable[keys.stream] = self.sink

        context = options.context
        if isinstance(context, dict) and is_model(self.plan.context_schema):
            context = self.plan.context_schema(**context)
        if (parent := configurable.get(keys.runtime)) is None:
            self.context, self.store = context or None, options.store
        else:
            self.context, self.store = context or getattr(parent, "context", None), parent.store
            self.control = options.control or getattr(parent, "control", None)
            self.server_info = getattr(parent, "server_info", None)
            if parent_stream:
                self.stream_writer = parent.stream_writer
        if not SERVER_KEYS.isdisjoint(configurable):
            self.server_info = server_info_in(configurable) or self.server_info
            if keys.node_finished in configurable:
                self.reporter = CountingReporter(self, self.sink)
        if "custom" in options.modes or "custom" in options.printed_modes:
            self.stream_writer = self._write_custom

    @property
    def place(self) -> tuple[str, ...]:
        """Its namespace as events and listeners are given it."""
        return tuple(self.namespace.split("|")) if self.namespace else ()

    def stream_as_v2(self) -> None:
        self.streams_v2 = True

    def use_loop(self, loop: AbstractEventLoop) -> None:
        self.loop = loop

    def use_span(self, span: Any) -> None:
        self.span = span

    def load(self, saved: Checkpoint | None) -> Machine:
        """Make the machine, at the checkpoint that the run starts from."""
        if saved is not None:
            self.loaded = saved
        if (owner := self.owner) is None:
            self.machine = Machine(self.plan, saved, self.limit)
            return self.machine
        has_new_input = self.input is not None and not isinstance(self.input, self.interop.commands)
        self.machine = Machine(self.plan, saved, owner.recursion_limit(saved, has_new_input=has_new_input))
        self.machine.replace_values(owner.start(saved))
        self.stream_writer = owner.stream_writer or self.stream_writer
        if self.thread is not None:
            self.thread.wrote(self.machine.values.keys() - (saved.values if saved else {}), ())
        return self.machine

    def load_for_edit(self, thread: Thread, saved: Checkpoint | None) -> Machine:
        """Stand at a checkpoint that is to be edited. No node will run, but routers do."""
        self.thread, self.namespace, self.machine = thread, thread.namespace, machine_at(thread, saved)
        return self.machine

    def resume(self, resume_values: Sequence[Any], *, reuses_records: bool) -> None:
        """Go on with the loaded step. The first of `resume_values` is for the next interrupt."""
        assert self.thread is not None
        self.is_resuming, self.reuses_records = True, reuses_records
        if resume_values:
            self.resume_value = resume_values[0]
        self.thread.resumed()

    def unaddressed_resume_value(self, consume: bool = False) -> Any:
        """The resume value that came without an interrupt's id, to this run or to a calling one."""
        if self.resume_value is ABSENT:
            return self.parent_scratchpad and self.parent_scratchpad.get_null_resume(consume)
        resume_value = self.resume_value
        if consume:
            self.resume_value = None
            if self.thread:
                self.thread.forget_resume_value()
        return resume_value

    def next_step(self) -> list[Task] | None:
        """The tasks to execute before the next `commit`; None when the run is over.

        An error handler may join the list while its tasks run.
        """
        machine, reporter = self.machine, self.reporter
        if self.owner is not None:
            self.owner.begin_step(machine.replace_values)
        tasks = machine.prepare()
        if (
            self.is_resuming
            and self.loaded
            and (self.loaded.lists_as_declared or not self.plan.flags.resumes_in_name_order)
        ):
            machine.list_as_declared()
        if reporter and (machine.step <= machine.stop or self.plan.flags.streams_last_checkpoint):
            reporter.checkpoint()
        if not tasks or machine.step > machine.stop:
            return None
        unfinished = self._take_records(tasks) if self.reuses_records else tasks
        if self.options.interrupt_before and not self.is_resuming:
            self._pause_at("interrupt_before")
        if self.control and self.control.drain_requested and not self._cannot_be_continued():
            self._is_drained = True
            return None
        if reporter:
            for task in machine.tasks:
                reporter.started(task)
            for task in filter(lambda task: task.has_returned, machine.tasks):
                reporter.replayed(task)
        if step_hook is not None:
            step_hook.tasks_due(self)
        return unfinished

    def reports_before_commit(self, executed: list[Task]) -> bool:
        """Otherwise a lone task's events wait until its step is saved."""
        if not self.failures:
            return any(task.is_handled for task in executed)
        is_lone = len(executed) == 1 and not self.is_eager
        return not is_lone or self.plan.flags.streams_lone_failure

    def commit(self, reduced: dict[str, Any] | None = None) -> None:
        """End the step. With a thread, `save` comes next. Only the state's owner passes `reduced`."""
        if self.failures:
            raise self._worst_failure()
        if self.owner is not None and reduced is None:
            self.owner.commit(sorted(self.machine.tasks, key=Task.write_order), self._end_owned_step)
            return
        machine = self.machine
        before = machine.values
        if (hook := step_hook) is not None:
            hook.about_to_commit()
        changes = machine.commit(reduced)
        if hook is not None:
            hook.committed(machine.values)
        if self.shown.is_whole and self.reporter is None:
            if changes:
                self._output = machine.values
        else:
            self._show(changes, before)
        if self.thread is not None:
            self.thread.wrote(changes, sorted(machine.tasks, key=Task.write_order))
            self.thread.ran(machine.tasks)
        elif self.options.interrupt_after:
            self._pause_at("interrupt_after")
        if self._is_first_step:
            self._is_first_step = False
            self.config["configurable"].pop(self.interop.keys.resuming, None)
            if self.is_resuming:
                self.is_resuming, self.reuses_records, self.resume_value = False, False, ABSENT

    def _end_owned_step(
        self, before: dict[str, Any], reduced: dict[str, Any], unreturned: Sequence[dict[str, Any]]
    ) -> None:
        self.machine.replace_values(before)
        if self.thread is not None:
            self.thread.wrote((), [TaskRecord(writes=list(update.items())) for update in unreturned])
        self.commit(reduced)

    def save(self, source: str = "loop") -> Coroutine[Any, Any, None]:
        """Append a checkpoint to the thread."""
        if self.owner is None:
            return self._save(source)
        assert self.thread is not None
        values = self.machine.values
        if source != "loop" and not self.owner.is_saved(values):  # updated as the run began
            self.thread.wrote(values, ())
        return self.owner.saving(values, self._save(source))

    async def _save(self, source: str) -> None:
        assert self.thread is not None
        parents = self.config["configurable"].get("checkpoint_map", {})
        may_wait = source == "input" and self._goes_straight_on()
        step, is_sealed = self.machine.step - 1, self.owner.is_sealed if self.owner else None
        await self.thread.append(self.machine, source, step, parents, may_wait=may_wait, is_sealed=is_sealed)
        may_yield = self.is_nested and self.is_async and source == "loop"
        if may_yield and self.config["configurable"].get(self.interop.keys.durability) == "sync":
            import asyncio

            await asyncio.sleep(0)  # siblings take their turn here, even if the saver never suspends
        if source == "loop" and self.options.interrupt_after:
            self._pause_at("interrupt_after")

    def pause(self, interruption: Exception) -> None:
        """Take an interrupt as the end of the run. A nested run passes it on instead."""
        if step_hook is not None:
            step_hook.paused()
        if self.is_nested:
            raise interruption
        self.is_paused = True
        if self.failures and (started := [task for task in self.machine.tasks if task.has_returned]):
            before = self.machine.values
            self._show(self.machine.apply(started), before)
        if self.reporter and not (interruption.args and interruption.args[0]):
            self.reporter.emit("updates", {INTERRUPT: ()})

    async def close(self, *, has_failed: bool) -> None:
        """Save what `durability="exit"` has held back. A finished subgraph of a task is never read again."""
        if self._shared:
            self._shared.clear()  # a pool's threads end once it is gone
        if self.thread is not None and (has_failed or not self.is_nested or ":" not in self.namespace):
            await self.thread.flush()

    def check_ending(self) -> None:
        if self._is_drained:
            raise self.interop.error(GraphDrained)(self.control.drain_reason or "shutdown")
        if self.machine.step > self.machine.stop and not self.is_paused:
            if self.owner is not None:
                self.owner.out_of_steps(self.machine.tasks)
                return
            raise self.interop.error(GraphRecursionError)(
                f"Recursion limit of {self.limit} reached before the graph finished. "
                "If it needs more steps, raise `recursion_limit` in the config."
            )

    def wrap_stream_writer(self, wrap: Callable[[StreamWriter], StreamWriter]) -> None:
        self.stream_writer = wrap(self.stream_writer)

    def show_state(self) -> None:
        self._output = self.machine.values
        if self.reporter:
            self.reporter.values()

    def add_interrupts(self, interrupts: Sequence[Any]) -> None:
        vars(self).setdefault("interrupts", []).extend(interrupts)  # siblings may add theirs at once
        if self.plan.flags.interrupts_in_values == "with the state":
            self._output = self.machine.values

    def output(self) -> Any:
        """The output keys as of the last step that wrote one; None if no step has."""
        return None if self._output is None else self.shown.of(self._output)

    def task_id(self, task: Task) -> str:
        if self.thread is not None:
            return self.thread.task_id(task, self.machine.step)
        if task.id is None:
            task.id = new_id()
        return task.id

    def checkpoint_id(self) -> str:
        """Of the current step. A run that is not saved makes one up, which the step's tasks share."""
        if self.thread and self.thread.head:
            return self.thread.head.id
        ids: dict[int, str] = vars(self).setdefault("_unsaved_ids", {})  # siblings may ask at once
        if self.machine.step not in ids:
            for step in ids.copy().keys() - {self.machine.step}:
                ids.pop(step, None)
        return ids.setdefault(self.machine.step, new_id())

    def made_once(self, key: Key, make: Callable[[Key], Any]) -> Any:
        """Something that the run's `@task` calls share. Callers may ask side by side."""
        made: dict[Any, Any] = vars(self).setdefault("_shared", {})
        return made[key] if key in made else made.setdefault(key, make(key))

    def own_control(self) -> Any:
        with _making_control:
            self.control = self.control or RunControl()
        return self.control

    def step_deadline(self) -> float | None:
        seconds = self.options.step_timeout
        return time.monotonic() + seconds if seconds else None

    def fail(self, error: BaseException) -> None:
        """Note a task's error or interrupt, for `commit` to raise."""
        self.failures.append(error)

    def time_out(self) -> None:
        self.fail(TimeoutError(f"Timed out: a step took over {self.options.step_timeout} s"))

    def has_failed(self) -> bool:
        """Whether siblings should stop. A pause, a handoff or an invalid resume value lets them finish."""
        if not self.failures:
            return False
        kinds, mark = self.interop.bubble_ups, self.interop.invalid_resume_mark
        return not all(isinstance(error, kinds) or hasattr(error, mark) for error in self.failures)

    def take_record(self, task: Task) -> bool:
        """Fill in a task that finished before this run resumed. Returns whether it did."""
        record = self.thread.records.get(self.task_id(task)) if self.thread and self.reuses_records else None
        if record is not None and record.finished:
            task.restore(record)
        return task.has_returned

    def handler_for(self, failed: Task) -> Task:
        """Add the task that takes over from `failed` to the step."""
        self.task_id(failed)
        assert failed.node.error_handler is not None
        handler = Task(self.plan.nodes[failed.node.error_handler], failed.input)
        handler.failed = failed
        self.machine.tasks.append(handler)
        return handler

    def _namespace(self) -> str:
        namespace: str = self.config["configurable"].get("checkpoint_ns") or ""
        if not self.is_nested:
            return ""
        if self.options.checkpointer is True:
            namespace = without_task_ids(namespace)
        if self.parent_scratchpad is not None and (earlier := self.parent_scratchpad.subgraph_counter()):
            namespace += f"|{earlier}"
        return namespace

    def _write_custom(self, chunk: Any) -> None:
        namespace = ambient_config()["configurable"]["checkpoint_ns"]
        self.sink.keep((tuple(namespace.split("|")[:-1]), "custom", chunk))

    def _show(self, changes: dict[str, Any], before: dict[str, Any]) -> None:
        for key, value in changes.items():
            is_empty_topic = key in self.plan.topics and (value is ABSENT or value is before.get(key))
            if key in self.shown.keys and not is_empty_topic:
                return self.show_state()
        return None

    def _take_records(self, tasks: list[Task]) -> list[Task]:
        assert self.thread is not None
        unfinished, handlers = [], []
        for task in list(tasks):
            record = self.thread.records.get(self.task_id(task))
            self.take_record(task)
            if record is not None and record.is_handled and task.node.error_handler:
                task.error, task.is_handled = record.error, True
                handlers.append(self.handler_for(task))
            elif not task.has_returned:
                unfinished.append(task)
        return unfinished + sorted(handlers, key=Task.write_order)

    def _pause_at(self, when: str) -> None:
        names = getattr(self.options, when)
        if names == "*":
            is_hidden = TAG_HIDDEN in self.config.get("tags", ())
            names = () if is_hidden else self.plan.nodes
        if any(task.node.name in names for task in self.machine.tasks):
            self.status = when
            if when == "interrupt_after" and self.reporter and self.plan.flags.streams_last_checkpoint:
                self.machine.prepare()
                self.reporter.checkpoint()
            raise self.interop.error(GraphInterrupt)(())

    def _goes_straight_on(self) -> bool:
        """Whether none of the app's code comes between the input's checkpoint and the next."""
        is_shown = self.reporter is not None and self.reporter.shows_checkpoints
        return not (self.is_nested or self.plan.entry.branches or self.plan.is_entrypoint or is_shown)

    def _cannot_be_continued(self) -> bool:
        return self.is_nested and (self.thread is None or self.thread.defers_saving)

    def _worst_failure(self) -> BaseException:
        """An error outranks a handoff to the parent, that a pause, and that a drain."""
        kinds = self.interop
        pauses = [error for error in self.failures if isinstance(error, kinds.interrupts)]
        others = [error for error in self.failures if not isinstance(error, kinds.interrupts + kinds.drains)]
        if others:
            return next((error for error in others if not isinstance(error, kinds.bubble_ups)), others[0])
        if not pauses:
            return self.failures[0]
        interrupts = tuple(
            kinds.export(one) for pause in pauses for one in (pause.args[0] if pause.args else ())
        )
        return kinds.error(GraphInterrupt)(interrupts)
