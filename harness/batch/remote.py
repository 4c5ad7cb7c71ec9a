"""What runs on a Dask worker.

A check has a working directory and templates of its own, and a Dask worker serves others too. So it hands
each scenario to a pool of our workers, which lasts as long as the check.
"""

from __future__ import annotations

import functools
import os
import threading
from dataclasses import dataclass

from harness.batch import fingerprints
from harness.batch.judging import Options
from harness.batch.pool import Pool

Digests = dict[str, str | None]  # by path


class Unfit(Exception):
    """The message says what this worker lacks."""


@dataclass(frozen=True)
class Check:
    id: str
    cwd: str
    options: Options
    software: dict[str, str]


class _Session:
    def __init__(self, check: Check) -> None:
        self.pool = Pool(check.options, check.cwd)
        self.software = functools.cache(fingerprints.software)
        self.digest_of_folder = functools.cache(fingerprints.digest)


_sessions: dict[str, _Session] = {}
_lock = threading.Lock()


def vet(check: Check, expected: Digests) -> None:
    session = _session(check)
    software = session.software()
    for name in sorted(software.keys() | check.software.keys(), key=lambda name: name.endswith(" code")):
        if software.get(name) != check.software.get(name):
            theirs, ours = (versions.get(name, "not installed") for versions in (software, check.software))
            raise Unfit(f"{name} is {theirs} there and {ours} here")
    if not os.path.isdir(check.cwd):
        raise Unfit(f"it has no folder {check.cwd}")
    for name, digest in expected.items():
        path = os.path.join(check.cwd, name)
        is_folder = os.path.isdir(path)
        found = session.digest_of_folder(path) if is_folder else fingerprints.digest(path)
        if found is None and digest is not None:
            raise Unfit(f"it cannot read {path}")
        if found != digest:
            raise Unfit(f"its Python files under {path} differ" if is_folder else f"its {path} differs")


def judge(check: Check, expected: Digests, folder: str) -> str:
    vet(check, expected)  # this worker may have joined since the others were vetted
    return _session(check).pool.judge(folder)


def end(check: Check) -> None:
    """The closed pool is kept, so that a task still on its way starts no process."""
    _session(check).pool.close()


def _session(check: Check) -> _Session:
    with _lock:
        return _sessions.setdefault(check.id, _Session(check))
