"""Seeing which keys each task reads, and which values it changes in place, in a replay of its own.

A node whose state is a dict gets a stand-in that notes each key. For a state object, its class notes each
attribute. Digests of the values before and after the call show what changed in place.

An app might tell a stand-in from its state, so this replay must equal the checked run. Where it does not,
that node counts as reading everything, and the others are watched again without it.
"""

from __future__ import annotations

import dataclasses
import functools
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from traceback import walk_stack
from typing import Any

from pydantic import BaseModel

from harness.analysis.accesses import TaskAccess
from harness.capture.nondeterminism.sequences import running_task
from harness.formats.trace import NESTING, Place, Trace
from harness.isolation.file_calls import LOOK_EVENT
from harness.measure.node_hooks import NodeCall, NodeInterceptor, NodeListener
from harness.measure.rounds import Differs, Rounds
from harness.patching import threads
from harness.patching.registry import patch
from harness.values.freeze import freeze
from harness.values.frozen import Digests

_MOST_TRIES = 6  # after that, no node is watched
_EVERYTHING = object()  # among the keys that were read
_CHANGING_FILES = ("os.remove", "os.rename", "os.truncate")  # audit events
_LISTING = ("os.listdir", "os.scandir")

_running: ContextVar[TaskAccess | None] = ContextVar("watched_task", default=None)


def task_accesses(rounds: Rounds, hooks: NodeInterceptor, checked: Trace) -> list[TaskAccess]:
    """How each task used its input. `rounds` must be under observation already."""
    _add_audit_hook()
    unwatched = set[str]()
    with_graphs = {  # these often hand their state on
        prefix + task.node
        for prefix, run in checked.all_runs()
        for step in run.steps
        for task in step.tasks
        if task.runs
    }

    def replay(is_watched: Callable[[str], bool]) -> list[TaskAccess]:
        with hooks.listening(reader := _Reader(rounds.locate, is_watched)):
            rounds.compare_at_every_node()
        return list(reader.task_accesses.values())

    for _ in range(_MOST_TRIES):
        try:
            return replay(lambda node: node not in unwatched)
        except Differs as error:
            if error.node is None or error.node in unwatched:
                break
            node = error.node.partition(NESTING)[0]
            unwatched.update(with_graphs if node in with_graphs - unwatched else [error.node])
    return replay(lambda _: False)


@functools.cache
def _add_audit_hook() -> None:
    """It cannot be removed, but does nothing outside a watched task."""
    threads.carry(_running)
    sys.addaudithook(_note_file)


def _note_file(event: str, arguments: tuple[Any, ...]) -> None:
    if event in _LISTING and (access := _running.get()):
        callers = (frame.f_code.co_filename for frame, _ in walk_stack(sys._getframe()))
        access.lists_a_folder |= not any("importlib" in caller for caller in callers)
    elif (event in ("open", LOOK_EVENT) or event in _CHANGING_FILES) and (access := _running.get()):
        is_write = arguments[2] & (os.O_WRONLY | os.O_RDWR) if event == "open" else event != LOOK_EVENT
        paths = access.files_written if is_write else access.files_read
        for path in arguments[: 2 if event == "os.rename" else 1]:
            if isinstance(path, str | bytes | os.PathLike):
                name = os.path.basename(os.fsdecode(path))
                if name not in paths and not name.endswith((".py", "null")) and ".pyc" not in name:
                    paths.append(name)


class _Reader(NodeListener):
    def __init__(self, locate: Callable[[], Place], is_watched: Callable[[str], bool]) -> None:
        self.task_accesses: dict[tuple[int, ...], TaskAccess] = {}
        self._locate, self._is_watched = locate, is_watched
        self._digests = Digests()

    @contextmanager
    def node(self, call: NodeCall, is_async: bool) -> Iterator[None]:
        place, state = self._locate(), call.value
        if place.node is None:
            yield
            return
        is_sent = running_task()[2] is not None
        # A router may be all that is seen of a task, as after a subgraph.
        first = TaskAccess(place.address[:-1], None if call.is_router else [], is_sent=is_sent)
        access = self.task_accesses.setdefault(tuple(first.address), first)
        before = self._marks(state)
        is_state = call.is_router or not is_sent
        token = _running.set(access)
        try:
            with _watching(call, is_state and self._is_watched(place.node)) as read:
                yield
        finally:
            _running.reset(token)
            if is_state and (access.reads is None or _EVERYTHING in read):
                access.reads = None
            elif is_state:
                access.reads = sorted({*(access.reads or ()), *(key for key in read if isinstance(key, str))})
            after = self._marks(state)
            changed = {key for key in before | after if before.get(key) != after.get(key)}
            if _EVERYTHING not in read:  # a sibling may have changed the others
                changed &= read | _assigned(call.value)
            access.mutates = sorted({*access.mutates, *map(str, changed)})
            access.chooses |= call.is_router or _has_goto(call.result)

    def _marks(self, state: Any) -> dict[Any, str]:
        return {key: self._digests.of(freeze(value)) for key, value in (_fields(state) or {}).items()}


