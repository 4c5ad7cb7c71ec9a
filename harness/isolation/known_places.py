"""Where each file name led in earlier rounds of a measurement, so that a timed round need not find out again.

Finding out takes a dozen system calls, and far longer than the app's own operation. A place is kept only if
it is the same at every moment of every round. So the name must lead through no link, and nothing on its way
may have been created, copied, moved or removed since the first round; the overlay announces each of those
before it happens. Another process announces nothing, so once there is one, no place is kept.
"""

from __future__ import annotations

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager

from harness.isolation import paths

# By the app's name for a file: its resolved path, and the name to give the real function.
Places = dict[str | bytes, tuple[str, str]]
to_read: Places = {}
to_write: Places = {}  # only private files that exist
of_databases: Places = {}
_ALL = (to_read, to_write, of_databases)

_private: set[str] = set()
_changing: set[str] = set()
_lock = threading.RLock()
_is_keeping = False
_is_shared = False


@contextmanager
def keeping() -> Iterator[None]:
    """Enter it while the overlay is as each round will find it."""
    global _is_keeping
    _is_keeping = True
    try:
        yield
    finally:
        _is_keeping = False
        forget()


def is_keeping() -> bool:
    return _is_keeping and not _is_shared


def keep(known: Places, name: object, path: str, place: str) -> None:
    """`name` has just been resolved to `path`, whose content is at `place`."""
    if not is_keeping() or not isinstance(name, str):
        return
    if path.endswith(paths.SIDE_FILES):  # SQLite makes and removes them unannounced
        return
    with _lock:
        if _leads_straight(name, path) and not _is_shared and not _changing.intersection(_with_folders(path)):
            # Only an absolute name gets past the kernel's filter of reads.
            known[name] = path, name if place == path and not paths.unfiltered else place
            if place != path:
                _private.add(place)


def _leads_straight(name: str, path: str) -> bool:
    return os.pardir not in name and os.path.abspath(name) == path


def is_private(place: object) -> bool:
    """Whether it is known as the private version of a file."""
    return type(place) is str and place in _private


def note_change(path: str) -> None:
    """What is at `path`, or below it, is about to be somewhere else."""
    if _is_keeping and path not in _changing:
        with _lock:
            _changing.add(path)
            for known in _ALL:
                for name in [name for name, (found, _) in known.items() if paths.is_within(found, path)]:
                    del known[name]


def note_child() -> None:
    global _is_shared
    _is_shared = True
    forget()


def forget() -> None:
    with _lock:
        for known in _ALL:
            known.clear()


def _with_folders(path: str) -> Iterator[str]:
    yield path
    while (above := os.path.dirname(path)) != path:
        yield (path := above)
