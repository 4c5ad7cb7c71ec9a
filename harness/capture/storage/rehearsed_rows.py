"""The recorded results that one round of a measurement was given, for the timed rounds to get by a lookup.

The copy of a database has the live run's changes in it. An `UPDATE` or `DELETE` that changed rows then may
find nothing to change now, and SQLite would skip the journal and the wait for the disk. So a second
connection watches whether each such transaction wrote anything. If not, a timed round has it write a page.
"""

from __future__ import annotations

import contextlib
import copy
import dataclasses
import sqlite3
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from harness.capture.nondeterminism.sequences import running_task
from harness.isolation import databases
from harness.isolation.connections import Statement, StatementResult

_MOST_CANDIDATES = 16  # or statements with new times in them would take quadratic time


@dataclass
class _Rehearsed:
    parameters: Any
    result: StatementResult | None  # None if the copy answered


class RehearsedRows:
    """Learns from one round, between `watch` and `stop_watching`."""

    def __init__(self) -> None:
        # By database and SQL, and by those and the task.
        self._rehearsed: dict[Hashable, list[_Rehearsed]] = {}
        self._waiting: dict[Hashable, list[_Rehearsed]] = {}
        self._first_tasks: dict[Hashable, Hashable] = {}
        self._of_siblings: set[Hashable] = set()  # what several tasks of one step run
        self._watchers: dict[str, _WriteWatcher] = {}

    def watch(self, database: str, own: str) -> None:
        self._watchers[database] = _WriteWatcher(own)

    def stop_watching(self) -> None:
        while self._watchers:
            self._watchers.popitem()[1].close()

    def note(self, statement: Statement, served: StatementResult | None) -> None:
        served = served and dataclasses.replace(served, error=copy.copy(served.error))  # with no traceback
        key, task = (statement.database, statement.sql), running_task()
        for one in (key, (*key, task)):
            self._rehearsed.setdefault(one, []).append(_Rehearsed(copy.copy(statement.parameters), served))
        if self._first_tasks.setdefault((key, task[0]), task) != task:
            self._of_siblings.add(key)
        if watcher := self._watchers.get(statement.database):
            watcher.note(statement, served)

    def rewind(self) -> None:
        self._waiting = {key: rehearsed[::-1] for key, rehearsed in self._rehearsed.items()}

    def result(self, database: str, sql: str, parameters: Any) -> StatementResult | None:
        """Threads may arrive in any order, so one of the same task and with equal parameters comes first."""
        if not (waiting := self._waiting.get(key := (database, sql))):
            return None
        if key in self._of_siblings:  # only then, since our engine makes a task's config when it is asked for
            waiting = self._waiting.get((*key, running_task()))
            if not waiting:
                return None
        if len(waiting) > 1:
            for index in range(-1, -min(len(waiting), _MOST_CANDIDATES) - 1, -1):
                if _are_equal(waiting[index].parameters, parameters):
                    return waiting.pop(index).result
        return waiting.pop().result


def _are_equal(one: Any, other: Any) -> bool:
    try:
        return bool(one == other)
    except ValueError:  # they hold arrays
        return False


class _WriteWatcher:
    """Marks the results whose transaction changed rows in the live run, and wrote nothing to the copy."""

    def __init__(self, own: str) -> None:
        self._connection: sqlite3.Connection | None = None
        self._uncommitted: StatementResult | None = None
        with contextlib.suppress(sqlite3.Error):  # there is none yet, so it has no rows of the live run's
            self._connection = databases.watching(own)
        self._version = self._read_version()

    def note(self, statement: Statement, served: StatementResult | None) -> None:
        if served and served.rowcount > 0:
            self._uncommitted = served
        if not statement.is_in_transaction:
            before, self._version = self._version, self._read_version()
            if self._uncommitted and before is not None and before == self._version:
                self._uncommitted.needs_a_write = True
            self._uncommitted = None

    def close(self) -> None:
        if self._connection:
            self._connection.close()

    def _read_version(self) -> int | None:
        if self._connection:
            with contextlib.suppress(sqlite3.Error):  # it is locked
                return int(self._connection.execute("pragma data_version").fetchall()[0][0])
        return None
