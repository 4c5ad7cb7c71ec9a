"""Verdicts made in this process, by the real comparison, from traces written out by hand."""

from pathlib import Path

from harness.bench.figures import Figures, Latency
from harness.engines.job import Outcome
from harness.findings import first_finding
from harness.replay.recording import Call, Environment, Origin, Recording
from harness.report import build
from harness.trace import AGNO_PORT, LANGGRAPH, Place, Run, Step, Task, Trace
from harness.verdict import Status, Verdict


def run_of(*steps, engine=LANGGRAPH):
    """Each step is a string of one-letter node names. The graph also has a node `z`."""
    numbered = enumerate([["__start__"], *steps])
    done = [
        Step(n, [Task(node, {}, writes={"by": node}) for node in step], {"step": n}) for n, step in numbered
    ]
    return Run("graph", engine, [*sorted(set("".join(steps))), "z"], {}, done)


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
    return Verdict(Path("case"), Status.DIVERGED if finding else Status.PARITY, finding, recording, *traces)


def figures(median, peak=1024, **changes):
    latency = Latency(median, median * 0.9, median * 1.1, 20)
    usual = {"timed": "graph run", "call_seconds": 10.0, "imported_bytes": 2**26}
    return Figures(latency=latency, peak_bytes=peak, **usual | changes)


def report_of(*verdicts, measurement=None):
    return build.report([build.scenario_result(verdict, measurement) for verdict in verdicts], None)
