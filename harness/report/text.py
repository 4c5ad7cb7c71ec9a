"""What every format is written from: figures put into words, and sections of tables.

All their text is plain. Escaping is the renderer's job.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from typing import Literal

from harness.formats.trace import AGNO_PORT, LANGGRAPH
from harness.formats.workflow_trace import AGNO, EXPORTED

# What XML forbids, and what would hide or reorder the text around it.
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_ENGINE_NAMES = {LANGGRAPH: "LangGraph", AGNO: "Agno", EXPORTED: "Agno with agno_port's scheduler"}


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def engines(names: list[str]) -> str:
    names = [name for name in names if name != AGNO_PORT or EXPORTED not in names]  # an export's subgraphs
    return " and ".join(_ENGINE_NAMES.get(name, name) for name in names) or "no engine"


def duration(seconds: float) -> str:
    if seconds >= 1:
        return f"{seconds:.2f} s"
    return f"{seconds * 1e3:.1f} ms" if seconds >= 1e-3 else f"{seconds * 1e6:.0f} µs"


def size(count: int) -> str:
    return f"{count / 2**20:.1f} MiB" if count >= 2**20 else f"{count / 2**10:.1f} KiB"


def ratio(baseline: float, candidate: float, better: str, worse: str) -> str:
    """Always from the candidate's side, and in words, so that a loss cannot be read as a gain."""
    smaller, larger = sorted((baseline, candidate))
    if smaller <= 0:
        return "no ratio"
    times = f"{larger / smaller:.2f}"
    return "1.00× (the same)" if times == "1.00" else f"{times}× {better if candidate < baseline else worse}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: list[str], most: int = 3) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


@dataclass
class Cell:
    """One entry of a table. Its `kind` tells a renderer how to set it."""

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
