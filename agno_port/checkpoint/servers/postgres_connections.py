"""Where a statement gets its connection, and how it gets another after a failover."""

from __future__ import annotations

from abc import ABC, abstractmethod
from concurrent.futures import Executor
from contextlib import AbstractContextManager

import psycopg

from agno_port.checkpoint.servers.access import failure
from agno_port.checkpoint.servers.postgres_statements import (
    Connection,
    Rows,
    Statement,
    execute_and_commit,
    is_read_only,
)


class Connections(ABC):
    name = "PostgreSQL"
    spares = 0  # how many connections may be given up for one statement
    executor: Executor | None = None

    def __init__(self, timeout: float) -> None:
        self._timeout, self._is_closed = timeout, False

    def run(self, statement: Statement) -> Rows:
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

    def _execute(self, connection: Connection, statement: Statement) -> Rows:
        return execute_and_commit(connection, statement, self._timeout)

    def _unless_demoted(self, statement: Statement) -> Rows | None:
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
