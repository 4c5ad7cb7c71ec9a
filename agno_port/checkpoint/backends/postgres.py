"""The log in the tables of postgres.sql. Whatever has to be atomic is one statement."""

from __future__ import annotations

import re
from importlib import resources
from typing import Any

from psycopg import errors

from agno_port.checkpoint.backends.base import Backend, Change, Extent, LogEntry, not_imported
from agno_port.checkpoint.backends.common import decoded, digest, encoded
from agno_port.checkpoint.backends.postgres_connections import shared
from agno_port.checkpoint.backends.postgres_pool import PostgresPool
from agno_port.checkpoint.backends.postgres_statements import PostgresStatement, Rows, Value
from agno_port.errors import StorageError

# In a query, {0} is the schema and a dot, or nothing. $1 is the thread's key.
_SCHEMA = """
    SELECT nspname, EXISTS (
        SELECT FROM pg_proc WHERE proname = 'agno_port_write' AND pronamespace = pg_namespace.oid
    ) FROM pg_namespace WHERE nspname = coalesce($1, current_schema())
"""
# Processes that start together take turns.
_TAKE_TURN = "SELECT pg_advisory_xact_lock(hashtext('agno_port tables'));"
_LOG = "(SELECT log FROM {0}agno_port_logs WHERE thread = $1 AND namespace = $2)"
_IN_RANGE = f"log = {_LOG} AND number >= $3 AND number < $4"
_EXTENT = """
    SELECT stamp, coalesce(first, 0), coalesce(stop, 0),
        stamp IS NULL AND coalesce(to_regclass($3), to_regclass('checkpoints')) IS NOT NULL
    FROM (SELECT (SELECT stamp FROM {0}agno_port_threads WHERE thread = $1)) AS one
    LEFT JOIN {0}agno_port_logs ON thread = $1 AND namespace = $2
"""
# The functions find their tables on the search path. It is set for this transaction alone.
_ON_PATH = "set_config('search_path', coalesce($2, current_setting('search_path')), true)"
_WRITE = f"SELECT {{0}}agno_port_write($1, $3, $4, $5, $6, $7, $8, $9, $10, $11) FROM {_ON_PATH}"
_DELETE = f"""
    SELECT {{0}}agno_port_delete(thread) FROM {_ON_PATH}, (
        SELECT thread FROM {{0}}agno_port_threads
        WHERE thread = $1 AND ($3::text IS NULL OR stamp = $3 AND until <= clock_timestamp()) FOR UPDATE
    ) AS found
"""
_LEASE = """
    INSERT INTO {0}agno_port_threads AS old (thread, name, holder, until)
    VALUES ($1, $2, $3, clock_timestamp() + make_interval(secs => $4))
    ON CONFLICT (thread) DO UPDATE SET holder = excluded.holder, until = excluded.until
    WHERE old.holder = excluded.holder OR old.until <= clock_timestamp()
    RETURNING true
"""
_RELEASE = """
    UPDATE {0}agno_port_threads SET holder = NULL, until = DEFAULT
    WHERE thread = $1 AND holder = $2 RETURNING stamp
"""
_IS_LEASED = "SELECT true FROM {0}agno_port_threads WHERE thread = $1 AND until > clock_timestamp()"
_FORGET = "DELETE FROM {0}agno_port_threads WHERE thread = $1 AND stamp IS NULL AND holder IS NULL"
_DUMP = """
    SELECT stamp, NULL, NULL, NULL, NULL FROM {0}agno_port_threads WHERE thread = $1
    UNION ALL
    SELECT NULL, name, number, id, data FROM {0}agno_port_logs AS logs, LATERAL (
        SELECT number, id, data FROM {0}agno_port_checkpoints WHERE log = logs.log
        UNION ALL
        SELECT number, NULL, data FROM {0}agno_port_notes WHERE log = logs.log
    ) AS entries WHERE thread = $1
"""
_LANGGRAPHS_TABLES = """
    SELECT attrelid::regclass::text FROM pg_attribute
    WHERE attrelid IN (to_regclass($2), to_regclass('checkpoints')) AND attname = 'checkpoint_ns'
        AND has_table_privilege(attrelid, 'SELECT')
        AND NOT EXISTS (SELECT FROM {0}agno_port_threads WHERE thread = $1)
"""
_MARK_DELETED = "INSERT INTO {0}agno_port_threads (thread, name) VALUES ($1, '') ON CONFLICT DO NOTHING"


