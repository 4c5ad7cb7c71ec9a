"""The tape of a live run: it lets every call through, and keeps the answer.

Calls nest: a tool calls a model, which makes an HTTP request. The recorder notes each call with those that it
was made inside. A replay answers the outermost one and skips its body. The calls inside a body are stored
with it, in case its code changes; those inside a library's model are not. A call that runs a graph, uses the
store or is left by an interrupt is marked `runs_live`. A replay always runs that one for real, so the calls
inside it count as outermost.

A use of the network that lies inside no stored call could not be replayed, and goes to the ledger. So
does a call that could not be described or stored. The app notices neither.
"""

from __future__ import annotations

import functools
import itertools
import threading
import time
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from harness.capture import spawn_paths
from harness.capture.bodies.fingerprint import Fingerprint, fingerprint
from harness.capture.call_sites import Site, advice
from harness.capture.details.log import Describe, Parts
from harness.capture.errors import freeze_error
from harness.capture.order import moments
from harness.capture.pacing import is_a_pause, rank_askers
from harness.capture.tape import NoCodec, Request, Tape
from harness.formats import storage
from harness.formats.ledger import Problem
from harness.formats.outcome import MemoryChange, SentSecret
from harness.formats.recording import Body, Call, Effect, RacedRead, named, with_inner_calls
from harness.formats.trace import Detail, Place
from harness.patching import threads
from harness.secrets.scrubber import Secrets
from harness.values.failures import printed
from harness.values.frozen import Digests

_open_calls: ContextVar[tuple[Call, ...]] = ContextVar("open_calls", default=())
_without_effects: ContextVar[frozenset[int]] = ContextVar("without_effects", default=frozenset())

_LARGEST_BODY, _ALL_BODIES = 2 << 20, 16 << 20  # characters of the calls inside them
_CLIENTS = ("model", "embedding", "http", "mcp")


