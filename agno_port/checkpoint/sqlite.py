"""A saver in one SQLite file, which processes on one machine can share."""

from __future__ import annotations

import os
import re
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self, Unpack

from agno_port.checkpoint.log.backend import Backend, Change, Entry, Extent
from agno_port.checkpoint.log.saver import LogSaver, Options
from agno_port.checkpoint.names import decoded, encoded
from agno_port.errors import StorageError

_BUSY_SECONDS = 60
# A thread and a namespace are named once, in `logs`, because they can be longer than a step's record.
_TABLES = (
    "CREATE TABLE IF NOT EXISTS agno_port_threads "
    "(thread TEXT PRIMARY KEY, stamp TEXT NOT NULL) WITHOUT ROWID",
    "CREATE TABLE IF NOT EXISTS agno_port_leases "
    "(thread TEXT PRIMARY KEY, writer TEXT, until REAL) WITHOUT ROWID",
    "CREATE TABLE IF NOT EXISTS agno_port_logs "
    "(log INTEGER PRIMARY KEY, thread TEXT NOT NULL, namespace TEXT NOT NULL, UNIQUE (thread, namespace))",
    "CREATE TABLE IF NOT EXISTS agno_port_checkpoints "
    "(log INTEGER, number INTEGER, id TEXT, data BLOB, UNIQUE (log, number), UNIQUE (log, id))",
    "CREATE TABLE IF NOT EXISTS agno_port_notes (log INTEGER, number INTEGER, data BLOB)",
    "CREATE INDEX IF NOT EXISTS agno_port_notes_by_number ON agno_port_notes (log, number)",
)
_IN_LOG = "log = (SELECT log FROM agno_port_logs WHERE thread = :thread AND namespace = :namespace)"
_IN_RANGE = f"{_IN_LOG} AND number >= :start AND number < :stop"
_STAMP = "SELECT stamp FROM agno_port_threads WHERE thread = :thread"
_ANOTHERS_LEASE = (
    "SELECT 1 FROM agno_port_leases WHERE thread = :thread AND writer != :writer AND until > :now"
)
_FIRST_STAMP = (
    f"INSERT OR IGNORE INTO agno_port_threads SELECT :thread, :stamp WHERE NOT EXISTS ({_ANOTHERS_LEASE})"
)
_NEXT_STAMP = (
    "UPDATE agno_port_threads SET stamp = :stamp "
    f"WHERE thread = :thread AND stamp = :expected AND NOT EXISTS ({_ANOTHERS_LEASE})"
)


class SqliteSaver(LogSaver):
    """Give it a path, or a connection that was opened with `check_same_thread=False` and that stays yours."""

    def __init__(self, conn: str | os.PathLike[str] | sqlite3.Connection, **options: Unpack[Options]) -> None:
        super().__init__(lambda: SqliteBackend(conn), **options)


class _Cursor(sqlite3.Cursor):
    def execute(self, sql: str, values: Any = (), /) -> Self:
        try:
            return super().execute(sql, values)
        except UnicodeEncodeError:
            is_named = isinstance(values, dict)
            bound = [_bindable(value) for value in (values.values() if is_named else values)]
            return super().execute(sql, dict(zip(values, bound, strict=True)) if is_named else bound)


