"""A saved thread while it is open. Every checkpoint that the engine saves is made here.

The run reports what each step wrote and which nodes ran. `append` turns that and the machine's schedule
into the new head checkpoint, and a task's record is added to the head as its pending writes. Both go to
the saver's log at once. With `durability="exit"` they are held back, and `flush` saves only the last head.
"""

from __future__ import annotations

import dataclasses
import datetime
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from agno_port.checkpoint.records import CALLER, NO_LAST_NODE, Checkpoint, Schedule, TaskName, TaskRecord
from agno_port.checkpoint.saver import Log, Saver, new_checkpoint_id
from agno_port.compat import interop
from agno_port.control import START
from agno_port.graph.plan import Plan
from agno_port.runtime.config import Config
from agno_port.runtime.machine import Machine
from agno_port.runtime.task import Task
from agno_port.state.channels import ABSENT
from agno_port.state.updates import Write

# Our savers are passed down under a key of their own, since LangGraph's loop could not use them.
OWN_SAVER = "__agno_port_saver"


def saver_for(checkpointer: Any, configurable: Mapping[str, Any]) -> Any:
    """A nested graph uses its caller's checkpointer, even if that is none, unless it opts out."""
    key = interop.current().keys.checkpointer
    if checkpointer is False:
        return None
    if key in configurable:
        return configurable[key] or configurable.get(OWN_SAVER)
    if checkpointer is True:
        raise RuntimeError("checkpointer=True cannot be used for root graphs: there is no saver to borrow")
    return checkpointer


def passing_down(checkpointer: Any) -> dict[str, Any]:
    """The `configurable` entries that hand `checkpointer` to nested graphs."""
    is_ours = isinstance(checkpointer, Saver)
    return {
        interop.current().keys.checkpointer: None if is_ours else checkpointer,
        OWN_SAVER: checkpointer if is_ours else None,
    }


def without_task_ids(namespace: str) -> str:
    return "|".join(part.partition(":")[0] for part in namespace.split("|"))


def graph_path(namespace: str) -> str:
    """The names of the nodes that lead to a namespace."""
    return "|".join(part for part in without_task_ids(namespace).split("|") if not part.isdigit())


