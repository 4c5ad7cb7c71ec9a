"""Sorting the app's code into sequences: stretches that run in the same order in every run.

A replay serves clock readings and random seeds back in order, but the order of a whole run is not steady. So
they are stored by sequence, and each sequence has a cursor that says how far it has got.

Each task is a sequence, and so is the code outside any task. What may run in another order, or not at all in
a replay, gets a sequence of its own, so that it cannot shift what the task reads and draws. The keys are:

    outside, or a task's label    the task's own code
    KEY ~0.1                      a thread, asyncio task or `@task` started in KEY, by its spawn path
    KEY callbacks                 the callback handlers of KEY
    call:3                        the body of a call, by the call's position in the recording
    state:DIGEST                  one call of a reducer or of the state's class, by its arguments

The engines make the last kind of call a different number of times, so equal arguments mean the same
sequence, from its beginning. `SequenceTracker.current` finds the running sequence from the stack.
"""

from __future__ import annotations

import copy
import dataclasses
import datetime
import functools
import sys
import threading
import uuid
from collections.abc import Callable, Collection, Hashable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from harness.capture import spawn_paths
from harness.capture.tape import Tape
from harness.formats.readings import Readings, Seeds, SequenceReadings, derived
from harness.formats.recording import Call, with_inner_calls
from harness.formats.trace import TASK_CALL, Place
from harness.frameworks import names
from harness.patching import threads
from harness.patching.frames import is_library, module_of

_OUTSIDE = "outside"
_CALL = "call:"
_SPAWNED = " ~"  # between a sequence's key and the spawn path of a thread that it started

# What these generate is for their own bookkeeping, or names messages, whose ids are matched one to one. Each
# engine calls them a different number of times.
_FRAMEWORKS = (
    *names.GRAPH_PACKAGES,
    names.package_of(names.AGNO_MESSAGE_MODULE),
    "langchain_core",
    "langsmith",
)
_NOT_FRAMEWORK = ("vectorstores", "indexing")  # among their subpackages

_SUMMARY_DEPTH = 4
_SUMMARISED_ITEMS = 8

_Leaf = tuple[str, Any]  # a plain value among a call's arguments, after the name of the field that it is in


@dataclass
class ClockCursor:
    """One sequence's position on one clock."""

    value: int
    index: int = 0
    served_at: int | None = None
    # For each line that reads: how often it has, and the index and value before it last did.
    sites: dict[Hashable, tuple[int, int, int]] = field(default_factory=dict)


@dataclass
class SequenceCursor:
    """How far a sequence has got."""

    key: str
    seed: int | None  # only in format 1
    has_own_seed: bool = False  # the app's seeds from other sequences do not reach it
    task: str | None = None  # the label of the task that it lies in
    address: tuple[int, ...] = ()  # and that task's address
    is_task: bool = False
    uuids: int = 0
    clocks: dict[str, ClockCursor] = field(default_factory=dict)
    generators: dict[Any, Any] = field(default_factory=dict)  # seeded ones; None where the app unseeded it
    seeds: dict[str, Seeds] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)

    def next_of(self, series: str) -> int:
        """The index of its next item in a series, such as the ids that one library makes."""
        self.counts[series] = self.counts.get(series, 0) + 1
        return self.counts[series] - 1

    @property
    def name(self) -> str:
        """What its draws depend on besides the seed. A call's key is known only once the run is over."""
        return "" if self.has_own_seed else self.key


_body: ContextVar[SequenceCursor | None] = ContextVar("body", default=None)
_starters_config: ContextVar[Any] = ContextVar("starters_config", default=None)


