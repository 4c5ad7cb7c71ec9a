"""The report for a pull request, in GitHub-flavoured Markdown. What it leaves out, it counts."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from itertools import compress

from harness.report import costs, ratios, text
from harness.report.blocks import Cell, Line, Section, Table
from harness.report.entries import Entry
from harness.report.model import Report
from harness.report.outline import name_cell, node_tally, outline, tally, verdict_cell
from harness.report.ratios import Ratio
from harness.report.words import Piece

# An underscore between two letters or digits is no emphasis, and names read better without a backslash.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
# GitHub makes a mention, a reference, an emoji or a link of these words, and only code keeps them text.
_LIVE_WORD = re.compile(r"([^\s|]*(?:@\w|#\d|GH-\d|:[\w+-]+:|://|www\.)[^\s|]*)", re.IGNORECASE)
# At the start of a line, these would open a list or a rule.
_OPENER = re.compile(r"^\s*(\d*)([-+=]|(?<=\d)[.)](?=\s|$))")

_TAGS = {"same": "{}", "removed": "<del>{}</del>", "added": "<ins>{}</ins>"}

# These keep any report under the 65,536 characters that GitHub takes in a comment.
_MOST_SCENARIOS = 20
_MOST_FAILURES = 3  # of the worst kind; one of each other kind
_MOST_ROWS = 5
_MOST_LINES = _MOST_NAMES = 10
_LONGEST_LINE = 260
_LONGEST_PATH = 100
_POINTER = (
    "The charts, the graph and each step's values are in `index.html`, and every figure is in `report.json`."
)


def render(report: Report) -> str:
    page = outline(report)
    blocks = ["# agno-port report", f"**{plain(page.headline)}.**"]
    for answer in page.answers:
        figures = (
            [Line(f"{row.label}: {row.note}.") for row in answer.chart.groups if row.note]
            if answer.chart
            else []
        )
        blocks += [f"**{answer.question}** {plain(answer.short)}", _lines([*figures, *answer.lines])]
    blocks.append(f"**Next:** {plain(page.next_step.purpose)}: {code(page.next_step.command)}")
    for position, section in enumerate(page.failures):
        blocks += _section(section, 1 if position else _MOST_FAILURES)
    gains = Section("", page.gains.title, [*page.gains.lines, *_savers(page.saving)])
    for section in filter(None, (gains, page.tested, page.risks)):
        blocks += _section(section, 1)
    blocks += ["## Scenarios", *_scenarios(page.entries), _POINTER]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _section(section: Section, most_tables: int) -> Iterator[str]:
    yield f"## {section.title}"
    yield _lines(section.lines[:_MOST_LINES])
    if rest_of_lines := section.lines[_MOST_LINES:]:
        yield f"And {len(rest_of_lines):,} more."
    for table in section.tables[:most_tables]:
        if table.is_pairs:
            yield _table(list(map(_cell, table.rows[0])), table.rows[1:])
            continue
        yield _table(list(map(plain, table.headings)), table.rows[:_MOST_ROWS])
        if rest := table.rows[_MOST_ROWS:]:
            yield f"And {len(rest):,} more."
    if others := section.tables[most_tables:]:
        yield f"And {text.count(len(others), 'other cause')}."


def _savers(entry: Entry) -> Iterator[Line]:
    for chart in costs.of_savers(entry):
        for group in chart.groups:
            figure = ", ".join(filter(None, (group.bars[0].value, group.note)))
            yield Line(f"{chart.title}, {group.label}: {figure}.")


def _scenarios(entries: list[Entry]) -> Iterator[str]:
    """A row for each folder, worst first. The other ports that it lists share one cell."""
    folders: dict[str, list[Entry]] = {}
    for entry in entries:
        folders.setdefault(entry.result.path, []).append(entry)
    groups = [sorted(group, key=lambda entry: not entry.is_own) for group in folders.values()]
    table = Table(["Scenario", "Verdict", "Nodes", "Wall time", "CPU", "Peak memory", "Other ports"])
    for own, *ports in groups[:_MOST_SCENARIOS]:
        name, result = name_cell(own), own.result
        name.text = name.text if len(name.text) <= _LONGEST_PATH else f"…{name.text[-_LONGEST_PATH:]}"
        speed = _ratio(ratios.of_wall_time(result), "faster", "slower")
        sizes = (_ratio(found, "less", "more") for found in (ratios.of_cpu(result), ratios.of_peak(result)))
        table.add(name, verdict_cell(own), node_tally(own), speed, *sizes, tally(ports))
    used = [any(cell.text for cell in column) for column in zip(*table.rows, strict=True)]
    yield _table(list(compress(table.headings, used)), [list(compress(row, used)) for row in table.rows])
    if rest := [entry for group in groups[_MOST_SCENARIOS:] for entry in group]:
        yield f"And {text.count(len(groups) - _MOST_SCENARIOS, 'more scenario')}: {tally(rest)}."


def _ratio(ratio: Ratio | None, better: str, worse: str) -> Cell:
    return Cell(ratio.words(better, worse), "warning" if ratio.gain < 1 else "figure") if ratio else Cell("")


def _lines(lines: list[Line]) -> str:
    return bullets([_fitted(" ".join(filter(None, (line.lead, line.text))), line.names) for line in lines])


def _fitted(start: str, names: Sequence[str]) -> str:
    """With as many of the names as there is room for, and the number of the others."""
    lines = (f"{start} {text.some(list(names), most)}." for most in range(_MOST_NAMES, 0, -1))
    return next((line for line in lines if len(line) <= _LONGEST_LINE), f"{start} …") if names else start


def bullets(lines: list[str]) -> str:
    return "\n".join(f"- {plain(line)}" for line in lines)


def _table(headings: list[str], rows: list[list[Cell]]) -> str:
    """The headings are Markdown already."""
    lines = [headings, ["---"] * len(headings), *(map(_cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(cell: Cell) -> str:
    body = marked(cell.pieces) or (code(cell.text) if cell.kind == "code" else plain(cell.text))
    if body and (cell.kind == "warning" or (cell.kind == "status" and cell.text != "parity")):
        body = f"**{body}**"
    return f"{body} ({plain(cell.detail)})" if cell.detail else body


def marked(pieces: Sequence[Piece]) -> str:
    return "".join(_TAGS[piece.kind].format(code(piece.text)) for piece in pieces)


def plain(words: str) -> str:
    pieces = _LIVE_WORD.split(_one_line(words).lstrip(" "))
    escaped = (code(piece) if at % 2 else _MARKUP.sub(r"\\\g<0>", piece) for at, piece in enumerate(pieces))
    return _OPENER.sub(r"\1\\\2", "".join(escaped))


def code(words: str) -> str:
    if not words:
        return ""
    words = _one_line(words).replace("|", "\\|")  # a table takes this escape out, even inside code
    runs = set(map(len, re.findall("`+", words)))
    fence = "`" * min({*range(1, len(runs) + 2)} - runs)
    padding = " " if words.strip(" ") and (words[0] in "` " or words[-1] in "` ") else ""
    return f"{fence}{padding}{words}{padding}{fence}"


def _one_line(words: str) -> str:
    return text.shortened(text.printable(words).replace("\n", "\\n"), _LONGEST_LINE)
