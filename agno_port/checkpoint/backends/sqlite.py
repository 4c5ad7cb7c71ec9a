"""The log in the tables of an SQLite file. A change is one transaction.

A write first swaps the thread's stamp, in a statement that matches no row if the stamp is not the expected
one or another writer has a live lease. Only then are its checkpoints and pending writes inserted.

The file may be damaged, or hold LangGraph's tables too. So each cell's type is checked as it is read, and a
thread that seems empty is looked for among LangGraph's before a run may start it afresh.
"""

from __future__ import annotations

import os
import re
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from typing import Any, Self

from agno_port.checkpoint.backends.base import Backend, Change, Extent, LogEntry, not_imported
from agno_port.checkpoint.backends.common import decoded, encoded
from agno_port.errors import StorageError, UnreadableThreadError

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
_HAS_NO_RECORDS = (
    f"{_STAMP} AND NOT EXISTS "
    "(SELECT 1 FROM agno_port_logs JOIN agno_port_checkpoints USING (log) WHERE thread = :thread)"
)
_HAS_TABLE = "SELECT 1 FROM sqlite_master WHERE name = ?"
# The deleted threads that LangGraph's saver still has. It is made with the first of them.
_DELETED_TABLE = "CREATE TABLE IF NOT EXISTS agno_port_deleted (thread TEXT PRIMARY KEY) WITHOUT ROWID"


class _Cursor(sqlite3.Cursor):
    def execute(self, sql: str, values: Any = (), /) -> Self:
        try:
            return super().execute(sql, values)
        except UnicodeEncodeError:
            is_named = isinstance(values, dict)
            bound = [_bindable(value) for value in (values.values() if is_named else values)]
            return super().execute(sql, dict(zip(values, bound, strict=True)) if is_named else bound)


class SqliteBackend(Backend):
    """The `Backend` of a `SqliteSaver`."""

    def __init__(self, target: str | os.PathLike[str] | sqlite3.Connection) -> None:
        self._lock = threading.Lock()
        self._is_ours = not isinstance(target, sqlite3.Connection)
        self._name = "The SQLite database" if isinstance(target, sqlite3.Connection) else os.fspath(target)
        with self._explained():
            self._connection = target if isinstance(target, sqlite3.Connection) else _connect(target)
            # Any write may move a row, and leave a copy that outlasts the row's deletion.
            self._overwrites = self._cursor().execute("PRAGMA secure_delete").fetchall() == [(1,)]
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
        # Through the other index, since a damaged one may hide the newest checkpoints.
        newest = f"SELECT number FROM agno_port_checkpoints WHERE {_IN_LOG} ORDER BY id DESC LIMIT 1"
        query = (
            f"SELECT ({_STAMP}), coalesce(({first}), 0), coalesce(({last}) + 1, 0), coalesce(({newest}), -1)"
        )
        [row] = self._rows(query, (str | None, int, int, int), thread=thread, namespace=namespace)
        extent = Extent(*row[:3])
        if row[3] >= extent.stop or (extent.stamp is None and extent.stop):
            raise self._damaged()
        if not extent.stop:  # a run would start afresh, so make sure that it should
            with self._lock, self._explained():
                database = self._cursor()
                if extent.stamp is None and _is_langgraphs(database, thread):
                    raise not_imported(thread)
                if (
                    extent.stamp
                    and not namespace
                    and database.execute(_HAS_NO_RECORDS, {"thread": thread}).fetchall()
                ):
                    raise self._damaged()
        return extent

    def number_of(self, thread: str, namespace: str, checkpoint_id: str) -> int | None:
        query = f"SELECT number FROM agno_port_checkpoints WHERE {_IN_LOG} AND id = :id"
        rows = self._rows(query, (int,), thread=thread, namespace=namespace, id=checkpoint_id)
        return rows[0][0] if rows else None

    def checkpoints(self, thread: str, namespace: str, start: int, stop: int) -> dict[int, bytes]:
        query = f"SELECT number, data FROM agno_port_checkpoints WHERE {_IN_RANGE}"
        return dict(
            self._rows(query, (int, bytes), thread=thread, namespace=namespace, start=start, stop=stop)
        )

    def notes(self, thread: str, namespace: str, start: int, stop: int) -> list[tuple[int, bytes]]:
        query = f"SELECT number, data FROM agno_port_notes WHERE {_IN_RANGE}"
        return self._rows(query, (int, bytes), thread=thread, namespace=namespace, start=start, stop=stop)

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

    def is_leased(self, thread: str) -> bool:
        return bool(self._rows(_ANOTHERS_LEASE, (int,), thread=thread, writer="", now=time.time()))

    def threads(self) -> list[str]:
        rows = self._rows("SELECT thread FROM agno_port_threads", (str | bytes,))
        with self._explained():
            return [_text(name) for (name,) in rows]

    def dump(self, thread: str) -> tuple[str | None, list[LogEntry]]:
        query = " UNION ALL ".join(
            f"SELECT namespace, number, {id}, data FROM agno_port_logs "
            f"JOIN {table} USING (log) WHERE thread = :thread"
            for table, id in (("agno_port_checkpoints", "id"), ("agno_port_notes", "NULL"))
        )
        with self._transaction("DEFERRED") as database:
            names = {"thread": thread}
            [(stamp,)] = self._checked(database.execute(f"SELECT ({_STAMP})", names), (str | None,))
            rows = self._checked(database.execute(query, names), (str | bytes, int, str | None, bytes))
            return stamp, [LogEntry(_text(namespace), *rest) for namespace, *rest in rows]

    def delete(self, thread: str, expected: str | None = None) -> bool:
        with self._transaction() as database:
            names = {"thread": thread, "writer": "", "now": time.time(), "expected": expected, "stamp": ""}
            if expected is not None and not database.execute(_NEXT_STAMP, names).rowcount:
                return False
            if _is_langgraphs(database, thread):
                database.execute(_DELETED_TABLE)
                database.execute("INSERT INTO agno_port_deleted VALUES (?)", (thread,))
            _delete(database, thread)
            return True

    def erase_removed(self, *, is_thorough: bool) -> None:
        """Old pages stay in the write-ahead log until it is emptied, which any reader can hold up."""
        with self._lock, self._explained():
            database = self._cursor()
            if not is_thorough:
                with suppress(sqlite3.OperationalError), _setting(database, "busy_timeout", 0):
                    database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()
                return
            database.execute("VACUUM")  # free pages may hold what was deleted without secure_delete
            if database.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]:
                raise StorageError(
                    f"{self._name} still holds old records, because another connection is in a long "
                    "transaction. Repeat the call when that has ended."
                )

    def close(self) -> None:
        if self._is_ours:
            with self._lock, self._explained():
                self._connection.close()

    def _rows(self, query: str, types: tuple[Any, ...], **names: object) -> list[Any]:
        with self._lock, self._explained():
            return self._checked(self._cursor().execute(query, names), types)

    def _checked(self, cursor: sqlite3.Cursor, types: tuple[Any, ...]) -> list[Any]:
        """SQLite has no checksums, so a damaged cell may come back as any type."""
        rows = cursor.fetchall()
        if not all(all(map(isinstance, row, types)) for row in rows):
            raise self._damaged()
        return rows

    def _damaged(self) -> UnreadableThreadError:
        return UnreadableThreadError(f"{self._name} cannot be used: it is damaged")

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
                with nullcontext() if self._overwrites else _setting(cursor, "secure_delete", "ON"):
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
        except UnicodeDecodeError as error:  # a name, or SQLite's own message that quotes the schema
            raise self._damaged() from error


