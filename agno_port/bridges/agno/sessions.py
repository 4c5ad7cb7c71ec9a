"""What an export keeps between runs: one entry in the state of an Agno session.

Agno writes back the whole session as a run read it, and only logs a failure to do so. So the entry is
written here, where a failure is raised, and Agno's own writes carry over whatever is stored by then.
"""

from __future__ import annotations

import asyncio
import base64
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from agno.db.base import AsyncBaseDb, SessionType
from agno.session.workflow import WorkflowSession

from agno_port import sync_async
from agno_port.bridges.agno.values import VERSION, check_version
from agno_port.checkpoint.backends.base import Change, LogEntry
from agno_port.checkpoint.codec.gc_pause import gc_paused
from agno_port.checkpoint.memory import InMemorySaver
from agno_port.errors import ConflictError, StorageError

Record = dict[str, Any]  # `count` of its writes, the `thread`, and the pause that is `waiting`

_LOCKS = [threading.Lock() for _ in range(64)]  # shared out by session id, so that few sessions wait

# The databases that put a new run last without being told its number, each with the lowest `runs_limit` that
# it heeds. Elsewhere Agno has to read all of a session's runs, to count them.
_RUN_NUMBERERS = {"InMemoryDb": 1, "SqliteDb": 0, "AsyncSqliteDb": 0, "PostgresDb": 0, "AsyncPostgresDb": 0}


def numbers_runs(db: Any) -> bool:
    return type(db).__name__ in _RUN_NUMBERERS


class Sessions:
    """The sessions in which an export is running or paused. Its copies share them."""

    def __init__(self) -> None:
        self._running: dict[str, object] = {}
        self.waiting: dict[str, Record] = {}  # stands in for a database, while a run is paused

    def forget(self, session_id: str, run_id: str) -> None:
        if self.waiting.get(session_id, {}).get("waiting", {}).get("run_id") == run_id:
            del self.waiting[session_id]

    @contextmanager
    def claim(self, session_id: str) -> Iterator[None]:
        mine = object()
        if self._running.setdefault(session_id, mine) is not mine:
            raise ConflictError(
                f"Session {session_id!r} is in use by another run. Give runs that overlap a session_id each."
            )
        try:
            yield
        finally:
            del self._running[session_id]


class SessionStore:
    """Reads and writes one session's record in Agno's database."""

    def __init__(self, db: Any, workflow_id: str | None, session_id: str, *, is_async: bool) -> None:
        self._db, self._session_id, self._is_async = db, session_id, is_async
        self._key = f"agno_port:{workflow_id}"
        self._is_db_async = isinstance(db, AsyncBaseDb)

    async def read(self, user_id: str | None = None) -> Record:
        row = await self._under_lock(self._row)
        if user_id is not None and row.get("user_id") not in (None, user_id):
            raise PermissionError(f"Session {self._session_id!r} belongs to another user")
        record = self._record_in(row) or {"version": VERSION, "count": 0}
        check_version(record, f"Session {self._session_id!r}")
        return record

    async def write(self, session: WorkflowSession, record: Record) -> None:
        async def work() -> None:
            if (self._record_in(await self._row()) or {}).get("count", 0) != record["count"]:
                raise ConflictError(f"Another process changed session {self._session_id!r} during this run")
            _state_of(session)[self._key] = {**record, "version": VERSION, "count": record["count"] + 1}
            if (
                await sync_async.maybe_await(self._is_db_async, self._db.upsert_session(session=session))
                is None
            ):
                raise StorageError(f"Agno's database did not save session {self._session_id!r}")
            record["count"] += 1

        await self._under_lock(work)

    async def carry_over(self, session: WorkflowSession, save: Callable[[WorkflowSession], Any]) -> None:
        """Let Agno `save` the session, with the record as it is stored now."""

        async def work() -> None:
            _state_of(session).pop(self._key, None)
            if record := self._record_in(await self._row()):
                _state_of(session)[self._key] = record
            await sync_async.maybe_await(self._is_db_async, save(session))

        await self._under_lock(work)

    async def without_runs(self, user_id: str | None) -> WorkflowSession | None:
        row = await self._row(user_id)
        return WorkflowSession.from_dict({**row, "runs": None}) if row else None

    async def _row(self, user_id: str | None = None) -> Any:
        fewest = _RUN_NUMBERERS.get(type(self._db).__name__, 1)
        found = self._db.get_session(
            self._session_id, SessionType.WORKFLOW, user_id, deserialize=False, runs_limit=fewest
        )
        return await sync_async.maybe_await(self._is_db_async, found) or {}

    def _record_in(self, row: Any) -> Record | None:
        record: Record | None = ((row.get("session_data") or {}).get("session_state") or {}).get(self._key)
        return record

    async def _under_lock(self, work: Callable[[], Coroutine[Any, Any, Any]]) -> Any:
        def locked() -> Any:
            with _LOCKS[hash(self._session_id) % len(_LOCKS)]:
                return sync_async.run_sync(work())

        if self._is_db_async:
            return await work()
        return await asyncio.to_thread(locked) if self._is_async else locked()


def _state_of(session: WorkflowSession) -> dict[str, Any]:
    session.session_data = session.session_data or {}
    state: dict[str, Any] = session.session_data.setdefault("session_state", {})
    return state


def saver_from(record: Record, thread_id: str) -> InMemorySaver:
    saver = InMemorySaver()
    if thread := record.get("thread"):
        entries = [LogEntry._make([*place, base64.b64decode(data)]) for *place, data in thread["entries"]]
        saver.backend.write(thread_id, Change(None, thread["stamp"], "", entries))
    return saver


def thread_in(saver: InMemorySaver, thread_id: str) -> dict[str, Any] | None:
    """Its newest checkpoint, with all that paused tasks and subgraphs need to go on."""
    with gc_paused():
        saver.prune(thread_id)
    stamp, entries = saver.backend.dump(thread_id)
    packed = [[*place, base64.b64encode(data).decode()] for *place, data in entries]
    return None if stamp is None else {"stamp": stamp, "entries": packed}
