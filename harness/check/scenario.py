"""Judging one scenario from three traces: the recorded one, the baseline's and the candidate's."""

from __future__ import annotations

import dataclasses
import os
from collections.abc import Iterator
from pathlib import Path

from harness.capture.sequences import reordered
from harness.check.races import with_races
from harness.check.verdict import Finding, Status, Verdict
from harness.compare.findings import first_finding
from harness.compare.noise import noise_in, rule_uses
from harness.compare.order import out_of_turn
from harness.compare.traces import CompareOptions, ids_of
from harness.errors import BadInput
from harness.formats import recording, storage, trace
from harness.formats import scenario as scenarios
from harness.formats.outcome import Outcome, Pairs
from harness.formats.readings import drawn_ids
from harness.formats.recording import Recording
from harness.formats.scenario import Scenario
from harness.formats.trace import LANGGRAPH, Trace
from harness.runner import loading
from harness.runner.job import Job
from harness.runner.preloading import libraries_behind
from harness.runner.process import ChildFailed, run_job
from harness.values.ids import ids_in, named_by_hand
from harness.versions import changed_versions, has_langgraph

_HINTS_SHOWN = 5
_UNCOMPARED_SECRETS = (
    "all else is as recorded, but the app uses a secret that comes from no variable, and only a baseline can "
    "tell whether it is the same one; to accept any in its place, add `secrets_by_place = true` to "
    "scenario.toml"
)


def check(folder: Path, candidate: str | None = None, *, against_recorded: bool = False) -> Verdict:
    """`candidate` runs as written. Without one, the scenario's own target runs on our engine.

    `against_recorded` does without a baseline, and runs even the scenario's own target as written.
    It is implied once LangGraph is uninstalled or the app has left it.
    """
    return next(check_all(folder, candidate, against_recorded=against_recorded))


def check_all(
    folder: Path, candidate: str | None = None, *, against_recorded: bool = False
) -> Iterator[Verdict]:
    """That verdict and, unless `candidate` is given, one on each candidate that the scenario lists."""
    against_recorded = against_recorded or not has_langgraph()
    verdict = Verdict(folder, Status.STALE, is_against_recorded=against_recorded, candidate_target=candidate)
    try:
        scenario = scenarios.load(folder)
        verdict.target, verdict.budgets = scenario.settings.target, scenario.settings.budgets
        verdict.recording, recorded = load_recorded(scenario)
        verdict.changed_versions = changed_versions(verdict.recording.origin.versions)
        verdict.finding = None if against_recorded else replay_baseline(scenario, verdict, recorded)
    except BadInput as error:
        verdict.status, verdict.finding = Status.UNREADABLE, Finding(str(error))
    if verdict.finding is not None:
        yield verdict
        return
    verdict.reference = verdict.baseline or recorded
    yield _judged(scenario, verdict, recorded, candidate, Path.cwd())
    for listed in () if candidate else scenario.settings.candidates:
        yield _judged(scenario, verdict, recorded, listed.target, scenario.root)


def load_recorded(scenario: Scenario) -> tuple[Recording, Trace]:
    if not scenario.recording_path.exists():
        raise BadInput(
            f"{scenario.recording_path}: not recorded yet; run `agno-port record {scenario.folder}`"
        )
    answers, recorded = recording.load(scenario.recording_path), trace.load(scenario.trace_path)
    if answers.recording_id != recorded.recording_id:
        raise BadInput(f"{scenario.trace_path}: not from the same run as its recording; record it again")
    if not any(run.steps for run in recorded.runs):
        raise BadInput(f"{scenario.trace_path}: holds no step of any graph; record it again")
    return answers, recorded


def replay_baseline(scenario: Scenario, verdict: Verdict, recorded: Trace) -> Finding | None:
    """Why the app no longer replays as recorded, if it does not."""
    assert verdict.recording is not None
    verdict.baseline_job = _replay_job(scenario, verdict.recording)
    try:
        # Going on past a miss shows all the app's noise in one pass.
        baseline = run_job(
            verdict.baseline_job.model_copy(update={"answers_misses": True, "rekeyed": None}),
            scenario.settings.timeout,
        )
    except ChildFailed as error:
        return Finding(f"the baseline gave no result: {error}")
    if baseline.trace.engines() and LANGGRAPH not in baseline.trace.engines():
        # Our engine would be compared with itself, and a wrong migration be called a stale recording.
        verdict.is_against_recorded, verdict.baseline_job = True, None
        return None
    hint = _hint_of_unset_variables(scenario, verdict.recording)
    hint += "".join(f"\n  {one}" for one in verdict.recording.not_stored[:_HINTS_SHOWN])
    if _cannot_load(baseline):
        raise BadInput(f"{scenario.settings_path}: {baseline.bad_input}{hint}")
    verdict.baseline, verdict.baseline_job.rekeyed = baseline.trace, baseline.rekeyed
    verdict.sequences = baseline.sequences
    finding = first_finding(recorded, baseline, _against_live(scenario))
    if finding is not None:
        verdict.noise = noise_in(recorded, baseline, _against_live(scenario), verdict.recording.calls)
    return finding and dataclasses.replace(finding, summary=finding.summary + hint)


def _judged(scenario: Scenario, so_far: Verdict, recorded: Trace, target: str | None, home: Path) -> Verdict:
    """`target` is looked up from `home`."""
    verdict = dataclasses.replace(so_far, candidate_target=target)
    try:
        verdict.status, verdict.finding = _judge_candidate(scenario, verdict, recorded, target, home)
    except BadInput as error:
        verdict.status, verdict.finding, verdict.reference = Status.UNREADABLE, Finding(str(error)), None
    return verdict


