"""One namespace of one thread, as the engine uses it.

Loading finds a checkpoint's number, has a `Chain` add up its state unless the saver's cache has it, and
leaves a `StoredState` in its `stored`. Appending compares the new checkpoint with its base's `StoredState`,
and writes the difference as the log's next record. Under the merge policy a refused write is rebased and
tried again.

A task's pending writes are a note of their own, written at once, so that a crash does not run the task again.
The task that ends a step is the exception. Its note waits, and goes inside the step's checkpoint, so a step
of one task costs one write. A run's input likewise waits for the checkpoint that applies it.

Reads take no lock. If a record is missing because the thread was pruned meanwhile, the read starts again.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, TypeVar

from ormsgpack import packb

from agno_port import metrics
from agno_port.checkpoint import langgraph_ids, upgrades
from agno_port.checkpoint.backends.base import Extent, LogEntry
from agno_port.checkpoint.codec import class_lookup
from agno_port.checkpoint.codec.gc_pause import gc_paused
from agno_port.checkpoint.log import deltas, reader, record_format, version_stamps
from agno_port.checkpoint.log.chain import Chain, Record, cost_of, reading
from agno_port.checkpoint.log.deltas import StoredState, stored_state
from agno_port.checkpoint.log.head_cache import Head
from agno_port.checkpoint.log.merging import CannotMerge, Merger
from agno_port.checkpoint.log.session import Session
from agno_port.checkpoint.records import Checkpoint, TaskName, TaskRecord
from agno_port.checkpoint.saver import Log, StatePlan
from agno_port.errors import UnreadableThreadError

Result = TypeVar("Result")


class DurableLog(Log):
    """The `Log` of our savers."""

    history_page = 16

    def __init__(self, session: Session, plan: StatePlan, config: Mapping[str, Any], is_async: bool) -> None:
        self._session, self._plan, self._is_async = session, plan, is_async
        self._namespace: str = config["configurable"]["checkpoint_ns"]
        self._labels = record_format.labels_in(config)
        self._schema_version = upgrades.version_of(plan.state_schema)
        self._merger = Merger(plan.channels) if session.settings.conflicts == "merge" else None
        self._saved: dict[str, StoredState] = {}  # the checkpoints that notes may be written on
        self._imported: set[str] = set()  # the ids of such checkpoints
        self._seen = 0  # where the log stopped when this run last read or wrote it
        self._last_note: tuple[int, Record] | None = None  # a note that waits for its step's checkpoint
        self._written: Head | None = None  # the newest, for the cache
        self._may_append = False  # a reader has no use for fingerprints

    async def begin(self) -> None:
        self._may_append = True
        await self._session.begin(self._is_async)

    async def end(self) -> None:
        self._session.heads.pop(self._namespace, None)
        if self._written is not None:
            self._remember(self._written)
        await self._session.end(self._is_async)

    async def load(self, checkpoint_id: str | None) -> Checkpoint | None:
        return await self._read(lambda: self._load(checkpoint_id))

    async def is_newest(self, checkpoint: Checkpoint) -> bool:
        return stored_state(checkpoint).number >= self._session.extent(self._namespace).stop - 1

    async def history(
        self, before: str | None, limit: int | None, filter: Mapping[str, Any] | None
    ) -> list[Checkpoint]:
        return await self._read(lambda: self._history(before, limit, filter))

    async def append(self, checkpoint: Checkpoint, base: Checkpoint | None) -> None:
        await self._appending(checkpoint, base, may_wait=False)

    async def append_with_next(self, checkpoint: Checkpoint, base: Checkpoint | None) -> None:
        await self._appending(checkpoint, base, may_wait=self._merger is None)

    async def put_writes(
        self, checkpoint_id: str, task_id: str, task: TaskName | None, record: TaskRecord
    ) -> None:
        number, note = self._note(checkpoint_id, task_id, task, record)
        # Interrupts and resume values belong to the head of the thread, and cannot be merged.
        needs_head = task is None or bool(record.interrupts or record.resume_values)
        await self._session.off_loop(self._is_async, self._write_note, number, note, needs_head)

    async def put_last_writes(
        self, checkpoint_id: str, task_id: str, task: TaskName, record: TaskRecord
    ) -> None:
        self._last_note = self._note(checkpoint_id, task_id, task, record)

    async def flush(self) -> None:
        if self._last_note is not None:
            last_note, self._last_note = self._last_note, None
            await self._session.off_loop(self._is_async, self._write_note, *last_note, False)
        elif self._session.held:
            await self._session.off_loop(self._is_async, self._write_held)

    def task_id(self, checkpoint_id: str, namespace: str, step: int, task: TaskName) -> str:
        make = langgraph_ids.task_id if checkpoint_id in self._imported else super().task_id
        return make(checkpoint_id, namespace, step, task)

    def interrupt_id(self, namespace: str, answered: int) -> str:
        """As LangGraph's `interrupt()` has it, so that an id outlives the app's change of imports."""
        return langgraph_ids.interrupt_id(namespace, answered)

    async def _appending(self, checkpoint: Checkpoint, base: Checkpoint | None, *, may_wait: bool) -> None:
        started = time.perf_counter()
        await self._session.off_loop(
            self._is_async and not may_wait, self._append, checkpoint, base, may_wait
        )
        if metrics.active:
            metrics.active.checkpoint.observe(time.perf_counter() - started)
            metrics.active.state_size.observe(stored_state(checkpoint).size)

    async def _read(self, read: Callable[[], Result]) -> Result:
        return await self._session.off_loop(self._is_async, self._reading, read, not self._saved)

    def _reading(self, read: Callable[[], Result], may_start_again: bool = False) -> Result:
        session = self._session
        while True:
            extent = session.extent(self._namespace)
            try:
                with reading(session.thread):
                    return read()
            except UnreadableThreadError:
                now = session.backend.extent(session.thread, self._namespace)
                if now.first == extent.first and now.stop >= extent.stop:
                    raise
                if not may_start_again:
                    raise session.conflict("was pruned or deleted") from None
                session.look_again()

    def _chain(self) -> Chain:
        return Chain(self._session.backend, self._session.envelope, self._session.thread, self._namespace)

    def _number_of(self, checkpoint_id: str) -> int | None:
        return self._session.backend.number_of(self._session.thread, self._namespace, checkpoint_id)

    def _load(self, checkpoint_id: str | None) -> Checkpoint | None:
        extent = self._session.extent(self._namespace)
        number = self._number_of(checkpoint_id) if checkpoint_id else extent.stop - 1
        if not self._saved:
            self._seen = extent.stop
        if number is None or number < 0:
            return None
        [checkpoint] = self._checkpoints(self._chain(), [number], extent)
        saved = stored_state(checkpoint)
        if self._may_append and saved.schema_version == self._schema_version:
            saved.take_fingerprints(checkpoint.values)
        self._saved[checkpoint.id] = saved
        self._session.heads.setdefault(self._namespace, (checkpoint.id, saved))
        return checkpoint

    def _history(self, before: str | None, limit: int | None, filter: Any) -> list[Checkpoint]:
        extent, chain = self._session.extent(self._namespace), self._chain()
        bound = self._number_of(before) if before else None
        searched = extent if bound is None else extent._replace(stop=bound)
        numbers = reader.numbers_in_history(chain, searched, before if bound is None else None, limit, filter)
        return self._checkpoints(chain, numbers[::-1], extent, is_history=True)[::-1] if numbers else []

    def _checkpoints(
        self, chain: Chain, numbers: list[int], extent: Extent, *, is_history: bool = False
    ) -> list[Checkpoint]:
        heads = self._heads(chain, numbers, extent)
        chain.outer_values(heads[0].record)  # so that nothing is fetched during the pause
        with class_lookup.reading_for(self._graph_parts), gc_paused():
            checkpoints = [reader.load(chain, head, self._plan, is_history=is_history) for head in heads]
        self._imported.update(checkpoint.id for checkpoint in checkpoints if checkpoint.is_imported)
        return checkpoints

    def _heads(self, chain: Chain, numbers: list[int], extent: Extent) -> list[Head]:
        session, newest = self._session, extent.stop - 1
        stamp, cached = session.stamp, session.cache.get(session.thread, self._namespace)
        if cached and cached.stamp == stamp and numbers == [cached.record["number"]] == [newest]:
            return [cached]
        if cached and version_stamps.only_appended(cached.stamp, stamp):
            chain.start_from(cached.record, cached.state)
        notes = chain.notes(numbers[0], numbers[-1] + 1, log_stop=extent.stop)
        heads = [Head(stamp, chain.record(one), notes[one], chain.state(one)) for one in numbers]
        if numbers[-1] == newest:
            self._remember(heads[-1])
        return heads

    def _remember(self, head: Head) -> None:
        if ":" not in self._namespace:  # a task's subgraph is seldom opened again
            self._session.cache.put(self._session.thread, self._namespace, head)

    def _graph_parts(self) -> Iterator[Any]:
        yield from (channel.typ for channel in self._plan.channels.values())
        for node in getattr(self._plan, "nodes", {}).values():  # a state manager has none
            yield from (node.action.source, node.action.func, node.action.afunc)

    def _note(
        self, checkpoint_id: str, task_id: str, task: TaskName | None, record: TaskRecord
    ) -> tuple[int, Record]:
        saved = self._saved[checkpoint_id]
        return saved.number, record_format.from_task(task_id, task, record, saved.known) | self._versioned()

    def _versioned(self) -> Record:
        return {"schema_version": self._schema_version} if self._schema_version > 1 else {}

    def _note_entry(self, number: int, note: Record) -> LogEntry:
        data = self._session.envelope.wrap(packb(note | {"order": self._session.next_order}))
        return LogEntry(self._namespace, number, None, data)

    def _write_note(self, number: int, note: Record, needs_head: bool) -> None:
        session = self._session
        with session.lock:
            while True:
                if needs_head and self._others():
                    raise session.conflict("was changed by another run")
                session.extent(self._namespace)
                if session.write([self._note_entry(number, note)]):
                    return
                if needs_head:
                    raise session.conflict("was changed by another run")

    def _write_held(self) -> None:
        with self._session.lock:
            if self._session.held:  # a cancelled write may have taken them meanwhile
                self._session.write([])

    def _others(self) -> list[Record]:
        """Under the merge policy: the checkpoints that other runs have saved since this one last did."""
        stop = self._session.extent(self._namespace).stop
        if self._merger is None or stop == self._seen:
            return []
        if self._session.extent(self._namespace).first > self._seen or stop < self._seen:
            raise self._session.conflict("was pruned or deleted")
        chain = self._chain()
        records = self._reading(lambda: [chain.record(one) for one in reversed(range(self._seen, stop))])
        return [record for record in records if record["writer"] != self._session.writer]

    def _append(self, checkpoint: Checkpoint, base: Checkpoint | None, may_wait: bool) -> None:
        session = self._session
        with session.lock:
            if checkpoint.id in self._saved:
                return  # the run was cancelled while it waited for this very write
            old = stored_state(base) if base else self._initial_base(checkpoint)
            own_values = checkpoint.values
            last_note, self._last_note = self._last_note, None
            while True:
                stop = session.extent(self._namespace).stop
                try:
                    under = self._merged(checkpoint, own_values, base) if self._merger else None
                except CannotMerge as error:
                    raise session.conflict(str(error)) from None
                extra = {"continues": _continued(checkpoint, base), "entrypoint": self._entrypoint()}
                new, record, written = self._entries(
                    checkpoint, under or old, stop, last_note, extra, may_wait
                )
                if may_wait:
                    session.hold(written)
                    break
                if session.write(written):
                    self._written = Head(session.stamp, record, [], new.state)
                    break
            checkpoint.stored, self._saved, self._seen = new, {checkpoint.id: new}, stop + 1
            session.heads[self._namespace] = checkpoint.id, new

    def _entrypoint(self) -> str | None:
        """The node that is to take the input, for a reader that has no graph."""
        plan: Any = self._plan  # a state manager's has no nodes
        return plan.entry.name if getattr(plan, "is_entrypoint", False) else None

    def _merged(
        self, checkpoint: Checkpoint, own_values: dict[str, Any], base: Checkpoint | None
    ) -> StoredState | None:
        """What other runs have saved meanwhile, if anything. `checkpoint` is put on top of it."""
        assert self._merger is not None
        others = self._others()
        self._merger.take_in_others(others, _continued(checkpoint, base))
        self._merger.check(checkpoint)
        if not others:
            return None
        if (stored_state(base).number if base else -1) != self._seen - 1:
            raise CannotMerge("was changed by another run")
        extent = self._session.extent(self._namespace)
        [newest] = self._reading(lambda: self._checkpoints(self._chain(), [extent.stop - 1], extent))
        self._merger.rebase(checkpoint, own_values, newest, others)
        return stored_state(newest)

    def _entries(
        self,
        checkpoint: Checkpoint,
        old: StoredState,
        number: int,
        last_note: tuple[int, Record] | None,
        extra: Record,
        may_wait: bool,
    ) -> tuple[StoredState, Record, list[LogEntry]]:
        new = StoredState(number, {}, 0, number, self._schema_version, old.outer, old.outer_values)
        with_unwritten = self._session.settings.saves_unwritten_keys and not may_wait  # the next one looks
        state = deltas.store_state(checkpoint, old, new, with_unwritten=with_unwritten)
        record = {
            "number": number,
            "writer": self._session.writer,
            **record_format.from_checkpoint(checkpoint, self._labels, new.known),
            **self._versioned(),
            **extra,
            "is_branch": old.number != number - 1,
            "outer": old.outer,
            **state,
        }
        notes = []
        if last_note is not None and last_note[0] == number - 1:
            record["notes"] = [
                last_note[1] | {"order": self._session.next_order}
            ]  # zstd then stores its writes once
        elif last_note is not None:
            notes.append(self._note_entry(*last_note))
        packed = packb(record := record_format.without_empty(record))
        new.cost += cost_of(record, packed)
        entry = LogEntry(self._namespace, number, checkpoint.id, self._session.envelope.wrap(packed))
        return new, record, [*notes, entry]

    def _initial_base(self, checkpoint: Checkpoint) -> StoredState:
        """A task's subgraph starts from much of its caller's state, and is pruned with that checkpoint."""
        parents = checkpoint.metadata.get("parents") or {}
        namespace = max(parents, key=len, default="")
        checkpoint_id, outer = self._session.heads.get(namespace, (None, None))
        if ":" not in self._namespace or outer is None or checkpoint_id != parents.get(namespace):
            return StoredState(-1, {}, 0, 0, self._schema_version, None, {})
        return StoredState(-1, {}, 0, 0, self._schema_version, (namespace, outer.number), outer.values)


def _continued(checkpoint: Checkpoint, base: Checkpoint | None) -> int | None:
    """The checkpoint whose tasks led to this one. New input abandons them instead."""
    if base is None or checkpoint.metadata["source"] != "loop":
        return None
    is_next = checkpoint.is_resumed or checkpoint.metadata["step"] == base.metadata["step"] + 1
    return stored_state(base).number if is_next else None
