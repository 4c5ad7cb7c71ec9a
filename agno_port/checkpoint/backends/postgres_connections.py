"""Where a statement gets its connection, and how it gets another after a failover.

`shared` serves a connection or a pool that belongs to the app, sync or async. That keeps its settings and
stays open. The saver's own connections are in `postgres_pool`.
"""

from __future__ import annotations

import asyncio
import sys
from abc import ABC, abstractmethod
from collections.abc import Iterator
from concurrent import futures
from concurrent.futures import Executor
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import psycopg
from psycopg.pq import TransactionStatus

from agno_port.checkpoint.backends.common import MOST_CONNECTIONS, failure
from agno_port.checkpoint.backends.postgres_statements import (
    Connection,
    PostgresStatement,
    Rows,
    execute,
    execute_and_commit,
    is_read_only,
)


class Connections(ABC):
    """A source of connections, on which it runs statements."""

    name = "PostgreSQL"
    spares = 0  # how many connections may be given up for one statement
    executor: Executor | None = None

    def __init__(self, timeout: float) -> None:
        self._timeout, self._is_closed = timeout, False

    def run(self, statement: PostgresStatement) -> Rows:
        """A statement that may have changed something is never sent again."""
        if self._is_closed:
            raise failure(self.name, "the saver is closed")
        try:
            for _ in range(self.spares):
                if (rows := self._unless_demoted(statement)) is not None:
                    return rows
            with self._borrowed() as connection:
                return self._execute(connection, statement)
        except (psycopg.Error, UnicodeError) as error:
            said = error.diag.message_primary if isinstance(error, psycopg.Error) else None
            raise failure(self.name, said or error) from error

    def close(self) -> None:
        self._is_closed = True

    @abstractmethod
    def _borrowed(self) -> AbstractContextManager[Connection]:
        """One that nobody else uses meanwhile. If it comes back closed, it is replaced."""

    def _execute(self, connection: Connection, statement: PostgresStatement) -> Rows:
        return execute_and_commit(connection, statement, self._timeout)

    def _unless_demoted(self, statement: PostgresStatement) -> Rows | None:
        """A demoted primary may keep its sessions. Only a new connection finds its successor."""
        with self._borrowed() as connection:
            was_read_only = is_read_only(connection)
            try:
                rows = self._execute(connection, statement)
                if was_read_only or not (statement.only_reads and is_read_only(connection)):
                    return rows
            except psycopg.errors.ReadOnlySqlTransaction:
                pass
            connection.pgconn.finish()
            return None


_POLL_SECONDS = 0.1


def shared(source: Any, timeout: float) -> Connections:
    pools = sys.modules.get("psycopg_pool")  # whoever has a pool has imported it
    if isinstance(source, psycopg.Connection) or (pools and isinstance(source, pools.ConnectionPool)):
        return _Sync(source, timeout)
    if isinstance(source, psycopg.AsyncConnection) or (
        pools and isinstance(source, pools.AsyncConnectionPool)
    ):
        return _Async(source, timeout)
    raise TypeError(
        f"A PostgreSQL saver takes a URL, or a psycopg 3 connection or pool; got a {type(source).__name__}"
    )


class _Shared(Connections):
    def __init__(self, source: Any, timeout: float) -> None:
        super().__init__(timeout)
        self._source, self._is_pool = source, not isinstance(source, psycopg.BaseConnection)
        self.name = f"The PostgreSQL {'pool' if self._is_pool else 'connection'}"
        self.spares = source.max_size if self._is_pool else 0

    def _execute(self, connection: Connection, statement: PostgresStatement) -> Rows:
        if connection.closed:
            raise failure(self.name, "it is closed")
        if connection.pgconn.pipeline_status:
            raise failure(self.name, "it is in pipeline mode. Give the saver a connection that is not.")
        if connection.pgconn.transaction_status == TransactionStatus.IDLE:
            return super()._execute(connection, statement)
        blocks = getattr(connection, "_num_transactions", 0)  # of `with connection.transaction()`
        if not (connection.autocommit or blocks or statement.only_reads):
            raise failure(
                self.name,
                "an earlier query has left a transaction open, so this step would not be committed. Call "
                "commit() or rollback() first, connect with autocommit=True, or give the saver a pool.",
            )
        return self._in_savepoint(connection, statement)

    def _in_savepoint(self, connection: Connection, statement: PostgresStatement) -> Rows:
        """The app ends its transaction. A failure here does not spoil it, and its search path is kept."""

        def run(query: str, *values: str) -> Rows:
            return execute(connection, PostgresStatement(query, values or None), self._timeout)

        [(path,)] = run("SAVEPOINT agno_port; SHOW search_path")
        try:
            rows = execute(connection, statement, self._timeout)
        except BaseException:
            if not connection.closed:
                run("ROLLBACK TO agno_port; RELEASE agno_port")
            raise
        run("RELEASE agno_port")
        run("SELECT set_config('search_path', $1, true)", path)
        return rows


class _Sync(_Shared):
    @contextmanager
    def _borrowed(self) -> Iterator[Connection]:
        lent: AbstractContextManager[Any] = (
            self._source.connection() if self._is_pool else nullcontext(self._source)
        )
        with lent as connection, connection.lock:
            yield connection


class _Async(_Shared):
    """Its event loop lends the connection, and the statement runs on the caller's thread."""

    def __init__(self, source: Any, timeout: float) -> None:
        super().__init__(source, timeout)
        if (loop := _running_loop()) is None:
            raise RuntimeError(
                "Make the saver in the event loop that its async connection or pool is used in"
            )
        self._loop = loop
        # Waiting on the loop's own threads could leave the pool none to look up its host with.
        self.executor = futures.ThreadPoolExecutor(MOST_CONNECTIONS, "agno-port saver")

    @contextmanager
    def _borrowed(self) -> Iterator[Connection]:
        if _running_loop() is self._loop:
            raise failure(
                self.name,
                "it is async, so a sync call in its event loop would wait for ever. "
                "Use the async method, such as ainvoke or aget_state.",
            )
        lent: futures.Future[Connection] = futures.Future()
        returned: futures.Future[None] = futures.Future()
        self._require_loop()
        lending = asyncio.run_coroutine_threadsafe(self._lend(lent, returned), self._loop)
        try:
            outcomes: list[futures.Future[Any]] = [lent, lending]
            while not futures.wait(outcomes, _POLL_SECONDS, futures.FIRST_COMPLETED).done:
                self._require_loop()
            if not lent.done():
                error = None if lending.cancelled() else lending.exception()
                raise error or failure(self.name, "its event loop is shutting down")
            yield lent.result()
        finally:
            returned.set_result(None)

    async def _lend(self, lent: futures.Future[Connection], returned: futures.Future[None]) -> None:
        taken = self._source.connection() if self._is_pool else nullcontext(self._source)
        async with taken as connection, connection.lock:
            lent.set_result(connection)
            back = asyncio.wrap_future(returned)
            try:
                await asyncio.shield(back)
            except asyncio.CancelledError:
                await back  # another thread is in the middle of a statement
                raise

    def _require_loop(self) -> None:
        if not self._loop.is_running():
            raise failure(self.name, "its event loop has stopped")


def _running_loop() -> asyncio.AbstractEventLoop | None:
    try:
        return asyncio.get_running_loop()
    except RuntimeError:
        return None
