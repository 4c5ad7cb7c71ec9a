"""A thread's version stamp: how often it has changed, who changed it last, and when a run last wrote to it.

The writer tells a thread from one that was deleted and begun again. A last part, the *epoch*, stays the same
for as long as the thread is only appended to. Earlier releases wrote no time and no epoch.
"""

from __future__ import annotations

import os
import time

from agno_port.errors import UnreadableThreadError


def new_writer() -> str:
    return os.urandom(8).hex()


def count_of(stamp: str | None) -> int:
    return _number(stamp.partition(":")[0]) if stamp else 0


def time_of(stamp: str) -> float | None:
    """In seconds since 1970."""
    parts = stamp.split(":")
    return _number(parts[2]) / 1000 if len(parts) > 2 else None


def only_appended(earlier: str | None, later: str | None) -> bool:
    return earlier == later or "" != _epoch_of(earlier) == _epoch_of(later)


def after_step(stamp: str | None, writer: str) -> str:
    return f"{count_of(stamp) + 1}:{writer}:{time.time_ns() // 1_000_000}:{_epoch_of(stamp) or writer}"


def after_rewrite(stamp: str, writer: str) -> str:
    """Pruning, encrypting or copying a thread does not make it younger."""
    return ":".join([str(count_of(stamp) + 1), writer, *stamp.split(":")[2:3]])


def _epoch_of(stamp: str | None) -> str:
    return "".join(stamp.split(":")[3:]) if stamp else ""


def _number(text: str) -> int:
    if not text.isdecimal():
        raise UnreadableThreadError("The thread cannot be read: its stamp is damaged")
    return int(text)
