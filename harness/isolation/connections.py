"""`sqlite3`'s classes, made to open the overlay's copy of a database and to show a listener each statement.

Each statement runs for real. While SQLite prepares it, an authorizer callback learns which tables it reads
and writes. The listener is then shown the statement with its result, and may give another result, which the
cursor serves in place of the real rows.

A timed round must not pay for that. After `repeat`, there is no authorizer, no lock and no listener, and a
lookup gives the results to serve. No statement is searched for file names, so SQLite may attach nothing.

SQLAlchemy, aiosqlite and peewee all connect through these. Apps subclass them, so all that they add to an
instance is under one name, `_agno_port`.
"""

from __future__ import annotations

import contextlib
import copy
import functools
import itertools
import re
import sqlite3
import threading
import weakref
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from sqlite3 import Connection as _Connection
from sqlite3 import Cursor as _Cursor
from sqlite3 import connect as _connect
from typing import Any, Self

from harness.isolation import databases, overhead
from harness.isolation.databases import quoted
from harness.patching.registry import on_undo, patch

INSERT_WITHOUT_COLUMNS = re.compile(r"\binto\s+([^\s(]+)\s+(?=values\s*\()", re.I)

_STORED_PRAGMAS = ("user_version", "application_id")  # they count as tables of one row
_POSITION_OF_FACTORY, _POSITION_OF_URI = 4, 6  # after the database
_ON_ROWS = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_CREATING = (sqlite3.SQLITE_CREATE_TABLE, sqlite3.SQLITE_CREATE_VIEW, sqlite3.SQLITE_CREATE_VTABLE)
_DROPPING = (sqlite3.SQLITE_DROP_TABLE, sqlite3.SQLITE_DROP_VIEW, sqlite3.SQLITE_DROP_VTABLE)
_ON_A_TABLES_PART = (
    *(sqlite3.SQLITE_CREATE_INDEX, sqlite3.SQLITE_DROP_INDEX, sqlite3.SQLITE_ALTER_TABLE),
    *(sqlite3.SQLITE_CREATE_TRIGGER, sqlite3.SQLITE_DROP_TRIGGER),
)


@dataclass
class TablesUsed:
    """The tables that a statement uses, as SQLite tells while it prepares it."""

    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    created: set[str] = field(default_factory=set)  # unless they exist
    ends_a_transaction: bool = False
    columns: list[str] | None = None  # of the table, for an `INSERT` that does not name them


@dataclass
class StatementResult:
    """What a cursor shows after a statement."""

    columns: list[str] | None = None
    rowcount: int = -1
    lastrowid: int | None = None
    error: sqlite3.Error | None = None
    rows: list[Any] | None = None  # if it is a list, a live cursor adds those that the app fetches
    is_whole: bool = False
    needs_a_write: bool = False  # it wrote in the live run, and finds nothing to change in the copy


@dataclass
class Statement:
    """A statement that has just run."""

    database: str
    sql: str
    parameters: Any
    tables: TablesUsed
    result: StatementResult
    is_in_transaction: bool = False


# From the database, the SQL and the parameters to the result to serve.
Results = Callable[[str, str, Any], StatementResult | None]


class StatementListener:
    """Told of each connection and statement. This one does nothing."""

    def connecting(self, database: str) -> None: ...

    def executed(self, statement: Statement) -> StatementResult | None:
        """A result that the app is to get in place of the real one."""
        return None

    def ran_out(self, sql: str) -> None:
        """The app wants more rows than such a result has."""


_listener = StatementListener()
_on_unredirected: Callable[[str], None] = lambda path: None  # noqa: E731
open_connections: weakref.WeakKeyDictionary[Connection, str] = (
    weakref.WeakKeyDictionary()
)  # each with its file

_repeated: Results | None = None
_has_attached = False

_END = object()
_UNWATCHED_LOCK = threading.RLock()  # for connections that are older than our classes
_preparing = threading.local()  # threads may share a connection


def install(
    *, report_to: StatementListener | None = None, on_unredirected: Callable[[str], None] | None = None
) -> None:
    """Put our classes into `sqlite3`. An argument that is left out changes nothing.

    `on_unredirected` is told of a database that a statement attaches and that could not be redirected.
    """
    on_undo(functools.partial(_set_listeners, _listener, _on_unredirected))
    _set_listeners(report_to or _listener, on_unredirected or _on_unredirected)
    for module in (sqlite3, sqlite3.dbapi2):
        for name, value in (("Connection", Connection), ("Cursor", Cursor), ("connect", connect)):
            patch(module, name, value)