class SequenceTracker:
    """Knows which sequence is running, and holds the cursor of each."""

    def __init__(self, readings: Readings, tape: Tape, locate: Callable[[], Place], *, is_live: bool) -> None:
        self.readings = readings
        self.locate = locate
        self.is_live = is_live
        self.lock = threading.RLock()
        # The app's own seeds, by family and then by the address of the task that gave each.
        self.app_seeds: dict[str, dict[tuple[int, ...], int]] = {}
        self._tape = tape
        self._cursors: dict[str, SequenceCursor] = {}
        self._tasks: dict[str, SequenceReadings] = {}
        self._call_keys: dict[int, str] = {}  # by the id of a call's place, which its copies share
        self._recorded_keys: set[str] = set()
        self._is_renewal = is_live and bool(readings.sequences)
        # In an older recording a `@task` call shares its caller's sequence.
        is_older = readings.sequences and not any(TASK_CALL in key for key in readings.sequences)
        self._own_steps = () if is_older or readings.seed is not None else (TASK_CALL,)
        self._engine_call = threading.local()
        self._arguments: dict[str, list[_Leaf]] = {}  # of each engine's call in a live run, by its key there
        self._hidden = sorted(
            {tuple(one.hidden) for one in readings.sequences.values() if one.hidden}, key=len
        )
        self._alike: dict[str, dict[str, int]] = {}  # the calls that differ only in what is hidden

    def install(self, recorded: list[Call]) -> None:
        self.number(with_inner_calls(recorded))
        self._recorded_keys = set(self._call_keys.values())
        self._tape.add_live_listener(self._in_body_of)
        if self.follows_threads():
            spawn_paths.count(self.locate)
            threads.carry(_body)
            threads.carry(_starters_config, running_config)

    def number(self, calls: list[Call], start: int = 0) -> None:
        """Tell it the positions of these calls."""
        self._call_keys |= {id(call.place): _key_of_call(index) for index, call in enumerate(calls, start)}

    def continue_as(self, call: Call, old: Call) -> None:
        """In a renewal: `call` takes over the readings of `old`, and the calls inside it keep theirs."""
        if (old.body or old.runs_live) and id(old.place) in self._call_keys:
            self._call_keys[id(call.place)] = self._call_keys[id(old.place)]

    def has_real_clock(self, cursor: SequenceCursor) -> bool:
        """A renewal stays in the time of its recording, but for the bodies of new calls."""
        root = cursor.key.partition(" ")[0]
        return self.is_live and (
            not self._is_renewal or (root.startswith(_CALL) and root not in self._recorded_keys)
        )

    def follows_threads(self) -> bool:
        """Whether threads get sequences of their own. It takes time, so a replay does it only at need."""
        return self.is_live or any(_SPAWNED in key for key in self.readings.sequences)

    def current(self) -> SequenceCursor:
        """The cursor of the running sequence. It runs for every reading, so it walks the stack by hand."""
        caller, frame, known = sys._getframe(), sys._getframe(1), names.frames
        while frame.f_back is not None:
            module = frame.f_globals.get("__name__", "")
            if module.startswith(known.reducers) or (module, frame.f_code.co_name) in known.state_builders:
                return self._of_engine_call(caller)
            if module.startswith("langchain_core.callbacks"):
                around = self._running()
                return self._child(around, f"{around.key} callbacks")
            if module.partition(".")[0] in names.GRAPH_PACKAGES:
                break
            caller, frame = frame, frame.f_back
        return self._running()

    def entry(self, cursor: SequenceCursor) -> SequenceReadings:
        """Where a live run notes what the sequence takes."""
        if cursor.key not in self.readings.sequences:
            fresh = self._tasks.get(cursor.key) or SequenceReadings()
            self.readings.sequences.setdefault(cursor.key, fresh)
        return self.readings.sequences[cursor.key]

    def kept(self, calls: list[Call]) -> dict[str, SequenceReadings]:
        """The sequences that a replay of `calls` may run."""
        names = {
            self._call_keys[id(call.place)]: _key_of_call(index)
            for index, call in enumerate(with_inner_calls(calls))
            if (call.runs_live or (call.body and not call.body.cannot_run))
            and id(call.place) in self._call_keys
        }
        kept = {}
        for key, sequence in self.readings.sequences.copy().items():
            root, space, rest = key.partition(" ")
            if key in self._arguments:
                hidden = self._secret_among(self._arguments[key])
                stored = self._numbered(_key_of_arguments(self._arguments[key], hidden), key)
                kept[stored] = dataclasses.replace(copy.deepcopy(sequence), hidden=hidden)
            elif root in names or (not root.startswith(_CALL) and key in self._cursors):
                kept[names.get(root, root) + space + rest] = copy.deepcopy(sequence)
        # A task may take nothing but in its threads, and a benchmark must know it all the same.
        has_spawned = any(_SPAWNED in key for key in kept)
        return dict(sorted((self._tasks | kept if has_spawned else kept).items()))

    def bookmark(self) -> Callable[[], None]:
        """A function that takes every sequence back to where it is now."""
        saved = copy.deepcopy(self._cursors)

        def rewind() -> None:
            self._cursors = copy.deepcopy(saved)

        return rewind

    def _running(self) -> SequenceCursor:
        place, body = self.locate(), _body.get()
        cursor = body if body is not None and place.task in (None, body.task) else self._of_task(place)
        # A tool call's id is left out: the tool's body has a sequence of its own.
        steps = spawn_paths.of(place)
        path = ".".join(str(one) for one in steps if isinstance(one, int) or one.startswith(self._own_steps))
        return self._child(cursor, f"{cursor.key}{_SPAWNED}{path}") if path else cursor

    def _of_task(self, place: Place) -> SequenceCursor:
        key = place.task or _OUTSIDE
        if key not in self._cursors:
            cursor = SequenceCursor(
                key, self.readings.seed, False, place.task, tuple(place.address[:-1]), True
            )
            self._cursors.setdefault(key, cursor)
            if self.is_live and place.task:
                own = self._tasks[key] = self.readings.sequences.get(key) or SequenceReadings()
                own.place, own.send = place, running_task()[2]
        return self._cursors[key]

    def _child(self, parent: SequenceCursor, key: str) -> SequenceCursor:
        if key not in self._cursors:
            seed = self._own_seed(key) if parent.has_own_seed else parent.seed
            self._cursors.setdefault(
                key, SequenceCursor(key, seed, parent.has_own_seed, parent.task, parent.address)
            )
        return self._cursors[key]

    def _of_engine_call(self, called: FrameType) -> SequenceCursor:
        known = self._engine_call
        if getattr(known, "frame", None) is not called:
            code, held = called.f_code, called.f_locals
            count = code.co_argcount + code.co_kwonlyargcount + (code.co_flags >> 2 & 3).bit_count()
            arguments = [held.get(name) for name in code.co_varnames[:count] if name != "self"]
            summary = [_summary(value, _SUMMARY_DEPTH) for value in arguments]
            if self.readings.seed is None:
                fresh = SequenceCursor(
                    self._key_of_engine_call([("", code.co_name), *_leaves(summary)]), None, True
                )
            else:
                key = f"state:{derived(code.co_name, self._tape.secrets.scrub(summary)) >> 64:016x}"
                fresh = SequenceCursor(key, self.readings.seed)
            known.frame, known.cursor = called, fresh
        cursor: SequenceCursor = known.cursor
        return cursor

    def _key_of_engine_call(self, leaves: list[_Leaf]) -> str:
        """A key is a digest, so the one that is stored leaves out the arguments that hold a secret."""
        key = _key_of_arguments(leaves, ())
        if self.is_live:
            self._arguments.setdefault(key, leaves)
        elif key not in self.readings.sequences:
            for hidden in self._hidden:
                if (stored := _key_of_arguments(leaves, hidden)) in self.readings.sequences:
                    return self._numbered(stored, key)
        return key

    def _numbered(self, stored: str, key: str) -> str:
        alike = self._alike.setdefault(stored, {})
        number = alike.setdefault(key, len(alike))
        return f"{stored}.{number}" if number else stored

    def _secret_among(self, leaves: list[_Leaf]) -> list[int]:
        secrets = self._tape.secrets
        fields = [{name: leaf} for name, leaf in leaves]
        hidden = [index for index, clean in enumerate(secrets.scrub(fields)) if clean != fields[index]]
        texts = [index for index, (_, leaf) in enumerate(leaves) if isinstance(leaf, str)]
        # A text may hold a short password by chance. Hiding that text alone would point the password out.
        is_unsure = any(secrets.may_be_in(leaves[index][1]) for index in texts if index not in hidden)
        return texts if is_unsure else hidden

    @contextmanager
    def _in_body_of(self, call: Call) -> Iterator[None]:
        token = _body.set(self._of_call(call))
        try:
            yield
        finally:
            _body.reset(token)

    def _of_call(self, call: Call) -> SequenceCursor:
        with self.lock:
            key = self._call_keys.setdefault(id(call.place), _key_of_call(len(self._call_keys)))
            if key not in self._cursors:
                address = tuple(call.place.address[:-1])
                self._cursors[key] = SequenceCursor(key, self._own_seed(key), True, call.place.task, address)
            return self._cursors[key]

    def _own_seed(self, key: str) -> int | None:
        if self.readings.seed is None:
            return None
        seed = self.readings.sequences.get(key, SequenceReadings()).seed
        return derived(self.readings.seed, key) if seed is None else seed


