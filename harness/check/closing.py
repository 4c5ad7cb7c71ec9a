"""What follows a live run: it is stored and replayed, and the recording keeps what that replay shows."""

from __future__ import annotations

import dataclasses
import math
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.check.earlier_ids import with_earlier_ids
from harness.check.scenario import Original, load_recorded, replayed_as_written, unreadable
from harness.check.verdict import Status
from harness.compare.credentials import note_new_secrets
from harness.compare.details import changed_in
from harness.errors import BadInput
from harness.formats import recording, storage, trace
from harness.formats import scenario as scenarios
from harness.formats.ledger import Problem
from harness.formats.outcome import MemoryChange, Outcome
from harness.formats.recording import Recording, named
from harness.formats.scenario import Scenario
from harness.formats.trace import Address, Run, Trace
from harness.runner import langgraph_json
from harness.secrets.audit import Audit, audit, with_short_secrets_marked


@dataclass(frozen=True)
class Recorded:
    """What `record` has to tell the user."""

    original: Original  # its fault says why the recording does not replay, if it does not
    failure: str | None  # the error that the run ended in
    uncaptured: list[Problem]
    captures_needed: list[str]  # with those that the scenario has; empty if it needs no more
    serial_config: dict[str, Any] | None  # to record with, if its nodes may have raced
    secrets: Audit

    @property
    def status(self) -> Status:
        """What `check` will say of the original. `record` exits with the same code."""
        return self.original.fault.status if self.original.fault else Status.PARITY


def close(scenario: Scenario, outcome: Outcome, settings_text: str | None = None) -> Recorded:
    """Write the scenario's files from a live run. Its settings are written only if they are given."""
    assert outcome.recording is not None
    earlier = _earlier_run(scenario)
    files = files_of(scenario, outcome.recording, outcome.trace)
    storage.write_files(files | ({} if settings_text is None else {scenario.settings_path: settings_text}))

    original = _replayed(Original(scenario, outcome.recording, outcome.trace))
    if (marked := _with_short_secrets_marked(original)) is not original.recorded:
        storage.write_files(files_of(scenario, outcome.recording, marked))
        original = _replayed(Original(scenario, outcome.recording, marked))
    if original.fault:
        original = _with_memory_changes(original, outcome.changed_memory)
    if original.baseline:
        _keep_steady_parts(outcome, original.baseline.outcome)
        if not original.baseline.outcome.no_result:
            original.recorded.unsteady = changed_in(original.baseline.outcome.trace, original.recorded)
        if earlier:
            original = with_earlier_ids(original, original.baseline.outcome.trace, *earlier)
        storage.write_files(files_of(scenario, original.recording, original.recorded))
    more = [problem.capture for problem in outcome.problems if problem.capture]
    captures = list(dict.fromkeys([*scenario.settings.captures, *more])) if more else []
    failure = outcome.failure and outcome.failure + _hint_of_a_server(scenario, outcome.failure)
    in_turn = None if outcome.problems else _serial_config(original)
    settings = scenario.settings
    stored = {
        scenarios.SETTINGS_FILE: {name: getattr(settings, name) for name in scenarios.GIVEN},
        scenario.recording_path.name: storage.plain(outcome.recording),
        scenario.trace_path.name: storage.plain(original.recorded),
    }
    variables = outcome.recording.environment
    secrets = audit(stored, list(variables.secrets.keys() - variables.values.keys()))
    return Recorded(original, failure, outcome.problems, captures, in_turn, secrets)


def _earlier_run(scenario: Scenario) -> tuple[Recording, Trace] | None:
    try:
        return load_recorded(scenario.model_copy(update={"drafts": None}))
    except BadInput:
        return None


def files_of(scenario: Scenario, live: Recording, seen: Trace) -> dict[Path, str]:
    return {scenario.recording_path: recording.dumps(live), scenario.trace_path: trace.dumps(seen)}


def _replayed(original: Original) -> Original:
    try:
        return replayed_as_written(original)
    except BadInput as error:  # the files are written all the same
        return dataclasses.replace(original, fault=unreadable(str(error)))