def _connect(path: str | os.PathLike[str]) -> sqlite3.Connection:
    connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, check_same_thread=False, isolation_level=None)
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            connection.execute("PRAGMA journal_mode = WAL").fetchall()
            connection.execute("PRAGMA synchronous = FULL")  # some builds default to less under WAL
            connection.execute("PRAGMA fullfsync = ON")  # on macOS, a plain fsync stops at the drive's cache
            connection.execute("PRAGMA secure_delete = ON").fetchall()
            return connection
        except (sqlite3.Error, UnicodeDecodeError) as error:
            # SQLite does not wait here when several processes open a new file at once.
            if getattr(error, "sqlite_errorcode", None) != sqlite3.SQLITE_BUSY or time.monotonic() > deadline:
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
    if rows and not isinstance(rows[0][0], int):
        raise sqlite3.DatabaseError("it is damaged")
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


def _is_langgraphs(database: sqlite3.Cursor, thread: str) -> bool:
    def has(query: str, *values: str) -> bool:
        return bool(database.execute(f"{query} LIMIT 1", values).fetchall())

    return (
        has(_HAS_TABLE, "checkpoints")
        and has("SELECT 1 FROM pragma_table_info('checkpoints') WHERE name = 'checkpoint_ns'")
        and has("SELECT 1 FROM checkpoints WHERE thread_id = ?", thread)
        and not (
            has(_HAS_TABLE, "agno_port_deleted")
            and has("SELECT 1 FROM agno_port_deleted WHERE thread = ?", thread)
        )
    )


@contextmanager
def _setting(database: sqlite3.Cursor, name: str, value: str | int) -> Iterator[None]:
    """For a while only, since the connection may be the caller's."""
    [(before,)] = database.execute(f"PRAGMA {name}").fetchall()
    database.execute(f"PRAGMA {name} = {value}").fetchall()
    try:
        yield
    finally:
        before = "FAST" if (name, before) == ("secure_delete", 2) else before  # a 2 would be taken for ON
        database.execute(f"PRAGMA {name} = {before}").fetchall()
