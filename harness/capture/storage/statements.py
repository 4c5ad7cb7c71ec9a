"""The SQLite seam: what a run wrote, and what a live run saw of tables that it changed.

A replay runs every statement, on its own copy of the database. That copy has the live run's changes
in it, and perhaps those of later runs, so two things are stored for a database that the run changed:

- each changed table's definition and highest row id as they were, to which the copy is taken back;
- each statement on those tables with its result, and no rows but those that the app fetched.

`query_log.py` decides when a replay is given such a result.
"""

from __future__ import annotations

import contextlib
import copy
import json
import re
import sqlite3
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from harness.capture import spawn_paths
from harness.capture.call_sites import Site
from harness.capture.player import Player
from harness.capture.storage import older_rows
from harness.capture.storage.file_reads import FileReads
from harness.capture.storage.file_states import LARGEST_TOTAL, StoredPaths
from harness.capture.storage.query_log import QueryLog, Unknowable
from harness.capture.storage.rehearsed_rows import RehearsedRows
from harness.capture.storage.same_rows import Schema
from harness.capture.tape import Tape
from harness.formats import storage
from harness.formats.ledger import Problem
from harness.formats.recording import Call, Database, Query, Table, is_work_of, skipped_call
from harness.formats.trace import Place, SqlWrite
from harness.isolation import connections, databases, file_calls
from harness.isolation.connections import Statement, StatementResult
from harness.isolation.databases import quoted
from harness.isolation.overlay import Overlay
from harness.secrets import places
from harness.values.freeze import freeze
from harness.values.frozen import Frozen
from harness.values.thaw import thaw

_DEFINITIONS = "select tbl_name, type, sql from sqlite_master where sql is not null order by rowid"


@dataclass
class _StatementEvent:
    statement: Statement
    inside: tuple[Call, ...]
    place: Place
    site: Site | None = None
    spawn_path: list[int | str] = field(default_factory=list)

    @property
    def skipped_call(self) -> Call | None:
        return skipped_call(self.inside)


class SqlWrites(connections.StatementListener):
    """Notes what a run writes."""

    def __init__(self, tape: Tape, names: StoredPaths, *, notes_writes: bool = True) -> None:
        self._tape, self._names = tape, names
        self._events: list[_StatementEvent] = []
        self._notes_writes = notes_writes

    def executed(self, statement: Statement) -> StatementResult | None:
        if self._notes_writes and (statement.tables.written or statement.tables.created):
            self._note(statement)
        return None

    def count(self) -> int:
        """Of the uses so far."""
        return len(self._events)

    def written(self, is_ignored: Callable[[str], bool], by: Call | None = None) -> Iterator[SqlWrite]:
        for event in self._events.copy():
            one, tables = event.statement, event.statement.tables
            is_a_write = (tables.written or tables.created) and not one.result.error
            if is_a_write and is_work_of(by, event.inside) and not is_ignored(one.database):
                name = self._names.stored(one.database)
                yield SqlWrite(name, _sql_of(one), _frozen(one.parameters), None if by else event.place.task)

    def concurrent_tasks(self) -> set[str]:
        """Those that wrote from more than one of their own threads."""
        events = [one for one in self._events.copy() if one.statement.tables.written and not one.skipped_call]
        writers = {(one.place.task or "", str(one.spawn_path)) for one in events}
        return {task for task, count in Counter(task for task, _ in writers).items() if count > 1}

    def _note(self, statement: Statement) -> _StatementEvent:
        statement.parameters = copy.copy(statement.parameters)  # the app may fill the same list again
        self._events.append(event := _StatementEvent(statement, self._tape.open_calls(), self._tape.locate()))
        event.spawn_path = spawn_paths.of(event.place)
        return event


