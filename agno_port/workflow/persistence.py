"""A manager's thread in a saver, between runs. Each call may block."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from agno_port.checkpoint.log.saver import LogSaver
from agno_port.checkpoint.log.session import Session
from agno_port.checkpoint.records import Checkpoint, Schedule
from agno_port.control import END, START
from agno_port.graph.plan import Plan
from agno_port.runtime.thread import Thread
from agno_port.state.channels import ABSENT
from agno_port.sync_async import run_sync
from agno_port.workflow.state import Layout, Values


class SavedThread:
    """Keeps a `Thread` open for as long as its manager lives, and notices what others write to it."""

    def __init__(self, saver: Any, thread_id: str, layout: Layout) -> None:
        if not isinstance(saver, LogSaver):
            raise TypeError(f"saver must be one of agno_port.checkpoint's, got {type(saver).__name__}")
        self._saver, self._version = saver, layout.version
        self._config = {"configurable": {"thread_id": thread_id, "checkpoint_ns": ""}, "metadata": {}}
        self._plan = Plan(layout.blueprint(edges={(START, END)}))  # a manager knows no nodes
        self.is_loaded = False
        self._open(None)

    @property
    def head(self) -> Checkpoint | None:
        return self._thread.head

    @property
    def is_unfinished(self) -> bool:
        """Whether a run has paused or failed on it."""
        due = self.head.schedule if self.head else Schedule()
        return bool(due.triggered or due.sends or due.held or due.input is not ABSENT) or any(
            arrived.issuperset(sources) for (sources, _), arrived in due.arrived.items()
        )

    def refresh(self) -> bool:
        """Read the thread again if anyone else has written to it. Returns whether they have."""
        if self.is_loaded and self._session.is_current():
            return False
        self._session.look_again()
        self._thread.open_log(self._config, is_async=False)
        self._thread.start_at(run_sync(self._thread.log.load(None)))
        self.is_loaded = True
        return True

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Holds the lease, if the saver has them."""
        log = self._thread.log
        try:
            run_sync(log.begin())
            yield
        finally:
            run_sync(log.end())
            if self._session.has_failed:
                self._open(self.head)

    def append(self, values: Values, updates: list[Values], *, ends_run: bool = False) -> None:
        """Save `values`, which `updates` have led to. With `ends_run`, a paused run is forgotten."""
        # As a write, the version keeps the merge policy from putting this on top of another's.
        writes = [list(update.items()) for update in (*updates, {self._version: values[self._version]})]
        run_sync(self._thread.append_values(values, writes, keeps_schedule=not ends_run))

    def _open(self, head: Checkpoint | None) -> None:
        self._thread = Thread(self._saver, self._plan, self._config, "", is_async=False)
        self._thread.start_at(head)
        self._session: Session = self._thread.checkpointer.session
        self.is_loaded = False
