"""Checking one scenario: replaying the baseline and each candidate, and handing their outcomes to `judge`."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from harness.check.coverage import RunCoverage, coverage_of_runs
from harness.check.verdict import JudgeOptions, Role, Status, Verdict, between_engines, judge
from harness.compare.findings import Finding
from harness.compare.order import other_schedules
from harness.compare.reference import Reference
from harness.errors import BadInput
from harness.formats import recording as recordings
from harness.formats import scenario as scenarios
from harness.formats import storage, trace
from harness.formats.outcome import Outcome
from harness.formats.project import Budgets
from harness.formats.recording import Recording
from harness.formats.scenario import Explored, Scenario
from harness.formats.trace import AGNO_PORT, LANGGRAPH, Trace
from harness.formats.workflow_trace import AGNO, is_hand_written
from harness.runner import loading
from harness.runner.job import Job
from harness.runner.preloading import libraries_behind
from harness.runner.process import ChildFailed, run_job
from harness.versions import changed_versions, has_langgraph

_HINTS_SHOWN = 5
_FURTHER_REPLAYS = 3  # an unchanged app that prints a coin toss then fails once in 256 checks


class Replay(NamedTuple):
    """An outcome, with a job that repeats it."""

    job: Job
    outcome: Outcome


@dataclass(frozen=True)
class Original:
    """The original app's side of a scenario. All candidates share it."""

    scenario: Scenario
    recording: Recording
    recorded: Trace
    baseline: Replay | None = None  # None in a check against the recorded trace
    fault: Verdict | None = None  # why no candidate can be judged, if the baseline is not like the live run
    no_baseline: str | None = None  # why there is none, although one was wanted
    unlike_langgraph: Verdict | None = None  # of a ported app that replays as recorded, but not on LangGraph
    overlap: str | None = None  # as in a `Job`
    is_being_explored: bool = False  # so no live run has given its bodies their fingerprints

    @property
    def reference(self) -> Reference:
        return Reference(self.recording, self.recorded, self.baseline.outcome if self.baseline else None)


@dataclass(frozen=True)
class CheckResult:
    """A verdict, with what is needed to report it and to measure its two sides."""

    folder: Path
    verdict: Verdict
    original: Original | None = None  # None if the scenario cannot be read
    candidate_target: str | None = None  # None for the scenario's own
    candidate: Replay | None = None
    budgets_missed: Sequence[str] = ()

    @property
    def is_against_recorded(self) -> bool:
        if self.original is None or self.verdict is self.original.unlike_langgraph:
            return False
        return self.original.baseline is None

    @property
    def target(self) -> str:
        return self.original.scenario.settings.target if self.original else ""

    @property
    def explored(self) -> Explored | None:
        return self.original.scenario.settings.explored if self.original else None

    @property
    def budgets(self) -> Budgets:
        return self.original.scenario.settings.budgets if self.original else Budgets()

    @property
    def coverage(self) -> list[RunCoverage]:
        reference = self.verdict.reference
        return (
            coverage_of_runs(reference.trace, self.original.scenario) if reference and self.original else []
        )

    @property
    def changed_versions(self) -> list[str]:
        return changed_versions(self.original.recording.origin.versions) if self.original else []


def check(folder: Path, candidate: str | None = None, *, against_recorded: bool = False) -> CheckResult:
    """`candidate` runs as written. Without one, the scenario's own target runs on our engine.

    `against_recorded` does without a baseline, and runs even the scenario's own target as written.
    It is implied once LangGraph is uninstalled or the app has left it.
    """
    return next(check_all(folder, candidate, against_recorded=against_recorded))