class SqlRecorder(SqlWrites):
    """Notes what a live run writes, and also the results that it sees."""

    shares_tables = False  # with other runs, so that even a table which it only reads may change

    def __init__(self, tape: Tape, names: StoredPaths) -> None:
        super().__init__(tape, names)
        self._at_first: dict[str, dict[str, Table]] = {}
        self._older_rows: dict[str, dict[str, bytes]] = {}

    def connecting(self, database: str) -> None:
        if database not in self._at_first:
            self._at_first[database] = {}
            with contextlib.suppress(sqlite3.Error), _reading(database) as connection:
                self._at_first[database] = _tables_in(connection)
                if not self.shares_tables:
                    self._older_rows[database] = older_rows.digests(connection, self._at_first[database])

    def executed(self, statement: Statement) -> None:
        if statement.tables.read or statement.tables.written or statement.tables.created:
            statement.result.rows = []
            event = self._note(statement)
            event.site = self._tape.call_sites.here()

    def store(self, files: FileReads) -> list[Database]:
        """`files` has the room that is left, and is told of what does not fit."""
        by_database = defaultdict(list)
        for event in self._events.copy():
            by_database[event.statement.database].append(event)
        lasting = (path for path in by_database if not files.is_ignored(path))
        return [database for path in lasting if (database := self._database(path, by_database[path], files))]

    def store_for_bodies(self, calls: list[Call], files: FileReads) -> None:
        """Give each body its own statements on tables that the run changed, for as long as there is room."""
        changed: dict[str, set[str]] = defaultdict(set)
        by_body: dict[tuple[int, str], list[_StatementEvent]] = defaultdict(list)
        for event in self._events.copy():
            changed[event.statement.database] |= self._changing(event)
            if event.inside and not files.is_ignored(event.statement.database):
                by_body[id(event.inside[-1].place), event.statement.database].append(event)
        bodies = {id(call.place): call.body for call in calls}
        for (place, path), events in by_body.items():
            queries = [_query(event, self._changed_by(event)) for event in events]
            queries = [
                query for query in queries if changed[path].intersection([*query.reads, *query.writes])
            ]
            if (body := bodies.get(place)) and queries:
                if (size := len(json.dumps(storage.plain(queries)))) > files.room:
                    body.cannot_run = (
                        f"the rows that it read of {self._names.stored(path)} were too many to store"
                    )
                    continue
                tables = {
                    name: self._at_first.get(path, {}).get(name, Table()) for name in sorted(changed[path])
                }
                body.databases.append(Database(self._names.stored(path), tables, queries))
                files.room -= size

    def _changed_by(self, event: _StatementEvent) -> set[str]:
        tables = event.statement.tables
        return tables.written | (tables.created - self._at_first.get(event.statement.database, {}).keys())

    def _changing(self, event: _StatementEvent) -> set[str]:
        return self._changed_by(event) | (event.statement.tables.read if self.shares_tables else set())

    def _note_kept_rows(self, path: str, tables: dict[str, Table]) -> None:
        # What is not yet committed cannot be seen here, and may be committed as the process ends.
        if not self.shares_tables and not any(
            file == path and one.in_transaction for one, file in [*connections.open_connections.items()]
        ):
            with contextlib.suppress(sqlite3.Error), _reading(path) as connection:
                for name, digest in older_rows.digests(connection, tables).items():
                    tables[name].keeps_older_rows = digest == self._older_rows.get(path, {}).get(name)

    def _database(self, path: str, events: list[_StatementEvent], files: FileReads) -> Database | None:
        at_first = self._at_first.get(path, {})
        changed_by = self._changed_by
        changed = set[str]().union(*map(self._changing, events))
        replayed = [event for event in events if event.skipped_call is None]
        used = [event for event in replayed if changed & (event.statement.tables.read | changed_by(event))]
        if not used:
            return None
        database = Database(
            self._names.stored(path), {name: at_first.get(name, Table()) for name in sorted(changed)}
        )
        self._note_kept_rows(path, database.tables)
        skipped = set[str]().union(*(changed_by(event) for event in events if event.skipped_call))
        # New tables need no results. A pragma or an attached database's table is never known to be new.
        if skipped or any(name in at_first or re.search(r"[ .]", name) for name in changed):
            queries: list[Query] = []
            by_call: dict[int, tuple[Call, int]] = {}
            for event in events:
                call, writes = event.skipped_call, changed_by(event)
                if call is None and changed & (event.statement.tables.read | writes):
                    queries.append(_query(event, writes))
                elif (
                    call and writes and call.finished and call.chunks is None
                ):  # it ends before the app goes on
                    if id(call) not in by_call:
                        by_call[id(call)] = call, len(queries)
                        queries.append(Query("", event.place, spawn_path=event.spawn_path))
                    whole = queries[by_call[id(call)][1]]
                    whole.writes = sorted({*whole.writes, *writes})
            if (size := len(json.dumps(storage.plain(queries)))) <= files.room:
                database.queries, files.room = queries, files.room - size
                for call, position in by_call.values():
                    call.databases[database.path] = position
            else:
                files.leave_out(
                    database.path, f"its rows come to over {LARGEST_TOTAL >> 20} MiB", used[0].site
                )
        return database


