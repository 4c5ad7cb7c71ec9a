"""A LangGraph saver behind our saver interface. Either engine can resume the threads it keeps."""

from __future__ import annotations

import inspect
from collections.abc import Mapping
from typing import Any

from agno_port import either
from agno_port.bridges.langgraph import private
from agno_port.bridges.langgraph.stored_checkpoints import CheckpointFormat
from agno_port.bridges.langgraph.stored_writes import WriteFormat
from agno_port.bridges.langgraph.transcripts import TranscriptStorage
from agno_port.checkpoint import imported_ids
from agno_port.checkpoint.records import Checkpoint, TaskName, TaskRecord
from agno_port.checkpoint.saver import Log, Saver
from agno_port.graph.plan import Plan


class LangGraphSaver(Saver):
    def __init__(self, saver: Any) -> None:
        self._saver = saver

    def open(self, plan: Any, config: Mapping[str, Any], *, is_async: bool) -> Log:
        return _LangGraphLog(self._saver, plan, config, is_async)


class _LangGraphLog(Log):
    def __init__(self, saver: Any, plan: Plan, config: Mapping[str, Any], is_async: bool) -> None:
        self._saver = saver
        self._config = config
        self._is_async = is_async
        self._checkpoints = CheckpointFormat(plan, saver)
        self._writes = WriteFormat(plan)
        self._transcripts = TranscriptStorage(plan, saver, is_async)

    async def load(self, checkpoint_id: str | None) -> Checkpoint | None:
        found = await either.call(self._is_async, self._saver, "get_tuple", self._at(checkpoint_id))
        return found and await self._read(found, may_continue=True)

    async def history(
        self, before: str | None, limit: int | None, filter: Mapping[str, Any] | None
    ) -> list[Checkpoint]:
        query = {"before": before and self._at(before), "limit": limit, "filter": filter}
        if self._is_async:
            found = [stored async for stored in self._saver.alist(self._at(None), **query)]
        else:
            found = list(self._saver.list(self._at(None), **query))
        return [await self._read(stored, may_continue=False) for stored in found]

    async def append(self, checkpoint: Checkpoint, base: Checkpoint | None) -> None:
        checkpoint.stored, new_versions = self._checkpoints.write(checkpoint, base)
        await self._transcripts.put(self._at(checkpoint.parent_id), checkpoint, base, new_versions)

    async def note(self, checkpoint_id: str, task_id: str, task: TaskName | None, record: TaskRecord) -> None:
        writes = self._writes.write(task, record)
        if task is None:
            # A saver keeps the first write at each position, so this Command's go after those it has.
            found = await either.call(self._is_async, self._saver, "get_tuple", self._at(checkpoint_id))
            pending = (found and found.pending_writes) or ()
            earlier = [
                (key, value) for owner, key, value in pending if owner == task_id and key != private.RESUME
            ]
            writes = earlier + writes
        arguments = [self._at(checkpoint_id), writes, task_id]
        put_writes = self._saver.aput_writes if self._is_async else self._saver.put_writes
        if "task_path" in inspect.signature(put_writes).parameters:
            arguments.append(imported_ids.path_text(task.path) if task else "")
        await either.call(self._is_async, self._saver, "put_writes", *arguments)

    def task_id(self, checkpoint_id: str, namespace: str, step: int, task: TaskName) -> str:
        return imported_ids.task_id(checkpoint_id, namespace, step, task)

    def interrupt_id(self, namespace: str, answered: int) -> str:
        return private.interrupt_id(namespace, answered)

    def _at(self, checkpoint_id: str | None) -> dict[str, Any]:
        return {
            **self._config,
            "configurable": {**self._config["configurable"], "checkpoint_id": checkpoint_id},
        }

    async def _read(self, found: Any, *, may_continue: bool) -> Checkpoint:
        histories = {}
        if keys := self._checkpoints.keys_kept_as_writes(found.checkpoint):
            query = {"config": found.config, "channels": keys}
            histories = await either.call(self._is_async, self._saver, "get_delta_channel_history", **query)
        checkpoint = self._checkpoints.read(found, histories)
        await self._transcripts.fill_in(checkpoint, found.config, may_continue=may_continue)
        checkpoint.records = self._writes.read(found.pending_writes or ())
        return checkpoint
