"""A `DeltaChannel` in a LangGraph saver: a snapshot now and then, and between them only the tasks' writes.

A reader takes the nearest snapshot and replays every write that is stored on the checkpoints since,
whether or not a step applied it. So a checkpoint may leave the value out only if the writes on its parent
are the ones that led to it. Where they are not, the missing ones are added, or it gets a snapshot.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from agno_port.bridges.langgraph import compat, private
from agno_port.bridges.langgraph.stored_checkpoints import stored_form
from agno_port.checkpoint.records import CALLER, Checkpoint
from agno_port.graph.plan import Plan
from agno_port.state.channels import ABSENT, DeltaChannel, overwrite_in
from agno_port.state.updates import Write

# A saver keeps the newest of these for a task. Of its other writes it keeps the first at each position.
_REPLACED = (private.INTERRUPT, private.RESUME, private.ERROR)


@dataclass
class _Pending:
    """The writes that the saver holds on one checkpoint."""

    is_head: bool  # it was found as the thread's newest, so no other checkpoint replays them
    loaded: list[tuple[str, str, Any]] = field(default_factory=list)
    noted: list[tuple[str, str, Any]] = field(default_factory=list)  # with the task's path for its id
    tasks: set[str] = field(default_factory=set)
    uncertain: set[str] = field(default_factory=set)  # keys with a write that the saver may have dropped

    def count_held(self, key: str, applied: Sequence[Any]) -> int | None:
        """How many writes to `key` it holds, if a reader replays them as `applied` begins."""
        loaded = [id(value) for _, channel, value in self.loaded if channel == key]
        by_path = sorted(self.noted, key=lambda write: write[0])
        noted = [id(value) for _, channel, value in by_path if channel == key]
        held, first = loaded + noted, [id(value) for value in applied[: len(loaded) + len(noted)]]
        # Tasks that finished before and after a resume are replayed by path, as their step applied them.
        is_same = sorted(held) == sorted(first) if loaded and noted else held == first
        return len(held) if is_same and key not in self.uncertain else None


@dataclass
class DeltaLayout:
    """How one checkpoint stores its delta channels."""

    snapshots: set[str]
    counters: dict[str, tuple[int, int]]  # updates and steps since each key's snapshot
    missing: dict[int, list[Write]]  # by step: to be stored on its parent first


class DeltaFormat:
    """Decides, for each checkpoint of a run, which delta channels are stored whole."""

    def __init__(self, plan: Plan) -> None:
        self.channels = {key: one for key, one in plan.channels.items() if isinstance(one, DeltaChannel)}
        self._pending: dict[str, _Pending] = {}

    def loaded(self, checkpoint_id: str, writes: Sequence[tuple[str, str, Any]], *, is_head: bool) -> None:
        """A run goes on from the first copy that it loads, and writes are told apart by identity."""
        tasks = {str(task) for task, channel, _ in writes if channel not in _REPLACED}
        own = [write for write in writes if write[1] in self.channels]
        self._pending.setdefault(checkpoint_id, _Pending(is_head, own, tasks=tasks))

    def appended(self, checkpoint_id: str) -> None:
        self._pending = {checkpoint_id: _Pending(is_head=True)}

    def may_have_children(self, checkpoint_id: str) -> bool:
        return not self._pending[checkpoint_id].is_head

    def noted(self, checkpoint_id: str, task_id: str, path: str, writes: Sequence[Write]) -> None:
        pending = self._pending[checkpoint_id]
        own = [(path, key, value) for key, value in writes if key in self.channels]
        if task_id in pending.tasks and task_id != CALLER:
            pending.uncertain.update(key for _, key, _ in own)
        pending.noted += own
        if any(key not in _REPLACED for key, _ in writes):
            pending.tasks.add(task_id)

    def layout(self, checkpoint: Checkpoint, base: Checkpoint | None) -> DeltaLayout:
        if not compat.has("delta snapshots"):  # these savers cannot replay
            return DeltaLayout(self.channels.keys() & checkpoint.values.keys(), {}, {})
        counted = (base.metadata.get(private.DELTA_COUNTERS) if base else None) or {}
        if base and checkpoint.parent_id != base.id:  # a copy beside it, which replays the same writes
            return DeltaLayout(
                self.channels.keys() & stored_form(base)["channel_values"].keys(), dict(counted), {}
            )
        source = checkpoint.metadata["source"]
        pending = self._pending[base.id] if base else _Pending(is_head=source == "loop")
        steps = max(checkpoint.metadata["step"] - (base.metadata["step"] if base else -2), 1)
        layout = DeltaLayout(set(), {}, {})
        for key, channel in self.channels.items():
            written = [(i, w) for i, writes in enumerate(checkpoint.writes) for w in writes if w[0] == key]
            applied = [value for _, (_, value) in written]
            updates, age = counted.get(key, (0, 0))
            updates, age = updates + min(len(dict(written)), steps), age + steps
            is_due = key in checkpoint.values and (
                updates >= channel.snapshot_frequency or age >= private.most_steps_between_snapshots()
            )
            held = pending.count_held(key, applied)
            is_replayable = held is not None and (held == len(applied) or pending.is_head)
            if is_due or not is_replayable or _last_overwrite(applied) >= 0:
                layout.snapshots.add(key)
            else:
                layout.counters[key] = (updates, age)
                for step, write in written[held:]:
                    layout.missing.setdefault(step, []).append(write)
        return layout


def replayed(key: str, channel: Any, seed: Any, stored: Iterable[tuple[str, str, Any]]) -> Any:
    """The value of a key that was stored as writes. It may have another kind of reducer by now."""
    value = private.without_snapshot(seed)
    value = channel.initial() if value is ABSENT or value is None else value
    writes = [write for _, _, write in stored]
    if not isinstance(channel, DeltaChannel):
        batches = [[write] for write in writes]
    else:  # one batch, from the last overwrite on
        start = _last_overwrite(writes)
        batches = [writes[start : start + 1] if start >= 0 else [], writes[start + 1 :]]
    for batch in filter(None, batches):
        value = channel.apply(key, value, batch)
    return value


def is_replayed_later(key: str, checkpoint_id: str, history: Sequence[Any]) -> bool:
    """Whether a checkpoint in `history`, which is newest first, replays this one's writes to `key`."""
    reached = {checkpoint_id}
    for found in reversed(history):
        stored, parent = found.checkpoint, found.parent_config and found.parent_config["configurable"]
        if parent and parent.get("checkpoint_id") in reached and key not in stored["channel_values"]:
            if key in stored["channel_versions"]:
                return True
            reached.add(stored["id"])
    return False


def _last_overwrite(writes: Sequence[Any]) -> int:
    return max((i for i, write in enumerate(writes) if overwrite_in(write) is not ABSENT), default=-1)
