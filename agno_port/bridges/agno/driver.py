"""A driver that leaves executing the tasks to Agno's Loop. It is the export's one link to the runtime."""

from __future__ import annotations

import asyncio
import threading
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, nullcontext
from contextvars import copy_context
from typing import Any, NamedTuple

from agno_port.checkpoint.codec.plain import TAG, Plain, to_plain
from agno_port.checkpoint.log.deltas import StoredState
from agno_port.compiled import CompiledGraph
from agno_port.control import START
from agno_port.runtime import caching, execution, lifecycle
from agno_port.runtime.streaming.events import OutputKeys
from agno_port.runtime.task import Task
from agno_port.state.messages import what_it_holds
from agno_port.state.schema import ROOT, default_keys
from agno_port.sync_async import run_sync

Hear = Callable[[Any, str], None]  # takes a message or a piece of one, and the node that it comes from


class GraphOutline(NamedTuple):
    """What the export needs to know of a graph's nodes and state."""

    nodes: list[str]
    input_keys: tuple[str, ...]
    chat_key: str | None  # where a user's text goes
    is_bare: bool  # the state is one value, which has no key


def outline_of(graph: CompiledGraph) -> GraphOutline:
    plan = graph._plan
    keys = (ROOT,) if plan.is_entrypoint else tuple(plan.entry.writable)
    chats = (
        ["messages"] if "messages" in keys else [key for key in keys if what_it_holds(plan.channels.get(key))]
    )
    names = [f"{name}" for name in plan.nodes]
    return GraphOutline(names, keys, chats[0] if len(chats) == 1 else None, keys == (ROOT,))


class TaskResult(NamedTuple):
    """What came of a task."""

    update: Any
    failure: str | None = None


