"""`sqlite3`'s classes, made to open the overlay's copy of a database and to show a listener each statement.

SQLAlchemy, aiosqlite and peewee all connect through these.
"""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sqlite3
import weakref
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from sqlite3 import Connection as _Connection
from sqlite3 import Cursor as _Cursor
from sqlite3 import connect as _connect
from typing import Any, Self
from urllib.parse import parse_qs, quote, unquote, urlsplit

from harness.isolation import file_calls, paths
from harness.isolation.file_calls import Use
from harness.isolation.overlay import Overlay, delete

HEADER = b"SQLite format 3\0"
SIDE_FILES = ("-wal", "-journal", "-shm")
STORED_PRAGMAS = ("user_version", "application_id")  # they count as tables of one row

_POSITION_OF_FACTORY, _POSITION_OF_URI = 4, 6  # after the database
_TRIES_TO_COPY = 5
_NAMES_A_FILE = re.compile(
    r"""(\b(?:ATTACH(?:\s+DATABASE)?|VACUUM(?:\s+\w+)?\s+INTO)\s+)('(?:[^']|'')*'|"[^"]*"|\?|:\w+)""", re.I
)
_ON_ROWS = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_CREATING = (sqlite3.SQLITE_CREATE_TABLE, sqlite3.SQLITE_CREATE_VIEW, sqlite3.SQLITE_CREATE_VTABLE)
_DROPPING = (sqlite3.SQLITE_DROP_TABLE, sqlite3.SQLITE_DROP_VIEW, sqlite3.SQLITE_DROP_VTABLE)
_ON_A_TABLES_PART = (
    *(sqlite3.SQLITE_CREATE_INDEX, sqlite3.SQLITE_DROP_INDEX, sqlite3.SQLITE_ALTER_TABLE),
    *(sqlite3.SQLITE_CREATE_TRIGGER, sqlite3.SQLITE_DROP_TRIGGER),
)


@dataclass
class Tables:
    """Those that a statement uses, as SQLite tells while it prepares it."""

    read: set[str] = field(default_factory=set)
    written: set[str] = field(default_factory=set)
    created: set[str] = field(default_factory=set)  # unless they exist
    ends_a_transaction: bool = False


@dataclass
class Result:
    columns: list[str] | None = None
    rowcount: int = -1
    lastrowid: int | None = None
    error: sqlite3.Error | None = None
    rows: list[Any] | None = None  # if it is a list, a live cursor adds those that the app fetches
    is_whole: bool = False


@dataclass
class Statement:
    database: str
    sql: str
    parameters: Any
    tables: Tables
    result: Result


class Listener:
    """This one does nothing."""

    def connecting(self, database: str) -> None: ...

    def executed(self, statement: Statement) -> Result | None:
        """A result that the app is to get in place of the real one."""
        return None

    def ran_out(self, sql: str) -> None:
        """The app wants more rows than such a result has."""


listener = Listener()
on_unredirected: Callable[[str], None] = lambda path: None  # noqa: E731
connections: weakref.WeakSet[Connection] = weakref.WeakSet()
files: set[str] = set()  # of the databases that the app has opened


def install() -> None:
    for module in (sqlite3, sqlite3.dbapi2):
        vars(module).update(Connection=Connection, Cursor=Cursor, connect=connect)


@functools.wraps(_connect)
def connect(database: Any, *args: Any, **options: Any) -> Any:
    if len(args) > _POSITION_OF_FACTORY:
        at = _POSITION_OF_FACTORY
        args = (*args[:at], _derived(args[at], Connection), *args[at + 1 :])
    else:
        options["factory"] = _derived(options.get("factory", Connection), Connection)
    return _connect(database, *args, **options)


def opened(path: str, mode: str = "rwc") -> contextlib.closing[sqlite3.Connection]:
    """A connection of our own, which is neither redirected nor listened to."""
    return contextlib.closing(_Connection(f"{_uri(path)}?mode={mode}", 1, uri=True, isolation_level=None))


def _uri(path: str) -> str:
    return f"file:{quote(os.fsencode(path.replace(os.sep, '/')))}"


def file_of(name: str, *, is_uri: bool) -> str | None:
    """None for a database in memory."""
    if is_uri and name.startswith("file:"):
        parts = urlsplit(name)
        options = parse_qs(parts.query)
        if "memory" in options.get("mode", ()) or "memdb" in options.get("vfs", ()):
            return None
        name = unquote(re.sub(r"^/(?=\w:)", "", parts.path) if os.name == "nt" else parts.path)
    return None if name in ("", ":memory:") else name


def private_copy(overlay: Overlay, path: str) -> str:
    """With its journal, which may hold the latest rows. The copy is made anew if a writer got in between."""
    if overlay.status(path) is None:
        with contextlib.suppress(OSError):  # SQLite says itself that it cannot open the file
            overlay.to_write(path)
    parts = [path, *(path + ending for ending in SIDE_FILES[:2])]
    for tries_left in reversed(range(0 if overlay.locate(path) != path else _TRIES_TO_COPY)):
        before = _versions(parts)
        copies = list(map(overlay.copy, parts))
        if _versions(parts) == before or not tries_left:
            break
        for copy in copies:
            delete(copy)
    return overlay.own(path)