def check_all(
    folder: Path, candidate: str | None = None, *, against_recorded: bool = False
) -> Iterator[CheckResult]:
    """That result and, unless `candidate` is given, one for each candidate that the scenario lists."""
    try:
        original = load_original(folder, against_recorded=against_recorded)
    except BadInput as error:
        yield CheckResult(folder, unreadable(str(error)), None, candidate)
        return
    if original.fault:
        yield CheckResult(folder, original.fault, original, candidate)
        return
    yield (result := _check_candidate(original, candidate, Path.cwd()) if candidate else _check_own(original))
    said = set(result.verdict.remarks)  # most are about the scenario, and hold for all its candidates
    for listed in () if candidate else original.scenario.settings.candidates:
        result = _check_candidate(original, listed.target, original.scenario.root)
        remarks = [remark for remark in result.verdict.remarks if remark not in said]
        said.update(remarks)
        yield dataclasses.replace(result, verdict=dataclasses.replace(result.verdict, remarks=remarks))


def check_one(folder: Path, candidate: str | None, target: str | None) -> CheckResult:
    """The one of `check_all`'s results that is for `target`, or the fault that keeps it from being judged."""
    results = check_all(folder, candidate)
    return next(
        one for one in results if one.candidate_target == target or not one.original or one.original.fault
    )


def check_edited(folder: Path, contents: Mapping[Path, bytes]) -> CheckResult:
    """The scenario's own target, as it would be written if these files had these contents."""
    try:
        original = load_original(folder)
        if fault := original.fault or original.unlike_langgraph:
            return CheckResult(folder, fault, original)
        edits = {str(path): content.decode("latin-1") for path, content in contents.items()}
        result = _check_candidate(original, None, Path.cwd(), edits=edits)
        is_in_doubt = result.verdict.status is Status.DIVERGED and not original.baseline and has_langgraph()
        if is_in_doubt and (unedited := own_verdict(original)):  # so the edits are not to blame
            return CheckResult(folder, dataclasses.replace(unedited, status=Status.STALE), original)
    except BadInput as error:
        return CheckResult(folder, unreadable(str(error)))
    return result


def check_overlapped(original: Original, plan: Path | None) -> CheckResult:
    """The scenario's own target, run to this overlap plan or, with None, in order."""
    if original.fault:
        return CheckResult(original.scenario.folder, original.fault, original)
    return _check_own(dataclasses.replace(original, overlap=str(plan or "")))


def own_verdict(original: Original) -> Verdict | None:
    """Why the scenario's own target no longer does what was recorded, if it does not."""
    if original.fault:
        return original.fault
    if original.baseline:  # a detail that was edited since would still fail a check against the trace
        settings = original.scenario.settings
        # No recording can vouch for a secret in the code, so a renewal would not change that.
        options = JudgeOptions(Role.AS_WRITTEN, settings.rules, secrets_by_place=True, given=settings.given())
        verdict = judge(
            Reference(original.recording, original.recorded, None), original.baseline.outcome, options
        )
    else:
        verdict = _check_candidate(original, None, Path.cwd()).verdict
    return None if verdict.status is Status.PARITY else verdict


def unreadable(cause: str) -> Verdict:
    return Verdict(Status.UNREADABLE, Finding(cause))


def load_original(folder: Path, *, against_recorded: bool = False) -> Original:
    scenario = scenarios.load(folder)
    original = Original(scenario, *load_recorded(scenario))
    if against_recorded:
        return original
    if not has_langgraph():
        return dataclasses.replace(original, no_baseline="LangGraph is not installed")
    return with_baseline(original)


def load_recorded(scenario: Scenario) -> tuple[Recording, Trace]:
    if not scenario.recording_path.exists():
        raise BadInput(
            f"{scenario.recording_path}: not recorded yet; run `agno-port record {scenario.folder}`"
        )
    recording, recorded = recordings.load(scenario.recording_path), trace.load(scenario.trace_path)
    if recording.recording_id != recorded.recording_id:
        raise BadInput(f"{scenario.trace_path}: not from the same run as its recording; record it again")
    if not has_work(recording, recorded):
        raise BadInput(f"{scenario.trace_path}: holds no step of any graph; record it again")
    return recording, recorded


