"""The user's LangGraph savers, which a live run uses and a replay must not touch.

A run may go on with a thread that an earlier run left. So the live run reads each thread whole, just before
it first touches it, and the recording keeps that. In a replay every saver passes its calls to one saver in
memory, which loads a recorded thread when it is first named.
"""

from __future__ import annotations

import functools
import inspect
import itertools
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from harness.capture.tape import Tape
from harness.formats.recording import is_engine_checkpoint
from harness.frameworks import connections
from harness.frameworks.langgraph.classes import BaseCheckpointSaver, InMemorySaver
from harness.frameworks.protocol import Replay, RunWatcher, SavedThreads
from harness.observe.history import for_the_trace
from harness.patching.registry import patch
from harness.patching.wrapping import on_subclasses, wrap_method
from harness.values.freeze import freeze
from harness.values.thaw import thaw

_ADDRESS = ("thread_id", "checkpoint_ns", "checkpoint_id")
_METHODS = [
    name
    for name, _ in inspect.getmembers(BaseCheckpointSaver, inspect.isfunction)
    if not name.startswith(("_", "with_"))
]


def record(tape: Tape, threads: SavedThreads) -> None:
    on_subclasses(BaseCheckpointSaver, _ThreadReader(tape, threads).watch)
    connections.leave_unrecorded(BaseCheckpointSaver, tape)


