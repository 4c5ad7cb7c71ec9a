"""Running one statement on a psycopg connection, through libpq.

That leaves nothing behind in the session, which a pooler may hand to another client: no prepared statement,
no setting, no open transaction. And it is the same on any connection, sync or async, whatever its
`autocommit`, row factory and adapters.
"""

from __future__ import annotations

import select
import struct
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import psycopg
from psycopg import pq
from psycopg.pq.abc import PGconn, PGresult

Connection = psycopg.Connection[Any] | psycopg.AsyncConnection[Any]
Value = bytes | str | float | list[bytes | None] | None
Rows = list[tuple[Any, ...]]

_BOOL, _BYTEA, _BIGINT = 16, 17, 20  # the types' ids
_LOADERS: dict[int, Callable[[bytes], Any]] = {
    _BOOL: any,
    _BYTEA: bytes,
    _BIGINT: lambda data: int.from_bytes(data, signed=True),
}
_NULL = struct.pack(">i", -1)


class PostgresStatement(NamedTuple):
    """One SQL statement with its values."""

    query: str
    values: Sequence[Value] | None = None  # for $1, $2 ...; with None, `query` may be a script
    only_reads: bool = False


def execute(connection: Connection, statement: PostgresStatement, timeout: float) -> Rows:
    """A silent server's connection is closed, since its late answer would be taken for another."""
    link, encoding = connection.pgconn, connection.info.encoding
    query = statement.query.encode(encoding)
    if statement.values is None:
        link.send_query(query)
    else:
        link.send_query_params(
            query,
            [_dumped(value, encoding) for value in statement.values],
            param_formats=[isinstance(value, bytes | list) for value in statement.values],
            result_format=pq.Format.BINARY,
        )
    try:
        results = _results(link, timeout)
    except KeyboardInterrupt:
        with suppress(psycopg.Error):
            _results(link, timeout)  # so that the connection can be used again
        raise
    finally:
        if link.transaction_status == pq.TransactionStatus.ACTIVE:
            link.finish()
    for result in results:
        if result.status == pq.ExecStatus.FATAL_ERROR:
            raise psycopg.errors.error_from_result(result, encoding)
    return _loaded(results[-1], encoding)


def execute_and_commit(connection: Connection, statement: PostgresStatement, timeout: float) -> Rows:
    """Where the default isolation is above READ COMMITTED, whoever loses a race is undone, and goes again."""
    deadline = time.monotonic() + timeout
    while True:
        try:
            return execute(connection, statement, timeout)
        except psycopg.errors.SerializationFailure:
            if time.monotonic() > deadline:
                raise


def is_read_only(connection: Connection) -> bool:
    """As of its last answer. Servers tell this unasked from PostgreSQL 14 on."""
    status = connection.pgconn.parameter_status
    return b"on" in (status(b"default_transaction_read_only"), status(b"in_hot_standby"))


def has_spoken(connection: Connection) -> bool:
    return _is_ready(connection.pgconn.socket, 0)


def _is_ready(socket: int, timeout: float, *, or_writable: bool = False) -> bool:
    """`select` fails on a high descriptor, but Windows and eventlet have nothing else."""
    if not hasattr(select, "poll"):
        return any(select.select([socket], [socket] * or_writable, [socket], timeout))
    poll = select.poll()
    poll.register(socket, select.POLLIN | select.POLLOUT * or_writable)
    return bool(poll.poll(timeout * 1000))


def _results(link: PGconn, timeout: float) -> list[PGresult]:
    def wait(*, or_writable: bool = False) -> None:
        if not _is_ready(link.socket, timeout, or_writable=or_writable):
            raise psycopg.OperationalError(f"no answer within timeout={timeout:g} s")
        link.consume_input()

    results: list[PGresult] = []
    while link.flush():
        wait(or_writable=True)
    while True:
        try:
            while link.is_busy():
                wait()
        except psycopg.OperationalError:
            if results and results[-1].status == pq.ExecStatus.FATAL_ERROR:
                return results  # the server said why it hung up
            raise
        if (result := link.get_result()) is None:
            return results
        results.append(result)


def _dumped(value: Value, encoding: str) -> bytes | None:
    if isinstance(value, list):  # a bytea[]: dimensions, has nulls, type, length, first index, items
        items = (_NULL if item is None else struct.pack(">i", len(item)) + item for item in value)
        return b"".join((struct.pack(">5i", 1, None in value, _BYTEA, len(value), 1), *items))
    return value if value is None or isinstance(value, bytes) else str(value).encode(encoding)


def _loaded(result: PGresult, encoding: str) -> Rows:
    def text(data: bytes) -> str:
        return data.decode(encoding)

    def column(index: int) -> list[Any]:
        load = _LOADERS.get(result.ftype(index), text)
        cells = (result.get_value(row, index) for row in range(result.ntuples))
        return [None if cell is None else load(cell) for cell in cells]

    return list(zip(*map(column, range(result.nfields)), strict=True))
