"""A database's recorded statements, and which of their results a replay may be given.

A result holds as long as the replay has made just those writes to its tables that the live run had made by
then. Otherwise the replay's copy of the database answers. But that copy still has the live run's updates
in it, so a replay that has left one out must not read it: it would find the row changed all the same.
"""

from __future__ import annotations

import copy
import json
import re
from collections import deque
from collections.abc import Hashable, Iterator

from harness.formats.recording import Database, Query

# Times and ids that a library makes, such as a column's default, are new in every run. So are drawn keys.
_NEW_EACH_TIME = re.compile(
    r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+)?|\b1\d{9}(?:\d{3}){0,3}\b(?:\.\d+)?"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[A-Za-z_-]{0,64}\d)[\w-]{20,}|<secret #\w+>"
)
_ADDS_ROWS = re.compile(r"\s*(?:insert\s+into\b(?!.*\bon\s+conflict\b)|commit\b|end\b)", re.I | re.S)


class Unknowable(Exception):
    """Neither the recording nor the copy has the rows that the app would see."""


class QueryLog:
    def __init__(self, database: Database) -> None:
        self._database, self._queries = database, database.queries
        self._waiting: dict[Hashable, deque[int]] = {}
        for position, query in enumerate(self._queries):
            for key in _keys(query):
                self._waiting.setdefault(key, deque()).append(position)
        self._made: set[int] = set()
        self._unmade_writes = {position: None for position, one in enumerate(self._queries) if one.writes}
        self._last_writes: dict[str, int] = {}  # by table, the furthest that is made
        self._relied_on: set[int] = set()  # writes whose effect the app has seen before it made them
        self._strayed: set[str] = set()  # tables that the app has written to in another way

    def copy(self) -> QueryLog:
        return copy.deepcopy(self, {id(self._database): self._database, id(self._queries): self._queries})

    def answer(self, asked: Query) -> Query | None:
        """None if it is for the copy to answer."""
        tables = {*asked.reads, *asked.writes}
        found = ((key[0], self._next(self._waiting.get(key))) for key in _keys(asked))
        is_exact, position = next((one for one in found if one[1] is not None), (False, None))
        if position is None:
            lacking = list(self._unmade_before(len(self._queries), tables))
        else:
            self.note_made(position)
            lacking = self._out_of_order(position, tables)
            if is_exact and not lacking and not tables & self._strayed:
                return self._queries[position]
        self._strayed.update(asked.writes)
        for other in lacking if asked.columns else ():
            if self._is_unknowable_with(other):
                raise Unknowable(", ".join(sorted(tables.intersection(self._queries[other].writes))))
        return None

    def note_made(self, position: int) -> None:
        self._made.add(position)
        self._unmade_writes.pop(position, None)
        for table in self._queries[position].writes:
            self._last_writes[table] = max(position, self._last_writes.get(table, 0))

    def never_made(self) -> list[Query]:
        """The writes whose effect the app has been shown, and which it then left out."""
        return [self._queries[position] for position in sorted(self._relied_on - self._made)]

    def _next(self, positions: deque[int] | None) -> int | None:
        while positions and positions[0] in self._made:
            positions.popleft()
        return positions[0] if positions else None

    def _unmade_before(self, position: int, tables: set[str]) -> Iterator[int]:
        for earlier in self._unmade_writes:
            if earlier > position:
                return
            if tables.intersection(self._queries[earlier].writes):
                yield earlier

    def _out_of_order(self, position: int, tables: set[str]) -> list[int]:
        """The writes that came before this statement only in the live run, or only in the replay."""
        query, earlier = self._queries[position], list(self._unmade_before(position, tables))
        later = [last for table in tables if (last := self._last_writes.get(table, 0)) > position]
        wrong = [other for other in (*earlier, *later) if not _may_overlap(self._queries[other], query)]
        if query.columns and not wrong:
            self._relied_on.update(earlier)
        return wrong

    def _is_unknowable_with(self, position: int) -> bool:
        """Whether the copy lacks a write that counts as made, or keeps the effect of one that is not."""
        write = self._queries[position]
        if not write.sql or position in self._made:  # a call's body does not run
            return not write.sql
        tables = [self._database.tables[name] for name in write.writes]
        is_undone = _ADDS_ROWS.match(write.sql)
        return any(table.definitions and not (is_undone and table.last_row is not None) for table in tables)


def _may_overlap(one: Query, other: Query) -> bool:
    """As two tasks of a step may, or two threads of a task. An address repeats run, step and task."""
    pairs = zip(one.place.address[:-1], other.place.address[:-1], strict=False)
    level = next((level for level, (a, b) in enumerate(pairs) if a != b), None)
    return one.spawn_path != other.spawn_path if level is None else level % 3 == 2


def _keys(query: Query) -> Iterator[tuple[bool, str, Hashable]]:
    """From the closest match to the loosest, each with whether it is exact. Tasks run equal statements."""
    text = json.dumps([query.sql, query.parameters], sort_keys=True)
    for is_exact in (True, False):
        key = text if is_exact else _NEW_EACH_TIME.sub("", text)
        yield is_exact, key, (query.place.task, *query.spawn_path)
        yield is_exact, key, None
