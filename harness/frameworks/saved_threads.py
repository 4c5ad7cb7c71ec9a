"""What a run does with threads, as details: which it saves, whether they outlast it, and which it deletes.

The judge runs a graph on a thread of its own, in an empty saver. Such a saver is marked, since only the
durability of the app's saver is then the app's doing. Agno's `db` and sessions count as saver and threads.

Of LangGraph's durable savers the database is noted too, since a port that opens another has lost the threads.
"""

from __future__ import annotations

import functools
import inspect
import os
from collections.abc import Callable
from typing import Any, TypeVar

from langchain_core.runnables.config import var_child_runnable_config

from harness.formats.trace import THREADS, Detail, Trace
from harness.frameworks.database_addresses import address_in
from harness.frameworks.names import FRAMEWORK_PACKAGES, LANGGRAPH_SAVERS, package_of
from harness.isolation import connections, databases, file_calls
from harness.observe.history import thread_of
from harness.observe.observer import Observer
from harness.patching.registry import patch
from harness.patching.wrapping import on_subclasses
from harness.values.frozen import Frozen

DELETIONS = ("delete_thread", "adelete_thread", "prune", "aprune")

_T = TypeVar("_T")
_IN_MEMORY = ("InMemorySaver", "InMemoryDb")
_IS_DURABLE, _IS_OURS = "_agno_port_is_durable", "_agno_port_stands_in"
_DATABASE, _CLASS = "_agno_port_database", "_agno_port_class"
_OTHER_KIND = "other", ""
_SUMMARY = "threads are saved or deleted in another way"


def in_place_of(own: Any, stand_in: _T) -> _T:
    """Mark the empty saver that the judge brings. `own` is the app's, or None."""
    setattr(stand_in, _IS_OURS, True)
    return standing_for(own, stand_in)


def standing_for(own: Any, stand_in: _T) -> _T:
    """Mark a saver that counts as the app's `own`."""
    setattr(stand_in, _IS_DURABLE, None if isinstance(own, bool | None) else is_durable(own))
    setattr(stand_in, _DATABASE, _database_of(own))
    setattr(stand_in, _CLASS, class_behind(stand_in if isinstance(own, bool | None) else own))
    return stand_in


def class_behind(saver: Any) -> type:
    """That of the app's saver, if this one stands for it."""
    found: type = getattr(saver, "__dict__", {}).get(_CLASS, type(saver))
    return found


def opened_on(saver: Any, database: Any) -> None:
    """Tell which database a saver was given, since a replay does not open it."""
    setattr(saver, _DATABASE, _described(saver, database))
    if _is_in_memory(database):
        setattr(saver, _IS_DURABLE, False)


def note_run(observer: Observer, graph: Any, config: Any) -> None:
    """A graph that runs on its caller's thread is saved by its caller's saver."""
    inherited = (var_child_runnable_config.get() or {}).get("configurable", {}).get("thread_id")
    if thread := thread_of(graph, config):
        thread_id = thread["configurable"]["thread_id"]
        if observer.locate().task is None or thread_id != inherited:
            note_saved(observer, graph.checkpointer, thread_id)


def note_saved(observer: Observer, saver: Any, thread_id: Any) -> None:
    if (lasts := is_durable(saver)) is not None:
        named = {} if getattr(saver, _IS_OURS, False) else {"thread_id": str(thread_id)}
        _note(observer, named | {"is_durable": lasts})
    if lasts and (database := _database_of(saver)):
        observer.savers.add(database)


def has_durable_saver(trace: Trace) -> bool:
    saved = (one.value for one in trace.details or () if one.part == THREADS)
    return any(isinstance(one, dict) and one.get("is_durable") for one in saved)


def watch_deletions(observer: Observer, base: type, *methods: str) -> None:
    """Each of `methods` takes a thread's id, or several, as its first argument."""

    def watch(cls: type) -> None:
        for name in vars(cls).keys() & methods:
            patch(cls, name, _noting(observer, vars(cls)[name]))

    watch(base)
    on_subclasses(base, watch)


def _noting(observer: Observer, method: Callable[..., Any]) -> Callable[..., Any]:
    def note(args: tuple[Any, ...], options: dict[str, Any]) -> tuple[Any, ...]:
        if args and inspect.isgenerator(args[0]):
            args = (list(args[0]), *args[1:])
        named = (value for name, value in options.items() if name.startswith(("thread_id", "session_id")))
        given = args[0] if args else next(named, ())
        is_pruned = "prune" in method.__name__ and options.get("strategy") != "delete"
        for one in given if isinstance(given, list | tuple | set) else [given]:
            _note(observer, {"pruned" if is_pruned else "deleted": str(one)})
        return args

    @functools.wraps(method)
    def call(saver: Any, /, *args: Any, **options: Any) -> Any:
        return method(saver, *note(args, options), **options)

    @functools.wraps(method)
    async def acall(saver: Any, /, *args: Any, **options: Any) -> Any:
        return await method(saver, *note(args, options), **options)

    return acall if inspect.iscoroutinefunction(method) else call


def _note(observer: Observer, value: Frozen) -> None:
    place = observer.locate()
    observer.details.append(Detail("", THREADS, _SUMMARY, place, value, is_ordered=place.task is None))


def is_durable(saver: Any) -> bool | None:
    """None for a saver that the judge lends to a graph without one."""
    if _IS_DURABLE in getattr(saver, "__dict__", ()):
        marked: bool | None = getattr(saver, _IS_DURABLE)
        return marked
    bases = (cls for cls in type(saver).__mro__ if package_of(cls.__module__) in FRAMEWORK_PACKAGES)
    return not (
        any(cls.__name__ in _IN_MEMORY for cls in bases) or _is_in_memory(getattr(saver, "conn", None))
    )


def _database_of(saver: Any) -> tuple[str, str] | None:
    if _DATABASE in getattr(saver, "__dict__", ()):
        marked: tuple[str, str] | None = getattr(saver, _DATABASE)
        return marked
    return _described(saver, getattr(saver, "conn", None))


def _described(saver: Any, database: Any) -> tuple[str, str] | None:
    """The kind of saver, which its sync and async classes share, and where its database is."""
    modules = (cls.__module__.split(".") for cls in type(saver).__mro__)
    kinds = (parts[2] for parts in modules if ".".join(parts[:2]) == LANGGRAPH_SAVERS and parts[2:])
    if (kind := next(kinds, "base")) in ("base", "memory"):
        return _OTHER_KIND
    database = _as_given(database)
    if kind != "sqlite":
        name = getattr(database, "conninfo", database)  # a pool has it
        place = address_in(name) if isinstance(name, str) else None
    elif isinstance(database, str):
        file = databases.file_of(database, is_uri=database.startswith("file:"))
        place = file and file_calls.resolve(file)
    else:
        place = connections.file_of(database)
    return (kind, place) if place else None


def _as_given(database: Any) -> Any:
    if inspect.isfunction(connector := getattr(database, "_connector", None)):  # aiosqlite connects late
        database = inspect.getclosurevars(connector).nonlocals.get("database")
    return os.fsdecode(database) if isinstance(database, bytes | os.PathLike) else database


def _is_in_memory(database: Any) -> bool:
    if isinstance(database := _as_given(database), str):
        return databases.file_of(database, is_uri=database.startswith("file:")) is None
    return connections.is_in_memory(database)
