"""A notebook's code cells, read and changed in place in its JSON text.

Editors differ in how they indent and escape, so loading and dumping a notebook would change much of it. Only
the lines of source that differ are written anew, and they are spelled as the rest of their cell is.
"""

from __future__ import annotations

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

_SPACE = re.compile(r"[\s,:]*")  # between the parts of JSON that is known to be valid
_CHARACTER = re.compile(r"(?i)\\ud[89ab]..\\ud[c-f]..|\\u....|\\.|.", re.S)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_DECODER = json.JSONDecoder()


class Cell(NamedTuple):
    number: int  # from 1, among cells of all kinds
    source: str
    start: int  # of the value of its `source`, in the notebook's text
    end: int


class _Item(NamedTuple):
    value: Any
    start: int
    end: int


def code_cells(text: str) -> list[Cell]:
    """There are none if its language is not Python. Raises ValueError if it is no notebook."""
    start = len(text) - len(text.lstrip("\ufeff \t\r\n"))
    notebook = json.loads(text.removeprefix("\ufeff"))
    try:
        language = (notebook.get("metadata") or {}).get("kernelspec", {}).get("language") or "python"
        cells = []
        for number, cell in enumerate(_items(text, _members(text, start)["cells"].start), 1):
            if cell.value["cell_type"] == "code" and cell.value.get("source"):
                source = _members(text, cell.start)["source"]
                cells.append(Cell(number, "".join(source.value), source.start, source.end))
        return cells if "python" in language.lower() else []
    except (AttributeError, LookupError, TypeError) as error:
        raise ValueError("it has no list of cells as in version 4 of the format") from error


def with_sources(text: str, sources: Mapping[Cell, str]) -> str:
    parts, position = [], 0
    for cell in sorted(cell for cell in sources if sources[cell] != cell.source):
        parts += [text[position : cell.start], _spelled_like(text[cell.start : cell.end], sources[cell])]
        position = cell.end
    return "".join([*parts, text[position:]])


def _items(text: str, start: int) -> Iterator[_Item]:
    """Of the array that starts there, or an object's keys and values in turn."""
    position = start + 1
    while text[position := position + len(_gap_at(text, position))] not in "]}":
        value, end = _DECODER.raw_decode(text, position)
        yield _Item(value, position, end)
        position = end


def _gap_at(text: str, position: int) -> str:
    found = _SPACE.match(text, position)
    return found[0] if found else ""


def _members(text: str, start: int) -> dict[str, _Item]:
    items = list(_items(text, start))
    return {key.value: value for key, value in zip(items[::2], items[1::2], strict=True)}


def _spelled_like(old: str, source: str) -> str:
    """`old` is a JSON string, or an array of them."""
    items = list(_items(old, 0)) if old[0] == "[" else [_Item(None, 0, len(old))]
    characters = [one for item in items for one in _CHARACTER.findall(old[item.start + 1 : item.end - 1])]
    meant = [json.loads(f'"{one}"') for one in characters]
    spellings = dict(zip(meant, characters, strict=True))
    old_lines: dict[str, list[str]] = {}
    for found in _LINE.finditer("".join(meant)):
        old_lines.setdefault(found[0], []).append("".join(characters[found.start() : found.end()]))
    lines = [
        old_lines[line].pop(0)
        if old_lines.get(line)
        else "".join(spellings.get(one) or json.dumps(one)[1:-1] for one in line)
        for line in _LINE.findall(source)
    ]
    opening, closing = old[: items[0].start], old[items[-1].end :]
    if not opening:
        return f'"{"".join(lines)}"'
    comma = old[items[0].end : items[1].start] if len(items) > 1 else f",{opening[1:]}"
    return opening + comma.join(f'"{line}"' for line in lines) + closing if lines else "[]"
