"""Finding a project's files, and showing or writing their changes."""

from __future__ import annotations

import difflib
import io
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from harness.errors import BadInput
from harness.formats import storage
from harness.migrate import references

PYTHON = (".py", ".pyi", ".pyw")
_NOT_THE_APPS = ("site-packages", "dist-packages", "node_modules", "__pycache__", "__pypackages__")


def find(paths: Sequence[Path], on_error: Callable[[OSError], None]) -> list[Path]:
    """Each file once, by its real path. Links inside a folder are not followed."""
    found: list[Path] = []
    for path in paths:
        if not (path.is_dir() or path.is_file()):
            raise BadInput(f"{path}: no such file or folder")
        if _is_an_environment(path):
            raise BadInput(f"{path}: a virtual environment; name the app's own folder")
        found += _under(path.resolve(), on_error) if path.is_dir() else [path.resolve()]
    if not found:
        raise BadInput(f"{', '.join(map(str, paths))}: no Python files")
    return list(dict.fromkeys(found))


def _under(root: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    for folder, folders, names in os.walk(root, onerror=on_error):
        folders[:] = sorted(name for name in folders if not _is_skipped(Path(folder, name)))
        for path in (Path(folder, name) for name in sorted(names)):
            if (
                (path.suffix in PYTHON or references.is_of_interest(path))
                and path.is_file()
                and not path.is_symlink()
            ):
                yield path


def _is_an_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))


def _is_skipped(folder: Path) -> bool:
    is_built = folder.name == "build" and os.path.isdir(folder / "lib")  # setuptools' copy of the app
    return (
        folder.name.startswith(".") or folder.name in _NOT_THE_APPS or is_built or _is_an_environment(folder)
    )


def diff(name: Path, old: bytes, new: bytes) -> bytes:
    """As git writes one: only a line feed ends a line, and the bytes are the file's own."""
    lines = difflib.diff_bytes(
        difflib.unified_diff,
        io.BytesIO(old).readlines(),
        io.BytesIO(new).readlines(),
        _in_a_header(f"a/{name.as_posix()}"),
        _in_a_header(f"b/{name.as_posix()}"),
    )
    return b"".join(
        line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in lines
    )


def _in_a_header(name: str) -> bytes:
    if any(character in name for character in '"\\\t\r\n'):
        return os.fsencode(json.dumps(name, ensure_ascii=False))
    return os.fsencode(name) + b"\t" * (" " in name)


def replace(contents: Mapping[Path, bytes]) -> None:
    """No file is replaced until all the new ones are on disk. Each keeps its permissions."""

    def write(path: Path, draft: Path) -> None:
        with draft.open("xb") as file:
            shutil.copymode(path, draft)
            file.write(contents[path])
            file.flush()
            os.fsync(file.fileno())

    storage.replace_together(contents, write)
