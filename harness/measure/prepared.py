"""A player that learns from one fully matched run, and then serves ready-made answers by a cheap key."""

from __future__ import annotations

import dataclasses
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

from harness.capture.nondeterminism.scopes import running_task
from harness.capture.player import MatchOptions, Player
from harness.capture.tape import Request
from harness.formats.ledger import Problem, ReplayError
from harness.formats.recording import Call
from harness.formats.trace import Place
from harness.secrets.scrubber import Secrets
from harness.values.frozen import TAG

_SKETCH_DEPTH = 4  # reaches the items of a list or dict that is an argument


@dataclass
class _Cue:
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
        super().__init__(calls, secrets, self._locate_by_config, options, follows_spawns=follows_spawns)
        self._places = [call.place for call in calls]
        self._cues: dict[int, _Cue] = {}  # by the id of the call
        self._waiting: dict[Hashable, list[_Cue]] | None = None
        self._answers: dict[int, list[Any]] = {}
        self._unmade: dict[int, list[Callable[[Call], Any]]] = {}
        self._strays: list[Problem] = []
        self._serving = threading.Lock()

    def forget_calls(self) -> None:
        """Those made so far belong to importing or building the app, and no round repeats them."""
        self._cues.clear()

    def rehearsed_calls(self) -> list[Call]:
        return [cue.call for cue in self._cues.values()]

    def prepare_round(self, *, with_answers: bool = True) -> None:
        """Make every answer anew, since a run may change the objects that it is given.

        Without answers, each is made only when it is asked for.
        """
        self._waiting, self._answers, self._unmade = {}, {}, {}
        for cue in self._cues.values():
            own = dataclasses.replace(cue, call=dataclasses.replace(cue.call), origin=cue.call)
            self._waiting.setdefault(cue.key, []).append(own)
            if with_answers:
                self._answers[id(own.call)] = [rebuild(own.call) for rebuild in cue.rebuilds]
            else:
                self._unmade[id(own.call)] = list(cue.rebuilds)

    def forget_unused(self) -> int:
        """From now on a round is not to make the calls that this one has left out. Returns how many."""
        left = {id(cue.origin) for cue in self._unused()}
        self._cues = {key: cue for key, cue in self._cues.items() if key not in left}
        self._waiting = {}
        return len(left)

    def match_in_full(self, calls: list[Call], locate: Callable[[], Place]) -> None:
        """Start again, with the calls of one round."""
        self._waiting = None
        self.reset(calls, locate)

    def ledger(self) -> list[Problem]:
        unused = [
            Problem("unused", call.place, f"the recorded call to the {call.kind} {call.name} was not made")
            for call in (cue.call for cue in self._unused())
        ]
        return super().ledger() + self._strays + unused

    def open(self, request: Request) -> tuple[Call, bool]:
        key = _key(request)
        if self._waiting is None:
            call, is_live = super().open(request)
            self._cues[id(call)] = _Cue(key, _sketch_of(request), call)
            return call, is_live
        with self._serving:
            cues = self._waiting.get(key)
            if not cues:
                summary = f"a {request.kind} was called in a way that the first run did not call it"
                self._strays.append(Problem("missed", self.locate(), summary))
                raise ReplayError(summary)
            index = 0
            if len(cues) > 1:  # one task's calls may run side by side, and arrive in any order
                sketch = _sketch_of(request)
                index = next((i for i, cue in enumerate(cues) if cue.sketch == sketch), 0)
            call = cues.pop(index).call
        return call, call.runs_live

    def replay(self, call: Call, rebuild: Callable[[Call], Any]) -> Any:
        if self._waiting is not None and (answers := self._answers.get(id(call))):
            return answers.pop(0)
        if self._waiting is not None and (rebuilds := self._unmade.get(id(call))):
            return rebuilds.pop(0)(call)
        if self._waiting is None and id(call) in self._cues:
            self._cues[id(call)].rebuilds.append(rebuild)
        return super().replay(call, rebuild)

    def _unused(self) -> list[_Cue]:
        left = (cue for cues in (self._waiting or {}).values() for cue in cues)
        return [cue for cue in left if cue.call.finished or cue.call.chunks]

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
