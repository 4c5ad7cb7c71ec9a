"""Results as lines for a terminal or a CI log."""

from __future__ import annotations

import re
from collections import Counter
from typing import TYPE_CHECKING

from rich.console import Console
from rich.text import Text

from harness.trace import LANGGRAPH
from harness.verdict import Status, Verdict, overall

if TYPE_CHECKING:
    from harness.record import Recorded

_STYLES = {Status.PARITY: "bold green", Status.STALE: "bold yellow"}
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def say(text: str, label: str = "", style: str = "bold red", *, to_stderr: bool = False) -> None:
    """Users' text is shown as it is: no markup, no wrapping, and no control characters."""
    safe = _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)
    Console(soft_wrap=True, stderr=to_stderr).print(Text.assemble((label, style), safe))


def show_verdict(verdict: Verdict) -> None:
    detail = ""
    if verdict.status is Status.PARITY and verdict.baseline is not None:
        steps = [step for _, run in verdict.baseline.all_runs() for step in run.steps]
        ending = f", both end in {verdict.baseline.error['raises']}" if verdict.baseline.error else ""
        detail = f"  ({len(steps)} steps, {sum(len(step.tasks) for step in steps)} tasks{ending})"
        if verdict.candidate is not None and LANGGRAPH in verdict.candidate.engines():
            detail += "  the candidate ran on LangGraph"
    say(f"{verdict.folder}{detail}", f"{verdict.status:<11}", _STYLES.get(verdict.status, "bold red"))
    _show_finding(verdict)


def show_summary(verdicts: list[Verdict]) -> None:
    counts = Counter(verdict.status for verdict in verdicts)
    tally = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    say(f"\n{tally}; exit {overall(verdicts).exit_code}")


def show_recorded(result: Recorded) -> None:
    calls = Counter(call.kind for call in result.recording.calls)
    steps = sum(len(run.steps) for _, run in result.trace.all_runs())
    counts = ", ".join(f"{calls[kind]} {kind}" for kind in ("model", "tool", "function"))
    say(f"{result.replay.folder}  ({steps} steps; calls: {counts})", "recorded   ", "bold green")
    if result.failure:
        say(f"  The run ended in {result.failure.splitlines()[0]}")
    if result.replay.finding:
        say("it does not replay as recorded, so `check` will call it stale:", "warning    ", "bold yellow")
        _show_finding(result.replay)


def _show_finding(verdict: Verdict) -> None:
    finding = verdict.finding
    if finding is None:
        return
    place = finding.place
    where = f"step {place.step}, node {place.node}: " if place and place.node else ""
    say(f"  {where}{finding.summary}")
    if finding.path is not None:
        for label, value in zip(
            ("path", *verdict.sides), (finding.path, finding.expected, finding.actual), strict=True
        ):
            say(f"    {label + ':':<11}{value}")
