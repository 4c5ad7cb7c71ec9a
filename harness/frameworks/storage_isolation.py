"""Keeping a replay away from the user's own savers and stores, while it still finds what they held.

Each object keeps its class and is redirected itself, since the app uses it directly too.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, nullcontext
from typing import Any

from agno_port.checkpoint.backends.memory import MemoryBackend
from agno_port.checkpoint.log.saver import LogSaver
from agno_port.store import InMemoryStore
from harness.capture.tape import Tape
from harness.capture.unrecorded import unrecorded
from harness.frameworks import store_seam, store_writes
from harness.frameworks.langgraph import classes
from harness.frameworks.langgraph.classes import AsyncBatchedBaseStore, BaseCheckpointSaver, InMemorySaver
from harness.frameworks.langgraph.savers import EarlierThreads, StandIn, Threads
from harness.patching.wrapping import on_subclasses, wrap_method


def watch(tape: Tape) -> Threads:
    """For a live run. What it returns fills up with the threads that the run finds in its savers."""
    earlier = EarlierThreads(tape)
    on_subclasses(BaseCheckpointSaver, earlier.watch)
    _on_lasting_stores(lambda store: store_seam.record(store, tape))
    for base in (BaseCheckpointSaver, *store_writes.BASES):
        on_subclasses(
            base, lambda cls: _connecting_through(cls, lambda real, *a, **k: _quietly(tape, real(*a, **k)))
        )
        on_subclasses(base, lambda cls: _setting_up_through(cls, tape))
    return earlier.threads


def keep_off(tape: Tape, threads: Threads) -> StandIn:
    """For a replay."""
    stand_in = StandIn(threads)
    _on_instances(BaseCheckpointSaver, InMemorySaver, stand_in.take_over)
    _keep_our_savers_in_memory(stand_in)
    _on_lasting_stores(lambda store: store_seam.replay(store, tape))
    for base in (BaseCheckpointSaver, *store_writes.BASES):
        on_subclasses(base, lambda cls: _connecting_through(cls, _unconnected))
        on_subclasses(base, lambda cls: _setting_up_through(cls, None))
    return stand_in


def _keep_our_savers_in_memory(stand_in: StandIn) -> None:
    def init(original: Any, saver: Any, connect: Any, /, **options: Any) -> None:
        original(saver, connect if connect is MemoryBackend else lambda: stand_in.backend, **options)

    wrap_method(LogSaver, "__init__", init)


def _on_lasting_stores(redirect: Callable[[Any], None]) -> None:
    for base in store_writes.BASES:
        _on_instances(base, (InMemoryStore, classes.InMemoryStore), redirect)


def _on_instances(base: Any, in_memory: type | tuple[type, ...], redirect: Callable[[Any], None]) -> None:
    def create(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        instance: Any = object.__new__(cls)
        if not issubclass(cls, in_memory):
            redirect(instance)
        return instance

    base.__new__ = staticmethod(create)


def _connecting_through(cls: Any, connect: Callable[..., Any]) -> None:
    """By convention `from_conn_string` is a class method that gives a context manager."""
    own = vars(cls).get("from_conn_string")
    if isinstance(own, classmethod) and hasattr(own.__func__, "__wrapped__"):
        cls.from_conn_string = classmethod(lambda *args, **kwargs: connect(own.__func__, *args, **kwargs))


def _setting_up_through(cls: Any, tape: Tape | None) -> None:
    """With no tape there is no database to set up."""
    setup = vars(cls).get("setup")

    def set_up(*args: Any, **kwargs: Any) -> Any:
        if tape is not None:
            with unrecorded(tape):
                return setup(*args, **kwargs)
        return None

    async def aset_up(*args: Any, **kwargs: Any) -> Any:
        if tape is not None:
            with unrecorded(tape):
                return await setup(*args, **kwargs)
        return None

    if inspect.isfunction(setup):
        cls.setup = aset_up if inspect.iscoroutinefunction(setup) else set_up


def _quietly(tape: Tape, connection: Any) -> Any:
    """Connecting needs no capture, since a replay does not connect."""

    @contextmanager
    def entered() -> Iterator[Any]:
        with ExitStack() as stack:
            with unrecorded(tape):
                storage = stack.enter_context(connection)
            yield storage

    @asynccontextmanager
    async def aentered() -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            with unrecorded(tape):
                storage = await stack.enter_async_context(connection)
            yield storage

    return aentered() if hasattr(connection, "__aenter__") else entered()


def _unconnected(_: Any, cls: Any, *args: Any, **options: Any) -> Any:
    storage = cls.__new__(cls)
    if isinstance(storage, BaseCheckpointSaver):
        BaseCheckpointSaver.__init__(storage, serde=options.get("serde"))
    elif isinstance(storage, AsyncBatchedBaseStore):
        AsyncBatchedBaseStore.__init__(storage)
    storage.ttl_config = options.get("ttl")
    return nullcontext(storage)  # it serves `with` and `async with` alike
