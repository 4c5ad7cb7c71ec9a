"""The tape of the side that leads: it makes up each call's entry just before the call is replayed from it.

So the run is an ordinary replay of the recording that it leaves, and the other sides replay that recording.
"""

from __future__ import annotations

import contextlib
import dataclasses
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextvars import ContextVar

from harness.capture import spawn_paths
from harness.capture.bodies.fingerprint import fingerprint
from harness.capture.player import Player, for_ids_of
from harness.capture.tape import Request
from harness.explore import answers
from harness.explore.stand_ins import StandIns, question_of
from harness.explore.variations import Choice, Variation, changed
from harness.formats.recording import Body, Call, named

_INVENTED = "its answer in this scenario is invented"
_watching: ContextVar[tuple[Call, ...]] = ContextVar("watching", default=())


class ExploringPlayer(Player):
    def begin(self, stand_ins: StandIns, on_call: Callable[[Call, int], None]) -> None:
        """`on_call` is told of each new entry, with its position."""
        self.reset([], self.locate)
        self.variation: Variation = ()
        self.running: list[str] = []  # bodies that no stand-in can replace, so that both sides run them
        self.watched: list[str] = []
        self.with_effects: set[str] = set()
        self._watched_requests: dict[int, Request] = {}  # by the id of the call's body
        self.choices: list[Choice] = []
        self._stand_ins, self._on_call = stand_ins, on_call
        self._counts: Counter[tuple[str, str]] = Counter()
        self._adding = threading.RLock()

    def open(self, request: Request) -> tuple[Call, bool]:
        place = self.locate()
        call = Call(request.kind, self.secrets.scrub(request.name), place, request.content)
        call.spawn_path, call.byte_range, call.variant = (
            spawn_paths.of(place),
            request.byte_range,
            request.variant,
        )
        with self._adding:  # or an equal call of another thread might take this one's entry
            self._fill(call, request)
            self._on_call(call, len(self.calls))
            self.add(call)
            if call.runs_live and call.body and named(call) in self.watched:
                self._watched_requests[id(call.body)] = request
            return super().open(request)

    @contextlib.contextmanager
    def live(self, call: Call) -> Iterator[None]:
        """Notes whether a watched body leaves anything behind: in memory, an argument, a file or a table."""
        request = self._watched_requests.get(id(call.body))
        if request is None or call.body is None:
            with super().live(call):
                yield
            return
        before, token = fingerprint(request.body), _watching.set((*_watching.get(), call))
        try:
            with super().live(call):
                yield
        finally:
            _watching.reset(token)
        _, is_in_the_app = before.first_unlike(fingerprint(request.body)) or (None, False)
        if is_in_the_app or call.body.written or (request.again and request.again().content != call.request):
            self.with_effects.add(named(call))

    def run_enclosing_calls_live(self) -> None:
        super().run_enclosing_calls_live()
        self.with_effects.update(map(named, _watching.get()))

    def open_calls(self) -> tuple[Call, ...]:
        return (*super().open_calls(), *_watching.get())  # which tells the disk whose a write is

    def _fill(self, call: Call, request: Request) -> None:
        question = question_of(call, self._counts)
        site, key, asked = question.site, question.key, self._stand_ins.schemas_for(question)
        answer, like, is_own = self._stand_ins.for_call(call, question, request, asked)
        given, call.new_secrets = answer, list(like.new_secrets if like and is_own else ())
        is_out_of_reach = named(call) in self.watched and like and like.body and like.body.cannot_run
        would_run = named(call) in self.running and not is_out_of_reach
        if answer is not None and call.kind not in ("embedding", "mcp"):
            subject = "the model" if asked else named(call)
            self.choices.append(
                Choice(site, key, f"{subject}'s answer", call.place.node, answer, is_own, asked, would_run)
            )
            given = changed(self.choices[-1], self.variation)
        if request.body:
            known = (like and like.body) or Body()
            call.body = Body(unsteady=known.unsteady, reads=known.reads, cannot_run=_INVENTED)
            call.body.is_varied = given is not answer
        if given is answer and would_run:
            answer = given = like = None
        call.runs_live = answer is None and like is None
        if like and given is answer and (is_own or call.kind == "mcp"):
            own = for_ids_of(request.content, like)
            call.response, call.chunks, call.error, call.finished = (
                own.response,
                own.chunks,
                own.error,
                own.finished,
            )
        elif given is not None:
            answers.store(call, given, like, asked)
        if like and call.kind != "model" and call.error is None:
            call.files = like.files
            call.effects = [dataclasses.replace(one) for one in like.effects if one.kind == "event"]
