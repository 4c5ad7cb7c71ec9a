"""What a checkpoint's tasks are and what became of them, told from its records alone, with no graph."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from agno_port.checkpoint import langgraph_ids
from agno_port.checkpoint.codec import dedup
from agno_port.checkpoint.codec.dedup import Known
from agno_port.checkpoint.codec.plain import Plain
from agno_port.checkpoint.log.chain import Record
from agno_port.checkpoint.records import CALLER, JoinKey, TaskName
from agno_port.checkpoint.saver import task_id as own_task_id
from agno_port.compat.constants import SENT, TRIGGERED, edge_trigger, join_trigger
from agno_port.control import START

_OUTPUT = ("writes", "goto", "sends", "result")


@dataclass
class StoredTask:
    """A task of a checkpoint, with the notes on it."""

    id: str
    node: str | None  # None for a `@task` call or an error handler: only its id is stored
    input: list[Plain] = field(default_factory=list)  # of a Send or of the run, if it has one
    is_sent: bool = False
    notes: list[Record] = field(default_factory=list)

    @property
    def status(self) -> str:
        if any(note.get("finished") for note in self.notes):
            return "finished"
        if any(note.get("is_handled") for note in self.notes):
            return "handled"
        newest = self.notes[-1] if self.notes else {}
        return "asking" if "interrupts" in newest else "failed" if "error" in newest else "waiting"

    def newest(self, name: str) -> Plain:
        return next((note[name] for note in reversed(self.notes) if name in note), None)

    def output(self, known: Known) -> Record:
        """As in `TaskRecord.updated`, the first stands."""
        return output_of(next((note for note in self.notes if note.get("finished")), {}), known)

    def shown_input(self, known: Known) -> Plain:
        whole = dedup.restored(self.input[0], known)
        return whole["arg"] if self.is_sent else whole


def output_of(note: Record, known: Known) -> Record:
    return {name: [dedup.restored(one, known) for one in note[name]] for name in _OUTPUT if name in note}


def joins_in(record: Record) -> dict[JoinKey, list[str]]:
    """With the sources that have arrived."""
    arrived = record.get("schedule", {}).get("arrived", ())
    return {(tuple(sources), target): nodes for sources, target, nodes in arrived}


def tasks_of(namespace: str, record: Record, notes: list[Record], joins: set[JoinKey]) -> list[StoredTask]:
    """`joins` are those known of the graph. They are part of an imported task's id."""
    schedule = record.get("schedule", {})
    commands = [note for note in notes if note["task"] == CALLER]
    sends = [send for note in commands for send in note.get("sends", ())] or schedule.get("sends", ())
    nodes = {*schedule.get("triggered", ()), *schedule.get("held", ())}
    nodes.update(node for note in commands for node in note.get("goto", ()))
    nodes.update(join[1] for join, arrived in joins_in(record).items() if set(arrived) >= set(join[0]))

    def task(node: str, path: tuple[Any, ...], triggers: list[str], *input: Plain) -> StoredTask:
        make_id = langgraph_ids.task_id if record.get("is_imported") else own_task_id
        name = TaskName(node, path, tuple(sorted(triggers)))
        return StoredTask(
            make_id(record["id"], namespace, record["metadata"]["step"] + 1, name),
            node,
            [*input],
            path[0] == SENT,
        )

    entry = record.get("entrypoint", START)
    due = [task(entry, (TRIGGERED, entry), [START], input) for input in schedule.get("input", ())]
    due += [task(send["node"], (SENT, index, False), [SENT], send) for index, send in enumerate(sends)]
    for node in sorted(nodes):
        into = [join_trigger(sources, node) for sources, target in joins if target == node]
        due.append(task(node, (TRIGGERED, node), [edge_trigger(node), *into]))
    tasks = {one.id: one for one in due}
    for note in notes:
        if note["task"] != CALLER:
            tasks.setdefault(note["task"], StoredTask(note["task"], None)).notes.append(note)
    return list(tasks.values())


def status_of(tasks: list[StoredTask]) -> str:
    """A run that is going on, was killed, or stands at a static interrupt looks the same: pending."""
    statuses = {task.status for task in tasks if task.node is not None or task.status != "finished"}
    return next(
        (one for one in ("asking", "failed") if one in statuses), "pending" if statuses else "finished"
    )