def repeat(results: Results | None) -> None:
    """Serve `results` in place of the listener's, until it is None. Not for an app that attaches files."""
    global _repeated
    _repeated = None if _has_attached else results


def is_repeating() -> bool:
    return _repeated is not None


def is_in_memory(connection: object) -> bool:
    if not isinstance(connection, _Connection):
        return False
    if isinstance(connection, Connection):
        return connection._agno_port.database is None
    with contextlib.suppress(sqlite3.Error):  # it is closed, or another thread's
        return not any(file for *_, file in connection.execute("pragma database_list"))
    return False


def file_of(connection: object) -> str | None:
    return connection._agno_port.database if isinstance(connection, Connection) else None


def _set_listeners(listener: StatementListener, on_unredirected: Callable[[str], None]) -> None:
    global _listener, _on_unredirected
    _listener, _on_unredirected = listener, on_unredirected


@functools.wraps(_connect)
def connect(database: Any, *args: Any, **options: Any) -> Any:
    if len(args) > _POSITION_OF_FACTORY:
        at = _POSITION_OF_FACTORY
        args = (*args[:at], _derived(args[at], Connection), *args[at + 1 :])
    else:
        options["factory"] = _derived(options.get("factory", Connection), Connection)
    return _connect(database, *args, **options)


@functools.cache
def _derived(factory: Any, watched: type) -> Any:
    """A class that was defined before ours were installed still has Python's own as its base."""
    if factory is watched.__base__:
        return watched
    if isinstance(factory, type) and not issubclass(factory, watched):
        return type(factory.__name__, (factory, watched), {})
    return factory


class _ConnectionState:
    """What is kept of one connection. It has no reference to it, so that dropping it still closes it."""

    def __init__(self, database: str | None, is_uri: bool) -> None:
        self.database, self.is_uri = database, is_uri
        self.tables: dict[str, TablesUsed] = {}  # by SQL, since a cached statement is not prepared again
        self.uncommitted: set[str] = set()
        # SQLite calls `authorize` with its own lock held, and that call needs Python's. A second thread that
        # held Python's lock and wanted SQLite's would hang both, so it waits here instead.
        self.lock = threading.RLock()
        self.apps_authorizer: Any = None
        self.apps_tracer: Any = None
        self.most_attached: int | None = None  # the app's own limit, while ours is 0 and we do not listen

    def listen(self, connection: Connection) -> None:
        _Connection.set_authorizer(connection, self.authorize)
        if self.most_attached is not None:
            _Connection.setlimit(connection, sqlite3.SQLITE_LIMIT_ATTACHED, self.most_attached)
            self.most_attached = None

    def stop_listening(self, connection: Connection) -> None:
        with self.lock:
            if self.most_attached is None:
                limit = connection.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
                _Connection.set_authorizer(connection, self.apps_authorizer)
                self.most_attached, self.uncommitted = limit, set()

    def ended(self, connection: Connection, sql: str) -> None:
        if self.uncommitted:
            with overhead.counting:
                self.report(connection, sql, (), TablesUsed(ends_a_transaction=True), StatementResult())

    def report(
        self, connection: Connection, sql: str, parameters: Any, tables: TablesUsed, result: StatementResult
    ) -> StatementResult | None:
        if tables.ends_a_transaction:
            tables = TablesUsed(tables.read, tables.written | self.uncommitted, tables.created)
        self.uncommitted = self.uncommitted | tables.written if connection.in_transaction else set()
        if self.database is None:
            return None
        if tables.written and tables.columns is None:
            tables.columns = self._unnamed_columns(connection, sql)
        return _listener.executed(
            Statement(self.database, sql, parameters, tables, result, connection.in_transaction)
        )

    def _unnamed_columns(self, connection: Connection, sql: str) -> list[str]:
        if found := INSERT_WITHOUT_COLUMNS.search(sql):
            with contextlib.suppress(sqlite3.Error), contextlib.ExitStack() as stack:
                if self.apps_tracer:
                    _Connection.set_trace_callback(connection, None)
                    stack.callback(_Connection.set_trace_callback, connection, self.apps_tracer)
                described = _Cursor(connection).execute(f"select * from {found[1]} limit 0").description
                return [column[0] for column in described]
        return []

    @overhead.counted
    def authorize(self, action: int, first: Any, second: Any, schema: str | None, trigger: Any) -> Any:
        global _has_attached
        _has_attached |= action == sqlite3.SQLITE_ATTACH  # as `VACUUM` does too
        tables = getattr(_preparing, "tables", None) or TablesUsed()
        name = second if action in _ON_A_TABLES_PART else first
        name = (name if schema in (None, "main") else f"{schema}.{name}") or ""
        if action == sqlite3.SQLITE_ATTACH and not databases.stays_inside(first):
            _on_unredirected(first or "a database that an expression names")
        if action in (sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT):
            tables.ends_a_transaction |= first != "BEGIN"
        elif action == sqlite3.SQLITE_PRAGMA and first.lower() in _STORED_PRAGMAS:
            (tables.read if second is None else tables.written).add(f"pragma {first.lower()}")
        elif schema == "temp" or name.rpartition(".")[2].startswith("sqlite_"):
            pass
        elif action == sqlite3.SQLITE_READ:
            tables.read.add(name.lower())
        elif action in _CREATING:
            tables.created.add(name.lower())
        elif action in (*_ON_ROWS, *_DROPPING, *_ON_A_TABLES_PART):
            tables.written.add(name.lower())
        if self.apps_authorizer is None:
            return sqlite3.SQLITE_OK
        with overhead.not_counting:
            return self.apps_authorizer(action, first, second, schema, trigger)


