"""A LangGraph saver behind our saver interface. Either engine can resume the threads it keeps."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Collection, Mapping
from typing import Any

from langgraph.checkpoint.base import BaseCheckpointSaver

from agno_port import sync_async
from agno_port.bridges.langgraph import private
from agno_port.bridges.langgraph.stored_checkpoints import CheckpointFormat
from agno_port.bridges.langgraph.stored_deltas import DeltaFormat, is_replayed_later, replayed
from agno_port.bridges.langgraph.stored_writes import UNREPLAYED, WriteFormat
from agno_port.bridges.langgraph.transcripts import TranscriptStorage
from agno_port.checkpoint import langgraph_ids
from agno_port.checkpoint.records import CALLER, Checkpoint, TaskName, TaskRecord
from agno_port.checkpoint.saver import Log, Saver, StatePlan, as_uuid, new_checkpoint_id
from agno_port.graph.plan import Plan
from agno_port.graph.settings import refusal
from agno_port.state.channels import ABSENT
from agno_port.state.updates import Write


class LangGraphSaver(Saver):
    """One of LangGraph's savers, as a `Saver` of ours."""

    def __init__(self, saver: Any) -> None:
        self._saver = saver

    def open(self, plan: StatePlan, config: Mapping[str, Any], *, is_async: bool) -> Log:
        assert isinstance(plan, Plan)  # a state manager takes only our savers
        # Under LANGGRAPH_STRICT_MSGPACK, a saver rebuilds only the classes that the graph's schemas name.
        allowed = getattr(plan.types, "stored_classes", None)
        return _LangGraphLog(
            self._saver.with_allowlist(allowed) if allowed else self._saver, plan, config, is_async
        )


class UnusableSaver(BaseCheckpointSaver[Any], Saver):
    """One of our savers, where LangGraph's loop looks for its own. That loop reads before it runs a node."""

    def __init__(self, saver: Saver, node: str) -> None:
        self._saver, self._node = saver, node

    def for_thread(self, thread_id: str) -> Saver:
        return self._saver.for_thread(thread_id)

    def open(self, plan: StatePlan, config: Mapping[str, Any], *, is_async: bool) -> Log:
        return self._saver.open(plan, config, is_async=is_async)

    def _refuse(self, *args: Any, **kwargs: Any) -> Any:
        raise refusal(
            f"its own savers for the graph that node '{self._node}' calls, which runs on LangGraph. "
            "If it is an @entrypoint, wrap it in port(). Otherwise use one of LangGraph's savers, or give "
            "that graph checkpointer=False so that it starts again at each resume"
        )

    get_tuple = aget_tuple = list = alist = _refuse


