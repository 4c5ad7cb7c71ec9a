"""The report in GitHub-flavoured Markdown."""

from __future__ import annotations

import html
import re
from collections.abc import Iterator

from harness.report.blocks import Cell, Table
from harness.report.model import Report
from harness.report.outline import outline
from harness.report.text import printable

# An underscore between two letters or digits is no emphasis, and names read better without a backslash.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")


def render(report: Report) -> str:
    page = outline(report)
    blocks = ["# agno-port report", f"**{_plain(page.headline)}.**", *map(_plain, page.lead)]
    for section in page.sections:
        blocks += [f"## {_plain(section.title)}", *map(_plain, section.notes)]
        for table in section.tables:
            blocks += _titled(table)
    return "\n\n".join(blocks) + "\n"


def _titled(table: Table) -> Iterator[str]:
    if table.title is not None:
        title = html.escape(_one_line(table.title))
        yield f"<details{'' if table.is_folded else ' open'}><summary>{title}</summary>"
    rows = [map(_plain, table.headings), ["---"] * len(table.headings), *(map(_cell, r) for r in table.rows)]
    yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
    if table.title is not None:
        yield "</details>"


def _cell(cell: Cell) -> str:
    body = _code(cell.text) if cell.kind == "code" else _plain(cell.text)
    if cell.kind == "warning" or (cell.kind == "status" and cell.text == "diverged"):
        body = f"**{body}**"
    return f"{body} ({_plain(cell.detail)})" if cell.detail else body


def _plain(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _one_line(text))


def _code(text: str) -> str:
    if not text:
        return ""
    text = _one_line(text).replace("|", "\\|")  # a table takes this escape out, even inside code
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if text.strip(" ") and (text[0] in "` " or text[-1] in "` ") else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _one_line(text: str) -> str:
    return printable(text).replace("\n", "\\n")
