"""Sessions: all that records one run, and the way from any code to the session that it runs in.

The seams are installed once for a process, and each is given a `routed` object in place of its recorder or
listener. A context variable names the session, and is carried into the threads that a run starts. Code
outside any session gets an idle object, which lets everything through and keeps nothing.
"""

from __future__ import annotations

import asyncio
import functools
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from harness.capture.nondeterminism.sequences import SequenceTracker
from harness.capture.recorder import Recorder
from harness.capture.storage.disk import LiveDisk
from harness.formats.trace import Place
from harness.observe.observer import Observer
from harness.patching import threads
from harness.patching.wrapping import when_imported, wrap_method
from harness.per_run import RunState


class Session:
    """`Process` sets its parts. It is closed with its run, since a thread of that run may live on."""

    observer: Observer
    recorder: Recorder
    tracker: SequenceTracker
    disk: LiveDisk | None
    state: RunState

    def __init__(self) -> None:
        self.is_open = True
        self.fault: str | None = None  # the recorder's own first error

    @contextmanager
    def inside(self) -> Iterator[None]:
        token = _entered.set(self)
        try:
            yield
        finally:
            _entered.reset(token)

    def failed(self, error: Exception) -> None:
        frame = traceback.extract_tb(error.__traceback__)[-1]
        # The error's text may quote a secret.
        self.fault = self.fault or f"agno-port itself failed ({type(error).__name__} in {frame.name})"

    def close(self) -> None:
        self.is_open = False
        self.state = {}


_entered: ContextVar[Session | None] = ContextVar("session", default=None)
_by_the_stack: list[Callable[[], Session | None]] = []


def entered() -> Session | None:
    session = _entered.get()
    return session if session and session.is_open else None


def current() -> Session | None:
    """While the app is being imported, the stack may name one too."""
    return entered() or (_by_the_stack[0]() if _by_the_stack else None)


def install() -> None:
    threads.carry(_entered, current)
    wrap_method(asyncio.BaseEventLoop, "create_task", _create_task)
    when_imported("uvloop", lambda uvloop: wrap_method(uvloop.Loop, "create_task", _create_task))


def _create_task(create_task: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """A task has a stack of its own, which does not show that the target is being built."""
    if not _by_the_stack or (session := current()) is None:
        return create_task(*args, **options)
    with session.inside():
        return create_task(*args, **options)


def find_also(by_the_stack: Callable[[], Session | None] | None) -> None:
    _by_the_stack[:] = filter(None, [by_the_stack])


def locate() -> Place:
    return session.observer.locate() if (session := current()) else Place([0])


def guarded(function: Callable[..., Any]) -> Callable[..., Any]:
    """For work that only watches. An error spoils the session's recording, and the app goes on."""

    @functools.wraps(function)
    def call(*args: Any, **options: Any) -> Any:
        try:
            return function(*args, **options)
        except Exception as error:
            if session := current():
                session.failed(error)
            return None

    return call


def routed(kind: type, of_session: Callable[[Session], Any], idle: Callable[[], Any], **own: Any) -> Any:
    """What passes for a `kind`, and stands for that of the current session. `own` are not passed on."""

    def find() -> Any:
        session = current()
        return (session and of_session(session)) or idle()

    class Routed:
        __class__ = property(lambda _: kind)

        def __getattr__(self, name: str) -> Any:
            if not callable(getattr(kind, name, None)):
                return getattr(find(), name)
            # A seam may keep a method, so the session is looked up when that is called.
            vars(self)[name] = lambda *args, **options: getattr(find(), name)(*args, **options)
            return vars(self)[name]

    vars(stand_in := Routed()).update(own)
    return stand_in
