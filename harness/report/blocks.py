"""The pieces that a page is drawn from. All their text is plain: escaping is the renderer's job."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal


@dataclass
class Cell:
    text: str  # of a link, the path from index.html
    kind: Literal["plain", "code", "status", "figure", "warning", "link"] = "plain"
    detail: str = ""  # a smaller second line


@dataclass
class Table:
    headings: list[str]
    title: str | None = None
    is_folded: bool = False
    is_pairs: bool = False  # each row is a label and its value, and so are the headings
    rows: list[list[Cell]] = field(default_factory=list)

    def add(self, *cells: Cell | str) -> None:
        self.rows.append([Cell(cell) if isinstance(cell, str) else cell for cell in cells])


@dataclass
class Section:
    title: str
    notes: list[str] = field(default_factory=list)
    tables: list[Table] = field(default_factory=list)
