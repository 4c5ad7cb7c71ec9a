"""The tape of the side that leads: it makes up each call's entry just before the call is replayed from it.

So the run is an ordinary replay of the recording that it leaves, and the other sides replay that recording.
"""

from __future__ import annotations

import dataclasses
import threading
from collections import Counter
from collections.abc import Callable

from harness.capture import spawn_paths
from harness.capture.player import Player, for_ids_of
from harness.capture.tape import Request
from harness.explore import answers
from harness.explore.stand_ins import StandIns, key_of, site_of
from harness.explore.variations import Choice, Variation, changed
from harness.formats.recording import Body, Call, named

_INVENTED = "its answer in this scenario is invented"


class ExploringPlayer(Player):
    def begin(self, stand_ins: StandIns, on_call: Callable[[Call, int], None]) -> None:
        """`on_call` is told of each new entry, with its position."""
        self.reset([], self.locate)
        self.variation: Variation = ()
        self.running: list[str] = []  # bodies that a port has changed, so that both sides have to run them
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
            return super().open(request)

    def _fill(self, call: Call, request: Request) -> None:
        site = site_of(call)
        key, asked = key_of(call, site, self._counts), self._stand_ins.schemas_for(call)
        answer, like, is_own = self._stand_ins.for_call(call, site, key, request, asked)
        given = answer
        if answer is not None and call.kind not in ("embedding", "mcp"):
            subject = "the model" if asked else named(call)
            self.choices.append(
                Choice(site, key, f"{subject}'s answer", call.place.node, answer, is_own, asked)
            )
            given = changed(self.choices[-1], self.variation)
        if request.body:
            known = (like and like.body) or Body()
            call.body = Body(unsteady=known.unsteady, reads=known.reads, cannot_run=_INVENTED)
            call.body.is_varied = given is not answer
        if given is answer and named(call) in self.running:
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
