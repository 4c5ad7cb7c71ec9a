"""The figures of one run, as the Markdown tables in docs/performance.md."""

import os
import platform
from dataclasses import dataclass
from importlib import metadata

from benchmarks.engine.figures import Figures


@dataclass(frozen=True)
class PerStep:
    """Seconds."""

    median: float
    lower_quartile: float
    upper_quartile: float


class Results:
    def __init__(self) -> None:
        self.engine = Figures()
        # The long conversation:
        self.deepdiff: float | None = None  # seconds, for all steps
        self.checks: dict[tuple[str, str], float] = {}  # seconds, by app and what was timed
        self.megabytes: dict[str, float] = {}  # of each app's scenario
        self.commands: dict[str, PerStep] = {}  # seconds for the whole of each
        self.waits: dict[str, float] = {}  # seconds until a consumer has something; the whole answer is first

    def tables(self) -> dict[str, list[str]]:
        """Those that this run has figures for, by their names in the manual."""
        return (
            {name: [_setting("langgraph", "agno"), "", *rows] for name, rows in self.engine.tables().items()}
            | ({"long conversation": self._conversation(self.deepdiff)} if self.deepdiff else {})
            | ({"commands": self._commands()} if self.commands else {})
            | ({"first chunk": self._first_chunk()} if self.waits else {})
        )

    def _commands(self) -> list[str]:
        return [
            _setting("langgraph", "langchain-openai"),
            "",
            "| Command | Seconds | Middle half |",
            "|---|---|---|",
            *(
                f"| {command} | {took.median:.2f} | {took.lower_quartile:.2f} to {took.upper_quartile:.2f} |"
                for command, took in self.commands.items()
            ),
        ]

    def _first_chunk(self) -> list[str]:
        whole = next(iter(self.waits.values()))
        return [
            _setting("langgraph"),
            "",
            "| Waiting for | ms | The whole answer's wait over this |",
            "|---|---|---|",
            *(f"| {name} | {wait * 1e3:.1f} | {whole / wait:.1f} |" for name, wait in self.waits.items()),
        ]

    def _conversation(self, deepdiff: float) -> list[str]:
        return [
            _setting("langgraph", "deepdiff"),
            "",
            "| App | Files, MB | Timed | Seconds | DeepDiff's time over this |",
            "|---|---|---|---|---|",
            f"| | | DeepDiff on each state, from the sample | {deepdiff:.0f} | 1 |",
            *(
                f"| {app} | {f'{self.megabytes[app]:.1f}' if app in self.megabytes else ''} "
                f"| {timed} | {seconds:.2f} | {deepdiff / seconds:.0f} |"
                for (app, timed), seconds in self.checks.items()
            ),
        ]


def _setting(*packages: str) -> str:
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in packages)
    return (
        f"Python {platform.python_version()} and {versions}, "
        f"on {platform.system()} {platform.machine()} with {os.cpu_count()} cores."
    )
