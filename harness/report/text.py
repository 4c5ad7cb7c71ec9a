"""Figures and names put into words. All of it is plain text, and escaping is the renderer's job."""

from __future__ import annotations

import math
import re

from harness.formats.trace import AGNO_PORT, LANGGRAPH
from harness.formats.workflow_trace import AGNO, EXPORTED
from harness.measure.figures import Latency

# What XML forbids, and what would hide or reorder the text around it.
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_ENGINE_NAMES = {LANGGRAPH: "LangGraph", AGNO: "Agno", EXPORTED: "Agno with agno_port's scheduler"}


def printable(text: str) -> str:
    return _UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text)


def engines(names: list[str]) -> str:
    names = [name for name in names if name != AGNO_PORT or EXPORTED not in names]  # an export's subgraphs
    return " and ".join(_ENGINE_NAMES.get(name, name) for name in names) or "no engine"


def digits(value: float, spread: float = 0) -> str:
    """Two significant digits, or one if the spread reaches the first."""
    if value <= 0:
        return "0"
    places = 0 if spread >= 10 ** math.floor(math.log10(value)) else 1
    mantissa = f"{value:.{places}e}"
    return f"{float(mantissa):,.{max(places - int(mantissa.partition('e')[2]), 0)}f}"


def duration(seconds: float, spread: float = 0) -> str:
    return _in_units(seconds * 1e6, spread * 1e6, 1000, ("µs", "ms", "s"))


def timed(latency: Latency) -> str:
    return duration(latency.median, (latency.upper_quartile - latency.lower_quartile) / 2)


def size(count: int) -> str:
    return f"{count} B" if count < 1000 else _in_units(count / 1024, 0, 1024, ("KiB", "MiB", "GiB"))


def _in_units(value: float, spread: float, factor: int, units: tuple[str, ...]) -> str:
    shown = digits(value, spread)
    if "," in shown and units[1:]:
        return _in_units(value / factor, spread / factor, factor, units[1:])
    return f"{shown} {units[0]}"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def some(names: list[str], most: int = 3) -> str:
    rest = len(names) - most
    return ", ".join(names[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def shortened(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def sentence(words: str) -> str:
    return words[:1].upper() + words[1:] + "." * (words[-1:] not in ".?!…")