def _versions(parts: list[str]) -> list[tuple[int, int] | None]:
    return [found and (found.st_size, found.st_mtime_ns) for found in map(paths.status, parts)]


def _redirected(given: Any, *, is_uri: bool) -> tuple[str | None, Any]:
    """The file that the app means, and the name to give SQLite."""
    name = os.fsdecode(given)
    if (file := file_of(name, is_uri=is_uri)) is None:
        return None, given
    file_calls.tell(path := file_calls.resolve(file), Use.DATABASE)
    files.add(path)
    if file_calls.overlay is None or file_calls.overlay.is_direct(path):
        return path, given
    copy = private_copy(file_calls.overlay, path)
    return path, copy if file == name else f"{_uri(copy)}?{urlsplit(name).query}"


@functools.cache
def _derived(factory: Any, ours: type) -> Any:
    """A class that was defined before ours were installed still has Python's own as its base."""
    if factory is ours.__base__:
        return ours
    if isinstance(factory, type) and not issubclass(factory, ours):
        return type(factory.__name__, (factory, ours), {})
    return factory


class Connection(_Connection):
    __module__ = "sqlite3"

    def __init__(self, database: Any, *args: Any, **options: Any) -> None:
        self._is_uri = bool(args[_POSITION_OF_URI] if len(args) > _POSITION_OF_URI else options.get("uri"))
        self.database, name = _redirected(database, is_uri=self._is_uri or _is_uri_by_default(database))
        self._tables: dict[str, Tables] = {}  # by SQL, since a cached statement is not prepared again
        self._preparing = Tables()
        self._uncommitted: set[str] = set()
        if self.database:
            listener.connecting(self.database)
        super().__init__(name, *args, **options)
        connections.add(self)
        Connection.set_authorizer(self, None)

    def cursor(self, factory: Any = _Cursor) -> Any:
        return super().cursor(_derived(factory, Cursor))

    def execute(self, sql: str, parameters: Any = (), /) -> Any:
        return Connection.cursor(self).execute(sql, parameters)

    def executemany(self, sql: str, parameters: Any, /) -> Any:
        return Connection.cursor(self).executemany(sql, parameters)

    def executescript(self, script: str, /) -> Any:
        return Connection.cursor(self).executescript(script)

    def commit(self) -> None:
        super().commit()
        self._ended("COMMIT")

    def rollback(self) -> None:
        super().rollback()
        self._ended("ROLLBACK")

    def __exit__(self, kind: Any, *error: Any) -> Any:
        super().__exit__(kind, *error)
        self._ended("ROLLBACK" if kind else "COMMIT")
        return False

    def set_authorizer(self, authorizer_callback: Any) -> None:
        self._apps_authorizer = authorizer_callback
        authorize: Any = weakref.WeakMethod(self._authorize)  # so that it still closes when the app drops it
        super().set_authorizer(lambda *what: authorize()(*what))

    def close(self) -> None:
        super().close()
        connections.discard(self)

    def _ended(self, sql: str) -> None:
        if self._uncommitted:
            self._heard(sql, (), Tables(ends_a_transaction=True), Result())

    def _heard(self, sql: str, parameters: Any, tables: Tables, result: Result) -> Result | None:
        if tables.ends_a_transaction:
            tables = Tables(tables.read, tables.written | self._uncommitted, tables.created)
        self._uncommitted = self._uncommitted | tables.written if self.in_transaction else set()
        if self.database is None:
            return None
        return listener.executed(Statement(self.database, sql, parameters, tables, result))

    def _authorize(self, action: int, first: Any, second: Any, schema: str | None, trigger: Any) -> Any:
        tables = self._preparing
        name = second if action in _ON_A_TABLES_PART else first
        name = (name if schema in (None, "main") else f"{schema}.{name}") or ""
        if action == sqlite3.SQLITE_ATTACH and not _stays_inside(first):
            on_unredirected(first or "a database that an expression names")
        if action in (sqlite3.SQLITE_TRANSACTION, sqlite3.SQLITE_SAVEPOINT):
            tables.ends_a_transaction |= first != "BEGIN"
        elif action == sqlite3.SQLITE_PRAGMA and first.lower() in STORED_PRAGMAS:
            (tables.read if second is None else tables.written).add(f"pragma {first.lower()}")
        elif schema == "temp" or name.rpartition(".")[2].startswith("sqlite_"):
            pass
        elif action == sqlite3.SQLITE_READ:
            tables.read.add(name.lower())
        elif action in _CREATING:
            tables.created.add(name.lower())
        elif action in (*_ON_ROWS, *_DROPPING, *_ON_A_TABLES_PART):
            tables.written.add(name.lower())
        if self._apps_authorizer is None:
            return sqlite3.SQLITE_OK
        return self._apps_authorizer(action, first, second, schema, trigger)

    def _with_files_redirected(self, sql: str, parameters: Any) -> tuple[str, Any]:
        """`ATTACH` and `VACUUM INTO` open a file of their own."""

        def place(name: Any) -> str:
            return os.fsdecode(_redirected(name, is_uri=self._is_uri or _is_uri_by_default(name))[1])

        def rewritten(found: re.Match[str]) -> str:
            nonlocal parameters
            lead, name = found.groups()
            if sql.count("'", 0, found.start()) % 2:  # within a text
                return found[0]
            if name == "?" and parameters:
                parameters = [place(parameters[0]), *parameters[1:]]
            elif isinstance(parameters, Mapping) and name[1:] in parameters:
                parameters = {**parameters, name[1:]: place(parameters[name[1:]])}
            elif name[0] in "'\"":
                return lead + "'" + place(name[1:-1].replace("''", "'")).replace("'", "''") + "'"
            return found[0]

        return _NAMES_A_FILE.sub(rewritten, sql), parameters


