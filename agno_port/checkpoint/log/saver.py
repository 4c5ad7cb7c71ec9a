"""What all our savers have in common: everything but the backend."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from datetime import timedelta
from typing import Any, Self, TypedDict, Unpack, get_args

from agno_port.checkpoint.backends.base import Backend
from agno_port.checkpoint.codec.envelope import Envelope, Keys
from agno_port.checkpoint.log import maintenance
from agno_port.checkpoint.log.durable_log import DurableLog
from agno_port.checkpoint.log.head_cache import HeadCache
from agno_port.checkpoint.log.session import ConflictPolicy, Session, WriteSettings
from agno_port.checkpoint.saver import Log, Saver, StatePlan

# Set through `observing`, by a tool that keeps savers off their databases. It is called instead of `connect`.
connect_hook: Callable[[Callable[[], Backend]], Backend] | None = None


class SaverOptions(TypedDict, total=False):
    """The keywords that every saver of ours takes."""

    cache_mib: float
    conflicts: ConflictPolicy
    encryption_key: Keys
    lease_seconds: float
    lease_wait: float


class LogSaver(Saver):
    """A saver that keeps each thread as a log of changes, in the backend that `connect` returns."""

    def __init__(
        self,
        connect: Callable[[], Backend],
        *,
        cache_mib: float = 64,
        conflicts: ConflictPolicy = "optimistic",
        encryption_key: Keys = None,
        lease_seconds: float = 15,
        lease_wait: float = 60,
    ) -> None:
        if conflicts not in get_args(ConflictPolicy):
            raise ValueError(
                f"conflicts must be one of {', '.join(get_args(ConflictPolicy))}; got {conflicts!r}"
            )
        if not (lease_seconds > 0 and lease_wait >= 0):
            raise ValueError("lease_seconds must be above 0, and lease_wait at least 0")
        if not cache_mib >= 0:
            raise ValueError("cache_mib must be at least 0")
        self._cache = HeadCache(cache_mib * 2**20)
        self.conflicts, self.lease_seconds, self.lease_wait = conflicts, lease_seconds, lease_wait
        self.envelope = Envelope(encryption_key)
        # Last, so that a wrong option leaves no file behind.
        self.backend = connect() if connect_hook is None else connect_hook(connect)

    @classmethod
    def from_conn_string(cls, conn_string: str, **options: Unpack[SaverOptions]) -> Self:
        """As LangGraph's savers are opened. The saver is its own context manager."""
        return cls(conn_string, **options)  # type: ignore[arg-type]

    def setup(self) -> None:
        """Never needed: a saver makes its tables when it opens, or else when it is first used."""
        self.backend.set_up()

    def list_threads(self) -> list[str]:
        return sorted(self.backend.threads())

    def delete_thread(self, thread_id: Any) -> None:
        self.prune([thread_id], strategy="delete")

    def prune(self, thread_ids: Iterable[Any] | str, *, keep: int = 1, strategy: str = "keep_latest") -> None:
        """Drop all but the newest `keep` checkpoints of each thread, or with `strategy="delete"` all.

        The checkpoints of a paused subgraph stay. A run that is using the thread without a lease fails.
        """
        if keep < 1 or strategy not in ("keep_latest", "delete"):
            raise ValueError("prune takes a keep of at least 1, and the strategy 'keep_latest' or 'delete'")
        self._cache.forget({*(threads := list(_listed(thread_ids)))})
        for thread in threads:
            self.backend.extent(thread, "")  # it refuses a thread that is still LangGraph's
            if strategy == "delete":
                self.backend.delete(thread)
            else:
                self._prune(thread, keep)
        self.backend.erase_removed(is_thorough=False)

    def expire(
        self,
        older_than: timedelta | float,
        *,
        thread_ids: Iterable[Any] | str | None = None,
        dry_run: bool = False,
    ) -> list[str]:
        """Delete the threads that no run has written to for that long, or that many seconds. Gives their ids.

        If a thread's age cannot be read, it stays, and the error is raised after the others are done.

        Any step, edit, interrupt or resume counts as a write, by the clock of the machine that saved it.
        Reading, pruning, rotating keys and copying do not. An imported thread's age counts from its import. A
        thread that a run has leased stays.
        """
        threads = self.list_threads() if thread_ids is None else _listed(thread_ids)
        outcomes = list(maintenance.expire(self.backend, self.envelope, threads, older_than, dry_run))
        self._cache.forget({thread for thread, _ in outcomes})
        for _, error in outcomes:
            if error is not None:
                raise error
        return [thread for thread, _ in outcomes]

    def rotate_keys(self) -> None:
        """Encrypt every thread again with the first key, so that the others can be dropped.

        A run that is using a thread without a lease fails.
        """
        for thread in self.list_threads():
            maintenance.rewrite(
                self.backend, thread, lambda entries: maintenance.reencrypted(entries, self.envelope)
            )
        self.backend.erase_removed(is_thorough=True)

    async def alist_threads(self) -> list[str]:
        return await self.backend.off_loop(self.list_threads)

    async def adelete_thread(self, thread_id: Any) -> None:
        await self.backend.off_loop(lambda: self.delete_thread(thread_id))

    async def aprune(
        self, thread_ids: Iterable[Any] | str, *, keep: int = 1, strategy: str = "keep_latest"
    ) -> None:
        await self.backend.off_loop(lambda: self.prune(thread_ids, keep=keep, strategy=strategy))

    async def aexpire(
        self,
        older_than: timedelta | float,
        *,
        thread_ids: Iterable[Any] | str | None = None,
        dry_run: bool = False,
    ) -> list[str]:
        return await self.backend.off_loop(
            lambda: self.expire(older_than, thread_ids=thread_ids, dry_run=dry_run)
        )

    async def arotate_keys(self) -> None:
        await self.backend.off_loop(self.rotate_keys)

    def close(self) -> None:
        self._cache = HeadCache(0)
        self.backend.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exception: object) -> None:
        await self.backend.off_loop(self.close)

    def for_thread(self, thread_id: str) -> SessionSaver:
        settings = WriteSettings(
            self.conflicts, self.lease_seconds, self.lease_wait, self.saves_unwritten_keys
        )
        return SessionSaver(self, Session(thread_id, self.backend, self.envelope, settings, self._cache))

    def open(self, plan: StatePlan, config: Mapping[str, Any], *, is_async: bool) -> Log:
        return self.for_thread(config["configurable"]["thread_id"]).open(plan, config, is_async=is_async)

    def _prune(self, thread: str, keep: int) -> None:
        maintenance.rewrite(
            self.backend, thread, lambda entries: maintenance.pruned(thread, entries, self.envelope, keep)
        )


class SessionSaver(Saver):
    """A saver as one run and its subgraphs see it: all the logs that they open share one session."""

    def __init__(self, saver: LogSaver, session: Session) -> None:
        self.saver, self.session = saver, session

    def for_thread(self, thread_id: str) -> SessionSaver:
        is_same_run = thread_id == self.session.thread and not self.session.is_over
        return self if is_same_run else self.saver.for_thread(thread_id)

    def open(self, plan: StatePlan, config: Mapping[str, Any], *, is_async: bool) -> Log:
        return DurableLog(self.session, plan, config, is_async)


def _listed(thread_ids: Iterable[Any] | str) -> Iterable[str]:
    return [thread_ids] if isinstance(thread_ids, str) else map(str, thread_ids)
