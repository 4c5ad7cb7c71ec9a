"""A saver in a PostgreSQL database, which workers on many machines can share."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, TypeVar, Unpack, cast

from agno_port.checkpoint.backends.base import Backend
from agno_port.checkpoint.backends.common import TIMEOUT, check_timeout, check_url, encoded
from agno_port.checkpoint.log.saver import LogSaver, SaverOptions

if TYPE_CHECKING:
    from psycopg import AsyncConnection, Connection
    from psycopg_pool import AsyncConnectionPool, ConnectionPool

    Source = str | Connection[Any] | AsyncConnection[Any] | ConnectionPool[Any] | AsyncConnectionPool[Any]

Init = TypeVar("Init", bound=Callable[..., None])

_LONGEST_NAME = 63  # bytes; PostgreSQL would cut a longer one, so two schemas could become one


def _taking_conn(init: Init) -> Init:
    """LangGraph's saver calls its first argument `conn`."""

    @functools.wraps(init)
    def renamed(self: object, *args: Any, **options: Any) -> None:
        first = [options.pop("conn")] if "conn" in options else []
        init(self, *first, *args, **options)

    return cast(Init, renamed)


class PostgresSaver(LogSaver):
    """A saver in PostgreSQL.

    Give it a URL, a libpq connection string, or a psycopg connection or pool that stays yours.

    Its tables are in `schema`, or else in the first of the search path. A server that is silent for
    `timeout` s has failed.

    If you give it an async connection or pool, use the async methods in that event loop; the sync ones work
    only from other threads. A connection in pipeline mode is refused. The saver leaves no setting, lock or
    prepared statement in a session, which is why it works behind PgBouncer.

    If a server that has been demoted refuses a write, the saver connects again and sends it to the new
    primary. A write whose answer was lost is not sent again, and raises `StorageError`.
    """

    @_taking_conn
    def __init__(
        self,
        url: Source,
        *,
        schema: str | None = None,
        timeout: float = TIMEOUT,
        **options: Unpack[SaverOptions],
    ) -> None:
        check_timeout(timeout)
        if isinstance(url, str):
            check_url("PostgreSQL", url)
        if schema is not None and not (
            isinstance(schema, str) and 0 < len(encoded(schema)) <= _LONGEST_NAME and "\0" not in schema
        ):
            raise ValueError(f"schema must be a name of 1 to {_LONGEST_NAME} bytes; got {schema!r}")
        super().__init__(lambda: _connect(url, schema, timeout), **options)


def _connect(source: Source, schema: str | None, timeout: float) -> Backend:
    try:
        from agno_port.checkpoint.backends.postgres import PostgresBackend
    except ImportError as error:
        raise ImportError("PostgresSaver needs psycopg: pip install 'agno-port[postgres]'") from error
    return PostgresBackend(source, schema, timeout)
