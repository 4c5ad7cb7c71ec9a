"""Which writes of a replay count as the recorded ones, though a time or an id in them differs.

Each case is run on a database in memory, which is then taken back as a replay's copy is, and run again.
"""

import contextlib
import datetime

import pytest

from harness.capture.storage import statements
from harness.capture.storage.query_log import QueryLog, Unknowable
from harness.formats.recording import Database, Query
from harness.formats.trace import Place
from harness.isolation import connections

A, B, NEW_A, NEW_B = (f"{digit * 8}-1111-4111-8111-111111111111" for digit in "abcd")
MONDAY, TUESDAY = "2026-03-02", "2026-03-03"
ORDERS = f"""
    create table orders(id text primary key, day, paid default 0, batch);
    insert into orders(id, day) values ('{A}', '{MONDAY}'), ('{B}', '{TUESDAY}');
    create table payments(order_id);
"""
READ = "select count(*), sum(paid) from orders"
ADD = "insert into orders(id) values (?)"
PAY = "update orders set paid = 1 where id = ?"


class Heard(connections.StatementListener):
    def __init__(self):
        self.queries = []

    def executed(self, statement):
        if statement.tables.read or statement.tables.written:
            event = statements._StatementEvent(statement, (), Place([]))
            self.queries.append(statements._query(event, statement.tables.written))


@pytest.fixture
def is_answered(monkeypatch):
    """Whether a replay with the second values may read, after a live run with the first."""

    def run(db, steps) -> list[Query]:
        monkeypatch.setattr(connections, "_listener", heard := Heard())
        for step in steps:
            sql, *rows = [step] if isinstance(step, str) else step
            if len(rows) > 1:
                db.executemany(sql, rows)
            elif "; " in sql:
                db.executescript(sql)
            else:
                db.execute(sql, *rows).fetchall()
        return heard.queries

    def is_answered(steps, live, replayed, schema=ORDERS, read=READ):
        with contextlib.closing(connections.Connection(":memory:", isolation_level=None)) as db:
            db.executescript(schema)
            tables = statements._tables_in(db)
            db._agno_port.database = "shop.db"
            log = QueryLog(database := Database("shop.db", tables, run(db, [*steps(*live), read])))
            statements._roll_back(db, database)
            is_answered.left = db.execute(read).fetchall()
            *writes, last = run(db, [*steps(*replayed), read])
        try:
            for query in [*writes, last]:
                log.answer(query)
        except Unknowable:
            return False
        return True

    return is_answered


WRONG_ROWS = {
    "a parameter": lambda id, day: [(PAY, [id])],
    "a date": lambda id, day: [("update orders set paid = 1 where day = ?", [day])],
    "a date object": lambda id, day: [
        ("delete from orders where day = ?", [datetime.date.fromisoformat(day)])
    ],
    "a name": lambda id, day: [("update orders set paid = :paid where id = :id", {"id": id, "paid": 1})],
    "a number": lambda id, day: [("update orders set paid = ?2 where id = ?1", [id, 1])],
    "a literal": lambda id, day: [f"delete from orders where id = '{id}'"],
    "many": lambda id, day: [(PAY, ["none"], [id])],
    "many by name": lambda id, day: [("delete from orders where id = :id", {"id": "none"}, {"id": id})],
    "a script": lambda id, day: [f"insert into orders(id) values (1); delete from orders where id = '{id}'"],
    "a sub-select": lambda id, day: [
        ("update orders set paid = (select count(*) from orders where id = ?)", [id])
    ],
    "a case": lambda id, day: [("update orders set paid = case id when ? then 1 else paid end", [id])],
    "a replace": lambda id, day: [("replace into orders values (?, 0, 1, 0)", [id])],
    "an upsert": lambda id, day: [(f"{ADD} on conflict(id) do update set paid = 1", [id])],
    "an upsert's condition": lambda id, day: [
        (
            "insert into orders(id, day) values (?, ?) "
            "on conflict do update set paid = 1 where day = excluded.day",
            [A, day],
        )
    ],
    "an id stored elsewhere": lambda id, day: [("insert into payments values (?)", [id]), (PAY, [id])],
    "an id stored in another column": lambda id, day: [
        ("insert into orders(id, batch) values (1, ?)", [id]),
        (PAY, [id]),
    ],
    "an insert that is ignored": lambda id, day: [
        ("insert or ignore into orders(id) values (?)", [id]),
        (PAY, [id]),
    ],
    "a date that older rows have too": lambda id, day: [
        ("insert into orders(id, day) values (1, ?)", [day]),
        ("update orders set paid = 1 where day = ?", [day]),
    ],
    "a date whose new row is gone": lambda id, day: [
        ("insert into orders(id, day) values (1, ?)", [day]),
        "delete from orders where id = '1'",
        ("update orders set paid = 1 where day = ?", [day]),
    ],
    "rows that the live run took out of the selection": lambda id, day: [
        ("update orders set paid = 1, day = ? where paid = 0", [day])
    ],
    "a value that fills a gap": lambda id, day: [("update orders set batch = coalesce(batch, ?)", [day])],
}


@pytest.mark.parametrize("steps", WRONG_ROWS.values(), ids=WRONG_ROWS)
def test_a_write_on_other_rows_is_not_the_recorded_one(is_answered, steps):
    assert is_answered(steps, (A, MONDAY), (A, MONDAY))
    assert not is_answered(steps, (A, MONDAY), (B, TUESDAY))


