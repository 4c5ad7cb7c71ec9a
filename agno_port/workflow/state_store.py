"""The one copy of a managed state, and every change to it.

Invariants:
- `values` is replaced under `lock`, never edited, and only once the whole update has been checked.
- Between runs an update is saved before it shows. During a run the thread is the run's, which saves
  the update with its next step.
"""

from __future__ import annotations

import copy
import threading
import time
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from agno_port import metrics
from agno_port.checkpoint.codec.plain import plain_value
from agno_port.compat import interop
from agno_port.control import START
from agno_port.errors import ConflictError
from agno_port.workflow.field_copies import FieldCopier
from agno_port.workflow.history import History
from agno_port.workflow.state import Layout, Values

if TYPE_CHECKING:  # it loads the savers
    from agno_port.workflow.persistence import SavedThread

# Each lost race means that another writer got through, so only a thread that stays leased uses these up.
_MOST_ATTEMPTS = 200
_PAUSE = 0.005


class StateChange(NamedTuple):
    """One update, by a node or from outside."""

    node_name: str
    updates: Values
    values: Values  # after it


class Partitions:
    """Which writer may write which fields.

    A listed writer has its own fields and no others. The rest share the fields that nobody owns.
    """

    def __init__(self, layout: Layout, fields_by_writer: Mapping[str, Collection[str]]) -> None:
        self._parts = {
            writer: {fields} if isinstance(fields, str) else set(fields)
            for writer, fields in fields_by_writer.items()
        }
        owned = set[str]().union(*self._parts.values())
        if unknown := sorted(owned - layout.channels.keys()):
            raise ValueError(f"partitions names {unknown[0]!r}, which is no field of {layout.cls.__name__}")
        self._free, self._metrics = layout.channels.keys() - owned, layout.metrics

    def check(self, writer: str, keys: Iterable[str]) -> None:
        allowed = self._parts.get(writer, self._free)
        for key in () if writer == START else keys:
            if key not in allowed and key != self._metrics:
                owners = " and ".join(repr(name) for name, part in self._parts.items() if key in part)
                why = f"it belongs to {owners}" if owners else f"its part is {', '.join(sorted(allowed))}"
                raise interop.invalid_update(f"{writer!r} may not write {key!r}: {why}")