class Thread:
    """One namespace of one thread, for one run, edit or read."""

    def __init__(
        self, checkpointer: Any, plan: Plan, config: Config, namespace: str, *, is_async: bool
    ) -> None:
        configurable = config["configurable"]
        if configurable.get("thread_id") is None:
            raise ValueError("Checkpointer requires a thread: pass {'configurable': {'thread_id': ...}}")
        if isinstance(checkpointer, Saver):
            checkpointer = checkpointer.for_thread(str(configurable["thread_id"]))
        self.checkpointer = checkpointer
        self.plan = plan
        self.namespace = namespace
        self._address = {"thread_id": str(configurable["thread_id"]), "checkpoint_ns": namespace}
        self.open_log(config, is_async=is_async)
        self.head: Checkpoint | None = None
        self.asked_for: str | None = None  # if it was never saved, the next checkpoint's parent all the same
        self.defers_saving = False  # durability="exit"
        self._saved: Checkpoint | None = None  # the newest checkpoint that the saver has
        self._unsaved: list[tuple[str, TaskName | None, TaskRecord]] = []
        self._changed: set[str] = set()
        self._writes: list[list[Write]] = []
        self.last_nodes: tuple[str, ...] = ()
        self._newest: frozenset[str] = frozenset()
        self._has_run = self._is_resumed = False
        self._is_as_loaded = False  # only the input comes between loading and the next checkpoint

    def open_log(self, config: Config, *, is_async: bool) -> None:
        addressed = {**config, "configurable": {**config["configurable"], **self._address}}
        saver = interop.current().adopt(self.checkpointer)
        self.log: Log = saver.open(self.plan, addressed, is_async=is_async)

    def start_at(self, checkpoint: Checkpoint | None) -> None:
        self.head = self._saved = checkpoint
        self.last_nodes = checkpoint.last_nodes if checkpoint else ()
        self._newest = checkpoint.newest_triggers if checkpoint else frozenset()

    @property
    def records(self) -> dict[str, TaskRecord]:
        return self.head.records if self.head else {}

    def config_of(self, checkpoint_id: str | None, parents: Mapping[str, str] | None = None) -> Any:
        """The config that addresses a checkpoint, within the checkpoints of the calling graphs."""
        if checkpoint_id is None:
            return None
        within = {"checkpoint_map": {**parents, self.namespace: checkpoint_id}} if parents else {}
        return {"configurable": {**self._address, "checkpoint_id": checkpoint_id, **within}}

    def task_id(self, task: Task, step: int) -> str:
        if task.id is None:
            assert self.head is not None
            task.id = self.log.task_id(self.head.id, self.namespace, step, task.name())
        return task.id

    def spare_task_id(self, position: int) -> str:
        """For an edit that stands in for no waiting task."""
        return self.log.task_id(
            self.head.id if self.head else CALLER,
            self.namespace,
            position,
            TaskName("", ("edit", position), ()),
        )

    def wrote(self, keys: Iterable[str], tasks: Iterable[Task | TaskRecord]) -> None:
        """`tasks` are in the order in which their writes were applied."""
        self._changed.update(keys)
        keys, untracked = self.plan.channels, self.plan.untracked_keys
        writes = (write for task in tasks for write in task.writes)
        self._writes.append([write for write in writes if write[0] in keys and write[0] not in untracked])

    def ran(self, tasks: Iterable[Task]) -> None:
        """An edit acts as the node with the newest trigger. One with two such triggers is listed twice."""
        nodes = [task.node for task in tasks if task.send_index is None and task.failed is None]
        if nodes:
            newest = [node.name for node in nodes for trigger in node.triggers if trigger in self._newest]
            self.last_nodes, self._has_run = tuple(newest or [node.name for node in nodes]), True

    def directed(self, names: Iterable[str]) -> None:
        """A caller's `goto` triggers its nodes after the edges have."""
        self._newest = (
            frozenset(self.plan.nodes[name].triggers[0] for name in names if name in self.plan.nodes)
            or self._newest
        )

    def forget_resume_value(self) -> None:
        """A resume value that was used before anything of its step was to be saved is not kept."""
        if all(task is None for _, task, _ in self._unsaved):
            for _, _, record in self._unsaved:
                record.resume_values = ()

    def resumed(self) -> None:
        self._is_resumed = True
        self.last_nodes = self.last_nodes or NO_LAST_NODE

    async def append(
        self,
        machine: Machine,
        source: str,
        step: int,
        parents: Mapping[str, str],
        *,
        as_sibling: bool = False,
        may_wait: bool = False,
        is_sealed: Callable[[str, Any], bool] | None = None,
    ) -> None:
        """With `may_wait`, the saver may keep it for its next write. For `is_sealed`, see `StateOwner`."""
        base, schedule = self._saved, machine.schedule()
        self._newest = self._triggers_changed(
            self.head.schedule if self.head else Schedule(), schedule, source
        )
        known = base.values if base else {}
        self._changed.update(key for key in known if key not in machine.values)
        saved_keys = (self._changed | known.keys()) - self.plan.untracked_keys
        was_blank = self.head is None or self.head.is_blank
        self.head = Checkpoint(
            new_checkpoint_id(),
            self.asked_for if base is None else base.parent_id if as_sibling else base.id,
            datetime.datetime.now(datetime.UTC).isoformat(),
            {"source": source, "step": step, "parents": dict(parents)},
            {key: value for key, value in machine.values.items() if key in saved_keys},
            schedule,
            self.last_nodes,
            frozenset(self._changed - self.plan.untracked_keys),
            self._has_run,
            self._is_resumed,
            self._newest,
            self._lists_as_declared(source),
            was_blank and not (self._changed or self._newest or schedule.sends),
        )
        if self.plan.untracked_keys:
            self.head.schedule.sends = self._tracked_sends(machine.sends)
        if self._is_as_loaded and machine.indexes:
            self.head.unedited = [key for key, index in machine.indexes.items() if index.has_only_added]
        if is_sealed is not None:
            same = [key for key, value in self.head.values.items() if value is known.get(key)]
            self.head.unedited = [key for key in same if is_sealed(key, known.get(key))]
        self._is_as_loaded = may_wait and not (machine.tasks or machine.indexes or self.defers_saving)
        self._unsaved.clear()
        if not self.defers_saving:
            await (self._save_head(self.log.append_with_next) if may_wait else self.flush())
            if self.head.is_merged:
                machine.take_values(self.head.values)

    async def append_values(
        self, values: dict[str, Any], writes: list[list[Write]], *, keeps_schedule: bool
    ) -> None:
        """Save a new state with no machine, for a caller that does not know the graph's nodes.

        As after `update_state`, a run that was paused has its whole step to do again.
        """
        base, now = self._saved, datetime.datetime.now(datetime.UTC).isoformat()
        known = base.values if base else {}
        head = dataclasses.replace(
            base if base and keeps_schedule else Checkpoint("", None, now, {}, {}, Schedule()),
            id=new_checkpoint_id(),
            parent_id=base.id if base else None,
            created_at=now,
            metadata={"source": "update", "step": base.metadata["step"] + 1 if base else 0, "parents": {}},
            values=values,
            changed=frozenset(key for key, value in values.items() if known.get(key, ABSENT) is not value),
            records={},
            writes=writes,
            has_run=False,
            is_resumed=False,
            is_blank=False,
            is_imported=False,
        )
        await self.log.append(head, base)
        self.start_at(head)

    async def put_writes(
        self, task_id: str, task: TaskName | None, record: TaskRecord, *, ends_step: bool = False
    ) -> None:
        if self.head is None:
            return
        if untracked := self.plan.untracked_keys:
            writes = [write for write in record.writes if write[0] not in untracked]
            node = self.plan.nodes.get(task.node, self.plan.entry) if task else None
            # A task with nothing else to show leaves no trace, and runs again if its step does.
            is_gone = (
                node
                and record.writes
                and not (writes or record.goto or record.sends or node.next or node.joins)
            )
            sends, finished = self._tracked_sends(record.sends), record.finished and not is_gone
            record = dataclasses.replace(record, finished=finished, writes=writes, sends=sends)
        if task is not None:
            self.head.records[task_id] = record
        if self.defers_saving:
            self._unsaved.append((task_id, task, record))
        elif ends_step and task is not None:
            await self.log.put_last_writes(self.head.id, task_id, task, record)
        else:
            await self.log.put_writes(self.head.id, task_id, task, record)

    async def flush(self) -> None:
        head = self.head
        if head is None:
            return
        if head is not self._saved:
            await self._save_head(self.log.append)
        for entry in self._unsaved:
            await self.log.put_writes(head.id, *entry)
        self._unsaved.clear()
        await self.log.flush()

    async def _save_head(self, append: Callable[[Checkpoint, Checkpoint | None], Awaitable[None]]) -> None:
        head = self.head
        assert head is not None
        head.writes = self._writes
        await append(head, self._saved)
        self._writes = []
        self._saved, self._changed, self._has_run, self._is_resumed = head, set(), False, False

    def _lists_as_declared(self, source: str) -> bool:
        if source == "fork" and self.defers_saving and self.head is not None:
            return self.head.lists_as_declared
        return source in ("update", "fork")

    def _triggers_changed(self, old: Schedule, new: Schedule, source: str) -> frozenset[str]:
        if source == "fork":
            return self._newest
        names = {*old.triggered, *new.triggered, *(old.held ^ new.held), *(old.released ^ new.released)}
        if source == "loop":
            names |= new.released  # a deferred node may have run and been released again
        joins = [
            join
            for join in self.plan.joins
            if join in names
            or old.arrived.get(join) != new.arrived.get(join)
            or (
                source == "loop"
                and join.target not in self.plan.deferred
                and new.arrived.get(join) == frozenset(join.sources)
            )
        ]
        edges = (self.plan.nodes[name].triggers[0] for name in names if name in self.plan.nodes)
        return frozenset(
            [*edges, *(join.trigger for join in joins), *([] if new.input is ABSENT else [START])]
        )

    def _tracked_sends(self, sends: Any) -> Any:
        untracked = self.plan.untracked_keys
        if not untracked:
            return sends
        return [
            type(send)(send.node, {k: v for k, v in send.arg.items() if k not in untracked})
            if isinstance(send.arg, dict)
            else send
            for send in sends
        ]
