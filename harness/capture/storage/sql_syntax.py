"""Just enough of SQLite's grammar to tell a value that a write stores from one that selects rows.

A statement is split into words, in which each literal and each parameter is `?`, and the values that go
with them. A `Write` refers to values by their position among the words. What is not understood is left out
of it, so whoever asks whether a value is merely stored gets a no.
"""

from __future__ import annotations

import functools
import itertools
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.values.frozen import Frozen

Words = tuple[str, ...]  # in lower case; a quoted name keeps a leading `"`, so that it is no keyword
Values = dict[int, str]  # by position among the words, as JSON

_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))|(?P<text>'(?:[^']|'')*')"""
    r"""|(?P<number>x'[0-9a-f]*'|\d[\w.]*)|(?P<parameter>\?\d*|[:@$]\w+)"""
    r"""|(?P<quoted>"(?:[^"]|"")*"|`[^`]*`|\[[^\]]*\])|\w[\w$]*|[<>!=]=|\S""",
    re.I | re.S,
)
_AFTER_ASSIGNMENTS = ("from", "where", "returning", "order", "limit", "on", ";")


@dataclass
class Write:
    kind: Literal["insert", "ignore", "replace", "upsert", "update", "delete"]
    table: str
    columns: list[str] | None = None  # those that an `INSERT` names
    rows: list[list[range]] = field(default_factory=list)  # its expressions
    assigned: list[tuple[str, range]] = field(default_factory=list)
    selection: range = range(0)  # all that follows, up to `RETURNING`
    # The columns that every selected row has one of the given values in, and whether it takes no more.
    equal: dict[str, list[int]] = field(default_factory=dict)
    is_only_equal: bool = False


def words_of(sql: str) -> Words:
    return _split_text(sql)[0]


def values_of(sql: str, parameters: Frozen) -> list[Values] | None:
    """For each time that the statement runs. None if the parameters do not fit it."""
    _, literals, places = _split_text(sql)
    names = {name for _, name in places.values() if name}
    is_many = isinstance(parameters, list) and all(
        isinstance(row, list) or (isinstance(row, dict) and names and names <= row.keys())
        for row in parameters
    )
    rows: Any = parameters if is_many else [parameters]
    try:
        return [
            literals
            | {
                at: json.dumps(row[name if isinstance(row, dict) else index], sort_keys=True)
                for at, (index, name) in places.items()
            }
            for row in rows
        ]
    except (LookupError, TypeError):
        return None


@functools.lru_cache(1024)
def _split_text(sql: str) -> tuple[Words, Values, dict[int, tuple[int, str]]]:
    """The words, the literals, and each parameter's index and name."""
    words: list[str] = []
    literals, places, count = Values(), {}, 0
    indexes: dict[str, int] = {}
    for token in _TOKEN.finditer(sql):
        kind, text = token.lastgroup, token[0]
        if kind == "text":
            literals[len(words)] = json.dumps(text[1:-1].replace("''", "'"))
        elif kind == "number":
            literals[len(words)] = text
        elif kind == "parameter":
            index = int(text[1:] or count + 1) - 1 if text[0] == "?" else indexes.setdefault(text, count)
            places[len(words)], count = (index, "" if text[0] == "?" else text[1:]), max(count, index + 1)
        if kind != "comment":
            words.append('"' + text[1:-1].lower() if kind == "quoted" else "?" if kind else text.lower())
    return tuple(words), literals, places


def name(word: str) -> str:
    return word.removeprefix('"')


def statements(words: Words) -> list[range]:
    return [part for part in _parts(words, range(len(words)), ";") if part]


def only_adds_rows(words: Words) -> bool:
    return ("on", "conflict") not in itertools.pairwise(words) and all(
        words[part.start] in ("begin", "commit", "end") or words[part[0] : part[0] + 2] == ("insert", "into")
        for part in statements(words)
    )


def is_constant(words: Words, expression: range) -> bool:
    """Whether it names no column and no table."""
    names = (at for at in expression if re.match(r'["\w]', words[at]) and words[at] != "null")
    return all(words[at + 1 : at + 2] == ("(",) for at in names)


def assigned_columns(words: Words) -> set[str]:
    """Of every `SET`, in a trigger's body too."""
    lists = (
        _assignments(words, range(at + 1, len(words)))[0] for at, one in enumerate(words) if one == "set"
    )
    return {column for assignments in lists for column, _ in assignments}


