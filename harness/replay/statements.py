"""The SQLite seam: what a run wrote, and what a live run saw of tables that it changed.

A replay runs every statement, on its own copy of the database. That copy has the live run's changes
in it, and perhaps those of later runs, so two things are stored for a database that the run changed:

- each changed table's definition and highest row id as they were, to which the copy is taken back;
- each statement on those tables with its result, and no rows but those that the app fetched.

A replay gives a statement its recorded result as long as the app has written to those tables just
what it had written by then. Once it writes something else, it gets what its own copy holds.
"""

from __future__ import annotations

import contextlib
import copy
import json
import re
import sqlite3
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from harness import storage
from harness.isolation import connections, databases
from harness.isolation.connections import Result, Statement
from harness.isolation.databases import quoted
from harness.isolation.overlay import Overlay
from harness.replay.call_sites import Site
from harness.replay.file_states import LARGEST_TOTAL, Names
from harness.replay.player import Player
from harness.replay.recording import Call, Database, Query, Table
from harness.replay.sightings import Sightings
from harness.replay.tape import Tape
from harness.trace import Place, SqlWrite
from harness.values.freeze import freeze
from harness.values.frozen import Frozen
from harness.values.thaw import thaw

_DEFINITIONS = "select tbl_name, type, sql from sqlite_master where sql is not null order by rowid"


@dataclass
class _Event:
    statement: Statement
    inside: tuple[Call, ...]
    place: Place
    site: Site | None = None

    @property
    def is_replayed(self) -> bool:
        return all(call.runs_live for call in self.inside)


class Writes(connections.Listener):
    """Notes what a run writes."""

    def __init__(self, tape: Tape, names: Names) -> None:
        self._tape, self._names = tape, names
        self._events: list[_Event] = []
        self.is_noting = True

    def executed(self, statement: Statement) -> Result | None:
        if self.is_noting and (statement.tables.written or statement.tables.created):
            self._note(statement)
        return None

    def written(self, is_ignored: Callable[[str], bool]) -> Iterator[SqlWrite]:
        for event in self._events.copy():
            one, tables = event.statement, event.statement.tables
            is_a_write = (tables.written or tables.created) and not one.result.error
            if is_a_write and event.is_replayed and not is_ignored(one.database):
                name = self._names.stored(one.database)
                yield SqlWrite(name, one.sql, _frozen(one.parameters), event.place.task)

    def _note(self, statement: Statement) -> _Event:
        statement.parameters = copy.copy(statement.parameters)  # the app may fill the same list again
        self._events.append(event := _Event(statement, self._tape.open_calls(), self._tape.locate()))
        return event


class Queries(Writes):
    """In a live run, it also notes what the run sees."""

    def __init__(self, tape: Tape, names: Names) -> None:
        super().__init__(tape, names)
        self._at_first: dict[str, dict[str, Table]] = {}

    def connecting(self, database: str) -> None:
        if database not in self._at_first:
            self._at_first[database] = {}
            with contextlib.suppress(sqlite3.Error), databases.opened(database, "ro") as connection:
                self._at_first[database] = _tables_in(connection)

    def executed(self, statement: Statement) -> None:
        if statement.tables.read or statement.tables.written or statement.tables.created:
            statement.result.rows = []
            self._note(statement).site = self._tape.call_sites.here()

    def store(self, files: Sightings) -> list[Database]:
        """`files` has the room that is left, and is told of what does not fit."""
        by_database = defaultdict(list)
        for event in self._events.copy():
            by_database[event.statement.database].append(event)
        lasting = (path for path in by_database if not files.is_ignored(path))
        return [database for path in lasting if (database := self._database(path, by_database[path], files))]

    def _database(self, path: str, events: list[_Event], files: Sightings) -> Database | None:
        at_first = self._at_first.get(path, {})

        def changed_by(event: _Event) -> set[str]:
            return event.statement.tables.written | (event.statement.tables.created - at_first.keys())

        changed = set[str]().union(*map(changed_by, events))
        replayed = [event for event in events if event.is_replayed]
        used = [event for event in replayed if changed & (event.statement.tables.read | changed_by(event))]
        if not used:
            return None
        database = Database(
            self._names.stored(path), {name: at_first.get(name, Table()) for name in sorted(changed)}
        )
        skipped = set[str]().union(*(changed_by(event) for event in events if not event.is_replayed))
        # New tables need no results. A pragma or an attached database's table is never known to be new.
        if skipped or any(name in at_first or re.search(r"[ .]", name) for name in changed):
            queries = [_query(event, changed_by(event)) for event in used]
            if (size := len(json.dumps(storage.plain(queries)))) <= files.room:
                database.queries, files.room = queries, files.room - size
            else:
                files.leave_out(
                    database.path, f"its rows come to over {LARGEST_TOTAL >> 20} MiB", used[0].site
                )
        return database


class Answers(Writes):
    """In a replay, it gives recorded results."""

    def __init__(self, tape: Player, names: Names, recorded: list[Database]) -> None:
        super().__init__(tape, names)
        self._player = tape
        self._recorded = {names.path(database.path): database for database in recorded}
        self._lock = threading.Lock()
        self._scripts = {path: _Script(one.queries) for path, one in self._recorded.items() if one.queries}

    def take_back(self, overlay: Overlay) -> None:
        """Undo in the copy what can be undone without the rows: new tables, new columns and new rows."""
        for path, database in self._recorded.items():
            if overlay.status(path) and not overlay.is_direct(path):
                own = databases.private_copy(overlay, path)
                with contextlib.suppress(sqlite3.Error), databases.opened(own) as copied:
                    copied.execute("pragma synchronous = off")
                    _take_back(copied, database.tables)

    def bookmark(self) -> Callable[[], None]:
        """A function after which the results are given again as they are from now on."""
        saved = {path: script.copy() for path, script in self._scripts.items()}

        def rewind() -> None:
            self._scripts = {path: script.copy() for path, script in saved.items()}

        return rewind

    def executed(self, statement: Statement) -> Result | None:
        served = None
        if script := self._scripts.get(statement.database):
            with self._lock:
                query = script.answer(statement, self._tape.secrets.scrub)
            served = _result(query) if query else None
            statement.result = served or statement.result
        super().executed(statement)
        return served

    def ran_out(self, sql: str) -> None:
        self._player.misses(f"the live run fetched fewer rows of: {sql}")