def _with_memory_changes(skipping: Original, changes: list[MemoryChange]) -> Original:
    """A skipped body leaves nothing in memory. If the run replays better with such bodies run, they are."""
    scenario, live, recorded = skipping.scenario, skipping.recording, skipping.recorded
    bodies = [(change, body) for change in changes if (body := live.calls[change.position].body)]
    runnable = [(change, body) for change, body in bodies if not (body.cannot_run or body.always_runs)]
    own = [body for change, body in runnable if change.is_the_apps]
    for trial in filter(None, (own, [body for _, body in runnable if len(own) < len(runnable)])):
        for body in trial:
            body.always_runs = True
        storage.write_files(files_of(scenario, live, recorded))
        if _rules_needed(running := _replayed(Original(scenario, live, recorded))) < _rules_needed(skipping):
            return running
        for body in trial:
            body.always_runs = False
    hints = dict.fromkeys(
        f"{named(live.calls[change.position])} changes {change.part} in memory, and a replay cannot run it: "
        f"{body.cannot_run}. If the app reads that later, capture only the function that reaches outside"
        for change, body in bodies
        if body.cannot_run and change.is_the_apps
    )
    live.not_stored += hints
    storage.write_files(files_of(scenario, live, recorded))
    return _replayed(Original(scenario, live, recorded)) if hints else skipping


def _rules_needed(original: Original) -> float:
    if original.fault is None:
        return 0
    noise = original.fault.noise
    return len(noise.rules) if noise and noise.covers_all else math.inf


def _keep_steady_parts(live: Outcome, replay: Outcome) -> None:
    assert live.recording is not None
    note_new_secrets(live.recording.calls, live, replay)
    for position, parts in replay.fingerprints.items():
        if body := live.recording.calls[position].body:
            body.keep_steady_parts(live.fingerprints[position], parts)


def _with_short_secrets_marked(original: Original) -> Trace:
    """The recorded trace, or a new one if the baseline shows a secret where the live run left it unmarked."""
    if not (original.recording.environment.secrets and original.baseline):
        return original.recorded
    baseline = original.baseline.outcome
    if baseline.no_result or (original.fault and original.fault.status is Status.UNREADABLE):
        return original.recorded
    problems = baseline.problems if original.fault else []
    return with_short_secrets_marked(original.recording, original.recorded, baseline.trace, problems)


def _serial_config(original: Original) -> dict[str, Any] | None:
    """Nodes that share a cache, or edit one value in place, do what the order of their threads decides."""
    replay, recorded, config = original.fault, original.recorded, original.scenario.settings.config
    if replay is None or replay.finding is None:
        return None
    place = replay.finding.place
    if place is None or (replay.noise and replay.noise.covers_all) or config.get("max_concurrency") == 1:
        return None
    return {**config, "max_concurrency": 1} if _has_siblings(recorded.runs, place.address) else None


def _has_siblings(runs: list[Run], until: Address) -> bool:
    """Whether a step of several tasks begins no later than the address `until`."""
    for run_index, run in enumerate(runs):
        for step_index, step in enumerate(run.steps):
            if [run_index, step_index] > until:
                return False
            within = until[3:] if until[:2] == [run_index, step_index] else [sys.maxsize]
            if len(step.tasks) > 1 or any(_has_siblings(task.runs, within) for task in step.tasks):
                return True
    return False


def _hint_of_a_server(scenario: Scenario, failure: str) -> str:
    """Without a server, `runtime.context` and `runtime.store` are None, and a node trips over that."""
    if "'NoneType' object" not in failure or langgraph_json.split(scenario.settings.target):
        return ""
    if (scenario.root / langgraph_json.DEFAULT_FILE).is_file():
        name = langgraph_json.DEFAULT_FILE
        return f"; if the graph expects its server's context or store, record {name} instead"
    if "context" not in scenario.settings.config:
        return "; if the graph expects a context, give one with --context '{...}'"
    return ""
