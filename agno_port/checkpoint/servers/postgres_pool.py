"""Connections to PostgreSQL, made when a caller needs one.

psycopg_pool connects on threads of its own. So it reports a refused login as a timeout, backs off for
minutes after an outage, and stops working in a forked worker.
"""

from __future__ import annotations

import math
import os
import selectors
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import psycopg
from psycopg.abc import RV, PQGen
from psycopg.conninfo import conninfo_to_dict
from psycopg.pq import TransactionStatus

from agno_port.checkpoint.servers.access import MOST_CONNECTIONS, failure, unreadable_url


class _Connection(psycopg.Connection[Any]):
    """libpq limits the wait for a connection, but not for an answer."""

    patience: float | None = None

    def wait(self, gen: PQGen[RV], *args: Any, **kwargs: Any) -> RV:
        """`gen` yields what it needs of the socket, and is sent what is ready, both as selector events."""
        try:
            with selectors.DefaultSelector() as selector:
                socket = selector.register(self.fileno(), next(gen)).fd
                while ready := selector.select(self.patience):
                    selector.modify(socket, gen.send(ready[0][1]))
        except StopIteration as end:
            result: RV = end.value
            return result
        raise psycopg.OperationalError(f"no answer within timeout={self.patience:g} s")


class Pool:
    def __init__(self, url: str, timeout: float) -> None:
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            raise unreadable_url("PostgreSQL") from None
        self._settings: dict[str, Any] = {
            "connect_timeout": math.ceil(timeout),
            "fallback_application_name": "agno-port",
            **given,
        }
        host, port, database = (
            given.get(name) or os.environ.get(variable, default)
            for name, variable, default in (
                ("hostaddr" if "hostaddr" in given else "host", "PGHOST", "its default socket"),
                ("port", "PGPORT", "5432"),
                ("dbname", "PGDATABASE", ""),
            )
        )
        self._name = f"PostgreSQL at {host}:{port}/{database}"
        self._timeout, self._is_closed = timeout, False
        self._begin()

    def _begin(self) -> None:
        self._idle: list[_Connection] = []
        self._slots = threading.Semaphore(MOST_CONNECTIONS)
        self._process = os.getpid()

    @contextmanager
    def connection(self) -> Iterator[psycopg.Connection[Any]]:
        """It commits each statement, and none is ever sent twice."""
        if self._process != os.getpid():
            self._begin()  # the connections are the parent's
        if self._is_closed:
            raise failure(self._name, "the saver is closed")
        slots, connection = self._slots, None
        if not slots.acquire(timeout=self._timeout):
            raise failure(self._name, f"no connection was free within timeout={self._timeout:g} s")
        try:
            connection = self._reused()
            if connection is None:
                connection = _Connection.connect(autocommit=True, **self._settings)
                connection.patience = self._timeout
                # At a stricter level, a writer who loses a race gets an error where it should get False.
                connection.execute("SET default_transaction_isolation = 'read committed'")
            yield connection
        except psycopg.Error as error:
            self._close_idle()  # they may be just as dead, and each would fail a run
            raise failure(self._name, error.diag.message_primary or error) from error
        finally:
            if connection is not None:
                self._take_back(connection)
            slots.release()

    def close(self) -> None:
        self._is_closed = True
        if self._process == os.getpid():
            self._close_idle()

    def _reused(self) -> _Connection | None:
        for connection in self._taking_idle():
            with selectors.DefaultSelector() as selector:
                selector.register(connection, selectors.EVENT_READ)
                if not selector.select(0):  # a server speaks unasked only to say goodbye
                    return connection
            connection.close()
        return None

    def _take_back(self, connection: _Connection) -> None:
        if self._is_closed or connection.info.transaction_status != TransactionStatus.IDLE:
            connection.close()
        else:
            self._idle.append(connection)

    def _close_idle(self) -> None:
        for connection in self._taking_idle():
            connection.close()

    def _taking_idle(self) -> Iterator[_Connection]:
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return
            yield connection
