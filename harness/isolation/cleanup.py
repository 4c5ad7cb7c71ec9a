"""Scratch folders and process groups that go even if this process is killed.

A helper process is told of each, and clears what is left when its input closes. It runs this file.
"""

from __future__ import annotations

import atexit
import contextlib
import functools
import json
import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import IO

_TRIES = 50  # a tenth of a second apart, while a replay that is being ended may still write


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """A temporary folder. It is private to the user, since it may hold copies of their data."""
    folder = os.path.realpath(tempfile.mkdtemp(prefix="agno-port-"))
    try:
        _send(True, folder)
        yield Path(folder)
    finally:
        _remove(folder)
        _send(False, folder)


@contextlib.contextmanager
def removed_if_killed(item: str | int) -> Iterator[None]:
    """Have the helper remove a folder, or kill a process group by its leader's id, if we die meanwhile."""
    _send(True, item)
    try:
        yield
    finally:
        _send(False, item)


def _send(is_added: bool, item: str | int) -> None:
    with contextlib.suppress(OSError, ValueError):  # without it, we still clear up after ourselves
        _helper().write(json.dumps([is_added, item]).encode() + b"\n")


@functools.cache
def _helper() -> IO[bytes]:
    nothing = subprocess.DEVNULL
    process = subprocess.Popen(
        [sys.executable, "-I", "-S", __file__],
        bufsize=0,
        cwd=os.sep,
        stdin=subprocess.PIPE,
        stdout=nothing,
        stderr=nothing,
        start_new_session=True,
    )
    assert process.stdin is not None
    atexit.register(process.communicate)
    return process.stdin


def _remove(folder: str) -> None:
    for _ in range(_TRIES):
        # Unlike `shutil.rmtree`, it gets into folders that the app has made read-only.
        tempfile.TemporaryDirectory._rmtree(folder, ignore_errors=True)  # type: ignore[attr-defined]
        if not os.path.exists(folder):
            return
        time.sleep(0.1)


def _main() -> None:
    left: set[str | int] = set()
    for is_added, item in map(json.loads, sys.stdin.buffer):
        (left.add if is_added else left.discard)(item)
    for item in sorted(left, key=lambda item: isinstance(item, str)):
        if isinstance(item, str):
            _remove(item)
        else:
            with contextlib.suppress(OSError):
                os.kill(*((item, signal.SIGTERM) if os.name == "nt" else (-item, signal.SIGKILL)))


if __name__ == "__main__":
    _main()
