"""Running a target live and storing it as a scenario."""

from __future__ import annotations

import dataclasses
import math
import os
import sys
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness.capture.bodies.reruns import is_as_expected
from harness.check.scenario import Original, load_recorded, unreadable, with_baseline
from harness.check.verdict import Status
from harness.compare.credentials import secrets_unlike
from harness.compare.details import changed_in
from harness.errors import BadInput
from harness.formats import recording, storage, trace
from harness.formats import scenario as scenarios
from harness.formats.ledger import Problem
from harness.formats.outcome import MemoryChange, Outcome
from harness.formats.recording import Call, Recording, named
from harness.formats.scenario import Scenario
from harness.formats.trace import LANGGRAPH, Address, Run, Trace
from harness.runner import langgraph_json, loading
from harness.runner.job import Job
from harness.runner.known_secrets import known_secrets
from harness.runner.process import ChildFailed, run_job
from harness.secrets.audit import Audit, audit, with_short_secrets_marked
from harness.secrets.options import with_secrets_named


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


def record(folder: Path, changes: dict[str, Any], *, origin: str | None, force: bool) -> Recorded:
    """Record the scenario in `folder`, with `changes` to its settings. On an error nothing is written."""
    settings_path = folder / scenarios.SETTINGS_FILE
    if folder.exists() and not folder.is_dir():
        raise BadInput(f"{folder}: not a folder")
    if "target" in changes and not settings_path.exists():
        text = f"version = {scenarios.VERSION}\n"
    else:
        text = storage.read_text(settings_path)
    if changes:
        text = scenarios.edit(folder, text, _storable(folder, text, changes))
    scenario = scenarios.parse(folder, text)

    outcome = _run_live(scenario, text, known_secrets(scenario).scrub(origin))
    assert outcome.recording is not None
    if not force:
        _protect_existing(scenario, outcome)
    storage.write_files(
        _files_of(scenario, outcome.recording, outcome.trace) | ({settings_path: text} if changes else {})
    )

    original = _replayed(Original(scenario, outcome.recording, outcome.trace))
    if (marked := _with_short_secrets_marked(original)) is not original.recorded:
        storage.write_files(_files_of(scenario, outcome.recording, marked))
        original = _replayed(Original(scenario, outcome.recording, marked))
    if original.fault:
        original = _with_memory_changes(original, outcome.changed_memory)
    if original.baseline:
        _keep_steady_parts(outcome, original.baseline.outcome)
        if not original.baseline.outcome.no_result:
            original.recorded.unsteady = changed_in(original.baseline.outcome.trace, original.recorded)
        storage.write_files(_files_of(scenario, original.recording, original.recorded))
    more = [problem.capture for problem in outcome.problems if problem.capture]
    captures = list(dict.fromkeys([*scenario.settings.captures, *more])) if more else []
    failure = outcome.failure and outcome.failure + _hint_of_a_server(scenario, outcome.failure)
    in_turn = None if outcome.problems else _serial_config(original)
    settings = scenario.settings
    stored = {
        scenarios.SETTINGS_FILE: {
            "input": settings.input,
            "turns": settings.turns,
            "config": settings.config,
        },
        scenario.recording_path.name: storage.plain(outcome.recording),
        scenario.trace_path.name: storage.plain(original.recorded),
    }
    variables = outcome.recording.environment
    secrets = audit(stored, list(variables.secrets.keys() - variables.values.keys()))
    return Recorded(original, failure, outcome.problems, captures, in_turn, secrets)


def numbered_folders(out: Path, count: int) -> list[Path]:
    """One for each of many inputs."""
    if (out / scenarios.SETTINGS_FILE).exists():
        raise BadInput(f"{out}: is a scenario itself; name a folder to hold one for each line")
    return [out / f"{number:03}" for number in range(1, count + 1)]


def _run_live(scenario: Scenario, settings: str, note: str | None) -> Outcome:
    target = scenario.settings.target
    job = Job(mode="record", folder=str(scenario.folder.resolve()), settings=settings, note=note)
    try:
        outcome = run_job(job, None)
    except ChildFailed as error:
        raise BadInput(f"{target}: nothing was recorded: {error}") from error
    if outcome.bad_input:
        raise BadInput(outcome.bad_input)
    if not any(run.steps for run in outcome.trace.runs):
        advice = "; give the graph's input with --input" if scenario.settings.input is None else ""
        if outcome.failure:
            raise BadInput(
                f"{target} fails before any graph runs: {outcome.failure}{advice * bool(outcome.trace.runs)}"
            )
        raise BadInput(
            f"{target} runs no graph, so there is nothing to compare. Name a graph, a function that "
            "takes no parameter and returns one, or code that runs one"
        )
    if LANGGRAPH not in outcome.trace.engines():
        raise BadInput(
            f"{target} does not run on LangGraph; record the original and name this one with --candidate"
        )
    return outcome


def _files_of(scenario: Scenario, live: Recording, seen: Trace) -> dict[Path, str]:
    return {scenario.recording_path: recording.dumps(live), scenario.trace_path: trace.dumps(seen)}


