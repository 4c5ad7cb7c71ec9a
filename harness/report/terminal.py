"""Results as lines for a terminal or a CI log."""

from __future__ import annotations

import contextlib
import os
import re
import shlex
from collections import Counter
from collections.abc import Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from rich.console import Console
from rich.text import Text

from harness.check.coverage import Coverage
from harness.check.verdict import Status, Verdict, worst
from harness.formats.port import Candidate
from harness.formats.scenario import SETTINGS_FILE
from harness.formats.trace import LANGGRAPH, Place
from harness.formats.workflow_trace import EXPORTED, helper_steps, is_hand_written
from harness.report.text import engines, printable

if TYPE_CHECKING:
    from harness.check.scenario import CheckResult

_STYLES = {Status.PARITY: "bold green", Status.STALE: "bold yellow", Status.OVER_BUDGET: "bold yellow"}
_LABEL_WIDTH = 10


class Line(NamedTuple):
    text: str
    label: str
    style: str  # the label's

    @property
    def safe_text(self) -> str:
        """Without control characters. What follows a line break in a remark cannot pass for a verdict."""
        is_remark = self.label or self.text.startswith(" ")
        return printable(re.sub(r"\n(?=\S)", "\n    ", self.text) if is_remark else self.text)


_collected: ContextVar[list[Line] | None] = ContextVar("collected_lines", default=None)


def say(text: str, label: str = "", style: str = "bold red", *, to_stderr: bool = False) -> None:
    line, lines = Line(text, label, style), _collected.get()
    if lines is None or to_stderr:
        show(line, Console(soft_wrap=True, stderr=to_stderr))
    else:
        lines.append(line)


def show(line: Line, console: Console) -> None:
    """Users' text is shown as it is: no markup and no wrapping."""
    console.print(Text.assemble((line.label, line.style), encodable(line.safe_text, console)))


def encodable(text: str, console: Console) -> str:
    """The encoding of a pipe on Windows lacks most characters."""
    return text.encode(console.encoding, "backslashreplace").decode(console.encoding)


@contextlib.contextmanager
def collected() -> Iterator[list[Line]]:
    """Keep what is said, to be shown later or by another process."""
    lines: list[Line] = []
    token = _collected.set(lines)
    try:
        yield lines
    finally:
        _collected.reset(token)


def as_text(lines: list[Line]) -> str:
    return "\n".join(line.label + line.safe_text for line in lines)


def one_line(message: str) -> str:
    return " ".join(line.strip() for line in message.splitlines())


def as_typed(path: Path) -> Path:
    return path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path


def say_under(label: str, text: str, style: str = "bold") -> None:
    say(text, f"{label:<{_LABEL_WIDTH}} ", style)


def show_result(result: CheckResult, *, is_rehearsal: bool = False) -> None:
    """In a rehearsal, a divergence comes from edits that are not on disk, and no renewal would clear it."""
    verdict, changed = result.verdict, result.changed_versions
    detail = _extent(verdict, is_explored=bool(result.explored)) if verdict.status is Status.PARITY else ""
    port = f" as {result.candidate_target}" if isinstance(verdict.port, Candidate) else ""
    say_under(verdict.status, f"{result.folder}{port}{detail}", _STYLES.get(verdict.status, "bold red"))
    for change in result.explored.changes if result.explored and verdict.finding else ():
        say(f"  with: {change}")
    show_finding(verdict)
    show_noise(verdict, result.folder, "If the app has not changed, this is its own noise.")
    is_own_change = result.is_against_recorded and result.candidate_target is None and not is_rehearsal
    if verdict.status is Status.STALE or (is_own_change and verdict.status is Status.DIVERGED):
        say(f"  If you meant to change the app, run: {_command_to_renew(result)}")
    for remark in verdict.remarks:
        say(f"  {remark}")
    for use in verdict.rules:
        say(f"  rule ({use.rule}): {use.effect}")
    if changed and (result.is_against_recorded or verdict.status is Status.STALE):
        say(f"  changed since the recording: {', '.join(changed)}")
    elif result.is_against_recorded:
        say("  no package version has changed since the recording")
    if cause := result.original and result.original.no_baseline:
        say(f"  {cause}, so the recorded trace stands in for a baseline")
    for missed in result.budgets_missed:
        say(f"  {missed}")


