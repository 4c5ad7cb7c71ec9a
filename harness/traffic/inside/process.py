"""What the runs of one process share: its secrets, its variables, its imports and its connection."""

from __future__ import annotations

import functools
import os
import threading
import uuid
from contextlib import suppress
from multiprocessing.connection import Client, Connection
from pathlib import Path
from typing import Any

from langchain_core.runnables.config import var_child_runnable_config

from harness.capture.nondeterminism.sequences import SequenceTracker
from harness.capture.nondeterminism.sources import Nondeterminism, begun_now
from harness.capture.seams.environment import EnvironmentWatch
from harness.capture.storage.file_states import StoredPaths
from harness.capture.tape import LiveListener
from harness.capture.tracebacks import Tracebacks
from harness.formats import scenario as scenarios
from harness.formats.outcome import Outcome, Pairs
from harness.formats.trace import Trace
from harness.frameworks import names
from harness.patching.method_hooks import Arguments, MethodScope
from harness.runner import loading
from harness.runner.known_secrets import known_secrets
from harness.runner.live import Watchers, live_outcome
from harness.secrets.options import learn_secrets
from harness.secrets.rekeying import Rekeying
from harness.secrets.scrubber import Secrets
from harness.traffic.inside import sessions
from harness.traffic.inside.invocations import NotRepeatable, invocation_of
from harness.traffic.inside.runs import RunScope, UnrecordedRun, is_in_a_run
from harness.traffic.inside.sessions import Session
from harness.traffic.inside.targets import Targets
from harness.traffic.inside.watchers import SessionDisk, SessionObserver, SessionRecorder
from harness.traffic.messages import YES, Invocation, Message, Order, Recorded

_SECONDS_FOR_AN_ANSWER = 2


class Process:
    """`install` gives it the two watchers that it cannot make before the seams exist."""

    nondeterminism: Nondeterminism
    tracebacks: Tracebacks

    def __init__(self, order: Order) -> None:
        self._order = order
        self.scenario = scenarios.parse(Path(order.folder), order.settings)
        self.targets = Targets(order.file, order.attribute)
        self._rekeying = functools.partial(Rekeying, (), Pairs(order.key))
        self._secrets = known_secrets(self.scenario, self._rekeying())
        self.environment = EnvironmentWatch(self._secrets, self.scenario.root)
        self.live_listeners: list[LiveListener] = []
        self.sources: dict[str, int] = {}  # by app file, when it had been changed as it was loaded
        self.before_the_first_run: list[Any] = []
        self._names = StoredPaths(self.scenario.root)
        os.umask(umask := os.umask(0o077))  # there is no other way to read it
        self._umask = umask
        self._imports: dict[str | None, Session] = {}
        self._imported: list[Recorded] | None = None
        self._start_anew()
        if hasattr(os, "register_at_fork"):
            os.register_at_fork(after_in_child=self._start_anew)

    def _start_anew(self) -> None:
        self._id, self._lock = os.urandom(8).hex(), threading.RLock()
        self._connection: Connection | None = None
        self._sources_sent = -1

    def watch_imports(self) -> None:
        self._imports = {kind: self._new_session(has_disk=False) for kind in ("target", "other")}
        sessions.find_also(lambda: self._imports.get(self.targets.loading()))

    def begin(self, method: str, graph: Any, given: Arguments) -> MethodScope | None:
        """Nothing that goes wrong here reaches the app."""
        is_in_a_node = names.TASK_NODE in (var_child_runnable_config.get() or {}).get("metadata", {})
        if is_in_a_node or is_in_a_run():  # `invoke` calls `stream`
            return None
        session = Session()
        try:
            if not self.targets.has(graph):
                return None
            self._end_imports()
            invocation = invocation_of(graph, method, given.args, given.kwargs)
            if not self._send(Message(self._id, wants_room=True, thread=invocation.thread)):
                return UnrecordedRun()
            session = self._new_session(has_disk=True)
            return RunScope(session, invocation, functools.partial(self._finish, session, invocation))
        except NotRepeatable as error:
            self._skip(str(error))
        except Exception as error:
            session.failed(error)
            self._skip(session.fault)
        return UnrecordedRun()

    def _new_session(self, *, has_disk: bool) -> Session:
        session, secrets = Session(), Secrets({}, (), self._rekeying())
        secrets.learn(self._secrets.known())
        session.observer, session.state = SessionObserver(), {}
        session.recorder = recorder = SessionRecorder(secrets, sessions.locate)
        session.observer.reader_stopped = recorder.follow_readers()
        session.observer.run_callers_live = recorder.run_enclosing_calls_live
        session.tracker = SequenceTracker(begun_now(), recorder, sessions.locate, is_live=True)
        session.disk = SessionDisk(recorder, self._names, self._umask) if has_disk else None
        for listener in (*self.live_listeners, *([session.disk.noting_writes] if session.disk else ())):
            recorder.add_live_listener(listener)
        return session

    def _end_imports(self) -> None:
        with self._lock:
            if self._imported is None:
                sessions.find_also(None)
                self._imported = []
                for action in self.before_the_first_run:
                    action()
                for session in self._imports.values():
                    self._imported.append(self._recorded(session, {}, None))
                    session.close()

    def _finish(
        self, session: Session, invocation: Invocation, error: Exception | None, skipped: str | None
    ) -> None:
        """Before the caller has its result, so that no signal can lose a run that has been answered."""
        try:
            if not (skipped or session.fault):
                given = {"turn": invocation.turn, "config": invocation.config}
                recorded = self._recorded(session, given, error)
                session.close()
                if self._sources_sent < len(self.sources):
                    self._sources_sent = len(self.sources)
                    self._send(Message(self._id, imports=dict(self.sources), recorded=self._imported or []))
                self._send(Message(self._id, invocation, recorded=[recorded]))
        except Exception as fault:
            session.failed(fault)
        session.close()
        self._skip(skipped or session.fault)

    def _recorded(self, session: Session, given: dict[str, Any], error: Exception | None) -> Recorded:
        recorder, observer = session.recorder, session.observer
        secrets = recorder.secrets
        with session.inside():
            secrets.learn(self._secrets.known())
            learn_secrets(given, secrets)
            trace = Trace(uuid.uuid4().hex, observer.runs)
            environment = self.environment.with_secrets(secrets)
            watchers = Watchers(recorder, session.disk, self.tracebacks, self.nondeterminism, environment)
            seen = Outcome(
                trace, problems=recorder.ledger(), failure=loading.explain(error) if error else None
            )
            outcome = live_outcome(watchers, seen, {}, {})
        assert outcome.recording is not None and isinstance(recorder, SessionRecorder)
        calls = enumerate(outcome.recording.calls)
        return Recorded(
            outcome, secrets.known(), [at for at, call in calls if id(call) in recorder.by_handlers]
        )

    def _skip(self, cause: str | None) -> None:
        if cause:
            with suppress(Exception):
                self._send(Message(self._id, skipped=cause))

    def _send(self, message: Message) -> bool:
        """Whether it was answered with yes. With the collector gone, the app runs on unrecorded."""
        data = message.as_bytes()
        with self._lock:
            try:
                self._connection = self._connection or Client(self._order.address)
                self._connection.send_bytes(data)
                if not message.wants_room:
                    return False
                if self._connection.poll(_SECONDS_FOR_AN_ANSWER):
                    return self._connection.recv_bytes() == YES
            except (OSError, EOFError):
                pass
            self._connection = None  # a late answer would be taken for the next one
            return False
