"""The report in GitHub-flavoured Markdown, short enough for a pull request."""

from __future__ import annotations

import html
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

LONGEST = 40_000  # characters; GitHub takes 65,536 in a comment
_ROW_LIMITS = (40, 30, 20, 15, 10, 5, 2)
_TABLE_LIMITS = (10, 5, 2, 1)
_LONGEST_TEXT = 600
_LEFT_OUT = "index.html and report.json have the rest."


def render(report: Report) -> str:
    """The longest section loses its last rows until all fits. The worst scenarios come first, and stay."""
    page = outline(report)
    failures = [[_failure(section, most) for most in _TABLE_LIMITS] for section in page.failures]
    sections = filter(_shown, (*page.summary, *page.evidence))
    others = [[_folded(one.title, _body(one, most, most)) for most in _ROW_LIMITS] for one in sections]
    # Each piece is whole Markdown, in ever shorter forms.
    pieces = [[_answers(page)], *failures, [_remarks(page)], *others]
    ending: list[list[str]] = []
    while sum(len(forms[0]) + 2 for forms in (*pieces, *ending)) > LONGEST:
        if reducible := [forms for forms in pieces if forms[1:]]:
            max(reducible, key=lambda forms: len(forms[0])).pop(0)
        else:
            pieces, ending = pieces[:-1], [[f"Cut short. {_LEFT_OUT}"]]
    return "\n\n".join(forms[0] for forms in (*pieces, *ending)) + "\n"


def _answers(page: Outline) -> str:
    blocks = ["# agno-port report", f"**{_plain(page.headline)}.**"]
    for answer in page.answers:
        blocks += [f"**{answer.question}** {_plain(answer.short)}", *_bullets(answer.lines)]
    return "\n\n".join(blocks)


def _failure(section: Section, most: int) -> str:
    return "\n\n".join([f"## {section.title}", *_body(section, most, _ROW_LIMITS[0])])


def _remarks(page: Outline) -> str:
    return "\n\n".join([*["**Risks**"] * bool(page.risks), *_bullets(page.risks), *map(_plain, page.lead)])


def _bullets(lines: list[str]) -> Iterator[str]:
    if lines:
        yield "\n".join(f"- {_plain(line)}" for line in lines)


def _folded(title: str, blocks: Iterable[str]) -> str:
    summary = html.escape(_one_line(title))
    return "\n\n".join([f"<details><summary>{summary}</summary>", *blocks, "</details>"])


def _shown(section: Section) -> list[Table]:
    """What the page folds away is too much detail for a pull request."""
    return [table for table in section.tables if table.rows and not table.is_folded]


def _body(section: Section, most_tables: int, most_rows: int) -> Iterator[str]:
    yield from map(_plain, section.notes)
    tables = _shown(section)
    for table in tables[:most_tables]:
        if table.title:
            yield f"**{_plain(table.title).strip()}**"
        yield from _table(table, most_rows)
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
