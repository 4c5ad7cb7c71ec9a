"""How a run begins: from new input, where its thread stopped, or from an old checkpoint.

`start` loads a checkpoint, gathers what the caller asked for into a `StartRequest`, and carries out the
`StartMode` that the pure function `choose_mode` returns. The mode has one of five actions:

- "resume": the input is None or a Command, and the thread has something to go on with. The checkpoint's
  step runs, without the tasks that had finished.
- "fork": the same, but the caller named a checkpoint in order to run it again. It is copied first, so the
  original keeps its results, and all its tasks run.
- "input": any other input. What was due is dropped, and the graph starts from START on the saved state.
- "idle": a subgraph has no input and nothing to resume, so it has no steps.
- "refuse": a root graph has neither, which is an error.

To name a checkpoint without giving a resume value is to *rewind*: its interrupts are raised again, and
each subgraph goes back to that time too. A subgraph does not decide whether it resumes. Its root says so
in the config. LangGraph has changed several of these rules, so some depend on the version flags.
"""

# No `from __future__ import annotations`: a NamedTuple compiles each quoted one, which slows the import.
import copy
import dataclasses
import re
import sys
from collections.abc import Sequence
from typing import Any, Literal, NamedTuple

from agno_port.checkpoint.records import CALLER, Checkpoint, TaskRecord
from agno_port.compat import interop
from agno_port.compat.versions import VersionFlags
from agno_port.control import Command
from agno_port.errors import EmptyInputError
from agno_port.runtime.run import Run
from agno_port.runtime.snapshots import looks_done
from agno_port.runtime.streaming.copies import copied_input
from agno_port.runtime.thread import Thread
from agno_port.state.messages import MakeId, new_id, with_ids
from agno_port.state.schema import ROOT, is_model
from agno_port.state.updates import command_writes

_INTERRUPT_ID = re.compile(r"[0-9a-f]{32}")
_COPIES = ("update", "fork")  # the sources of checkpoints that no step has made


class StartRequest(NamedTuple):
    """What a run was asked to do, and what its thread holds."""

    given: Literal["nothing", "input", "command", "resume value"]  # the last is in a Command too
    saved_source: str | None = None  # in the loaded checkpoint's metadata
    can_resume: bool = False  # a checkpoint was loaded, and more than empty edits lead to it
    is_superseded: bool = False  # the thread has newer checkpoints
    names_checkpoint: bool = False
    is_retry: bool = False  # a server sends the same input again, under the same run id
    is_nested: bool = False
    told_to_resume: bool | None = None  # by the calling graph or by a retry policy, if either says
    root_rewinds: bool = False
    is_in_checkpoint_map: bool = False  # the caller's config names a checkpoint of this namespace


class StartMode(NamedTuple):
    """How a run begins."""

    action: Literal["resume", "fork", "input", "idle", "refuse"]
    rewinds: bool = False  # earlier resume values are dropped, and subgraphs go back in time
    reuses_records: bool = False  # tasks that finished before do not run again
    saves_command: bool = True  # the caller's Command is added to the loaded checkpoint

    @property
    def is_resuming(self) -> bool:
        return self.action in ("resume", "fork")


def choose_mode(request: StartRequest, flags: VersionFlags) -> StartMode:
    has_resume_value = request.given == "resume value" or bool(request.told_to_resume)
    reruns = (request.names_checkpoint or request.root_rewinds) and (
        not has_resume_value or (request.is_nested and request.is_in_checkpoint_map)
    )
    rewinds = reruns and flags.rewinds_on_rerun
    continues = request.told_to_resume
    if continues is None:
        continues = request.given != "input" or request.is_retry
    if not (continues and request.can_resume):
        if request.given != "nothing":
            return StartMode("input", rewinds)
        return StartMode("refuse" if request.told_to_resume is None else "idle", rewinds)

    if reruns:
        # An edit or a fork is a copy already, which serves as long as nothing has followed it.
        is_copy = request.saved_source in _COPIES
        needs_copy = not is_copy or (request.is_superseded and flags.keeps_old_checkpoints)
        if needs_copy and flags.forks_on_rerun:
            return StartMode("fork", rewinds, saves_command=not flags.keeps_old_checkpoints)
        return StartMode("resume", rewinds)
    if request.is_nested:
        may_reuse = flags.reuses_results_in_subgraphs
    else:
        may_reuse = not request.names_checkpoint or flags.reuses_results_at_named_checkpoint
    return StartMode("resume", reuses_records=may_reuse and not request.is_superseded)


