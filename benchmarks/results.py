"""The figures of one run, as the Markdown table in docs/performance.md."""

import os
import platform
from dataclasses import dataclass
from importlib import metadata

REFERENCE = "LangGraph"


@dataclass(frozen=True)
class PerStep:
    """Seconds."""

    median: float
    lower_quartile: float
    upper_quartile: float


class Results:
    def __init__(self) -> None:
        self.figures: dict[tuple[str, str], PerStep] = {}  # by work and engine

    def ratio(self, work: str, engine: str) -> float | None:
        """None unless both were measured in this run."""
        reference, own = self.figures.get((work, REFERENCE)), self.figures.get((work, engine))
        return reference.median / own.median if reference and own else None

    def markdown(self) -> list[str]:
        lines = [
            f"Python {platform.python_version()} and langgraph {metadata.version('langgraph')}, "
            f"on {platform.system()} {platform.machine()} with {os.cpu_count()} cores.",
            "",
            "| Work | Engine | µs a step | Middle half | LangGraph's cost over this |",
            "|---|---|---|---|---|",
        ]
        for (work, engine), step in self.figures.items():
            ratio = self.ratio(work, engine)
            lines.append(
                f"| {work} | {engine} | {step.median * 1e6:.2f} "
                f"| {step.lower_quartile * 1e6:.2f} to {step.upper_quartile * 1e6:.2f} "
                f"| {'' if ratio is None else f'{ratio:.1f}'} |"
            )
        return lines