class SqliteBackend(Backend):
    def __init__(self, target: str | os.PathLike[str] | sqlite3.Connection) -> None:
        self._lock = threading.Lock()
        self._is_ours = not isinstance(target, sqlite3.Connection)
        self._name = "The SQLite database" if isinstance(target, sqlite3.Connection) else os.fspath(target)
        with self._explained():
            self._connection = target if isinstance(target, sqlite3.Connection) else _connect(target)
        with self._transaction("DEFERRED") as database:
            is_set_up = database.execute(
                "SELECT 1 FROM sqlite_master WHERE name = 'agno_port_notes_by_number'"
            ).fetchall()
        if not is_set_up:
            with self._transaction() as database:
                for statement in _TABLES:
                    database.execute(statement)

    def extent(self, thread: str, namespace: str) -> Extent:
        first, last = (
            f"SELECT {end}(number) FROM agno_port_checkpoints WHERE {_IN_LOG}" for end in ("min", "max")
        )
        query = f"SELECT ({_STAMP}), coalesce(({first}), 0), coalesce(({last}) + 1, 0)"
        return Extent(*self._rows(query, thread=thread, namespace=namespace)[0])

    def number_of(self, thread: str, namespace: str, checkpoint_id: str) -> int | None:
        query = f"SELECT number FROM agno_port_checkpoints WHERE {_IN_LOG} AND id = :id"
        return next(
            (row[0] for row in self._rows(query, thread=thread, namespace=namespace, id=checkpoint_id)), None
        )

    def checkpoints(self, thread: str, namespace: str, start: int, stop: int) -> dict[int, bytes]:
        query = f"SELECT number, data FROM agno_port_checkpoints WHERE {_IN_RANGE}"
        return dict(self._rows(query, thread=thread, namespace=namespace, start=start, stop=stop))

    def notes(self, thread: str, namespace: str, start: int, stop: int) -> list[tuple[int, bytes]]:
        query = f"SELECT number, data FROM agno_port_notes WHERE {_IN_RANGE}"
        return self._rows(query, thread=thread, namespace=namespace, start=start, stop=stop)

    def write(self, thread: str, change: Change) -> bool:
        with self._transaction() as database:
            names = {"thread": thread, "writer": change.writer, "now": time.time()}
            names |= {"expected": change.expected, "stamp": change.stamp}
            if not database.execute(_FIRST_STAMP if change.expected is None else _NEXT_STAMP, names).rowcount:
                return False
            if change.replaces_all:
                _delete(database, thread)
                database.execute("INSERT INTO agno_port_threads VALUES (:thread, :stamp)", names)
            logs = {
                name: _log_of(database, thread, name)
                for name in {entry.namespace for entry in change.entries}
            }
            for namespace, number, id, data in change.entries:
                if id is None:
                    database.execute(
                        "INSERT INTO agno_port_notes VALUES (?, ?, ?)", (logs[namespace], number, data)
                    )
                else:
                    row = (logs[namespace], number, id, data)
                    database.execute("INSERT INTO agno_port_checkpoints VALUES (?, ?, ?, ?)", row)
            return True

    def lease(self, thread: str, writer: str, seconds: float) -> bool:
        with self._transaction() as database:
            names = {"thread": thread, "writer": writer, "now": time.time(), "seconds": seconds}
            if database.execute(_ANOTHERS_LEASE, names).fetchall():
                return False
            database.execute(
                "REPLACE INTO agno_port_leases VALUES (:thread, :writer, :now + :seconds)", names
            )
            return True

    def release(self, thread: str, writer: str) -> None:
        with self._transaction() as database:
            database.execute("DELETE FROM agno_port_leases WHERE thread = ? AND writer = ?", (thread, writer))

    def threads(self) -> list[str]:
        return [_text(row[0]) for row in self._rows("SELECT thread FROM agno_port_threads")]

    def dump(self, thread: str) -> tuple[str | None, list[Entry]]:
        query = " UNION ALL ".join(
            f"SELECT namespace, number, {id}, data FROM agno_port_logs "
            f"JOIN {table} USING (log) WHERE thread = :thread"
            for table, id in (("agno_port_checkpoints", "id"), ("agno_port_notes", "NULL"))
        )
        with self._transaction("DEFERRED") as database:
            [(stamp,)] = database.execute(f"SELECT ({_STAMP})", {"thread": thread}).fetchall()
            rows = database.execute(query, {"thread": thread})
            return stamp, [Entry(_text(namespace), *rest) for namespace, *rest in rows]

    def delete(self, thread: str) -> None:
        with self._transaction() as database:
            _delete(database, thread)

    def close(self) -> None:
        if self._is_ours:
            with self._lock, self._explained():
                self._connection.close()

    def _rows(self, query: str, **names: object) -> list[Any]:
        with self._lock, self._explained():
            return self._cursor().execute(query, names).fetchall()

    def _cursor(self) -> sqlite3.Cursor:
        cursor = self._connection.cursor(_Cursor)
        cursor.row_factory = None  # the caller's connection may have one
        return cursor

    @contextmanager
    def _transaction(self, kind: str = "IMMEDIATE") -> Iterator[sqlite3.Cursor]:
        """An immediate one waits for other writers at its start, where waiting cannot deadlock."""
        with self._lock, self._explained():
            cursor = self._cursor()
            cursor.execute(f"BEGIN {kind}")
            try:
                yield cursor
                cursor.execute("COMMIT")
            finally:
                if self._connection.in_transaction:
                    cursor.execute("ROLLBACK")

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            hint = " Open the connection with check_same_thread=False." if "same thread" in str(error) else ""
            raise StorageError(f"{self._name} cannot be used: {error}{hint}") from error


def _connect(path: str | os.PathLike[str]) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False, isolation_level=None)
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            connection.execute("PRAGMA synchronous = FULL")  # some builds default to less under WAL
            return connection
        except sqlite3.Error as error:
            # SQLite does not wait here when several processes open a new file at once.
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
                connection.close()
                raise
            time.sleep(0.01)


def _bindable(value: object) -> object:
    """A name with half a surrogate pair is not text to SQLite, so it is kept as bytes."""
    return encoded(value) if isinstance(value, str) and re.search("[\ud800-\udfff]", value) else value


def _text(name: str | bytes) -> str:
    return decoded(name) if isinstance(name, bytes) else name


def _log_of(database: sqlite3.Cursor, thread: str, namespace: str) -> int:
    names = (thread, namespace)
    rows = database.execute(
        "SELECT log FROM agno_port_logs WHERE thread = ? AND namespace = ?", names
    ).fetchall()
    if rows:
        return int(rows[0][0])
    return database.execute("INSERT INTO agno_port_logs VALUES (NULL, ?, ?)", names).lastrowid or 0


def _delete(database: sqlite3.Cursor, thread: str) -> None:
    for table in ("agno_port_checkpoints", "agno_port_notes"):
        database.execute(
            f"DELETE FROM {table} WHERE log IN (SELECT log FROM agno_port_logs WHERE thread = ?)", (thread,)
        )
    for table in ("agno_port_logs", "agno_port_threads"):
        database.execute(f"DELETE FROM {table} WHERE thread = ?", (thread,))