SAME_ROWS = {
    "a stored time": lambda id, day: [("update orders set day = ?, paid = 1 where id = ?", [day, A])],
    "in a function": lambda id, day: [f"update orders set day = date('{day}') /* where */ where rowid < 2"],
    "with a version": lambda id, day: [
        ("update orders set day = ?, paid = 0 where id = ? and paid = 0", [day, A])
    ],
    "a new id": lambda id, day: [(ADD, [id]), (PAY, [id]), ("delete from orders where id = ?", [id])],
    "literals": lambda id, day: [f"insert into orders values ('{id}', '{day}', 0, 0)", (PAY, [id])],
    "a script": lambda id, day: [
        f"insert into orders(id) values ('{id}'); delete from orders where id = '{id}'"
    ],
    "many": lambda id, day: [(ADD, [id], [f"{id}-2"]), (PAY, [id], [f"{id}-2"])],
    "names": lambda id, day: [
        ("insert into orders(day, id) values (:day, :id)", {"id": id, "day": day}),
        ('UPDATE "orders" SET day=:day WHERE ("orders"."id" = :id) AND paid = 0', {"id": id, "day": day}),
    ],
    "a list": lambda id, day: [
        ("insert into orders(id) values (?), (?) returning id", [id, f"{id}-2"]),
        ("delete from orders where id in (?, ?)", [id, f"{id}-2"]),
    ],
    "a new id that is no key": lambda id, day: [
        ("insert into orders(id, batch) values (?, ?)", [1, id], [2, id]),
        ("update orders set paid = 1 where batch = ?", [id]),
    ],
    "a replace": lambda id, day: [("insert or replace into orders(id, day) values (?, ?)", [A, day])],
    "an upsert": lambda id, day: [
        (
            "insert into orders(id, day) values (?, ?) on conflict(id) do update set day = excluded.day",
            [A, day],
        )
    ],
    "a savepoint": lambda id, day: ["begin", (PAY, [A]), f'savepoint "s{id}"', f'release "s{id}"', "commit"],
    "a read of the new row": lambda id, day: [
        (ADD, [id]),
        ("select paid from orders where id = ?", [id]),
        (PAY, [id]),
    ],
}


@pytest.mark.parametrize("steps", SAME_ROWS.values(), ids=SAME_ROWS)
def test_a_write_on_the_same_rows_is_the_recorded_one(is_answered, steps):
    assert is_answered(steps, (NEW_A, MONDAY), (NEW_B, TUESDAY))


def test_a_new_id_does_not_excuse_an_alternative(is_answered):
    def steps(id, day):
        return [(ADD, [id]), ("update orders set paid = 1 where day = ? or 0 and id = ?", [day, id])]

    assert not is_answered(steps, (NEW_A, MONDAY), (NEW_B, TUESDAY))


def test_a_trigger_may_select_rows_by_a_stored_value(is_answered):
    trigger = """
        create trigger pay after insert on payments
        begin update orders set paid = 1 where id = new.order_id; end;
    """

    assert not is_answered(lambda id: [("insert into payments values (?)", [id])], [A], [B], ORDERS + trigger)


@pytest.mark.parametrize(
    ("table", "live", "replayed"),
    [
        ("(id primary key on conflict replace, paid)", A, B),
        ("(id primary key, paid) without rowid", NEW_A, NEW_B),
        ("(id integer primary key, paid)", 1700000001, 1700000002),
    ],
    ids=["it replaces", "no row ids", "a low row id"],
)
def test_an_insert_that_the_copy_keeps_is_not_made_with_another_key(is_answered, table, live, replayed):
    schema = f"create table orders{table}; insert into orders values (1800000000, 0)"

    assert not is_answered(lambda id: [(ADD, [id])], [live], [replayed], schema)


def test_a_read_of_another_row_does_not_see_a_later_update(is_answered):
    def steps(id):
        return [("select paid from orders where id = ?", [id]), (PAY, [B])]

    assert not is_answered(steps, [A], [B])


def test_the_live_runs_update_is_not_read_by_way_of_another_table(is_answered):
    def steps(id):
        return [(PAY, [id]), "insert into payments select id from orders where paid"]

    assert not is_answered(steps, [A], [B], read="select count(*) from payments")


GAPS = "create table orders(id integer primary key, paid); insert into orders values (9, 0)"
LOW_ROWS = {
    "many": [("insert into orders values (?, 1)", [2], [20])],
    "by name": [("insert into orders(paid, rowid) values (1, :id)", {"id": 2}, {"id": None})],
    "a list": ["insert into orders values (2, 1), (20, 1)"],
    "a script": ["insert into orders values (2, 1); insert into orders(paid) values (1)"],
    "zero": ["insert into orders values (0, 1)"],
}
UNKNOWN_ROWS = {
    "a select": ["insert into orders select 2, 1 union select 20, 1"],
    "an expression": [("insert into orders values (? + 1, 1)", [2], [20])],
}


@pytest.mark.parametrize("name", LOW_ROWS | UNKNOWN_ROWS)
def test_rows_below_the_highest_id_are_not_served_to_a_replay_that_left_them_out(is_answered, name):
    assert not is_answered(lambda steps: steps, [(LOW_ROWS | UNKNOWN_ROWS)[name]], [[]], GAPS)
    assert (is_answered.left == [(1, 0)]) == (name in LOW_ROWS)


def test_rows_below_the_highest_id_can_be_added_again_with_another_time(is_answered):
    def steps(day):
        return [("insert into orders values (?, ?)", [2, day], [20, day])]

    assert is_answered(steps, [MONDAY], [TUESDAY], GAPS)


def test_an_insert_that_the_live_runs_row_makes_sqlite_ignore_is_not_made(is_answered):
    def steps(day):
        return [("insert or ignore into orders values (?, ?)", [2, day], [20, day])]

    assert not is_answered(steps, [MONDAY], [TUESDAY], GAPS)
