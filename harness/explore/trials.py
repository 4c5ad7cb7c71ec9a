"""Running variations of one recording on all its sides, and judging them."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
import queue
import threading
import time
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness.check.scenario import CheckResult, options_for, replay_job
from harness.check.verdict import JudgeOptions, Role, Verdict, judge
from harness.compare.credentials import note_new_secrets, secrets_unlike
from harness.compare.reference import Reference
from harness.errors import InternalError
from harness.explore import processes, reach
from harness.explore.messages import Answer, Order, Start
from harness.explore.processes import Ask
from harness.explore.variations import Variation
from harness.formats import recording as recordings
from harness.formats import scenario as scenarios
from harness.formats import storage
from harness.formats.outcome import Outcome
from harness.formats.recording import Recording, named
from harness.formats.trace import BEFORE, Address
from harness.isolation import cleanup
from harness.runner import process
from harness.runner.job import Job
from harness.values.frozen import Frozen

_TICK = 1_000_000  # nanoseconds
_SHORTEST_TIMEOUT = 2.0
_TIMEOUT_IN_RUNS = 15  # of the recorded one
_PATIENCE = 5  # timeouts, for a candidate: it fails the search by one, so a busy machine must not cause it
_RUNS_TO_BE_STEADY = 12  # a coin toss of the original's own then passes for a port's fault once in 4,096


class Difference(NamedTuple):
    """A candidate that is not at parity."""

    checked: CheckResult  # its check of the recording
    run: Outcome
    verdict: Verdict


@dataclass
class Trial:
    """What came of one variation."""

    variation: Variation
    lead: Answer
    recording: Recording
    running: list[str]  # the calls whose bodies it ran
    differences: list[Difference]
    is_steady: bool = True  # False if the side that leads is unlike itself in a second run

    @property
    def is_whole(self) -> bool:
        """Whether the side that leads ran to an end, with an answer to each call."""
        outcome = self.lead.outcome
        return self.is_steady and not (outcome.no_result or outcome.bad_input or outcome.problems)

    @property
    def obstacle(self) -> str:
        """Why it is not whole."""
        outcome = self.lead.outcome
        causes = (outcome.no_result, outcome.bad_input, *(one.summary for one in outcome.problems))
        return next(filter(None, causes), "it does not run the same way twice")


class Trials:
    """A context manager. `checked` has the verdict of `check` on each candidate, which is parity."""

    def __init__(self, checked: Sequence[CheckResult], others: Sequence[Path], workers: int) -> None:
        assert checked[0].original
        self.original = original = checked[0].original
        self._recording = _without_the_live_run(original.recording)
        self._lead = original.baseline.job if original.baseline else replay_job(original)
        # With no baseline, the scenario's own target has nothing to be held to.
        self._candidates = [one for one in checked if original.baseline or one.candidate_target]
        self._others, self._workers = [str(one.resolve()) for one in others], workers
        self._idle: queue.SimpleQueue[list[Ask]] = queue.SimpleQueue()
        self._seconds = original.scenario.settings.timeout
        self._patience = _PATIENCE
        self._running: set[str] = set()  # the calls whose bodies have effects, or a port has changed
        self._tried: set[str] | None = None  # the tools that were run to see; None until there is a timeout
        self._trying = threading.Lock()
        self._second_lead: Ask | None = None
        self._second_lead_in_use = threading.Lock()
        self.app_files: set[str] = set()

    @contextlib.contextmanager
    def started(self) -> Iterator[Trial]:
        """Gives the trial of the recording as it is."""
        jobs = [self._lead, *(one.candidate.job for one in self._candidates if one.candidate)]
        with cleanup.scratch_folder() as drafts, ThreadPoolExecutor(self._workers) as self._pool:
            storage.write_files(
                {
                    drafts / scenarios.RECORDING_FILE: recordings.dumps(self._recording),
                    drafts / scenarios.TRACE_FILE: storage.read_text(self.original.scenario.trace_path),
                }
            )
            with contextlib.ExitStack() as stack:  # it ends the processes first, which frees the threads
                stack.callback(self._pool.shutdown, wait=False, cancel_futures=True)
                starts = [self._start_of(job, drafts) for job in jobs] * self._workers
                sides = (
                    processes.started(starts, stack)
                    if process.CAN_FORK
                    else list(map(processes.in_new_processes, starts))
                )
                self._start_a_lead = functools.partial(processes.started, starts[:1], stack)
                for index in range(0, len(sides), len(jobs)):
                    self._idle.put(sides[index : index + len(jobs)])
                first, *_ = self.each([()] * self._workers)
                started = time.monotonic()
                if process.CAN_FORK:  # only now are the processes as quick as they get
                    self.one(())
                self._seconds = max(
                    _SHORTEST_TIMEOUT, _TIMEOUT_IN_RUNS * (time.monotonic() - started) / len(jobs)
                )
                self._tried = set()
                yield self.one(()) if _skipped_tools(first) else first

    def each(self, variations: Iterable[Variation]) -> Iterator[Trial]:
        return self._pool.map(self._run, variations)

    def one(self, variation: Variation) -> Trial:
        return self._pool.submit(self._run, variation).result()

    def load_again(self) -> None:
        """From now on the original's second run has another process, so noise from loading the app shows."""
        if process.CAN_FORK and self._second_lead is None:
            [self._second_lead] = self._start_a_lead()

    def judged_again(self, trial: Trial, difference: Difference, reference: Reference) -> Verdict | None:
        """A candidate's run, held to a check's `reference`. None if the original itself varies."""
        with self._sides() as sides:
            runs = [self._lead_again(sides, trial) for _ in range(_RUNS_TO_BE_STEADY)]
        if not all(self._parting(trial, run) is None for run in runs):
            return None
        reference = dataclasses.replace(reference, further_baselines=(*reference.further_baselines, *runs))
        return self._judge(difference.checked, reference, difference.run)

    def is_repeatable(self, trial: Trial, difference: Difference) -> bool:
        """For a trial that is not whole: whether the original always gets past the difference alike."""
        self.load_again()
        with self._sides() as sides:
            runs = (self._lead_again(sides, trial) for _ in range(_RUNS_TO_BE_STEADY))
            return all(_is_before(difference.verdict, self._parting(trial, run)) for run in runs)

    def _start_of(self, job: Job, drafts: Path) -> Start:
        leads, has_port = job is self._lead, any(one.candidate_target for one in self._candidates)
        own = {"expected_bodies": {}, "answers_misses": False, "takes_fingerprints": leads and has_port}
        job = job.model_copy(update=own | {"drafts": str(drafts)})
        return Start(job=job, leads=leads, other_recordings=self._others * leads)

    @contextlib.contextmanager
    def _sides(self) -> Iterator[list[Ask]]:
        sides = self._idle.get()
        try:
            yield sides
        finally:
            self._idle.put(sides)

    def _run(self, variation: Variation) -> Trial:
        """An invented answer cannot stand for a body that has effects, or that a port has changed."""
        with self._sides() as sides:
            trial = self._attempt(sides, variation, set(self._running))
            while more := self._to_run(sides, trial).difference(trial.running):
                trial = self._attempt(sides, variation, more.union(trial.running))
            if trial.is_whole or trial.differences or not trial.running:
                return trial
            skipping = self._attempt(sides, variation, set())
        for call in skipping.lead.calls:
            if call.body and named(call) in trial.running:
                call.body.cannot_run = f"when the original's is run, {trial.obstacle}"
        return skipping if skipping.is_whole or skipping.differences else trial

    def _to_run(self, sides: list[Ask], trial: Trial) -> set[str]:
        with self._trying:
            self._running |= _unverified(trial)
            # Only the kernel keeps a tool's native code from the world.
            if self._tried is not None and trial.lead.outcome.is_enforced:
                self._try_tools(sides, trial, self._tried)
            return self._running & {named(call) for call in trial.lead.calls}

    def _try_tools(self, sides: list[Ask], trial: Trial, tried: set[str]) -> None:
        """Run each new tool once. It goes on running if it has effects, or if its stand-in fails the run."""
        if not (new := _skipped_tools(trial) - tried - self._running):
            return
        probe, _ = self._led(sides, trial.variation, new.union(trial.running), watched=new)
        tried |= new & {named(call) for call in probe.lead.calls} or new
        failure, with_effects = trial.lead.outcome.failure, probe.lead.with_effects
        for name in sorted(new) if failure and not probe.lead.outcome.failure else with_effects:
            alone, _ = self._led(sides, trial.variation, {name, *trial.running})
            is_of_use = not alone.lead.outcome.failure or (failure and name in with_effects)
            if is_of_use and alone.is_whole and self._parting(alone, self._lead_again(sides, alone)) is None:
                self._running.add(name)

    def _led(
        self, sides: list[Ask], variation: Variation, running: set[str], watched: Iterable[str] = ()
    ) -> tuple[Trial, Frozen]:
        """Without its candidates, and with what they are to be given."""
        raw = sides[0](storage.plain(Order(self._seconds, list(variation), sorted(running), sorted(watched))))
        lead = self._read(raw)
        reach.add_edges(lead.outcome.trace, self.original.recorded)
        recording = dataclasses.replace(self._recording, calls=lead.calls, given={})
        given = {key: raw[key] for key in raw.keys() & {"calls", "given"}}
        return Trial(variation, lead, recording, sorted(running), []), given

    def _attempt(self, sides: list[Ask], variation: Variation, running: set[str]) -> Trial:
        trial, given = self._led(sides, variation, running)
        lead = trial.lead.outcome
        reference = Reference(trial.recording, None, lead)
        blocked_at = min((one.place.address for one in lead.problems), default=None)
        has_a_trace = not (lead.no_result or lead.bad_input)
        for checked, side in zip(self._candidates, sides[1:], strict=True) if has_a_trace else ():
            bodies = reference.expected_bodies(is_same_code=checked.candidate_target is None)
            order = storage.plain(Order(self._patience * self._seconds, expected_bodies=bodies))
            answer = self._read(side(order | given))
            run = answer.outcome
            if answer.has_hung and trial.is_whole:  # the search has failed, and shrinking takes many runs
                self._patience = 1
            has_other_secrets = trial.is_whole and secrets_unlike(trial.recording.calls, lead, run)
            if not (has_other_secrets or _is_before(self._judge(checked, reference, run), blocked_at)):
                continue
            # As in `check`, two runs of the original show what is only its own noise.
            again = self._lead_again(sides, trial)
            parting = self._parting(trial, again)
            trial.is_steady &= parting is None or blocked_at is not None
            note_new_secrets(trial.recording.calls, lead, again)
            both = Reference(trial.recording, lead.trace, again)
            verdict = self._judge(checked, both, run)
            # A port's ledger has places of its own, so short of a whole run its trace has to differ too.
            if _is_before(verdict, parting) and (
                parting is None
                or _is_before(self._judge(checked, both, dataclasses.replace(run, problems=[])), parting)
            ):
                trial.differences.append(Difference(checked, run, verdict))
        return trial

    def _lead_again(self, sides: list[Ask], trial: Trial) -> Outcome:
        order = storage.plain(Order(_PATIENCE * self._seconds, list(trial.variation), trial.running))
        if self._second_lead is None:
            return self._read(sides[0](order)).outcome
        with self._second_lead_in_use:
            return self._read(self._second_lead(order)).outcome

    def _read(self, raw: Frozen) -> Answer:
        answer: Answer = storage.adapter(Answer).validate_python(raw)
        if answer.outcome.crash:
            raise InternalError(answer.outcome.crash)
        self.app_files.update(answer.app_files)
        return answer

    def _judge(self, checked: CheckResult, reference: Reference, run: Outcome) -> Verdict:
        assert checked.candidate
        return judge(reference, run, options_for(checked.candidate.job, self.original.scenario))

    def _parting(self, trial: Trial, again: Outcome) -> Address | None:
        """Where a second run of the original is blocked or unlike the first, if it is."""
        options = JudgeOptions(Role.BASELINE, self.original.scenario.settings.rules)
        finding = judge(Reference(trial.recording, trial.lead.outcome.trace), again, options).finding
        if finding is None:
            return None
        return finding.place.address if finding.place else []


