"""Loading checkpoints from one log."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from agno_port.checkpoint import upgrades
from agno_port.checkpoint.backends.base import Extent
from agno_port.checkpoint.codec.envelope import CorruptRecord
from agno_port.checkpoint.codec.plain import from_plain
from agno_port.checkpoint.log import record_format
from agno_port.checkpoint.log.chain import Chain, Record
from agno_port.checkpoint.log.deltas import StoredState
from agno_port.checkpoint.log.head_cache import Head
from agno_port.checkpoint.records import CALLER, Checkpoint, TaskRecord
from agno_port.checkpoint.saver import StatePlan
from agno_port.errors import UnreadableThreadError


def numbers_in_history(
    chain: Chain, extent: Extent, before: str | None, limit: int | None, filter: Mapping[str, Any] | None
) -> list[int]:
    def matches(number: int) -> bool:
        record = chain.record(number)
        metadata = from_plain(record["metadata"]) if filter else {}
        is_early = before is None or record["id"] < before
        return is_early and all(metadata.get(key) == value for key, value in (filter or {}).items())

    return list(
        itertools.islice((n for n in reversed(range(extent.first, extent.stop)) if matches(n)), limit)
    )


def load(chain: Chain, head: Head, plan: StatePlan, *, is_history: bool) -> Checkpoint:
    """A checkpoint with its tasks' records, brought to the schema's current version."""
    _, record, notes, state = head
    version, current = _version(record), upgrades.version_of(plan.state_schema)
    # The history still opens where a newer app has only begun a step.
    if (newest := max(map(_version, [record] if is_history else [record, *notes]))) > current:
        raise CorruptRecord(f"its state has schema version {newest}, and this app's has only {current}")
    notes = [note for note in notes if _version(note) <= current]
    known, is_old = chain.known(record, state.values), version < current
    values = {key: value.decoded(is_lenient=is_old) for key, value in state.values.items()}
    checkpoint = record_format.to_checkpoint(record, values, known, is_lenient=is_old)
    checkpoint.records = record_format.to_records(notes, known, is_lenient=is_old)
    if is_old:
        _bring_forward(checkpoint, version, notes, plan, is_history)
    outer = tuple(record["outer"]) if "outer" in record else None
    checkpoint.stored = StoredState(record["number"], *state, version, outer, chain.outer_values(record))
    return checkpoint


def _version(record: Record) -> int:
    version: int = record.get("schema_version", 1)
    return version


def _bring_forward(
    checkpoint: Checkpoint, start: int, notes: list[Record], plan: StatePlan, is_history: bool
) -> None:
    """The state, and the writes of each finished task from the version under which it finished."""
    schema, current = plan.state_schema, upgrades.version_of(plan.state_schema)
    # As in `TaskRecord.updated`, the first output stands.
    finished = {note["task"]: _version(note) for note in reversed(notes) if note.get("finished")}
    for version in range(start, current):
        records: list[TaskRecord] = [
            record
            for task_id, record in checkpoint.records.items()
            if task_id != CALLER and record.writes and finished.get(task_id) == version
        ]
        try:
            upgrades.bring_writes_forward(records, checkpoint.values, version, schema, plan.channels)
        except UnreadableThreadError:
            if not is_history:  # where the results are only shown
                raise
            for record in records:
                record.writes = ()
        checkpoint.values = upgrades.brought_forward(schema, checkpoint.values, version, version + 1)