class _Script:
    """A database's recorded statements, and how far a replay has got with them."""

    def __init__(self, queries: list[Query]) -> None:
        self._queries = queries
        self._waiting: dict[str, deque[int]] = {}
        for position, query in enumerate(queries):
            self._waiting.setdefault(_key(query.sql, query.parameters), deque()).append(position)
        self._unmade_writes = {position: None for position, query in enumerate(queries) if query.writes}
        self._strayed: set[str] = set()  # tables that the app has written to in another way

    def copy(self) -> _Script:
        return copy.deepcopy(self, {id(self._queries): self._queries})

    def answer(self, statement: Statement, scrub: Any) -> Query | None:
        key = _key(**scrub({"sql": statement.sql, "parameters": _frozen(statement.parameters)}))
        if not self._waiting.get(key):
            self._strayed |= statement.tables.written
            return None
        query = self._queries[position := self._waiting[key].popleft()]
        self._unmade_writes.pop(position, None)
        tables = {*query.reads, *query.writes}
        if tables & self._strayed or self._lacks_a_write(position, tables):
            self._strayed.update(query.writes)
            return None
        return query

    def _lacks_a_write(self, position: int, tables: set[str]) -> bool:
        """One of another task in the same step may come later this time."""
        query = self._queries[position]
        for earlier in self._unmade_writes:
            if earlier > position:
                break
            write = self._queries[earlier]
            if tables.intersection(write.writes) and not _may_overlap(write.place, query.place):
                return True
        return False


def _may_overlap(one: Place, other: Place) -> bool:
    """An address repeats run, step and task."""
    level = next(
        (i for i, (a, b) in enumerate(zip(one.address[:-1], other.address[:-1], strict=False)) if a != b), 0
    )
    return level % 3 == 2


def _key(sql: str, parameters: Frozen) -> str:
    return json.dumps([sql, parameters], sort_keys=True)


def _frozen(parameters: Any) -> Frozen:
    return freeze(_plain(parameters)) or None


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return bytes(value) if isinstance(value, memoryview) else value


def _query(event: _Event, writes: set[str]) -> Query:
    one, result = event.statement, event.statement.result
    query = Query(one.sql, event.place, _frozen(one.parameters), sorted(one.tables.read), sorted(writes))
    query.rowcount, query.lastrowid, query.is_whole = result.rowcount, result.lastrowid, result.is_whole
    query.columns = result.columns
    # By name, so that the scrubber knows a column called `password`.
    names = _distinct(result.columns or [])
    query.rows = freeze([dict(zip(names, row, strict=True)) for row in result.rows or ()])
    if error := result.error:
        query.error = {
            "class": type(error).__name__,
            "message": str(error),
            "attributes": freeze(vars(error)),
        }
    return query


def _distinct(columns: list[str]) -> list[str]:
    return [
        name if columns.count(name) == 1 else f"{position}.{name}" for position, name in enumerate(columns)
    ]


def _result(query: Query) -> Result:
    names = _distinct(query.columns or [])
    rows = [tuple(row[name] for name in names) for row in thaw(query.rows or [])]
    result = Result(query.columns, query.rowcount, query.lastrowid, None, rows, query.is_whole)
    if query.error:
        kind = getattr(sqlite3, query.error["class"], None)
        is_theirs = isinstance(kind, type) and issubclass(kind, sqlite3.Error)
        result.error = (kind if is_theirs else sqlite3.Error)(query.error["message"])  # type: ignore[misc]
        vars(result.error).update(query.error["attributes"])
    return result


def _tables_in(connection: sqlite3.Connection) -> dict[str, Table]:
    tables: dict[str, Table] = {}
    for name, kind, sql in connection.execute(_DEFINITIONS).fetchall():
        table = tables.setdefault(name.lower(), Table())
        table.definitions.append(sql)
        if kind == "table" and not sql.upper().startswith("CREATE VIRTUAL"):
            with contextlib.suppress(sqlite3.Error):  # it has no row ids
                table.last_row = (
                    connection.execute(f"select max(rowid) from {quoted(name)}").fetchone()[0] or 0
                )
    return tables


def _take_back(connection: sqlite3.Connection, tables: dict[str, Table]) -> None:
    now = _tables_in(connection)
    virtual = tuple(
        f"{name}_" for name, table in now.items() if "VIRTUAL TABLE" in table.definitions[0].upper()
    )
    for name, table in tables.items():
        steps = []
        if name in now and now[name].definitions != table.definitions:
            steps += [f"drop {kind} if exists {quoted(name)}" for kind in ("table", "view")]
        if name not in now or steps:
            steps += table.definitions
        elif table.last_row is not None:
            steps.append(f"delete from {quoted(name)} where rowid > {table.last_row}")
            literal = "'" + name.replace("'", "''") + "'"
            steps.append(f"update sqlite_sequence set seq = {table.last_row} where lower(name) = {literal}")
        for step in () if name.startswith(virtual) else steps:  # a virtual table looks after its own
            with contextlib.suppress(sqlite3.Error):
                connection.execute(step)