def has_work(recording: Recording, seen: Trace) -> bool:
    """Whether there is anything to compare. Where no graph ran there are still the calls and the result."""
    has_graph = any(run.engine != AGNO for run in seen.runs)  # a Workflow may be a single function
    return any(run.steps for run in seen.runs) or bool(recording.calls and not (has_graph or seen.error))


def with_baseline(original: Original) -> Original:
    """Replay the app on LangGraph, with its own `port` disabled, and judge that against the live run."""
    job = replay_job(original)
    job.is_baseline, job.expected_bodies = True, original.reference.expected_bodies()
    outcome = _replay(_lenient(job), original.scenario)
    # Our engine must not be compared with itself, nor a wrong migration be called stale.
    if not _is_on_langgraph(original, outcome):
        return dataclasses.replace(original, no_baseline="the app does not run on LangGraph")
    judged, unported = _judged(original, job, outcome), outcome.unported
    if not (judged.fault and unported.was_asked):
        return judged
    has_threads = original.recording.has_threads(of_engine=True)
    if has_threads or (unported.has_replaced_saver and unported.uses_engine_saver):
        return dataclasses.replace(original, no_baseline="LangGraph cannot read the app's saver")
    if AGNO_PORT in original.recorded.engines():
        # The live run was on our engine. If the app still does the same there, it is the engines that differ.
        own = _check_candidate(original, None, Path.cwd()).verdict
        if own.status in (Status.PARITY, Status.REFUSED):
            unlike = between_engines(judged.fault, Reference(original.recording, None, outcome), own)
            return dataclasses.replace(original, unlike_langgraph=unlike)
    return judged


def replayed_as_written(original: Original) -> Original:
    """Just after the live run, on its engine and with every body skipped. It stands as the baseline."""
    job = replay_job(original)
    job.overlap = ""  # the live run was in order
    return _judged(original, job, _replay(_lenient(job), original.scenario))


def _lenient(job: Job) -> Job:
    """Going on past a miss shows all the app's noise in one pass."""
    return job.model_copy(update={"answers_misses": True, "takes_fingerprints": True})


def _is_on_langgraph(original: Original, outcome: Outcome) -> bool:
    if outcome.trace.runs or not original.recorded.runs:
        return LANGGRAPH in outcome.trace.engines()
    # It has not got as far as its graph.
    return outcome.unported.was_asked or LANGGRAPH in original.recorded.engines()


def _judged(original: Original, job: Job, outcome: Outcome) -> Original:
    scenario, lenient = original.scenario, _lenient(job)
    options = JudgeOptions(Role.BASELINE, scenario.settings.rules, given=scenario.settings.given())
    verdict = judge(original.reference, outcome, options)
    # A second replay shows what only looks like noise, and noise that the first missed by luck.
    if verdict.noise and verdict.noise.rules and not (again := _replay(lenient, scenario)).no_result:
        verdict = judge(original.reference, outcome, options, {"again": again})
    baseline = _repeatable(job, outcome)
    if verdict.finding is None:
        return dataclasses.replace(original, baseline=baseline)
    source = f"{scenario.settings_path}: " if verdict.status is Status.UNREADABLE else ""
    hints = "" if outcome.no_result else _hints_of_what_is_not_stored(original)
    finding = dataclasses.replace(verdict.finding, summary=source + verdict.finding.summary + hints)
    return dataclasses.replace(
        original, baseline=baseline, fault=dataclasses.replace(verdict, finding=finding)
    )


def replay_job(original: Original) -> Job:
    """For the scenario's own target, as it is written."""
    return Job(
        mode="replay",
        folder=str(original.scenario.folder.resolve()),
        settings=storage.read_text(original.scenario.settings_path),
        drafts=str(drafts) if (drafts := original.scenario.drafts) else None,
        overlap=original.overlap,
        stores_fingerprints=original.is_being_explored,
        has_workflow=is_hand_written(original.recorded),
        libraries=libraries_behind(original.recording.origin),
    )