class Driver:
    """One run. Agno performs `tasks`, calls `advance`, and repeats that until there are none."""

    def __init__(
        self, graph: CompiledGraph, input: Any, config: Any, context: Any, *, is_async: bool, has_tokens: bool
    ) -> None:
        self._graph = graph
        modes, options = ["messages"] if has_tokens else [], {"context": context, "subgraphs": has_tokens}
        self._run = run = graph._new_run(
            input, config, modes, is_async=is_async, **graph._showing_output(options)
        )
        self._hearers: dict[str, Hear] = {}  # by the namespace of the task that each is for
        self._passing_on = threading.Lock()
        if has_tokens:
            run.sink.wake = self._pass_on
        self.tasks: list[Task] = []
        self._unperformed: set[int] = set()
        self._error: BaseException | None = None  # carried past Agno, which would swallow it
        self._workers: set[asyncio.Task[None]] = set()
        self._is_halted = False
        limit = run.config.get("max_concurrency")
        self._slots: Any = (asyncio if is_async else threading).Semaphore(limit) if limit else nullcontext()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        run = self._run
        if run.is_async:
            run.use_loop(asyncio.get_running_loop())
        try:
            await lifecycle.begin(run)
            try:
                try:
                    await self._next()
                except Exception as error:  # such as a pause before the first node
                    self._error = error
                yield
                if self._error is not None:
                    raise self._error
                if self.tasks:
                    raise RuntimeError("Agno left its loop before the graph had finished")
            except BaseException as error:
                if cancelled := self._halt():
                    await asyncio.wait(cancelled)
                await lifecycle.stop(run, error)
            else:
                await lifecycle.stop(run, None)
            run.check_ending()
        except BaseException as error:
            await lifecycle.end(run, error)
            raise
        await lifecycle.end(run, None)

    async def perform(self, task: Task, hear: Hear | None = None) -> TaskResult:
        if hear is not None:
            self._hearers[f"{task.node.name}:{self._run.task_id(task)}"] = hear
        if self._run.is_async:
            if not self._is_halted:
                worker = asyncio.create_task(self._work_in_slot(task), name=task.node.name)
                self._workers.add(worker)
                worker.add_done_callback(self._workers.discard)
                await asyncio.wait([worker])
        else:
            with self._slots:
                copy_context().run(run_sync, self._work(task))
        self._unperformed.discard(id(task))
        return self._result_of(task)

    async def advance(self) -> None:
        """Commit the step, and take the next."""
        run = self._run
        try:
            if self._unperformed and not run.failures:
                raise RuntimeError("Agno did not execute every node of the step")
            run.commit()
            if run.thread:
                await run.save()
            await self._next()
        except BaseException as error:
            self._error, self.tasks = error, []

    @property
    def is_paused(self) -> bool:
        return self._run.is_paused

    @property
    def interrupts(self) -> list[Any]:
        """In the order of their tasks, not of time, so that their numbers are repeatable."""
        run = self._run
        errors = [task.error for task in run.machine.tasks if isinstance(task.error, run.interop.interrupts)]
        order = [interrupt.id for error in errors if error and error.args for interrupt in error.args[0]]
        unique = {interrupt.id: interrupt for interrupt in run.interrupts}
        return [unique[id] for id in dict.fromkeys([*order, *unique]) if id in unique]

    @property
    def stops(self) -> list[str]:
        """Where `interrupt_before` or `interrupt_after` holds the run, in words."""
        run = self._run
        if run.status != "pending":
            when, listed = run.status.removeprefix("interrupt_"), getattr(run.options, run.status)
            names = dict.fromkeys(task.node.name for task in run.machine.tasks)
            return [f"{when} {', '.join(name for name in names if listed == '*' or name in listed)}"]
        return [
            f"inside {task.node.name}"
            for task in run.machine.tasks
            if isinstance(task.error, run.interop.interrupts) and not any(task.error.args)
        ]

    def rejects_resume_value(self, error: BaseException) -> bool:
        """Whether `error` only says that a resume value does not fit its interrupt, which stays open."""
        return hasattr(error, self._run.interop.invalid_resume_mark)

    def result(self) -> Any:
        return self._graph._result(self._run, {})

    def tree_of(self, value: Any) -> Plain:
        """`to_plain`. Our savers have just encoded the parts of a result, and a long chat is most of it."""
        head = self._run.thread.head if self._run.thread and not self.is_paused else None
        if not (head and isinstance(head.stored, StoredState) and type(value) is dict):
            return to_plain(value)
        # Of a key that the last step did not write, a saver may have missed a change made in place.
        known = {key for key in head.changed & value.keys() if head.values.get(key, head) is value[key]}
        tree = to_plain(value | dict.fromkeys(known))
        return (
            to_plain(value) if TAG in tree else tree | {key: head.stored.values[key].tree() for key in known}
        )

    def _pass_on(self) -> None:
        """Give each event of the `messages` mode to the hearer of its task."""
        with self._passing_on:
            # Not only the oldest: it may be another task's, and this one would end with a token left behind.
            while self._run.sink.queue:
                _, _, (message, metadata) = self._run.sink.queue.popleft()
                parts = metadata["langgraph_checkpoint_ns"].split("|")[len(self._run.place) :]
                # As in earlier releases of LangGraph, a token may name only its node.
                found = (
                    hear for task, hear in self._hearers.copy().items() if parts and task.startswith(parts[0])
                )
                if hear := next(found, None):
                    hear(message, metadata["langgraph_node"])

    async def _next(self) -> None:
        run = self._run
        self._hearers.clear()
        tasks = run.next_step()
        while tasks is not None:
            if run.cache:
                tasks = await caching.take_hits(run, tasks)
            if any(task.node.name != START for task in tasks):
                break
            # The input's step, or one that is already done, has no node to show.
            for task in list(tasks):
                await self.perform(task)
            run.commit()
            if run.thread:
                await run.save()
            tasks = run.next_step()
        self.tasks = list(tasks or ())
        self._unperformed = set(map(id, self.tasks))

    async def _work_in_slot(self, task: Task) -> None:
        async with self._slots:
            await self._work(task)

    async def _work(self, task: Task) -> None:
        if self._is_halted and self._run.config.get("max_concurrency"):
            return  # it was still waiting for a slot
        try:
            await execution.perform(self._run, task)
        except BaseException as error:  # from the saver, or one that is no Exception
            if isinstance(error, asyncio.CancelledError) and self._is_halted:
                raise
            self._run.fail(error)
        if self._run.has_failed():
            # Later, so that siblings which are just starting get as far as they would on the engine's loop.
            self._run.loop.call_soon(self._halt) if self._run.is_async else self._halt()

    def _halt(self) -> list[asyncio.Task[None]]:
        self._is_halted = True
        return [worker for worker in self._workers if worker.cancel()]

    def _result_of(self, task: Task) -> TaskResult:
        run, error = self._run, task.error
        if error is None and task.has_returned:
            return TaskResult(OutputKeys(default_keys(run.plan.stream_keys)).update(task))
        if task.is_handled or isinstance(error, run.interop.interrupts):
            return TaskResult(None)
        return TaskResult(
            None, "Stopped by a failure" if error is None else f"{type(error).__name__}: {error}"
        )
