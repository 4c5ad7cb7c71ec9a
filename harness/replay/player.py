"""The tape of a replay: answers each request from the recording, and keeps the ledger."""

from __future__ import annotations

import dataclasses
import re
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NoReturn

from harness.replay.ledger import Problem, ReplayError
from harness.replay.recording import Call
from harness.replay.secrets import Secrets
from harness.replay.tape import Request, Tape
from harness.trace import Place
from harness.values.failures import thaw_error
from harness.values.frozen import Digests, Frozen, map_text
from harness.values.ids import UUID, canonical, ids_in, with_ids_renamed
from harness.values.thaw import CannotRebuild

# An app that formats messages into a prompt, as objects or dumped to dicts, prints their generated ids too.
_IN_A_REPR = r"\},? (?:name='[^']*',? )?id='"
_IN_A_DUMP = r"""type['"]: ?['"](?:human|ai|system|tool)['"], ?['"]name['"]: ?[\w'"-]+, ?['"]id['"]: ?['"]"""
_PRINTED_ID = re.compile(rf"({_IN_A_REPR}|{_IN_A_DUMP})[\w-]*{UUID}[\w-]*")


class Player(Tape):
    def __init__(self, calls: list[Call], secrets: Secrets, locate: Callable[[], Place]) -> None:
        super().__init__(secrets, locate)
        self._calls = calls
        self._lock = threading.Lock()
        self._problems: list[Problem] = []
        self._answers_misses = False
        self.match_through(lambda content: content)

    def match_through(self, mask: Callable[[Frozen], Frozen]) -> None:
        """Match requests by what `mask` makes of them. Call it before the app loads."""
        self.mask = mask
        self._unused: dict[str, list[Call]] = {}
        for call in self._calls:
            self._unused.setdefault(_key(call.kind, call.name, mask(call.request)), []).append(call)

    def answer_misses(self) -> None:
        """Enter a miss in the ledger, but answer it with the nearest unused call of its task."""
        self._answers_misses = True

    def ledger(self) -> list[Problem]:
        unused = [
            Problem("unused", call.place, f"the recorded call to the {call.kind} {call.name} was not made")
            for calls in self._unused.values()
            for call in calls
            if call.finished or call.chunks
        ]
        return self._problems + unused

    def open(self, request: Request) -> tuple[Call, bool]:
        content, place = self.secrets.scrub(request.content), self.locate()
        with self._lock:
            candidates = self._unused.get(_key(request.kind, request.name, self.mask(content)))
            if candidates:
                # Equal requests are told apart by the task that made them, and then by their order.
                index = next((i for i, call in enumerate(candidates) if _same_task(call.place, place)), 0)
                call = candidates.pop(index)
            else:
                call = self._miss(request, content, place, is_repeat=candidates is not None)
        return _for_ids_of(content, call), call.runs_live

    def live(self, call: Call) -> AbstractContextManager[None]:
        return nullcontext()

    def replay(self, call: Call, rebuild: Callable[[Call], Any]) -> Any:
        try:
            return rebuild(call)
        except (CannotRebuild, LookupError, TypeError, ValueError) as error:
            self._fail(
                Problem("missed", self.locate(), f"the answer of the {call.kind} {call.name}: {error}")
            )

    def end(self, call: Call) -> None:
        if call.error is not None:
            raise self.replay(call, lambda _: thaw_error(call.error))
        if not call.finished:
            summary = f"the live run did not wait for the end of its call to the {call.kind} {call.name}"
            self._fail(Problem("missed", self.locate(), summary))

    def blocked(self, address: str) -> NoReturn:
        summary = (
            f"the app tried to reach {address}, but a replay is offline; "
            "record with --capture MODULE:FUNCTION for the function that does this"
        )
        self._fail(Problem("blocked", self.locate(), summary))

    def _miss(self, request: Request, content: Frozen, place: Place, *, is_repeat: bool) -> Call:
        what = f"the {request.kind} {request.name}"
        unused = {id(call): calls for calls in self._unused.values() for call in calls}

        def fit(call: Call) -> tuple[bool, ...]:
            return _same_task(call.place, place), call.name == request.name, id(call) in unused

        nearest = max((call for call in self._calls if call.kind == request.kind), key=fit, default=None)
        stands_in = self._answers_misses and nearest is not None and all(fit(nearest))
        if is_repeat and not stands_in:
            self._fail(Problem("missed", place, f"{what} was called this way more often than recorded"))
        problem = Problem("missed", place, f"this call to {what} is not in the recording")
        if nearest is not None:
            problem.request = _comparable(request.name, self.mask(content))
            problem.nearest = _comparable(nearest.name, self.mask(nearest.request))
        if nearest is None or not stands_in:
            self._fail(problem)
        self._problems.append(problem)
        unused[id(nearest)][:] = [call for call in unused[id(nearest)] if call is not nearest]
        return nearest

    def _fail(self, problem: Problem) -> NoReturn:
        self._problems.append(problem)
        raise ReplayError(problem.summary)


def _comparable(name: str, content: Frozen) -> Frozen:
    def without_printed_ids(text: str) -> str:
        return _PRINTED_ID.sub(r"\1<id>", text) if "response_metadata" in text else text

    return canonical({"name": name, **map_text(content, without_printed_ids)})


def _key(kind: str, name: str, content: Frozen) -> str:
    return Digests().of([kind, _comparable(name, content)])


def _same_task(one: Place, other: Place) -> bool:
    return one.address[:-1] == other.address[:-1]


def _for_ids_of(content: Frozen, call: Call) -> Call:
    """A copy of `call` whose answer speaks of this run's ids where it spoke of the recorded request's."""
    pairs = zip(ids_in(call.request), ids_in(content), strict=False)
    names = {old: new for old, new in pairs if old != new}
    if not names:
        return dataclasses.replace(call)
    response, chunks = with_ids_renamed([call.response, call.chunks], names)
    return dataclasses.replace(call, response=response, chunks=chunks)
