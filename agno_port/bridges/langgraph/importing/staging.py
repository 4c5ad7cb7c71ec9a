"""A LangGraph thread, read through the bridge's log and appended to a log of ours in memory."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, NamedTuple

from agno_port import either
from agno_port.bridges.langgraph import private
from agno_port.bridges.langgraph.importing.owners import Owner, Owners, Shape
from agno_port.bridges.langgraph.importing.source import InCurrentFormat, Source, address, present
from agno_port.bridges.langgraph.savers import LangGraphSaver
from agno_port.checkpoint.codec.envelope import Envelope
from agno_port.checkpoint.memory import InMemorySaver
from agno_port.checkpoint.records import CALLER, Checkpoint, TaskName
from agno_port.checkpoint.saver import Log, Saver
from agno_port.runtime.thread import passing_down
from agno_port.state.channels import ABSENT

_UNNAMED = TaskName("?", (), ())  # LangGraph stores only a task's id


class Pair(NamedTuple):
    """Two things that are the same if the copy is right."""

    where: str
    theirs: Any
    ours: Any


class StagedThread:
    def __init__(self, source: Source, thread: str, ids: dict[str, list[str]], envelope: Envelope) -> None:
        self._source, self._thread, self._ids = source, thread, ids
        self._bridged = LangGraphSaver(InCurrentFormat(source.saver))
        self._owners: dict[str, Owner] = {}
        self.saver = InMemorySaver()
        self.saver.envelope = envelope

    def fill(self, owners: Owners, *, is_lenient: bool) -> None:
        for namespace in sorted(self._ids, key=lambda name: (name.count("|"), name)):  # callers first
            shape = Shape(
                self._source.stored(self._thread, namespace, self._ids[namespace], is_lenient=is_lenient)
            )
            self._owners[namespace] = owners.of(namespace, shape, is_lenient=is_lenient)
            either.finish(self._copy(namespace))

    def pairs(self) -> Iterator[Pair]:
        """What LangGraph shows of each checkpoint of the source, and what our engine shows of the copy."""
        for namespace, owner in self._owners.items():
            within = f" of {namespace!r}" if namespace else ""
            for checkpoint_id in (*self._ids[namespace], None):
                at = address(self._thread, namespace, checkpoint_id)["configurable"]
                theirs = {"configurable": at | {private.KEYS.checkpointer: self._source.saver}}
                ours = {"configurable": at | passing_down(self.saver)}
                yield Pair(
                    (f"checkpoint {checkpoint_id}" if checkpoint_id else "the newest state") + within,
                    _shown(owner.theirs.get_state(theirs)),
                    _shown(owner.ours.get_state(ours)),
                )
            heads = (
                present(either.finish(self._open(one, namespace).load(None)))
                for one in (self._bridged, self.saver)
            )
            yield Pair(f"the unfinished step{within}", *map(_not_shown, heads))

    async def _copy(self, namespace: str) -> None:
        session = self.saver.for_thread(self._thread)
        theirs = self._open(self._bridged, namespace)
        ours = self._open(session, namespace)
        last: Checkpoint | None = None
        for checkpoint_id in self._ids[namespace]:
            checkpoint = present(await theirs.load(checkpoint_id))
            if last is None:
                await self._stand_at_caller(session, checkpoint)
            elif checkpoint.parent_id not in (None, last.id):  # a fork
                last = await ours.load(checkpoint.parent_id) or last
            # Versions do not tell what changed: a node may have changed a value in place.
            checkpoint.changed, checkpoint.is_imported = frozenset(checkpoint.values), True
            await ours.append(checkpoint, last)
            await _note_all(ours, checkpoint)
            last = checkpoint
        await ours.flush()

    async def _stand_at_caller(self, session: Saver, first: Checkpoint) -> None:
        """As in a run, so that a subgraph's state is stored as a patch to its caller's."""
        parents = first.metadata.get("parents") or {}
        if (caller := max(parents, key=len, default=None)) in self._owners:
            await self._open(session, caller).load(parents[caller])

    def _open(self, saver: Saver, namespace: str) -> Log:
        return saver.open(self._owners[namespace].plan, address(self._thread, namespace), is_async=False)


async def _note_all(log: Log, checkpoint: Checkpoint) -> None:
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
                **{name: list(getattr(one, name)) for name in ("writes", "goto", "sends", "answers")},
                "result": [] if one.result is ABSENT else [one.result],
                "ending": [one.finished, one.is_handled],
            }
            for task_id, one in checkpoint.records.items()
        },
    }