class StateStore:
    """A manager's state, with its history and its thread in a saver. Its methods may block."""

    def __init__(self, layout: Layout, history_size: int, partitions: Partitions) -> None:
        self.layout, self.partitions, self._version = layout, partitions, layout.version
        self.thread: SavedThread | None = None
        self.lock, self.copier = threading.RLock(), FieldCopier()
        self.values = self.defaults = layout.defaults()
        self.history = History(layout, self.values, history_size)
        self._thread_id: str | None = None  # the `thread_id` that runs have given in their config
        self._checked: Values = {}
        self.is_in_a_run = False
        self.on_update: Callable[[Values], None] | None = None  # while a run's tasks are at work
        self.unsaved: list[Values] = []  # updates from outside the run that is on

    def read(self) -> Values:
        with self.lock:
            if self.thread is not None and not self.is_in_a_run and self.thread.refresh():
                self.adopt(self.thread.head.values if self.thread.head else {})
            return self.values

    def update(self, given: Any, node_name: str, expected_version: int | None) -> StateChange:
        def attempt() -> StateChange:
            values = self.read()
            if expected_version not in (None, values[self._version]):
                raise _VersionConflict(
                    f"The state is at version {values[self._version]}, not {expected_version}"
                )
            updates = self.layout.as_update(given, values, f"The update by {node_name!r}")
            change = self.prepared(values, self.copier.all_in(updates), node_name)
            if self.thread is not None and not self.is_in_a_run:
                self.thread.append(change.values, [change.updates])
            elif self.is_in_a_run:
                self._keep_for_the_run(change)
            self.accept(change)
            return change

        started = time.perf_counter()
        change: StateChange = self._exclusively(attempt)
        if metrics.active:
            metrics.active.state_update.observe(time.perf_counter() - started)
        return change

    def reset(self) -> None:
        def attempt() -> None:
            if self.is_in_a_run:
                raise _VersionConflict("The state cannot be reset while a workflow runs on it")
            defaults = self.layout.defaults()
            # The version goes on counting, or a writer from before the reset could match it again.
            values = defaults | {self._version: self.read()[self._version] + 1}
            if self.thread is not None:
                self.thread.append(values, [], ends_run=True)
            self.values, self.defaults, self._thread_id = values, defaults, None
            self.copier, self._checked = FieldCopier(), {}
            self.history = History(self.layout, values, self.history.entries.maxlen or 0)

        self._exclusively(attempt)

    def reduced(self, values: Values, updates: Values, who: str) -> Values:
        """A run tries a write before it commits it, and a large value's type is checked only once."""
        return self.layout.reduced(values, updates, who, self._checked)

    def prepared(
        self, values: Values, updates: Values, node_name: str, seconds: float | None = None
    ) -> StateChange:
        """What `updates` make of `values`. Nothing has changed yet."""
        self.partitions.check(node_name, updates)
        after = values | self.reduced(values, updates, f"The update by {node_name!r}")
        version, timestamps, measured = self.layout.bookkeeping
        after[version] = values[version] + 1
        after[timestamps] = values[timestamps] | {node_name: time.time()}
        if seconds is not None:
            nodes = after[measured].get("nodes", {})
            so_far = nodes.get(node_name, {"runs": 0, "seconds": 0.0})
            total = {"runs": so_far["runs"] + 1, "seconds": so_far["seconds"] + seconds}
            after[measured] = after[measured] | {"nodes": nodes | {node_name: total}}
        return StateChange(node_name, updates, after)

    def accept(self, change: StateChange) -> None:
        self.values = values = change.values
        timestamp = values[self.layout.timestamps][change.node_name]
        self.history.add(timestamp, change.node_name, change.updates, values[self._version], values)

    def adopt(self, saved: Values) -> None:
        values = self.defaults | {key: value for key, value in saved.items() if key in self.layout.channels}
        self.history.jump(values, is_the_same_state=0 < values[self._version] == self.values[self._version])
        self.values = values

    def draft(self, values: Values) -> StateStore:
        """A store on which updates can be tried, starting from `values`. Its history has only those."""
        draft = copy.copy(self)
        draft.thread, draft.on_update, draft.values = None, None, values
        draft.is_in_a_run, draft.unsaved = True, []  # so that it lists them, and refuses a reset
        draft.history = History(self.layout, values, self.history.entries.maxlen or 0)
        return draft

    def shown(self) -> Values:
        """A copy of the fields, for a caller."""
        return self.copier.all_out(self.layout.visible(self.values))

    def bind_thread_id(self, thread_id: str) -> None:
        """On a graph, another `thread_id` means another state. Here it would mean a stranger's."""
        if self._thread_id not in (None, thread_id):
            raise ValueError(
                f"The config names the thread {thread_id!r}, but this state manager holds the state of "
                f"{self._thread_id!r}. Give each thread its own AgnoStateManager(..., thread_id=...)."
            )
        self._thread_id = thread_id

    def begin_run(self) -> int:
        """Returns the version that is saved. The state may pass it as soon as the lock is free."""
        with self.lock:
            version: int = self.read()[self._version]
            self.is_in_a_run = True
            return version

    def end_run(self, saved_version: int | None) -> None:
        """`saved_version` is that of the run's last checkpoint; None if it failed to save a step."""
        with self.lock:
            unsaved, self.unsaved, self.is_in_a_run, self.on_update = self.unsaved, [], False, None
            if self.thread is None:
                return
            values, self.thread.is_loaded = self.values, self.thread.is_loaded and saved_version is not None

            def attempt() -> None:
                assert self.thread is not None
                self.thread.refresh()
                saved = self.defaults | (self.thread.head.values if self.thread.head else {})
                if saved[self._version] != saved_version:
                    self.thread.is_loaded = False
                    raise _VersionConflict("Updates made during the run are lost: its thread has moved on")
                self.thread.append(values, unsaved)
                self.adopt(values)

            if unsaved and saved_version is not None:
                self._exclusively(attempt)  # a cancelled task's record may still be landing

    def _keep_for_the_run(self, change: StateChange) -> None:
        for key in change.updates if self.thread is not None else ():  # now, or the run would fail for it
            plain_value(change.updates[key], key, f"from {change.node_name!r}")
        self.unsaved.append(change.updates)
        if self.on_update is not None:
            self.on_update(change.values)

    def _exclusively(self, attempt: Callable[[], Any]) -> Any:
        """With a saver, again for as long as another process gets there first."""
        with self.lock:
            left = _MOST_ATTEMPTS
            while True:
                left, is_leased = left - 1, False
                try:
                    if self.thread is None or self.is_in_a_run:
                        return attempt()
                    with self.thread.writing():
                        is_leased = True
                        return attempt()
                except _VersionConflict as error:
                    raise ConflictError(*error.args) from None
                except ConflictError:
                    if not (left and is_leased):
                        raise
                time.sleep(_PAUSE)


class _VersionConflict(Exception):
    """A conflict that trying again cannot mend."""
