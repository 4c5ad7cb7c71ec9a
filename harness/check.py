"""Judging one scenario from three traces: the recorded one, the baseline's and the candidate's."""

from __future__ import annotations

import dataclasses
import os
from pathlib import Path

from harness import scenario as scenarios
from harness import storage, trace
from harness.compare.traces import ids_of
from harness.engines import loading
from harness.engines.forking import libraries_behind
from harness.engines.job import Job, Outcome
from harness.engines.process import ChildFailed, run_job
from harness.errors import BadInput
from harness.findings import first_finding
from harness.replay import recording
from harness.replay.recording import Recording
from harness.scenario import Scenario
from harness.trace import LANGGRAPH, Trace
from harness.values.ids import ids_in
from harness.verdict import Finding, Status, Verdict


def check(folder: Path, candidate: str | None = None) -> Verdict:
    """`candidate` runs as written. Without one, the scenario's own target runs on our engine."""
    verdict = Verdict(folder, Status.STALE)
    try:
        scenario = scenarios.load(folder)
        verdict.recording, recorded = load_take(scenario)
        verdict.finding = replay_baseline(scenario, verdict, recorded)
        if verdict.finding is None:
            verdict.status, verdict.finding = _judge_candidate(scenario, verdict, recorded, candidate)
    except BadInput as error:
        verdict.status, verdict.finding = Status.UNREADABLE, Finding(str(error))
    return verdict


def load_take(scenario: Scenario) -> tuple[Recording, Trace]:
    if not scenario.recording_path.exists():
        raise BadInput(
            f"{scenario.recording_path}: not recorded yet; run `agno-port record {scenario.folder}`"
        )
    answers, recorded = recording.load(scenario.recording_path), trace.load(scenario.trace_path)
    if answers.take != recorded.take:
        raise BadInput(f"{scenario.trace_path}: not from the same run as its recording; record it again")
    if not any(run.steps for run in recorded.runs):
        raise BadInput(f"{scenario.trace_path}: holds no step of any graph; record it again")
    return answers, recorded


def replay_baseline(scenario: Scenario, verdict: Verdict, recorded: Trace) -> Finding | None:
    """Why the app no longer replays as recorded, if it does not."""
    assert verdict.recording is not None
    settings = storage.read_text(scenario.settings_path)
    verdict.baseline_job = Job(mode="replay", folder=str(scenario.folder.resolve()), settings=settings)
    verdict.baseline_job.libraries = libraries_behind(verdict.recording.origin.models)
    try:
        baseline = run_job(verdict.baseline_job, scenario.settings.timeout)
    except ChildFailed as error:
        return Finding(f"the baseline gave no result: {error}")
    environ = os.environ.keys() | scenario.settings.env.keys()
    unset = [name for name in verdict.recording.environment.not_stored if name not in environ]
    hint = f" (the live run read {', '.join(unset)}; set that here or under [env])" if unset else ""
    if baseline.bad_input and all(problem.kind == "unused" for problem in baseline.problems):
        raise BadInput(f"{scenario.settings_path}: {baseline.bad_input}{hint}")
    verdict.baseline = baseline.trace
    finding = first_finding(recorded, baseline)
    return finding and dataclasses.replace(finding, summary=finding.summary + hint)


def _judge_candidate(
    scenario: Scenario, verdict: Verdict, recorded: Trace, target: str | None
) -> tuple[Status, Finding | None]:
    assert verdict.recording is not None and verdict.baseline is not None and verdict.baseline_job is not None
    verdict.candidate_job = _candidate_job(verdict.baseline_job, target)
    try:
        outcome = run_job(verdict.candidate_job, scenario.settings.timeout)
    except ChildFailed as error:
        return Status.DIVERGED, Finding(f"the candidate gave no result: {error}")
    verdict.candidate = outcome.trace
    verdict.borrowed = outcome.borrowed
    if refusal := _refusal(outcome, is_default=target is None):
        return Status.REFUSED, refusal
    if outcome.bad_input and target is not None:
        raise BadInput(f"--candidate {outcome.bad_input}")
    if outcome.bad_input:
        return Status.DIVERGED, Finding(f"on our engine, {outcome.bad_input}")
    if len(outcome.trace.engines()) > 1:
        theirs = {run.graph for _, run in outcome.trace.all_runs() if run.engine == LANGGRAPH}
        verdict.borrowed += [f"LangGraph's own loop, for the graph {name}" for name in sorted(theirs)]

    # An id that came out the same twice, and from no recorded answer, is one the app chose.
    answered = ids_in([[call.response, call.chunks] for call in verdict.recording.calls])
    chosen_ids = (ids_of(recorded) & ids_of(verdict.baseline)) - set(answered)
    finding = first_finding(verdict.baseline, outcome, chosen_ids)
    return Status.DIVERGED if finding else Status.PARITY, finding


def _candidate_job(baseline: Job, target: str | None) -> Job:
    if target is None:
        return baseline.model_copy(update={"takeover": True})
    # The user typed it here, while the child works in the scenario's root.
    source, attribute = loading.split(target)
    if loading.is_file(source) and Path(source).is_file():
        target = str(Path(source).resolve()) + (f":{attribute}" if attribute else "")
    return baseline.model_copy(update={"target": target, "target_root": os.getcwd()})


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
