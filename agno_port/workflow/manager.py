"""`AgnoStateManager`: the public, async interface to a `StateStore`."""

from __future__ import annotations

import asyncio
import os
from collections import deque
from collections.abc import Callable, Collection, Mapping
from contextvars import ContextVar
from pathlib import Path
from typing import Any, Generic, TypeVar, cast

from agno_port.workflow.agent_state import AgnoAgentState
from agno_port.workflow.concurrency import RunLock
from agno_port.workflow.history import HistoryEntry
from agno_port.workflow.listeners import Listener, Listeners
from agno_port.workflow.state import Values, layout_of
from agno_port.workflow.state_store import Partitions, StateStore

State = TypeVar("State")
Result = TypeVar("Result")

_FILE, _FOLDER = "state.db", "agno_state"

# While an override of `update_state` is shown a run's update: the store on which its calls take effect.
_drafts: ContextVar[dict[StateStore, StateStore]] = ContextVar("agno_port_drafts")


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
        state_class: type[State] | None = None,
        max_history_size: int = 100,
        saver: Any = None,
        *,
        enable_persistence: bool | None = None,
        persistence_dir: str | os.PathLike[str] | None = None,
        thread_id: str | None = None,
        partitions: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        state_class = cast("type[State]", AgnoAgentState) if state_class is None else state_class
        layout = layout_of(state_class)
        parts = Partitions(layout, partitions or {})
        self._store = StateStore(layout, 0, parts)
        self.max_history_size = max_history_size
        if saver is not None and persistence_dir is not None:
            raise ValueError("Give either saver or persistence_dir, not both")
        if enable_persistence is not None and not enable_persistence:
            saver = persistence_dir = None
        elif enable_persistence and saver is None and persistence_dir is None:
            persistence_dir = _FOLDER
        self._closes_saver = persistence_dir is not None
        if persistence_dir is not None:
            from agno_port.checkpoint.sqlite import SqliteSaver

            Path(persistence_dir).mkdir(parents=True, exist_ok=True)
            saver = SqliteSaver(Path(persistence_dir, _FILE))
        self.state_class = state_class
        self.saver: Any = None
        self.thread_id = state_class.__name__ if thread_id is None else str(thread_id)
        if saver is not None:
            self._use_saver(saver)
        self._listeners, self._run_lock = Listeners(), RunLock()

    @property
    def max_history_size(self) -> int:
        """How many updates the history keeps. A subclass may set it."""
        return self._store.history.entries.maxlen or 0

    @max_history_size.setter
    def max_history_size(self, size: int) -> None:
        if type(size) is not int or size < 0:
            raise ValueError(f"max_history_size must be a whole number from 0, got {size!r}")
        with self._store.lock:
            self._store.history.entries = deque(self._store.history.entries, size)

    async def update_state(
        self,
        updates: Mapping[str, Any] | State,
        node_name: str | None = "unknown",
        *,
        expected_version: int | None = None,
    ) -> int:
        """Apply all of `updates` or none, and return the new `state_version`.

        With `expected_version`, raise `ConflictError` unless the state is still at that version.
        """
        name = "unknown" if node_name is None else node_name
        if draft := self._draft():
            change = draft.update(updates, name, expected_version)
        else:
            self._listeners.refuse_endless_updates()
            change = await self._off_loop(self._store.update, updates, name, expected_version)
            await self._listeners.notify([change])
        return int(change.values[self._store.layout.version])

    async def get_state(self) -> State:
        """A snapshot. Editing its fields, containers, dataclasses or models changes nothing here."""
        store = self._draft() or self._store
        state: State = store.layout.state_from(await self._off_loop(store.read), store.copier)
        return state

    async def get_state_history(self, node_name: str | None = None) -> list[HistoryEntry]:
        """This manager's latest updates, oldest first; with `node_name`, only those of that node."""
        entries = self._store.history.entries.copy()
        if draft := self._draft():
            entries += draft.history.entries
        return [entry for entry in entries if node_name in (None, entry.node_name)]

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

    @property
    def _is_overridden(self) -> bool:
        return getattr(self.update_state, "__func__", None) is not AgnoStateManager.update_state

    async def _through_override(self, values: Values, updates: list[Values], node_name: str) -> list[Values]:
        """What an override of `update_state` makes of a run's updates, which the run then applies.

        A step counts wholly or not at all, so the override's calls reach only a draft of the state.
        """
        draft = self._store.draft(values)
        token = _drafts.set(_drafts.get({}) | {self._store: draft})
        try:
            for update in updates:
                await self.update_state(draft.copier.all_out(update), node_name)
        finally:
            draft.is_in_a_run = False
            _drafts.reset(token)
        return draft.unsaved

    def _draft(self) -> StateStore | None:
        draft = _drafts.get({}).get(self._store)
        return draft if draft and draft.is_in_a_run else None  # a task that an override starts may outlive it

    def _use_saver(self, saver: Any) -> None:
        from agno_port.workflow.persistence import SavedThread

        self._store.thread = SavedThread(saver, self.thread_id, self._store.layout)
        self.saver = saver

    async def _off_loop(self, work: Callable[..., Result], *arguments: Any) -> Result:
        if self.saver is None:
            return work(*arguments)
        return await asyncio.to_thread(work, *arguments)


class MemoryOptimizedStateManager(AgnoStateManager[State]):
    """Another name for `AgnoStateManager`, whose history is bounded already. The bound may come first."""

    def __init__(self, *arguments: Any, **options: Any) -> None:
        if arguments and type(arguments[0]) is int:
            options["max_history_size"], arguments = arguments[0], arguments[1:]
        super().__init__(*arguments, **options)
