"""What a run does with threads, as details: which it saves, whether they outlast it, and which it deletes.

The judge runs a graph on a thread of its own, in an empty saver. Such a saver is marked, since only the
durability of the app's saver is then the app's doing. Agno's `db` and sessions count as saver and threads.
"""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar

from langchain_core.runnables.config import var_child_runnable_config

from harness.formats.trace import THREADS, Detail
from harness.frameworks.names import FRAMEWORK_PACKAGES, package_of
from harness.isolation import connections, databases
from harness.observe.history import thread_of
from harness.observe.observer import Observer
from harness.patching.registry import patch
from harness.patching.wrapping import on_subclasses
from harness.values.frozen import Frozen

DELETIONS = ("delete_thread", "adelete_thread", "prune", "aprune")

_T = TypeVar("_T")
_IN_MEMORY = ("InMemorySaver", "InMemoryDb")
_IS_DURABLE, _IS_OURS = "_agno_port_is_durable", "_agno_port_stands_in"
_SUMMARY = "threads are saved or deleted in another way"


def in_place_of(own: Any, stand_in: _T) -> _T:
    """Mark the empty saver that the judge brings. `own` is the app's, or None."""
    setattr(stand_in, _IS_OURS, True)
    setattr(stand_in, _IS_DURABLE, None if isinstance(own, bool | None) else is_durable(own))
    return stand_in


def opened_on(saver: Any, database: Any) -> None:
    """Tell which database a saver was given, where a replay does not open it."""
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


def _is_in_memory(database: Any) -> bool:
    if inspect.isfunction(connector := getattr(database, "_connector", None)):  # aiosqlite connects late
        database = inspect.getclosurevars(connector).nonlocals.get("database")
    if isinstance(database, str):
        return databases.file_of(database, is_uri=database.startswith("file:")) is None
    return connections.is_in_memory(database)
