"""Which column each value of an SQL statement goes to, so that one for `password` is known as a secret."""

from __future__ import annotations

import functools
import re
from collections.abc import Iterator

_INSERT = re.compile(r"\binto\s+[^\s(]{1,200}\s*\(([^()]{1,4000})\)\s*values\s*(?=\()", re.I)
_TOKEN = re.compile(r"""'(?:[^']|'')*+'|\?\d*|%s|[:@$]?\w+|[^\s"`\[\]]""")
_COMPARISONS = ("=", "is", "like")


@functools.lru_cache(maxsize=256)
def columns_of_parameters(sql: str) -> dict[int | str, str]:
    """By a parameter's position, and by its name if it has one."""
    columns: dict[int | str, str] = {}
    count = 0
    for column, token in _values(sql):
        if token[0][0] in "?:@$" or token[0] == "%s":
            label = token[0][1:]
            position = int(label) - 1 if label.isdigit() else count
            columns[position] = columns[label] = column
            count = max(count, position + 1)
    return columns


def literals_in(text: str) -> Iterator[tuple[str, int, int]]:
    """The column, start and end of each quoted value."""
    if _INSERT.search(text):
        for column, token in _values(text):
            if len(token[0]) > 2 and token[0][0] == "'":
                yield column, token.start() + 1, token.end() - 1


def _values(sql: str) -> Iterator[tuple[str, re.Match[str]]]:
    """Each token, with the column that it is inserted into or compared with, if any."""
    inserts = {found.end(): re.findall(r"\w+", found[1]) for found in _INSERT.finditer(sql)}
    names: list[str] = []
    depth, index, earlier = 0, 0, ("", "")
    for token in _TOKEN.finditer(sql):
        word = token[0].lower()
        if token.start() in inserts:
            names, depth = inserts[token.start()], 0
        if word == "(":
            depth, index = depth + 1, index if depth else 0
        elif word == ")":
            depth -= 1
        elif word == ",":
            index += depth == 1
        elif not depth:
            names = []
        compared = earlier[0] if earlier[1] in _COMPARISONS else ""
        yield names[index] if depth and index < len(names) else compared, token
        earlier = (earlier[1], word)
