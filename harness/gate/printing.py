"""A verdict in the words of `check`, as text."""

from __future__ import annotations

import contextlib
import io

from rich.text import Text

from harness import terminal
from harness.verdict import Verdict


def printed(verdict: Verdict) -> str:
    with contextlib.redirect_stdout(io.StringIO()) as output:
        terminal.show_verdict(verdict)
        for missed in verdict.budgets_missed:
            terminal.say(f"  {missed}")
    return Text.from_ansi(output.getvalue()).plain.rstrip("\n")  # FORCE_COLOR would reach JUnit files
