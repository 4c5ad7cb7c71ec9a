"""The report for a pull request, in GitHub-flavoured Markdown. What it leaves out, it counts."""

from __future__ import annotations

import re
from collections.abc import Iterator

from harness.report import ratios, text
from harness.report.model import Report, ScenarioResult
from harness.report.outline import node_tally, outline, tally, verdict_cell
from harness.report.summary import LONGEST_LINE
from harness.report.text import Cell, Section, Table

# An underscore between two letters or digits is no emphasis, and names read better without a backslash.
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])")
# GitHub makes a mention, a reference, an emoji or a link of these words, and only code keeps them text.
_LIVE_WORD = re.compile(r"([^\s|]*(?:@\w|#\d|GH-\d|:[\w+-]+:|://|www\.)[^\s|]*)", re.IGNORECASE)
# At the start of a line, these would open a list or a rule.
_OPENER = re.compile(r"^\s*(\d*)([-+=]|(?<=\d)[.)](?=\s|$))")

# With LONGEST_LINE, these keep any report under the 65,536 characters that GitHub takes in a comment.
_MOST_SCENARIOS = 20
_MOST_FAILURES = 3  # of the worst kind; one of each other kind
_MOST_ROWS = 5  # of missed budgets
_LONGEST_PATH = 100
_POINTER = (
    "The graph, each step's values, the time and memory by part, the critical path and the evidence for each "
    "risk are in `index.html`. `report.json` has all that is counted or cut short here."
)


def render(report: Report) -> str:
    page = outline(report)
    blocks = ["# agno-port report", f"**{plain(page.headline)}.**", plain(page.lead[0])]
    for answer in page.answers:
        blocks += [f"**{answer.question}** {plain(answer.short)}", bullets(answer.lines)]
    for position, section in enumerate(page.failures):
        blocks += _failures(section, 1 if position else _MOST_FAILURES)
    if page.risks:
        blocks += ["## Risks", bullets(page.risks)]
    blocks += ["## Scenarios", *_scenarios(page.results), *map(plain, page.lead[1:]), _POINTER]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _failures(section: Section, most: int) -> Iterator[str]:
    yield f"## {section.title}"
    for table in section.tables[:most]:
        rest = [] if table.is_pairs else table.rows[_MOST_ROWS:]
        yield _table(table.headings, table.rows[: len(table.rows) - len(rest)])
        if rest:
            yield f"And {len(rest):,} more."
    if others := section.tables[most:]:
        yield f"And {text.count(len(others), 'other cause')}."


def _scenarios(results: list[ScenarioResult]) -> Iterator[str]:
    """A row for each folder, worst first. The ports that it lists share one cell."""
    folders: dict[str, list[ScenarioResult]] = {}
    for result in results:
        folders.setdefault(result.path, []).append(result)
    groups = [sorted(group, key=lambda result: result.candidate is not None) for group in folders.values()]
    has_ports = any(result.candidate for result in results)
    table = Table(["Scenario", "Verdict", "Nodes", "With node code", "End to end", "Peak memory"])
    table.headings += ["Listed ports"] * has_ports
    for own, *ports in groups[:_MOST_SCENARIOS]:
        table.add(
            Cell(own.path if len(own.path) <= _LONGEST_PATH else f"…{own.path[-_LONGEST_PATH:]}", "code"),
            verdict_cell(own),
            node_tally(own),
            *_speeds(own),
            ratios.peak_cell(own),
            *[tally(ports)] * has_ports,
        )
    yield _table(table.headings, table.rows)
    if rest := [result for group in groups[_MOST_SCENARIOS:] for result in group]:
        yield f"And {text.count(len(groups) - _MOST_SCENARIOS, 'more scenario')}: {tally(rest)}."


def _speeds(result: ScenarioResult) -> list[Cell]:
    if (times := ratios.with_node_code(result)) is None:
        return [Cell("no ratio" if result.measurement else ""), Cell("")]
    whole = ratios.end_to_end(result)
    return [ratios.speed_cell(times), ratios.speed_cell(whole) if whole else Cell("not known")]


def bullets(lines: list[str]) -> str:
    return "\n".join(f"- {plain(line)}" for line in lines)


def _table(headings: list[str], rows: list[list[Cell]]) -> str:
    lines = [map(plain, headings), ["---"] * len(headings), *(map(_cell, row) for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def _cell(cell: Cell) -> str:
    body = code(cell.text) if cell.kind == "code" else plain(cell.text)
    if cell.kind == "warning" or (cell.kind == "status" and cell.text != "parity"):
        body = f"**{body}**"
    return f"{body} ({plain(cell.detail)})" if cell.detail else body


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
    return text.shortened(text.printable(words).replace("\n", "\\n"), LONGEST_LINE)
