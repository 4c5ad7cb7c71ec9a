"""The report as one HTML file that needs no network."""

from __future__ import annotations

import base64
import dataclasses
import hashlib
import json
from pathlib import Path

import jinja2
from markupsafe import Markup

from harness.report import picture
from harness.report.entries import Entry, worst_first
from harness.report.model import Report
from harness.report.outline import of_scenario, outline
from harness.report.text import printable
from harness.values.frozen import Frozen, map_text

ROOM_FOR_TIMELINES = 24 * 2**20  # characters

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("packed.js", "values.js", "finding.js", "graph.js", "explorer.js", "page.js")
_ENVIRONMENT = jinja2.Environment(
    loader=jinja2.FileSystemLoader(_TEMPLATES),
    autoescape=True,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    keep_trailing_newline=True,
)


def render(report: Report) -> str:
    page = outline(report)
    script = "\n".join((_TEMPLATES / name).read_text(encoding="utf-8") for name in _SCRIPTS)
    has_steps = any(entry.result.timeline or entry.result.divergence for entry in page.entries)
    # One cause is told by the first screen and by its step.
    is_one_failure = sum(len(section.tables) for section in page.failures) == 1
    failures = [section for section in page.failures if section.id == "budgets" or not is_one_failure]
    first = page.entries[0]
    html = _ENVIRONMENT.get_template("index.html").render(
        page=page,
        above=list(filter(None, [*failures, *[page.gains] * first.is_same])),
        below=list(
            filter(
                None, [*[page.gains] * (not first.is_same), page.tested, page.risks, page.runs, page.method]
            )
        ),
        opening=page.entries.index(page.featured) if first.is_same else 0,
        pictures=picture.pictures([entry.result for entry in page.entries]),
        scenarios=[(_embedded(entry), of_scenario(entry, page)) for entry in page.entries if has_steps],
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(html)


def with_timelines_that_fit(report: Report) -> Report:
    """The worst scenarios get the room first. One that gets none keeps its graph and an excerpt."""
    room, left_out = ROOM_FOR_TIMELINES, {}
    for result in worst_first(report.scenarios):
        timeline, found = result.timeline, result.divergence
        size = len((timeline and timeline.rows) or "")
        size += sum(len(piece.text) for change in (found.changes if found else ()) for piece in change.pieces)
        if size <= room:
            room -= size
            continue
        others = found.changes_left_out + len(found.changes[1:]) if found else 0
        left_out[id(result)] = dataclasses.replace(
            result,
            timeline=timeline and dataclasses.replace(timeline, rows=None),
            divergence=found and dataclasses.replace(found, changes=[], changes_left_out=others),
        )
    return dataclasses.replace(report, scenarios=[left_out.get(id(one), one) for one in report.scenarios])


def _embedded(entry: Entry) -> Markup:
    """JSON for a script element, which only a `<` can end."""
    result, timeline, found = entry.result, entry.result.timeline, entry.result.divergence
    facts: Frozen = {
        "key": entry.key,
        "status": result.status.value,
        "sides": list(entry.sides),
        "finding": found
        and {
            "cause": entry.cause,
            "node": found.node,
            "crash": found.crash,
            "hints": entry.hints,
            "changes": [[change.path, list(map(list, change.pieces))] for change in entry.changes],
            "leftOut": found.changes_left_out,
        },
        "nodes": [[node.name, node.status.value] for node in result.nodes],
        "reads": [[access.node, access.reads] for access in result.accesses if access.reads is not None],
        "taken": [list(edge) for shape in timeline.graphs for edge in shape.taken] if timeline else [],
    }
    known = json.dumps(map_text(facts, printable), ensure_ascii=False, separators=(",", ":"))
    return Markup(f"[{known},{(timeline and timeline.rows) or 'null'}]".replace("<", "\\u003c"))