def _command_to_renew(result: CheckResult) -> str:
    if not result.explored:
        return shlex.join(["agno-port", "renew", str(result.folder)])
    recorded = os.path.normpath(result.folder / result.explored.recording)
    is_given = result.candidate_target and not isinstance(result.verdict.port, Candidate)
    port = ["--candidate", str(result.candidate_target)] if is_given else []
    return shlex.join(["agno-port", "explore", recorded, "--out", str(result.folder.parent), *port])


def show_summary(
    statuses: list[Status],
    coverage: list[Coverage],
    borrowed: list[str],
    budgets_missed: list[tuple[str, str]],
) -> None:
    say("")
    show_coverage(coverage)
    if borrowed:
        say_under("borrowed", ", ".join(borrowed))
    for folder, missed in budgets_missed:
        say_under("budget", f"{folder}: {missed}", _STYLES[Status.OVER_BUDGET])
    counts = Counter(statuses)
    tally = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    say(f"{tally}; exit {worst(counts).exit_code}")


def show_coverage(coverage: list[Coverage], never: str = "never taken") -> None:
    for one in coverage:
        say_under("coverage", f"{one.graph}: {one}")
        for label, names in (
            ("only explored", one.edges_only_explored),
            ("never run", one.nodes_not_run),
            (never, one.edges_not_taken),
            ("targets not listed, so only those taken count", one.open_routers),
            ("excluded", one.excluded),
        ):
            if names:
                say(f"  {label}: {', '.join(names)}")


def _extent(verdict: Verdict, *, is_explored: bool) -> str:
    assert verdict.reference is not None and verdict.candidate is not None
    reference = verdict.reference.trace
    steps = [step for _, run in reference.all_runs() for step in run.steps]
    remarks = [f"{len(steps)} steps", f"{sum(len(step.tasks) for step in steps)} tasks"]
    if is_explored:
        remarks.insert(0, "explored")
    if reference.error:
        remarks.append(f"both end in {reference.error['raises']}")
    if verdict.reference.baseline is None:
        is_langgraphs = reference.engines() <= {LANGGRAPH}
        on = engines(sorted(reference.engines()))
        remarks.append(
            "against the recorded trace" if is_langgraphs else f"against the trace recorded on {on}"
        )
    if not reference.runs:
        remarks.append("no graph ran, so only calls, outputs and the result are compared")
    if verdict.port.compare == "writes":
        remarks.append("by writes and final state only")
    if is_hand_written(verdict.candidate) and not is_hand_written(reference):
        remarks.append("on Agno, by session_state")
        if helpers := helper_steps(reference, verdict.candidate, verdict.port):
            remarks.append(f"steps of its own: {', '.join(helpers)}")
    if EXPORTED in verdict.candidate.engines():
        remarks.append("on Agno, with agno_port's scheduler")
    if left_out := verdict.port.unmatched + verdict.port.added:
        remarks.append(f"not compared: {', '.join(left_out)}")
    if any(run.defaults for _, run in verdict.candidate.all_runs()):
        remarks.append("defaults stand for unwritten keys")
    on_langgraph = "  the candidate ran on LangGraph" if LANGGRAPH in verdict.candidate.engines() else ""
    return f"  ({', '.join(remarks)}){on_langgraph}"


def where(place: Place | None) -> str:
    if place is None or not place.node:
        return ""
    return f"node {place.node}: " if place.step is None else f"step {place.step}, node {place.node}: "


def show_finding(verdict: Verdict) -> None:
    finding = verdict.finding
    if finding is None:
        return
    say(f"  {where(finding.place)}{finding.summary}")
    if finding.path is not None:
        for label, value in zip(
            ("path", *verdict.sides), (finding.path, finding.expected, finding.actual), strict=True
        ):
            say(f"    {label + ':':<11}{value}")
    for line in finding.details:
        say(f"      {line}")


def show_noise(verdict: Verdict, folder: Path, opening: str) -> None:
    if verdict.noise is None or not verdict.noise.rules:
        return
    if not verdict.noise.covers_all:
        opening = (
            "Part of this looks like the app's own noise; the rest does not, and no rule is proposed for it."
        )
    say(f"  {opening} To accept the noise, add to {folder / SETTINGS_FILE}:")
    for rule in verdict.noise.rules:
        say("\n".join(["", *(f"    {line}" for line in ("[[rules]]", *rule.lines()))]))
