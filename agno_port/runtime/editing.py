"""`update_state`: writing to a saved thread as if a node had."""

from __future__ import annotations

from collections.abc import Sequence
from contextvars import copy_context
from typing import Any

from agno_port import sync_async
from agno_port.checkpoint.records import Checkpoint
from agno_port.compat import interop
from agno_port.control import END, START
from agno_port.results import StateUpdate
from agno_port.runtime import execution
from agno_port.runtime.machine import Machine
from agno_port.runtime.run import Run
from agno_port.runtime.scope import TaskScope
from agno_port.runtime.snapshots import apply_command, restore_finished
from agno_port.runtime.task import Task
from agno_port.runtime.task_results import take_result
from agno_port.runtime.thread import Thread

_AS_INPUT = "__input__"
_AS_COPY = "__copy__"


async def edit(
    run: Run, thread: Thread, checkpoint_id: str | None, supersteps: Sequence[Sequence[Any]]
) -> Any:
    """Save one checkpoint for each group of updates. Returns the config of the last."""
    thread.asked_for = checkpoint_id
    try:
        await thread.log.begin()
        for updates in supersteps:
            saved = await thread.log.load(checkpoint_id)
            await _superstep(run, thread, saved, [StateUpdate(*one) for one in updates], not checkpoint_id)
            assert thread.head is not None
            checkpoint_id = thread.head.id
    finally:
        await thread.log.end()
    return thread.config_of(checkpoint_id, thread.head.metadata["parents"] if thread.head else None)


async def _superstep(
    run: Run, thread: Thread, saved: Checkpoint | None, updates: list[StateUpdate], at_head: bool = False
) -> None:
    machine = run.load_for_edit(thread, saved)
    step, parents = max(machine.step, 0), saved.metadata.get("parents", {}) if saved else {}
    values, as_node, _ = updates[0]
    is_clearing = values is None and as_node == END
    if len(updates) > 1 and (is_clearing or as_node in (_AS_INPUT, _AS_COPY)):
        raise interop.invalid_update(f"Cannot apply multiple updates with as_node={as_node}")

    if as_node == _AS_COPY:
        if saved is None:
            raise interop.invalid_update("Cannot copy a non-existent checkpoint")
        await thread.append(machine, "fork", step, parents, as_sibling=True)
        if isinstance(values, list) and values:
            assert thread.head is not None
            await _superstep(
                run, thread, await thread.log.load(thread.head.id), [StateUpdate(*one[:2]) for one in values]
            )
    elif as_node == _AS_INPUT:
        if values is None:
            raise interop.invalid_update("Received no input to write")
        machine.input = values
        await thread.append(machine, "input", machine.step, parents)
    else:
        if is_clearing:
            _drop_pending(thread, machine)
        else:
            when = run.plan.flags.edits_follow_finished_tasks
            if when == "always" or (when == "at the head" and at_head):
                _apply_finished(thread, machine)
            await _write_as_nodes(run, thread, machine, updates, at_head)
        await thread.append(machine, "update", step, parents)


def _drop_pending(thread: Thread, machine: Machine) -> None:
    restore_finished(thread, machine)
    apply_command(thread, machine)
    if machine.tasks:
        thread.wrote(machine.apply(machine.tasks), sorted(machine.tasks, key=Task.write_order))
        thread.ran(machine.tasks)


def _apply_finished(thread: Thread, machine: Machine) -> None:
    finished = restore_finished(thread, machine)
    apply_command(thread, machine)
    if finished:
        thread.wrote(machine.apply(finished), sorted(finished, key=Task.write_order))
        thread.ran(finished)


async def _write_as_nodes(
    run: Run, thread: Thread, machine: Machine, updates: list[StateUpdate], at_head: bool
) -> None:
    waiting, tasks = list(machine.tasks) if run.plan.flags.credits_edits_to_tasks else [], []
    for record in thread.records.values():
        # They were for a task's own interrupts, not for those of an edit's routers.
        record.resume_values = ()
    for position, (values, as_node, task_id) in enumerate(updates):
        if as_node is None and len(updates) > 1:
            raise interop.invalid_update("as_node is required when applying multiple updates")
        name = as_node or _last_node(thread)
        if name != START and name not in run.plan.nodes:
            raise interop.invalid_update(f"Node {name} does not exist")
        task = Task(run.plan.nodes.get(name, run.plan.entry), None)
        # It takes the place of a waiting task of that node, so that the history shows it as its result.
        if task_id is None and (twin := next((one for one in waiting if one.node is task.node), None)):
            waiting.remove(twin)
            task_id = thread.task_id(twin, machine.step)
        task.id = task_id or thread.spare_task_id(position)
        tasks.append(task)

        routing = _write_and_route(TaskScope(run, task, execution.call_task), values)
        await _in_own_context(run, routing)
    # An older checkpoint keeps the results that followed it.
    takes_writes = at_head or not run.plan.flags.keeps_old_checkpoints
    if thread.head is not None and (takes_writes or await thread.log.is_newest(thread.head)):
        for task in filter(lambda task: task.has_effect, tasks):
            await thread.put_writes(task.id or "", task.name(), task.record(), ends_step=len(tasks) == 1)
    thread.wrote(machine.apply(tasks, consume=False), tasks)


async def _write_and_route(scope: TaskScope, values: Any) -> None:
    scope.run.config_variable.set(scope)
    take_result(scope, values)
    for branch in scope.task.node.branches:
        scope["metadata"] = dict(scope.run.config["metadata"])  # an edit is no step of a run
        await execution.route(scope, branch, values)


async def _in_own_context(run: Run, coroutine: Any) -> None:
    if run.is_async:
        import asyncio

        await asyncio.create_task(coroutine)
    else:
        copy_context().run(sync_async.run_sync, coroutine)


def _last_node(thread: Thread) -> str:
    last = () if thread.plan.is_entrypoint else thread.last_nodes
    if len(last) > 1:
        raise interop.invalid_update("Ambiguous update, specify as_node: no single node ran last")
    return last[0] if last else thread.plan.entry.name
