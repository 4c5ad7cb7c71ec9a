"""Verdicts made in this process, by the real comparison, from traces written out by hand."""

import dataclasses
from pathlib import Path

from harness.check.coverage import coverage_of
from harness.check.verdict import Status, Verdict
from harness.compare.findings import first_finding
from harness.formats.outcome import Outcome
from harness.formats.recording import Call, Environment, Origin, Recording
from harness.formats.trace import AGNO_PORT, END, LANGGRAPH, Place, Run, Step, Task, Trace
from harness.measure.figures import Figures, Latency
from harness.report import build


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


def verdict_of(baseline, candidate, problems=()):
    traces = Trace("take", [baseline]), Trace("take", [candidate])
    finding = first_finding(traces[0], Outcome(traces[1], problems=list(problems)))
    calls = [Call("model", "small", Place([0, 1, 0, 0], 1, "a"), {}, seconds) for seconds in (0.5, 0.25)]
    origin = Origin(
        "2026-01-02T03:04:05+00:00", {"langgraph": "1.0.0"}, ["Chat small"], "Scripted: by a test"
    )
    recording = Recording("take", origin, Environment(), calls)
    status = Status.DIVERGED if finding else Status.PARITY
    return Verdict(Path("case"), status, finding, recording, *traces, reference=traces[0])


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