class Connection(_Connection):
    """Opens the overlay's copy of its database, and reports the end of each transaction."""

    __module__ = "sqlite3"

    def __init__(self, database: Any, *args: Any, **options: Any) -> None:
        is_uri = bool(args[_POSITION_OF_URI] if len(args) > _POSITION_OF_URI else options.get("uri"))
        path, name = databases.redirected(database, is_uri=is_uri)
        self._agno_port = _ConnectionState(path, is_uri)
        if path and not _repeated:
            with overhead.counting:
                _listener.connecting(path)
        super().__init__(name, *args, **options)
        if _repeated:
            self._agno_port.most_attached = self.setlimit(sqlite3.SQLITE_LIMIT_ATTACHED, 0)
        else:
            self._agno_port.listen(self)
        if path:
            open_connections[self] = path

    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(_derived(factory, Cursor))

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        if not _repeated:
            return Connection.cursor(self).execute(sql, parameters)
        cursor = _Connection.cursor(self, _PlainCursor)
        _repeat(cursor, _Cursor.execute.__get__(cursor), sql, parameters)
        return cursor

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        return Connection.cursor(self).executemany(sql, parameters)

    def executescript(self, script: str, /) -> Any:
        return Connection.cursor(self).executescript(script)

    def commit(self) -> None:
        with self._agno_port.lock:
            super().commit()
            self._agno_port.ended(self, "COMMIT")

    def rollback(self) -> None:
        with self._agno_port.lock:
            super().rollback()
            self._agno_port.ended(self, "ROLLBACK")

    def __exit__(self, kind: Any, *error: Any) -> Any:
        with self._agno_port.lock:
            super().__exit__(kind, *error)
            self._agno_port.ended(self, "ROLLBACK" if kind else "COMMIT")
        return False

    def set_authorizer(self, authorizer_callback: Any) -> None:
        self._agno_port.apps_authorizer = authorizer_callback
        if self._agno_port.most_attached is None:
            self._agno_port.listen(self)  # which has cached statements prepared again
        else:
            super().set_authorizer(authorizer_callback)

    def setlimit(self, category: int, limit: int, /) -> int:
        state = self._agno_port
        if category != sqlite3.SQLITE_LIMIT_ATTACHED or state.most_attached is None:
            return super().setlimit(category, limit)
        before, state.most_attached = state.most_attached, limit if limit >= 0 else state.most_attached
        return before

    def set_trace_callback(self, trace_callback: Any) -> None:
        self._agno_port.apps_tracer = trace_callback
        super().set_trace_callback(trace_callback)

    def close(self) -> None:
        super().close()
        open_connections.pop(self, None)


