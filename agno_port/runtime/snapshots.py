"""A checkpoint as `get_state` shows it."""

from __future__ import annotations

import contextlib
from typing import Any

from agno_port import sync_async
from agno_port.checkpoint.records import CALLER, Checkpoint, TaskRecord
from agno_port.errors import InvalidUpdateError
from agno_port.graph.subgraphs import subgraph_of
from agno_port.runtime.machine import Machine
from agno_port.runtime.streaming.events import OutputKeys
from agno_port.runtime.task import Task
from agno_port.runtime.thread import Thread, passing_down
from agno_port.state.schema import default_keys

_NOT_STARTED = TaskRecord()


def machine_at(thread: Thread, checkpoint: Checkpoint | None) -> Machine:
    """A machine that stands at `checkpoint`, with its next tasks prepared."""
    thread.start_at(checkpoint)
    machine = Machine(thread.plan, checkpoint, 1)
    machine.prepare()
    machine.list_as_declared()
    return machine


def restore_finished(thread: Thread, machine: Machine) -> list[Task]:
    finished = []
    for task in machine.tasks:
        record = thread.records.get(thread.task_id(task, machine.step), _NOT_STARTED)
        if record.finished:
            task.restore(record)
            finished.append(task)
    return finished


def apply_command(thread: Thread, machine: Machine) -> None:
    if command := thread.records.get(CALLER):
        thread.wrote(machine.inject(command.writes, command.goto, command.sends), [command])


def looks_done(thread: Thread, record: TaskRecord | None) -> bool:
    if record is None:
        return False
    has_begun = bool(record.resume_values) or record.is_handled
    return record.finished or (has_begun and not thread.plan.flags.lists_tasks_that_interrupt_again)


def describe_tasks(thread: Thread, machine: Machine, shown: OutputKeys, *, is_live: bool) -> list[Any]:
    described = []
    for task in machine.tasks:
        task_id = thread.task_id(task, machine.step)
        record = thread.records.get(task_id, _NOT_STARTED)
        was_resumed = is_live and record.finished and thread.plan.flags.hides_resumed_interrupts
        interrupts = () if was_resumed else record.interrupts
        writes = record.writes if thread.plan.flags.groups_task_results else [*dict(record.writes).items()]
        state = None
        if subgraph_of(task.node) is not None:
            namespace = "|".join(filter(None, (thread.namespace, f"{task.node.name}:{task_id}")))
            thread_id = thread.config_of("")["configurable"]["thread_id"]
            state = {"configurable": {"thread_id": thread_id, "checkpoint_ns": namespace}}
        described.append(
            thread.plan.types.PregelTask(
                task_id,
                task.node.name,
                task.path,
                record.error,
                tuple(map(thread.plan.own_interrupt, interrupts)),
                state,
                shown.result(writes, record.result) if looks_done(thread, record) else None,
            )
        )
    return described


async def snapshot(
    thread: Thread, checkpoint: Checkpoint, *, is_live: bool, expand: bool, is_async: bool
) -> Any:
    """A live snapshot counts the tasks that have finished since; `expand` reads subgraphs' states too."""
    machine = machine_at(thread, checkpoint)
    shown = OutputKeys(default_keys(thread.plan.stream_keys))
    tasks = describe_tasks(thread, machine, shown, is_live=is_live)
    for index, task in enumerate(machine.tasks if expand else ()):
        if config := tasks[index].state:
            config["configurable"].update(passing_down(thread.checkpointer))
            state = await sync_async.call(
                is_async, subgraph_of(task.node), "get_state", config, subgraphs=True
            )
            tasks[index] = tasks[index]._replace(state=state)

    if is_live:
        restore_finished(thread, machine)
    records = (thread.records.get(shown_task.id) for shown_task in tasks)
    finished = [
        task
        for task, record in zip(machine.tasks, records, strict=True)
        if is_live and looks_done(thread, record)
    ]
    # Writes that conflict have failed the run already. The thread must stay readable.
    with contextlib.suppress(InvalidUpdateError):
        apply_command(thread, machine)
        if finished:
            machine.apply(finished)
            machine.expire()
    parents = checkpoint.metadata.get("parents")
    return thread.plan.types.StateSnapshot(
        shown.of(machine.values),
        tuple(
            task.name for task in tasks if not (is_live and looks_done(thread, thread.records.get(task.id)))
        ),
        thread.config_of(checkpoint.id, parents),
        checkpoint.metadata,
        checkpoint.created_at,
        thread.config_of(checkpoint.parent_id, parents),
        tuple(tasks),
        tuple(interrupt for task in tasks for interrupt in task.interrupts),
    )
