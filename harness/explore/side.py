"""One side's run of one variation, in a process that is set up for it and is used for nothing else."""

from __future__ import annotations

import contextlib
import dataclasses
import os
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any, NoReturn

from harness.capture.player import Player
from harness.capture.storage.disk import ReplayDisk
from harness.explore import branches
from harness.explore.given import Given
from harness.explore.messages import Answer, Order, Start
from harness.explore.player import ExploringPlayer
from harness.explore.stand_ins import StandIns
from harness.formats import recording, storage
from harness.formats.outcome import Outcome
from harness.formats.recording import Call
from harness.formats.trace import Trace
from harness.observe.observer import Observer
from harness.runner import apply_port, child
from harness.runner.setup import RunSetup
from harness.values.frozen import Frozen

_FEWEST_CALLS_OF_A_LOOP = 120
_CALLS_PER_RECORDED_CALL = 4


class Side:
    """Creating one isolates the process. `leave` hands over an answer and ends the process at once."""

    def __init__(self, start: Start, scratch: Path, leave: Callable[[Frozen], NoReturn]) -> None:
        others = [recording.load(Path(one)).calls for one in start.other_recordings]
        self._job, self._observer, self._leave = start.job, Observer(), leave
        self.branches = branches.Branches() if start.leads else None
        self._setup = setup = RunSetup(
            start.job, self._observer.locate, scratch, ExploringPlayer if start.leads else Player
        )
        child.observe(start.job, setup, self._observer)
        assert isinstance(setup.tape, Player) and isinstance(setup.disk, ReplayDisk)
        self.player, self.disk, self.secrets = setup.tape, setup.disk, setup.secrets
        self._recorded = setup.scenario.settings.model_copy()
        self._given: Given | None = None
        self._prepared: Callable[[Any], Callable[[], Any]] | None = None
        self._most_calls = max(_FEWEST_CALLS_OF_A_LOOP, _CALLS_PER_RECORDED_CALL * len(self.player.calls))
        if isinstance(self.player, ExploringPlayer):
            self.player.begin(StandIns([self.player.calls, *others], self.player.comparable), self._on_call)
        self.can_be_loaded_once = False

    def load(self, watching: Callable[[], AbstractContextManager[None]] = contextlib.nullcontext) -> None:
        """Import the app and build its graph. Only the building is watched, since it may be the run."""
        before = self._traces_left()
        self._target = self._setup.load(self._turns if self.branches else None)
        with watching():
            self._prepared = self._target.prepare(self._setup.config())
        self.can_be_loaded_once = not self._target.is_script and before == self._traces_left()

    def run(self, order: Order) -> Frozen:
        settings = self._setup.scenario.settings
        if isinstance(self.player, ExploringPlayer):
            self.player.variation = variation = tuple(order.changes)
            self.player.running, self.player.watched = order.running, order.watched
            self._given = Given(self._recorded, variation, self._observer.runs, self._setup.with_secrets)
            settings.input, settings.config = self._given.input, self._given.config
        else:
            self.player.reset(order.calls, self._observer.locate)
            self.player.expect_bodies(order.expected_bodies)
            self._setup.nondeterminism.tracker.number(order.calls)
            self._setup.nondeterminism.generated.adopt(order.calls)
            apply_port.give(settings, order.given["input"], order.given["turns"])
            settings.config = order.given["config"]
        outcome = child.run(self._job, self._setup, self._observer, self._run_app)
        answer = Answer(Outcome(Trace("", [])))  # the real one is made plain only once, below
        if isinstance(self.player, ExploringPlayer) and self._given is not None and self.branches:
            if not self._given.finish():
                outcome = dataclasses.replace(outcome, bad_input="the pause that it answers did not come")
            answer.calls, answer.choices = self.player.calls, self._given.choices + self.player.choices
            answer.given = {"input": settings.input, "turns": self._given.turns, "config": settings.config}
            answer.branches, answer.with_effects = self.branches.taken(), sorted(self.player.with_effects)
            answer.environment = self._setup.environment.summary((), (), ())
        plain = self.secrets.scrub(
            self._setup.nondeterminism.generated.with_live_folder(storage.plain(answer))
        )
        return plain | {"outcome": child.scrubbed(outcome, self._setup, self._observer)}

    def _run_app(self) -> Any:
        watching = self.branches.watching if self.branches else contextlib.nullcontext
        is_stale = self._prepared and self._setup.scenario.settings.config != self._recorded.config
        if self._prepared is None:
            self.load(watching)
        with watching():
            if is_stale:
                self._prepared = self._target.prepare(self._setup.config())
            assert self._prepared is not None
            return self._prepared(self._setup.input())()

    def _turns(self) -> Any:
        return [] if self._given is None else self._given

    def _on_call(self, call: Call, position: int) -> None:
        self._setup.nondeterminism.tracker.number([call], position)
        if position >= self._most_calls:
            nodes = {one.place.node or "the app" for one in self.player.calls[position // 2 :]}
            self._give_up(f"it was still making calls after {position}", loop=sorted(nodes))

    def time_is_up(self, seconds: float) -> NoReturn:
        """Called in the midst of the run."""
        node = self._observer.locate().node
        calls = len(self.player.made)  # many of them tell a slow loop from a wait
        cause = f"it did not finish in {seconds:.0f} s" + f", after {calls} calls" * (calls > 1)
        self._give_up(f"{node}: " * bool(node) + cause, has_hung=True)

    def _give_up(self, cause: str, *, loop: list[str] | None = None, has_hung: bool = False) -> NoReturn:
        answer = Answer(Outcome(Trace("", []), no_result=cause), loop=loop, has_hung=has_hung)
        if isinstance(self.player, ExploringPlayer) and self._given is not None:
            answer.choices = self._given.choices + self.player.choices
        self._leave(self.secrets.scrub(storage.plain(answer)))

    def _traces_left(self) -> list[object]:
        """What a fork would not inherit, would share with other forks, or would have to do for itself."""
        descriptors = os.listdir("/proc/self/fd") if os.path.isdir("/proc/self/fd") else []
        return [
            len(self.player.made) + len(self._observer.runs),
            threading.active_count(),
            len(descriptors),
            os.listdir(self.disk.sandbox.temporary_folder),
        ]
