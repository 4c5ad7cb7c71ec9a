"""A saver in one SQLite file, which processes on one machine can share."""

from __future__ import annotations

import os
import sqlite3
from typing import Unpack

from agno_port.checkpoint.backends.sqlite import SqliteBackend
from agno_port.checkpoint.log.saver import LogSaver, SaverOptions


class SqliteSaver(LogSaver):
    """A saver in an SQLite file.

    Give it a path, or a connection that was opened with `check_same_thread=False` and that stays yours.
    """

    saves_unwritten_keys = True

    def __init__(
        self, conn: str | os.PathLike[str] | sqlite3.Connection, **options: Unpack[SaverOptions]
    ) -> None:
        super().__init__(lambda: SqliteBackend(conn), **options)
