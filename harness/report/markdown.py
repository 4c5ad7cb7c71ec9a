"""The report in GitHub-flavoured Markdown, short enough for a pull request."""

from __future__ import annotations

import html
import itertools
import re
from collections.abc import Iterable, Iterator

from harness.report.blocks import Cell, Section, Table
from harness.report.model import Report
from harness.report.outline import Outline, outline
from harness.report.text import count, printable, shortened

# An underscore between two letters or digits is no emphasis, and names read better without a backslash.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$@#]|(?<![^\W_])_|_(?![^\W_])|:(?=//)|(?<=www)\.")
# At the start of a line, these would open a list or a rule.
_OPENER = re.compile(r"^\s*(\d*)([-+=]|(?<=\d)[.)](?=\s|$))")

LONGEST = 30_000  # characters: under half of what GitHub takes in a comment
_MOST_ROWS = 40
_LONGEST_TEXT = 600
_LEFT_OUT = "index.html and report.json have the rest."


def render(report: Report) -> str:
    """Tables lose their last rows until all fits. The worst scenarios come first, so they stay."""
    page = outline(report)
    for most in (_MOST_ROWS, 20, 10, 5, 2):
        pieces = list(_pieces(page, most))
        if len(whole := "\n\n".join(pieces) + "\n") <= LONGEST:
            return whole
    ending = f"Cut short. {_LEFT_OUT}\n"
    lengths = itertools.accumulate((len(piece) + 2 for piece in pieces), initial=len(ending))
    fitting = sum(length <= LONGEST for length in lengths) - 1
    return "\n\n".join([*pieces[:fitting], ending])


def _pieces(page: Outline, most: int) -> Iterator[str]:
    """Each is whole Markdown, so the text can end after any of them."""
    yield f"# agno-port report\n\n**{_plain(page.headline)}.**"
    for answer in page.answers:
        yield f"**{answer.question}** {_plain(answer.short)}"
        yield from _bullets(answer.lines[:most])
    for section in page.failures:
        yield f"## {section.title}"
        yield from _body(section, max(most // 4, 1), _MOST_ROWS)
    if page.risks:
        yield "**Risks**"
        yield from _bullets(page.risks)
    yield from map(_plain, page.lead)
    for section in (*page.summary, *page.evidence):
        yield _folded(section.title, _body(section, most, most), is_open=False)


def _bullets(lines: list[str]) -> Iterator[str]:
    if lines:
        yield "\n".join(f"- {_plain(line)}" for line in lines)


def _folded(title: str, blocks: Iterable[str], *, is_open: bool) -> str:
    summary = html.escape(_one_line(title))
    return "\n\n".join([f"<details{' open' * is_open}><summary>{summary}</summary>", *blocks, "</details>"])


def _body(section: Section, most_tables: int, most_rows: int) -> Iterator[str]:
    yield from map(_plain, section.notes)
    tables = [table for table in section.tables if table.rows]
    for table in tables[:most_tables]:
        blocks = _table(table, most_rows)
        yield from [_folded(table.title, blocks, is_open=not table.is_folded)] if table.title else blocks
    if len(tables) > most_tables:
        yield f"And {count(len(tables) - most_tables, 'more table')}: {_LEFT_OUT}"


def _table(table: Table, most: int) -> Iterator[str]:
    cells = (map(_cell, row) for row in table.rows[:most])
    rows = [map(_plain, table.headings), ["---"] * len(table.headings), *cells]
    yield "\n".join(f"| {' | '.join(row)} |" for row in rows)
    if len(table.rows) > most:
        yield f"And {count(len(table.rows) - most, 'more row')}: {_LEFT_OUT}"


def _cell(cell: Cell) -> str:
    body = _code(cell.text) if cell.kind == "code" else _plain(cell.text)
    if cell.kind == "warning" or (cell.kind == "status" and cell.text == "diverged"):
        body = f"**{body}**"
    return f"{body} ({_plain(cell.detail)})" if cell.detail else body


def _plain(text: str) -> str:
    return _OPENER.sub(r"\1\\\2", _MARKUP.sub(r"\\\g<0>", _one_line(text).lstrip(" ")))


def _code(text: str) -> str:
    if not text:
        return ""
    text = _one_line(text).replace("|", "\\|")  # a table takes this escape out, even inside code
    fence = "`" * (max(map(len, re.findall("`+", text)), default=0) + 1)
    padding = " " if text.strip(" ") and (text[0] in "` " or text[-1] in "` ") else ""
    return f"{fence}{padding}{text}{padding}{fence}"


def _one_line(text: str) -> str:
    return printable(shortened(text, _LONGEST_TEXT)).replace("\n", "\\n")
