"""What `diff` found, for a terminal and for a pull request.

One edit shows up in a prompt, in the later prompts that quote it, and in every scenario. It is written out
once, with its other places beside it. What is left out for length is counted.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Literal

from rich.console import Console
from rich.text import Text

from harness.compare.revisions import PATH, RESULT, Change
from harness.report import markdown, terminal, text, words
from harness.report.words import Piece

HEADING = "# agno-port diff"

Status = Literal["unreadable", "changed", "added", "removed", "same"]
_STYLES: dict[Status, str] = {
    "unreadable": "bold red",
    "changed": "bold yellow",
    "added": "bold green",
    "removed": "bold red",
    "same": "bold green",
}
_BRACKETS = {"same": ("", "", ""), "removed": ("[-", "-]", "red"), "added": ("{+", "+}", "green")}

_MOST_NAMES = 10
_SCREEN = 14, 6  # the most edits in all, and changed scenarios with their own lines
_COMMENT = 60, 30
_LONGEST_COMMENT = 30_000  # GitHub takes 65,536 characters, and the report may share the comment


@dataclass
class ScenarioDiff:
    name: str
    status: Status
    changes: Sequence[Change] = ()
    remarks: Sequence[str] = ()
    tokens: tuple[int | None, int | None] = (None, None)
    calls: tuple[int, int] = (0, 0)


@dataclass
class _Edit:
    pieces: list[Piece]
    places: list[str]
    scenarios: dict[str, None]


@dataclass
class _Section:
    """A scenario, with the edits that no earlier one has."""

    diff: ScenarioDiff
    path: list[Piece] = field(default_factory=list)
    edits: list[_Edit] = field(default_factory=list)
    earlier: dict[str, None] = field(default_factory=dict)  # the scenarios that show its other edits
    left_out: int = 0


def exit_code(diffs: Sequence[ScenarioDiff]) -> int:
    statuses = {diff.status for diff in diffs}
    return 2 if "unreadable" in statuses else int(statuses != {"same"})


def show_in_terminal(diffs: Sequence[ScenarioDiff], *, is_whole: bool) -> None:
    console = Console(soft_wrap=True)
    sections, rest = _sections(diffs, None if is_whole else _SCREEN)

    def say(lead: str, pieces: list[Piece]) -> None:
        line = Text(lead)
        for piece in pieces if is_whole else words.shortened(pieces):
            opening, closing, style = _BRACKETS[piece.kind]
            safe = text.printable(piece.text).replace("\n", "\\n")
            line.append(opening + terminal.encodable(safe, console) + closing, style)
        console.print(line)

    for section in sections:
        terminal.say_under(section.diff.status, section.diff.name, _STYLES[section.diff.status])
        if section.path:
            say("  path: ", section.path)
        for edit in section.edits:
            terminal.say(f"  {_places(edit, is_whole)}")
            say("    ", edit.pieces)
        for note in _notes(section):
            terminal.say(f"  {note}")
    for status, names in rest.items():
        terminal.say_under(status, _more(status, names), _STYLES[status])
    terminal.say(f"{_summary(diffs)}; exit {exit_code(diffs)}")


def as_markdown(diffs: Sequence[ScenarioDiff]) -> str:
    most_edits, most_scenarios = _COMMENT
    while len(page := _page(diffs, (most_edits, most_scenarios))) > _LONGEST_COMMENT and most_scenarios:
        most_edits, most_scenarios = most_edits // 2, most_scenarios // 2
    return page


def _page(diffs: Sequence[ScenarioDiff], limits: tuple[int, int]) -> str:
    """All text from a scenario is set as code, where GitHub finds no markup, mention or link."""
    sections, rest = _sections(diffs, limits)
    blocks = [HEADING, f"**{_summary(diffs)}.**"]
    for section in sections:
        blocks.append(f"## {section.diff.status.capitalize()}: {markdown.plain(section.diff.name)}")
        rows = [("path", section.path)] * bool(section.path)
        rows += [(_places(edit, False), edit.pieces) for edit in section.edits]
        lines = [
            f"| {markdown.plain(place)} | {markdown.marked(words.shortened(pieces))} |"
            for place, pieces in rows
        ]
        blocks.append("\n".join(["| Where | Change |", "| --- | --- |", *lines]) if lines else "")
        blocks.append(markdown.bullets(list(_notes(section))))
    blocks.append(markdown.bullets([f"{status}: {_more(status, names)}" for status, names in rest.items()]))
    return "\n\n".join(filter(None, blocks)) + "\n"


def _sections(
    diffs: Sequence[ScenarioDiff], limits: tuple[int, int] | None
) -> tuple[list[_Section], dict[Status, list[str]]]:
    """Those with lines of their own, and the names of the others that are not the same."""
    seen: dict[object, _Edit] = {}
    in_order = sorted(diffs, key=lambda diff: list(_STYLES).index(diff.status))
    sections = [_section(diff, seen) for diff in in_order if diff.status != "same" or diff.remarks]
    if limits is None:
        return sections, {}
    most_edits, most_scenarios = limits
    with_lines = [section for section in sections if section.diff.changes or section.diff.remarks]
    with_lines.sort(key=lambda section: (section.diff.status != "unreadable", not section.edits))
    names = {section.diff.name for section in with_lines[:most_scenarios]}
    shown, rest = [one for one in sections if one.diff.name in names], dict[Status, list[str]]()
    for diff in (section.diff for section in sections if section.diff.name not in names):
        rest.setdefault(diff.status, []).append(diff.name)
    # Every scenario gets its first edit before any gets its second.
    ranks = sorted(rank for section in shown for rank in range(len(section.edits)))
    most = max(ranks[most_edits], 1) if len(ranks) > most_edits else len(ranks)
    for section in shown:
        section.edits, section.left_out = section.edits[:most], len(section.edits[most:])
    return shown, rest


def _more(status: Status, names: list[str]) -> str:
    hint = "; `agno-port diff --all` says more" * (status not in ("added", "removed"))
    return text.some(names, _MOST_NAMES) + hint


def _section(diff: ScenarioDiff, seen: dict[object, _Edit]) -> _Section:
    section, marked = _Section(diff), dict[tuple[str, str], list[Piece]]()
    for change in diff.changes:
        texts = words.texts_of(change.difference)
        pieces = marked.get(texts) or marked.setdefault(texts, words.marked(*texts))
        if change.part == PATH:
            section.path = pieces
            continue
        # A bare number or word may change alike in places that have nothing to do with each other.
        is_bare = all(piece.kind != "same" for piece in pieces) and max(map(len, texts)) < words.CONTEXT // 2
        name = change.difference.path.rpartition(".")[2] if is_bare else ""
        key = name, *(piece for piece in pieces if piece.kind != "same")
        if (edit := seen.get(key)) is None:
            section.edits.append(seen.setdefault(key, _Edit(pieces, [_place(change)], {diff.name: None})))
        elif (first := next(iter(edit.scenarios))) == diff.name:
            edit.places.append(_place(change, is_brief=True))
        else:
            section.earlier[first] = None
    return section


def _place(change: Change, *, is_brief: bool = False) -> str:
    part = f"{change.call}, {change.part}" if change.call and not is_brief else change.part
    if is_brief:
        return f"{change.place.node} {part}" if change.place.node else part
    path = change.difference.path
    return terminal.where(change.place) + part + "." * (path[:1] not in ("", "[")) + path


def _places(edit: _Edit, is_whole: bool) -> str:
    first, *others = dict.fromkeys(edit.places)
    return first + (f"  (also: {text.some(others, len(others) if is_whole else 3)})" if others else "")


def _notes(section: _Section) -> Iterator[str]:
    diff = section.diff
    if section.earlier:
        yield f"changes as in {text.some(list(section.earlier))}"
    if section.left_out:
        yield f"and {text.count(section.left_out, 'more change')}, which `agno-port diff --all` shows"
    if diff.changes:
        paths = [one.difference.path for one in diff.changes if one.part == RESULT]
        where = f" at {text.some(list(filter(None, dict.fromkeys(paths))))}" if any(paths) else ""
        facts = ["same path"] * (not section.path) + [f"result changed{where}" if paths else "same result"]
        yield "; ".join([*facts, f"calls {_from_to(*diff.calls)}", f"tokens {_from_to(*diff.tokens)}"])
    yield from diff.remarks


def _summary(diffs: Sequence[ScenarioDiff]) -> str:
    counts = Counter(diff.status for diff in diffs)
    tally = ", ".join(f"{counts[status]:,} {status}" for status in _STYLES if counts[status])
    old, new = (sum(diff.tokens[side] or 0 for diff in diffs) for side in (0, 1))
    return tally + f"; tokens {_from_to(old, new)}" * (len(diffs) > 1 and old != new)


def _from_to(old: int | None, new: int | None) -> str:
    left, right = ("not counted" if count is None else f"{count:,}" for count in (old, new))
    return left if old == new else f"{left} → {right}"
