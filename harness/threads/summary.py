"""One line for each thread, read from its newest checkpoint only."""

from __future__ import annotations

from typing import NamedTuple

from agno_port.checkpoint.codec import envelope
from agno_port.checkpoint.codec.envelope import Envelope
from agno_port.checkpoint.log import stored_tasks
from agno_port.checkpoint.log.chain import Chain, reading
from agno_port.checkpoint.log.saver import LogSaver
from agno_port.errors import UnreadableThreadError

UNREADABLE = "unreadable"


class ThreadSummary(NamedTuple):
    """What `threads list` shows of one thread."""

    thread: str
    status: str
    checkpoints: int
    updated: str = ""
    detail: str = ""  # the nodes that are due, or why it cannot be read


def summary_of(saver: LogSaver, thread: str) -> ThreadSummary | None:
    """None if it has just been deleted."""
    stamp, first, stop = saver.backend.extent(thread, "")
    if stamp is None:
        return None
    try:
        with reading(thread):
            newest = saver.backend.checkpoints(thread, "", stop - 1, stop).get(stop - 1, b"")
            is_encrypted, _ = envelope.split_header(newest)
            if is_encrypted and not saver.envelope.has_key:
                return ThreadSummary(thread, "encrypted", stop - first)
            chain = Chain(saver.backend, saver.envelope if is_encrypted else Envelope(), thread, "")
            record, notes = chain.record(stop - 1), chain.notes(stop - 1, stop, log_stop=stop)[stop - 1]
            tasks = stored_tasks.tasks_of("", record, notes, set(stored_tasks.joins_in(record)))
            due = dict.fromkeys(task.node for task in tasks if task.node and task.status != "finished")
            return ThreadSummary(
                thread, stored_tasks.status_of(tasks), stop - first, record["at"][:19], ", ".join(due)
            )
    except UnreadableThreadError as error:
        return ThreadSummary(thread, UNREADABLE, stop - first, detail=str(error))
