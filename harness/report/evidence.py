"""What a team gains and risks by moving, for the renderers."""

from __future__ import annotations

from dataclasses import dataclass, field

from harness.report import costs
from harness.report.blocks import Section
from harness.report.model import Report


@dataclass
class Headlines:
    """Short plain lines for the first screen."""

    gains: list[str] = field(default_factory=list)
    risks: list[str] = field(default_factory=list)  # one for each kind, gravest first


def headlines(report: Report) -> Headlines:
    return Headlines()


def sections(report: Report) -> list[Section]:
    """Risks, time and memory, `costs.sections` included. A section may have no rows."""
    return costs.sections(report.scenarios)


def flame_graphs(report: Report) -> dict[str, str]:
    """The pages to write beside index.html, by file name. A `Cell` of kind "code" names each."""
    return {}
