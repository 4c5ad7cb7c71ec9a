"""Finding a project's files, and showing or writing their changes."""

from __future__ import annotations

import contextlib
import difflib
import io
import json
import os
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from harness import signals
from harness.errors import BadInput
from harness.formats import storage
from harness.migrate import references

PYTHON = (".py", ".pyi", ".pyw")
NOTEBOOK = ".ipynb"
_NOT_THE_APPS = ("site-packages", "dist-packages", "node_modules", "__pycache__", "__pypackages__")
_SIGNS_OF_A_PROJECT = (
    *("pyproject.toml", "setup.py", "setup.cfg", "requirements.txt", "Pipfile"),
    *("langgraph.json", "scenarios", ".git"),
)


class Edit(NamedTuple):
    """A file's content before and after."""

    old: bytes
    new: bytes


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
        folders[:] = sorted(name for name in folders if not is_skipped(Path(folder, name)))
        for path in (Path(folder, name) for name in sorted(names)):
            if (
                (path.suffix in (*PYTHON, NOTEBOOK) or references.is_of_interest(path))
                and path.is_file()
                and not path.is_symlink()
            ):
                yield path


def project_of(path: Path) -> Path:
    """The nearest folder that looks like the top of a project, or else the path's own."""
    folder = path.resolve() if path.is_dir() else path.resolve().parent
    return _nearest_with(_SIGNS_OF_A_PROJECT, folder) or folder


def repository_of(folder: Path) -> Path | None:
    return _nearest_with((".git",), folder)


def _nearest_with(names: Sequence[str], folder: Path) -> Path | None:
    """Not above the home folder. A repository there is one of settings, and too large to search."""
    home = Path(os.path.expanduser("~")).resolve()
    for one in (folder, *folder.parents[:-1]):
        if any(os.path.exists(one / name) for name in names if (one, name) != (home, ".git")):
            return one
        if one == home:
            break
    return None


def is_part_of(path: Path, folder: Path) -> bool:
    """Whether a search of the folder would reach it."""
    between = (one for one in path.parents if one != folder and one.is_relative_to(folder))
    return path.is_relative_to(folder) and not any(map(is_skipped, between))


def _is_an_environment(folder: Path) -> bool:
    return any(os.path.exists(folder / sign) for sign in ("pyvenv.cfg", "conda-meta"))


def is_skipped(folder: Path) -> bool:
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


def replace(edits: Mapping[Path, Edit]) -> None:
    """All files or none. Each keeps its permissions."""
    for path, edit in edits.items():
        if _content_of(path) != edit.old:  # a rehearsal leaves time for that
            raise BadInput(f"{path}: changed while this ran, so nothing is written; run it again")
    with signals.postponed():
        try:
            _replace_with({path: edit.new for path, edit in edits.items()})
        except BadInput:  # on Windows, a file that is open elsewhere refuses only at the last moment
            _replace_with({path: edit.old for path, edit in edits.items() if _content_of(path) == edit.new})
            raise


def _content_of(path: Path) -> bytes | None:
    with contextlib.suppress(OSError):
        return path.read_bytes()
    return None


def _replace_with(contents: Mapping[Path, bytes]) -> None:
    def write(path: Path, draft: Path) -> None:
        with draft.open("xb") as file:
            shutil.copymode(path, draft)
            file.write(contents[path])
            file.flush()
            os.fsync(file.fileno())

    storage.replace_together(contents, write)
