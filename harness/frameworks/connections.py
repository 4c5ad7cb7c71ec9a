"""Keeping a replay from connecting to the databases of the user's savers and stores.

Each saver or store keeps its class and is redirected itself, since the app uses it directly too. By
convention it connects in the class method `from_conn_string`, which gives a context manager, and makes its
tables in `setup`. A live run does both without recording them, and a replay does neither.
"""

from __future__ import annotations

import inspect
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, contextmanager, nullcontext
from typing import Any

from harness.capture.tape import Tape
from harness.frameworks.saved_threads import opened_on
from harness.patching.registry import patch
from harness.patching.wrapping import on_subclasses


def leave_unrecorded(base: type, tape: Tape) -> None:
    """For a live run, and every subclass of `base`."""

    def connect(original: Callable[..., Any], cls: Any, /, *args: Any, **options: Any) -> Any:
        return _entered_unrecorded(tape, original(cls, *args, **options), _database_in(args, options))

    on_subclasses(base, lambda cls: _connect_through(cls, connect))
    on_subclasses(base, lambda cls: _set_up_through(cls, tape))


def skip(base: type, initialise: Callable[[Any, dict[str, Any]], None] = lambda *_: None) -> None:
    """For a replay. `initialise` gets an instance whose constructor has not run, and the app's options."""

    def unconnected(_: Any, cls: Any, /, *args: Any, **options: Any) -> Any:
        storage = cls.__new__(cls)
        initialise(storage, options)
        opened_on(storage, _database_in(args, options))
        storage.ttl_config = options.get("ttl")
        return nullcontext(storage)  # it serves `with` and `async with` alike

    on_subclasses(base, lambda cls: _connect_through(cls, unconnected))
    on_subclasses(base, lambda cls: _set_up_through(cls, None))


def on_lasting_instances(base: type, in_memory: type, redirect: Callable[[Any], None]) -> None:
    """Call `redirect` with each new instance of `base` that outlives the process, before its constructor."""

    def create(cls: type, /, *args: Any, **kwargs: Any) -> Any:
        instance: Any = object.__new__(cls)
        if not issubclass(cls, in_memory):
            redirect(instance)
        return instance

    patch(base, "__new__", staticmethod(create))


def _database_in(args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    return args[0] if args else options.get("conn_string", options.get("redis_url"))


def _connect_through(cls: type, connect: Callable[..., Any]) -> None:
    own = vars(cls).get("from_conn_string")
    if isinstance(own, classmethod) and hasattr(own.__func__, "__wrapped__"):
        method: Any = classmethod(lambda *args, **kwargs: connect(own.__func__, *args, **kwargs))
        patch(cls, "from_conn_string", method)


def _set_up_through(cls: type, tape: Tape | None) -> None:
    """With no tape there is no database to set up."""
    setup: Any = vars(cls).get("setup")

    def set_up(*args: Any, **kwargs: Any) -> Any:
        if tape is not None:
            with tape.unrecorded():
                return setup(*args, **kwargs)
        return None

    async def aset_up(*args: Any, **kwargs: Any) -> Any:
        if tape is not None:
            with tape.unrecorded():
                return await setup(*args, **kwargs)
        return None

    if inspect.isfunction(setup):
        patch(cls, "setup", aset_up if inspect.iscoroutinefunction(setup) else set_up)


def _entered_unrecorded(tape: Tape, connection: Any, database: Any) -> Any:
    @contextmanager
    def entered() -> Iterator[Any]:
        with ExitStack() as stack:
            with tape.unrecorded():
                storage = stack.enter_context(connection)
            opened_on(storage, database)
            yield storage

    @asynccontextmanager
    async def aentered() -> AsyncIterator[Any]:
        async with AsyncExitStack() as stack:
            with tape.unrecorded():
                storage = await stack.enter_async_context(connection)
            opened_on(storage, database)
            yield storage

    return aentered() if hasattr(connection, "__aenter__") else entered()
