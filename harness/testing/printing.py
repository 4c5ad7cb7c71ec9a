"""A verdict in the words of `check`, as text."""

from __future__ import annotations

from harness.check.verdict import Verdict
from harness.report import terminal


def printed(verdict: Verdict, *, expects_baseline: bool = False) -> str:
    with terminal.collected() as lines:
        terminal.show_verdict(verdict, expects_baseline=expects_baseline)
        for missed in verdict.budgets_missed:
            terminal.say(f"  {missed}")
    return "\n".join(line.label + line.safe_text for line in lines)