@dataclass
class _CursorState:
    """A cursor's latest statement."""

    sql: str = ""
    result: StatementResult = field(default_factory=StatementResult)
    served: Iterator[Any] | None = None  # the rows still to come, if the result is the listener's
    is_watched: bool = False  # whether the listener gives the rows, or wants them
    is_described: bool = False  # whether the real statement has those of the served result


class Cursor(_Cursor):
    """Reports each statement, and serves the listener's result if it gives one."""

    __module__ = "sqlite3"

    row_factory: Any
    _agno_port = _CursorState()

    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        (_repeat if _repeated else _run)(self, super().execute, sql, parameters)
        return self

    def executemany(self, sql: str, parameters: Iterable[Any], /) -> Self:
        execute, taken = super().executemany, list[Any]()
        if _repeated:
            _repeat(self, execute, sql, parameters)
            return self

        def rows() -> Iterator[Any]:
            given = iter(parameters)  # a generator may read the table, or fill the same row again
            while (row := _next_unlocked(given, _lock_of(self))) is not _END:
                taken.append(copy.copy(row) if isinstance(row, list | dict) else row)
                yield row

        if isinstance(parameters, list | tuple):
            _run(self, execute, sql, list(parameters))
        else:
            _run(self, lambda sql, _: execute(sql, rows()), sql, taken)
        return self

    def executescript(self, script: str, /) -> Self:
        execute = super().executescript
        (_repeat if _repeated else _run)(self, lambda sql, _: execute(sql), script, ())
        return self

    # A row takes less time than counting would, so these go straight to SQLite whenever they can.

    def fetchall(self) -> list[Any]:
        with _lock_of(self):
            return _fetch(self, None) if self._agno_port.is_watched else _Cursor.fetchall(self)

    def fetchmany(self, size: int | None = None) -> list[Any]:
        size = self.arraysize if size is None else size
        with _lock_of(self):
            return _fetch(self, size) if self._agno_port.is_watched else _Cursor.fetchmany(self, size)

    def fetchone(self) -> Any:
        if (latest := self._agno_port).served and latest.is_described and (row := next(latest.served, None)):
            return row if self.row_factory is None else self.row_factory(self, row)
        with _lock_of(self):
            return next(iter(_fetch(self, 1)), None) if self._agno_port.is_watched else _Cursor.fetchone(self)

    def __next__(self) -> Any:
        if (latest := self._agno_port).served and latest.is_described and (row := next(latest.served, None)):
            return row if self.row_factory is None else self.row_factory(self, row)
        with _lock_of(self):
            return next(iter(_fetch(self, 1))) if self._agno_port.is_watched else _Cursor.__next__(self)

    @property
    def description(self) -> Any:
        if self._agno_port.served is None:
            return super().description
        columns = self._agno_port.result.columns
        return columns and tuple((name, *[None] * 6) for name in columns)

    @property
    def rowcount(self) -> int:
        return super().rowcount if self._agno_port.served is None else self._agno_port.result.rowcount

    @property
    def lastrowid(self) -> int | None:
        return super().lastrowid if self._agno_port.served is None else self._agno_port.result.lastrowid


class _PlainCursor(Cursor):
    """What a `Cursor` turns into while it has SQLite's own rows in a timed round. A row runs no Python."""

    __module__ = "sqlite3"

    __next__, fetchone = _Cursor.__next__, _Cursor.fetchone
    fetchmany, fetchall = _Cursor.fetchmany, _Cursor.fetchall
    description, rowcount, lastrowid = _Cursor.description, _Cursor.rowcount, _Cursor.lastrowid


def _lock_of(cursor: Cursor) -> Any:
    connection = cursor.connection
    return connection._agno_port.lock if isinstance(connection, Connection) else _UNWATCHED_LOCK


def _next_unlocked(rows: Iterator[Any], lock: Any) -> Any:
    """The next row may come from a thread that uses the same connection."""
    lock.release()
    try:
        return next(rows, _END)
    finally:
        lock.acquire()


def _begin(cursor: Cursor, state: _CursorState) -> None:
    if type(cursor) is _PlainCursor:
        cursor.__class__ = Cursor  # type: ignore[assignment]
    cursor._agno_port = state


