"""How far the work on many scenarios has come: a bar on a terminal, and plain lines in a log."""

from __future__ import annotations

import os
import sys
import time
from collections.abc import Callable, Iterable
from typing import Self

from rich import progress
from rich.console import Console
from rich.live import Live
from rich.text import Text

from harness.report import terminal

_SCENARIOS_A_LINE = 100
_SECONDS_ON_A_TERMINAL, _SECONDS_IN_A_LOG = 0.2, 10


class _Display:
    """Something that stays below the lines that are printed, if a person is watching."""

    _live: Live

    def __init__(self) -> None:
        self._console = Console(soft_wrap=True)
        # Rich takes FORCE_COLOR for a terminal, and some CI systems provide a real one.
        self._is_watched = sys.stdout.isatty() and self._console.is_interactive and not os.environ.get("CI")

    def __enter__(self) -> Self:
        if self._is_watched:
            self._live.start(refresh=True)
        return self

    def __exit__(self, *exception: object) -> None:
        if self._is_watched:
            self._live.stop()

    def show(self, lines: Iterable[terminal.Line]) -> None:
        for line in lines:
            terminal.show(line, self._console)


class Progress(_Display):
    """Prints verdicts above a bar that counts the scenarios."""

    def __init__(self, total: int, verb: str = "checked") -> None:
        super().__init__()
        self._total, self._done, self._verb = total, 0, verb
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
        self._live, self._task = self._bar.live, self._bar.add_task("", total=total)

    def advance(self) -> None:
        self._done += 1
        if self._is_watched:
            self._bar.update(self._task, completed=self._done, refresh=True)
        elif self._done % _SCENARIOS_A_LINE == 0 and self._done < self._total:
            terminal.say(f"{self._done} of {self._total} scenarios {self._verb}", to_stderr=True)


class StatusLine(_Display):
    """Says how work of no known length is going: in one line on a terminal, and now and then in a log."""

    def __init__(self) -> None:
        super().__init__()
        self._live, self._said = (
            Live(console=self._console, auto_refresh=False, transient=True),
            time.monotonic(),
        )

    def update(self, text: Callable[[], str]) -> None:
        if time.monotonic() - self._said >= (
            _SECONDS_ON_A_TERMINAL if self._is_watched else _SECONDS_IN_A_LOG
        ):
            self._said = time.monotonic()
            if self._is_watched:
                self._live.update(Text(terminal.Line(text(), "", "").safe_text), refresh=True)
            else:
                terminal.say(text(), to_stderr=True)
