"""`AgnoStateManager`: the public, async interface to a `StateStore`."""

from __future__ import annotations

import asyncio
import os
from collections.abc import Callable, Collection, Mapping
from pathlib import Path
from typing import Any, Generic, TypeVar

from agno_port.workflow.concurrency import RunLock
from agno_port.workflow.history import HistoryEntry
from agno_port.workflow.listeners import Listener, Listeners
from agno_port.workflow.state import VERSION, AgnoState, layout_of
from agno_port.workflow.state_store import Partitions, StateStore

State = TypeVar("State", bound=AgnoState)
Result = TypeVar("Result")

_FILE = "state.db"


class AgnoStateManager(Generic[State]):
    """Holds one state, for any number of tasks and threads; through a saver, for processes too.

    A listener may itself update the state. The listeners hear of that update once all have heard of the
    current one. More than 100 such updates in answer to one are refused with `RecursionError`.

    If another process updates the state during a run, that run fails with `ConflictError`. A saver with
    `conflicts="pessimistic"` makes the other process wait instead.

    Updating a paused state makes the whole paused step run again. To avoid that, resume with
    `Command(resume=..., update=...)`, which keeps the results of the nodes that had finished.

    `partitions` limits what nodes and callers of `update_state` may write. A run's input may write any field.
    """

    def __init__(
        self,
        state_class: type[State],
        max_history_size: int = 100,
        saver: Any = None,
        *,
        persistence_dir: str | os.PathLike[str] | None = None,
        thread_id: str | None = None,
        partitions: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        layout = layout_of(state_class)
        parts = Partitions(layout, partitions or {})
        if type(max_history_size) is not int or max_history_size < 0:
            raise ValueError(f"max_history_size must be a whole number from 0, got {max_history_size!r}")
        if saver is not None and persistence_dir is not None:
            raise ValueError("Give either saver or persistence_dir, not both")
        self._closes_saver = persistence_dir is not None
        if persistence_dir is not None:
            from agno_port.checkpoint.sqlite import SqliteSaver

            Path(persistence_dir).mkdir(parents=True, exist_ok=True)
            saver = SqliteSaver(Path(persistence_dir, _FILE))
        self.state_class = state_class
        self.saver: Any = None
        self.thread_id = state_class.__name__ if thread_id is None else str(thread_id)
        self._store = StateStore(layout, max_history_size, parts)
        if saver is not None:
            self._use_saver(saver)
        self._listeners, self._run_lock = Listeners(), RunLock()

    async def update_state(
        self,
        updates: Mapping[str, Any] | State,
        node_name: str = "unknown",
        *,
        expected_version: int | None = None,
    ) -> int:
        """Apply all of `updates` or none, and return the new `state_version`.

        With `expected_version`, raise `ConflictError` unless the state is still at that version.
        """
        self._listeners.refuse_endless_updates()
        change = await self._off_loop(self._store.update, updates, node_name, expected_version)
        await self._listeners.notify([change])
        return int(change.values[VERSION])

    async def get_state(self) -> State:
        """A snapshot. Editing its fields, containers, dataclasses or models changes nothing here."""
        store = self._store
        state: State = store.layout.state_from(await self._off_loop(store.read), store.copier)
        return state

    async def get_state_history(self, node_name: str | None = None) -> list[HistoryEntry]:
        """This manager's latest updates, oldest first; with `node_name`, only those of that node."""
        return [entry for entry in self._store.history.entries.copy() if node_name in (None, entry.node_name)]

    async def reset_state(self) -> None:
        """Go back to the defaults, and forget the history and any paused run."""
        await self._off_loop(self._store.reset)

    def add_listener(self, fn: Listener) -> None:
        """`fn(updates, node_name)`, sync or async, is called after each update."""
        if not callable(fn):
            raise TypeError(f"A listener must be callable, got {fn!r}")
        self._listeners.functions.append(fn)

    def remove_listener(self, fn: Listener) -> None:
        if fn in self._listeners.functions:
            self._listeners.functions.remove(fn)

    def close(self) -> None:
        """Close the saver that `persistence_dir` opened. One that was given is the caller's to close."""
        if self._closes_saver:
            self.saver.close()

    def _use_saver(self, saver: Any) -> None:
        from agno_port.workflow.persistence import SavedThread

        self._store.thread = SavedThread(saver, self.thread_id, self._store.layout)
        self.saver = saver

    async def _off_loop(self, work: Callable[..., Result], *arguments: Any) -> Result:
        if self.saver is None:
            return work(*arguments)
        return await asyncio.to_thread(work, *arguments)