class SqlPlayer(SqlWrites):
    """Notes what a replay writes, and gives it recorded results where they hold."""

    def __init__(
        self, tape: Player, names: StoredPaths, recorded: list[Database], *, notes_writes: bool
    ) -> None:
        super().__init__(tape, names, notes_writes=notes_writes)
        self._player = tape
        self._lock = threading.Lock()
        self._logs = {names.path(one.path): QueryLog(one) for one in recorded if one.queries}
        self._logs_of_bodies: dict[
            tuple[int, str], QueryLog
        ] = {}  # by the id of a call's place, and the path
        self._rehearsing: RehearsedRows | None = None
        if any(query.spawn_path for one in recorded for query in one.queries):
            spawn_paths.count(tape.locate)

    def bookmark(self) -> Callable[[], None]:
        """A function after which the results are given again as they are from now on."""
        saved = {path: log.copy() for path, log in self._logs.items()}

        def rewind() -> None:
            self._logs = {path: log.copy() for path, log in saved.items()}

        return rewind

    @contextlib.contextmanager
    def rehearsing(self, overlay: Overlay) -> Iterator[RehearsedRows]:
        """Gives the results that are served meanwhile."""
        self._rehearsing = rows = RehearsedRows()
        for path in self._logs:
            rows.watch(path, overlay.own(path))
        try:
            yield rows
        finally:
            self._rehearsing = None
            rows.stop_watching()

    def executed(self, statement: Statement) -> StatementResult | None:
        served = None
        inside, path = self._tape.open_calls(), statement.database
        if log := self._logs_of_bodies.get((id(inside[-1].place), path)) if inside else self._logs.get(path):
            asked = self._tape.secrets.scrub(
                {"sql": _sql_of(statement), "parameters": _frozen(statement.parameters)}
            )
            query = Query(**asked, place=(place := self._tape.locate()), spawn_path=spawn_paths.of(place))
            query.reads, query.writes = [*statement.tables.read], [*statement.tables.written]
            query.columns, query.rowcount = statement.result.columns, statement.result.rowcount
            query.error = {"class": type(error).__name__} if (error := statement.result.error) else None
            try:
                with self._lock:
                    recorded = log.answer(query)
            except Unknowable as table:
                self._player.misses(
                    f"the app read the table {table} after other writes than the live run had made to it, "
                    f"so the rows are not recorded: {query.sql}"
                )
            served = _result(recorded) if recorded else None
            statement.result = served or statement.result
            if self._rehearsing:
                with self._lock:
                    self._rehearsing.note(statement, served)
        super().executed(statement)
        return served

    def before_rerun(self, call: Call) -> None:
        for database in call.body.databases if call.body else ():
            self._logs_of_bodies[id(call.place), self._names.path(database.path)] = QueryLog(database)
        self.answered(call)

    def answered(self, call: Call) -> None:
        """What its body wrote counts as written."""
        with self._lock:
            for path, position in call.databases.items():
                self._logs[self._names.path(path)].note_made(position)

    def ledger(self) -> Iterator[Problem]:
        for query in (query for log in self._logs.values() for query in log.never_made() if query.sql):
            yield Problem("unused", query.place, f"this recorded statement was not run: {query.sql}")

    def ran_out(self, sql: str) -> None:
        self._player.misses(f"the live run fetched fewer rows of: {sql}")


