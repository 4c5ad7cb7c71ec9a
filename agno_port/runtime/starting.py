"""How a run begins: from new input, where its thread stopped, or from an old checkpoint."""

from __future__ import annotations

import dataclasses
import re
import sys
from typing import Any

from agno_port import dialect
from agno_port.checkpoint.records import CALLER, Checkpoint, TaskRecord
from agno_port.control import Command
from agno_port.errors import EmptyInputError
from agno_port.runtime.inputs import named_input
from agno_port.runtime.readers import for_the_run
from agno_port.runtime.run import Run
from agno_port.runtime.snapshots import looks_done
from agno_port.runtime.thread import Thread
from agno_port.state.updates import command_writes

_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}")


async def start(run: Run) -> None:
    keys, configurable, thread = run.dialect.keys, run.config["configurable"], run.thread
    command = run.input if isinstance(run.input, run.dialect.commands) else None
    checkpoint_id = _checkpoint_asked_for(run) if configurable else None
    saved, is_superseded = (None, False) if thread is None else await _load(run, thread, checkpoint_id)
    if saved is not None:
        run.loaded = saved
    run.machine = machine = run.new_machine(saved)

    if thread is None and command is None and run.input is not None:  # nothing to continue or to save
        machine.input, machine.step = named_input(run), machine.step + 1
        return

    # A server that retries a run sends the same input under the same run id.
    run_id = run.config["metadata"].get("run_id")
    is_retry = (
        saved is not None
        and not run.is_nested
        and run_id is not None
        and saved.metadata.get("run_id") == run_id
    )
    continues = configurable.get(keys.resuming, run.input is None or command is not None or is_retry)
    run.is_resuming = saved is not None and not saved.is_blank and bool(continues)
    is_answering = (command is not None and command.resume is not None) or configurable.get(keys.resuming)
    is_rewinding = bool(checkpoint_id or configurable.get(keys.replay_state)) and (
        not is_answering or (run.is_nested and run.namespace in configurable.get("checkpoint_map", {}))
    )
    is_branch = saved is not None and saved.metadata.get("source") in ("update", "fork")
    habits = run.plan.habits
    forks = run.is_resuming and is_rewinding and habits.forks_on_rerun
    forks = forks and (not is_branch or (is_superseded and habits.keeps_old_checkpoints))
    run.reuses_records = run.is_resuming and not is_rewinding and not is_superseded
    if run.is_nested:
        run.reuses_records &= habits.reuses_results_in_subgraphs
    elif checkpoint_id:
        run.reuses_records &= habits.reuses_results_at_named_checkpoint
    is_rewinding = is_rewinding and habits.rewinds_on_rerun
    if saved is not None and is_rewinding:
        for record in saved.records.values():
            record.answers = ()  # its questions are asked again

    await _take_commands(run, command, is_saved=not (forks and habits.keeps_old_checkpoints))
    if run.is_resuming:
        assert thread is not None
        thread.resumed()
        if forks:
            machine.step += 1
            await run.save("fork")
        run.show_state()
    elif run.input is not None:
        machine.accept(for_the_run(run, named_input(run)))
        machine.step += 1
        if thread is not None:
            thread.ran(machine.tasks)  # to a later edit, the tasks just abandoned count as having run
            await run.save("input")
    elif keys.resuming not in configurable:
        raise run.dialect.error(EmptyInputError)("Received no input, and there is no run to continue")

    if not run.is_nested and thread is not None:
        configurable[keys.resuming] = run.is_resuming
        if is_rewinding and thread.head is not None:
            # Subgraphs go back to before the original, not to before a copy of it that was made later.
            is_copy = thread.head.metadata.get("source") in ("update", "fork")
            original = thread.head.parent_id if is_copy else None
            if forks and saved is not None and (is_branch or thread.defers_saving):
                original = saved.parent_id or (None if thread.defers_saving else original)
            configurable[keys.replay_state] = run.dialect.start_replay(original or thread.head.id)


