"""The log in the tables of postgres.sql. Whatever has to be atomic is one statement."""

from __future__ import annotations

from importlib import resources
from typing import Any

from agno_port.checkpoint.log.backend import Backend, Change, Entry, Extent
from agno_port.checkpoint.names import decoded, digest, encoded
from agno_port.checkpoint.servers.postgres_pool import Pool

_IS_SET_UP = """
    SELECT FROM pg_proc JOIN pg_namespace ON pg_namespace.oid = pronamespace
    WHERE proname = 'agno_port_write' AND nspname = current_schema()
"""
_LOG = "FROM agno_port_logs WHERE thread = %(thread)s AND namespace = %(namespace)s"
_IN_RANGE = f"log = (SELECT log {_LOG}) AND number >= %(start)s::bigint AND number < %(stop)s::bigint"
_EXTENT = f"""
    SELECT stamp, coalesce((SELECT first {_LOG}), 0), coalesce((SELECT stop {_LOG}), 0)
    FROM agno_port_threads WHERE thread = %(thread)s
"""
_WRITE = """
    SELECT agno_port_write(
        %(thread)s, %(name)s, %(expected)s, %(stamp)s, %(writer)s, %(replaces_all)s,
        %(namespaces)b::bytea[], %(numbers)s::bigint[], %(ids)b::bytea[], %(records)b::bytea[]
    )
"""
_LEASE = """
    INSERT INTO agno_port_threads AS old (thread, name, holder, until)
    VALUES (%(thread)s, %(name)s, %(writer)s, clock_timestamp() + make_interval(secs => %(seconds)s))
    ON CONFLICT (thread) DO UPDATE SET holder = excluded.holder, until = excluded.until
    WHERE old.holder = excluded.holder OR old.until <= clock_timestamp()
    RETURNING true
"""
_RELEASE = """
    UPDATE agno_port_threads SET holder = NULL, until = DEFAULT
    WHERE thread = %(thread)s AND holder = %(writer)s RETURNING stamp
"""
_FORGET = "DELETE FROM agno_port_threads WHERE thread = %(thread)s AND stamp IS NULL AND holder IS NULL"
_DUMP = """
    SELECT stamp, NULL, NULL, NULL, NULL FROM agno_port_threads WHERE thread = %(thread)s
    UNION ALL
    SELECT NULL, name, number, id, data FROM agno_port_logs, LATERAL (
        SELECT number, id, data FROM agno_port_checkpoints WHERE log = agno_port_logs.log
        UNION ALL
        SELECT number, NULL, data FROM agno_port_notes WHERE log = agno_port_logs.log
    ) AS entries WHERE thread = %(thread)s
"""


class PostgresBackend(Backend):
    def __init__(self, url: str, timeout: float) -> None:
        self._pool = Pool(url, timeout)
        try:
            with self._pool.connection() as connection:
                # Looking first lets a role that may not create tables use those that are there.
                if not connection.execute(_IS_SET_UP).fetchall():
                    connection.execute(resources.files(__package__).joinpath("postgres.sql").read_bytes())
        except BaseException:
            self.close()
            raise

    def extent(self, thread: str, namespace: str) -> Extent:
        rows = self._rows(_EXTENT, thread, namespace)
        return Extent(*rows[0]) if rows else Extent(None)

    def number_of(self, thread: str, namespace: str, checkpoint_id: str) -> int | None:
        query = f"SELECT number FROM agno_port_checkpoints WHERE log = (SELECT log {_LOG}) AND id = %(id)s"
        return next((row[0] for row in self._rows(query, thread, namespace, id=encoded(checkpoint_id))), None)

    def checkpoints(self, thread: str, namespace: str, start: int, stop: int) -> dict[int, bytes]:
        query = f"SELECT number, data FROM agno_port_checkpoints WHERE {_IN_RANGE}"
        return dict(self._rows(query, thread, namespace, start=start, stop=stop))

    def notes(self, thread: str, namespace: str, start: int, stop: int) -> list[tuple[int, bytes]]:
        query = f"SELECT number, data FROM agno_port_notes WHERE {_IN_RANGE}"
        return self._rows(query, thread, namespace, start=start, stop=stop)

    def write(self, thread: str, change: Change) -> bool:
        entries = change.entries
        [(is_written,)] = self._rows(
            _WRITE,
            thread,
            name=encoded(thread),
            expected=change.expected,
            stamp=change.stamp,
            writer=change.writer,
            replaces_all=change.replaces_all,
            namespaces=[encoded(entry.namespace) for entry in entries],
            numbers=[entry.number for entry in entries],
            ids=[None if id is None else encoded(id) for _, _, id, _ in entries],
            records=[entry.data for entry in entries],
        )
        return bool(is_written)

    def lease(self, thread: str, writer: str, seconds: float) -> bool:
        return bool(self._rows(_LEASE, thread, name=encoded(thread), writer=writer, seconds=float(seconds)))

    def release(self, thread: str, writer: str) -> None:
        if self._rows(_RELEASE, thread, writer=writer) == [(None,)]:
            self._rows(_FORGET, thread)

    def threads(self) -> list[str]:
        rows = self._rows("SELECT name FROM agno_port_threads WHERE stamp IS NOT NULL")
        return [decoded(name) for (name,) in rows]

    def dump(self, thread: str) -> tuple[str | None, list[Entry]]:
        rows = self._rows(_DUMP, thread)
        return next((row[0] for row in rows if row[1] is None), None), [
            Entry(decoded(namespace), number, None if id is None else decoded(id), data)
            for _, namespace, number, id, data in rows
            if namespace is not None
        ]

    def delete(self, thread: str) -> None:
        self._rows("SELECT FROM agno_port_delete(%(thread)s)", thread)

    def close(self) -> None:
        self._pool.close()

    def _rows(self, query: str, thread: str = "", namespace: str = "", **values: object) -> list[Any]:
        values |= {"thread": digest(thread), "namespace": digest(namespace)}
        with self._pool.connection() as connection:
            cursor = connection.execute(query, values, binary=True)
            return [] if cursor.rownumber is None else cursor.fetchall()
