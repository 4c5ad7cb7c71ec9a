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
from harness.report.model import Report, ScenarioResult
from harness.report.outline import details, outline, worst_first
from harness.report.text import printable
from harness.values.frozen import Frozen, map_text

ROOM_FOR_TIMELINES = 24 * 2**20  # characters

_TEMPLATES = Path(__file__).with_name("templates")
_SCRIPTS = ("packed.js", "values.js", "explorer.js", "tables.js")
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
    has_timelines = any(result.timeline for result in page.results)
    html = _ENVIRONMENT.get_template("index.html").render(
        page=page,
        pictures=picture.pictures(page.results),
        scenarios=list(map(_embedded, page.results)) if has_timelines else [],
        sections=[*page.failures, *details(report)],
        script=Markup(script),
        script_digest=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    return printable(html)


def with_timelines_that_fit(report: Report) -> Report:
    """The worst scenarios get the room first. One that gets none still has its place in the picture."""
    room, left_out = ROOM_FOR_TIMELINES, {}
    for result in worst_first(report.scenarios):
        if result.timeline is None or result.timeline.rows is None:
            continue
        if len(result.timeline.rows) <= room:
            room -= len(result.timeline.rows)
        else:
            bare = dataclasses.replace(result.timeline, rows=None)
            left_out[id(result)] = dataclasses.replace(result, timeline=bare)
    return dataclasses.replace(report, scenarios=[left_out.get(id(one), one) for one in report.scenarios])


def _embedded(result: ScenarioResult) -> Markup:
    """JSON for a script element, which only a `<` can end."""
    timeline = result.timeline
    facts: Frozen = {
        "status": result.status.value,
        "against": result.against,
        "finding": result.divergence and dataclasses.asdict(result.divergence),
        "nodes": [[node.name, node.status.value] for node in result.nodes],
        "taken": [list(edge) for shape in timeline.graphs for edge in shape.taken] if timeline else [],
    }
    known = json.dumps(map_text(facts, printable), ensure_ascii=False, separators=(",", ":"))
    return Markup(f"[{known},{(timeline and timeline.rows) or 'null'}]".replace("<", "\\u003c"))