async def start(run: Run) -> None:
    """Give `run` its machine, ready for the first step."""
    thread = run.thread
    command = run.input if isinstance(run.input, run.interop.commands) else None
    if thread is None and command is None and run.input is not None:  # fast path "bare start"
        machine = run.load(None)
        machine.input = named_input(run)
        machine.skip_step()
        return

    checkpoint_id = _checkpoint_asked_for(run)
    saved, is_superseded = (None, False) if thread is None else await _load(run, thread, checkpoint_id)
    machine = run.load(saved)
    mode = choose_mode(_request(run, command, checkpoint_id, is_superseded), run.plan.flags)
    if saved is not None and mode.rewinds:
        for record in saved.records.values():
            record.resume_values = ()
    resume_values = await _take_commands(run, command, mode.saves_command, is_superseded)

    if mode.is_resuming:
        run.resume(resume_values, reuses_records=mode.reuses_records)
        if mode.action == "fork":
            machine.skip_step()
            await run.save("fork")
        run.show_state()
    elif mode.action == "input":
        machine.accept(copied_input(run, named_input(run)))
        machine.skip_step()
        if thread is not None:
            thread.ran(machine.tasks)  # to a later edit, the tasks just abandoned count as having run
            await run.save("input")
    elif mode.action == "refuse":
        raise run.interop.error(EmptyInputError)("Received no input, and there is no run to continue")
    if not run.is_nested and thread is not None:
        _tell_subgraphs(run, thread, mode)


def _request(run: Run, command: Any, checkpoint_id: str | None, is_superseded: bool) -> StartRequest:
    keys, configurable, saved = run.interop.keys, run.config["configurable"], run.loaded
    metadata, run_id = saved.metadata if saved else {}, run.config["metadata"].get("run_id")
    return StartRequest(
        ("nothing" if run.input is None else "input")
        if command is None
        else ("command" if command.resume is None else "resume value"),
        saved_source=metadata.get("source"),
        can_resume=saved is not None and not saved.is_blank,
        is_superseded=is_superseded,
        names_checkpoint=bool(checkpoint_id),
        is_retry=not run.is_nested and run_id is not None and metadata.get("run_id") == run_id,
        is_nested=run.is_nested,
        told_to_resume=bool(configurable[keys.resuming]) if keys.resuming in configurable else None,
        root_rewinds=bool(configurable.get(keys.replay_state)),
        is_in_checkpoint_map=run.namespace in configurable.get("checkpoint_map", ()),
    )


def _tell_subgraphs(run: Run, thread: Thread, mode: StartMode) -> None:
    keys, configurable, saved = run.interop.keys, run.config["configurable"], run.loaded
    configurable[keys.resuming] = mode.is_resuming
    if mode.rewinds and thread.head is not None:
        # Subgraphs go back to before the original, not to before a copy of it that was made later.
        original = thread.head.parent_id if thread.head.metadata.get("source") in _COPIES else None
        if mode.action == "fork" and saved is not None:
            if thread.defers_saving:
                original = saved.parent_id
            elif saved.metadata.get("source") in _COPIES:
                original = saved.parent_id or original
        configurable[keys.replay_state] = run.interop.start_replay(original or thread.head.id)


def _checkpoint_asked_for(run: Run) -> str | None:
    configurable = run.config["configurable"]
    # A subgraph's config given to the root names the root's checkpoint in its map only.
    is_for_subgraph = not run.is_nested and configurable.get("checkpoint_ns")
    own = None if is_for_subgraph else configurable.get("checkpoint_id")
    checkpoint_id: str | None = configurable.get("checkpoint_map", {}).get(run.namespace, own)
    return checkpoint_id


async def _load(run: Run, thread: Thread, checkpoint_id: str | None) -> tuple[Checkpoint | None, bool]:
    """The checkpoint to start from, and whether the thread has moved on since."""
    keys, configurable = run.interop.keys, run.config["configurable"]
    replay = None if checkpoint_id else configurable.get(keys.replay_state)
    if replay is not None:
        configurable.pop(keys.resuming, None)
    place = run.namespace.rpartition(":")[0] or run.namespace
    if replay is not None and place not in run.interop.visited_in(replay):
        run.interop.visited_in(replay).add(place)
        earlier = await thread.log.history(replay.checkpoint_id, 1, None)
        saved = await thread.log.load(earlier[0].id) if earlier else None
    else:
        saved = await thread.log.load(checkpoint_id)
    is_superseded = bool(saved and checkpoint_id and not await thread.log.is_newest(saved))
    thread.start_at(saved)
    thread.asked_for = checkpoint_id
    if run.is_async and run.options.checkpointer is True and sys.version_info < (3, 12):
        import asyncio

        # Siblings that share this memory all read it before one of them writes. From Python 3.12 on,
        # LangGraph starts its tasks eagerly, and each sees what the one before has saved.
        await asyncio.sleep(0)
    return saved, is_superseded


