"""A saver that lasts as long as the process."""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Mapping
from typing import Any, Self

from agno_port.checkpoint.copying import saved_copy
from agno_port.checkpoint.records import ENGINE_LABELS, Checkpoint, TaskName, TaskRecord
from agno_port.checkpoint.saver import Log, Saver


class InMemorySaver(Saver):
    """Each checkpoint copies the keys that changed and shares the others with its parent."""

    def __init__(self) -> None:
        self._threads: dict[str, dict[str, dict[str, Checkpoint]]] = {}

    def open(self, plan: Any, config: Mapping[str, Any], *, is_async: bool) -> Log:
        address = config["configurable"]
        namespaces = self._threads.setdefault(address["thread_id"], {})
        return _MemoryLog(namespaces.setdefault(address["checkpoint_ns"], {}), _labels(config))

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        """There is nothing to close."""

    def delete_thread(self, thread_id: Any) -> None:
        self._threads.pop(str(thread_id), None)

    async def adelete_thread(self, thread_id: Any) -> None:
        self.delete_thread(thread_id)


class _MemoryLog(Log):
    def __init__(self, checkpoints: dict[str, Checkpoint], labels: dict[str, Any]) -> None:
        self._checkpoints = checkpoints  # oldest first
        self._labels = labels

    async def load(self, checkpoint_id: str | None) -> Checkpoint | None:
        found = self._checkpoints.get(checkpoint_id or next(reversed(self._checkpoints), ""))
        return found and saved_copy(found)

    async def history(
        self, before: str | None, limit: int | None, filter: Mapping[str, Any] | None
    ) -> list[Checkpoint]:
        matching = (
            checkpoint
            for checkpoint in reversed(list(self._checkpoints.values()))
            if (before is None or checkpoint.id < before)
            and all(checkpoint.metadata.get(key) == value for key, value in (filter or {}).items())
        )
        return [saved_copy(checkpoint) for checkpoint in itertools.islice(matching, limit)]

    async def append(self, checkpoint: Checkpoint, base: Checkpoint | None) -> None:
        kept = self._checkpoints[base.id].values if base and base.id in self._checkpoints else {}
        values = {
            key: kept[key] if key in kept and key not in checkpoint.changed else saved_copy(value)
            for key, value in checkpoint.values.items()
        }
        labels = {key: value for key, value in self._labels.items() if key not in checkpoint.metadata}
        self._checkpoints[checkpoint.id] = dataclasses.replace(
            checkpoint,
            metadata=saved_copy(checkpoint.metadata) | labels,
            values=values,
            schedule=saved_copy(checkpoint.schedule),
            records={},
        )

    async def note(self, checkpoint_id: str, task_id: str, task: TaskName | None, record: TaskRecord) -> None:
        if checkpoint := self._checkpoints.get(checkpoint_id):
            error = repr(record.error) if isinstance(record.error, BaseException) else record.error
            record = saved_copy(dataclasses.replace(record, error=error, interrupts=list(record.interrupts)))
            if earlier := checkpoint.records.get(task_id):
                record = earlier.updated(record) if task else earlier.followed_by(record)
            checkpoint.records[task_id] = record


def _labels(config: Mapping[str, Any]) -> dict[str, Any]:
    """The simple entries of a run's config, by which its checkpoints can be filtered."""
    labels: dict[str, Any] = {}
    for key, value in (*config.get("metadata", {}).items(), *config["configurable"].items()):
        if isinstance(value, (str, int, float)) and not key.startswith("__") and key not in ENGINE_LABELS:
            labels.setdefault(key, value)
    return labels
