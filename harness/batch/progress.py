"""How far the work on many scenarios has come: a bar on a terminal, and plain lines in a log."""

from __future__ import annotations

import os
import sys
from collections.abc import Iterable
from typing import Self

from rich import progress
from rich.console import Console

from harness.report import terminal

_SCENARIOS_A_LINE = 100


class Progress:
    """Prints verdicts above a bar that counts the scenarios."""

    def __init__(self, total: int, verb: str = "checked") -> None:
        self._total, self._done, self._verb = total, 0, verb
        self._console = Console(soft_wrap=True)
        # Rich takes FORCE_COLOR for a terminal, and some CI systems provide a real one.
        self._has_bar = sys.stdout.isatty() and self._console.is_interactive and not os.environ.get("CI")
        self._bar = progress.Progress(
            progress.BarColumn(),
            progress.MofNCompleteColumn(),
            progress.TimeRemainingColumn(),
            console=self._console,
            auto_refresh=False,  # its thread would run beside a measurement
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._task = self._bar.add_task("", total=total)

    def __enter__(self) -> Self:
        if self._has_bar:
            self._bar.start()
        return self

    def __exit__(self, *exception: object) -> None:
        if self._has_bar:
            self._bar.stop()

    def show(self, lines: Iterable[terminal.Line]) -> None:
        for line in lines:
            terminal.show(line, self._console)

    def advance(self) -> None:
        self._done += 1
        if self._has_bar:
            self._bar.update(self._task, completed=self._done, refresh=True)
        elif self._done % _SCENARIOS_A_LINE == 0 and self._done < self._total:
            terminal.say(f"{self._done} of {self._total} scenarios {self._verb}", to_stderr=True)
