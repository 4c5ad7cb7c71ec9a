"""Running one replay again and again, and making sure that each round does the whole recorded work.

A rehearsal matches every request in full. Each measured round must then make the same calls from the
same tasks, less those that the app has cached, and end as the checked run did. A last round runs
under the observer and is compared at every node, which exposes an app that skips nodes once it is warm.

Whatever runs between two rounds pushes the app out of the processor's caches, so as little as possible does.
"""

from __future__ import annotations

import json
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from harness.capture import spawn_paths
from harness.capture.storage.disk import ReplayDisk
from harness.capture.storage.rehearsed_rows import RehearsedRows
from harness.compare.comparison import CompareOptions
from harness.compare.findings import first_finding
from harness.formats import storage
from harness.formats.outcome import Outcome
from harness.formats.rules import Rule
from harness.formats.trace import Run, Trace
from harness.formats.workflow_trace import is_hand_written
from harness.frameworks import adapters
from harness.isolation import connections, known_places, overhead
from harness.measure.figures import CannotMeasure
from harness.measure.prepared import PreparedPlayer
from harness.measure.repeating import RepeatableTarget, Repeater
from harness.observe.observer import Observer
from harness.runner.job import Job
from harness.runner.setup import RunSetup
from harness.values.agno_messages import with_messages_as_said
from harness.values.failures import describe
from harness.values.freeze import freeze
from harness.values.frozen import Frozen

_TRACE = TypeAdapter(Trace)


class Differs(CannotMeasure):
    def __init__(self, message: str, node: str | None) -> None:
        super().__init__(message)
        self.node = node


