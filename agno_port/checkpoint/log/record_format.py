"""Checkpoints and task records as the log's records, apart from the state. An empty field is left out."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from agno_port.checkpoint.codec import dedup
from agno_port.checkpoint.codec.dedup import Known
from agno_port.checkpoint.codec.plain import Plain, from_plain, plain_value, to_plain
from agno_port.checkpoint.log.chain import Record
from agno_port.checkpoint.records import CALLER, ENGINE_LABELS, Checkpoint, Schedule, TaskName, TaskRecord
from agno_port.control import START
from agno_port.state.channels import ABSENT

_FLAGS = ("has_run", "is_resumed", "lists_as_declared", "is_blank", "is_imported")


def labels_in(config: Mapping[str, Any]) -> dict[str, Any]:
    """The simple entries of a run's config, by which its checkpoints can be filtered."""
    labels: dict[str, Any] = {}
    for key, value in (*config.get("metadata", {}).items(), *config["configurable"].items()):
        if isinstance(value, (str, int, float)) and not key.startswith("__") and key not in ENGINE_LABELS:
            labels.setdefault(key, value)
    return labels


def without_empty(record: Record) -> Record:
    return {name: value for name, value in record.items() if value or type(value) is int}


def from_checkpoint(checkpoint: Checkpoint, labels: dict[str, Any], known: Known) -> Record:
    schedule = checkpoint.schedule
    waiting = {
        "input": [] if schedule.input is ABSENT else [_input(schedule.input, known)],
        "triggered": to_plain(list(schedule.triggered)),
    }
    if schedule.sends or schedule.arrived or schedule.held or schedule.released:
        waiting |= {
            "sends": [_send(send, "in a Send", known) for send in schedule.sends],
            "arrived": [[list(join[0]), join[1], sorted(nodes)] for join, nodes in schedule.arrived.items()],
            "held": sorted(schedule.held),
            "released": [
                one if isinstance(one, str) else [list(one[0]), one[1]] for one in schedule.released
            ],
        }
    return {
        "id": checkpoint.id,
        "parent": checkpoint.parent_id,
        "at": checkpoint.created_at,
        "metadata": to_plain(
            checkpoint.metadata | {k: v for k, v in labels.items() if k not in checkpoint.metadata}
        ),
        "schedule": without_empty(waiting),
        "last_nodes": list(checkpoint.last_nodes),
        "changed": sorted(checkpoint.changed),
        "newest_triggers": sorted(checkpoint.newest_triggers),
        **{flag: getattr(checkpoint, flag) for flag in _FLAGS},
    }


def to_checkpoint(record: Record, values: dict[str, Any], known: Known, *, is_lenient: bool) -> Checkpoint:
    rebuilt = _rebuilder(known, is_lenient)
    waiting = record.get("schedule", {})
    schedule = Schedule(
        next(map(rebuilt, waiting.get("input", ())), ABSENT),
        from_plain(waiting.get("triggered", [])),
        list(map(rebuilt, waiting.get("sends", ()))),
        {(tuple(sources), target): frozenset(nodes) for sources, target, nodes in waiting.get("arrived", ())},
        frozenset(waiting.get("held", ())),
        frozenset(
            one if isinstance(one, str) else (tuple(one[0]), one[1]) for one in waiting.get("released", ())
        ),
    )
    return Checkpoint(
        record["id"],
        record.get("parent"),
        record["at"],
        from_plain(record["metadata"]),
        values,
        schedule,
        tuple(record.get("last_nodes", ())),
        frozenset(record.get("changed", ())),
        newest_triggers=frozenset(record.get("newest_triggers", ())),
        **{flag: record.get(flag, False) for flag in _FLAGS},
    )


def from_task(task_id: str, task: TaskName | None, record: TaskRecord, known: Known) -> Record:
    origin = (
        "from a Command"
        if task is None
        else "from the input"
        if task.node == START
        else f"from node '{task.node}'"
    )
    note = {
        "task": task_id,
        "finished": record.finished,
        "writes": [
            dedup.shortened({key: plain_value(value, key, origin)}, known) for key, value in record.writes
        ],
        "goto": to_plain(list(record.goto)),
    }
    is_eventful = record.sends or record.interrupts or record.resume_values or record.is_handled
    if is_eventful or record.result is not ABSENT or record.error is not None:
        note |= {
            "sends": [_send(send, origin, known) for send in record.sends],
            "result": [] if record.result is ABSENT else [plain_value(record.result, "result", origin)],
            "interrupts": plain_value(list(record.interrupts), "interrupt()", origin),
            "answers": plain_value(list(record.resume_values), "resume", origin),
            "error": to_plain(
                repr(record.error) if isinstance(record.error, BaseException) else record.error
            ),
            "is_handled": record.is_handled,
        }
    return without_empty(note)


def to_records(notes: list[Record], known: Known, *, is_lenient: bool) -> dict[str, TaskRecord]:
    rebuilt = _rebuilder(known, is_lenient)
    records: dict[str, TaskRecord] = {}
    for note in notes:
        record = TaskRecord(
            note.get("finished", False),
            [pair for write in note.get("writes", ()) for pair in rebuilt(write).items()],
            rebuilt(note.get("goto", [])),
            list(map(rebuilt, note.get("sends", ()))),
            next(iter(rebuilt(note.get("result", []))), ABSENT),
            rebuilt(note.get("interrupts", [])),
            rebuilt(note.get("answers", [])),
            rebuilt(note.get("error")),
            note.get("is_handled", False),
        )
        if earlier := records.get(note["task"]):
            record = earlier.followed_by(record) if note["task"] == CALLER else earlier.updated(record)
        records[note["task"]] = record
    return records


def _rebuilder(known: Known, is_lenient: bool) -> Callable[[Plain], Any]:
    return lambda tree: from_plain(dedup.restored(tree, known), is_lenient=is_lenient)


def _input(input: Any, known: Known) -> Plain:
    try:
        return dedup.shortened(plain_value(input, "input", "from the caller"), known)
    except TypeError:
        for key, value in input.items() if isinstance(input, dict) else ():
            plain_value(value, key, "from the input")  # so that the error names the key
        raise


def _send(send: Any, origin: str, known: Known) -> Plain:
    return dedup.shortened(plain_value(send, f"Send({send.node})", origin), known)
