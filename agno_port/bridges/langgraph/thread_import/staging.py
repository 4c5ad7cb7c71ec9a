"""A LangGraph thread, read through the bridge's log and appended to a log of ours in memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from agno_port import sync_async
from agno_port.bridges.langgraph import private
from agno_port.bridges.langgraph.savers import LangGraphSaver
from agno_port.bridges.langgraph.thread_import.namespace_graphs import GraphPair, NamespaceGraphs, StoredShape
from agno_port.bridges.langgraph.thread_import.source_saver import (
    InCurrentFormat,
    SourceSaver,
    address,
    present,
)
from agno_port.checkpoint.codec.envelope import Envelope
from agno_port.checkpoint.memory import InMemorySaver
from agno_port.checkpoint.records import CALLER, Checkpoint, TaskName
from agno_port.checkpoint.saver import Log, Saver
from agno_port.runtime.thread import passing_down
from agno_port.state.channels import ABSENT

_UNNAMED = TaskName("?", (), ())  # LangGraph stores only a task's id


class CopyCheck(NamedTuple):
    """Two things that are the same if the copy is right."""

    where: str
    expected: Any
    actual: Any


class StagedThread:
    """The copy of one thread in memory, which is compared with its source before it is written."""

    def __init__(
        self, source: SourceSaver, thread: str, ids: dict[str, list[str]], envelope: Envelope
    ) -> None:
        self._source, self._thread, self._ids = source, thread, ids
        self._bridged = LangGraphSaver(InCurrentFormat(source.saver))
        self._graphs: dict[str, GraphPair] = {}
        self.saver = InMemorySaver()
        self.saver.envelope = envelope

    def fill(self, graphs: NamespaceGraphs, *, is_lenient: bool) -> None:
        for namespace in sorted(self._ids, key=lambda name: (name.count("|"), name)):  # callers first
            shape = StoredShape(
                self._source.stored(self._thread, namespace, self._ids[namespace], is_lenient=is_lenient)
            )
            self._graphs[namespace] = graphs.of(namespace, shape, is_lenient=is_lenient)
            sync_async.run_sync(self._copy(namespace))

    def comparisons(self) -> Iterator[CopyCheck]:
        """What LangGraph shows of each checkpoint of the source, and what our engine shows of the copy."""
        for namespace, pair in self._graphs.items():
            within = f" of {namespace!r}" if namespace else ""
            for checkpoint_id in (*self._ids[namespace], None):
                at = address(self._thread, namespace, checkpoint_id)["configurable"]
                in_source = {"configurable": at | {private.KEYS.checkpointer: self._source.saver}}
                in_copy = {"configurable": at | passing_down(self.saver)}
                yield CopyCheck(
                    (f"checkpoint {checkpoint_id}" if checkpoint_id else "the newest state") + within,
                    _shown(pair.original.get_state(in_source)),
                    _shown(pair.ported.get_state(in_copy)),
                )
            heads = (
                present(sync_async.run_sync(self._open(one, namespace).load(None)))
                for one in (self._bridged, self.saver)
            )
            yield CopyCheck(f"the unfinished step{within}", *map(_not_shown, heads))

    async def _copy(self, namespace: str) -> None:
        session = self.saver.for_thread(self._thread)
        source_log = self._open(self._bridged, namespace)
        copy_log = self._open(session, namespace)
        last: Checkpoint | None = None
        for checkpoint_id in self._ids[namespace]:
            checkpoint = present(await source_log.load(checkpoint_id))
            if last is None:
                await self._stand_at_caller(session, checkpoint)
            elif checkpoint.parent_id not in (None, last.id):  # a fork
                last = await copy_log.load(checkpoint.parent_id) or last
            # Versions do not tell what changed: a node may have changed a value in place.
            checkpoint.changed, checkpoint.is_imported = frozenset(checkpoint.values), True
            await copy_log.append(checkpoint, last)
            await _put_records(copy_log, checkpoint)
            last = checkpoint
        await copy_log.flush()

    async def _stand_at_caller(self, session: Saver, first: Checkpoint) -> None:
        """As in a run, so that a subgraph's state is stored as a patch to its caller's."""
        parents = first.metadata.get("parents") or {}
        if (caller := max(parents, key=len, default=None)) in self._graphs:
            await self._open(session, caller).load(parents[caller])

    def _open(self, saver: Saver, namespace: str) -> Log:
        return saver.open(self._graphs[namespace].plan, address(self._thread, namespace), is_async=False)


async def _put_records(log: Log, checkpoint: Checkpoint) -> None:
    for position, (task_id, record) in enumerate(checkpoint.records.items(), 1):
        if task_id != CALLER and position == len(checkpoint.records):
            await log.put_last_writes(checkpoint.id, task_id, _UNNAMED, record)
        else:
            await log.put_writes(checkpoint.id, task_id, None if task_id == CALLER else _UNNAMED, record)


def _shown(snapshot: Any) -> dict[str, Any]:
    """A task's `state` is left out, since each subgraph's namespace is compared by itself."""
    return dict(snapshot._asdict()) | {
        "config": _place(snapshot.config),
        "parent_config": _place(snapshot.parent_config),
        "tasks": [
            task._asdict() | {"state": None, "error": _as_stored(task.error)} for task in snapshot.tasks
        ],
    }


def _place(config: Any) -> Any:
    return config and config["configurable"].get("checkpoint_id")


def _as_stored(error: Any) -> Any:
    return repr(error) if isinstance(error, BaseException) else error


def _not_shown(checkpoint: Checkpoint) -> dict[str, Any]:
    """What a resumed run needs, and no snapshot shows."""
    schedule = checkpoint.schedule
    return {
        "input": [] if schedule.input is ABSENT else [schedule.input],
        "sends": list(schedule.sends),
        "joins": sorted([list(join[0]), join[1], sorted(nodes)] for join, nodes in schedule.arrived.items()),
        "deferred": sorted(schedule.held),
        "tasks": {
            task_id: {
                **{name: list(getattr(one, name)) for name in ("writes", "goto", "sends")},
                "answers": list(one.resume_values),
                "result": [] if one.result is ABSENT else [one.result],
                "ending": [one.finished, one.is_handled],
            }
            for task_id, one in checkpoint.records.items()
        },
    }
