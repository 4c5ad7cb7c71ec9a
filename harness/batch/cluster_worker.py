"""What runs on a Dask worker.

A verdict from another machine counts only if that has the client's versions and files. So the client sends
their digests, and the worker compares its own before each scenario.

A check has a working directory and templates of its own, and a Dask worker serves others too. So it hands
each scenario to a pool of our workers, which lasts as long as the check.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import importlib
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from harness.batch.judging import Options
from harness.batch.pool import Pool
from harness.errors import BadInput
from harness.formats import scenario as scenarios
from harness.frameworks.names import ENGINE_PACKAGE
from harness.runner import loading
from harness.versions import installed_versions

Digests = dict[str, str | None]  # by path
_NOT_THE_APP = ("__pycache__", "node_modules", "site-packages")


class WorkerMismatch(Exception):
    """A worker differs from the client. The message says how."""


@dataclass(frozen=True)
class ClusterCheck:
    """One run of `check --dask`, as each worker is told of it."""

    id: str
    cwd: str
    options: Options
    software: dict[str, str]


class _Session:
    def __init__(self, check: ClusterCheck) -> None:
        self.pool = Pool(check.options, check.cwd)
        self.software = functools.cache(software)
        self.digest_of_folder = functools.cache(digest)


_sessions: dict[str, _Session] = {}
_lock = threading.Lock()


def verify(check: ClusterCheck, expected: Digests) -> None:
    """Raise `WorkerMismatch` unless this worker has the client's versions and files."""
    session = _session(check)
    installed = session.software()
    for name in sorted(installed.keys() | check.software.keys(), key=lambda name: name.endswith(" code")):
        if installed.get(name) != check.software.get(name):
            there, here = (versions.get(name, "not installed") for versions in (installed, check.software))
            raise WorkerMismatch(f"{name} is {there} there and {here} here")
    if not os.path.isdir(check.cwd):
        raise WorkerMismatch(f"it has no folder {check.cwd}")
    for name, wanted in expected.items():
        path = os.path.join(check.cwd, name)
        is_folder = os.path.isdir(path)
        found = session.digest_of_folder(path) if is_folder else digest(path)
        if found is None and wanted is not None:
            raise WorkerMismatch(f"it cannot read {path}")
        if found != wanted:
            raise WorkerMismatch(
                f"its Python files under {path} differ" if is_folder else f"its {path} differs"
            )


def judge(check: ClusterCheck, expected: Digests, folder: str) -> str:
    verify(check, expected)  # this worker may have joined since the others were verified
    with contextlib.suppress(BadInput):  # its verdict will say so
        project = scenarios.load(Path(check.cwd, folder)).project
        if project and str(project.file) not in expected:
            raise WorkerMismatch(f"it has settings in {project.file}, and there are none here")
    return _session(check).pool.judge(folder)


def end(check: ClusterCheck) -> None:
    """The closed pool is kept, so that a task still on its way starts no process."""
    _session(check).pool.close()


def _session(check: ClusterCheck) -> _Session:
    with _lock:
        return _sessions.setdefault(check.id, _Session(check))


def software() -> dict[str, str]:
    """The installed versions, and a digest of our own code, since two checkouts may carry one version."""
    packages = (importlib.import_module(name).__path__[0] for name in ("harness", ENGINE_PACKAGE))
    return installed_versions() | {"agno-port code": "".join(_digest_of_code(one)[:6] for one in packages)}


def paths_behind(folder: str, candidate: str | None) -> list[str]:
    """The scenario's files, and the folders that its app and candidates are loaded from."""
    paths = [Path(folder, name) for name in scenarios.FILES]
    with contextlib.suppress(BadInput):  # its verdict will say so
        scenario = scenarios.load(Path(folder))
        paths += [scenario.project.file] if scenario.project else []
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
