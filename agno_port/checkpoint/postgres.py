"""A saver in a PostgreSQL database, which workers on many machines can share."""

from __future__ import annotations

from typing import Unpack

from agno_port.checkpoint.log.backend import Backend
from agno_port.checkpoint.log.saver import LogSaver, Options
from agno_port.checkpoint.servers.access import TIMEOUT, check_access


class PostgresSaver(LogSaver):
    """Give it a URL or a libpq connection string. A server that is silent for `timeout` s has failed."""

    def __init__(self, url: str, *, timeout: float = TIMEOUT, **options: Unpack[Options]) -> None:
        check_access("PostgreSQL", url, timeout)
        super().__init__(lambda: _connect(url, timeout), **options)


def _connect(url: str, timeout: float) -> Backend:
    try:
        from agno_port.checkpoint.servers.postgres_backend import PostgresBackend
    except ImportError as error:
        raise ImportError("PostgresSaver needs psycopg: pip install 'agno-port[postgres]'") from error
    return PostgresBackend(url, timeout)
