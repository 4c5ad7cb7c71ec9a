"""Sorting the app's code into strands: sequences that run in the same order in every run.

Each task is one, and so is the code outside any task. What may run in another order, or not at all
in a replay, gets a strand of its own, so that it cannot shift what the task reads and draws:

- a thread or asyncio task that the app starts;
- the body of a captured call;
- a task's callback handlers;
- a call of a reducer or of the state's class. The engines make these a different number of times,
  so equal arguments mean the same strand, from its beginning.
"""

from __future__ import annotations

import asyncio
import copy
import datetime
import os
import sys
import threading
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from harness.replay import threads
from harness.replay.app_code import is_app
from harness.replay.readings import Readings, Strand, derived
from harness.replay.recording import Call
from harness.replay.tape import Tape
from harness.trace import Place

_OUTSIDE = "outside"
_STARTED = " ~"  # between a strand's key and the number of a thread that it started

_ENGINES = ("langgraph", "agno_port")
_REDUCING = ("langgraph.channels", "agno_port.state.channels")
_BUILDING_STATE = (("langgraph.graph.state", "_coerce_state"), ("agno_port.graph.plan", "read"))
_STARTING = ("asyncio", "concurrent", "threading", __name__.partition(".")[0])
# A pool's own workers, what the loop starts by itself, and a task that only Python 3.11 makes.
_NOT_THE_APPS_START = ("_adjust_thread_count", "_run", "wait_for")
_SKETCH_DEPTH = 4
_SKETCHED_ITEMS = 8


@dataclass
class Cursor:
    """How far a strand has got."""

    key: str
    seed: int
    has_own_seed: bool = False
    task: str | None = None  # the label of the task that it lies in
    address: tuple[int, ...] = ()  # and that task's address
    is_task: bool = False
    started: int = 0
    uuids: int = 0
    clocks: dict[str, Any] = field(default_factory=dict)
    generators: dict[str, Any] = field(default_factory=dict)

    @property
    def name(self) -> str:
        """What its draws depend on besides the seed. A call's key is known only once the run is over."""
        return "" if self.has_own_seed else self.key


_branch: ContextVar[Cursor | None] = ContextVar("branch", default=None)


