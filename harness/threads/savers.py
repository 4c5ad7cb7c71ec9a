"""Opening the saver that an argument names."""

from __future__ import annotations

import importlib
import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from agno_port import checkpoint
from agno_port.checkpoint.backends.common import TIMEOUT
from agno_port.checkpoint.codec.envelope import Envelope
from agno_port.checkpoint.log.saver import LogSaver
from harness.errors import BadInput

KEY_VARIABLE = "AGNO_PORT_ENCRYPTION_KEY"

_KINDS = {"postgresql": "postgres", "postgres": "postgres", "redis": "redis", "rediss": "redis"}
_CHOICES = "an SQLite path, postgresql://... or redis://..."
_OUR_TABLE, _THEIR_TABLE = "agno_port_threads", "checkpoints"
_BUSY_SECONDS = 60
# Our saver makes its tables in the first schema of the search path. LangGraph's reads from any.
_POSTGRES_TABLES = f"""
    SELECT tablename FROM pg_tables WHERE schemaname = current_schema()
    UNION SELECT '{_THEIR_TABLE}' WHERE to_regclass('{_THEIR_TABLE}') IS NOT NULL
"""


@contextmanager
def for_writing(address: str, *, allow_data_loss: bool = False) -> Iterator[LogSaver]:
    classes = {"sqlite": "SqliteSaver", "postgres": "PostgresSaver", "redis": "RedisSaver"}
    kind, keys = _kind_of(address), _keys()
    target = address
    options: dict[str, Any] = {"allow_data_loss": allow_data_loss} if kind == "redis" else {}
    if kind == "postgres":
        target, options["schema"] = _without_schema(address)
    try:
        saver = getattr(checkpoint, classes[kind])(target, encryption_key=keys, **options)
    except (ImportError, ValueError) as error:
        raise BadInput(f"{address}: {error}") from error
    with saver:
        yield saver


@contextmanager
def for_reading(address: str) -> Iterator[LogSaver]:
    """A saver makes its file and its tables when it opens, so first they are looked for."""
    kind = _kind_of(address)
    if kind == "sqlite":
        with _reading_sqlite(address, _OUR_TABLE) as connection:
            yield checkpoint.SqliteSaver(connection, encryption_key=_keys())
        return
    if kind == "postgres":
        with _reading_postgres(address, _OUR_TABLE):
            pass
    with for_writing(address, allow_data_loss=True) as saver:  # so that threads can be got off such a server
        yield saver


@contextmanager
def for_deleting(address: str) -> Iterator[LogSaver]:
    with for_reading(address):  # it must be there already
        pass
    with for_writing(address, allow_data_loss=True) as saver:
        yield saver


@contextmanager
def of_langgraph(address: str) -> Iterator[Any]:
    """On a connection that cannot write."""
    kind = _kind_of(address)
    if kind == "redis":
        raise BadInput(f"{address}: to import from Redis, give its saver to import_threads() in Python")
    module = _needed(f"langgraph.checkpoint.{kind}", f"langgraph-checkpoint-{kind}")
    with (_reading_sqlite if kind == "sqlite" else _reading_postgres)(address, _THEIR_TABLE) as connection:
        yield (module.SqliteSaver if kind == "sqlite" else module.PostgresSaver)(connection)


def is_one_file(first: str, second: str) -> bool:
    return os.path.exists(first) and os.path.exists(second) and os.path.samefile(first, second)


def _kind_of(address: str) -> str:
    scheme, is_url, rest = address.partition("://")
    if not is_url:
        if address in ("", ":memory:") or re.search(r"\b(host|dbname|password)\s*=|^\w\w+:/", address):
            raise BadInput(f"{address!r}: expected {_CHOICES}")
        return "sqlite"
    if scheme not in _KINDS:
        raise BadInput(f"{address}: expected {_CHOICES}")
    # A driver would take a part of such a password for the host, and name it in its error.
    if re.search(r"[@/?#\[\]]", re.sub(r"\?\w+=.*", "", rest).rpartition("@")[0]):
        raise BadInput(f"{address}: percent-encode any of @ / ? # [ ] in the user name and the password")
    return _KINDS[scheme]


def _without_schema(address: str) -> tuple[str, str | None]:
    """The URL for libpq, and its `schema=`, which libpq does not know."""
    base, _, query = address.partition("?")
    options = query.split("&")
    schemas = [unquote(option.partition("=")[2]) for option in options if option.startswith("schema=")]
    others = "&".join(option for option in options if not option.startswith("schema="))
    return f"{base}?{others}" if others else base, schemas[-1] if schemas else None


def _keys() -> list[str] | None:
    keys = os.environ.get(KEY_VARIABLE, "").replace(",", " ").split() or None
    try:
        Envelope(keys)
    except ImportError as error:
        raise BadInput(str(error)) from error
    except ValueError:
        raise BadInput(f"{KEY_VARIABLE} must hold Fernet keys, separated by commas") from None
    return keys


def _needed(module: str, package: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise BadInput(f"{module} cannot be imported: pip install '{package}'") from error


@contextmanager
def _reading_sqlite(address: str, table: str) -> Iterator[sqlite3.Connection]:
    if not os.path.isfile(address):
        raise BadInput(f"{address}: {'not a file' if os.path.exists(address) else 'no such file'}")
    path = Path(address).resolve()
    if any(os.path.exists(f"{path}-{side}") for side in ("wal", "journal")):
        mode = "mode=ro"  # it is in use, or its last user died; a writer would fold the log into it
    elif os.access(path, os.W_OK) and os.access(path.parent, os.W_OK):
        mode = "mode=rw"  # only so that SQLite removes its side files again
    else:
        mode = "immutable=1"  # side files cannot be made
    try:
        uri = f"{path.as_uri()}?{mode}"
        connection = sqlite3.connect(uri, timeout=_BUSY_SECONDS, uri=True, check_same_thread=False)
        with closing(connection):
            connection.execute("PRAGMA query_only = ON")
            _require(
                address, table, {name for (name,) in connection.execute("SELECT name FROM sqlite_master")}
            )
            yield connection
    except sqlite3.Error as error:
        raise BadInput(f"{address} cannot be read: {error}") from error


@contextmanager
def _reading_postgres(address: str, table: str) -> Iterator[Any]:
    psycopg = _needed("psycopg", "agno-port[postgres]")
    url, schema = _without_schema(address)
    try:
        with psycopg.connect(url, prepare_threshold=None, connect_timeout=int(TIMEOUT)) as connection:
            # All in one transaction: behind a pooler, a session's settings would pass to the app's workers.
            connection.execute("SET TRANSACTION READ ONLY, ISOLATION LEVEL READ COMMITTED")
            connection.execute("SET LOCAL idle_in_transaction_session_timeout = 0")
            if schema is not None:
                connection.execute("SELECT set_config('search_path', quote_ident(%s), true)", [schema])
            _require(address, table, {name for (name,) in connection.execute(_POSTGRES_TABLES)})
            yield connection
    except (psycopg.Error, UnicodeError) as error:
        raise BadInput(f"{address} cannot be read: {error}") from error


def _require(address: str, table: str, tables: set[str]) -> None:
    if table in tables:
        return
    if table == _OUR_TABLE:
        hint = "; LangGraph's come over with `agno-port threads import`" * (_THEIR_TABLE in tables)
        raise BadInput(f"{address} holds no agno-port threads{hint}")
    hint = "; agno-port's are copied with `agno-port threads restore`" * (_OUR_TABLE in tables)
    raise BadInput(f"{address} holds no LangGraph threads{hint}")
