"""Verdicts made in this process, by the real comparison, from traces written out by hand."""

import dataclasses
from pathlib import Path

from harness.check.coverage import CoverageCounter
from harness.check.scenario import CheckResult, Original, Replay
from harness.check.verdict import JudgeOptions, Role, Verdict, judge
from harness.formats import scenario
from harness.formats.outcome import Outcome
from harness.formats.recording import Call, Environment, Origin, Recording
from harness.formats.trace import AGNO_PORT, END, LANGGRAPH, Place, Run, Step, Task, Trace
from harness.measure.figures import Figures, Latency
from harness.report import build
from harness.runner.job import Job
from harness.versions import installed_versions


def run_of(*steps, engine=LANGGRAPH):
    """Each step is a string of one-letter node names, or a list. The graph also has a node `z`."""
    numbered = enumerate([["__start__"], *steps])
    done = [
        Step(n, [Task(node, {}, writes={"by": node}) for node in step], {"step": n}) for n, step in numbered
    ]
    for step, following in zip(done, [*steps, [END]], strict=True):
        for task in step.tasks:
            task.next = list(following)
    edges = sorted({(task.node, target) for step in done for task in step.tasks for target in task.next})
    edges += [("__start__", "z"), ("z", END)]
    return Run("graph", engine, [*sorted(set().union(*steps)), "z"], {}, done, edges=list(map(list, edges)))


def pair(*steps):
    return run_of(*steps), run_of(*steps, engine=AGNO_PORT)


def result_of(baseline, candidate, problems=(), returned=None):
    """Of a check of the folder `case`, whose two sides made these runs."""
    calls = [Call("model", "small", Place([0, 1, 0, 0], 1, "a"), {}, seconds) for seconds in (0.5, 0.25)]
    origin = Origin("2026-01-02T03:04:05+00:00", installed_versions(), ["Chat small"], "Scripted: by a test")
    job, recorded = Job(mode="replay", folder="case", settings=""), Trace("id", [baseline])
    original = Original(
        scenario.parse(Path("case"), 'version = 1\ntarget = "app:graph"\nroot = ".."'),
        Recording("id", origin, Environment(), calls),
        recorded,
        Replay(job, Outcome(recorded)),
    )
    run = Outcome(Trace("id", [candidate], returned), problems=list(problems))
    verdict = judge(original.reference, run, JudgeOptions(Role.PORT))
    return CheckResult(Path("case"), verdict, original, None, Replay(job, run))


def result_without_runs(folder, status, finding=None):
    return CheckResult(Path(folder), Verdict(status, finding))


def with_verdict(result, **changes):
    return dataclasses.replace(result, verdict=dataclasses.replace(result.verdict, **changes))


def coverage_of(results):
    counter = CoverageCounter()
    for result in results:
        counter.add(result.folder.as_posix(), result.coverage)
    return counter.coverage()


def figures(median, peak=1024, **changes):
    latency = Latency(median, median * 0.9, median * 1.1, 20)
    usual = {"timed": "graph run", "call_seconds": 10.0, "imported_bytes": 2**26}
    return Figures(latency=latency, peak_bytes=peak, **usual | changes)


def report_of(*verdicts, measurement=None):
    return build.report([build.scenario_result(verdict, measurement) for verdict in verdicts], None)


def whole_report_of(*verdicts):
    """With timelines and coverage."""
    results = [build.scenario_result(verdict, with_timeline=True) for verdict in verdicts]
    return build.report(results, None, coverage_of(verdicts))


def many_scenarios(count, passing, failing):
    """Copies of two verdicts. Only the last three fail."""
    report = whole_report_of(passing, failing)
    report.scenarios = [
        dataclasses.replace(report.scenarios[number >= count - 3], path=f"scenarios/{number:04}")
        for number in range(count)
    ]
    return report
