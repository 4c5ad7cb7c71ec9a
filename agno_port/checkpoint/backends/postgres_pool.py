"""The saver's own connections to PostgreSQL, made when a caller needs one.

psycopg_pool connects on threads of its own. So it reports a refused login as a timeout, backs off for
minutes after an outage, and stops working in a forked worker.
"""

from __future__ import annotations

import math
import os
import re
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg
from psycopg.conninfo import conninfo_to_dict

from agno_port.checkpoint.backends.common import MOST_CONNECTIONS, RECHECK_SECONDS, failure, unreadable_url
from agno_port.checkpoint.backends.postgres_connections import Connections
from agno_port.checkpoint.backends.postgres_statements import PostgresStatement, has_spoken, is_read_only

# Of a connection. A reader then follows a failover even through a proxy that hides the server's state.
_LIFETIME_SECONDS = 60


class _Connection(psycopg.Connection[Any]):
    opened_at: float

    @property
    def is_usable(self) -> bool:
        lifetime = RECHECK_SECONDS if is_read_only(self) else _LIFETIME_SECONDS
        # A server speaks unasked only to say goodbye.
        return time.monotonic() < self.opened_at + lifetime and not has_spoken(self)


class PostgresPool(Connections):
    """The connections that a saver opens itself."""

    spares = 1

    def __init__(self, url: str, timeout: float) -> None:
        super().__init__(timeout)
        try:
            given = conninfo_to_dict(url)
        except (psycopg.Error, ValueError):
            raise unreadable_url("PostgreSQL") from None
        self._settings: dict[str, Any] = {
            "connect_timeout": math.ceil(timeout),
            "fallback_application_name": "agno-port",
            **given,
        }
        host, port, database, wanted = (
            given.get(name) or os.environ.get(variable, default)
            for name, variable, default in (
                ("hostaddr" if "hostaddr" in given else "host", "PGHOST", "its default socket"),
                ("port", "PGPORT", "5432"),
                ("dbname", "PGDATABASE", ""),
                ("target_session_attrs", "PGTARGETSESSIONATTRS", ""),
            )
        )
        self.name = f"PostgreSQL at {host}:{port}/{database}"
        self._takes_any_host = not wanted
        self._begin()

    def require_search_path(self) -> None:
        """A pooler may drop the URL's `options` without a word, and apps would then share one schema."""
        asked = re.findall(r'search_path=[\\" ]*(\w+)', self._settings.get("options", ""))
        if asked and asked[-1] not in self.run(PostgresStatement("SHOW search_path", only_reads=True))[0][0]:
            raise failure(
                self.name,
                "the search_path in the URL's options did not reach the server, as happens behind a pooler. "
                "Remove it, and pass schema= with the schema that holds the threads.",
            )

    def close(self) -> None:
        super().close()
        if self._process == os.getpid():
            self._close_idle()

    def _begin(self) -> None:
        self._idle: list[_Connection] = []
        self._slots = threading.Semaphore(MOST_CONNECTIONS)
        self._process = os.getpid()

    @contextmanager
    def _borrowed(self) -> Iterator[_Connection]:
        if self._process != os.getpid():
            self._begin()  # the connections are the parent's
        slots, connection = self._slots, None
        if not slots.acquire(timeout=self._timeout):
            raise failure(self.name, f"no connection was free within timeout={self._timeout:g} s")
        try:
            connection = self._reused() or self._connect()
            yield connection
        finally:
            if connection is not None:
                self._take_back(connection)
            slots.release()

    def _connect(self) -> _Connection:
        connection = _Connection.connect(**self._settings)
        if self._takes_any_host and is_read_only(connection):
            # libpq took the first host that answered. Without a primary, threads can still be read there.
            with suppress(psycopg.OperationalError):
                settings: dict[str, Any] = self._settings | {"target_session_attrs": "read-write"}
                primary = _Connection.connect(**settings)
                connection.close()
                connection = primary
        connection.opened_at = time.monotonic()
        return connection

    def _reused(self) -> _Connection | None:
        for connection in self._taking_idle():
            if connection.is_usable:
                return connection
            connection.close()
        return None

    def _take_back(self, connection: _Connection) -> None:
        if self._is_closed or connection.closed:
            connection.close()
            self._close_idle()  # they lead to the same server, and each would fail a run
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
