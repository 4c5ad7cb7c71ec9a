"""Whether a statement with other times or ids than the recorded one is on the same rows all the same.

The replay's copy of a database has lost the live run's new rows, and keeps its updates and deletions. So
the recorded write may count as made only if nothing is left of it that the replay's did not write over:

- An `INSERT` may store other values, since the live run's row is gone. That pairs the two values.
- An `UPDATE`, an upsert or a `REPLACE` may store other values, if it selects the very rows that it did live.
- A value that selects rows may differ only as a pair that an `INSERT` made in the same column, and only if
  the live run's value was in no older row. A unique key shows that, or else the number of rows changed.

A pair by itself proves nothing: a port may put the wrong order's id into a payment, and then update that
order. Whatever is not understood, such as a sub-select or a trigger that uses the value, does not match.
"""

from __future__ import annotations

import contextlib
import itertools
import re
import sqlite3
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from harness.capture.storage import sql_syntax
from harness.capture.storage.sql_syntax import Values, Words, Write, name
from harness.formats.recording import Database, Query
from harness.isolation import databases

_Cells = tuple[str, tuple[str, ...], tuple[str, ...]]  # a table, columns and the live run's values in them
_Pair = tuple[_Cells, tuple[str, ...]]  # with the replay's values

_CREATES_A_TRIGGER = re.compile(r"\bcreate\s+(?:temp\w*\s+)?trigger\b", re.I)
_SAVEPOINTS = ("savepoint", "release", "rollback")
_ROW_ID = ("rowid", "oid", "_rowid_")
_KEYS = """
    select list.name, list.partial, lower(info.name)
    from pragma_index_list(?) as list, pragma_index_info(list.name) as info where list."unique"
"""


@dataclass
class _Layout:
    columns: list[str] = field(default_factory=list)
    keys: list[tuple[str, ...]] = field(default_factory=list)  # each unique in the whole table
    conflicting: set[str] | None = None  # the columns by which rows may conflict; None if any may
    row_id: str | None = None
    replaces: bool = False  # by a constraint's own `ON CONFLICT`


class Schema:
    """What the recording tells of its tables. No replay changes it."""

    def __init__(self, database: Database) -> None:
        self.tables, self._queries = database.tables, database.queries
        self._texts = {one.sql for one in database.queries if one.writes}
        self._texts.update(text for table in self.tables.values() for text in table.definitions)
        self._layouts: dict[str, _Layout] = {}

    @cached_property
    def assigned(self) -> set[str]:
        """The columns that may hold something else in the copy than they did at first."""
        return set[str]().union(
            *(sql_syntax.assigned_columns(sql_syntax.words_of(one)) for one in self._texts)
        )

    @cached_property
    def _triggers(self) -> list[Words]:
        found = (sql_syntax.words_of(text) for text in self._texts if _CREATES_A_TRIGGER.search(text))
        return [tuple(map(name, words)) for words in found]

    @cached_property
    def changed_by_triggers(self) -> set[str]:
        """The tables whose older rows a trigger may change."""
        changed = set[str]()
        for words in self._triggers:
            body = words[words.index("begin") + 1 :] if "begin" in words else words
            for part in sql_syntax.statements(body):
                if {"update", "delete", "replace"}.intersection(statement := body[part.start : part.stop]):
                    changed.update(self.tables.keys() & statement[:5])
        return changed

    def is_restored(self, table: str) -> bool:
        """Whether nothing of the live run is left in the copy once the newer rows are deleted."""
        return self.tables[table].keeps_older_rows and not self._triggers

    def may_steer_a_trigger(self, column: str) -> bool:
        return bool(self.changed_by_triggers) and any(
            words[at - 2 : at + 1] in (("new", ".", column), ("old", ".", column))
            for words in self._triggers
            for at in range(2, len(words))
        )

    def low_row_ids(self, query: Query, table: str) -> list[int | None]:
        """For each row that it inserts at or below the table's highest row id, that id, or None if unknown.

        They are read from the statement, since a cursor tells only the last, and none after `executemany`.
        """
        last_row, words = self.tables[table].last_row, sql_syntax.words_of(query.sql)
        ids: list[int | None] = []
        for statement in () if last_row is None else sql_syntax.statements(words):
            head = [name(word) for word in words[statement.start : statement.stop]]
            if head[0] != "insert" or table not in head[2:7]:
                continue
            layout, write = self.layout(table), sql_syntax.write_in(words, statement)
            names = {*_ROW_ID, layout.row_id}
            if write is None:  # as with a `SELECT`
                head = list(itertools.takewhile(lambda word: word not in ("select", "with"), head))
                ids += [None] * bool(names.intersection(head if "(" in head else layout.columns))
                continue
            columns = (write.columns or layout.columns) if write.table == table else []
            cells = [
                part for row in write.rows for one, part in zip(columns, row, strict=False) if one in names
            ]
            for values in sql_syntax.values_of(query.sql, query.parameters) or [{}]:
                given = (values.get(part[0], words[part[0]]) if len(part) == 1 else "" for part in cells)
                ids += [_whole_number(one) for one in given if one != "null"]
        return [one for one in ids if one is None or one <= (last_row or 0)]

    def added_low_rows(self, table: str) -> list[int]:
        """The ids that no older row had, since a plain `INSERT` took them before any row could be gone."""
        if self.layout(table).replaces:
            return []
        writes = (one for one in self._queries if table in one.writes and not one.error)
        first = itertools.takewhile(
            lambda one: one.sql and sql_syntax.only_adds_rows(sql_syntax.words_of(one.sql)), writes
        )
        return [row_id for one in first for row_id in self.low_row_ids(one, table) if row_id is not None]

    def layout(self, table: str) -> _Layout:
        if table not in self._layouts:
            self._layouts[table] = self._read_layout(table)
        return self._layouts[table]

    def _read_layout(self, table: str) -> _Layout:
        definitions = self.tables[table].definitions
        replaces = any(re.search(r"\bon\s+conflict\s+replace\b", text, re.I) for text in definitions)
        layout = _Layout(replaces=replaces)
        with contextlib.suppress(sqlite3.Error), databases.opened("layout", "memory") as empty:
            for definition in definitions:
                empty.execute(definition)
            columns = empty.execute("select lower(name), pk from pragma_table_info(?)", [table]).fetchall()
            layout.columns = [column for column, _ in columns]
            indexed = empty.execute(_KEYS, [table]).fetchall()
            for (_, is_partial), parts in itertools.groupby(indexed, lambda row: row[:2]):
                if None not in (key := tuple(row[2] for row in parts)) and not is_partial:
                    layout.keys.append(key)
            primary = tuple(column for column, is_key in columns if is_key)
            if len(primary) == 1 and primary not in layout.keys:
                layout.row_id = primary[0]
            layout.keys += [(one,) for one in ("rowid", layout.row_id) if one]
            conflicting = {"rowid", *primary, *(row[2] for row in indexed)}
            # A partial index, an expression or a generated column may depend on any column.
            is_plain = conflicting <= {"rowid", *layout.columns} and not any(row[1] for row in indexed)
            later = self._texts.difference(*(one.definitions for one in self.tables.values()))
            if is_plain and not any(re.search(r"\bunique\s+index\b", text, re.I) for text in later):
                layout.conflicting = conflicting
        return layout


