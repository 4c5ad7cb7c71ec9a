"""Reading a LangGraph saver without changing it, one checkpoint at a time: a thread may not fit in memory."""

from __future__ import annotations

import copy
import sys
from collections.abc import Iterator
from typing import Any

import ormsgpack
from langgraph.checkpoint.base import BaseCheckpointSaver

from agno_port.bridges.langgraph import private

_NAMING_A_CLASS = range(6)  # the extension types whose first two items are a module and a class
_DELTA_SNAPSHOT = 7
_OLDEST_FORMAT = 3  # it differs from 4 only in where the Sends are


class CannotImport(Exception):
    """Its message says why a thread stays behind."""


def address(thread: str, namespace: str, checkpoint_id: str | None = None) -> Any:
    at = {} if checkpoint_id is None else {"checkpoint_id": checkpoint_id}
    return {"configurable": {"thread_id": thread, "checkpoint_ns": namespace, **at}}


class SourceSaver:
    """The LangGraph saver that threads are imported from."""

    def __init__(self, saver: Any, allowed: set[Any]) -> None:
        if not isinstance(saver, BaseCheckpointSaver):
            raise TypeError(f"The source must be a LangGraph saver; got a {type(saver).__name__}")
        own: Any = copy.copy(saver.with_allowlist(allowed) if allowed else saver)
        self.saver = own
        self._is_sqlite = _is_a(saver, "langgraph.checkpoint.sqlite", "SqliteSaver")
        self._is_sql = self._is_sqlite or _is_a(saver, "langgraph.checkpoint.postgres", "PostgresSaver")
        if self._is_sqlite:  # its first read would make tables, add a column and change the journal mode
            self.saver.is_setup = True
            columns = self._rows("SELECT name FROM pragma_table_info('writes')")
            self.saver._has_task_path = ("task_path",) in columns

    def threads(self) -> list[str]:
        if self._is_sql:
            return sorted(thread for (thread,) in self._rows("SELECT DISTINCT thread_id FROM checkpoints"))
        return sorted({str(found.config["configurable"]["thread_id"]) for found in self.saver.list(None)})

    def checkpoint_ids(self, thread: str) -> dict[str, list[str]]:
        """By namespace, oldest first."""
        if self._is_sql:
            query = "SELECT checkpoint_ns, checkpoint_id FROM checkpoints WHERE thread_id = "
            places = self._rows(query + ("?" if self._is_sqlite else "%s"), thread)
        else:
            listed = self.saver.list({"configurable": {"thread_id": thread}})
            places = [(one.config["configurable"]["checkpoint_ns"], one.checkpoint["id"]) for one in listed]
        ids: dict[str, list[str]] = {}
        for namespace, checkpoint_id in sorted(places):
            ids.setdefault(namespace, []).append(checkpoint_id)
        return ids

    def stored(self, thread: str, namespace: str, ids: list[str], *, is_lenient: bool) -> Iterator[Any]:
        saver = copy.copy(self.saver)
        if not is_lenient:
            saver.serde = _checking_classes(saver.serde)
        for checkpoint_id in ids:
            yield present(InCurrentFormat(saver).get_tuple(address(thread, namespace, checkpoint_id)))

    def _rows(self, query: str, *parameters: str) -> list[tuple[Any, ...]]:
        with self.saver.cursor(transaction=False) if self._is_sqlite else self.saver._cursor() as cursor:
            rows = cursor.execute(query, parameters).fetchall()
        return [tuple(row.values() if isinstance(row, dict) else row) for row in rows]


class InCurrentFormat:
    """A saver as the bridge can read it. A thread's history is never upgraded by LangGraph."""

    def __init__(self, saver: Any) -> None:
        self._saver = saver

    def __getattr__(self, name: str) -> Any:
        return getattr(self._saver, name)

    def get_tuple(self, config: Any) -> Any:
        found = self._saver.get_tuple(config)
        if found is None or (version := found.checkpoint["v"]) >= private.CHECKPOINT_VERSION:
            return found
        if version < _OLDEST_FORMAT:
            raise CannotImport(f"it has checkpoints of format {version}, from before LangGraph 0.4")
        stored = {**found.checkpoint, "v": private.CHECKPOINT_VERSION}
        if sends := stored.pop("pending_sends", None):
            stored["channel_values"] = {**stored["channel_values"], private.SENDS: sends}
        return found._replace(checkpoint=stored)


def present(found: Any) -> Any:
    if found is None:
        raise CannotImport("it was pruned or deleted while it was read")
    return found


def _is_a(saver: Any, module: str, name: str) -> bool:
    return type(saver) is getattr(sys.modules.get(module), name, None)


def _checking_classes(serde: Any) -> Any:
    if not hasattr(serde, "cipher"):
        return _ClassCheck(serde)
    decrypting = copy.copy(serde)
    decrypting.serde = _ClassCheck(serde.serde)
    return decrypting


class _ClassCheck:
    """LangGraph reads an object whose class it cannot find as a dict or as None, and says nothing."""

    def __init__(self, serde: Any) -> None:
        self._serde = serde

    def loads_typed(self, data: tuple[str, bytes]) -> Any:
        value = self._serde.loads_typed(data)  # first, as it imports the modules
        if data[0] == "msgpack":
            named: set[tuple[str, str]] = set()
            _scan(data[1], named)
            for module, name in sorted(named):
                if not hasattr(sys.modules.get(module), name):
                    raise CannotImport(f"it holds a {module}.{name}, and that class cannot be found")
        return value


def _scan(packed: bytes, named: set[tuple[str, str]]) -> Any:
    def note(code: int, data: bytes) -> None:
        if code in _NAMING_A_CLASS:
            module, name, *_ = _scan(data, named)
            named.add((module, name))
        elif code == _DELTA_SNAPSHOT:
            _scan(data, named)

    return ormsgpack.unpackb(packed, ext_hook=note, option=ormsgpack.OPT_NON_STR_KEYS)
