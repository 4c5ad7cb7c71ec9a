"""Copying threads between any two savers, while runs go on. Records stay as they are, so it needs no key."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any, Literal, NamedTuple

from agno_port.checkpoint.log.saver import LogSaver
from agno_port.checkpoint.log.thread_copy import ThreadCopy
from agno_port.errors import ConflictError, StorageError

Status = Literal["copied", "updated", "replaced", "unchanged", "failed"]
Threads = Iterable[Any] | str | None

NOT_IN_SOURCE = "the source has no such thread"
IN_THE_WAY = "the destination has a different thread of that id, which is kept unless you ask to replace it"


class Outcome(NamedTuple):
    """What a backup, a restore or an import did with one thread."""

    thread: str
    status: Status
    reason: str = ""  # why it failed


def backup(
    source: LogSaver, destination: LogSaver, threads: Threads = None, *, replace: bool = False
) -> list[Outcome]:
    """An earlier backup of a thread is brought up to date, provided that this loses nothing of it."""
    return _copy_all(source, destination, threads, may_extend=True, may_replace=replace)


def restore(
    source: LogSaver, destination: LogSaver, threads: Threads = None, *, replace: bool = False
) -> list[Outcome]:
    """A thread that the destination has is left alone, unless `replace` is given."""
    return _copy_all(source, destination, threads, may_extend=False, may_replace=replace)


def chosen(threads: Threads, everything: Callable[[], list[str]]) -> list[str]:
    if threads is None:
        return everything()
    return [threads] if isinstance(threads, str) else list(dict.fromkeys(map(str, threads)))


def require_ours(saver: Any) -> None:
    if not isinstance(saver, LogSaver):
        name = f"{type(saver).__module__}.{type(saver).__name__}"
        raise TypeError(f"Expected a saver from agno_port.checkpoint; got a {name}")


def _copy_all(
    source: LogSaver, destination: LogSaver, threads: Threads, *, may_extend: bool, may_replace: bool
) -> list[Outcome]:
    def copied(new: ThreadCopy) -> Outcome:
        new.check()
        old = ThreadCopy.of(destination, new.thread)
        status: Status
        if old is None:
            status = "copied"
        elif new.holds_all_of(old) and len(new.entries) == len(old.entries):
            return Outcome(new.thread, "unchanged")
        elif may_extend and new.holds_all_of(old):
            status = "updated"
        elif may_replace:
            status = "replaced"
        else:
            return Outcome(new.thread, "failed", IN_THE_WAY)
        new.write_to(destination, old)
        return Outcome(new.thread, status)

    require_ours(source)
    require_ours(destination)
    outcomes = []
    for thread in chosen(threads, source.list_threads):
        try:
            if (found := ThreadCopy.of(source, thread)) is not None:
                outcomes.append(copied(found))
            elif threads is not None:  # otherwise it has just been deleted
                outcomes.append(Outcome(thread, "failed", NOT_IN_SOURCE))
        except (StorageError, ConflictError) as error:
            outcomes.append(Outcome(thread, "failed", str(error)))
    return outcomes