def library_of(frame: FrameType) -> str | None:
    """The name under which the ids and times that this code makes are kept, if it is a library's."""
    return _library_of(module_of(frame), frame.f_code.co_filename)


@functools.cache
def _library_of(module: str, file: str) -> str | None:
    package, part, *_ = *module.split("."), ""
    if package in names.GRAPH_PACKAGES and part == "store":
        return part  # a port may swap one engine's store for the other's
    if package in _FRAMEWORKS and part not in _NOT_FRAMEWORK:
        return None
    return module if is_library(module, file) and package not in sys.stdlib_module_names else None


def running_config() -> Any:
    """The config of the running task, also in a thread that the task has started."""
    return var_child_runnable_config.get() or _starters_config.get() or {}


def running_task() -> tuple[int | None, str | None, int | None]:
    """The step, the node and the position among the step's Sends, as both engines publish them."""
    metadata = running_config().get("metadata", {})
    path = metadata.get(names.TASK_PATH, ())
    position = path[1] if len(path) > 1 and isinstance(path[1], int) else None
    return metadata.get(names.TASK_STEP), metadata.get(names.TASK_NODE), position


def _key_of_call(index: int) -> str:
    return f"{_CALL}{index}"


def _key_of_arguments(leaves: list[_Leaf], hidden: Collection[int]) -> str:
    shown = [... if index in hidden else leaf for index, (_, leaf) in enumerate(leaves)]
    return f"state:{derived(shown) >> 64:016x}"


def _leaves(summary: Any, name: str = "") -> Iterator[_Leaf]:
    if not isinstance(summary, list):
        yield name, summary
        return
    for item in summary:
        if isinstance(item, _Field):
            yield "", item[0]
            yield from _leaves(item[1], item[0])
        else:
            yield from _leaves(item, name)


class _Field(list[Any]):
    """A name and its value in a summary."""


def _summary(value: Any, depth: int) -> Any:
    """Enough of `value` to tell one call from the next, at a cost that does not grow with a history."""
    if value is None or type(value) in (str, bool):
        return value
    if isinstance(value, (int, float, datetime.date, uuid.UUID)):
        return str(value)
    if depth and isinstance(value, (list, tuple)):
        return [len(value), *(_summary(item, depth - 1) for item in value[-_SUMMARISED_ITEMS:])]
    fields = value if isinstance(value, dict) else getattr(value, "__dict__", None)
    if not depth or not isinstance(fields, dict):
        return type(value).__name__
    if "content" in fields and fields.keys() & {"type", "role"}:
        # A message, which each engine gives its id at another moment.
        return _summary(fields["content"], depth - 1)
    return [_Field([str(name), _summary(fields[name], depth - 1)]) for name in sorted(fields, key=str)]