def _is_uri_by_default(name: Any) -> bool:
    if not os.fsdecode(name).startswith("file:"):
        return False
    with contextlib.closing(_Connection(":memory:")) as connection:
        return ("USE_URI",) in connection.execute("pragma compile_options").fetchall()


def _stays_inside(name: str | None) -> bool:
    """SQLite does not tell a name that is given as a parameter; that one is redirected by now."""
    file = name and file_of(name, is_uri=True)
    return not file or file_calls.overlay is None or file_calls.overlay.is_direct(os.path.abspath(file))


class Cursor(_Cursor):
    __module__ = "sqlite3"

    row_factory: Any
    _result = Result()
    _sql = ""
    _served: int | None = None  # how many rows the app has had, if the result is the listener's

    def execute(self, sql: str, parameters: Any = (), /) -> Self:
        return self._run(super().execute, sql, parameters)

    def executemany(self, sql: str, parameters: Iterable[Any], /) -> Self:
        return self._run(super().executemany, sql, list(parameters))

    def executescript(self, script: str, /) -> Self:
        execute = super().executescript
        return self._run(lambda sql, _: execute(sql), script, ())

    def fetchall(self) -> list[Any]:
        return self._fetch(None)

    def fetchmany(self, size: int | None = None) -> list[Any]:
        return self._fetch(self.arraysize if size is None else size)

    def fetchone(self) -> Any:
        return next(iter(self._fetch(1)), None)

    def __next__(self) -> Any:
        return next(iter(self._fetch(1)))

    @property
    def description(self) -> Any:
        if self._served is None:
            return super().description
        return self._result.columns and tuple((name, *[None] * 6) for name in self._result.columns)

    @property
    def rowcount(self) -> int:
        return super().rowcount if self._served is None else self._result.rowcount

    @property
    def lastrowid(self) -> int | None:
        return super().lastrowid if self._served is None else self._result.lastrowid

    def _run(self, execute: Callable[[str, Any], Any], sql: str, parameters: Any) -> Self:
        connection = self.connection
        if not isinstance(connection, Connection) or not isinstance(sql, str):
            execute(sql, parameters)
            return self
        self._served, self._sql, result = None, sql, Result()
        if (tables := connection._tables.get(sql)) is None:
            tables = connection._tables[sql] = Tables()
        connection._preparing = tables
        try:
            execute(*connection._with_files_redirected(sql, parameters))
            result.columns = self.description and [column[0] for column in self.description]
            result.rowcount, result.lastrowid = self.rowcount, self.lastrowid
        except sqlite3.ProgrammingError:  # a closed connection, or one of another thread
            raise
        except sqlite3.Error as error:
            result.error = error
        finally:
            connection._preparing = Tables()
        served = connection._heard(sql, parameters, tables, result)
        self._result, self._served = (served, 0) if served else (result, None)
        if self._result.error:
            raise self._result.error
        return self

    def _fetch(self, count: int | None) -> list[Any]:
        result, make_row = self._result, self.row_factory
        described: Any = self
        if self._served is not None:
            rows = (result.rows or [])[self._served : None if count is None else self._served + count]
            self._served += len(rows)
            if len(rows) != count and result.columns and not result.is_whole:
                listener.ran_out(self._sql)
            if make_row is sqlite3.Row and rows:  # it takes its names from a real statement
                names = ", ".join(f"null as {quoted(name)}" for name in result.columns or ())
                described = _Cursor(self.connection).execute(f"select {names}")
        else:
            self.row_factory = None
            try:
                rows = super().fetchall() if count is None else super().fetchmany(count)
            finally:
                self.row_factory = make_row
            if result.rows is not None:
                result.rows += rows
                result.is_whole, result.rowcount = len(rows) != count, self.rowcount
        return rows if make_row is None else [make_row(described, row) for row in rows]


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
