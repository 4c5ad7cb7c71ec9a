"""Every process that a command starts, even one that its parent has left. Linux only."""

import contextlib
import ctypes
from collections.abc import Callable, Iterator

import psutil

_SET_CHILD_SUBREAPER = 36


@contextlib.contextmanager
def adopting() -> Iterator[Callable[[], list[psutil.Process]]]:
    """Orphans become this process's children. It gives a function that lists the living, new descendants."""
    this = psutil.Process()
    earlier = set(this.children(recursive=True))

    def descendants() -> list[psutil.Process]:
        return [one for one in this.children(recursive=True) if one not in earlier and is_alive(one)]

    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    try:
        yield descendants
    finally:
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 0, 0, 0, 0)


def is_alive(process: psutil.Process) -> bool:
    with contextlib.suppress(psutil.NoSuchProcess):
        return bool(process.status() != psutil.STATUS_ZOMBIE)
    return False