def _judge_candidate(
    scenario: Scenario, verdict: Verdict, recorded: Trace, target: str | None, home: Path
) -> tuple[Status, Finding | None]:
    assert verdict.recording is not None and verdict.reference is not None
    job = verdict.candidate_job = _replay_job(scenario, verdict.recording)
    job.rekeyed = (
        verdict.baseline_job.rekeyed if verdict.baseline_job else _without_a_baseline(verdict.recording)
    )
    job.takeover = target is None and not verdict.is_against_recorded
    if target is not None:
        job.target, job.target_root = _from_anywhere(target, home), str(home)
        job.port = verdict.port = scenario.settings.port_for(target)
    try:
        outcome = with_races(job, lambda job: run_job(job, scenario.settings.timeout))
    except ChildFailed as error:
        return Status.DIVERGED, Finding(f"the candidate gave no result: {error}")
    verdict.candidate, verdict.borrowed = outcome.trace, _borrowed(outcome)
    if refusal := _refusal(outcome, is_default=job.takeover):
        return Status.REFUSED, refusal
    if outcome.bad_input and target is not None:
        raise BadInput(f"candidate {outcome.bad_input}")
    if outcome.bad_input:
        return Status.DIVERGED, Finding(f"{'on our engine, ' * job.takeover}{outcome.bad_input}")

    terms = CompareOptions(
        scenario.settings.rules, _chosen_ids(verdict, recorded), verdict.port, verdict.baseline is not None
    )
    as_recorded = {task: sorted(made) for task, made in outcome.sequences.items()}
    in_order = as_recorded if verdict.baseline is None else verdict.sequences
    outcome.problems += reordered(verdict.recording.calls, in_order, outcome.sequences)
    if finding := first_finding(verdict.reference, outcome, terms):
        finding = dataclasses.replace(finding, summary=finding.summary + _hint_of_threads(verdict, outcome))
        return Status.DIVERGED if finding.is_compared else Status.STALE, finding
    if finding := out_of_turn(verdict.recording.calls, recorded, verdict.reference, outcome, verdict.port):
        return Status.DIVERGED, finding
    if job.rekeyed is None and outcome.rekeyed and outcome.rekeyed.marks:
        if not scenario.settings.secrets_by_place:
            return Status.STALE, Finding(_UNCOMPARED_SECRETS, is_compared=False)
        job.rekeyed = outcome.rekeyed
    verdict.rules = rule_uses(verdict, recorded, _against_live(scenario), terms)
    return Status.PARITY, None


def _without_a_baseline(answers: Recording) -> Pairs | None:
    """Format 1 has each secret's hash to go by. Otherwise the candidate has to pair its own."""
    return Pairs() if answers.version == 1 else None


def _against_live(scenario: Scenario) -> CompareOptions:
    return CompareOptions(scenario.settings.rules, with_tokens=False)


def _replay_job(scenario: Scenario, answers: Recording) -> Job:
    return Job(
        mode="replay",
        folder=str(scenario.folder.resolve()),
        settings=storage.read_text(scenario.settings_path),
        libraries=libraries_behind(answers.origin.models),
    )


def _hint_of_unset_variables(scenario: Scenario, answers: Recording) -> str:
    environ = os.environ.keys() | scenario.settings.env.keys()
    unset = [name for name in answers.environment.not_stored if name not in environ]
    return f" (the live run read {', '.join(unset)}; set that here or under [env])" if unset else ""


def _hint_of_threads(verdict: Verdict, outcome: Outcome) -> str:
    assert verdict.recording is not None
    has_their_saver = LANGGRAPH in outcome.trace.engines() or any(
        name.startswith("langgraph.checkpoint") for name in outcome.borrowed
    )
    if has_their_saver or not verdict.recording.threads:
        return ""
    return " (the live run continued a saved thread, which only a saver of LangGraph's is given in a replay)"


def _cannot_load(outcome: Outcome) -> bool:
    """As opposed to failing at import because of a call that is not in the recording."""
    return bool(outcome.bad_input) and all(problem.kind == "unused" for problem in outcome.problems)


def _from_anywhere(target: str, home: Path) -> str:
    """The user may have typed it elsewhere, while the child works in the scenario's root."""
    source, attribute = loading.split(target)
    if loading.is_file(source) and (home / source).is_file():
        return str((home / source).resolve()) + (f":{attribute}" if attribute else "")
    return target


def _chosen_ids(verdict: Verdict, recorded: Trace) -> set[str]:
    """An id that came out the same twice, and from no recorded answer, is one the app chose."""
    assert verdict.recording is not None
    answered = ids_in([[call.response, call.chunks] for call in verdict.recording.calls])
    own = ids_of(recorded) - set(answered)
    own -= drawn_ids(verdict.recording.readings, own)
    if verdict.baseline is not None:
        own &= ids_of(verdict.baseline)
    return named_by_hand(own) if verdict.baseline is None else own


def _borrowed(outcome: Outcome) -> list[str]:
    theirs = {run.graph for _, run in outcome.trace.all_runs() if run.engine == LANGGRAPH}
    loops = [f"LangGraph's own loop, for the graph {name}" for name in sorted(theirs)]
    return outcome.borrowed + (loops if len(outcome.trace.engines()) > 1 else [])


def _refusal(outcome: Outcome, *, is_default: bool) -> Finding | None:
    if outcome.refusals:
        first = outcome.refusals[0]
        return Finding(f"agno_port does not support {first.feature}", first.place)
    left_behind = [run.graph for _, run in outcome.trace.all_runs() if run.engine == LANGGRAPH]
    if is_default and left_behind:
        # Comparing LangGraph with itself would say nothing about our engine.
        return Finding(
            f"agno_port does not support '{left_behind[0]}', which no StateGraph built (@entrypoint)"
        )
    return None