def roll_back(overlay: Overlay, names: StoredPaths, recorded: list[Database]) -> None:
    """Undo in the copies what can be undone without the rows: new tables, new columns and new rows."""
    for database in recorded:
        if overlay.status(path := names.path(database.path)) and not overlay.is_direct(path):
            own = databases.private_copy(overlay, path)
            with contextlib.suppress(sqlite3.Error), databases.opened(own) as copied:
                copied.execute("pragma synchronous = off")
                _roll_back(copied, database)


def _reading(database: str) -> contextlib.closing[sqlite3.Connection]:
    """A renewal has a copy of its own."""
    return databases.opened(file_calls.overlay.locate(database) if file_calls.overlay else database, "ro")


def _sql_of(statement: Statement) -> str:
    """An `INSERT` is given the names of its columns if the scrubber needs them to know a password."""
    columns = statement.tables.columns or []
    if not any(map(places.certainty, columns)):
        return statement.sql
    names = f"({', '.join(columns)}) "
    return connections.INSERT_WITHOUT_COLUMNS.sub(lambda found: found[0] + names, statement.sql, count=1)


def _frozen(parameters: Any) -> Frozen:
    return freeze(_plain(parameters)) or None


def _plain(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return bytes(value) if isinstance(value, memoryview) else value


def _query(event: _StatementEvent, writes: set[str]) -> Query:
    one, result = event.statement, event.statement.result
    query = Query(_sql_of(one), event.place, _frozen(one.parameters), sorted(one.tables.read), sorted(writes))
    query.rowcount, query.lastrowid, query.is_whole = result.rowcount, result.lastrowid, result.is_whole
    query.columns, query.spawn_path = result.columns, event.spawn_path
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


def _result(query: Query) -> StatementResult:
    names = _distinct(query.columns or [])
    rows = [tuple(row[name] for name in names) for row in thaw(query.rows or [])]
    result = StatementResult(query.columns, query.rowcount, query.lastrowid, None, rows, query.is_whole)
    if query.error:
        kind = getattr(sqlite3, query.error["class"], None)
        is_sqlites = isinstance(kind, type) and issubclass(kind, sqlite3.Error)
        result.error = (kind if is_sqlites else sqlite3.Error)(query.error["message"])  # type: ignore[misc]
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


def _roll_back(connection: sqlite3.Connection, database: Database) -> None:
    now, schema = _tables_in(connection), Schema(database)
    virtual = tuple(
        f"{name}_" for name, table in now.items() if "VIRTUAL TABLE" in table.definitions[0].upper()
    )
    for name, table in database.tables.items():
        steps = []
        if name in now and now[name].definitions != table.definitions:
            steps += [f"drop {kind} if exists {quoted(name)}" for kind in ("table", "view")]
        if name not in now or steps:
            steps += table.definitions
        elif table.last_row is not None:
            steps.append(f"delete from {quoted(name)} where rowid > {table.last_row}")
            if low := ", ".join(map(str, schema.added_low_rows(name))):
                steps.append(f"delete from {quoted(name)} where rowid in ({low})")
            literal = "'" + name.replace("'", "''") + "'"
            steps.append(f"update sqlite_sequence set seq = {table.last_row} where lower(name) = {literal}")
        for step in () if name.startswith(virtual) else steps:  # a virtual table looks after its own
            with contextlib.suppress(sqlite3.Error):
                connection.execute(step)