async def _take_commands(run: Run, command: Any, is_saved: bool, is_superseded: bool) -> Sequence[Any]:
    """Apply the caller's Command and earlier ones at the same checkpoint. Returns their resume values."""
    thread = run.thread
    record = thread.records.get(CALLER) if thread else None
    if command is not None:
        given = copied_input(run, _record_of(run, command, is_superseded))
        if given.writes or given.goto or given.sends or given.resume_values:
            # The saver still has an earlier resume value, but a run with its own Command does not use it.
            record = (
                dataclasses.replace(record.followed_by(given), resume_values=given.resume_values)
                if record
                else given
            )
            if thread is not None and is_saved:
                await thread.put_writes(CALLER, None, given)
    if record is not None:
        changes = run.machine.inject(record.writes, record.goto, record.sends)
        if thread is not None:
            thread.directed(record.goto)
            thread.wrote(changes, [record])
    return record.resume_values if record else ()


def _record_of(run: Run, command: Any, is_superseded: bool) -> TaskRecord:
    resume_values, is_map = [], False
    if command.resume is not None:
        if run.thread is None:
            raise RuntimeError(
                "Cannot use Command(resume=...) without checkpointer: nothing was saved to resume"
            )
        is_map = isinstance(command.resume, dict) and all(
            _INTERRUPT_ID.fullmatch(str(key)) for key in command.resume
        )
        waiting = (one for one in run.thread.records.values() if not looks_done(run.thread, one))
        pending = {one.id for record in waiting for one in record.interrupts}
        if not (run.is_nested or is_superseded):  # at an old checkpoint, an answered one may be raised again
            run.interop.check_resume(run, command.resume if is_map else None, pending)
        if is_map:
            run.config["configurable"][run.interop.keys.resume_map] = copied_input(run, command.resume)
        else:
            if run.plan.flags.needs_ids_for_parallel_resumes and len(pending) > 1:
                raise RuntimeError(
                    "There are multiple pending interrupts, so each resume value needs its interrupt id: "
                    "Command(resume={id: value})"
                )
            resume_values = [command.resume]
    if command.graph == Command.PARENT:
        raise interop.invalid_update("There is no parent graph")
    targets = (
        command.goto if isinstance(command.goto, (list, tuple)) else [command.goto] if command.goto else []
    )
    if not all(isinstance(target, (str, *run.interop.sends)) for target in targets):
        raise TypeError("Command.goto takes node names and Sends")
    writes = run.plan.writes_with_ids(command_writes(command)) if command.update else []
    if not (writes or targets or resume_values or is_map):
        raise run.interop.error(EmptyInputError)("Received an empty Command as input")
    names = [f"{target}" for target in targets if isinstance(target, str)]
    sends = [target for target in targets if not isinstance(target, str)]
    return TaskRecord(
        False, writes, [run.plan.routes.get(name, name) for name in names], sends, resume_values=resume_values
    )


def named_input(run: Run) -> Any:
    input, keys = run.input, run.plan.message_keys
    if not keys or not run.plan.flags.names_merged_messages_early or isinstance(input, run.interop.commands):
        return input
    if ROOT in keys:
        return with_ids(input, keys[ROOT], _ids_from_run_id(run, ROOT))
    given = (
        input
        if isinstance(input, dict)
        else {key: getattr(input, key) for key in keys if hasattr(input, key)}
    )
    named = {key: with_ids(given[key], keys[key], _ids_from_run_id(run, key)) for key in keys if key in given}
    if all(named[key] is given[key] for key in named):
        return input
    if isinstance(input, dict):
        return {**input, **named}
    if not is_model(type(input)):
        return input
    input = copy.copy(input)
    for key, value in named.items():
        object.__setattr__(input, key, value)
    return input


def _ids_from_run_id(run: Run, key: str) -> MakeId | None:
    """A client that chose the run's id can tell what its messages will be called before it hears back."""
    run_id = None if run.is_nested else run.config["configurable"].get("run_id")
    if run_id is None or not run.plan.flags.names_input_from_run_id:
        return None
    import uuid

    try:
        namespace = uuid.UUID(str(run_id))
    except ValueError:
        return None
    held = run.machine.values.get(key)
    messages = held if isinstance(held, list) else ()
    taken = {one.get("id") if isinstance(one, dict) else getattr(one, "id", None) for one in messages}

    def make(position: int) -> str:
        id = str(uuid.uuid5(namespace, f"input:{key}:{position}"))
        return new_id() if id in taken else id  # a reused run id must not replace an earlier message

    return make
