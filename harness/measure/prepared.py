"""A player that learns from one fully matched run, and then serves ready-made answers by a cheap key.

Freezing and matching a request takes far longer than an engine's step, and must not be timed. So the first
run, the rehearsal, is matched in full, and the player notes each call under a key: its kind, its name or
number of messages, and its task. Before each later round it rebuilds every answer. In the round the seams
freeze nothing, and a call costs one lookup. Calls with the same key are told apart by their plain arguments.
"""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from harness.capture.nondeterminism.sequences import running_task
from harness.capture.player import MatchOptions, Player
from harness.capture.tape import Request
from harness.formats.ledger import Problem, ReplayError
from harness.formats.recording import Call
from harness.formats.trace import Place
from harness.secrets.scrubber import Secrets
from harness.values.frozen import TAG

_SKETCH_DEPTH = 4  # reaches the items of a list or dict that is an argument


@dataclass
class _RehearsedCall:
    """One call of the rehearsal."""

    key: Hashable
    sketch: Any
    call: Call
    rebuilds: list[Callable[[Call], Any]] = field(default_factory=list)  # of its answer, chunks or error
    origin: Call | None = None  # of a round's copy


class PreparedPlayer(Player):
    """Matches in full, like any player, except between `prepare_round` and `match_in_full`."""

    def __init__(
        self,
        calls: list[Call],
        secrets: Secrets,
        locate: Callable[[], Place],
        options: MatchOptions | None = None,
        *,
        follows_spawns: bool = False,
    ) -> None:
        calls = list(calls)
        for call in calls:  # a round cannot compare a body, so the calls inside it count as outermost
            if call.body and call.body.always_runs and not call.body.cannot_run:
                calls += call.body.calls
                call.runs_live, call.body, call.effects = True, None, []
        super().__init__(calls, secrets, self._locate_by_config, options, follows_spawns=follows_spawns)
        self._places = [call.place for call in calls]
        self._rehearsed: dict[int, _RehearsedCall] = {}  # by the id of the call
        self._waiting: dict[Hashable, list[_RehearsedCall]] | None = None
        self._answers: dict[int, list[Any]] = {}
        self._unmade: dict[int, list[Callable[[Call], Any]]] = {}
        self._misses: list[Problem] = []
        self._serving = threading.Lock()

    def forget_calls(self) -> None:
        """Those made so far belong to importing or building the app, and no round repeats them."""
        self._rehearsed.clear()

    def rehearsed_calls(self) -> list[Call]:
        return [one.call for one in self._rehearsed.values()]

    def prepare_round(self, *, with_answers: bool = True) -> None:
        """Make every answer anew, since a run may change the objects that it is given.

        Without answers, each is made only when it is asked for.
        """
        self.freezes_requests = False
        self._waiting, self._answers, self._unmade, self._misses = {}, {}, {}, []
        for one in self._rehearsed.values():
            own = dataclasses.replace(one, call=dataclasses.replace(one.call), origin=one.call)
            self._waiting.setdefault(one.key, []).append(own)
            if with_answers:
                self._answers[id(own.call)] = [rebuild(own.call) for rebuild in one.rebuilds]
            else:
                self._unmade[id(own.call)] = list(one.rebuilds)

    def forget_unused(self) -> int:
        """From now on a round is not to make the calls that this one has left out. Returns how many."""
        left = {id(one.origin) for one in self._unused()}
        self._rehearsed = {key: one for key, one in self._rehearsed.items() if key not in left}
        self._waiting = {}
        return len(left)

    def match_in_full(self, calls: list[Call], locate: Callable[[], Place]) -> None:
        """Start again, with the calls of one round."""
        self.freezes_requests, self._waiting = True, None
        self.reset(calls, locate)

    def ledger(self) -> list[Problem]:
        unused = [
            Problem("unused", call.place, f"the recorded call to the {call.kind} {call.name} was not made")
            for call in (one.call for one in self._unused())
        ]
        return super().ledger() + self._misses + unused

    def open(self, request: Request) -> tuple[Call, bool]:
        key = _key(request)
        if self._waiting is None:
            call, is_live = super().open(request)
            self._rehearsed[id(call)] = _RehearsedCall(key, _sketch_of(request), call)
            return call, is_live
        with self._serving:
            candidates = self._waiting.get(key)
            if not candidates:
                summary = f"a {request.kind} was called in a way that the first run did not call it"
                self._misses.append(Problem("missed", self.locate(), summary))
                raise ReplayError(summary)
            index = 0
            if len(candidates) > 1:  # one task's calls may run side by side, and arrive in any order
                sketch = _sketch_of(request)
                index = next((i for i, one in enumerate(candidates) if one.sketch == sketch), 0)
            call = candidates.pop(index).call
        return call, call.runs_live

    def replay(self, call: Call, rebuild: Callable[[Call], Any]) -> Any:
        if self._waiting is not None and (answers := self._answers.get(id(call))):
            return answers.pop(0)
        if self._waiting is not None and (rebuilds := self._unmade.get(id(call))):
            return rebuilds.pop(0)(call)
        if self._waiting is None and id(call) in self._rehearsed:
            self._rehearsed[id(call)].rebuilds.append(rebuild)
        return super().replay(call, rebuild)

    def _unused(self) -> list[_RehearsedCall]:
        left = (one for candidates in (self._waiting or {}).values() for one in candidates)
        return [one for one in left if one.call.finished or one.call.chunks]

    def _locate_by_config(self) -> Place:
        """With no observer, the recorded place that fits the running task best. It only breaks ties."""
        step, node, position = running_task()
        fitting = [p for p in self._places if p.step == step and (p.node or "").split(" > ")[-1] == node]
        return min(fitting, key=lambda place: place.address[-2] != position, default=Place([0]))


def _key(request: Request) -> Hashable:
    return (
        request.kind,
        len(request.content["messages"]) if request.kind == "model" else request.name,
        running_task(),
    )


def _sketch_of(request: Request) -> Any:
    if request.kind == "model":
        return [_sketch(message["content"], _SKETCH_DEPTH) for message in request.content["messages"]]
    return _sketch(request.content, _SKETCH_DEPTH)


def _sketch(value: Any, depth: int) -> Any:
    """The plain data in `value`, which is the same whether or not it was frozen."""
    if type(value) in (str, int, float, bool):
        return value
    if depth and type(value) is list:
        return [_sketch(item, depth - 1) for item in value]
    if depth and type(value) is dict and TAG not in value:
        return {key: _sketch(item, depth - 1) for key, item in value.items()}
    return None
