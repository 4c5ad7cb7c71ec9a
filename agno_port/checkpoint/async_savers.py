"""Our savers serve sync and async runs alike. Under LangGraph's async names, `setup` is awaited."""

from __future__ import annotations

import os
import sqlite3
from typing import Unpack

from agno_port.checkpoint.log.saver import LogSaver, SaverOptions
from agno_port.checkpoint.postgres import PostgresSaver
from agno_port.checkpoint.redis import RedisSaver
from agno_port.checkpoint.sqlite import SqliteSaver


class _AwaitedSetup(LogSaver):
    async def setup(self) -> None:  # type: ignore[override]
        await self.backend.off_loop(self.backend.set_up)

    asetup = setup


class AsyncSqliteSaver(_AwaitedSetup, SqliteSaver):
    """A `SqliteSaver` whose `setup` is awaited."""

    def __init__(
        self, conn: str | os.PathLike[str] | sqlite3.Connection, **options: Unpack[SaverOptions]
    ) -> None:
        if not isinstance(conn, (str, os.PathLike, sqlite3.Connection)):
            raise TypeError("AsyncSqliteSaver takes the database's path in place of an aiosqlite connection")
        super().__init__(conn, **options)


class AsyncPostgresSaver(_AwaitedSetup, PostgresSaver):
    """A `PostgresSaver` whose `setup` is awaited."""


class AsyncRedisSaver(_AwaitedSetup, RedisSaver):
    """A `RedisSaver` whose `setup` is awaited."""