def _replayed(original: Original) -> Original:
    try:
        return with_baseline(original, is_same_code=True)
    except BadInput as error:  # the files are written all the same
        return dataclasses.replace(original, fault=unreadable(str(error)))


def _with_memory_changes(skipping: Original, changes: list[MemoryChange]) -> Original:
    """A skipped body leaves nothing in memory. If the run replays better with such bodies run, they are."""
    scenario, live, recorded = skipping.scenario, skipping.recording, skipping.recorded
    bodies = [(change, body) for change in changes if (body := live.calls[change.position].body)]
    runnable = [(change, body) for change, body in bodies if not body.cannot_run]
    own = [body for change, body in runnable if change.is_the_apps]
    for trial in filter(None, (own, [body for _, body in runnable if len(own) < len(runnable)])):
        for body in trial:
            body.always_runs = True
        storage.write_files(_files_of(scenario, live, recorded))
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
    storage.write_files(_files_of(scenario, live, recorded))
    return _replayed(Original(scenario, live, recorded)) if hints else skipping


def _rules_needed(original: Original) -> float:
    if original.fault is None:
        return 0
    noise = original.fault.noise
    return len(noise.rules) if noise and noise.covers_all else math.inf


def _keep_steady_parts(live: Outcome, replay: Outcome) -> None:
    """A part of a fingerprint that differs here, such as a cache that a skipped body fills, shows no edit."""
    assert live.recording is not None
    for position, path in secrets_unlike(live, replay):
        live.recording.calls[position].new_secrets.append(path)
    for position, parts in replay.fingerprints.items():
        if body := live.recording.calls[position].body:
            body.unsteady = [
                name for name, part in parts.items() if live.fingerprints[position].get(name) != part
            ]
            stored = body.parts().items()
            body.set_parts({name: part for name, part in stored if is_as_expected(part, parts.get(name))})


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


def _protect_existing(scenario: Scenario, new: Outcome) -> None:
    """An expired key must not destroy a fixture, even when the app swallows the errors it causes."""
    assert new.recording is not None
    failed = [call for call in (*new.recording.calls, *new.failed_inside) if _fault_of(call)]
    if not scenario.recording_path.exists() or not (new.failure or failed):
        return
    keep = f"{scenario.recording_path} was kept; replace it with --force"
    try:
        old_recording, old_trace = load_recorded(scenario)
    except BadInput as error:
        raise BadInput(f"the run had errors, and {error}. {keep}") from error
    if new.trace.error and new.trace.error["raises"] != (old_trace.error or {}).get("raises"):
        raise BadInput(f"the run ended in {new.failure}\nThe recorded run did not, so {keep}")
    failed_before = Counter(_failure_of(call) for call in old_recording.calls if _fault_of(call))
    for call in failed:
        failed_before[_failure_of(call)] -= 1
        if failed_before[_failure_of(call)] < 0:
            raise BadInput(
                f"the {call.kind} {call.name} failed: {_fault_of(call)}\n"
                f"The recording does not hold that failure, so {keep}"
            )


def _fault_of(call: Call) -> str | None:
    """To an HTTP client, a refused key is an answer like any other."""
    if call.error:
        return call.error["str"] or "an error"
    status = call.response.get("status", 0) if call.kind == "http" and call.response else 0
    return f"status {status}" if status >= 400 else None


def _failure_of(call: Call) -> tuple[str | None, ...]:
    return call.kind, call.name, call.error["classes"][0] if call.error else _fault_of(call)


def _storable(folder: Path, text: str, changes: dict[str, Any]) -> dict[str, Any]:
    """`changes` with no path that holds only on this machine, and no secret."""
    changes = dict(changes)
    if "target" in changes:
        root = Path.cwd()
        source, attribute = loading.split(changes["target"])
        if project := langgraph_json.split(changes["target"]):
            langgraph_json.launch(changes["target"], root)  # any fault in it is worded as the user typed it
            path = Path(project[0]).resolve()
            root, changes["target"] = path.parent, ":".join(filter(None, (path.name, project[1])))
        elif loading.is_file(source):
            path = loading.existing_file(source)
            root = root if path.is_relative_to(root) else path.parent
            changes["target"] = path.relative_to(root).as_posix() + (f":{attribute}" if attribute else "")
        changes = {
            "target": changes["target"],
            "root": Path(os.path.relpath(root, folder.resolve())).as_posix(),
        } | changes
    else:
        root = scenarios.parse(folder, text).root
    if changes.get("captures"):
        changes["captures"] = [_seen_from(root, capture) for capture in changes["captures"]]
    place = {name: changes[name] for name in changes.keys() & {"target", "root"}}
    secrets = known_secrets(scenarios.parse(folder, scenarios.edit(folder, text, place)))
    typed: dict[str, Any] = {
        name: value for name, value in changes.items() if name in ("input", "turns", "config")
    }
    return changes | with_secrets_named(typed, secrets)


def _seen_from(root: Path, reference: str) -> str:
    source, attribute = loading.split(reference)
    if not (loading.is_file(source) and Path(source).is_file() and attribute):
        return reference
    return f"{Path(os.path.relpath(Path(source).resolve(), root)).as_posix()}:{attribute}"
