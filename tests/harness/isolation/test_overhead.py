"""Whose time is whose, on a clock that moves only when a test spends time."""

import gc
import os
import sqlite3
from contextlib import closing

import pytest

from harness.isolation import connections, file_calls, overhead
from harness.patching.registry import patch, undoing


class Clock:
    def __init__(self):
        self.now = self.spent_by_isolation = self.spent_by_app = self.per_reading = 0

    def __call__(self):
        self.now += self.per_reading
        return self.now

    def isolation(self, *_):
        self.now += 1
        self.spent_by_isolation += 1

    def app(self, *_, **__):
        self.now += 1000
        self.spent_by_app += 1000
        return 0


@pytest.fixture
def clock():
    with undoing():
        overhead.start(clock := Clock())
        yield clock


def counted_in(function):
    before = overhead.seconds()
    function()
    return pytest.approx(overhead.seconds() - before)


def test_statements_and_the_apps_callbacks_are_not_taken_off_but_listening_is(clock):
    listener = connections.StatementListener()
    listener.connecting = listener.executed = clock.isolation
    connections.install(report_to=listener)

    def use():
        with closing(sqlite3.connect(":memory:")) as db:
            db._agno_port.database = "shop.db"  # nobody is told of one in memory
            db.create_function("work", 0, clock.app)
            db.set_authorizer(clock.app)
            db.set_trace_callback(clock.app)
            db.row_factory = clock.app
            db.executescript("create table t (n); insert into t (n) values (work())")
            db.executemany("insert into t (n) values (?)", ([clock.app()] for _ in range(9)))
            db.commit()
            rows = db.execute("select work() from t")
            assert [next(rows), rows.fetchone(), *rows.fetchmany(2), *rows.fetchall()] == [0] * 10
            with pytest.raises(sqlite3.OperationalError):
                db.execute("select * from missing")
            clock.app()

    assert counted_in(use) == clock.spent_by_isolation == 5
    assert clock.spent_by_app


def test_file_operations_are_not_taken_off_but_listening_is(clock, tmp_path):
    listener = file_calls.FileListener()
    listener.used = clock.isolation
    file_calls.install(report_to=listener)
    for name in ("open", "mkdir", "stat"):
        patch(getattr(os, name), "_original", lambda *_, **__: clock.app())

    def use():
        os.open(tmp_path / "log", os.O_WRONLY)
        os.mkdir(tmp_path / "folder")
        os.stat(tmp_path)

    assert counted_in(use) == clock.spent_by_isolation == 2
    assert clock.spent_by_app == 3000


def test_an_operation_that_isolation_makes_for_itself_is_taken_off_once(clock):
    @overhead.counted
    def wrapper():
        with overhead.not_counting:
            clock.isolation()

    assert counted_in(wrapper) == 0
    assert counted_in(overhead.counted(wrapper)) == 1


def test_a_collection_inside_a_wrapper_is_the_apps(clock):
    class Garbage:
        def __del__(self):
            clock.app()

    @overhead.counted
    def wrapper():
        garbage = Garbage()
        garbage.itself = garbage
        del garbage
        gc.collect()

    assert counted_in(wrapper) == 0
    assert clock.spent_by_app


def test_counting_takes_off_most_of_its_own_cost_and_never_more_once_the_machine_is_faster():
    clock = Clock()
    clock.per_reading = 10
    with undoing():
        overhead.start(clock)
        for clock.per_reading in (2, 10):
            overhead.calibrate()
        clock.per_reading = 2
        began, before = clock.now, overhead.seconds()
        with overhead.counting:
            pass
        assert 0.9 < (overhead.seconds() - before) / (clock.now - began) <= 1
