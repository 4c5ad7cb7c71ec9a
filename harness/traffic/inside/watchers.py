"""A live run's watchers, as they have to be where other runs go on beside it and a user waits for it."""

from __future__ import annotations

import io
from typing import Any

from harness.capture.recorder import Recorder
from harness.capture.storage.disk import LiveDisk
from harness.capture.storage.file_reads import FileReads
from harness.capture.storage.file_states import LARGEST_TOTAL, StoredPaths
from harness.capture.storage.statements import SqlRecorder
from harness.capture.tape import Request
from harness.formats.recording import Call
from harness.frameworks import names
from harness.isolation.connections import Statement
from harness.observe.observer import Observer
from harness.observe.run_tracer import RunTracer
from harness.patching.frames import callers, module_of
from harness.traffic.inside.invocations import is_an_answer
from harness.traffic.inside.sessions import guarded


class _Tracer(RunTracer):
    """It reads no thread, which another request may be changing. The replay of the run supplies that."""

    notes_task_calls = False  # like all details, they come from that replay too

    def read_thread(self) -> None: ...

    async def aread_thread(self) -> None: ...


for _name, _method in vars(RunTracer).items():
    if not _name.startswith("_") and _name not in vars(_Tracer):
        setattr(_Tracer, _name, guarded(_method))


class SessionObserver(Observer):
    tracer_class = _Tracer

    def __init__(self) -> None:
        super().__init__(is_live=True)

    @guarded
    def new_tracer(self, engine: str, shape_of: Any, graph: Any, input: Any, config: Any) -> RunTracer | None:
        if not self.runs and is_an_answer(input):  # as a turn gives it; a server also passes `goto=None`
            input = type(input)(resume=input.resume)
        return super().new_tracer(engine, shape_of, graph, input, config)

    stored = guarded(Observer.stored)


class SessionRecorder(Recorder):
    """It knows the calls that callback handlers make. A replay has none of the caller's handlers."""

    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.by_handlers: set[int] = set()

    def open(self, request: Request) -> tuple[Call, bool]:
        call, is_live = super().open(request)
        for module in map(module_of, callers()):
            if module.startswith("langchain_core.callbacks"):
                self.by_handlers.add(id(call))
            if id(call) in self.by_handlers or names.package_of(module) in names.GRAPH_PACKAGES:
                break
        return call, is_live


class _Files(FileReads):
    """It keeps what it reads in memory, and the process tells it of audit events."""

    def _install(self, scratch: str) -> None:
        self._room_for_given, self._contents = LARGEST_TOTAL, io.BytesIO()

    def _write_spool(self, content: bytes) -> tuple[int, int]:
        return self._contents.tell(), self._contents.write(content)

    def _read_spool(self, place: tuple[int, int] | None) -> bytes | None:
        return place and self._contents.getvalue()[place[0] : sum(place)]


class _Statements(SqlRecorder):
    """Other runs change the tables that this one only reads, and a connection may be older than the run."""

    shares_tables = True

    def executed(self, statement: Statement) -> None:
        if all(call.name for call in self._tape.open_calls()):  # or it is a saver's or a store's
            self.connecting(statement.database)
            super().executed(statement)


class SessionDisk(LiveDisk):
    def __init__(self, recorder: Recorder, names: StoredPaths, umask: int) -> None:
        self.files, self.statements = _Files(recorder, names, ""), _Statements(recorder, names)
        self.files.umask = umask