def watch(tape: Tape, watcher: RunWatcher) -> None:
    """Tell `watcher` of the checkpoints that a run itself loads and saves, so that nothing more is read."""

    def report(name: str, answer: Any) -> None:
        with tape.bookkeeping():
            if name.endswith("put"):
                watcher.saved(*_address_in(answer))
            elif name.endswith("get_tuple") and answer:
                place = dict(zip(_ADDRESS, _address_in(answer.config), strict=True))
                alone = answer._replace(config={"configurable": place}, parent_config=None)
                watcher.loaded(*_address_in(answer.config), alone._asdict)

    def call(original: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        with tape.unrecorded():
            answer = original(*args, **kwargs)
        report(original.__name__, answer)
        return answer

    def awaited(original: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(original)
        async def acall(*args: Any, **kwargs: Any) -> Any:
            with tape.unrecorded():
                answer = await original(*args, **kwargs)
            report(original.__name__, answer)
            return answer

        return acall

    def watch_class(cls: Any) -> None:
        for name in vars(cls).keys() & {"get_tuple", "put", "put_writes"}:
            wrap_method(cls, name, call)
        for name in vars(cls).keys() & {"aget_tuple", "aput", "aput_writes"}:
            patch(cls, name, awaited(getattr(cls, name)))

    on_subclasses(BaseCheckpointSaver, watch_class)
    connections.leave_unrecorded(BaseCheckpointSaver, tape)


def _address_in(config: Any) -> tuple[str, str, str]:
    thread, namespace, id = (str(config["configurable"].get(key, "")) for key in _ADDRESS)
    return thread, namespace, id


def replay(replay: Replay) -> None:
    def initialise(saver: Any, options: dict[str, Any]) -> None:
        BaseCheckpointSaver.__init__(saver, serde=options.get("serde"))

    stand_in = _StandInSaver(replay.threads)
    replay.resets.append(stand_in.reset)
    connections.on_lasting_instances(BaseCheckpointSaver, InMemorySaver, stand_in.take_over)
    connections.skip(BaseCheckpointSaver, initialise)


def saves_unwritten(saver: Any) -> bool:
    """Whether it stores all values with each checkpoint. Other savers store each version of a value once."""
    return is_sqlite(type(saver))


def is_sqlite(saver_class: type) -> bool:
    return any(base.__name__.endswith("SqliteSaver") for base in saver_class.__mro__)


def serialise_unwritten(saver: Any, checkpoint: Any, new_versions: Any) -> Any:
    """The values of a checkpoint that no node has written in its step."""
    values = {key: held for key, held in checkpoint["channel_values"].items() if key not in new_versions}
    return saver.serde.dumps_typed(values)


class _ThreadReader:
    """Adds to `threads` each one that the live run finds in a saver."""

    def __init__(self, tape: Tape, threads: SavedThreads) -> None:
        self.threads = threads
        self._tape = tape
        self._touched: set[str] = set()

    def watch(self, cls: Any) -> None:
        for name in () if issubclass(cls, InMemorySaver) else vars(cls).keys() & _METHODS:
            method = getattr(cls, name)
            patch(cls, name, functools.wraps(method)(self._watched(method)))

    def _watched(self, method: Callable[..., Any]) -> Callable[..., Any]:
        def call(saver: Any, /, *args: Any, **kwargs: Any) -> Any:
            with self._tape.unrecorded():
                for thread in self._untouched(args, kwargs):
                    with self._reading():
                        self._note(thread, list(saver.list({"configurable": {"thread_id": thread}})))
                answer = method(saver, *args, **kwargs)
                return items_of(answer) if inspect.isgenerator(answer) else answer

        def items_of(answer: Any) -> Iterator[Any]:
            try:
                while True:
                    with self._tape.unrecorded():
                        one = next(answer, None)
                    if one is None:
                        return
                    yield one
            finally:
                with self._tape.unrecorded():
                    answer.close()

        async def acall(saver: Any, /, *args: Any, **kwargs: Any) -> Any:
            with self._tape.unrecorded():
                for thread in self._untouched(args, kwargs):
                    with self._reading():
                        found = saver.alist({"configurable": {"thread_id": thread}})
                        self._note(thread, [one async for one in found])
                answer = method(saver, *args, **kwargs)
                return answer if inspect.isasyncgen(answer) else await answer

        async def astream(saver: Any, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
            answer = await acall(saver, *args, **kwargs)
            try:
                while True:
                    with self._tape.unrecorded():
                        one = await anext(answer, None)
                    if one is None:
                        return
                    yield one
            finally:
                with self._tape.unrecorded():
                    await answer.aclose()

        if inspect.isasyncgenfunction(method):
            return astream
        return acall if inspect.iscoroutinefunction(method) else call

    @contextmanager
    def _reading(self) -> Iterator[None]:
        """The app did not ask for it, so it must not get the error of a saver that cannot list."""
        with suppress(Exception), for_the_trace():
            yield

    def _untouched(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Iterator[str]:
        if (thread := _thread_in(args, kwargs)) is not None and thread not in self._touched:
            self._touched.add(thread)
            yield thread

    def _note(self, thread: str, found: list[Any]) -> None:
        if found:
            self.threads[thread] = [
                freeze(one._asdict()) for one in sorted(found, key=lambda one: one.checkpoint["id"])
            ]


class _Memory(InMemorySaver):
    """It can also save the values that no node has written, as SQLite's savers do. Edits in place show it."""

    def __init__(self, saves_unwritten: Callable[[], bool]) -> None:
        super().__init__()
        self._saves_unwritten = saves_unwritten
        self.unwritten: dict[str, Any] = {}  # by a checkpoint's id

    def put(self, config: Any, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        if self._saves_unwritten():
            self.unwritten[checkpoint["id"]] = serialise_unwritten(self, checkpoint, new_versions)
        return super().put(config, checkpoint, metadata, new_versions)

    def get_tuple(self, config: Any) -> Any:
        return self._whole(super().get_tuple(config))

    def list(self, config: Any, **options: Any) -> Iterator[Any]:
        return map(self._whole, super().list(config, **options))

    def _whole(self, saved: Any) -> Any:
        if saved and (values := self.unwritten.get(saved.checkpoint["id"])):
            saved.checkpoint["channel_values"].update(self.serde.loads_typed(values))
        return saved


class _StandInSaver:
    """One saver in memory stands in for all, since an app may open the same database twice."""

    def __init__(self, threads: SavedThreads) -> None:
        self._threads = threads
        self._is_sqlite = False
        self.reset()

    def reset(self) -> None:
        self._memory, self._waiting = _Memory(lambda: self._is_sqlite), dict(self._threads)

    def take_over(self, saver: Any) -> None:
        self._is_sqlite |= saves_unwritten(saver)
        for name in _METHODS:
            setattr(saver, name, self._method(name))

    def _method(self, name: str) -> Callable[..., Any]:
        @functools.wraps(getattr(self._memory, name))  # LangGraph reads a saver's signatures
        def call(*args: Any, **kwargs: Any) -> Any:
            # Only now, because the classes of its values are loaded with the app.
            for stored in self._waiting.pop(_thread_in(args, kwargs) or "", ()):
                if not is_engine_checkpoint(stored):
                    put(self._memory, **thaw(stored))
            return getattr(self._memory, name)(*args, **kwargs)

        return call


def put(
    saver: InMemorySaver, config: Any, checkpoint: Any, metadata: Any, parent_config: Any, pending_writes: Any
) -> None:
    """The other arguments are the fields of a checkpoint tuple."""
    root: Any = {"configurable": {**config["configurable"], "checkpoint_id": None}}
    saver.put(parent_config or root, checkpoint, metadata, checkpoint["channel_versions"])
    by_task = sorted(pending_writes or (), key=lambda write: write[0])
    for task, writes in itertools.groupby(by_task, lambda write: write[0]):
        saver.put_writes(config, [write[1:] for write in writes], task)


def _thread_in(args: tuple[Any, ...], kwargs: dict[str, Any]) -> str | None:
    config = args[0] if args else kwargs.get("config")
    thread = config.get("configurable", {}).get("thread_id") if isinstance(config, dict) else None
    return None if thread is None else str(thread)
