"""The tape of a live run."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any, NoReturn

from harness.replay.ledger import Problem
from harness.replay.recording import Call
from harness.replay.secrets import Secrets
from harness.replay.tape import Request, Tape
from harness.trace import Place
from harness.values.failures import freeze_error

_open_calls: ContextVar[tuple[Call, ...]] = ContextVar("open_calls", default=())


class Recorder(Tape):
    def __init__(self, secrets: Secrets, locate: Callable[[], Place]) -> None:
        super().__init__(secrets, locate)
        self._calls: list[tuple[Call, tuple[Call, ...]]] = []  # each with the calls it was made inside
        self.models: dict[str, None] = {}
        self.model_settings: set[str] = set()

    def calls(self) -> list[Call]:
        """A call made inside another is left out, unless a replay runs that other one for real."""
        return [call for call, outer in self._calls if all(parent.runs_live for parent in outer)]

    def ledger(self) -> list[Problem]:
        """The calls that could not be captured."""
        return []

    def swallowed_model_errors(self) -> list[Call]:
        """Those that `calls` would not show, because the call that they happened in ended well."""
        return [
            call
            for call, outer in self._calls
            if call.kind == "model" and call.error and not all(parent.runs_live for parent in outer)
            if not any(parent.error or parent.kind == "model" for parent in outer)
        ]

    def open(self, request: Request) -> tuple[Call, bool]:
        call = Call(request.kind, request.name, self.locate(), request.content, finished=False)
        self._calls.append((call, _open_calls.get()))
        return call, True

    @contextmanager
    def live(self, call: Call) -> Iterator[None]:
        token = _open_calls.set((*_open_calls.get(), call))
        started = time.perf_counter()
        try:
            yield
        except Exception as error:
            if any(cls.__name__ == "GraphBubbleUp" for cls in type(error).__mro__):
                call.runs_live = True  # an interrupt or a handoff is the graph's doing, not an answer
            elif not call.runs_live:
                call.error = freeze_error(error)
            call.finished = True
            raise
        finally:
            call.seconds = round(call.seconds + time.perf_counter() - started, 6)
            _open_calls.reset(token)

    def model_used(self, description: str, settings: set[str]) -> None:
        self.models[description] = None
        self.model_settings |= settings

    def graph_started(self) -> None:
        # Answering for such a call would leave that graph's nodes unchecked.
        for call in _open_calls.get():
            call.runs_live = True

    def replay(self, call: Call, rebuild: Callable[[Call], Any]) -> NoReturn:
        raise AssertionError("a recorder makes every call for real")

    def end(self, call: Call) -> NoReturn:
        raise AssertionError("a recorder makes every call for real")
