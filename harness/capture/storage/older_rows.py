"""Whether a live run left alone the rows that a table had before it.

If it did, deleting the newer rows takes a replay's copy all the way back, whatever the statements were. An
upsert does not tell by itself whether it added a row or replaced one. The digests here are never stored.
"""

from __future__ import annotations

import contextlib
import hashlib
import sqlite3

from harness.formats.recording import Table
from harness.isolation.databases import quoted

_LARGEST = 16 << 20  # bytes; the live run waits while all of a database is read


def digests(connection: sqlite3.Connection, tables: dict[str, Table]) -> dict[str, bytes]:
    """Of each table's definition and its rows up to `last_row`. One that cannot be read is left out."""
    [[size]] = connection.execute("select page_count * page_size from pragma_page_count, pragma_page_size")
    found = {}
    for name, table in tables.items():
        if size <= _LARGEST and table.last_row is not None:
            with contextlib.suppress(sqlite3.Error):
                parts = connection.execute("select sql from sqlite_master where lower(tbl_name) = ?", [name])
                rows = connection.execute(
                    f"select rowid, * from {quoted(name)} where rowid <= ? order by rowid", [table.last_row]
                )
                found[name] = hashlib.sha256(repr([*parts, *rows]).encode()).digest()
    return found
