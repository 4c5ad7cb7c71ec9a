"""A stage that has started early: a run of the same graph, on the same driver, that saves and shows nothing.

It begins at the stage's entry on the values of that moment, and ends where it leaves the stage. Each task
leaves an `EarlyTask` for the main run. It goes on only while one task follows another: at an error, a fan-out
or a Send it ends, and the main run does the rest.

The stage before it may end by resetting the scratch keys. What that leaves often depends on the input, so the
side run rehearses that one node, and keeps only its writes to those keys.
"""

from __future__ import annotations

import asyncio
import copy
import dataclasses
import queue
import threading
from collections.abc import AsyncIterator, Callable, Coroutine, Sequence
from contextlib import asynccontextmanager, suppress
from contextvars import copy_context
from dataclasses import dataclass, field
from typing import Any

from agno_port.graph.actions import Action
from agno_port.graph.plan import Node, Plan, Reader
from agno_port.overlap.reads import Labels, Reading, StepNumber, Stop, Unsettled
from agno_port.overlap.stages import Group, Stage
from agno_port.overlap.values import CannotVouch, copied, is_message
from agno_port.runtime import async_driver, sync_driver
from agno_port.runtime.config import RunOptions
from agno_port.runtime.execution import call_action
from agno_port.runtime.machine import Machine
from agno_port.runtime.run import Run
from agno_port.runtime.scope import TaskScope
from agno_port.runtime.streaming.events import EventSink
from agno_port.runtime.task import Task
from agno_port.runtime.thread import passing_down
from agno_port.state.channels import ABSENT
from agno_port.state.updates import Write
from agno_port.sync_async import maybe_await, run_sync

# Told of each task as it begins, in that task's context: its node, and whether it is only a rehearsal.
Announce = Callable[[str, bool], None]

_UNKNOWN = type("value that could not be copied", (), {})()
_TASK_IDS = ("checkpoint_id", "checkpoint_ns", "task_id")


@dataclass
class EarlyCall:
    """What came of calling a node or a router early."""

    reading: Reading
    result: Any = None
    error: BaseException | None = None
    events: list[Any] = field(default_factory=list)  # for the streams, held back until it is taken


@dataclass
class EarlyTask:
    node: str
    calls: list[EarlyCall] = field(default_factory=list)  # the node's, and then each router's


class Slots:
    """`max_concurrency`, shared by a run and its side runs."""

    def __init__(self, limit: int | None, is_async: bool) -> None:
        self._is_async = is_async
        self._free: Any = limit and (asyncio.Semaphore if is_async else threading.Semaphore)(limit)

    @asynccontextmanager
    async def one(self) -> AsyncIterator[None]:
        if self._free:
            await maybe_await(self._is_async, self._free.acquire())
        try:
            yield
        finally:
            if self._free:
                self._free.release()


def follows_graphs(run: Run) -> bool:
    """Whether a graph that one of its nodes runs is saved or streamed, under the id of that node's task."""
    return bool(run.thread or run.options.subgraphs or run.sink.modes & {"messages", "tools"})


def action_through(like: Action, call: Callable[..., Coroutine[Any, Any, Any]]) -> Action:
    """An action that listeners know as `like`, and that sync and async runs both serve by `call`."""

    def call_sync(*args: Any, **given: Any) -> Any:
        return run_sync(call(*args, **given))

    return type(like)(like.source, call_sync, call, like.injected, like.name)


class _Ended(Exception):
    """Ends a side run. The app's own error is left as it was raised, for the main run."""


class _SideMachine(Machine):
    """Reducers get copies, since they may change either argument in place."""

    __slots__ = ()

    def _reduce(self, writes: list[Write], values: dict[str, Any]) -> dict[str, Any]:
        changes = dict(writes)
        for key in changes.keys() - self.plan.plain_keys:
            try:
                old, new = copied((values.get(key, ABSENT), [value for name, value in writes if name == key]))
            except CannotVouch:
                changes[key] = _UNKNOWN
            else:
                changes[key] = self.plan.channels[key].apply(key, old, new)
        return changes