class Strands:
    def __init__(self, readings: Readings, tape: Tape, locate: Callable[[], Place], *, is_live: bool) -> None:
        self.readings = readings
        self.locate = locate
        self.is_live = is_live
        self.lock = threading.RLock()
        self._tape = tape
        self._cursors: dict[str, Cursor] = {}
        self._tasks: dict[str, Strand] = {}
        self._call_keys: dict[int, str] = {}  # by the id of a call's place, which its copies share
        self._engine_call = threading.local()

    def install(self, recorded: list[Call]) -> None:
        self._call_keys = {id(call.place): _key_of_call(index) for index, call in enumerate(recorded)}
        self._follow_calls()
        # A benchmark times replays, so a replay follows threads only for an app that needs it.
        if self.is_live or any(_STARTED in key for key in self.readings.strands):
            self._follow_threads()

    def current(self) -> Cursor:
        caller, frame = sys._getframe(), sys._getframe(1)
        while frame.f_back is not None:
            module = frame.f_globals.get("__name__", "")
            if module.startswith(_REDUCING) or (module, frame.f_code.co_name) in _BUILDING_STATE:
                return self._of_engine_call(caller)
            if module.startswith("langchain_core.callbacks"):
                around = self._running()
                return self._beside(around, f"{around.key} callbacks")
            if module.partition(".")[0] in _ENGINES:
                break
            caller, frame = frame, frame.f_back
        return self._running()

    def entry(self, cursor: Cursor) -> Strand:
        """Where a live run notes what the strand takes."""
        if cursor.key not in self.readings.strands:
            fresh = self._tasks.get(cursor.key) or Strand(seed=cursor.seed if cursor.has_own_seed else None)
            self.readings.strands.setdefault(cursor.key, fresh)
        return self.readings.strands[cursor.key]

    def kept(self, calls: list[Call]) -> dict[str, Strand]:
        """The strands that a replay of `calls` will run."""
        names = {
            self._call_keys[id(call.place)]: _key_of_call(index)
            for index, call in enumerate(calls)
            if call.runs_live and id(call.place) in self._call_keys
        }
        bodies, kept = set(self._call_keys.values()), {}
        for key, strand in self.readings.strands.copy().items():
            root, space, rest = key.partition(" ")
            if root in names or root not in bodies:
                kept[names.get(root, root) + space + rest] = copy.deepcopy(strand)
        # A task that only starts threads takes nothing itself, but a benchmark must know it.
        has_branches = any(" " in key for key in kept)
        return dict(sorted((self._tasks | kept if has_branches else kept).items()))

    def bookmark(self) -> Callable[[], None]:
        """A function that takes every strand back to where it is now."""
        saved = copy.deepcopy(self._cursors)

        def rewind() -> None:
            self._cursors = copy.deepcopy(saved)

        return rewind

    def _running(self) -> Cursor:
        place, branch = self.locate(), _branch.get()
        if branch is not None and place.task in (None, branch.task):
            return branch
        key = place.task or _OUTSIDE
        if key not in self._cursors:
            cursor = Cursor(key, self.readings.seed, False, place.task, tuple(place.address[:-1]), True)
            self._cursors.setdefault(key, cursor)
            if self.is_live and place.task:
                self._tasks[key] = Strand(place=place, send=running_task()[2])
        return self._cursors[key]

    def _beside(self, parent: Cursor, key: str) -> Cursor:
        if key not in self._cursors:
            suffix = key.removeprefix(parent.key)
            seed = derived(parent.seed, suffix) >> 65 if parent.has_own_seed else parent.seed
            self._cursors.setdefault(key, Cursor(key, seed, parent.has_own_seed, parent.task, parent.address))
        return self._cursors[key]

    def _of_engine_call(self, called: FrameType) -> Cursor:
        known = self._engine_call
        if getattr(known, "frame", None) is not called:
            code, held = called.f_code, called.f_locals
            count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags >> 2 & 3).bit_count()
            arguments = [held.get(name) for name in code.co_varnames[:count] if name != "self"]
            sketch = self._tape.secrets.scrub([_sketch(value, _SKETCH_DEPTH) for value in arguments])
            key = f"state:{derived(code.co_name, sketch) >> 64:016x}"
            known.frame, known.cursor = called, Cursor(key, self.readings.seed)
        cursor: Cursor = known.cursor
        return cursor

    def _follow_calls(self) -> None:
        live = self._tape.live

        @contextmanager
        def in_own_strand(call: Call) -> Iterator[None]:
            token = _branch.set(self._of_call(call))
            try:
                with live(call):
                    yield
            finally:
                _branch.reset(token)

        self._tape.live = in_own_strand  # type: ignore[method-assign]

    def _of_call(self, call: Call) -> Cursor:
        with self.lock:
            key = self._call_keys.setdefault(id(call.place), _key_of_call(len(self._call_keys)))
            if key not in self._cursors:
                seed = self.readings.strands.get(key, Strand()).seed
                seed = fresh_seed() if seed is None else seed
                self._cursors[key] = Cursor(key, seed, True, call.place.task, tuple(call.place.address[:-1]))
            return self._cursors[key]

    def _follow_threads(self) -> None:
        create_task = asyncio.BaseEventLoop.create_task

        def create_in_own_strand(loop: Any, coroutine: Any, **options: Any) -> Any:
            if options.get("context") is None and (cursor := self._started_by_app()):
                options["context"] = copy_context()
                options["context"].run(_branch.set, cursor)
            return create_task(loop, coroutine, **options)

        asyncio.BaseEventLoop.create_task = create_in_own_strand  # type: ignore[method-assign, assignment]
        threads.carry(_branch, lambda: self._started_by_app() or _branch.get())

    def _started_by_app(self) -> Cursor | None:
        frame: FrameType | None = sys._getframe(2)
        while frame is not None and frame.f_globals.get("__name__", "").partition(".")[0] in _STARTING:
            if frame.f_code.co_name in _NOT_THE_APPS_START:
                return None
            frame = frame.f_back
        if frame is None or not is_app(frame):
            return None
        parent = self._running()
        with self.lock:
            parent.started += 1
            return self._beside(parent, f"{parent.key}{_STARTED}{parent.started}")


def fresh_seed() -> int:
    return int.from_bytes(os.urandom(8)) >> 1


def running_task() -> tuple[Any, Any, int | None]:
    """The step, the node and the position among the step's Sends, as both engines publish them."""
    metadata = (var_child_runnable_config.get() or {}).get("metadata", {})
    path = metadata.get("langgraph_path", ())
    position = path[1] if len(path) > 1 and isinstance(path[1], int) else None
    return metadata.get("langgraph_step"), metadata.get("langgraph_node"), position


def _key_of_call(index: int) -> str:
    return f"call:{index}"


def _sketch(value: Any, depth: int) -> Any:
    """Enough of `value` to tell one call from the next, at a cost that does not grow with a history."""
    if value is None or type(value) in (str, bool):
        return value
    if isinstance(value, (int, float, datetime.date, uuid.UUID)):
        return str(value)
    if depth and isinstance(value, (list, tuple)):
        return [len(value), *(_sketch(item, depth - 1) for item in value[-_SKETCHED_ITEMS:])]
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    if not depth or not isinstance(fields, dict):
        return type(value).__name__
    if "content" in fields and fields.keys() & {"type", "role"}:
        # A message, which each engine gives its id at another moment.
        return _sketch(fields["content"], depth - 1)
    return [[str(name), _sketch(fields[name], depth - 1)] for name in sorted(fields, key=str)]
