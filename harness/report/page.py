"""The report as one HTML file that needs no network."""

from __future__ import annotations

from pathlib import Path

import jinja2

from harness.report.model import Report
from harness.report.outline import outline
from harness.report.text import printable


def render(report: Report) -> str:
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    return printable(templates.get_template("index.html").render(page=outline(report)))
