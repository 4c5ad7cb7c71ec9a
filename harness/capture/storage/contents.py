"""What a run has written or printed, in the form in which it can be compared."""

from __future__ import annotations

import contextlib
import gc
import gzip
import io
import os
import re
import stat
import zipfile
import zlib

from harness.capture.storage.file_states import LARGEST_FILE, why_not_stored

_ADDRESS = re.compile(r"(?<= at 0x)[0-9a-fA-F]{6,}(?=>)")
_FRAME = re.compile(r'^([ |]+)File ".*", line \d+, in .*\n(?:\1  .*\n)*', re.MULTILINE)
_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)


def without_internals(text: str) -> str:
    """An object's address and a traceback's frames change with the engine, whatever the app does."""
    return _FRAME.sub("", _ADDRESS.sub("0", text))


def unpacked(content: bytes) -> bytes:
    """What a gzip or zip file holds, such as a spreadsheet, if that can be stored. Else `content` itself."""
    with contextlib.suppress(OSError, EOFError, RuntimeError, ValueError, zlib.error, zipfile.BadZipFile):
        parts = []
        if content.startswith(b"\x1f\x8b"):
            parts = [gzip.GzipFile(fileobj=io.BytesIO(content)).read(LARGEST_FILE + 1)]
        elif content.startswith(b"PK\x03\x04"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            if sum(member.file_size for member in archive.infolist()) <= LARGEST_FILE:
                names = sorted(archive.namelist())
                parts = [part for name in names for part in (f"[{name}]".encode(), archive.read(name))]
        # The scrubber must be able to read each part, which it is given in one charset.
        if parts and not any(
            why_not_stored(part) or part[:2] in (b"\xff\xfe", b"\xfe\xff") for part in parts
        ):
            return b"\n".join(parts)
    return content


def flush_open_files() -> None:
    """As Python does when it exits. A log that the app keeps open may have all its lines in a buffer."""
    for one in gc.get_objects():
        if type(one) in _BUFFERED:
            with contextlib.suppress(OSError, ValueError):
                if one.writable() and stat.S_ISREG(os.fstat(one.fileno()).st_mode):
                    one.flush()