def _checkpoint_asked_for(run: Run) -> str | None:
    configurable = run.config["configurable"]
    # A subgraph's config given to the root names the root's checkpoint in its map only.
    is_for_subgraph = not run.is_nested and configurable.get("checkpoint_ns")
    own = None if is_for_subgraph else configurable.get("checkpoint_id")
    checkpoint_id: str | None = configurable.get("checkpoint_map", {}).get(run.namespace, own)
    return checkpoint_id


async def _load(run: Run, thread: Thread, checkpoint_id: str | None) -> tuple[Checkpoint | None, bool]:
    """The checkpoint to start from, and whether the thread has moved on since."""
    keys, configurable = run.dialect.keys, run.config["configurable"]
    replay = None if checkpoint_id else configurable.get(keys.replay_state)
    if replay is not None:
        configurable.pop(keys.resuming, None)
    place = run.namespace.rpartition(":")[0] or run.namespace
    if replay is not None and place not in run.dialect.visited_in(replay):
        run.dialect.visited_in(replay).add(place)
        earlier = await thread.log.history(replay.checkpoint_id, 1, None)
        saved = await thread.log.load(earlier[0].id) if earlier else None
    else:
        saved = await thread.log.load(checkpoint_id)
    newest = await thread.log.load(None) if saved and checkpoint_id else saved
    thread.start_at(saved)
    thread.asked_for = checkpoint_id
    if run.is_async and run.options.checkpointer is True and sys.version_info < (3, 12):
        import asyncio

        # Siblings that share this memory all read it before one of them writes. From Python 3.12 on,
        # LangGraph starts its tasks eagerly, and each sees what the one before has saved.
        await asyncio.sleep(0)
    return saved, bool(saved and newest and newest.id != saved.id)


async def _take_commands(run: Run, command: Any, *, is_saved: bool) -> None:
    """Apply the caller's Command, and those given before at the same checkpoint."""
    thread = run.thread
    record = thread.records.get(CALLER) if thread else None
    if command is not None:
        given = for_the_run(run, _record_of(run, command))
        if given.writes or given.goto or given.sends or given.answers:
            # The saver still has an earlier answer, but a run with a Command of its own does not use it.
            record = (
                dataclasses.replace(record.followed_by(given), answers=given.answers) if record else given
            )
            if thread is not None and is_saved:
                await thread.note(CALLER, None, given)
    if record is not None:
        changes = run.machine.inject(record.writes, record.goto, record.sends)
        if thread is not None:
            thread.directed(record.goto)
            thread.wrote(changes, [record])
        if record.answers and run.is_resuming:
            run.answer = record.answers[0]


def _record_of(run: Run, command: Any) -> TaskRecord:
    answers, is_map = [], False
    if command.resume is not None:
        if run.thread is None:
            raise RuntimeError(
                "Cannot use Command(resume=...) without checkpointer: nothing was saved to resume"
            )
        is_map = isinstance(command.resume, dict) and all(
            _INTERRUPT_ID.fullmatch(str(key)) for key in command.resume
        )
        if is_map:
            run.config["configurable"][run.dialect.keys.resume_map] = for_the_run(run, command.resume)
        else:
            waiting = (one for one in run.thread.records.values() if not looks_done(run.thread, one))
            questions = {asked.id for record in waiting for asked in record.interrupts}
            if run.plan.habits.needs_ids_for_parallel_answers and len(questions) > 1:
                raise RuntimeError(
                    "There are multiple pending interrupts, so each answer needs its interrupt id: "
                    "Command(resume={id: answer})"
                )
            answers = [command.resume]
    if command.graph == Command.PARENT:
        raise dialect.invalid_update("There is no parent graph")
    targets = (
        command.goto if isinstance(command.goto, (list, tuple)) else [command.goto] if command.goto else []
    )
    if not all(isinstance(target, (str, *run.dialect.sends)) for target in targets):
        raise TypeError("Command.goto takes node names and Sends")
    writes = run.plan.writes_with_ids(command_writes(command)) if command.update else []
    if not (writes or targets or answers or is_map):
        raise run.dialect.error(EmptyInputError)("Received an empty Command as input")
    names = [f"{target}" for target in targets if isinstance(target, str)]
    sends = [target for target in targets if not isinstance(target, str)]
    return TaskRecord(
        False, writes, [run.plan.routes.get(name, name) for name in names], sends, answers=answers
    )
