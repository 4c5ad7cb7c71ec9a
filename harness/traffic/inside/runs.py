"""One call of the target, from its arguments to the message that hands its recording over."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from harness.formats.trace import INTERRUPT
from harness.frameworks.graph_runner import RUN_OPTIONS
from harness.patching.method_hooks import MethodScope
from harness.per_run import PerRun
from harness.traffic.inside.sessions import Session
from harness.traffic.messages import Invocation
from harness.values.freeze import freeze

_invocations: PerRun[list[Invocation]] = PerRun(list)
_is_unrecorded: ContextVar[bool] = ContextVar("is_unrecorded", default=False)


def is_in_a_run() -> bool:
    return _is_unrecorded.get() or bool(_invocations.get())


class UnrecordedRun(MethodScope):
    @contextmanager
    def inside(self) -> Iterator[None]:
        token = _is_unrecorded.set(True)
        try:
            yield
        finally:
            _is_unrecorded.reset(token)


class RunScope(MethodScope):
    """`finish` is given the error that the run ended in, and why it is to be skipped if it is."""

    def __init__(
        self,
        session: Session,
        invocation: Invocation,
        finish: Callable[[Exception | None, str | None], None],
    ) -> None:
        self._session, self._invocation, self._finish = session, invocation, finish
        self._items, self._is_abandoned = 0, False
        session.state[_invocations] = [invocation]

    def inside(self) -> AbstractContextManager[None]:
        return self._session.inside()

    def on_result(self, item: Any) -> None:
        self._items += 1

    def abandoned(self) -> None:
        self._is_abandoned = True

    def close(self, items: Any) -> None:
        with self.inside():
            items.close()

    async def aclose(self, items: Any) -> None:
        with self.inside():
            await items.aclose()

    def end(self, error: BaseException | None) -> None:
        runs = self._session.observer.runs
        output = runs[0].output if runs else None
        pauses = output.get(INTERRUPT, ()) if isinstance(output, dict) else ()
        if self._is_abandoned and pauses:  # a reader that has its question needs no more
            self._invocation.config.setdefault(RUN_OPTIONS, {})["events"] = self._items
        elif error is not None and not isinstance(error, Exception):
            return self._finish(None, "it was cancelled, or its reader left before the end")
        ids = (pause["id"] for pause in pauses if isinstance(pause, dict) and "id" in pause)
        self._invocation.asked = sorted(ids, key=self._session.observer.asked_at)
        self._invocation.has_failed = isinstance(error, Exception)
        return self._finish(error if isinstance(error, Exception) else None, None)


def note_loaded(thread: str, namespace: str, id: str, as_data: Callable[[], dict[str, Any]]) -> None:
    for invocation in _invocations.get():
        if thread == invocation.thread and id not in (*invocation.saved, *invocation.checkpoints):
            invocation.checkpoints[id] = freeze(as_data())
            if not namespace and invocation.after is None:
                invocation.before = invocation.after = id


def note_saved(thread: str, namespace: str, id: str) -> None:
    for invocation in _invocations.get():
        if thread == invocation.thread:
            invocation.saved.append(id)
            invocation.after = invocation.after if namespace else id