@dataclass
class _Run:
    """One run of one statement, with the values of both sides."""

    words: Words
    write: Write
    live: Values
    replayed: Values
    differing: set[int]

    def pair(self, columns: tuple[str, ...], positions: tuple[int, ...]) -> _Pair:
        cells = self.write.table, columns, tuple(self.live[at] for at in positions)
        return cells, tuple(self.replayed[at] for at in positions)

    def selected(self, columns: tuple[str, ...]) -> set[_Pair]:
        choices = itertools.product(*(self.write.equal[column] for column in columns))
        return {self.pair(columns, positions) for positions in choices}


class SameRows:
    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._pairs: set[_Pair] = set()  # of single columns and of keys, in rows that were added
        self._stored: set[tuple[str, str, str]] = set()  # by any write: the table and both values
        self._new_rows: Counter[_Cells] = Counter()  # how many are known to be there still
        self._savepoints: dict[str, str] = {}

    def match(self, recorded: Query, asked: Query) -> bool:
        """If they do, the pairs that the statement makes are kept."""
        words, other = sql_syntax.words_of(recorded.sql), sql_syntax.words_of(asked.sql)
        if words[:1] == other[:1] and words and words[0] in _SAVEPOINTS and ";" not in words[:-1]:
            return self._savepoints.setdefault(_last(words), _last(other)) == _last(other)
        live, replayed = (sql_syntax.values_of(one.sql, one.parameters) for one in (recorded, asked))
        if words != other or live is None or replayed is None or len(live) != len(replayed):
            return False
        if not recorded.writes:
            values = {
                (a[at], b[at]) for a, b in zip(live, replayed, strict=True) for at in a if a[at] != b[at]
            }
            return all(any((table, *pair) in self._stored for table in asked.reads) for pair in values)
        if bool(recorded.error) != bool(asked.error):
            return False
        runs = []
        for statement in sql_syntax.statements(words):
            write = sql_syntax.write_in(words, statement)
            for a, b in zip(live, replayed, strict=True):
                if differing := {at for at in statement if a.get(at) != b.get(at)}:
                    if write is None or write.table not in self._schema.tables:
                        return False
                    runs.append(_Run(words, write, a, b, differing))
        return self._match_writes(runs, recorded, asked)

    def note_made(self, write: Query) -> None:
        """After any write but a plain `INSERT`, a new row may be gone or have other values."""
        if not (self._new_rows and write.writes):
            return
        words = sql_syntax.words_of(write.sql)
        may_remove = not words or {"delete", "replace", "rollback", "drop"}.intersection(words)
        assigned = sql_syntax.assigned_columns(words)
        for cells in list(self._new_rows) if may_remove or assigned else ():
            if cells[0] in write.writes and (may_remove or assigned.intersection(cells[1])):
                del self._new_rows[cells]

    def _match_writes(self, runs: list[_Run], recorded: Query, asked: Query) -> bool:
        added: list[_Pair] = []
        is_counted = recorded.rowcount == asked.rowcount >= 0 and not asked.columns
        are_all_new = self._are_all_new(runs, recorded.rowcount)
        ignoring = {run.write.table for run in runs if run.write.kind == "ignore"}
        if not is_counted and any(self._schema.low_row_ids(recorded, table) for table in ignoring):
            return False  # the live run's row is still there, so this one was ignored
        for run in runs:
            if not self._is_on_the_same_rows(run, added, are_all_new=are_all_new, is_counted=is_counted):
                return False
            added += () if recorded.error else self._added_by(run)
        self._pairs.update(added)
        self._new_rows.update(cells for cells, _ in added)
        self._stored.update(
            (run.write.table, run.live[at], run.replayed[at]) for run in runs for at in run.differing
        )
        return True

    def _is_on_the_same_rows(
        self, run: _Run, added: list[_Pair], *, are_all_new: bool, is_counted: bool
    ) -> bool:
        write, table = run.write, self._schema.tables[run.write.table]
        stored = self._stored_by(run)
        columns = {stored[at] for at in run.differing if at in stored}
        selecting = {column for column, places in write.equal.items() if run.differing.intersection(places)}
        if any(map(self._schema.may_steer_a_trigger, columns | selecting)):
            return False
        if not table.definitions:  # the copy has nothing of a table that the live run created
            return True
        layout = self._schema.layout(write.table)
        if write.kind in ("update", "delete") and table.last_row is not None and not layout.replaces:
            keys = (key for key in layout.keys if write.equal.keys() >= set(key))
            selected = (run.selected(key) for key in keys)
            if are_all_new or any(all(one in self._pairs or one in added for one in it) for it in selected):
                return True
        if not run.differing <= stored.keys():
            return False
        may_conflict = layout.conflicting is None or bool(columns & layout.conflicting)
        if (write.kind in ("replace", "upsert") or layout.replaces) and may_conflict:
            return False
        if write.kind == "update":
            return self._selects_as_it_did(run, layout, is_counted=is_counted)
        if table.last_row is None:  # the live run's row is still there, unless this one replaces it
            return write.kind == "replace" and bool(layout.keys[1:])
        row_ids = (run.live[at] for at in run.differing if stored[at] in (*_ROW_ID, layout.row_id))
        if not all(one.isdigit() and int(one) > table.last_row for one in row_ids):  # likewise
            return False
        return not write.selection and all(
            not columns.intersection(map(name, used := run.words[part.start : part.stop]))
            or (len(used) == 3 and name(used[0]) == "excluded")
            for _, part in write.assigned
        )

    def _selects_as_it_did(self, run: _Run, layout: _Layout, *, is_counted: bool) -> bool:
        """On the copy, `where status = 'open'` no longer finds the rows that the live run closed."""
        write, assigned = run.write, self._schema.assigned
        named = {name(run.words[at]) for at in write.selection}
        if not named & {*assigned, "select", "from", "limit"}:
            return True
        return is_counted and any(write.equal.keys() - assigned >= set(key) for key in layout.keys)

    def _are_all_new(self, runs: list[_Run], rowcount: int) -> bool:
        """Whether the live run changed just as many rows as it had added with the values that select them."""
        if not all(run.write.is_only_equal and len(run.write.equal) == 1 for run in runs):
            return False
        pairs = [pair for run in runs for pair in run.selected(tuple(run.write.equal))]
        counts = [self._new_rows[cells] for cells in {cells for cells, _ in pairs}]
        return self._pairs.issuperset(pairs) and all(counts) and sum(counts) == rowcount

    def _cells_of(self, run: _Run) -> list[list[tuple[str, range]]]:
        columns = run.write.columns or self._schema.layout(run.write.table).columns
        rows = (row for row in run.write.rows if len(row) == len(columns))
        return [list(zip(columns, row, strict=True)) for row in rows]

    def _stored_by(self, run: _Run) -> dict[int, str]:
        """The column of each value that is stored whatever the table holds."""
        cells = itertools.chain(run.write.assigned, *self._cells_of(run))
        return {
            at: column for column, part in cells if sql_syntax.is_constant(run.words, part) for at in part
        }

    def _added_by(self, run: _Run) -> list[_Pair]:
        layout, added = self._schema.layout(run.write.table), list[_Pair]()
        for row in self._cells_of(run) if run.write.kind == "insert" and not layout.replaces else ():
            places = {column: part[0] for column, part in row if len(part) == 1 and part[0] in run.live}
            for key in {*layout.keys, *((column,) for column in places)}:
                if places.keys() >= set(key):
                    added.append(run.pair(key, tuple(places[column] for column in key)))
        return added


def _whole_number(value: str) -> int | None:
    return int(found[1]) if (found := re.fullmatch(r'"?(-?\d{1,19})"?', value)) else None


def _last(words: Words) -> str:
    return name(words[-1 - (words[-1] == ";")])
