"""Loading checkpoints from one log."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from agno_port.checkpoint import upgrades
from agno_port.checkpoint.codec.plain import from_plain
from agno_port.checkpoint.codec.sealing import Unsealable
from agno_port.checkpoint.log import entries
from agno_port.checkpoint.log.backend import Extent
from agno_port.checkpoint.log.chain import Chain, Record
from agno_port.checkpoint.log.deltas import Saved
from agno_port.checkpoint.records import CALLER, Checkpoint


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


def load(chain: Chain, number: int, notes: list[Record], schema: Any) -> Checkpoint:
    """In the schema's current version. Its `stored` is a `Saved`."""
    record, (tree, cost) = chain.record(number), chain.state(number)
    version, current = record.get("schema_version", 1), upgrades.version_of(schema)
    if version > current:
        raise Unsealable(f"its state has schema version {version}, and this app's has only {current}")
    known, is_old = chain.known(record, tree), version < current
    values = {key: from_plain(value, is_lenient=is_old) for key, value in tree.items()}
    checkpoint = entries.to_checkpoint(record, values, known, is_lenient=is_old)
    # An upgrade takes a whole state, so a task that finished under the old schema runs again.
    notes = [
        note
        for note in notes
        if note.get("schema_version", 1) == current or not note.get("writes") or note["task"] == CALLER
    ]
    checkpoint.records = entries.to_records(notes, known, is_lenient=is_old)
    outer = tuple(record["outer"]) if "outer" in record else None
    outer_tree = chain.outer_tree(record)
    checkpoint.stored = Saved(number, tree, cost, version, outer, outer_tree)
    return checkpoint