def _fields(state: Any) -> dict[Any, Any] | None:
    if isinstance(state, dict | BaseModel):
        return dict(state)
    if dataclasses.is_dataclass(state):
        return {field.name: getattr(state, field.name, None) for field in dataclasses.fields(state)}
    return None


def _assigned(value: Any) -> set[Any]:
    return value.assigned if isinstance(value, _WatchedDict) else set(_fields(value) or ())


def _has_goto(result: Any) -> bool:
    return any(getattr(one, "goto", None) for one in (result if type(result) in (list, tuple) else [result]))


@contextmanager
def _watching(call: NodeCall, is_wanted: bool) -> Iterator[set[Any]]:
    state, read = call.value, set[Any]()
    if is_wanted and type(state) is dict:
        call.value = _WatchedDict(state, read)
        yield read
        call.result = _without_watcher(call.result)
    elif is_wanted and not isinstance(state, dict) and (fields := _fields(state)):
        _watch_attributes(type(state))
        _watched_objects[id(state)] = fields, read
        try:
            yield read
        finally:
            _watched_objects.pop(id(state), None)
        if call.result is state or _passes_on(call.result, state):
            read.add(_EVERYTHING)
    else:
        yield {_EVERYTHING}


_watched_objects: dict[int, tuple[dict[Any, Any], set[Any]]] = {}
_WHOLE_OBJECT = ("__dict__", "__pydantic_extra__", "__getstate__", "__reduce_ex__")
_CARRIERS = {"Send": ("arg",), "Command": ("update", "goto")}  # of either engine


def _watch_attributes(cls: Any) -> None:
    look_up = cls.__getattribute__
    if look_up.__name__ == "noting_reads":
        return

    def noting_reads(state: Any, name: str) -> Any:
        if watched := _watched_objects.get(id(state)):
            fields, read = watched
            if name in fields or name in _WHOLE_OBJECT:
                read.add(name if name in fields else _EVERYTHING)
        return look_up(state, name)

    patch(cls, "__getattribute__", noting_reads)


def _parts(result: Any) -> list[Any]:
    if type(result) in (list, tuple, dict):
        return list(result.values() if type(result) is dict else result)
    return [getattr(result, name, None) for name in _CARRIERS.get(type(result).__name__, ())]


def _passes_on(result: Any, state: Any, depth: int = 4) -> bool:
    """Deep enough for a list of Commands, each with a list of Sends."""
    return result is state or (depth > 0 and any(_passes_on(one, state, depth - 1) for one in _parts(result)))


def _without_watcher(result: Any) -> Any:
    if isinstance(result, _WatchedDict):
        result.read.add(_EVERYTHING)
        return result.state
    if type(result) in (list, tuple):
        return type(result)(map(_without_watcher, result))
    for name in _CARRIERS.get(type(result).__name__, ()):
        object.__setattr__(result, name, _without_watcher(getattr(result, name)))
    return result


class _WatchedDict(dict[Any, Any]):
    """It holds no value itself, so native code that reads past its methods makes the replay differ."""

    def __init__(self, state: dict[Any, Any], read: set[Any]) -> None:
        super().__init__(dict.fromkeys(state, _EVERYTHING))
        self.state, self.read = state, read
        self.assigned: set[Any] = set()

    def __setitem__(self, key: Any, value: Any) -> None:
        self.assigned.add(key)
        self.state[key] = value


def _forward(name: str, *, reads_one_key: bool) -> None:
    def method(watched: _WatchedDict, /, *args: Any, **options: Any) -> Any:
        watched.read.add(args[0] if reads_one_key else _EVERYTHING)
        return getattr(watched.state, name)(*args, **options)

    setattr(_WatchedDict, name, method)


for _name in ("__getitem__", "__contains__", "__delitem__", "get", "pop", "setdefault"):
    _forward(_name, reads_one_key=True)
for _name in (
    *("__iter__", "__reversed__", "__len__", "__repr__", "__eq__", "__ne__", "__or__", "__ror__", "__ior__"),
    *("__reduce_ex__", "keys", "values", "items", "copy", "update", "clear", "popitem"),
):
    _forward(_name, reads_one_key=False)
