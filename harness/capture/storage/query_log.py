"""A database's recorded statements, and which of their results a replay may be given.

A result holds as long as the replay has made just those writes to its tables that the live run had made by
then. Otherwise the replay's copy of the database answers. But that copy still has the live run's updates
in it, so a replay that has left one out must not read it: it would find the row changed all the same.

A statement that differs from a recorded one only in times and ids stands for it if `same_rows.py` finds
that it is on the same rows. It gets no recorded result, and the copy answers for its tables from then on.
"""

from __future__ import annotations

import copy
import itertools
import json
import re
from collections import deque
from collections.abc import Hashable, Iterator

from harness.capture.storage import sql_syntax
from harness.capture.storage.same_rows import SameRows, Schema
from harness.formats.recording import Database, Query

# Times and ids that a library makes, such as a column's default, are new in every run. So are drawn keys.
_NEW_EACH_TIME = re.compile(
    r"\d{4}-\d\d-\d\d(?:[ T][\d:.]+)?|\b1\d{9}(?:\d{3}){0,3}\b(?:\.\d+)?"
    r"|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[A-Za-z_-]{0,64}\d)[\w-]{20,}|<secret #\w+>"
)
_MOST_CANDIDATES = 64  # or a long run of statements that match none would take quadratic time

_Key = tuple[bool, str, Hashable]


class Unknowable(Exception):
    """Neither the recording nor the copy has the rows that the app would see."""


class QueryLog:
    """The recorded statements of one database, and which of them a replay has made."""

    def __init__(self, database: Database) -> None:
        self._database, self._queries = database, database.queries
        self._waiting: dict[_Key, deque[int]] = {}
        for position, query in enumerate(self._queries):
            for key in _keys(query):
                self._waiting.setdefault(key, deque()).append(position)
        self._made: set[int] = set()
        self._unmade_writes = {position: None for position, one in enumerate(self._queries) if one.writes}
        self._last_writes: dict[str, int] = {}  # by table, the furthest that is made
        self._relied_on: set[int] = set()  # writes whose effect the app has seen before it made them
        self._strayed: set[str] = set()  # tables that the app has written to in another way
        self._derived: dict[str, str] = {}  # tables filled from one whose rows are unknowable, with that one
        self._schema = Schema(database)
        self._same_rows = SameRows(self._schema)

    def copy(self) -> QueryLog:
        return copy.deepcopy(self, {id(one): one for one in (self._database, self._queries, self._schema)})

    def answer(self, asked: Query) -> Query | None:
        """None if it is for the copy to answer."""
        tables = {*asked.reads, *asked.writes}
        found = ((key[0], self._next(key, asked)) for key in _keys(asked))
        is_exact, position = next((one for one in found if one[1] is not None), (False, None))
        if position is None:
            lacking = list(self._unmade_before(len(self._queries), tables))
        else:
            self.note_made(position)
            lacking = self._out_of_order(position, tables)
            if is_exact and not lacking and not tables & self._strayed:
                return self._queries[position]
        self._strayed.update(asked.writes)
        if asked.columns:
            if unknowable := self._unknowable(tables, lacking):
                raise Unknowable(unknowable)
        elif "select" in sql_syntax.words_of(asked.sql) and (
            unknowable := self._unknowable(tables.difference(asked.writes), lacking)
        ):
            self._derived.update(dict.fromkeys(asked.writes, unknowable))
        return None

    def note_made(self, position: int) -> None:
        self._made.add(position)
        self._unmade_writes.pop(position, None)
        self._same_rows.note_made(self._queries[position])
        for table in self._queries[position].writes:
            self._last_writes[table] = max(position, self._last_writes.get(table, 0))

    def never_made(self) -> list[Query]:
        """The writes whose effect the app has been shown, and which it then left out."""
        return [self._queries[position] for position in sorted(self._relied_on - self._made)]

    def _next(self, key: _Key, asked: Query) -> int | None:
        positions, is_exact = self._waiting.get(key, deque()), key[0]
        while positions and positions[0] in self._made:
            positions.popleft()
        waiting = (one for one in itertools.islice(positions, _MOST_CANDIDATES) if one not in self._made)
        return next(
            (one for one in waiting if is_exact or self._same_rows.match(self._queries[one], asked)), None
        )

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

    def _unknowable(self, tables: set[str], lacking: list[int]) -> str:
        """Which of the tables the copy cannot answer for."""
        for position in lacking:
            written = tables.intersection(self._queries[position].writes)
            if written and self._is_unknowable_with(position, written):
                return ", ".join(sorted(written))
        return ", ".join(sorted({self._derived[table] for table in tables & self._derived.keys()}))

    def _is_unknowable_with(self, position: int, used: set[str]) -> bool:
        """Whether the copy lacks a write that counts as made, or keeps the effect of one that is not."""
        write = self._queries[position]
        if not write.sql or position in self._made:  # a call's body does not run
            return not write.sql
        is_undone = sql_syntax.only_adds_rows(words := sql_syntax.words_of(write.sql)) and not (
            "insert" in words and any(self._outlasts(write, table) for table in used)
        )
        tables = [self._database.tables[name] for name in write.writes if not self._schema.is_restored(name)]
        return any(table.definitions and not (is_undone and table.last_row is not None) for table in tables)

    def _outlasts(self, insert: Query, table: str) -> bool:
        """Whether deleting the rows above the table's highest row id leaves something of an `INSERT`."""
        schema = self._schema
        is_refused = (
            bool(insert.error) and len(sql_syntax.values_of(insert.sql, insert.parameters) or ()) == 1
        )
        is_refused = is_refused and len(sql_syntax.statements(sql_syntax.words_of(insert.sql))) == 1
        has_low_rows = not is_refused and bool(schema.low_row_ids(insert, table))
        return table in schema.changed_by_triggers or schema.layout(table).replaces or has_low_rows


def _may_overlap(one: Query, other: Query) -> bool:
    """As two tasks of a step may, or two threads of a task. An address repeats run, step and task."""
    pairs = zip(one.place.address[:-1], other.place.address[:-1], strict=False)
    level = next((level for level, (a, b) in enumerate(pairs) if a != b), None)
    return one.spawn_path != other.spawn_path if level is None else level % 3 == 2


def _keys(query: Query) -> Iterator[_Key]:
    """From the closest match to the loosest, each with whether it is exact. Tasks run equal statements."""
    text = json.dumps([query.sql, query.parameters], sort_keys=True)
    for is_exact in (True, False):
        key = text if is_exact else _NEW_EACH_TIME.sub("", text)
        yield is_exact, key, (query.place.task, *query.spawn_path)
        yield is_exact, key, None