def write_in(words: Words, statement: range) -> Write | None:
    try:
        return _write_in(words, statement)
    except (IndexError, ValueError):
        return None


def _write_in(words: Words, statement: range) -> Write | None:
    at, end = statement.start, _first(words, statement, "returning")
    verb, way = words[at], words[at + 2] if words[at + 1] == "or" else ""
    at += 1 + 2 * bool(way) + (verb != "update")  # past `INTO` or `FROM`
    at += 2 * (name(words[at]) == "main" and words[at + 1] == ".")
    table, at = name(words[at]), at + 1
    if verb in ("insert", "replace"):
        write = Write("replace" if "replace" in (verb, way) else "ignore" if way else "insert", table)
        return _with_rows(write, words, range(at, end))
    if verb == "delete":
        return _with_selection(Write("delete", table), words, range(at, end))
    if verb == "update" and not way and words[at] == "set":
        assigned, at = _assignments(words, range(at + 1, end))
        return _with_selection(Write("update", table, assigned=assigned), words, range(at, end))
    return None


def _with_rows(write: Write, words: Words, rest: range) -> Write | None:
    start, conflict = _first(words, rest, "values", "select", "default"), _first(words, rest, "on")
    if words[rest.start] not in ("(", "values") or words[start] != "values":
        return None
    if start > rest.start:
        write.columns = [name(word) for word in words[rest.start + 1 : start - 1 : 2]]
    for row in _parts(words, range(start + 1, conflict), ","):
        if _first(words, range(row.start + 1, row.stop), ")") != row.stop - 1:
            return None
        write.rows.append(_parts(words, row[1:-1], ","))
    if (at := _first(words, range(conflict, rest.stop), "set")) < rest.stop:
        write.assigned, at = _assignments(words, range(at + 1, rest.stop))
        write.kind, write.selection = "upsert", range(at, rest.stop)
    elif conflict < rest.stop and write.kind == "insert":
        write.kind = "ignore"
    return write


def _assignments(words: Words, rest: range) -> tuple[list[tuple[str, range]], int]:
    """With the position after them. Those of `(a, b) = ...` get no expression."""
    end = _first(words, rest, *_AFTER_ASSIGNMENTS)
    assigned = []
    for part in _parts(words, range(rest.start, end), ","):
        sign = _first(words, part, "=")
        expression = range(sign + 1, part.stop) if sign == part.start + 1 else range(0)
        assigned += [(name(word), expression) for word in words[part.start : sign] if word not in "(,)"]
    return assigned, end


def _with_selection(write: Write, words: Words, rest: range) -> Write:
    write.selection = rest
    is_plain = _first(words, rest, "or", "between", "case", "order", "limit") == rest.stop
    if rest and words[rest.start] == "where" and is_plain:
        conditions = [_equality(write.table, words, part) for part in _parts(words, rest[1:], "and")]
        write.equal = dict(filter(None, conditions))
        write.is_only_equal = len(write.equal) == len(conditions)
    return write


def _equality(table: str, words: Words, part: range) -> tuple[str, list[int]] | None:
    while part and words[part.start] == "(" and _first(words, part[1:], ")") == part.stop - 1:
        part = part[1:-1]
    if len(part) > 2 and (name(words[part[0]]), words[part[1]]) == (table, "."):
        part = part[2:]
    if re.fullmatch(r"==?\?|in\(\?(,\?)*\)", "".join(words[part.start + 1 : part.stop])):
        return name(words[part.start]), [at for at in part[1:] if words[at] == "?"]
    return None


def _outside_brackets(words: Words, span: range) -> Iterator[int]:
    depth = 0
    for at in span:
        if depth == 0:
            yield at
        depth += (words[at] == "(") - (words[at] == ")")


def _first(words: Words, span: range, *wanted: str) -> int:
    return next((at for at in _outside_brackets(words, span) if words[at] in wanted), span.stop)


def _parts(words: Words, span: range, separator: str) -> list[range]:
    cuts = [at for at in _outside_brackets(words, span) if words[at] == separator]
    return [range(a + 1, b) for a, b in zip([span.start - 1, *cuts], [*cuts, span.stop], strict=True)]
