import contextlib
import json
import sqlite3

import pytest

SHOP = """
create table stock(item text primary key, left_ integer);
insert into stock values ('tea', 10), ('another customer''s item', 7);
create table orders(id integer primary key autoincrement, ref text unique);
insert into orders(ref) values ('earlier order');
"""
BUY = """
    with sqlite3.connect("shop.db") as db:
        db.row_factory = sqlite3.Row
        number = db.execute("insert into orders(ref) values (?)", ["A-1"]).lastrowid
        db.execute("update stock set left_ = left_ - 1 where item = 'tea'")
        left = db.execute("select left_ from stock where item = 'tea'").fetchone()["left_"]
        return [number, left, db.execute("select count(*) from orders").fetchone()[0]]
"""
UPDATE, LEFT = BUY.splitlines(keepends=True)[4:6]


def execute(app, script):
    with contextlib.closing(sqlite3.connect(app.root / "shop.db")) as db:
        db.executescript(script)


def test_a_replay_sees_the_tables_as_the_live_run_did_and_changes_none(either_way):
    app = either_way
    execute(app, SHOP)
    assert app.recorded(BUY) == [2, 9, 2]
    execute(app, "insert into orders(ref) values ('later'); update stock set left_ = 0")

    assert app.has_parity()
    assert "another customer" not in app.stored() and "earlier order" not in app.stored()


def test_it_needs_no_database_for_that(app):
    execute(app, SHOP)
    app.recorded(BUY)
    (app.root / "shop.db").unlink()

    assert app.has_parity()


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("left_ - 1", "left_ - 2"),
        ('db.execute("update', 'str("update'),
        ("        left = ", "        db.rollback()\n        left = "),
        (UPDATE + LEFT, LEFT + UPDATE),
        ('.fetchone()["left_"]', '.fetchall()[0]["left_"]'),
    ],
    ids=["another write", "no write", "a rollback", "an earlier read", "more rows"],
)
def test_a_port_that_does_something_else_gets_no_recorded_rows(app, old, new):
    execute(app, SHOP)
    app.recorded(BUY)
    app.define(BUY.replace(old, new), name="port.py")

    assert app.check("--candidate", "port.py:graph").code == 1


def test_a_migration_and_an_error_happen_again(app):
    execute(app, SHOP)
    body = """
        db = sqlite3.connect("file:shop.db?mode=rw", uri=True)
        version = db.execute("pragma user_version").fetchone()[0]
        db.executescript("create table notes(text); alter table stock add price; pragma user_version = 1")
        try:
            db.execute("insert into orders(ref) values ('earlier order')")
        except sqlite3.IntegrityError as error:
            columns = [row[1] for row in db.execute("pragma table_info(stock)")]
            return [version, error.sqlite_errorname, columns]
    """

    assert app.recorded(body) == [0, "SQLITE_CONSTRAINT_UNIQUE", ["item", "left_", "price"]]
    assert app.has_parity()


def test_sqlalchemy_and_aiosqlite_write_to_the_copy(app):
    execute(app, SHOP)
    before = """
        import asyncio, aiosqlite, datetime, sqlalchemy as sql
        from sqlalchemy.orm import DeclarativeBase, Session

        class Base(DeclarativeBase): ...

        class Note(Base):
            __tablename__ = "notes"
            id = sql.Column(sql.Integer, primary_key=True)
            made = sql.Column(sql.DateTime, default=datetime.datetime.now)

        async def sell():
            async with aiosqlite.connect("shop.db") as db:
                return list(await db.execute_fetchall("delete from stock where item = 'tea' returning left_"))
    """
    body = """
        Base.metadata.create_all(engine := sql.create_engine("sqlite:///shop.db"))
        with Session(engine) as session, session.begin():
            session.add(note := Note())
            session.flush()
            counted = [note.id, session.query(Note).count()]
        return [counted, asyncio.run(sell())[0][0]]
    """

    assert app.recorded(body, before) == [[1, 1], 10]
    assert app.recorded(body.replace("asyncio.run(sell())[0][0]", "0"), before) == [[2, 2], 0]
    assert app.has_parity()


def test_rows_in_a_running_servers_journal_are_seen(app):
    with contextlib.closing(sqlite3.connect(app.root / "shop.db")) as server:
        server.executescript(f"pragma journal_mode = wal; {SHOP}")

        assert (
            app.recorded(
                "return sqlite3.connect('shop.db').execute('select count(*) from stock').fetchone()[0]"
            )
            == 2
        )
        assert app.has_parity()