class _LangGraphLog(Log):
    def __init__(self, saver: Any, plan: Plan, config: Mapping[str, Any], is_async: bool) -> None:
        self._saver = saver
        self._plan = plan
        self._config = config
        self._is_async = is_async
        self._checkpoints = CheckpointFormat(plan, saver)
        self._writes = WriteFormat(plan)
        self._deltas = DeltaFormat(plan)
        self._placeholder_id = new_checkpoint_id()  # now, to sort before all that the run's subgraphs save
        self._commands: dict[str, list[Write]] = {}  # the callers' writes on each loaded checkpoint
        self._transcripts = TranscriptStorage(plan, saver, is_async)

    async def load(self, checkpoint_id: str | None) -> Checkpoint | None:
        found = await self._call("get_tuple", self._at(checkpoint_id))
        if found is None:
            return None
        commands = [(key, value) for owner, key, value in found.pending_writes or () if str(owner) == CALLER]
        self._commands[found.checkpoint["id"]] = commands
        if self._deltas.channels:
            self._deltas.loaded(found.checkpoint["id"], found.pending_writes or (), is_head=not checkpoint_id)
        return await self._read(found, may_continue=True)

    async def history(
        self, before: str | None, limit: int | None, filter: Mapping[str, Any] | None
    ) -> list[Checkpoint]:
        found = await self._list(before=before and self._at(before), limit=limit, filter=filter)
        return [await self._read(stored, may_continue=False) for stored in found]

    async def append(self, checkpoint: Checkpoint, base: Checkpoint | None) -> None:
        snapshots = await self._prepare_deltas(checkpoint, base) if self._deltas.channels else ()
        checkpoint.stored, new_versions = self._checkpoints.write(checkpoint, base, snapshots)
        await self._transcripts.put(self._at(checkpoint.parent_id), checkpoint, base, new_versions)
        self._deltas.appended(checkpoint.id)

    async def put_writes(
        self, checkpoint_id: str, task_id: str, task: TaskName | None, record: TaskRecord
    ) -> None:
        writes, path = self._writes.write(task, record), langgraph_ids.path_text(task.path) if task else ""
        if self._deltas.channels:
            writes = await self._sparing_children(checkpoint_id, writes)
            self._deltas.noted(checkpoint_id, task_id, path, writes)
        if task is None:
            # A saver keeps the first write at each position, so this Command's go after those it has.
            earlier = self._commands.get(checkpoint_id, ())
            writes = self._commands[checkpoint_id] = [
                *(w for w in earlier if w[0] != private.RESUME),
                *writes,
            ]
        await self._put_writes(checkpoint_id, writes, task_id, path)

    def task_id(self, checkpoint_id: str, namespace: str, step: int, task: TaskName) -> str:
        return langgraph_ids.task_id(checkpoint_id, namespace, step, task)

    def interrupt_id(self, namespace: str, answered: int) -> str:
        return private.interrupt_id(namespace, answered)

    def _at(self, checkpoint_id: str | None) -> dict[str, Any]:
        return {
            **self._config,
            "configurable": {**self._config["configurable"], "checkpoint_id": checkpoint_id},
        }

    async def _call(self, method: str, *args: Any, **kwargs: Any) -> Any:
        return await sync_async.call(self._is_async, self._saver, method, *args, **kwargs)

    async def _list(self, **query: Any) -> list[Any]:
        if self._is_async:
            return [stored async for stored in self._saver.alist(self._at(None), **query)]
        return list(self._saver.list(self._at(None), **query))

    async def _put_writes(self, checkpoint_id: str, writes: list[Write], task_id: str, path: str) -> None:
        put_writes = self._saver.aput_writes if self._is_async else self._saver.put_writes
        paths = [path] if _takes_a_path(getattr(put_writes, "__func__", put_writes)) else []
        await self._call("put_writes", self._at(checkpoint_id), writes, task_id, *paths)

    async def _prepare_deltas(self, checkpoint: Checkpoint, base: Checkpoint | None) -> Collection[str]:
        """Store the writes that `checkpoint` will be replayed from. Returns the keys it must hold whole."""
        layout = self._deltas.layout(checkpoint, base)
        if layout.counters:
            checkpoint.metadata[private.DELTA_COUNTERS] = layout.counters
        if not layout.missing:
            return layout.snapshots
        parent_id = checkpoint.parent_id = base.id if base else self._placeholder_id
        if base is None:  # a thread's first run, saved only as it ends
            empty = self._checkpoints.placeholder(parent_id, checkpoint.created_at)
            await self._call("put", self._at(None), empty, {"step": private.PLACEHOLDER_STEP}, {})
        for step, writes in layout.missing.items():
            # Some savers replay by task id and some by path. In both, these follow any real task.
            task_id = as_uuid(f"ffffffff{step:08x}{checkpoint.id.replace('-', '')[16:]}")
            await self._put_writes(parent_id, writes, task_id, f"~~{step:010d}")
        return layout.snapshots

    async def _sparing_children(self, checkpoint_id: str, writes: list[Write]) -> list[Write]:
        """New writes on an old checkpoint must not change the checkpoints that followed it."""
        keys = self._deltas.channels.keys() & {key for key, _ in writes}
        if not keys or not self._deltas.may_have_children(checkpoint_id):
            return writes
        [newest] = await self._list(limit=1)
        later = await self._list() if newest.checkpoint["id"] != checkpoint_id else []
        shared = {key for key in keys if is_replayed_later(key, checkpoint_id, later)}
        return [(UNREPLAYED + key if key in shared else key, value) for key, value in writes]

    async def _read(self, found: Any, *, may_continue: bool) -> Checkpoint:
        values = {}
        if keys := self._checkpoints.keys_kept_as_writes(found.checkpoint):
            histories = await self._call("get_delta_channel_history", config=found.config, channels=keys)
            for key, history in histories.items():
                seed = history.get("seed", ABSENT)
                if private.is_transcript_pointer(seed):  # the key had another kind of channel then
                    transcript = await self._call("get_transcript", config=found.config, ref=seed)
                    seed = [entry.value for entry in transcript.entries]
                values[key] = replayed(key, self._plan.channels[key], seed, history["writes"])
        checkpoint = self._checkpoints.read(found, values)
        await self._transcripts.fill_in(checkpoint, found.config, may_continue=may_continue)
        checkpoint.records = self._writes.read(found.pending_writes or ())
        return checkpoint


@functools.lru_cache(maxsize=16)
def _takes_a_path(put_writes: Callable[..., Any]) -> bool:
    return "task_path" in inspect.signature(put_writes).parameters