def _is_before(verdict: Verdict, limit: Address | None) -> bool:
    """Whether it finds a fault, and one in a step that was over by `limit`."""
    if limit is None or verdict.finding is None:
        return verdict.finding is not None
    if verdict.finding.place is None or verdict.port.compare == "writes":  # which leaves the steps out
        return False
    for level, (own, other) in enumerate(zip(verdict.finding.place.address, limit, strict=False)):
        if own != other:
            is_a_task = level % 3 == 2 and own != BEFORE  # the tasks of one step run side by side
            return own < other and not is_a_task
    return False


def _skipped_tools(trial: Trial) -> set[str]:
    tools = (call for call in trial.lead.calls if call.kind == "tool" and not call.runs_live)
    return {named(call) for call in tools if call.body and not call.body.is_varied}


def _unverified(trial: Trial) -> set[str]:
    """The calls that it answered, although a port has changed their bodies."""
    return {problem.call for one in trial.differences for problem in one.run.problems if problem.call}


def _without_the_live_run(recording: Recording) -> Recording:
    """What any variation can share. Statements run on a private copy of the database, and clocks tick."""
    readings = recording.readings
    if readings:
        own = {key: one for key, one in readings.sequences.items() if not key.startswith("call:")}
        readings = dataclasses.replace(readings, sequences=own, tick=_TICK)
    return dataclasses.replace(
        recording,
        origin=dataclasses.replace(
            recording.origin, is_explored=True, note="explored, with invented answers"
        ),
        readings=readings,
        databases=[dataclasses.replace(one, queries=[]) for one in recording.databases],
        raced_reads=[],
    )