class PostgresBackend(Backend):
    """The `Backend` of a `PostgresSaver`."""

    def __init__(self, source: Any, schema: str | None, timeout: float) -> None:
        self._is_ours = isinstance(source, str)
        self._connections = PostgresPool(source, timeout) if self._is_ours else shared(source, timeout)
        self._schema, self._is_set_up = schema, False
        self.executor = self._connections.executor
        if isinstance(self._connections, PostgresPool):  # the app's pool may not be open yet
            try:
                if schema is None:
                    self._connections.require_search_path()
                self.set_up()
            except BaseException:
                self.close()
                raise

    def set_up(self) -> None:
        look = PostgresStatement(_SCHEMA, [self._schema], only_reads=True)
        # Looking first lets a role that may not create tables use those that are there.
        [(schema, has_tables)] = self._connections.run(look) or [(None, False)]
        if self._is_ours:  # behind a pooler, another client may change the search path
            self._schema = self._schema or schema
        if not has_tables:
            script = _TAKE_TURN
            if self._path:
                script += f"CREATE SCHEMA IF NOT EXISTS {self._path};" * (schema is None)
                script += f"SET LOCAL search_path = {self._path};"
            script += resources.files(__package__).joinpath("postgres.sql").read_text("utf-8")
            self._connections.run(PostgresStatement(script))
        self._is_set_up = True

    def extent(self, thread: str, namespace: str) -> Extent:
        [(stamp, first, stop, may_be_langgraphs)] = self._read(
            _EXTENT, digest(thread), digest(namespace), f"{self._prefix}checkpoints"
        )
        if may_be_langgraphs and self._is_langgraphs(thread):
            raise not_imported(thread)
        return Extent(stamp, first, stop)

    def number_of(self, thread: str, namespace: str, checkpoint_id: str) -> int | None:
        query = f"SELECT number FROM {{0}}agno_port_checkpoints WHERE log = {_LOG} AND id = $3"
        rows = self._read(query, digest(thread), digest(namespace), encoded(checkpoint_id))
        return rows[0][0] if rows else None

    def checkpoints(self, thread: str, namespace: str, start: int, stop: int) -> dict[int, bytes]:
        query = f"SELECT number, data FROM {{0}}agno_port_checkpoints WHERE {_IN_RANGE}"
        return dict(self._read(query, digest(thread), digest(namespace), start, stop))

    def notes(self, thread: str, namespace: str, start: int, stop: int) -> list[tuple[int, bytes]]:
        query = f"SELECT number, data FROM {{0}}agno_port_notes WHERE {_IN_RANGE}"
        return self._read(query, digest(thread), digest(namespace), start, stop)

    def write(self, thread: str, change: Change) -> bool:
        entries = change.entries
        [(is_written,)] = self._run(
            _WRITE,
            digest(thread),
            self._path,
            encoded(thread),
            change.expected,
            change.stamp,
            change.writer,
            change.replaces_all,
            [encoded(entry.namespace) for entry in entries],
            "{" + ",".join(str(entry.number) for entry in entries) + "}",
            [None if id is None else encoded(id) for _, _, id, _ in entries],
            [entry.data for entry in entries],
        )
        return bool(is_written)

    def lease(self, thread: str, writer: str, seconds: float) -> bool:
        return bool(self._run(_LEASE, digest(thread), encoded(thread), writer, seconds))

    def release(self, thread: str, writer: str) -> None:
        if self._run(_RELEASE, digest(thread), writer) == [(None,)]:
            self._run(_FORGET, digest(thread))

    def is_leased(self, thread: str) -> bool:
        return bool(self._read(_IS_LEASED, digest(thread)))

    def threads(self) -> list[str]:
        rows = self._read("SELECT name FROM {0}agno_port_threads WHERE stamp IS NOT NULL")
        return [decoded(name) for (name,) in rows]

    def dump(self, thread: str) -> tuple[str | None, list[LogEntry]]:
        rows = self._read(_DUMP, digest(thread))
        return next((row[0] for row in rows if row[1] is None), None), [
            LogEntry(decoded(namespace), number, None if id is None else decoded(id), data)
            for _, namespace, number, id, data in rows
            if namespace is not None
        ]

    def delete(self, thread: str, expected: str | None = None) -> bool:
        if self._is_langgraphs(thread):
            self._run(_MARK_DELETED, _deleted_key(thread))
        return bool(self._run(_DELETE, digest(thread), self._path, expected)) or expected is None

    def close(self) -> None:
        self._connections.close()

    @property
    def _path(self) -> str | None:
        return self._schema and '"' + self._schema.replace('"', '""') + '"'

    @property
    def _prefix(self) -> str:
        return f"{self._path}." if self._schema else ""

    def _is_langgraphs(self, thread: str) -> bool:
        if re.search("[\0\ud800-\udfff]", thread):  # its ids are of the type text
            return False
        query = "SELECT true FROM {} WHERE thread_id = convert_from($1, 'UTF8') LIMIT 1"
        return any(
            self._connections.run(PostgresStatement(query.format(table), [encoded(thread)], only_reads=True))
            for (table,) in self._read(_LANGGRAPHS_TABLES, _deleted_key(thread), f"{self._prefix}checkpoints")
        )

    def _read(self, query: str, *values: Value) -> Rows:
        return self._run(query, *values, only_reads=True)

    def _run(self, query: str, *values: Value, only_reads: bool = False) -> Rows:
        if not self._is_set_up:
            self.set_up()
        statement = PostgresStatement(query.format(self._prefix), values, only_reads)
        try:
            return self._connections.run(statement)
        except StorageError as error:
            if self._is_ours or not isinstance(error.__cause__, errors.UndefinedTable):
                raise
        self.set_up()  # the app has changed its search path, or rolled back the making of the tables
        return self._connections.run(statement)


def _deleted_key(thread: str) -> bytes:
    """Of a row without a stamp, which marks a deleted thread that LangGraph's saver still has."""
    return b"deleted " + digest(thread)
