"""A thread as JSON data. It is made from the stored trees, so it needs none of the app's classes."""

from __future__ import annotations

import base64
import json
import math
import re
from typing import Any

from ormsgpack import packb

from agno_port.checkpoint.codec.dedup import Known
from agno_port.checkpoint.codec.plain import TAG, Plain
from agno_port.checkpoint.log import stored_tasks
from agno_port.checkpoint.log.chain import Record, Tree, reading
from agno_port.checkpoint.log.thread_copy import ThreadCopy
from agno_port.checkpoint.records import CALLER

VERSION = 1

Json = dict[str, Any]

_SECRETS = ("SecretStr", "SecretBytes")
_LEFT_RAW_BY_JSON = re.compile("[\x7f-\x9f\ud800-\udfff]")  # a terminal may act on these


def describe(copy: ThreadCopy, *, with_history: bool = False) -> Json:
    with reading(copy.thread):
        logs = {namespace: _Log(copy, namespace) for namespace in copy.namespaces}
        document = {"format": "agno-port thread", "version": VERSION, "thread": copy.thread}
        document |= logs[copy.namespaces[0]].newest(logs)
        if with_history:
            document["history"] = {namespace: log.history() for namespace, log in logs.items()}
        return document


def dumps(value: Any, indent: int | None = None) -> str:
    text = json.dumps(value, ensure_ascii=False, indent=indent, allow_nan=False)
    return _LEFT_RAW_BY_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def readable(tree: Plain) -> Any:
    if type(tree) is list:
        return list(map(readable, tree))
    if type(tree) is bytes:
        return {TAG: "bytes", "of": base64.b64encode(tree).decode()}
    if type(tree) is float and not math.isfinite(tree):
        return {TAG: "float", "of": str(tree)}
    if type(tree) is not dict:
        return tree
    if tree.get(TAG) in _SECRETS:
        return {TAG: tree[TAG]}
    return {key: readable(item) for key, item in tree.items() if key != "$unset" or TAG not in tree}


class _Log:
    def __init__(self, copy: ThreadCopy, namespace: str) -> None:
        self._namespace, self._chain = namespace, copy.chain(namespace)
        _, first, stop = copy.extent(namespace)
        self._notes = self._chain.notes(first, stop, log_stop=stop)
        self._records = [self._chain.record(number) for number in range(first, stop)]
        self._joins = {join for record in self._records for join in stored_tasks.joins_in(record)}

    def newest(self, logs: dict[str, _Log]) -> Json:
        record = self._records[-1]
        tree = self._chain.state(record["number"]).tree
        tasks = self._tasks(record)
        ended = [task.id for task in tasks if task.status in ("finished", "handled")]
        called = (log for log in logs.values() if log._caller() == (self._namespace, record["id"]))
        return {
            "status": stored_tasks.status_of(tasks),
            "checkpoints": len(self._records),
            **self._heading(record),
            "values": readable(tree),
            **self._step(record),
            "subgraphs": {
                log._namespace: log.newest(logs)
                for log in called
                if log._is_under_way() and not any(id in log._namespace for id in ended)
            },
        }

    def history(self) -> list[Json]:
        """Oldest first. Each state is told as a change to its parent's, or the whole would be quadratic."""
        numbers = {record["id"]: record["number"] for record in self._records}
        described = []
        last: tuple[str | None, Tree] = None, {}
        for record in self._records:
            parent = record.get("parent") if record.get("parent") in numbers else None
            if parent != last[0]:
                last = parent, {} if parent is None else self._chain.state(numbers[parent]).tree
            tree = self._chain.state(record["number"]).tree
            described.append(self._heading(record) | _changes(last[1], tree) | self._step(record))
            last = record["id"], tree
        return described

    def _caller(self) -> tuple[str, str] | None:
        parents: dict[str, str] = self._records[-1]["metadata"].get("parents") or {}
        return max(parents.items(), key=lambda parent: len(parent[0]), default=None)

    def _is_under_way(self) -> bool:
        return stored_tasks.status_of(self._tasks(self._records[-1])) != "finished"

    def _tasks(self, record: Record) -> list[stored_tasks.StoredTask]:
        return stored_tasks.tasks_of(self._namespace, record, self._notes[record["number"]], self._joins)

    def _heading(self, record: Record) -> Json:
        return {
            "checkpoint_id": record["id"],
            "parent_id": record.get("parent"),
            "created_at": record["at"],
            "metadata": readable(record["metadata"]),
        }

    def _step(self, record: Record) -> Json:
        known = self._chain.known(record, self._chain.state(record["number"]).values)
        commands = (note for note in self._notes[record["number"]] if note["task"] == CALLER)
        return {
            "tasks": [_task(task, known) for task in self._tasks(record)],
            "joins": [
                {"node": target, "arrived": arrived, "waits_for": sorted({*sources} - {*arrived})}
                for (sources, target), arrived in stored_tasks.joins_in(record).items()
                if {*sources} - {*arrived}
            ],
            "commands": [
                readable(stored_tasks.output_of(note, known) | {"answers": note.get("answers", [])})
                for note in commands
            ],
        }


def _task(task: stored_tasks.StoredTask, known: Known) -> Json:
    questions = [{"id": one["id"], "value": one["value"]} for one in task.newest("interrupts") or ()]
    parts = {"questions": questions, "answers": task.newest("answers"), "error": task.newest("error")}
    described: Json = readable(
        {"id": task.id, "node": task.node, "status": task.status}
        | ({"input": task.shown_input(known)} if task.input else {})
        | {name: part for name, part in parts.items() if part}
        | task.output(known)
    )
    return described


def _changes(old: Tree, new: Tree) -> Json:
    """Packed bytes are compared, since to Python 1, 1.0 and True are equal."""
    changes: Json = {"set": {}, "appended": {}, "removed": [key for key in old if key not in new]}
    for key, value in new.items():
        if key in old and packb(old[key]) == packb(value):
            continue
        before = old.get(key)
        if type(before) is type(value) is list and packb(value[: len(before)]) == packb(before):
            changes["appended"][key] = readable(value[len(before) :])
        else:
            changes["set"][key] = readable(value)
    return changes
