"""What is left to do by hand, grouped by cause."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import NamedTuple

from harness.migrate import advice
from harness.migrate.advice import Advice
from harness.report.terminal import as_typed
from harness.report.text import count

_FIRST = (advice.OLD_PYTHON.cause, advice.OLD_LANGGRAPH.cause)  # to be settled before all else
_LAST = advice.REQUIREMENT.cause


class Left(NamedTuple):
    path: Path
    place: str  # a line, or a notebook's cell and line
    subject: str
    advice: Advice


def by_cause(left: Iterable[Left]) -> Iterator[str]:
    """A paragraph for each cause, the commonest first. A remedy is said once, above its places."""
    causes: dict[str, list[Left]] = {}
    for one in left:
        causes.setdefault(one.advice.cause, []).append(one)
    for cause in sorted(causes, key=lambda one: (one not in _FIRST, one == _LAST, -len(causes[one]))):
        places = causes[cause]
        lines = [
            f"{cause}: {count(len(places), 'place')} in {count(len({one.path for one in places}), 'file')}"
        ]
        for advised in dict.fromkeys(one.advice for one in places):
            lines.append(f"  {advised.remedy}")
            lines += [
                f"    {as_typed(one.path)}:{one.place}: {one.subject}"
                for one in places
                if one.advice == advised
            ]
        yield "\n".join([*lines, ""])