class SideRun(Run):
    is_traced = False  # the main run tells listeners of each node, as it falls due

    def __init__(
        self, main: Run, group: Group, first: int, position: int, slots: Slots, announce: Announce | None
    ) -> None:
        """`first` is the position of the stage that the main run is entering, and `position` its own."""
        settings = main.config["configurable"]
        config = {**main.config, "configurable": {}, "metadata": dict(main.config["metadata"])}
        super().__init__(main.plan, {}, config, RunOptions(main.options.name, (), main.is_async))
        config["configurable"] = settings | passing_down(None)
        config["callbacks"] = None
        self.context, self.server_info, self.control = main.context, main.server_info, main.own_control()
        self.sink = EventSink(frozenset(), (), None)
        self.stream_writer = lambda chunk: self._keep(((), "custom", chunk))

        self.stage: Stage = group.stages[position]
        self.later: Sequence[SideRun] = ()  # which are certain to run only if this one succeeds
        self.is_stopped = False
        self.failed_to_start: str | None = None
        self.untaken = 0  # tasks that have begun, and that the main run has not asked for
        self.old_ids = _message_ids(main.machine.values)
        self._main, self._group, self._slots, self._announce = main, group, slots, announce
        self._finished: Any = asyncio.Queue() if main.is_async else queue.SimpleQueue()
        self._counting = threading.Lock()
        self._task: EarlyTask | None = None
        self._worker: Any = None

        earlier = group.stages[first:position]
        self._reset = next((stage.reset for stage in reversed(earlier) if stage.reset), None)
        self.plan = self._early_plan(main.plan)
        machine = self.machine = _SideMachine(self.plan, None, 1)
        machine.values, machine.stop = main.machine.values, main.machine.stop
        self._first_step = main.machine.step + sum(stage.steps for stage in earlier) - bool(self._reset)
        self._callbacks = self._own_callbacks() if main.span else None

    # For the main run

    def start(self) -> None:
        if self.is_async:
            self._worker = asyncio.create_task(self._drive_async(), name=self.stage.entry)
        else:
            self._worker = threading.Thread(target=copy_context().run, args=(self._drive,))
            self._worker.start()

    async def next_task(self) -> EarlyTask | None:
        """Wait for its next task to end. None once it has no more."""
        task: EarlyTask | None = await maybe_await(self.is_async, self._finished.get())
        if task is None:
            self._finished.put_nowait(None)
        else:
            self._count(-1)
        return task

    def stop(self) -> None:
        """No further node or router begins."""
        self.is_stopped = True

    async def join(self, *, cancel: bool = False) -> None:
        if not self.is_async:
            self._worker.join()
            return
        if cancel:
            self._worker.cancel()
        await asyncio.wait([self._worker])

    # For the driver

    def _drive(self) -> None:
        try:
            with suppress(Exception):  # the main run meets it again, in its own place
                list(sync_driver.drive(self))
        finally:
            self._finished.put_nowait(None)

    async def _drive_async(self) -> None:
        try:
            with suppress(Exception):
                async for _ in async_driver.drive(self):
                    pass
        finally:
            self._finished.put_nowait(None)

    def load(self, saved: Any) -> Machine:
        return self.machine

    def next_step(self) -> list[Task] | None:
        machine = self.machine
        if self._is_first_step:
            machine.input, machine.step = ABSENT, self._first_step
            machine.triggered = (self._reset or self.stage.entry,)
        elif len(machine.triggered) != 1 or machine.sends or machine.triggered[0] not in self.stage.nodes:
            return None
        if self.is_stopped or self.control.drain_requested or machine.step >= machine.stop:
            return None
        self.config["callbacks"] = None if self._is_rehearsal else self._callbacks
        return machine.prepare()

    def commit(self, reduced: dict[str, Any] | None = None) -> None:
        try:
            if self.failures and self._task is None and not self.is_stopped:
                self.failed_to_start = f"it could not start: {self.failures[0]!r}"
            if self.failures:
                raise _Ended
            if self._is_rehearsal:
                [task] = self.machine.tasks
                task.writes = [write for write in task.writes if write[0] in self._group.scratch]
                task.goto, task.sends = (), ()
            self.machine.commit()
            self._is_first_step = False
        finally:
            task_done, self._task = self._task, None
            if task_done is not None:
                self._finished.put_nowait(task_done)

    # Its nodes

    @property
    def _is_rehearsal(self) -> bool:
        return self._is_first_step and self._reset is not None

    def _early_plan(self, plain: Plan) -> Plan:
        plan = copy.copy(plain)
        plan.is_strict = False  # the main run checks each result
        plan.nodes = plain.nodes | {name: self._early(plain.nodes[name]) for name in self.stage.nodes}
        if self._reset:
            reset = plan.nodes[self._reset] = self._early(plain.nodes[self._reset])
            reset.next, reset.branches, reset.timeout = (self.stage.entry,), (), None
        return plan

    def _early(self, plain: Node) -> Node:
        """A copy that is watched, and runs once. Retries and error handlers are the main run's."""

        def watched(action: Action, reader: Reader) -> Action:
            async def call(state: Any) -> Any:
                async with self._slots.one():
                    return await self._call(plain, action, reader, state)

            return action_through(Action(action.source, None, None, (), action.name), call)

        node = copy.copy(plain)
        node.retry, node.may_run_again = (), False
        node.spec = dataclasses.replace(plain.spec, error_handler=None)
        node.action = watched(plain.action, plain.reader)
        node.branches = tuple(one._replace(action=watched(one.action, one.reader)) for one in plain.branches)
        return node

    async def _call(self, node: Node, action: Action, reader: Reader, state: Any) -> Any:
        if self.is_stopped:
            raise _Ended
        reading = Reading(state, reader, self._group.counters, is_heard=self._callbacks is not None)
        call, shown, scope = EarlyCall(reading), reading.state(), self.config_variable.get()
        if self._task is None and self._announce:
            self._announce(node.name, self._is_rehearsal)
        self._guard(scope, reading)
        if not self._is_rehearsal:
            if self._task is None:
                self._task = EarlyTask(node.name)
                self._count(1)
            self._task.calls.append(call)
        try:
            call.result = reading.returned(await call_action(action, shown, scope))
        except Stop:
            pass
        except asyncio.CancelledError:
            reading.problem = reading.problem or "it was cancelled"
            raise
        except self.interop.bubble_ups as error:  # which name the task that raised them
            reading.problem = reading.problem or f"it raised {type(error).__name__}"
        except BaseException as error:
            reading.raised(error)
            call.error = error
            for side in () if node.may_run_again or self._is_rehearsal else self.later:
                side.stop()
        finally:
            reading.close()
        if reading.problem or call.error is not None:
            raise _Ended(node.name, reading.problem or call.error)
        return call.result

    def _count(self, change: int) -> None:
        with self._counting:
            self.untaken += change

    def _guard(self, scope: TaskScope, reading: Reading) -> None:
        """Put stand-ins in the task's config for all that reaches the thread, the store or the step."""

        def stopping(problem: str) -> Callable[..., Any]:
            return lambda *args, **options: reading.stop(problem)

        def on_attribute(name: str) -> Any:
            if name in _TASK_IDS:
                reading.stop_the_app(f"it read its {name}")
            return ABSENT

        main, keys, settings = self._main, self.interop.keys, scope["configurable"]
        pauses = stopping("it called interrupt()")
        pad = dataclasses.replace(
            settings[keys.scratchpad],
            interrupt_counter=pauses,
            get_null_resume=lambda consume=False: pauses() if consume else None,
        )
        if follows_graphs(main):
            pad = dataclasses.replace(
                pad, subgraph_counter=stopping("it ran a graph that is saved or streamed")
            )
        runtime = settings[keys.runtime]
        runtime = dataclasses.replace(
            runtime,
            store=None if main.store is None else Unsettled(reading, "it used the store"),
            execution_info=reading.watch(copy.copy(runtime.execution_info), on_attribute),
        )
        guarded = {
            keys.scratchpad: pad,
            keys.runtime: runtime,
            keys.call: stopping("it called a @task"),
            keys.send: stopping("it wrote to the state without returning"),
            **dict.fromkeys(
                settings.keys() & {keys.read_state, keys.read},
                stopping("it read the state through its config"),
            ),
        }
        reading.task_id = str(settings.get("checkpoint_ns", "")).rpartition(":")[2]
        step = StepNumber(self.machine.step)
        step.reading = reading
        scope["configurable"] = Labels(settings | guarded, reading)
        scope["metadata"] = Labels(scope["metadata"] | {"langgraph_step": step}, reading)

    # Its streams

    def _keep(self, event: Any) -> None:
        if self._task is not None:
            self._task.calls[-1].events.append(event)

    def _own_callbacks(self) -> Any:
        """The app's listeners hear of each call as it is made. Those behind the streams are replaced."""
        from agno_port.runtime.streaming.handlers import MessageListener, ToolListener

        manager = self._main.span.get_child()
        for handler in [one for one in manager.handlers if hasattr(one, "is_graph_stream")]:
            manager.remove_handler(handler)
        modes, listeners = self._main.sink.own_modes, list[Any]()
        self.sink.keep = self._keep  # type: ignore[method-assign]
        if "messages" in modes:
            listeners += self.interop.message_listeners(self, MessageListener(self))
        if "tools" in modes:
            listeners.append(ToolListener(self))
        for listener in listeners:
            manager.add_handler(listener, inherit=True)
        return manager


def _message_ids(values: dict[str, Any]) -> set[str]:
    items = (item for value in values.values() for item in (value if type(value) is list else [value]))
    return {item.id for item in items if is_message(item)}