def _check_own(original: Original) -> CheckResult:
    """The scenario's own target: as it is written, and taken over if that leaves a graph on LangGraph."""
    if original.unlike_langgraph:
        return CheckResult(original.scenario.folder, original.unlike_langgraph, original)
    if not original.baseline or original.baseline.outcome.unported.was_asked:
        result = _check_candidate(original, None, Path.cwd())
        verdict = result.verdict
        is_partly_moved = verdict.candidate and LANGGRAPH in verdict.candidate.engines()
        if not (original.baseline and is_partly_moved and verdict.status is Status.PARITY):
            return result
    return _check_candidate(original, None, Path.cwd(), takes_over=True)


def _check_candidate(
    original: Original,
    target: str | None,
    home: Path,
    *,
    takes_over: bool = False,
    edits: dict[str, str] | None = None,
) -> CheckResult:
    """`target` is looked up from the folder `home`."""
    scenario, settings = original.scenario, original.scenario.settings
    try:
        job = replay_job(original)
        job.rekeyed, job.takeover, job.edits = original.reference.secret_pairs, takes_over, edits or {}
        job.expected_bodies = original.reference.expected_bodies(is_same_code=target is None)
        if target:
            job.target, job.target_root = _from_anywhere(target, home), str(home)
            job.port = settings.port_for(target)
        outcome = _replay(job, scenario)
        # A race that the recorded Workflow has itself is no change, and no renewal would clear it.
        schedules = other_schedules(outcome, job.port) if target else {}
        reruns = {name: _replay(job.model_copy(update=one), scenario) for name, one in schedules.items()}
    except BadInput as error:
        return CheckResult(scenario.folder, unreadable(str(error)), original, target)
    options, reference = options_for(job, scenario), original.reference
    verdict = judge(reference, outcome, options, reruns)
    # A detail such as a rounded duration can be equal in two runs by luck, or be off in one.
    for _ in range(_FURTHER_REPLAYS):
        if not verdict.rests_on_a_detail:
            break
        if original.baseline and not (again := _replay(original.baseline.job, scenario)).no_result:
            reference = dataclasses.replace(
                reference, further_baselines=(*reference.further_baselines, again)
            )
        if options.role is not Role.PORT:
            outcome = _replay(job, scenario)
        verdict = judge(reference, outcome, options, reruns)
    return CheckResult(scenario.folder, verdict, original, target, _repeatable(job, outcome))


def options_for(candidate: Job, scenario: Scenario) -> JudgeOptions:
    role = Role.PORT if candidate.target else Role.TAKEOVER if candidate.takeover else Role.AS_WRITTEN
    settings = scenario.settings
    return JudgeOptions(
        role, settings.rules, candidate.port, settings.secrets_by_place, given=settings.given()
    )


def _replay(job: Job, scenario: Scenario) -> Outcome:
    try:
        return run_job(job, scenario.settings.timeout)
    except ChildFailed as error:
        return Outcome(Trace("", []), no_result=str(error))


def _repeatable(job: Job, outcome: Outcome) -> Replay:
    learnt = {"rekeyed": job.rekeyed or outcome.rekeyed, "reads_natively": outcome.reads_natively}
    return Replay(job.model_copy(update=learnt), outcome)


def _hints_of_what_is_not_stored(original: Original) -> str:
    recording, environ = original.recording, os.environ.keys() | original.scenario.settings.env.keys()
    unset = [name for name in recording.environment.not_stored if name not in environ]
    hint = f" (the live run read {', '.join(unset)}; set that here or under [env])" if unset else ""
    return hint + "".join(f"\n  {one}" for one in recording.not_stored[:_HINTS_SHOWN])


def _from_anywhere(target: str, home: Path) -> str:
    """The user may have typed it elsewhere, while the child works in the scenario's root."""
    source, attribute = loading.split(target)
    if loading.is_file(source) and (home / source).is_file():
        return str((home / source).resolve()) + (f":{attribute}" if attribute else "")
    return target
