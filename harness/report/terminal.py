"""Results as lines for a terminal or a CI log."""

from __future__ import annotations

import contextlib
import json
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
from harness.report.text import printable
from harness.versions import has_langgraph

if TYPE_CHECKING:
    from harness.check.record import Recorded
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
_SUSPECTS_SHOWN = 5


def say(text: str, label: str = "", style: str = "bold red", *, to_stderr: bool = False) -> None:
    line, lines = Line(text, label, style), _collected.get()
    if lines is None or to_stderr:
        show(line, Console(soft_wrap=True, stderr=to_stderr))
    else:
        lines.append(line)


def show(line: Line, console: Console) -> None:
    """Users' text is shown as it is: no markup and no wrapping."""
    encoding = console.encoding  # that of a pipe on Windows lacks most characters
    safe = line.safe_text.encode(encoding, "backslashreplace").decode(encoding)
    console.print(Text.assemble((line.label, line.style), safe))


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


def show_result(result: CheckResult, *, expects_baseline: bool = False) -> None:
    verdict, changed = result.verdict, result.changed_versions
    detail = _extent(verdict) if verdict.status is Status.PARITY else ""
    port = f" as {result.candidate_target}" if isinstance(verdict.port, Candidate) else ""
    say_under(verdict.status, f"{result.folder}{port}{detail}", _STYLES.get(verdict.status, "bold red"))
    show_finding(verdict)
    _show_noise(verdict, result.folder, "If the app has not changed, this is its own noise.")
    for remark in verdict.remarks:
        say(f"  {remark}")
    for use in verdict.rules:
        say(f"  rule ({use.rule}): {use.effect}")
    if changed and (result.is_against_recorded or verdict.status is Status.STALE):
        say(f"  changed since the recording: {', '.join(changed)}")
    elif result.is_against_recorded:
        say("  no package version has changed since the recording")
    if result.is_against_recorded and expects_baseline:
        cause = "the app no longer runs on LangGraph" if has_langgraph() else "LangGraph is not installed"
        say(f"  {cause}, so the recorded trace stands in for a baseline")
    for missed in result.budgets_missed:
        say(f"  {missed}")


def show_summary(
    statuses: list[Status],
    coverage: list[Coverage],
    borrowed: list[str],
    budgets_missed: list[tuple[str, str]],
) -> None:
    say("")
    for one in coverage:
        say_under("coverage", f"{one.graph}: {one}")
        for label, names in (
            ("never run", one.nodes_not_run),
            ("never taken", one.edges_not_taken),
            ("targets not listed, so only those taken count", one.open_routers),
        ):
            if names:
                say(f"  {label}: {', '.join(names)}")
    if borrowed:
        say_under("borrowed", ", ".join(borrowed))
    for folder, missed in budgets_missed:
        say_under("budget", f"{folder}: {missed}", _STYLES[Status.OVER_BUDGET])
    counts = Counter(statuses)
    tally = ", ".join(f"{counts[status]} {status}" for status in Status if counts[status])
    say(f"{tally}; exit {worst(counts).exit_code}")


def show_recorded(result: Recorded) -> None:
    original, folder = result.original, result.original.scenario.folder
    calls = Counter(call.kind for call in original.recording.calls)
    steps = sum(len(run.steps) for _, run in original.recorded.all_runs())
    counts = ", ".join(f"{count} {kind}" for kind, count in calls.items()) or "none"
    say_under(
        "recorded",
        f"{folder}  ({steps} steps; calls: {counts})",
        "bold yellow" if result.failure else "bold green",
    )
    if result.failure:
        say(f"  The run ended in {result.failure.splitlines()[0]}")
    if unstored := original.recording.environment.not_stored:
        say(f"  It read {', '.join(unstored)}, not stored. If a replay needs that, set it under [env].")
    if original.fault:
        say_under("warning", "it does not replay as recorded, so `check` will call it stale:", "bold yellow")
        show_finding(original.fault)
    if result.serial_config:
        config = shlex.quote(json.dumps(result.serial_config, ensure_ascii=False))
        say("  Parallel nodes may race for a cache or a shared value. To run them one at a time:")
        say(f"    agno-port record {shlex.quote(str(folder))} --config {config}")
    for summary in dict.fromkeys(
        f"{_where(problem.place)}{problem.summary}" for problem in result.uncaptured
    ):
        say_under("uncaptured", summary, "bold yellow")
    if result.captures_needed:
        options = " ".join(f"--capture {name}" for name in result.captures_needed)
        say(f"  To record that too: agno-port record {shlex.quote(str(folder))} {options}")
    removed, suspects = result.secrets.removed, result.secrets.suspects
    say(f"  Removed {removed} secret{'s' * (removed != 1)}.")
    for suspect in suspects[:_SUSPECTS_SHOWN]:
        say_under("warning", f"{suspect.file} may hold a secret at {suspect.place}", "bold yellow")
    if len(suspects) > _SUSPECTS_SHOWN:
        say(f"  It may hold {len(suspects) - _SUSPECTS_SHOWN} more.")
    if suspects:
        patterns = ", ".join(dict.fromkeys(f"'{suspect.pattern}'" for suspect in suspects))
        say("  If so, add this to scenario.toml and record again before you commit:")
        say(f"    secrets = [{patterns}]")
    if original.fault:  # last, so that all from the first rule on can be pasted
        _show_noise(original.fault, folder, "This is the app's own noise.")


def _extent(verdict: Verdict) -> str:
    assert verdict.reference is not None and verdict.candidate is not None
    reference = verdict.reference.trace
    steps = [step for _, run in reference.all_runs() for step in run.steps]
    remarks = [f"{len(steps)} steps", f"{sum(len(step.tasks) for step in steps)} tasks"]
    if reference.error:
        remarks.append(f"both end in {reference.error['raises']}")
    if verdict.reference.baseline is None:
        remarks.append("against the recorded trace")
    if verdict.port.compare == "writes":
        remarks.append("by writes and final state only")
    if is_hand_written(verdict.candidate):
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


def _where(place: Place | None) -> str:
    if place is None or not place.node:
        return ""
    return f"node {place.node}: " if place.step is None else f"step {place.step}, node {place.node}: "


def show_finding(verdict: Verdict) -> None:
    finding = verdict.finding
    if finding is None:
        return
    say(f"  {_where(finding.place)}{finding.summary}")
    if finding.path is not None:
        for label, value in zip(
            ("path", *verdict.sides), (finding.path, finding.expected, finding.actual), strict=True
        ):
            say(f"    {label + ':':<11}{value}")
    for line in finding.details:
        say(f"      {line}")


def _show_noise(verdict: Verdict, folder: Path, opening: str) -> None:
    if verdict.noise is None or not verdict.noise.rules:
        return
    if not verdict.noise.covers_all:
        opening = (
            "Part of this looks like the app's own noise; the rest does not, and no rule is proposed for it."
        )
    say(f"  {opening} To accept the noise, add to {folder / SETTINGS_FILE}:")
    for rule in verdict.noise.rules:
        say("\n".join(["", *(f"    {line}" for line in ("[[rules]]", *rule.lines()))]))
