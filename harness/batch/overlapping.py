"""`agno-port overlap`: finding a plan, proving it on every scenario, and writing it."""

from __future__ import annotations

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from harness.analysis import stages, waits
from harness.analysis.evidence import SeenRun, Work, seen_runs
from harness.analysis.schedule import project
from harness.check.scenario import CheckResult, Original, check_overlapped, load_original
from harness.check.verdict import Status
from harness.errors import BadInput
from harness.formats import overlap, storage
from harness.formats import scenario as scenarios
from harness.formats.overlap import Plan
from harness.isolation.cleanup import scratch_folder
from harness.measure.measure import task_accesses_of
from harness.report import terminal, text

_OBSTACLES_SHOWN = 12


@dataclass
class _Scenario:
    original: Original
    runs: list[SeenRun]


def overlap_all(paths: list[Path], out: Path, unordered: list[str]) -> int:
    _refuse_to_replace(out)
    seen: list[_Scenario] = []
    for folder in _of_one_target(scenarios.find(paths)):
        plain = check_overlapped(original := load_original(folder), None)
        if plain.verdict.status is not Status.PARITY:
            terminal.show_result(plain)
            terminal.say("No plan is written: a scenario has to be at parity before it can prove one.")
            return plain.verdict.status.exit_code
        seen.append(_Scenario(original, _runs_of(plain)))

    refusals, runs = stages.Refusals(), [run for one in seen for run in one.runs]
    while (found := stages.find(runs, refusals)).plan.groups:
        found.plan.target, found.plan.unordered = seen[0].original.scenario.settings.target, unordered
        if (failed := _first_failure(seen, found.plan)) is None:
            break
        _rule_out(failed, found.plan, refusals)
    if not found.plan.groups:
        terminal.say("Nothing to gain: no two stages that make calls can run side by side.")
        _show_obstacles(found.obstacles or ["no graph has more than one stage that makes calls"])
        if out.exists():
            terminal.say(f"{out} is left as it was, and is not proved by these scenarios.")
        return 0
    storage.write_files({out: overlap.dumps(found.plan)})
    _show(found, seen)
    terminal.say_under("wrote", f"{out}; read the calls that it reorders, then use port(graph, overlap=...)")
    return 0


def _refuse_to_replace(out: Path) -> None:
    if out.is_dir() or (out.exists() and not overlap.is_a_plan(storage.read_text(out))):
        raise BadInput(f"{out}: exists, and is not an overlap plan; give another --out")


def _of_one_target(folders: list[Path]) -> list[Path]:
    targets = sorted({scenarios.load(folder).settings.target for folder in folders})
    if len(targets) > 1:
        raise BadInput(f"a plan is for one graph, so name the scenarios of one of {text.some(targets)}")
    return folders


def _runs_of(plain: CheckResult) -> list[SeenRun]:
    assert plain.original and plain.candidate
    job, outcome = plain.original.baseline or plain.candidate
    try:
        accesses = task_accesses_of(job, outcome.trace)
    except BadInput as error:
        raise BadInput(f"{plain.folder}: what its nodes read cannot be seen: {error}") from error
    recording = plain.original.recording
    return seen_runs(outcome.trace, accesses, recording.calls, recording.databases)


def _first_failure(seen: list[_Scenario], plan: Plan) -> str | None:
    """Unlike `check`, a proof allows no call of a stage whose turn never comes."""
    with scratch_folder() as scratch:
        storage.write_files({(file := Path(scratch, "overlap.toml")): overlap.dumps(plan)})
        for one in seen:
            result = check_overlapped(one.original, file)
            for entry, problem in result.candidate.outcome.overlap.discarded if result.candidate else ():
                return f"the stage '{entry}': {problem}"
            if finding := result.verdict.finding:
                node = f"at '{finding.place.node}', " if finding.place and finding.place.node else ""
                return (
                    node + finding.summary.rpartition("does not fit the graph: ")[2].partition(". Run `")[0]
                )
    return None


def _rule_out(failure: str, plan: Plan, refusals: stages.Refusals) -> None:
    """The stage that the failure names, or else the last. Each call leaves fewer plans."""
    every = [(position, stage) for group in plan.groups for position, stage in enumerate(group.stages)]
    named = [
        (failure.index(f"'{node}"), position, stage, node)
        for position, stage in every
        for node in stage.nodes
        if f"'{node}'" in failure or f"'{node} >" in failure
    ]
    _, position, stage, node = min(named, key=lambda one: one[0], default=(0, *every[-1], ""))
    if position and "not certain to run" not in failure and "waits for other nodes" not in failure:
        refusals.as_an_entry[stage.nodes[0]] = failure.removeprefix(f"the stage '{stage.nodes[0]}': ")
    else:
        refusals.in_any_group[node] = failure


def _show(found: stages.Found, seen: list[_Scenario]) -> None:
    for group in found.plan.groups:
        terminal.say_under("overlap", ", ".join(stage.nodes[0] for stage in group.stages), "bold green")
        for stage in group.stages:
            terminal.say(f"  {stage.nodes[0]}: {', '.join(stage.calls)}")
    for one in seen:
        saving = _saving(one, found.plan)
        terminal.say_under("proved", f"{one.original.scenario.folder}: {saving}", "bold green")
    if found.obstacles:
        terminal.say("The rest stays in order:")
        _show_obstacles(found.obstacles)


def _saving(one: _Scenario, plan: Plan) -> str:
    recording = one.original.recording
    if not (recording.origin.note or "").lower().startswith("scripted"):
        times = project(one.runs, recording.calls, plan)
        before, after, unit = times.seconds, times.critical_seconds, text.duration
        what = "of recorded wait"
    else:  # its waits mean nothing, so each model call counts as one
        before, after = _model_calls_in_sequence(one, plan)
        unit, what = "{:.0f}".format, "model calls in sequence"
    ratio = f", {before / after:.2f} times as fast" if after and before > after else ""
    return f"{unit(after)} instead of {unit(before)} {what}{ratio}"


def _model_calls_in_sequence(one: _Scenario, plan: Plan) -> tuple[float, float]:
    def counted(work: Work) -> Work:
        calls = [dataclasses.replace(call, seconds=float(call.kind == "model")) for call in work.calls]
        return dataclasses.replace(work, calls=calls, seconds=waits.waited(calls))

    runs = [SeenRun(run, [list(map(counted, step)) for step in steps]) for run, steps in one.runs]
    times = project(runs, [], plan)
    return times.seconds, times.critical_seconds


def _show_obstacles(obstacles: list[str]) -> None:
    for obstacle in obstacles[:_OBSTACLES_SHOWN]:
        terminal.say(f"  {obstacle}")
    if more := obstacles[_OBSTACLES_SHOWN:]:
        terminal.say(f"  and {len(more)} more")
    if any("under `unordered`" in obstacle for obstacle in obstacles):
        terminal.say("  To list a variable there, run this command with --unordered NAME.")
