"""A file as a recording or a trace holds it, and putting it back for a replay."""

from __future__ import annotations

import codecs
import os
import re
import stat
import tempfile
from pathlib import Path, PurePath

from harness.formats.trace import FileState
from harness.isolation import databases, paths
from harness.isolation.overlay import Overlay
from harness.secrets import fields

LARGEST_FILE = 1 << 20
LARGEST_TOTAL = 8 << 20  # of files and rows, in a recording and again in a trace

# The scrubber cannot see into gzip, zip, zstd, bzip2, xz or Parquet, and a database is never stored whole.
_NOT_STORED = (
    b"\x1f\x8b",
    b"PK\x03\x04",
    b"\x28\xb5\x2f\xfd",
    b"BZh",
    b"\xfd7zXZ",
    b"PAR1",
    databases.HEADER,
)
_MARKED_CHARSETS = {codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}


class StoredPaths:
    """Paths as they are stored: from the scenario's root, the home folder or the temporary one."""

    def __init__(self, root: Path) -> None:
        folders = {".": str(root), "~": os.path.expanduser("~"), "$TMPDIR": tempfile.gettempdir()}
        self._folders = {name: os.path.realpath(folder) for name, folder in folders.items()}

    def stored(self, path: str) -> str:
        for name, folder in self._folders.items():
            if paths.is_within(path, folder):
                return f"{name}/{PurePath(path).relative_to(folder).as_posix()}"
        return PurePath(path).as_posix()

    def in_text(self, text: str) -> str:
        """With the absolute paths in it as they are stored, so that it is the same on another machine."""
        for name, folder in self._folders.items():
            if folder in text and os.path.basename(folder):
                text = re.sub(rf"(?<![\w.~-]){re.escape(folder)}(?![\w-]|\.\w)", name, text)
        return text

    def path(self, stored: str) -> str:
        first, _, rest = stored.partition("/")
        return os.path.abspath(os.path.join(self._folders[first], rest) if first in self._folders else stored)


def why_not_stored(content: bytes | None) -> str | None:
    if content is None or len(content) > LARGEST_FILE:
        return f"it is over {LARGEST_FILE >> 20} MiB"
    if content.startswith(_NOT_STORED):
        return "it is compressed, or a database"
    # A mark in the secret's place has another length, which would break the pickle.
    return "it is a pickle with a secret in it" if any(fields.in_pickles(content)) else None


def as_text(content: bytes) -> tuple[str, str]:
    """With the charset that turns it back into the same bytes. The scrubber reads text only."""
    charset = _MARKED_CHARSETS.get(content[:2], "utf-8")
    try:
        return content.decode(charset), charset
    except UnicodeDecodeError:
        return content.decode("latin-1"), "latin-1"


def restore(overlay: Overlay, state: FileState, path: str) -> None:
    """Make `path` look to the replay as it did to the live run."""
    if paths.is_within(path, overlay.scratch):  # in the replay's own temporary folder
        if state.kind in ("file", "folder"):
            os.makedirs(path if state.kind == "folder" else os.path.dirname(path), exist_ok=True)
        if state.kind == "file":
            _write(path, state)
        return
    if overlay.is_direct(path):
        return
    found = overlay.status(path)
    if state.kind == "absent":
        overlay.discard(path)
    elif state.kind == "folder":
        overlay.make_folders(path)
        if state.entries is not None:
            for name in state.entries:
                if overlay.status(entry := os.path.normpath(os.path.join(path, name))) is None:
                    restore(overlay, FileState(name, "folder" if name.endswith("/") else "file"), entry)
            overlay.limit_listing(path, [name.rstrip("/") for name in state.entries])
    elif state.kind != "mode" and not (state.text is None and _will_do(found, state)):
        overlay.make_folders(os.path.dirname(path))
        is_private = overlay.locate(path) != path and os.access(overlay.own(path), os.W_OK)
        if state.kind == "link" or not (is_private and _is_file(found)):
            overlay.discard(path)  # a private file is written over instead, since the app may have it open
        _write(overlay.own(path), state)
    if state.modified is not None:
        os.utime(overlay.copy(path), ns=(state.modified, state.modified))
    # A checkout has other permissions, and so has a file whose own the live run changed.
    if state.mode and _is_file(found := overlay.status(path)) and mode_of(found) != state.mode:
        paths.real.chmod(overlay.copy(path), int(state.mode, 8))


def mode_of(found: os.stat_result | None) -> str | None:
    """A folder inherits its other bits from the one above."""
    if found is None or stat.S_ISLNK(found.st_mode) or os.name == "nt":
        return None
    return f"{found.st_mode & (0o777 if stat.S_ISDIR(found.st_mode) else 0o7777):03o}"


def _is_file(found: os.stat_result | None) -> bool:
    return found is not None and stat.S_ISREG(found.st_mode)


def _will_do(found: os.stat_result | None, state: FileState) -> bool:
    """For a file whose content is not stored. One that the run wrote without reading it has a size."""
    return found is not None and _is_file(found) and state.size is None


def _write(path: str, state: FileState) -> None:
    if state.kind == "link":
        os.symlink(state.text or "", path)
        return
    with open(path, "wb") as file:
        if state.text is None:
            file.truncate(state.size or 0)
        else:
            file.write(state.text.encode(state.charset))