class Recorder(Tape):
    """Collects the calls of a live run, and what it learns of the models that they used."""

    def __init__(self, secrets: Secrets, locate: Callable[[], Place]) -> None:
        super().__init__(secrets, locate)
        self._calls: list[tuple[Call, tuple[Call, ...]]] = []  # each with the calls it was made inside
        self._uses: list[tuple[str, Place, Site, tuple[Call, ...]]] = []  # of the network, likewise
        self._under_way: dict[str | None, set[int]] = {}  # by task
        self._completions: list[Callable[[], None]] = []
        self._fingerprints: dict[int, Fingerprint] = {}  # by the id of a call
        self._requests: dict[int, Request] = {}  # likewise, of the bodies that have not ended
        self._changed_parts: dict[int, tuple[str, bool]] = {}  # likewise
        self._faults: list[Problem] = []
        self._unseen_failures: list[Call] = []
        self._pausing: dict[str | None, Call] = {}  # by task
        self._asking, self._ranks = threading.RLock(), itertools.count(1)
        self._details: dict[int, Parts] = {}  # likewise
        self._second_looks: dict[int, list[Describe]] = {}
        self.raced_reads: list[RacedRead] = []
        self.models: dict[str, None] = {}
        self.model_settings: set[str] = set()
        threads.carry(_open_calls)
        self.call_sites.follow_into_threads()
        spawn_paths.count(locate)

    def cancel(self, cancel: Callable[[Any], bool], future: Future[Any]) -> bool:
        was_waiting, is_cancelled = not future.done(), cancel(future)
        if was_waiting and is_cancelled and (call := self._pausing.get(self.locate().task)):
            call.cancelled += 1
        return is_cancelled

    def calls(self) -> list[Call]:
        """The outermost calls, each with those that its body made."""
        while self._completions:
            with self.bookkeeping():
                self._completions.pop()()
        calls = [call for call, outer in self._calls if _all_run_live(outer)]
        alike = Counter((call.place.task, call.name) for call in calls)
        rank_askers(calls)
        for call in calls:
            call.effects = [] if call.runs_live else call.effects
            call.spawn_path = call.spawn_path if alike[call.place.task, call.name] > 1 else []
            call.body = None if call.runs_live else call.body
        for call, outer in self._calls:
            if (parent := _caller(outer)) and parent.body and call.place is not parent.place:
                parent.body.calls.append(call)
        self._mark_what_cannot_run(calls)
        return calls

    def _mark_what_cannot_run(self, calls: list[Call]) -> None:
        for attempt, _, _, outer in self._uses:
            if (caller := _caller(outer)) and caller.body:
                caller.body.cannot_run = f"in the live run it had to {attempt}, which is not recorded"
        room, digests = _ALL_BODIES, Digests()
        for body in filter(None, (call.body for call in calls)):
            size = digests.size(storage.plain(body.calls))
            if size > min(room, _LARGEST_BODY):
                body.cannot_run = "the calls inside it were too large to store"
            if body.cannot_run:
                body.calls = []
            else:
                room -= size

    def fingerprints(
        self, calls: list[Call], secrets: Collection[str], environment: Collection[str]
    ) -> dict[int, dict[str, str]]:
        """Give each body the parts that may be stored. Returns all parts."""
        whole = {}
        for position, call in enumerate(with_inner_calls(calls)):
            if call.body is not None and id(call) in self._fingerprints:  # not one inside a reused body
                taken = self._fingerprints[id(call)].with_files(call.body.reads)
                call.body.set_parts(taken.storable(secrets, environment))
                whole[position] = taken.parts
        return whole

    def details(self, calls: list[Call], marks: Collection[str]) -> tuple[list[Detail], list[SentSecret]]:
        """Those of `calls`. The calls inside them get theirs filled in. `marks` are the recording's."""
        log = self.detail_log
        log.is_recorded = marks.__contains__
        for call in with_inner_calls(calls)[len(calls) :]:
            call.details = call.details or log.stored(call, self._details.get(id(call), {}))
        made = ((call.place, self._details.get(id(call), {})) for call in calls)
        return log.for_the_trace(calls, dict(enumerate(made)))

    def ledger(self) -> list[Problem]:
        """The calls that could not be captured."""
        problems: dict[tuple[str | None, str], Problem] = {}
        for attempt, place, site, outer in self._uses:
            if _all_run_live(outer):
                capture = site.capture()
                summary = f"the app tried to {attempt} in a way that cannot be recorded; {advice(capture)}"
                problem = Problem("uncaptured", place, summary, capture=capture)
                problems.setdefault((place.node, capture or attempt), problem)
        return [*problems.values(), *self._faults]

    @contextmanager
    def bookkeeping(self, call: Call | None = None) -> Iterator[None]:
        outer = _open_calls.get()
        try:
            yield
        except Exception as error:
            if skipped := next((one for one in outer if one is not call and not one.runs_live), None):
                if skipped.body:  # a replay answers that call, and needs this one only to run its body
                    skipped.body.cannot_run = "a call inside it could not be recorded"
                return
            what = f"the call to {named(call)}" if call and call.name else "a call"
            summary = (
                f"{what} went ahead, but agno-port could not record it ({type(error).__name__}: "
                f"{printed(error)}); --capture a function of yours that makes it and returns plain data"
            )
            self._faults.append(Problem("uncaptured", call.place if call else self.locate(), summary))

    def described(self, describe: Callable[..., Request], *call: Any) -> Request:
        with self.bookkeeping():
            request = describe(*call)
            request.again = functools.partial(describe, *call)
            return request
        return Request("function", "an undescribed function", {}, NoCodec())

    def swallowed_model_errors(self) -> list[Call]:
        """Failed model calls that `calls` leaves out, because the call around them ended well."""
        return [
            call
            for call, outer in self._calls
            if call.kind == "model" and call.error and not _all_run_live(outer)
            if not any(parent.error or parent.kind == "model" for parent in outer)
        ] + self._unseen_failures

    def model_failed_unseen(self, name: str, error: Exception) -> None:
        """For a model that fails before it reaches any seam."""
        failure = {"str": printed(error), "classes": [type(error).__name__]}
        self._unseen_failures.append(Call("model", name, self.locate(), {}, error=failure))

    def open(self, request: Request) -> tuple[Call, bool]:
        place, outer = self.locate(), _open_calls.get()
        if outer and request.continues(outer[-1]):
            place = outer[-1].place  # sharing it marks the two as one call
        call = Call(
            request.kind,
            request.name,
            place,
            request.content,
            finished=False,
            spawn_path=spawn_paths.of(place),
        )
        call.byte_range, call.variant = request.byte_range, request.variant
        call.span = moments.mark(call.spawn_path)
        if request.body:
            with self.bookkeeping(call):
                call.body, self._fingerprints[id(call)] = Body(), fingerprint(request.body)
                self._requests[id(call)] = request
        if request.details and not self.is_below_a_client():
            with self.bookkeeping(call):
                self._details[id(call)] = self.detail_log.take(call, request.details)
                # Twice, since a stream's function starts only with its first chunk.
                looks = 0 if request.kind in ("http", "mcp") else 2
                self._second_looks[id(call)] = [request.details] * looks
        call.overlaps = bool(self._under_way.get(place.task, set()) - set(map(id, _open_calls.get())))
        self._calls.append((call, _open_calls.get()))
        return call, True

    @contextmanager
    def live(self, call: Call) -> Iterator[None]:
        with super().live(call), self._recording(call), moments.inside_a_body(lambda: call.runs_live):
            yield

    @contextmanager
    def _recording(self, call: Call) -> Iterator[None]:
        """Note how long the real function runs, and what it raises."""
        token = _open_calls.set((*_open_calls.get(), call))
        self._under_way.setdefault(call.place.task, set()).add(id(call))
        started = time.perf_counter()
        try:
            yield
        except Exception as error:
            if is_a_pause(error):
                call.runs_live = True
                if call.kind == "tool":
                    self._pausing[call.place.task] = call
            elif not call.runs_live:
                with self.bookkeeping(call):
                    call.error = freeze_error(error, self.before_saving)
            call.finished = True
            self.ended(call)
            raise
        finally:
            call.seconds = round(call.seconds + time.perf_counter() - started, 6)
            self._under_way[call.place.task].discard(id(call))
            _open_calls.reset(token)
            if looks := self._second_looks.get(id(call)):
                with self.bookkeeping(call):
                    self.detail_log.note_changes(call, self._details[id(call)], looks.pop())

    def ended(self, call: Call) -> None:
        if (request := self._requests.pop(id(call), None)) is None or call.runs_live:
            return
        with self.bookkeeping(call):
            again = request.again if call.kind in ("tool", "function") else None
            if again and again().content != request.content:
                self._changed_parts[id(call)] = "an argument", True
            elif part := self._fingerprints[id(call)].first_unlike(fingerprint(request.body)):
                self._changed_parts[id(call)] = part

    def changed_memory(self, calls: list[Call]) -> list[MemoryChange]:
        parts = ((position, self._changed_parts.get(id(call))) for position, call in enumerate(calls))
        return [MemoryChange(position, *part) for position, part in parts if part]

    def model_used(self, description: str, settings: set[str]) -> None:
        self.models[description] = None
        self.settings_used(settings)

    def settings_used(self, settings: set[str]) -> None:
        self.model_settings |= settings

    def before_saving(self, complete: Callable[[], None]) -> None:
        self._completions.append(complete)

    def is_below_a_client(self) -> bool:
        return any(call.kind in _CLIENTS and not (call.runs_live or call.body) for call in _open_calls.get())

    def reaches_out(self, attempt: str) -> None:
        if not self.is_below_a_client():
            site = self.call_sites.here(watch_results=not _open_calls.get())
            self._uses.append((attempt, self.locate(), site, _open_calls.get()))

    def has_reached_out(self, call: Call) -> bool:
        return any(_caller(outer) is call for *_, outer in self._uses)

    def effect_seen(self, describe: Callable[[int], Effect]) -> None:
        """Add an effect to every open call. `describe` is told how many chunks the call has given."""
        for call in self.calls_with_effects():
            call.effects.append(describe(len(call.chunks or ())))

    def calls_with_effects(self) -> list[Call]:
        return [call for call in _open_calls.get() if id(call) not in _without_effects.get()]

    @contextmanager
    def without_effects_for(self, calls: list[Call]) -> Iterator[None]:
        """For code that a replay of these calls runs too, so that it has its effects by itself."""
        token = _without_effects.set(_without_effects.get().union(map(id, calls)))
        try:
            yield
        finally:
            _without_effects.reset(token)

    def handlers_in_reach_of(self, call: Call) -> dict[str, object]:
        return self._fingerprints[id(call)].handlers

    @contextmanager
    def asking(self) -> Iterator[None]:
        """Wraps a call of `interrupt`. It ranks the outermost open call of each task."""
        with self._asking:
            for call in {call.place.task: call for call in reversed(_open_calls.get())}.values():
                call.asked = next(self._ranks)
                call.questions += [call.asked] * (call.place.task == self.locate().task)
            yield

    def follow_readers(self) -> Callable[[str], None]:
        def stopped(label: str) -> None:
            for call, _ in self._calls.copy():
                if not call.finished and (call.place.task or "").startswith(label):
                    call.left_after = len(call.chunks or ())

        return stopped

    def open_calls(self) -> tuple[Call, ...]:
        return _open_calls.get()

    def latest_call(self) -> Call | None:
        """The call that started last, or the one around it that a replay answers."""
        call, outer = self._calls[-1] if self._calls else (None, ())
        return next((one for one in outer if not one.runs_live), call)

    def is_inside_a_call(self) -> bool:
        return bool(_open_calls.get())

    def run_enclosing_calls_live(self) -> None:
        super().run_enclosing_calls_live()
        # Answering for such a call would leave a graph's nodes unchecked.
        for call in _open_calls.get():
            call.runs_live = True

    def run_enclosing_tools_live(self) -> None:
        calls = [call for call in _open_calls.get() if not call.runs_live]
        requests = (self._requests.get(id(call)) for call in calls)
        if all(one and one.kind == "tool" and not one.has_a_stand_in for one in requests):
            for call in calls:
                call.runs_live = True

    def replay(self, call: Call, rebuild: Callable[[Call], Any]) -> Any:
        raise AssertionError("a recorder makes every call for real")

    def end(self, call: Call) -> None:
        raise AssertionError("a recorder makes every call for real")


def _caller(calls: tuple[Call, ...]) -> Call | None:
    """The innermost of these open calls, or the one that it continues."""
    return next((call for call in calls if call.place is calls[-1].place), None)


def _all_run_live(calls: tuple[Call, ...]) -> bool:
    return all(call.runs_live for call in calls)
