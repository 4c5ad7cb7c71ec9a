"""What the page and the Markdown are put together from: lines, tables and charts, in sections.

All their text is plain. A link is an address within the page, or a path from it.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal, NamedTuple

from harness.report.words import Piece

Tone = Literal["good", "bad", "unsure", "plain"]
# Each has a colour in style.css.
Series = Literal[
    "before", "after", "better", "port",
    "model", "tool", "nodes", "engine", "rest",
    "recorded", "explored", "untested", "failed", "unknown",
]  # fmt: skip


class Line(NamedTuple):
    text: str
    link: str = ""
    tone: Tone = "plain"
    lead: str = ""  # a name before the text, which then takes the link
    names: Sequence[str] = ()  # a list after it, which a short format may cut


@dataclass
class Cell:
    """One entry of a table. Its `kind` tells a renderer how to set it."""

    text: str
    kind: Literal["plain", "code", "status", "figure", "warning"] = "plain"
    detail: str = ""  # a smaller second line
    link: str = ""
    pieces: Sequence[Piece] = ()  # in place of the text: one side of a change


@dataclass
class Table:
    headings: list[str]
    title: str = ""
    is_pairs: bool = False  # each row is a label and its value, and there are no headings
    rows: list[list[Cell]] = field(default_factory=list)

    def add(self, *cells: Cell | str) -> None:
        self.rows.append([Cell(cell) if isinstance(cell, str) else cell for cell in cells])


class Segment(NamedTuple):
    series: Series
    start: float
    end: float
    title: str = ""


@dataclass
class Bar:
    segments: list[Segment]
    value: str = ""
    label: str = ""  # above it, where the legend does not tell what it is
    detail: str = ""  # below it
    spread: tuple[float, float] | None = None

    @classmethod
    def of(cls, series: Series, length: float, value: str = "", label: str = "") -> Bar:
        return cls([Segment(series, 0, length)], value, label)

    @classmethod
    def stacked(cls, parts: Sequence[tuple[Series, float, str]], value: str = "", label: str = "") -> Bar:
        """Each part has a length and a title."""
        segments, end = [], 0.0
        for series, length, title in parts:
            if length > 0:
                segments.append(Segment(series, end, end := end + length, title))
        return cls(segments, value, label)

    @property
    def end(self) -> float:
        return max([0, *(segment.end for segment in self.segments), *(self.spread or ())])


@dataclass
class Group:
    """Bars that are to be compared, and what the comparison says."""

    label: str
    bars: list[Bar]
    note: str = ""
    tone: Tone = "plain"


@dataclass
class Chart:
    """Every chart is made of bars that run from left to right."""

    title: str
    groups: list[Group]
    legend: dict[Series, str] = field(default_factory=dict)
    note: str = ""
    # "third" and "wide" take that much of the page's width. Each group of "shares" has a scale of its own.
    kind: Literal["bars", "third", "wide", "shares", "timeline"] = "bars"
    end: float = 0  # of the scale, if that is to reach beyond the bars

    def scale(self, group: Group) -> float:
        groups = [group] if self.kind == "shares" else self.groups
        return max([self.end, *(bar.end for one in groups for bar in one.bars)]) or 1

    @property
    def shown_legend(self) -> dict[Series, str]:
        drawn = {segment.series for group in self.groups for bar in group.bars for segment in bar.segments}
        return {series: name for series, name in self.legend.items() if series in drawn}


@dataclass
class Section:
    id: str
    title: str
    lines: list[Line] = field(default_factory=list)
    charts: list[Chart] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
    is_folded: bool = False

    def __post_init__(self) -> None:
        self.charts = [chart for chart in self.charts if chart.groups]
        self.tables = [table for table in self.tables if table.rows]

    def __bool__(self) -> bool:
        """Whether it has anything to say."""
        return bool(self.lines or self.charts or self.tables)


@dataclass
class Answer:
    """One question of the first screen, with its answer in a few words and what supports it."""

    question: str
    short: str
    tone: Tone
    lines: list[Line] = field(default_factory=list)
    chart: Chart | None = None
    change: Table | None = None