def test_attached_databases_and_backups_are_copies_too(either_way):
    execute(either_way, SHOP)
    body = """
        db = sqlite3.Connection(":memory:")
        db.execute("attach ? as shop", ["shop.db"])
        db.execute("insert into shop.orders(ref) values (null)"); db.commit()
        db.execute("vacuum shop into 'backup.db'")
        return os.path.exists("backup.db")
    """

    assert either_way.recorded(body) and either_way.has_parity()


def test_a_scenario_of_format_1_still_checks_and_changes_nothing(app):
    execute(app, SHOP)
    app.recorded(
        "db = sqlite3.connect('shop.db'); db.execute('insert into orders(ref) values (null)'); db.commit()"
    )
    for name, newer in {"recording.json": ("files", "databases"), "trace.json": ("written",)}.items():
        stored = {key: value for key, value in json.loads(app.read(f"s/{name}")).items() if key not in newer}
        app.write(f"s/{name}", json.dumps(stored | {"version": 1}))

    assert app.has_parity()


def test_subclasses_and_generators_of_rows_work_as_they_do_unwatched(app):
    execute(app, SHOP)
    before = """
        class Shop(sqlite3.Connection):
            def __init__(self, database):
                super().__init__(database)
                self.database, self._tables = "shop", ["orders"]

        class Cursor(sqlite3.Cursor):
            def _run(self, sql):
                return self.execute(sql).fetchall()
    """
    body = """
        db, row, traced = Shop("shop.db"), [None], []
        def rows():
            for _ in range(2):
                row[0] = db.execute("select count(*) from orders").fetchone()[0]
                yield row
        db.executemany("insert into orders(ref) values (?)", rows())
        db.set_trace_callback(traced.append)
        db.execute("insert into stock values ('rice', 1)")
        db.set_trace_callback(None)
        db.commit()
        return [[ref for ref, in db.cursor(Cursor)._run("select ref from orders order by id")], len(traced)]
    """

    assert app.recorded(body, before) == [["earlier order", "1", "2"], 1]
    assert app.has_parity()


def test_threads_that_share_a_connection_neither_hang_nor_mix_up_their_statements(app):
    execute(app, SHOP)
    body = """
        db = sqlite3.connect("shop.db", check_same_thread=False, isolation_level=None)
        db.execute("pragma synchronous = off")
        def sell(worker):
            for turn in range(50):  # each a new statement, which SQLite has to prepare
                db.execute(f"update stock set left_ = left_ - ? where {worker}{turn} >= 0", [1])
                db.execute(f"select count(*), {worker}{turn} from orders where id > ?", [0]).fetchall()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(sell, range(4)))
        return db.execute("select max(left_) from stock").fetchone()[0]
    """

    assert app.recorded(body, SELLING) == -190 and app.has_parity()


def test_parallel_nodes_may_run_equal_statements_in_another_order(app):
    execute(app, SHOP)
    before = """
        import time
        from langgraph.graph import START, StateGraph
        from outside import Notes

        def sell(number, state):
            time.sleep(0.1 * (1 - number if IS_REPLAY else number))
            for sql in (f"insert into orders(ref) values ({number})", "update stock set left_ = left_ - 1"):
                with sqlite3.connect("shop.db") as db:
                    db.execute(sql)

        both = StateGraph(Notes)
        for number in range(2):
            both.add_node(f"sell{number}", functools.partial(sell, number)).add_edge(START, f"sell{number}")
    """
    body = """
        both.compile().invoke({"notes": []})
        return sqlite3.connect("shop.db").execute("select max(left_) from stock").fetchone()[0]
    """

    assert app.recorded(body, before) == 8 and app.has_parity()


SELLING = """
    from concurrent.futures import ThreadPoolExecutor

    def left():
        return sqlite3.connect("shop.db").execute("select min(left_) from stock").fetchone()[0]

    def sell():
        with sqlite3.connect("shop.db") as db:
            db.execute("update stock set left_ = left_ - 1")

    @tool
    def sell_by_tool() -> None:
        "It does not run in a replay."
        sell()

    def in_a_thread(function):
        with ThreadPoolExecutor() as pool:
            return pool.submit(function).result()
"""


@pytest.mark.parametrize(
    ("body", "port"),
    [
        ("seen = left(); sell(); return seen", "sell(); return left()"),
        ("sell_by_tool.invoke({}); return left()", "seen = left(); sell_by_tool.invoke({}); return seen"),
        ("seen = left(); sell_by_tool.invoke({}); return seen", "sell_by_tool.invoke({}); return left()"),
        ("in_a_thread(sell); return left()", "return left()"),
    ],
    ids=["after a write", "before a tool", "after a tool", "without a thread's write"],
)
def test_a_port_that_reads_at_another_moment_gets_no_parity(app, body, port):
    execute(app, SHOP)
    app.recorded(body, SELLING)
    app.define(port, SELLING, name="port.py")

    assert app.check("--candidate", "port.py:graph").code == 1


