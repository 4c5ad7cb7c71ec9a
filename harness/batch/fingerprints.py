"""What a worker on another machine must share with this one, or its verdict would be about something else."""

from __future__ import annotations

import contextlib
import hashlib
import os
from collections.abc import Iterator
from pathlib import Path

import agno_port
import harness
from harness.errors import BadInput
from harness.formats import scenario as scenarios
from harness.runner import loading
from harness.versions import installed_versions

_NOT_THE_APP = ("__pycache__", "node_modules", "site-packages")


def software() -> dict[str, str]:
    """With our own code's digest, since two checkouts may carry one version number."""
    packages = (package.__path__[0] for package in (harness, agno_port))
    return installed_versions() | {"agno-port code": "".join(_digest_of_code(one)[:6] for one in packages)}


def paths_behind(folder: str, candidate: str | None) -> list[str]:
    """The scenario's files, and the folders that its app and candidates are loaded from."""
    paths = [Path(folder, name) for name in scenarios.FILES]
    with contextlib.suppress(BadInput):  # its verdict will say so
        scenario = scenarios.load(Path(folder))
        targets = [scenario.settings.target, *(one.target for one in scenario.settings.candidates)]
        homes = [(scenario.root, target) for target in targets]
        for home, target in homes + ([(Path.cwd(), candidate)] if candidate else []):
            source = (home / loading.split(target)[0]).resolve()
            paths += [home, source] if source.is_file() else [home]
            if source.is_file() and not source.is_relative_to(home):
                paths.append(loading.import_name(source)[0])
    return list(dict.fromkeys(map(str, paths)))


def digest(path: str) -> str | None:
    """Of a file, or of the Python files under a folder. None for what is missing or cannot be read."""
    if os.path.isdir(path):
        return _digest_of_code(path)
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def _digest_of_code(root: str) -> str:
    listing = [(file.relative_to(root).as_posix(), digest(str(file))) for file in _python_files(root)]
    return hashlib.sha256(ascii(listing).encode()).hexdigest()


def _python_files(root: str) -> Iterator[Path]:
    for folder, children, files in os.walk(root):
        children[:] = sorted(
            child
            for child in children
            if not (child.startswith(".") or child in _NOT_THE_APP)
            and not os.path.exists(os.path.join(folder, child, "pyvenv.cfg"))
        )
        yield from (Path(folder, name) for name in sorted(files) if name.endswith(".py"))
