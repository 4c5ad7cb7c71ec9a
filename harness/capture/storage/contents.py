"""What a run has written or printed, in the form in which it can be compared."""

from __future__ import annotations

import contextlib
import gc
import importlib
import io
import json
import os
import re
import stat
import sys
import tarfile
import zipfile
from collections.abc import Callable
from functools import partial

from harness.capture.storage.file_states import LARGEST_FILE, why_not_stored

_ADDRESS = re.compile(r"(?<= at 0x)[0-9a-fA-F]{6,}(?=>)")
_FRAME = re.compile(r'^([ |]+)File ".*", line \d+, in .*\n(?:\1  .*\n)*', re.MULTILINE)
_BUFFERED = (io.TextIOWrapper, io.BufferedWriter, io.BufferedRandom)
_TAR_MAGIC_AT = 257
_DEEPEST = 3  # archives within archives
_MOST_CELLS = LARGEST_FILE // 8  # no more fit into what is stored


def without_internals(text: str) -> str:
    """An object's address and a traceback's frames change with the engine, whatever the app does."""
    return _FRAME.sub("", _ADDRESS.sub("0", text))


def unpacked(content: bytes, depth: int = _DEEPEST) -> bytes:
    """What a compressed file or an archive holds, if that can be stored. Else `content` itself."""
    unpack = next((one for start, one in _UNPACKERS.items() if content.startswith(start)), None)
    unpack = _tar_members if content.startswith(b"ustar", _TAR_MAGIC_AT) else unpack
    if unpack is None or not depth or len(content) > LARGEST_FILE:
        return content
    try:
        parts = [unpacked(part, depth - 1) for part in unpack(io.BytesIO(content))]
    except Exception:  # it is damaged or its library is missing, and each library has errors of its own
        return content
    # The scrubber must be able to read each part, which it is given in one charset.
    if not parts or any(part[:2] in (b"\xff\xfe", b"\xfe\xff") or why_not_stored(part) for part in parts):
        return content
    return whole if len(whole := b"\n".join(parts)) <= LARGEST_FILE else content


def _decompressed(library: str, file: io.BytesIO) -> list[bytes]:
    """Python may be built without any of these."""
    module = importlib.import_module(library)
    if library == "zstandard":  # its `open` stops after the first frame
        file = module.ZstdDecompressor().stream_reader(file, read_across_frames=True)
        return [io.BufferedReader(file).read(LARGEST_FILE + 1)]
    return [module.open(file).read(LARGEST_FILE + 1)]


def _members(file: io.BytesIO) -> list[bytes]:
    archive = zipfile.ZipFile(file)
    if sum(member.file_size for member in archive.infolist()) > LARGEST_FILE:
        return []
    names = sorted(archive.namelist())
    return [part for name in names for part in (f"[{name}]".encode(), archive.read(name))]


def _tar_members(file: io.BytesIO) -> list[bytes]:
    """Without their times, owners and permissions, which depend on the machine."""
    parts = []
    with tarfile.open(fileobj=file, mode="r:") as archive:
        for member in sorted(archive, key=lambda one: one.name):
            data = archive.extractfile(member) if member.isfile() else None
            held = data.read(LARGEST_FILE + 1) if data else os.fsencode(member.linkname)
            parts += [os.fsencode(f"[{member.name}]"), held]
    return parts


def _parquet_rows(file: io.BytesIO) -> list[bytes]:
    """Only if the app has loaded pyarrow. Each value is labelled, so that the scrubber knows a password."""
    reader = sys.modules["pyarrow.parquet"].ParquetFile(file)
    if reader.metadata.num_rows * reader.metadata.num_columns > _MOST_CELLS:
        return []
    table = reader.read(use_threads=False)
    rows = (json.dumps(row, ensure_ascii=False, default=_cell) for row in table.to_pylist())
    columns = [[column.name, str(column.type)] for column in table.schema]
    # What pandas adds holds its version, so only the index is kept, which may be nowhere else.
    metadata = dict(table.schema.metadata or {})
    index = json.loads(metadata.pop(b"pandas", "{}")).get("index_columns")
    head = json.dumps([columns, index, {_cell(key): _cell(held) for key, held in metadata.items()}])
    return [line.encode() for line in (head, *rows)]


def _cell(value: object) -> str:
    return value.decode("latin-1") if isinstance(value, bytes) else str(value)


_UNPACKERS: dict[bytes, Callable[[io.BytesIO], list[bytes]]] = {
    b"\x1f\x8b": partial(_decompressed, "gzip"),
    b"BZh": partial(_decompressed, "bz2"),
    b"\xfd7zXZ": partial(_decompressed, "lzma"),
    b"\x28\xb5\x2f\xfd": partial(_decompressed, "zstandard"),
    b"PK\x03\x04": _members,
    b"PAR1": _parquet_rows,
}


def flush_open_files() -> None:
    """As Python does when it exits. A log that the app keeps open may have all its lines in a buffer."""
    for one in gc.get_objects():
        if type(one) in _BUFFERED:
            with contextlib.suppress(OSError, ValueError):
                if one.writable() and stat.S_ISREG(os.fstat(one.fileno()).st_mode):
                    one.flush()