class Rounds:
    """A round is `prepare`, `run` and `verify`. Only `run` is to be measured."""

    def __init__(self, job: Job, scratch: Path) -> None:
        overhead.start()
        self._observer = Observer()  # attached to nothing until `observe`
        self.locate = self._observer.locate
        self._stage = RunSetup(
            job.model_copy(update={"is_timed": True}), self._observer.locate, scratch, PreparedPlayer
        )
        self.original_node = self._observer.original_node = self._stage.scenario.settings.port.original_node
        assert isinstance(self._stage.tape, PreparedPlayer)
        assert isinstance(self._stage.disk, ReplayDisk)
        self._player, self._disk = self._stage.tape, self._stage.disk
        self._job = job
        self._repeater = Repeater(
            self._stage.nondeterminism, self._player.locate, self._stage.scenario.settings.port
        )
        self._overlap_mark = scratch / "overlaps"  # either side makes it, so that both are timed alike
        self._rows: RehearsedRows | None = None
        self._unwatched = ExitStack()
        self._verified: str | None = None
        self._calibrated_at = overhead.seconds()
        self._run: Callable[[], Any]
        self._result: Any = None
        self._error: BaseException | None = None

    @property
    def continues_a_thread(self) -> bool:
        return bool(self._stage.replay.threads or self._stage.scenario.settings.checkpoints)

    def import_app(self) -> RepeatableTarget:
        self._entry = RepeatableTarget(self._stage.load(), self._stage.config)
        self._begin_here()
        return self._entry

    def rehearse(self, checked: Trace) -> None:
        self._checked = checked
        # An AgnoState's timings and a port's added fields may differ in every run, and got no verdict either.
        # An entry function may return the state at any depth of its result.
        names = {name for _, run in checked.all_runs() for name in run.bookkeeping} | {*self._job.port.added}
        self._uncounted = [Rule(path=f"**[{json.dumps(name)}]", ignore=True) for name in sorted(names)]
        if any(len(step.tasks) > 1 for _, run in checked.all_runs() for step in run.steps):
            self._overlap_mark.touch()
        self._run = partial(self._entry.run_first, self._stage.input(), self._begin_here)
        self.run()
        self.verify("the first run")
        self._repeater.rehearsed()
        self.calls = self._player.rehearsed_calls()

    def warm_up(self) -> int:
        """A round that is still to be verified. Returns how many calls the app has cached by now.

        Call it within `unwatched`. Later rounds there take the short ways that this one shows to be enough.
        """
        self.prepare()
        spawns: list[None] = []
        with self._disk.rehearsing() as rows, spawn_paths.noticing(lambda: spawns.append(None)):
            self.run()
        if spawns:
            self._overlap_mark.touch()
        self._rows = rows
        connections.repeat(rows.result)
        self._unwatched.callback(connections.repeat, None)
        cached = self._player.forget_unused()
        self.calls = self._player.rehearsed_calls()
        return cached

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """For the measured rounds: nobody watches the environment, nor threads unless the app needs that.

        LangGraph starts more threads and tasks than our engine, and would pay more for their being followed.
        """
        self._rewind_files()
        with self._unwatched, self._stage.environment.paused(), known_places.keeping():
            if not self._stage.nondeterminism.tracker.follows_threads():
                self._unwatched.enter_context(spawn_paths.paused())
            yield

    def prepare(self, *, with_answers: bool = True) -> None:
        if overhead.seconds() != self._calibrated_at:
            (overhead.stop if self._overlap_mark.exists() else overhead.calibrate)()
        self._player.prepare_round(with_answers=with_answers)
        self._repeater.rewind()
        self._stage.replay.reset_savers()
        self._rewind_files()
        if self._rows:
            self._rows.rewind()
        if not connections.is_repeating():
            self._rewind_results()
        self._run = self._entry.run_of(self._stage.input())
        self._calibrated_at = overhead.seconds()

    def run(self) -> None:
        try:
            self._result = self._run()
        except (Exception, SystemExit) as error:
            self._error = error

    def verify(self, which: str = "a repeated run") -> None:
        """A result that equals the last one needs no second comparison."""
        result = repr(freeze(self._result)) if self._error is None else None
        if result is None or result != self._verified or self._player.ledger():
            self._compare(which, [], [])
        self._verified, self._result = result, None

    def verify_calls(self) -> None:
        """Instead of `verify`, which keeps the texts of each result that it has compared."""
        if self._player.ledger():
            self.verify()
        self._result = self._error = None

    def observe(self) -> None:
        """Last of all, because the observer cannot be taken off again."""
        adapters.observe(self._observer, self._stage.scheduling)

    def compare_at_every_node(self) -> None:
        self._observer.reset()
        self._player.match_in_full(self.calls, self._observer.locate)
        self._repeater.rewind(self._observer.locate)
        self._stage.replay.reset_savers()
        self._rewind_files()
        self._rewind_results()
        self._run = self._entry.run_of(self._stage.input())
        self.run()
        self._compare("a repeated run", self._checked.runs, self._observer.runs)

    def scrub(self, value: Frozen) -> Frozen:
        return self._stage.secrets.scrub(value)

    def _begin_here(self) -> None:
        """What the app has done so far belongs to importing or building it, and no round repeats it."""
        self._player.forget_calls()
        self._repeater.begin_here()
        self._rewind_files, self._rewind_results = self._disk.bookmark()

    def _compare(self, which: str, expected_runs: list[Run], runs: list[Run]) -> None:
        seen = Trace("", runs, freeze(self._result), None if self._error is None else describe(self._error))
        self._result = self._error = None  # or the next round would pay for freeing them
        seen = _TRACE.validate_python(self.scrub(storage.plain(seen)))
        expected = Trace("", expected_runs, self._checked.result, self._checked.error)
        if is_hand_written(self._checked):
            seen.result, expected.result = map(with_messages_as_said, (seen.result, expected.result))
        terms = CompareOptions([*self._stage.scenario.settings.rules, *self._uncounted])
        if finding := first_finding(expected, Outcome(seen, problems=self._player.ledger()), terms):
            node = finding.place.node if finding.place else None
            at = f" at {node}" if node else ""
            path = f" ({finding.path})" if finding.path else ""
            raise Differs(f"{which} differs from the checked one{at}: {finding.summary}{path}", node)
