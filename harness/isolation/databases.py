"""The files of SQLite databases: which one a name means, and its private copy."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Mapping
from sqlite3 import Connection as _Connection
from typing import Any
from urllib.parse import parse_qs, quote, unquote, urlsplit

from harness.isolation import file_calls, known_places, overhead, paths
from harness.isolation.file_calls import FileUse
from harness.isolation.overlay import Overlay, delete

HEADER = b"SQLite format 3\0"

_TRIES_TO_COPY = 5
_NAMES_A_FILE = re.compile(
    r"""(\b(?:ATTACH(?:\s+DATABASE)?|VACUUM(?:\s+\w+)?\s+INTO)\s+)('(?:[^']|'')*'|"[^"]*"|\?|:\w+)""", re.I
)

files: set[str] = set()  # of the databases that the app has opened


def opened(path: str, mode: str = "rwc") -> contextlib.closing[_Connection]:
    """A connection of our own, which is neither redirected nor listened to."""
    return contextlib.closing(_Connection(f"{_uri(path)}?mode={mode}", 1, uri=True, isolation_level=None))


def watching(path: str) -> _Connection:
    """Likewise, for any thread to look at the file. It never waits."""
    return _Connection(f"{_uri(path)}?mode=rw", 0, uri=True, check_same_thread=False)


def _uri(path: str) -> str:
    return f"file:{quote(os.fsencode(path.replace(os.sep, '/')))}"


def file_of(name: str, *, is_uri: bool) -> str | None:
    """None for a database in memory."""
    if is_uri and name.startswith("file:"):
        parts = urlsplit(name)
        options = parse_qs(parts.query)
        if "memory" in options.get("mode", ()) or "memdb" in options.get("vfs", ()):
            return None
        name = unquote(re.sub(r"^/(?=\w:)", "", parts.path) if os.name == "nt" else parts.path)
    return None if name in ("", ":memory:") else name


def private_copy(overlay: Overlay, path: str) -> str:
    """With its journal, which may hold the latest rows. The copy is made anew if a writer got in between."""
    if overlay.status(path) is None:
        with contextlib.suppress(OSError):  # SQLite says itself that it cannot open the file
            overlay.to_write(path)
    parts = [path, *(path + ending for ending in paths.SIDE_FILES[:2])]
    for tries_left in reversed(range(0 if overlay.locate(path) != path else _TRIES_TO_COPY)):
        before = _versions(parts)
        copies = list(map(overlay.copy, parts))
        if _versions(parts) == before or not tries_left:
            break
        for copy in copies:
            delete(copy)
    return overlay.own(path)


def _versions(parts: list[str]) -> list[tuple[int, int] | None]:
    return [found and (found.st_size, found.st_mtime_ns) for found in map(paths.status, parts)]


def redirected(given: Any, *, is_uri: bool) -> tuple[str | None, Any]:
    """The file that the app means, and the name to give SQLite."""
    known = known_places.of_databases.get(os.fspath(given))
    return known or _redirected(given, is_uri)


@overhead.counted
def _redirected(given: Any, is_uri: bool) -> tuple[str | None, Any]:
    name = os.fsdecode(given)
    if (file := file_of(name, is_uri=is_uri or _is_uri_by_default(name))) is None:
        return None, given
    file_calls.report(path := file_calls.resolve(file), FileUse.DATABASE)
    files.add(path)
    if file_calls.overlay is None or file_calls.overlay.is_direct(path):
        return path, given
    copy = private_copy(file_calls.overlay, path)
    if file == name and not name.startswith("file:"):
        known_places.keep(known_places.of_databases, name, path, copy)
    return path, copy if file == name else f"{_uri(copy)}?{urlsplit(name).query}"


def with_files_redirected(sql: str, parameters: Any, *, is_uri: bool) -> tuple[str, Any]:
    """`ATTACH` and `VACUUM INTO` open a file of their own."""

    def place(name: Any) -> str:
        return os.fsdecode(redirected(name, is_uri=is_uri)[1])

    def rewritten(found: re.Match[str]) -> str:
        nonlocal parameters
        lead, name = found.groups()
        if sql.count("'", 0, found.start()) % 2:  # within a text
            return found[0]
        if name == "?" and parameters:
            parameters = [place(parameters[0]), *parameters[1:]]
        elif isinstance(parameters, Mapping) and name[1:] in parameters:
            parameters = {**parameters, name[1:]: place(parameters[name[1:]])}
        elif name[0] in "'\"":
            return lead + "'" + place(name[1:-1].replace("''", "'")).replace("'", "''") + "'"
        return found[0]

    return _NAMES_A_FILE.sub(rewritten, sql), parameters


def _is_uri_by_default(name: str) -> bool:
    if not name.startswith("file:"):
        return False
    with contextlib.closing(_Connection(":memory:")) as connection:
        return ("USE_URI",) in connection.execute("pragma compile_options").fetchall()


def stays_inside(name: str | None) -> bool:
    """SQLite does not tell a name that is given as a parameter; that one is redirected by now."""
    file = name and file_of(name, is_uri=True)
    return not file or file_calls.overlay is None or file_calls.overlay.is_direct(os.path.abspath(file))


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'
