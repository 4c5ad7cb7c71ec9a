"""A manager's thread in a saver, between runs. Each call may block."""

from __future__ import annotations

import dataclasses
import datetime
from collections.abc import Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any

from agno_port.checkpoint.log.saver import LogSaver
from agno_port.checkpoint.records import Checkpoint, Schedule
from agno_port.checkpoint.saver import new_checkpoint_id
from agno_port.either import finish
from agno_port.state.channels import ABSENT
from agno_port.workflow.layout import Layout, Values
from agno_port.workflow.state import VERSION


class SavedThread:
    def __init__(self, saver: Any, thread_id: str, layout: Layout) -> None:
        if not isinstance(saver, LogSaver):
            raise TypeError(f"saver must be one of agno_port.checkpoint's, got {type(saver).__name__}")
        self.saver, self.thread_id = saver, thread_id
        self.head: Checkpoint | None = None
        self.is_loaded = False
        self._plan = SimpleNamespace(state_schema=layout.cls, channels=layout.channels)
        self._open()

    @property
    def is_unfinished(self) -> bool:
        """Whether a run has paused or failed on it."""
        due = self.head.schedule if self.head else Schedule()
        return bool(due.triggered or due.sends or due.held or due.input is not ABSENT) or any(
            arrived.issuperset(sources) for (sources, _), arrived in due.arrived.items()
        )

    def refresh(self) -> bool:
        """Read the thread again if anyone else has written to it. Returns whether they have."""
        if self.is_loaded and self._opened.session.is_current():
            return False
        self._opened.session.look_again()
        self._log = self._opened.open(self._plan, self._config, is_async=False)
        self.head, self.is_loaded = finish(self._log.load(None)), True
        return True

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Holds the lease, if the saver has them."""
        log = self._log
        try:
            finish(log.begin())
            yield
        finally:
            finish(log.end())
            if self._opened.session.has_failed:
                self._open()

    def append(self, values: Values, updates: list[Values], *, ends_run: bool = False) -> None:
        """As after `update_state` on a graph, a run that was paused has its whole step to do again."""
        base, now = self.head, datetime.datetime.now(datetime.UTC).isoformat()
        known = base.values if base else {}
        head = dataclasses.replace(
            base if base and not ends_run else Checkpoint("", None, now, {}, {}, Schedule()),
            id=new_checkpoint_id(),
            parent_id=base.id if base else None,
            created_at=now,
            metadata={"source": "update", "step": base.metadata["step"] + 1 if base else 0, "parents": {}},
            values=values,
            changed=frozenset(key for key, value in values.items() if known.get(key, ABSENT) is not value),
            records={},
            # As a write, the version keeps the merge policy from putting this on top of another's.
            writes=[*(list(update.items()) for update in updates), [(VERSION, values[VERSION])]],
            has_run=False,
            is_resumed=False,
            is_blank=False,
            is_imported=False,
        )
        finish(self._log.append(head, base))
        self.head = head

    def _open(self) -> None:
        self._config = {"configurable": {"thread_id": self.thread_id, "checkpoint_ns": ""}, "metadata": {}}
        self._opened, self.is_loaded = self.saver.for_thread(self.thread_id), False
        self._log = self._opened.open(self._plan, self._config, is_async=False)
