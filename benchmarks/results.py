"""The figures of one run, as the Markdown tables in reports/benchmarks.md."""

from dataclasses import dataclass

from benchmarks import manual
from benchmarks.engine.figures import Figures
from benchmarks.serving import figures as serving


@dataclass(frozen=True)
class Spread:
    """Seconds."""

    median: float
    lower_quartile: float
    upper_quartile: float


class Results:
    def __init__(self) -> None:
        self.engine = Figures()
        self.serving: serving.Measured = {}
        self.deepdiff: float | None = None  # seconds, for all steps of the long conversation
        self.checks: dict[tuple[str, str], float] = {}  # seconds, by app and what was timed
        self.megabytes: dict[str, float] = {}  # of each app's scenario
        self.commands: dict[str, Spread] = {}  # seconds for the whole of each
        self.waits: dict[str, float] = {}  # seconds until a consumer has something; the whole answer is first

    def tables(self) -> dict[str, str]:
        """Those that this run has figures for, by their names in that file."""
        tables = {name: _under_setting(table, "agno") for name, table in self.engine.tables().items()}
        tables |= {name: _under_setting(table) for name, table in serving.tables(self.serving).items()}
        if self.deepdiff:
            tables["long conversation"] = _under_setting(self._conversation(self.deepdiff), "deepdiff")
        if self.commands:
            tables["commands"] = _under_setting(self._commands(), "langchain-openai")
        if self.waits:
            tables["first chunk"] = _under_setting(self._first_chunk())
        return tables

    def _commands(self) -> str:
        rows = [
            (command, f"{took.median:.2f}", f"{took.lower_quartile:.2f} to {took.upper_quartile:.2f}")
            for command, took in self.commands.items()
        ]
        return manual.table(("Command", "Seconds", "Middle half"), rows)

    def _first_chunk(self) -> str:
        whole = next(iter(self.waits.values()))
        rows = [(name, f"{wait * 1e3:.1f}", f"{whole / wait:.1f}") for name, wait in self.waits.items()]
        return manual.table(("Waiting for", "ms", "The whole answer's wait over this"), rows)

    def _conversation(self, deepdiff: float) -> str:
        rows = [("", "", "DeepDiff on each state, from the sample", f"{deepdiff:.0f}", "1")]
        for (app, timed), seconds in self.checks.items():
            size = f"{self.megabytes[app]:.1f}" if app in self.megabytes else ""
            rows.append((app, size, timed, f"{seconds:.2f}", f"{deepdiff / seconds:.0f}"))
        return manual.table(("App", "Files, MB", "Timed", "Seconds", "DeepDiff's time over this"), rows)


def _under_setting(table: str, *packages: str) -> str:
    return f"{manual.setting('langgraph', *packages)}.\n\n{table}"
