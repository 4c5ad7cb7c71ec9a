"""Which file a path names, and which paths a replay may use as they are."""

from __future__ import annotations

import errno
import functools
import os
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

# Python's own functions. By the time that they are called, those in `os` are our wrappers.
real = SimpleNamespace(**vars(os))
# While the kernel holds reads: for each of those functions, a version that it does not hold.
unfiltered: dict[Any, Any] = {}
# Given as a folder's descriptor, which Linux ignores if the path is absolute. It lets a read pass the filter.
UNFILTERED = 0x7FFFA6A0

# They hold no data. The GPU's are opened for writing by any library that computes on it.
DEVICES = (
    *("/dev/null", "/dev/zero", "/dev/full", "/dev/random", "/dev/urandom"),
    *("/dev/ptmx", "/dev/pts", "/dev/nvidia", "/dev/dri", "/dev/kfd", "/dev/dxg"),
)
# Another name for what the process has open. A replay has no terminal, so /dev/tty fails by itself.
DESCRIPTORS = ("/dev/std", "/dev/fd/", "/proc/self/fd/", "\\\\.\\")
SIDE_FILES = ("-wal", "-journal", "-shm")  # what SQLite adds to the name of a database
WRITE_FLAGS = os.O_WRONLY | os.O_RDWR | os.O_CREAT | os.O_TRUNC

_MOST_LINKS = 40  # as on Linux


def bypass_read_filter() -> None:
    """Let Python's reads past the kernel: they are redirected already, and the overlay needs real files."""

    def marked(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def call(path: Any, *args: Any, **options: Any) -> Any:
            if type(path) is str and path[:1] == "/" and options.get("dir_fd") is None:
                options["dir_fd"] = UNFILTERED
            return function(path, *args, **options)

        return call

    def listdir(path: Any) -> Any:
        descriptor = real.open(path, os.O_RDONLY | os.O_DIRECTORY)
        try:
            return list_open_folder(descriptor)
        finally:
            os.close(descriptor)

    for name in ("open", "stat", "lstat", "access", "readlink"):
        function = getattr(real, name)
        vars(real)[name] = unfiltered[function] = marked(function)
    list_open_folder, real.listdir = real.listdir, listdir


def is_device(path: str) -> bool:
    return path == "/dev/tty" or path.startswith((*DEVICES, *DESCRIPTORS))


def is_within(path: str, folder: str) -> bool:
    return path == folder or path.startswith(folder.rstrip(os.sep) + os.sep)


def status(path: str) -> os.stat_result | None:
    """Of the real file, or of the link itself; None if there is none."""
    try:
        found: os.stat_result = real.lstat(path)
    except OSError:
        return None
    return found


def error(number: int) -> OSError:
    return OSError(number, os.strerror(number))


def resolve(path: str, locate: Callable[[str], str], *, follows: bool) -> str:
    """The absolute `path` without links. `locate` says where each part of it is really kept."""
    if os.name == "nt" and is_device(path := os.path.abspath(path)):  # as `nul` is, in any folder
        return path
    current, pending = _split(path)
    links = 0
    while pending:
        name = pending.pop()
        if name == os.pardir:
            real.lstat(os.path.join(locate(current), os.curdir))  # which fails unless it is a folder
        found = os.path.dirname(current) if name == os.pardir else os.path.join(current, name)
        if is_device(whole := os.path.join(found, *reversed(pending))) or found == "/proc":
            return whole  # where their links lead is for the kernel to say
        try:
            target = real.readlink(locate(found)) if pending or follows else None
        except OSError:
            target = None
        if target is None:
            current = found
            continue
        if (links := links + 1) > _MOST_LINKS:
            raise error(errno.ELOOP)
        current, parts = _split(os.path.join(current, target.removeprefix("\\\\?\\")))
        pending += parts
    return current


def _split(path: str) -> tuple[str, list[str]]:
    """The root, and the names from the last to the first."""
    drive, rest = os.path.splitdrive(path)
    return drive + os.sep, [name for name in reversed(rest.split(os.sep)) if name not in ("", os.curdir)]