def _repeat(cursor: Cursor, execute: Callable[[str, Any], Any], sql: str, parameters: Any) -> None:
    connection = cursor.connection
    if not (_repeated and isinstance(connection, Connection) and type(sql) is str):
        return _run(cursor, execute, sql, parameters)
    if (state := connection._agno_port).most_attached is None:
        state.stop_listening(connection)
    if state.database is None or (served := _repeated(state.database, sql, parameters)) is None:
        if type(cursor) is not _PlainCursor:
            cursor._agno_port = Cursor._agno_port
            if type(cursor) is Cursor:
                cursor.__class__ = _PlainCursor
        execute(sql, parameters)
        return None
    try:
        execute(sql, parameters)
        if served.needs_a_write:
            ((version,),) = _Cursor(connection).execute("pragma user_version")
            _Cursor(connection).execute(f"pragma user_version = {version}")
    except sqlite3.ProgrammingError:
        raise
    except sqlite3.Error:  # the recorded result stands
        pass
    _begin(cursor, _serving(cursor, sql, served))
    if served.error:
        raise copy.copy(served.error)
    return None


@overhead.counted
def _run(cursor: Cursor, execute: Callable[[str, Any], Any], sql: str, parameters: Any) -> None:
    with _lock_of(cursor):
        connection = cursor.connection
        if not isinstance(connection, Connection) or not isinstance(sql, str):
            with overhead.not_counting:
                execute(sql, parameters)
            return
        state, result = connection._agno_port, StatementResult()
        if state.most_attached is not None:
            state.listen(connection)
        _begin(cursor, _CursorState(sql, result))
        outer = getattr(_preparing, "tables", None)
        tables = _preparing.tables = state.tables.setdefault(sql, TablesUsed())
        try:
            redirected = databases.with_files_redirected(sql, parameters, is_uri=state.is_uri)
            with overhead.not_counting:
                execute(*redirected)
            result.columns = cursor.description and [column[0] for column in cursor.description]
            result.rowcount, result.lastrowid = cursor.rowcount, cursor.lastrowid
        except sqlite3.ProgrammingError:  # a closed connection, or one of another thread
            raise
        except sqlite3.Error as error:
            result.error = error
        finally:
            _preparing.tables = outer
        if served := state.report(connection, sql, parameters, tables, result):
            with overhead.not_counting:
                cursor._agno_port = _serving(cursor, sql, result := served)
        cursor._agno_port.is_watched = served is not None or result.rows is not None
        if result.error:
            raise result.error


def _serving(cursor: Cursor, sql: str, served: StatementResult) -> _CursorState:
    """SQLite still finds as many rows as are served, or the query would take less time than it did live."""
    rows, described = served.rows or (), _Cursor.description.__get__(cursor)
    if described and (count := len(rows) + served.is_whole):
        make_row, cursor.row_factory = cursor.row_factory, None
        with contextlib.suppress(Exception):  # even a converter's: the recorded result stands
            _Cursor.fetchmany(cursor, count)
        cursor.row_factory = make_row
    return _CursorState(sql, served, iter(rows), True, [one[0] for one in described or ()] == served.columns)


def _fetch(cursor: Cursor, count: int | None) -> list[Any]:
    latest, make_row = cursor._agno_port, cursor.row_factory
    result = latest.result
    described: Any = cursor
    if latest.served is not None:
        rows = list(itertools.islice(latest.served, None if count is None or count < 0 else count))
        if len(rows) != count and result.columns and not result.is_whole:
            _listener.ran_out(latest.sql)
        if make_row is sqlite3.Row and rows and not latest.is_described:  # it needs a real statement's names
            names = ", ".join(f"null as {quoted(name)}" for name in result.columns or ())
            described = _Cursor(cursor.connection).execute(f"select {names}")
    else:
        cursor.row_factory = None
        try:
            rows = _Cursor.fetchall(cursor) if count is None else _Cursor.fetchmany(cursor, count)
        finally:
            cursor.row_factory = make_row
        if result.rows is not None:
            result.rows += rows
            result.is_whole, result.rowcount = len(rows) != count, cursor.rowcount
    return rows if make_row is None else [make_row(described, row) for row in rows]
