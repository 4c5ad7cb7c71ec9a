"""Running a target live and storing it as a scenario."""

from __future__ import annotations

import os
from collections import Counter
from pathlib import Path
from typing import Any

from harness.check.closing import Recorded, close
from harness.check.scenario import has_work, load_recorded
from harness.errors import BadInput
from harness.formats import scenario as scenarios
from harness.formats import storage
from harness.formats.outcome import Outcome
from harness.formats.recording import Call, with_inner_calls
from harness.formats.scenario import Scenario
from harness.runner import langgraph_json, loading
from harness.runner.job import Job
from harness.runner.known_secrets import known_secrets
from harness.runner.process import ChildFailed, run_job
from harness.secrets.options import with_secrets_named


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
        text = scenarios.edit(folder, text, storable(folder, text, changes))
    scenario = scenarios.parse(folder, text)

    note = known_secrets(scenario).scrub(origin)
    outcome = run_live(scenario, Job(mode="record", folder=str(folder.resolve()), settings=text, note=note))
    require_a_graph_run(scenario, outcome)
    if not force:
        protect_existing(scenario, outcome)
    return close(scenario, outcome, text if changes else None)


def run_live(scenario: Scenario, job: Job) -> Outcome:
    if scenario.settings.explored:
        raise BadInput(f"{scenario.folder}: an explored scenario is never run live; `explore` replaces it")
    try:
        return run_job(job, None)
    except ChildFailed as error:
        raise BadInput(f"{scenario.settings.target}: nothing was recorded: {error}") from error


def require_a_graph_run(scenario: Scenario, outcome: Outcome) -> None:
    target = scenario.settings.target
    if outcome.bad_input:
        raise BadInput(outcome.bad_input)
    assert outcome.recording is not None
    if not has_work(outcome.recording, outcome.trace):
        advice = "; give the graph's input with --input" if scenario.settings.input is None else ""
        if outcome.failure:
            raise BadInput(
                f"{target} fails before any graph runs: {outcome.failure}{advice * bool(outcome.trace.runs)}"
            )
        raise BadInput(
            f"{target} runs no graph and makes no call, so there is nothing to compare. Name a graph, "
            "a function that takes no parameter and returns one, or code that runs one"
        )


def protect_existing(scenario: Scenario, new: Outcome) -> None:
    """An expired key must not destroy a fixture, even when the app swallows the errors it causes."""
    assert new.recording is not None
    stored = with_inner_calls(new.recording.calls)
    failed = [call for call in (*stored, *new.failed_inside) if _fault_of(call)]
    if not scenario.recording_path.exists() or not (new.failure or failed):
        return
    keep = f"{scenario.recording_path} was kept; replace it with --force"
    try:
        old_recording, old_trace = load_recorded(scenario)
    except BadInput as error:
        raise BadInput(f"the run had errors, and {error}. {keep}") from error
    if new.trace.error and new.trace.error["raises"] != (old_trace.error or {}).get("raises"):
        raise BadInput(f"the run ended in {new.failure}\nThe recorded run did not, so {keep}")
    more = (_failures(stored) | _failures(new.failed_inside)) - _failures(
        with_inner_calls(old_recording.calls)
    )
    for call in failed:
        if more[_failure_of(call)]:
            raise BadInput(
                f"the {call.kind} {call.name} failed: {_fault_of(call)}\n"
                f"The recording does not hold that failure, so {keep}"
            )


def _fault_of(call: Call) -> str | None:
    """To an HTTP client, a refused key is an answer like any other."""
    if call.error:
        return call.error["str"] or "an error"
    for message in call.response if call.kind == "mcp" and isinstance(call.response, list) else ():
        if "error" in message or message.get("result", {}).get("isError"):
            return str(message.get("error", {}).get("message", "the tool reported an error"))
    status = call.response.get("status", 0) if call.kind == "http" and call.response else 0
    return f"status {status}" if status >= 400 else None


def _failures(calls: list[Call]) -> Counter[tuple[str | None, ...]]:
    return Counter(_failure_of(call) for call in calls if _fault_of(call))


def _failure_of(call: Call) -> tuple[str | None, ...]:
    return call.kind, call.name, call.error["classes"][0] if call.error else _fault_of(call)


def storable(folder: Path, text: str, changes: dict[str, Any]) -> dict[str, Any]:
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