def test_a_write_with_a_librarys_own_time_in_it_counts_as_made(app):
    execute(app, SHOP)
    body = """
        db = sqlite3.connect("shop.db")
        db.execute("update orders set ref = ?", [str(os.stat(tempfile.mkdtemp()).st_mtime_ns)])
        return db.execute("select count(*) from orders").fetchone()[0]
    """

    assert app.recorded(body) == 1


def test_a_password_goes_even_if_the_insert_does_not_name_its_column(app):
    execute(app, "create table users(name, password)")
    body = """
        with sqlite3.connect("shop.db") as db:
            db.execute("insert into users values (?, ?)", ["ann", "letmein"])
            db.execute("insert into users values ('bob', 'hunter2')")
            return db.execute("select count(*) from users").fetchone()[0]
    """

    assert app.recorded(body) == 2 and app.has_parity()
    assert "ann" in app.stored() and "letmein" not in app.stored() and "hunter2" not in app.stored()


def test_a_port_that_updates_another_row_does_not_read_the_live_runs_update(app):
    right, wrong = (f"{digit * 8}-1111-4111-8111-111111111111" for digit in "ab")
    execute(app, f"create table orders(id, paid); insert into orders values ('{right}', 0), ('{wrong}', 0)")
    body = f"""
        with sqlite3.connect("shop.db") as db:
            db.execute("update orders set paid = 1 where id = ?", ["{right}"])
            return db.execute("select paid from orders where id = ?", ["{right}"]).fetchone()[0]
    """
    assert app.recorded(body) == 1
    app.define(body.replace(right, wrong, 1), name="port.py")

    result = app.check("--candidate", "port.py:graph")
    assert result.code == 1 and "after other writes" in result.output


@pytest.mark.parametrize(
    "upsert",
    ["replace into notes values (?, 1)", "insert into notes values (?, 1) on conflict do update set n = 1"],
)
def test_an_upsert_is_undone_only_if_it_left_the_older_rows_alone(app, upsert):
    execute(app, "create table notes(id primary key, n); insert into notes values ('older', 0)")
    body = f"""
        with sqlite3.connect("shop.db") as db:
            db.execute("{upsert}", [os.urandom(16).hex()])
            return db.execute("select sum(n) from notes").fetchone()[0]
    """
    assert app.recorded(body) == 1
    assert app.has_parity()

    app.recorded(body.replace("os.urandom(16).hex()", "'older'"))
    app.define(body, name="port.py")
    result = app.check("--candidate", "port.py:graph")
    assert result.code == 1 and "after other writes" in result.output


def test_diskcache_is_seen_as_the_live_run_found_it(app):
    diskcache = pytest.importorskip("diskcache")
    with diskcache.Cache(app.root / "cache") as cache:
        cache["page"], cache["visits"] = "a" * 40_000, 1  # a long value gets a file with a random name
    body = """
        cache = diskcache.Cache("cache")
        cache.set("page", cache["page"] + "b", expire=60)
        return [cache.incr("visits"), len(cache["page"]), len(cache)]
    """
    assert app.recorded(body, "import diskcache") == [2, 40_001, 2]
    assert app.has_parity()

    app.define(body.replace("expire=60", "expire=6"), "import diskcache", name="port.py")
    assert app.check("--candidate", "port.py:graph").code == 1


def test_sqlalchemys_own_ids_and_times_keep_parity_in_a_table_with_older_rows(app):
    execute(
        app,
        "create table notes(id char(32) primary key, text, made, updated);"
        "insert into notes(id, text) values ('00000000000000000000000000000001', 'older')",
    )
    before = """
        import datetime, uuid, sqlalchemy as sql
        from sqlalchemy.orm import DeclarativeBase, Session

        class Base(DeclarativeBase): ...

        class Note(Base):
            __tablename__ = "notes"
            id = sql.Column(sql.Uuid, primary_key=True, default=uuid.uuid4)
            text = sql.Column(sql.String)
            made = sql.Column(sql.DateTime, default=datetime.datetime.now)
            updated = sql.Column(sql.DateTime, onupdate=datetime.datetime.now)
    """
    body = """
        with Session(sql.create_engine("sqlite:///shop.db")) as session:
            older = session.query(Note).one()
            session.add_all(notes := [Note(text="a"), Note(text="b"), Note(text="c")])
            session.commit()
            older.text, notes[0].text, notes[1].text = "seen", "d", "e"
            session.delete(notes[2])
            session.commit()
            return sorted(note.text for note in session.query(Note))
    """

    assert app.recorded(body, before) == ["d", "e", "seen"] and app.has_parity()
