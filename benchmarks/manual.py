"""Figures as Markdown, and putting them in reports/."""

import os
import platform
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

_REPORTS = Path(__file__).parents[1] / "reports"
_END = "<!-- end of figures -->"


def table(headings: Sequence[object], rows: Iterable[Sequence[object]]) -> str:
    first, *rest = (f"| {' | '.join(map(str, row))} |\n" for row in (headings, *rows))
    return "".join([first, "|---" * len(headings) + "|\n", *rest])


def setting(*packages: str) -> str:
    """What the figures were measured with, as a sentence without its full stop."""
    versions = ", ".join(f"{name} {metadata.version(name)}" for name in packages)
    return (
        f"Python {platform.python_version()} and {versions}, "
        f"on {platform.system()} {platform.machine()} with {os.cpu_count()} cores"
    )


def update(page: str, name: str, text: str) -> None:
    """Replace what stands between `<!-- name -->` and the next end of figures."""
    path = _REPORTS / page
    before, opening, rest = path.read_text(encoding="utf-8").partition(f"<!-- {name} -->\n")
    path.write_text(before + opening + text + rest[rest.index(_END) :], encoding="utf-8")
