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
    """It is private to the user, since it may hold copies of their data."""
    folder = os.path.realpath(tempfile.mkdtemp(prefix="agno-port-"))
    with watching(folder):
        try:
            yield Path(folder)
        finally:
            _remove(folder)


@contextlib.contextmanager
def watching(thing: str | int) -> Iterator[None]:
    """`thing` is a folder, or the id of a process that leads a group."""
    _tell(True, thing)
    try:
        yield
    finally:
        _tell(False, thing)


def _tell(is_there: bool, thing: str | int) -> None:
    with contextlib.suppress(OSError, ValueError):  # without it, we still clear up after ourselves
        _helper().write(json.dumps([is_there, thing]).encode() + b"\n")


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
    for is_there, thing in map(json.loads, sys.stdin.buffer):
        (left.add if is_there else left.discard)(thing)
    for thing in sorted(left, key=lambda thing: isinstance(thing, str)):
        if isinstance(thing, str):
            _remove(thing)
        else:
            with contextlib.suppress(OSError):
                os.kill(*((thing, signal.SIGTERM) if os.name == "nt" else (-thing, signal.SIGKILL)))


if __name__ == "__main__":
    _main()
