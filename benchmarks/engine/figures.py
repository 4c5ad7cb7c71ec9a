"""The engine's figures, and their tables."""

import statistics
from collections import defaultdict
from typing import NamedTuple

from benchmarks import manual

LANGGRAPH, DELTAS, AGNO = "LangGraph", "LangGraph, DeltaChannel", "Agno"
NATIVE, PORTED, BARE = "native", "ported", "bare loop"

_COLUMNS = (LANGGRAPH, DELTAS, AGNO, NATIVE, PORTED, BARE)
_SCALES = {"µs": 1e6, "ms": 1e3, "KB": 1e-3, "MB": 1e-6}


class Row(NamedTuple):
    table: str
    title: str
    unit: str
    least: float = 1  # LangGraph's cost over the native engine's
    least_ported: float | None = None


class Figures:
    def __init__(self) -> None:
        self.samples: dict[Row, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
        self.growth: dict[tuple[str, int], dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))

    def ratio(self, row: Row, theirs: str, ours: str) -> float | None:
        """None unless both were measured in this run."""
        found = self.samples.get(row, {})
        if not (found.get(theirs) and found.get(ours)):
            return None
        return statistics.median(found[theirs]) / statistics.median(found[ours])

    def shortfalls(self, row: Row) -> list[str]:
        targets = [(LANGGRAPH, NATIVE, row.least), (AGNO, NATIVE, 1), (DELTAS, NATIVE, 1)]
        targets += [(LANGGRAPH, PORTED, row.least_ported)] if row.least_ported else []
        return [
            f"{theirs} over {ours} is {ratio:.2f}, under {least:g}"
            for theirs, ours, least in targets
            if (ratio := self.ratio(row, theirs, ours)) is not None and ratio < least
        ]

    def growth_of(self, title: str, size: int) -> float:
        """The cost of a unit of work at ten times the size, over that at the size."""
        samples = self.growth[title, size]
        return statistics.median(samples[10 * size]) / statistics.median(samples[size])

    def tables(self) -> dict[str, str]:
        tables = {}
        for table in dict.fromkeys(row.table for row in self.samples):
            rows = [row for row in self.samples if row.table == table]
            sides = [side for side in _COLUMNS if any(side in self.samples[row] for row in rows)]
            heads = ["Work", *sides, "LangGraph over native (ported)", "Floor"]
            tables[table] = manual.table(heads, [self._cells(row, sides) for row in rows])
        if self.growth:
            heads = ["µs for each of", "Size", "At that size", "At ten times", "Ratio"]
            tables["growth"] = manual.table(heads, [self._growth_cells(*work) for work in self.growth])
        return tables

    def _growth_cells(self, title: str, size: int) -> list[str]:
        costs = (_cell(samples, "µs") for _, samples in sorted(self.growth[title, size].items()))
        return [title, f"{size:,}", *costs, f"{self.growth_of(title, size):.2f}"]

    def _cells(self, row: Row, sides: list[str]) -> list[str]:
        native, ported = (self.ratio(row, LANGGRAPH, side) for side in (NATIVE, PORTED))
        ratios = " ".join(
            [*([f"**{native:.1f}**"] if native else []), *([f"({ported:.1f})"] if ported else [])]
        )
        target = f"{row.least:g}" + (f" ({row.least_ported:g})" if row.least_ported else "")
        cells = (_cell(self.samples[row].get(side), row.unit) for side in sides)
        return [f"{row.title}, {row.unit}", *cells, ratios, target + ", missed" * bool(self.shortfalls(row))]


def _cell(samples: list[float] | None, unit: str) -> str:
    """The median, and half the width of the middle half."""
    if not samples:
        return ""
    low, middle, high = statistics.quantiles(samples, n=4, method="inclusive") if samples[1:] else samples * 3
    value = middle * _SCALES[unit]
    shown = f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
    return f"{shown} ±{(high - low) / 2 / middle:.0%}" if samples[1:] else shown
